"""Tests `host`. Each entry is read as its host would read it, and then started."""

import json
import os
import re
import sys
import tomllib

import pytest
import yaml
from test_commands import run, written

from mcp_footbridge.testing import spawn
from mcp_footbridge_toolbox.redact import redact_command, redact_setting
from support import TOKEN, node_server, said

HOSTS = ["claude-code", "cursor", "vscode", "codex", "dsh"]


def as_started(host, printed, environ):
    """Return the command and the variables that the host makes of its entry."""

    def filled(pattern):
        return json.loads(re.sub(pattern, lambda found: environ[found[1]], printed))

    def evaluated(loader, node):
        terms = node.value.split(" + ")
        return "".join(json.loads(one) if one[0] == '"' else environ[one.removeprefix("process.env.")] for one in terms)

    if host == "codex":
        (server,) = tomllib.loads(printed)["mcp_servers"].values()
        server["env"] = server.get("env", {}) | {
            one: environ[one] for one in server.get("env_vars", ()) if one in environ
        }
    elif host == "dsh":
        loader = type("Loader", (yaml.SafeLoader,), {})
        loader.add_constructor("tag:yaml.org,2002:js", evaluated)
        ((plugin,),) = (patch["insert"] for patch in yaml.load(printed, loader))
        server = plugin["config"]
        assert (plugin["name"], server["transport"]) == ("@deepseek-ai/dsh-mcp-client", "stdio")
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,32}", server["serverName"])
    elif host == "vscode":
        inputs = json.loads(printed).get("inputs", ())
        assert {one["id"] for one in inputs if one["password"]} == set(re.findall(r"\$\{input:(.*?)\}", printed))
        (server,) = filled(r"\$\{input:[\w-]+-(\w+)\}")["servers"].values()
    else:
        (server,) = filled(r"\$\{env:(\w+)\}" if host == "cursor" else r"\$\{(\w+)\}")["mcpServers"].values()
    assert os.path.isabs(server["command"])
    return [server["command"], *server["args"]], server.get("env", {})


@pytest.mark.parametrize("host", HOSTS)
async def test_a_file_whose_secrets_are_not_set_yet(upstream, tmp_path, host):
    folder = tmp_path / "my 'файлы' #1"
    folder.mkdir()
    written(folder, f'upstream_url = "{upstream.url}"\nsecrets_env.headers.Authorization = "Bearer ${{CRM_TOKEN}}"')
    env = {"MCP_BRIDGE_ALLOWED_TOOLS": 'echo,"a\\b": 1e3', "MCP_BRIDGE_AUDIT_PATH": "log", "PYTHONIOENCODING": "ascii"}
    done = await run("host", host, "--config", "bridge.toml", env=env, cwd=folder)
    assert done.status == 0 and "Merge this into" in done.err and "CRM_TOKEN" in done.err and not upstream.exchanges
    command, variables = as_started(host, done.out, {"CRM_TOKEN": TOKEN})
    assert variables["MCP_BRIDGE_ALLOWED_TOOLS"] == env["MCP_BRIDGE_ALLOWED_TOOLS"]
    async with spawn(command=command, env=variables, cwd=tmp_path) as bridge:
        await bridge.handshake()
        assert list(await bridge.tools()) == ["echo"]
    assert upstream.exchanges[0].headers["authorization"] == f"Bearer {TOKEN}" and (folder / "log").exists()


@pytest.mark.parametrize("host", HOSTS)
async def test_secrets_that_were_written_out_become_references(upstream, host):
    headers = {"Authorization": f"Bearer {TOKEN}", "X-Odd": "opensesame", "X-Forwarded-For": "127.0.0.1"}
    env = {"MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps(headers)}
    done = await run("host", host, upstream.url + "?key=querysecret", "--name", "crm", env=env)
    secrets = {"CRM_AUTHORIZATION": TOKEN, "CRM_X_ODD": "opensesame", "CRM_KEY": "querysecret"}
    assert all(name in done.err and value not in done.all for name, value in secrets.items())
    command, variables = as_started(host, done.out, secrets)
    async with spawn(command=command, env=variables) as bridge:
        await bridge.handshake()
    assert upstream.exchanges[0].path == "/mcp?key=querysecret" and "querysecret" not in str(command)
    assert all(upstream.exchanges[0].headers[name.lower()] == value for name, value in headers.items())


async def test_a_local_server_starts_from_any_folder(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text("found")
    done = await run("host", "codex", "--json", "--", *node_server("server-filesystem"), "./docs", cwd=tmp_path)
    data = json.loads(done.out)
    async with spawn(command=as_started("codex", data["entry"], {})[0]) as bridge:
        await bridge.handshake()
        assert await said(bridge.call("read_text_file", path=str(tmp_path / "docs" / "a.txt"))) == "found"
    assert data["file"] == "~/.codex/config.toml"


@pytest.mark.parametrize("host", HOSTS)
async def test_a_secret_among_a_servers_arguments(host):
    done = await run("host", host, "--name", "db", "--", sys.executable, "postgres://me:opensesame@localhost/db")
    assert "opensesame" not in done.all
    if host == "codex":
        assert done.status == 2 and "[secrets_env.env]" in done.err
    else:
        assert as_started(host, done.out, {"DB_PASSWORD": "pw"})[0][-1] == "postgres://me:pw@localhost/db"


@pytest.mark.parametrize(
    ("words", "why"), [(["claude"], "claude-code?"), (["dsh"], "No upstream"), (["dsh", "--name", "a b"], "--name")]
)
async def test_a_mistake_is_explained(words, why):
    done = await run("host", *words)
    assert (done.status, done.out) == (2, "") and why in done.err


@pytest.mark.parametrize(
    "shown",
    [
        "--token|@",
        "--api-key=@",
        "-e|GITHUB_PAT=@",
        "--header|Authorization: Bearer @",
        "-c|server --password @ --port 80",
        '--config|{"apiKey": "@", "port": 80}',
        "Server=db;Password=@;Port=1",
        "--url=https://example.com/mcp?t=@",
        "-y|@modelcontextprotocol/server-filesystem|/srv/keys|--port|8080|--no-auth|--key-file|key.pem|--max-tokens|9",
    ],
)
def test_secret_arguments_are_told_from_others(shown):
    words = ["server", *shown.split("|")]
    assert redact_command([re.sub(r"@(?!\w)", "opensesame", word) for word in words], lambda *_: "@") == words


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("upstream_url", "https://token@a.example/v1/mcp#frag", "https://*@a.example/v1/mcp#*"),
        ("upstream_url", "https://me:pass/word@a.example/mcp", "*"),
        ("upstream_url", "a.example/mcp?key=opensesame", "*"),
        ("upstream_url", "https://a.example/3f2b8c1e-0a4d-4c6e-9b7a-1d2e3f4a5b6c/sse", "https://a.example/*/sse"),
        ("upstream_url", "${BASE}/mcp?key=${KEY}&v=2", "${BASE}/mcp?key=${KEY}&v=2"),
        ("headers", {"Cookie": "id=${ID}; sid=opensesame"}, {"Cookie": "id=${ID}; sid=*"}),
        ("headers", {"Authorization: Bearer opensesame": ""}, {"*": ""}),
        ("env", {"DB": "postgres://me:${PW}@db/main", "X": "y"}, {"DB": "postgres://me:${PW}@db/main", "X": "*"}),
        (
            "upstreams",
            {"a": {"url": "http://a/?k=v", "secrets_env": {"env": {"X": "y"}}, "annotate": {"read_only": ["z"]}}},
            {"a": {"url": "http://a/?k=*", "secrets_env": {"env": {"X": "*"}}, "annotate": {"read_only": ["z"]}}},
        ),
    ],
)
def test_secrets_in_settings(key, value, shown):
    assert redact_setting([key], value, lambda *_: "*", private=True) == shown


@pytest.mark.parametrize("flag", ["--max-tokens", "--country-code", "--key-file", "--keyFile", "--sessionTimeout"])
def test_a_flag_that_only_resembles_a_credentials_keeps_its_value(flag):
    assert redact_command(["server", flag, "4096"], lambda *_: "*") == ["server", flag, "4096"]


@pytest.mark.parametrize(
    ("word", "is_secret"),
    [
        ("123e4567-e89b-12d3-a456-426614174000", True),
        ("glpat-abcdefghijklmn", True),
        ("Key0123456789abcdefg", True),
        ("mcp-server-git-2025.1.14", False),
        ("getUserProfileById", False),
    ],
)
def test_an_argument_without_a_flag_is_judged_by_its_form(word, is_secret):
    assert redact_command(["server", word], lambda *_: "*") == ["server", "*" if is_secret else word]
