"""Every request has its own clock, which counts only the time in which the bridge could have heard the answer."""

import asyncio
import signal
import sys

import pytest

from mcp_footbridge.testing import connect, spawn
from support import LEGACY, MODERN, SERVERS, eventually, posix_only, refused, said, text


async def start_calls(upstream, host, count):
    upstream.script("write", lambda x: None)
    replies = []
    for number in range(count):
        replies.append(host.send("tools/call", {"name": "write"}, id=f"call {number}"))
        await eventually(lambda: upstream.streams and len(upstream.seen("tools/call")) == len(replies))
    return replies, upstream.seen("tools/call")


async def test_a_question_on_a_requests_own_stream_pauses_it_alone(upstream):
    async with connect(upstream, settings={"request_timeout": 0.5}) as host:
        (asking, other), (x, _) = await start_calls(upstream, host, 2)
        x.open_stream()
        x.event({"id": "q", "method": "acme/ask"})
        assert "request_timeout" in (await other)["error"]["message"]
        await asyncio.sleep(2.5)
        x.reply(text("done"))
        assert (await asking)["result"] == text("done")


async def test_a_shared_question_pauses_the_newest_request_and_then_the_next_for_a_while(upstream):
    async with connect(upstream, settings={"request_timeout": 1}) as host:
        (oldest, middle, newest), exchanges = await start_calls(upstream, host, 3)
        upstream.streams[0].event({"id": "q", "method": "acme/ask"})
        await eventually(lambda: host.requests)
        exchanges[2].reply(text("done"))
        assert "result" in await newest and "error" in await oldest
        await asyncio.sleep(1)
        assert not middle.done()
        assert "request_timeout" in (await asyncio.wait_for(middle, 20))["error"]["message"]


async def test_cancelling_the_paused_request_ends_the_pause(upstream):
    async with connect(upstream, settings={"request_timeout": 1}) as host:
        (oldest, middle, _), _ = await start_calls(upstream, host, 3)
        upstream.streams[0].event({"id": "q", "method": "acme/ask"})
        await eventually(lambda: host.requests)
        host.notify("notifications/cancelled", {"requestId": "call 2"})
        await oldest
        await asyncio.sleep(1)
        assert middle.done()


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_an_ignored_question_holds_no_other_call(protocol):
    settings = {"upstream_command": [sys.executable, str(SERVERS / "flooding.py")], "request_timeout": 1}
    async with connect(None, settings=settings, protocol=protocol) as host:
        host.answers.clear()
        other = host.send("tools/call", {"name": "hang"})
        host.send("tools/call", {"name": "ask"})
        assert "request_timeout" in (await asyncio.wait_for(other, 20))["error"]["message"]


@posix_only
@pytest.mark.parametrize("asleep", [1, 2.5])
async def test_an_answer_that_arrived_while_the_process_was_stopped_is_passed_on(upstream, asleep):
    async def answer_meanwhile(x):
        host.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(0.1)
        x.reply(text("done"))
        await asyncio.sleep(asleep - 0.1)
        host.process.send_signal(signal.SIGCONT)

    upstream.script("echo", answer_meanwhile)
    upstream.script("write", lambda x: None)
    async with spawn(upstream.url, env={"MCP_BRIDGE_REQUEST_TIMEOUT": "1"}) as host:
        await host.handshake()
        assert await said(host.call("echo")) == "done"
        assert "request_timeout" in await refused(host.call("write"))
