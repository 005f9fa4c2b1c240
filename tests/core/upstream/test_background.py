"""Work in the background ends, and the host hears of the tools that it brings."""

import asyncio

from mcp_footbridge import Plugin, hook
from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_reinit import Reinit
from support import eventually, refused

CHANGED = "notifications/tools/list_changed"


def changes(host):
    return sum(one["method"] == CHANGED for one in host.notifications)


async def test_a_server_that_loses_each_session_at_the_list_is_left_alone_after_the_budget():
    def lose_session(exchange):
        upstream.expire()
        exchange.respond(404)

    async with FakeUpstream() as upstream, connect(upstream, {"reinit": Reinit}, {"reinit": {"budget": 0.3}}) as host:
        upstream.add_tool("look")
        await host.tools()
        upstream.script("tools/list", lose_session)
        await refused(host.request("tools/list"))
        await asyncio.sleep(1)
        handshakes = len(upstream.seen("initialize"))
        await asyncio.sleep(0.5)
        assert len(upstream.seen("initialize")) == handshakes
        assert handshakes < 20


async def test_tools_that_a_slow_hook_held_back_are_announced(monkeypatch):
    monkeypatch.setattr("mcp_footbridge._bridge.route.HOOK_SECONDS", 0.1)
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAIT_SECONDS", 0.5)
    is_done = asyncio.Event()

    class Slow(Plugin):
        stage, always = "describe", True

        @hook
        async def on_list(self, tools):
            await is_done.wait()

    async with FakeUpstream() as upstream:
        upstream.add_tool("look")
        async with connect(None, {"slow": Slow}, {"upstreams": {"a": {"url": upstream.url}}}) as host:
            assert not await host.tools()
            is_done.set()
            await eventually(lambda: changes(host) == 1)
            assert list(await host.tools()) == ["a__look"]


async def test_a_list_does_not_fail_with_the_error_of_an_earlier_one():
    held = []
    async with FakeUpstream() as upstream, connect(upstream, {"reinit": Reinit}) as host:
        upstream.script("tools/list", held.append)
        first = asyncio.ensure_future(refused(host.request("tools/list")))
        await eventually(lambda: len(held) == 1)
        second = asyncio.ensure_future(host.tools())
        await eventually(lambda: len(held) == 2)
        held[0].fail(-32602, "It failed.")
        await first
        held[1].reply({"tools": [{"name": "look", "inputSchema": {"type": "object"}}]})
        assert list(await second) == ["look"]
