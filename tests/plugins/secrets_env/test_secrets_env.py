import base64
import json
from urllib.parse import quote

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge.testing import connect, spawn
from mcp_footbridge_secrets_env import SecretsEnv
from support import TOKEN, refused, said, text


@pytest.fixture
def bridge(upstream):
    def start(env=None, url=None, **settings):
        written = {"secrets_env": settings, "upstream_url": url or upstream.url}
        return connect(upstream, {"secrets_env": SecretsEnv}, written, env=env)

    return start


def headers(**fields):
    return {
        "MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({name.replace("_", "-"): value for name, value in fields.items()})
    }


async def test_the_token_goes_on_every_request_and_comes_back_nowhere(upstream):
    def chatty(x):
        x.open_stream()
        x.event({"method": "notifications/message", "params": {"level": "error", "data": TOKEN}})
        x.event({"id": "q", "method": "roots/list", "params": {"why": TOKEN}})
        x.reply(text(f"{TOKEN} from 127.0.0.1", structuredContent={TOKEN: [TOKEN]}))

    upstream.add_tool("described", description=TOKEN)
    upstream.script("echo", chatty)
    upstream.script("write", lambda x: x.respond(403, ("x" * 290 + TOKEN).encode()))
    upstream.script("prompts/get", lambda x: x.fail(-1, TOKEN, data=[TOKEN]))
    env = {**headers(Authorization=f" Bearer {TOKEN}\n", X_Forwarded_For="127.0.0.1"), "MCP_BRIDGE_LOG_LEVEL": "debug"}
    async with spawn(upstream.url, env=env) as host:
        await host.handshake()
        await host.tools()
        assert await said(host.call("echo")) == "[masked] from 127.0.0.1"
        await refused(host.call("write"))
        await refused(host.request("prompts/get"))
    assert {x.headers["authorization"] for x in upstream.exchanges} == {f"Bearer {TOKEN}"}
    assert TOKEN[:8].encode() not in host.stdout + host.stderr


@pytest.mark.parametrize(
    "fields",
    [
        {"X_Api_Key": TOKEN},
        {"Cookie": f"lang=en; sid={TOKEN}"},
        {"Authorization": "Basic " + base64.b64encode(f"ada:{TOKEN}".encode()).decode()},
        {"Authorization": f'Token token="{TOKEN}"'},
        {"X_Custom": f"Bearer {TOKEN}"},
        {"X_Custom": "${ANYTHING}"},
    ],
)
async def test_what_counts_as_a_secret(bridge, fields):
    async with bridge({**headers(**fields), "ANYTHING": TOKEN}) as host:
        assert await said(host.call("echo", text=f"<{TOKEN}> en")) == "<[masked]> en"


async def test_the_environments_headers_join_the_files_and_win(upstream, bridge):
    written = {"Authorization": "Bearer ${KEY}", "x-team": "a", "X-Only": "file"}
    async with bridge({"KEY": f" {TOKEN}\r\n", **headers(X_Team="b")}, headers=written):
        sent = upstream.exchanges[0].headers
    assert (sent["authorization"], sent["x-team"], sent["x-only"]) == (f"Bearer {TOKEN}", "b", "file")


async def test_a_configured_cookie_joins_the_servers(upstream, bridge):
    upstream.script("write", lambda x: x.respond(200, {"id": x.id, "result": {}}, {"Set-Cookie": "node=7"}))
    async with bridge(headers(Cookie=f"sid={TOKEN}")) as host:
        await host.call("write")
        await host.call("echo")
    assert upstream.seen("tools/call")[1].headers["cookie"] == f"sid={TOKEN}; node=7"


async def test_a_key_in_the_url_stays_one_value_and_is_masked(upstream, bridge):
    key = "a&b=c/d#e+f 123"
    upstream.script("echo", lambda x: x.reply(text(x.path)))
    async with bridge({"KEY": key}, upstream.url + "?k=${KEY}") as host:
        assert await said(host.call("echo")) == "/mcp?k=[masked]"
    assert upstream.exchanges[0].path == "/mcp?k=" + quote(key, safe="")
    async with bridge({"MCP_BRIDGE_UPSTREAM_URL": f"{upstream.url}?api_key={TOKEN}&mode=streamable"}) as host:
        assert await said(host.call("echo")) == "/mcp?api_key=[masked]&mode=streamable"


async def test_a_value_that_may_be_a_key_is_masked_if_its_url_came_from_the_environment(upstream, bridge):
    async with bridge({"MCP_BRIDGE_UPSTREAM_URL": f"{upstream.url}?project_key=correcthorse"}) as host:
        assert await said(host.call("echo", text="correcthorse")) == "[masked]"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"headers": {"Authorization": f"Bearer {TOKEN}"}}, "Authorization.*literal"),
        ({"arguments": {"echo": {"key": TOKEN}}}, "key of echo.*literal"),
        ({"url": f"http://127.0.0.1/mcp?token={TOKEN}"}, "token.*literal"),
        ({"url": f"http://ada:{TOKEN}@127.0.0.1/mcp"}, "password.*literal"),
        ({"headers": {"Cookie": f"a=${{PATH}}; session={TOKEN}"}}, "Cookie.*literal"),
        ({"headers": {"X-Key": "${UNSET}"}}, "UNSET.*not set"),
        ({"headers": {"X-Key": "${env:KEY}"}}, "malformed"),
        ({"env": headers(X_Key=f"{TOKEN}\r\nX-Admin: 1")}, "line break"),
        ({"env": {"MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({f"X-Key: {TOKEN}": ""})}}, "name holds"),
    ],
)
async def test_what_stops_the_start(bridge, options, cause):
    with pytest.raises(SettingsError, match=cause) as caught:
        async with bridge(**options):
            pass
    assert TOKEN not in str(caught.value)


async def test_no_flag_takes_a_secret(upstream):
    async with spawn(f"{upstream.url}?key={TOKEN}") as host:
        assert await host.process.wait() == 2
    assert b"literal credential" in host.stderr and TOKEN.encode() not in host.stderr


async def test_a_short_secret_draws_a_warning_and_damages_no_answer(bridge, caplog):
    async with bridge(headers(X_Api_Key="th")) as host:
        assert await said(host.call("echo", text="the end")) == "the end"
    assert "X-Api-Key" in caplog.text and "too short" in caplog.text


async def test_a_secret_argument_is_hidden_and_cannot_be_replaced(upstream, bridge):
    branch = {"properties": {"q": {}, "api_key": {}}, "required": ["q", "api_key"]}
    upstream.add_tool("search", inputSchema={**branch, "allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": branch}})
    async with bridge({"KEY": TOKEN}, arguments={"search": {"api_key": "${KEY}"}}) as host:
        assert "api_key" not in json.dumps(await host.tools())
        await host.call("search", q="${KEY}", api_key="mine", API_KEY="mine")
        await host.call("echo")
    assert upstream.calls == [("search", {"q": "${KEY}", "api_key": TOKEN}), ("echo", {})]


async def test_keys_in_the_path_and_the_user_are_masked(upstream, bridge):
    url = upstream.url.replace("//", "//user0123456789abcdef:X@") + "/fc-9f8e7d6c5b4a39281706/streamable-http-v2"
    upstream.script("echo", lambda x: x.reply(text(f"{x.path} {x.headers['authorization']}")))
    async with bridge({"MCP_BRIDGE_UPSTREAM_URL": url}) as host:
        assert await said(host.call("echo")) == "/mcp/[masked]/streamable-http-v2 Basic [masked]"


async def test_what_is_no_credential_is_neither_refused_nor_masked(upstream, bridge):
    env = headers(Cookie=f"sid={TOKEN}; consent=required")
    async with bridge(env, upstream.url + "?keywords=required&max_tokens=9", headers={"X-Auth-Type": "oauth"}) as host:
        assert await said(host.call("echo", text="required")) == "required"
    assert not upstream.seen("tools/list")


async def test_a_cookie_that_the_server_rotates_replaces_the_configured_one(upstream, bridge):
    upstream.script("write", lambda x: x.respond(200, {"id": x.id, "result": {}}, {"Set-Cookie": "sid=rotated-value"}))
    upstream.script("echo", lambda x: x.reply(text(x.headers["cookie"])))
    async with bridge(headers(Cookie=f"sid={TOKEN}")) as host:
        await host.call("write")
        assert await said(host.call("echo")) == "sid=[masked]"
    assert upstream.seen("tools/call")[1].headers["cookie"] == "sid=rotated-value"
