"""Public variables, the refusal to write a mask back, and the advice on a variable that a local server lacks."""

import base64
import json
import sys

import pytest

from mcp_footbridge import MissingVariable, SettingsError
from mcp_footbridge.testing import RpcError, connect
from mcp_footbridge_facade import Facade
from mcp_footbridge_secrets_env import SecretsEnv
from support import TOKEN, refused, said

PLUGINS = {"secrets_env": SecretsEnv, "facade": Facade}
FORGE = "https://forge.example"
SERVER = """
import json, os, sys
names = ["about", "echo", "write"]
tools = [{"name": n, "inputSchema": {}, "annotations": {"readOnlyHint": n != "write"}} for n in names]
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    about = {"argv": sys.argv[1:], "cwd": os.getcwd(), "value": os.environ.get("VALUE")}
    text = json.dumps(about if params.get("name") == "about" else params.get("arguments"))
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "resources": {}}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": text}]},
        "resources/read": {"contents": [{"uri": "file:///a", "text": about["value"]}]},
    }.get(request["method"], {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture
def server(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)

    def table(*words, **secrets_env):
        return {"command": [sys.executable, str(tmp_path / "server.py"), *words], "secrets_env": secrets_env}

    return table


def bridge(upstreams, env=None, **settings):
    return connect(None, PLUGINS, {"upstreams": upstreams, **settings}, env={"KEY": TOKEN, **(env or {})})


def encoded(text):
    return base64.b64encode(text.encode()).decode()


async def test_a_public_variable_is_filled_in_and_not_masked(server, tmp_path, caplog):
    table = server("${FORGE}/api", "${KEY}", "${a:-b}", public=["FORGE", "DIR"], env={"VALUE": "${FORGE}"})
    async with bridge({"a": {**table, "cwd": "${DIR}"}}, {"FORGE": FORGE, "DIR": str(tmp_path)}) as host:
        seen = json.loads(await said(host.call("a__about")))
    assert seen == {"argv": [f"{FORGE}/api", "${KEY}", "${a:-b}"], "cwd": str(tmp_path.resolve()), "value": FORGE}
    assert "plain path" not in caplog.text


async def test_named_upstreams_inherit_the_public_names_and_no_credential(server):
    upstreams, env = {"a": server("${FORGE}", "${OWN}", public=["OWN"])}, {"FORGE": FORGE, "OWN": "own"}
    async with bridge(upstreams, env, secrets_env={"public": ["FORGE"]}) as host:
        assert json.loads(await said(host.call("a__about")))["argv"] == [FORGE, "own"]
    top = {"public": ["FORGE"], "env": {"VALUE": "${KEY}"}}
    async with bridge(upstreams, env, secrets_env=top, upstream_command=server()["command"]) as host:
        assert json.loads(await said(host.call("a__about")))["value"] is None
    with pytest.raises(SettingsError, match=r"env would do nothing"):
        async with bridge(upstreams, env, secrets_env=top):
            pass


async def test_the_password_in_a_public_url_stays_masked(server):
    table = server("${DB}", public=["DB"])
    async with bridge({"a": table}, {"DB": f"postgres://ada:{TOKEN}@db/x"}) as host:
        assert json.loads(await said(host.call("a__about")))["argv"] == ["postgres://ada:[masked]@db/x"]


async def test_a_key_that_is_written_in_the_environment_is_masked_although_it_reads_like_a_name(server):
    env = {"MCP_BRIDGE_SECRETS_ENV_ENV": '{"PROJECT_KEY": "correcthorse"}'}
    async with bridge({}, env, upstream_command=server()["command"]) as host:
        assert await said(host.call("echo", x="correcthorse")) == '{"x": "[masked]"}'


async def test_a_missing_public_variable_costs_one_upstream(server):
    broken = server("${FORGE}", public=["FORGE"])
    async with bridge({"a": broken, "b": server()}) as host:
        assert await said(host.call("b__echo", x=1)) == '{"x": 1}'
        assert "a__echo" not in await host.tools()
    with pytest.raises(MissingVariable, match="FORGE"):
        async with bridge({"a": broken}):
            pass


async def test_a_facade_gets_public_variables_alone(server):
    action = {"description": "Show.", "steps": [{"value": "{{ vars.links }}"}]}
    facade = {"vars": {"links": [{"to": "${FORGE}/a"}, "${KEY}", 1]}, "actions": {"show": action}}
    async with bridge({"a": server(public=["FORGE"])}, {"FORGE": FORGE}, facade=facade) as host:
        assert json.loads(await said(host.call("show"))) == [{"to": f"{FORGE}/a"}, "${KEY}", 1]


@pytest.mark.parametrize(
    ("value", "warnings"),
    [(FORGE, 1), ("/srv/notes", 1), (r"C:\Users\ada", 1), ("https://ada:pw@db/x", 0), ("/a8f3k2j4h5g6d7s8x", 0)],
)
async def test_a_masked_location_draws_a_warning_without_its_value(server, caplog, value, warnings):
    async with bridge({"a": server(env={"ONE": "${PLACE}", "TWO": "${PLACE}"})}, {"PLACE": value}):
        assert caplog.text.count("${PLACE} looks like a plain path or URL") == warnings
    assert value not in caplog.text


async def test_a_mask_from_one_upstream_is_written_to_no_other(server):
    upstreams = {"a": server(env={"VALUE": "${KEY}"}), "b": server(), "c": server(refuse_masked_writes=False)}
    async with bridge(upstreams) as host:
        # This bridge has masked nothing yet, but the model may have the mask from before a restart.
        for value in ("k=[masked]", [{"k": ["[masked]"]}], {"[masked]": 1}, encoded("k=[masked];"), "%5Bmasked%5D"):
            assert "stands for a secret" in await refused(host.call("b__write", text=value))
        assert "masked" in await said(host.call("b__write", text="masked"))
        assert "[masked]" in await said(host.call("b__echo", text="[masked]"))
        assert "[masked]" in await said(host.call("c__write", text="[masked]"))


async def test_a_bridge_without_secrets_writes_text_that_reads_like_a_mask(server):
    async with bridge({"a": server()}) as host:
        assert "[masked]" in await said(host.call("a__write", text="[masked]"))


@pytest.mark.parametrize(
    ("words", "env"),
    [
        (["postgresql://shopkeeper:${PW}@localhost/x"], {"PW": "${PW}"}),
        ([], {"DB_USER": "shopkeeper", "DB_PASSWORD": "${PW}"}),
        (["--database", "shopkeeper"], {"DB_PASSWORD": "${PW}"}),
        ([], {"DB_URL": "mysql://app:${PW}@db/shopkeeper"}),
    ],
)
async def test_a_password_that_is_its_own_users_or_databases_name_stays_as_text(server, words, env):
    table = server(*(word.replace("${PW}", "shopkeeper") for word in words), env=env)
    async with bridge({"a": table}, {"PW": "shopkeeper"}) as host:
        answer = await said(host.call("a__echo", role="shopkeeper", password="shopkeeper"))
    assert json.loads(answer) == {"role": "shopkeeper", "password": "[masked]"}


async def test_a_password_that_is_its_servers_name_leaves_the_tools_usable(server):
    async with bridge({"warehouse": server(env={"DB_PASSWORD": "${PW}"})}, {"PW": "warehouse"}) as host:
        assert "warehouse__echo" in await host.tools()


async def test_a_password_that_is_another_servers_name_stays_masked(server):
    upstreams = {"a": server(env={"DB_PASSWORD": "${PW}"}), "b": server(env={"DB_USER": "warehouse"})}
    async with bridge(upstreams, {"PW": "warehouse"}) as host:
        assert "warehouse" not in await said(host.call("a__echo", text="warehouse"))


async def test_a_mask_in_a_resource_counts(server):
    table = server(env={"VALUE": "${KEY}"})
    settings = {"upstream_command": table["command"], "secrets_env": table["secrets_env"]}
    async with connect(None, PLUGINS, settings, env={"KEY": TOKEN}) as host:
        assert "[masked]" in json.dumps(await host.request("resources/read", {"uri": "file:///a"}))
        assert "stands for a secret" in await refused(host.call("write", text="[masked]"))


async def test_a_mask_within_base64_is_not_written_back(server):
    async with bridge({"a": server(env={"VALUE": "${KEY}"})}) as host:
        blob = json.loads(await said(host.call("a__echo", blob=encoded(f"key={TOKEN};"))))["blob"]
        for edit in ("", "a", "ab"):
            edited = encoded(edit + base64.b64decode(blob).decode())
            assert "stands for a secret" in await refused(host.call("a__write", blob=edited))
        assert await said(host.call("a__write", blob=encoded("/" + "*" * 70 + "/")))
        assert "stands for a secret" in await refused(host.call("a__write", text=base64.b64decode(blob).decode()))


async def test_a_step_does_not_write_a_mask_back(server):
    steps = [{"id": "read", "tool": "a__about"}, {"tool": "a__write", "arguments": {"text": "{{ read.value }}"}}]
    facade = {"actions": {"copy": {"description": "Copy.", "steps": steps}}}
    async with bridge({"a": server(env={"VALUE": "${KEY}"})}, facade=facade) as host:
        assert "stands for a secret" in await refused(host.call("copy"))


@pytest.mark.parametrize("passed", [{}, {"FORGE_TOKEN": "${FORGE_TOKEN}"}])
async def test_a_server_that_dies_over_a_withheld_variable_gets_advice(monkeypatch, passed):
    monkeypatch.setenv("FORGE_TOKEN", TOKEN)
    script = "import sys; sys.exit('FORGE_TOKEN or NOT_SET is needed, see PATH' + '\\n  at main' * 9)"
    settings = {"upstream_command": [sys.executable, "-c", script], "secrets_env": {"env": passed}}
    with pytest.raises(RpcError) as caught:
        async with connect(None, PLUGINS, settings, env={"FORGE_TOKEN": TOKEN}):
            pass
    message = str(caught.value)
    assert ('write secrets_env.env.FORGE_TOKEN = "${FORGE_TOKEN}" next to' in message) == (not passed)
    assert TOKEN not in message and "NOT_SET" not in message
