"""A call is judged and accounted for at the moment when it is sent, however long it has waited."""

import asyncio

import pytest

from mcp_footbridge import BridgeError, Plugin, hook
from mcp_footbridge._support import flow
from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_reinit import Reinit
from support import MODERN, eventually, refused

READ_ONLY = {"allowlist": {"read_only": True}}


@pytest.fixture
def one_connection(monkeypatch):
    monkeypatch.setattr(flow, "_MOST_CONNECTIONS", 1)


@pytest.fixture
def watcher():
    class Watcher(Plugin):
        sent, effects = [], {}

        @hook
        def on_event(self, event):
            if event.kind == "send":
                self.sent.append(event.call.name)
            elif event.kind == "end":
                self.effects[event.call.name] = event.call.record.effect

    return Watcher


async def test_a_write_that_a_plugin_makes_without_a_parent_is_not_repeated(upstream):
    class Snapshots(Plugin):
        @hook
        async def on_call(self, call):
            await self.layer.call("snapshot", {})

    upstream.add_tool("edit", description="old")
    upstream.add_tool("snapshot")
    async with connect(upstream, {"snapshots": Snapshots, "reinit": Reinit}) as host:
        await host.tools()
        upstream.expire()
        upstream.tools[-2]["description"] = "new"
        assert "has changed" in await refused(host.call("edit"))
    assert upstream.calls == [("snapshot", {})]


async def test_a_retry_is_judged_by_the_new_tools_of_a_server_without_sessions(watcher):
    async with FakeUpstream(protocol=MODERN) as upstream:
        upstream.add_tool("x", read_only=True)
        plugins = {"reinit": Reinit, "allowlist": Allowlist, "watcher": watcher}
        async with connect(upstream, plugins, READ_ONLY) as host:
            await host.tools()
            await upstream.stop()
            await asyncio.sleep(0.1)  # The bridge notices that its connections are closed.
            call = asyncio.ensure_future(host.call("x"))
            await asyncio.sleep(0.3)
            upstream.tools[0]["annotations"] = {"readOnlyHint": False}
            await upstream.start()
            assert "no longer read-only" in await refused(call)
        assert watcher.sent == ["x"]
        assert upstream.calls == []


async def test_a_tool_that_is_hidden_while_its_call_waits_for_a_connection_is_not_called(
    upstream, one_connection, watcher
):
    release = asyncio.Event()

    async def slow():
        await release.wait()
        return "done"

    upstream.add_tool("slow", slow, read_only=True)
    upstream.add_tool("x", read_only=True)
    async with connect(upstream, {"allowlist": Allowlist, "watcher": watcher}, READ_ONLY) as host:
        await host.tools()
        calls = [asyncio.ensure_future(host.call(name)) for name in ("slow", "x")]
        await eventually(lambda: upstream.calls and len(watcher.sent) == 2)
        upstream.tools[-1]["annotations"] = {"readOnlyHint": False}
        assert "x" not in await host.tools()
        release.set()
        assert "no longer read-only" in await refused(calls[1])
        await calls[0]
    assert upstream.calls == [("slow", {})]


async def test_calls_behind_an_ignored_question_end_unsent(upstream, one_connection, watcher):
    def ask(exchange):
        exchange.open_stream()
        exchange.event({"id": "q", "method": "elicitation/create", "params": {"message": "?"}})

    for name in ("ask", "cancelled", "waiting"):
        upstream.add_tool(name)
    upstream.script("ask", ask)
    async with connect(upstream, {"watcher": watcher}, {"request_timeout": 0.5}) as host:
        host.answers = {}
        await host.tools()
        sent = {name: host.send("tools/call", {"name": name}, id=name) for name in ("ask", "cancelled", "waiting")}
        await eventually(lambda: len(watcher.sent) == 3)
        host.notify("notifications/cancelled", {"requestId": "cancelled"})
        assert "was not sent" in (await sent["waiting"])["error"]["message"]
        assert watcher.effects == {"cancelled": "none", "waiting": "none"}


async def test_a_hook_that_fails_while_a_stream_is_resumed_leaves_the_write_in_doubt(upstream, watcher):
    class Credential(Plugin):
        stage = "connect"
        expired = False

        @hook
        def on_headers(self):
            if Credential.expired:
                raise BridgeError("The token cannot be renewed.")

    def interrupt(exchange):
        exchange.open_stream()
        exchange.chunk(b"id: 1\nretry: 10\ndata: \n\n")
        exchange.end_stream()
        Credential.expired = True

    upstream.add_tool("w")
    upstream.script("w", interrupt)
    async with connect(upstream, {"credential": Credential, "watcher": watcher}) as host:
        reply = await host.send("tools/call", {"name": "w"})
    assert "may have run" in reply["error"]["message"]
    assert watcher.effects == {"w": "unknown"}


async def test_calls_that_meet_a_dead_session_together_share_their_pings(upstream):
    loop = asyncio.get_running_loop()
    upstream.add_tool("w")
    upstream.refuse_session = lambda exchange: loop.call_later(0.2, exchange.respond, 400, b"invalid session")
    async with connect(upstream, {"reinit": Reinit}) as host:
        await host.tools()
        upstream.expire()
        results = await asyncio.gather(*(host.call("w") for _ in range(40)))
    assert not any(result.get("isError") for result in results)
    assert len(upstream.seen("ping")) < 20


async def test_a_401_that_follows_an_outage_gets_its_new_handshake(upstream):
    upstream.add_tool("w")
    upstream.refuse_session = lambda exchange: exchange.respond(401, b"invalid token")
    async with connect(upstream, {"reinit": Reinit}) as host:
        await host.tools()
        await upstream.stop()
        await asyncio.sleep(0.1)  # The bridge notices that its connections are closed.
        call = asyncio.ensure_future(host.call("w"))
        await asyncio.sleep(0.3)
        await upstream.start()
        assert not (await call).get("isError")
    assert upstream.calls == [("w", {})]
