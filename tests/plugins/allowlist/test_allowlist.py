import json

import pytest

from mcp_footbridge.testing import connect
from mcp_footbridge_allowlist import Allowlist
from support import refused, said

NAMES = ["echo", "write", "web_search", "web_fetch", "odd[1]"]


@pytest.fixture
def bridge(upstream):
    upstream.add_tool("web_search", read_only=True)
    upstream.add_tool("web_fetch", annotations={"readOnlyHint": "yes"})
    upstream.add_tool("odd[1]")
    upstream.page_size = 2
    return lambda env=None, **settings: connect(upstream, {"allowlist": Allowlist}, {"allowlist": settings}, env=env)


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"allow": ["web_*", "odd[1]"]}, ["web_search", "web_fetch", "odd[1]"]),
        ({"allow": ["web_*"], "deny": ["*_fetch"]}, ["web_search"]),
        ({"deny": ["w*"]}, ["echo", "odd[1]"]),
        ({"read_only": True}, ["echo", "web_search"]),
        ({"allow": []}, []),
        ({"env": {"MCP_BRIDGE_ALLOWED_TOOLS": ""}}, []),
        ({"env": {"MCP_BRIDGE_ALLOWED_TOOLS": " [ew]cho , write,"}}, ["echo", "write"]),
    ],
)
async def test_only_what_is_listed_reaches_the_upstream(upstream, bridge, settings, shown):
    async with bridge(**settings) as host:
        for name in NAMES:  # before any list
            await (said if name in shown else refused)(host.call(name))
        assert list(await host.tools()) == shown
    assert [name for name, _ in upstream.calls] == shown


@pytest.mark.parametrize("settings", [{"deny": ["write", "secret"]}, {"deny": ["secret"]}, {"allow": ["echo*"]}])
async def test_other_spellings_and_unlisted_tools_do_not_pass(upstream, bridge, settings):
    async with bridge(**settings) as host:
        for name in ("WRITE", "write ", "write\n", "secret", "SECRET", "echo/../write"):
            assert "Unknown tool" in await refused(host.call(name))
    assert not upstream.calls


async def test_a_call_is_a_call_however_it_is_wrapped(upstream, bridge):
    async with bridge(allow=["echo"]) as host:
        call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "write"}}
        reply = host.expect("b")
        host.write(json.dumps([call, {**call, "id": "b"}, [call]]).encode())
        host.notify("tools/call", {"name": "write"})
        assert "error" in await reply
        await refused(host.request("tools/call", {"name": "write", "task": {}}))
        await host.call("echo")
    assert upstream.calls == [("echo", {})]


async def test_a_name_that_matches_nothing_is_logged_once_with_the_nearest(bridge, caplog):
    async with bridge(allow=["web_serach", "echo"]) as host:
        await host.tools()
        await host.tools()
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "'web_serach'" in warning and "'web_search'" in warning
