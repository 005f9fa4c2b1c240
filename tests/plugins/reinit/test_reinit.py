import asyncio
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

import mcp_footbridge_reinit
from mcp_footbridge.testing import RpcError, connect
from mcp_footbridge_reinit import Reinit
from support import LEGACY, MODERN, eventually, refused, rpc_error, said

NO_SESSION = "Bad Request: No valid session ID provided"


@pytest.fixture
def bridge(upstream):
    return lambda **settings: connect(upstream, {"reinit": Reinit}, {"reinit": settings})


DIALECTS = {
    "404": lambda x: x.respond(404),
    "404 with a made-up id": lambda x: x.respond(404, rpc_error("server-error", -32600, "Session not found")),
    "404 with the request's id": lambda x: x.fail(-32001, "Session not found", status=404),
    "400 no valid id": lambda x: x.respond(400, rpc_error(None, -32000, NO_SESSION)),
    "400 unknown id": lambda x: x.respond(400, b"Unknown Mcp-Session-Id header"),
    "400 not initialized": lambda x: x.respond(400, rpc_error(None, -32000, "Bad Request: Server not initialized")),
    "401": lambda x: x.respond(401, b"Unauthorized: Session not found"),
    "200": lambda x: x.fail(-32002, "Server not initialized"),
    "500": lambda x: x.respond(500, {"error": json.dumps(rpc_error(None, -32000, NO_SESSION))}),
    "410 in unknown words": lambda x: x.respond(410, "Сеанс окончен".encode()),
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_many_writes_share_one_handshake_and_each_runs_once(upstream, bridge, dialect):
    upstream.refuse_session = DIALECTS[dialect]
    async with bridge() as host:
        upstream.expire()
        words = [str(n) for n in range(20)]
        assert await asyncio.gather(*(said(host.call("write", text=word)) for word in words)) == words
    assert len(upstream.calls) == 20 and len(upstream.seen("initialize")) == 2


async def test_the_new_session_has_the_old_state_before_the_call(upstream, bridge):
    async with bridge() as host:
        for method, params in [
            ("logging/setLevel", {"level": "debug"}),
            ("resources/subscribe", {"uri": "a"}),
            ("resources/subscribe", {"uri": "b"}),
            ("resources/unsubscribe", {"uri": "a"}),
        ]:
            await host.request(method, params)
        upstream.expire()
        await host.call("echo")
        renewed = [x for x in upstream.exchanges if x.headers.get("mcp-session-id") in upstream.sessions and x.id]
    assert [x.params for x in renewed] == [{"level": "debug"}, {"uri": "b"}, {"name": "echo", "arguments": {}}]
    assert upstream.seen("initialize")[1].params == upstream.seen("initialize")[0].params


async def test_a_subscriber_gets_a_new_session_without_a_call(upstream, bridge):
    async with bridge() as host:
        await host.request("resources/subscribe", {"uri": "a"})
        await eventually(lambda: upstream.streams)
        upstream.expire()
        await eventually(lambda: upstream.streams and len(upstream.seen("resources/subscribe")) == 2)


async def test_the_host_is_told_if_the_new_session_has_other_tools(upstream, bridge):
    async with bridge() as host:
        await host.tools()
        upstream.expire()
        upstream.add_tool("fresh")
        await host.call("echo")
        await eventually(lambda: host.notifications)
    assert [note["method"] for note in host.notifications] == ["notifications/tools/list_changed"]


def cut_and_expire(upstream, x):
    x.open_stream()
    x.chunk(b"id: 1\nretry: 10\ndata:\n\n")
    x.end_stream()
    upstream.expire()


FAULTS = {  # how often a write and a read are sent
    "429": (lambda up, x: x.respond(429), 2, 2),
    "dropped": (lambda up, x: x.drop(), 1, 2),
    "502": (lambda up, x: x.respond(502), 1, 2),
    "503": (lambda up, x: x.respond(503, b"", {"Retry-After": "0"}), 1, 2),
    "504": (lambda up, x: x.respond(504), 1, 2),
    "session dies under it": (cut_and_expire, 1, 2),
    "500": (lambda up, x: x.respond(500), 1, 1),
    "422 about a session": (lambda up, x: x.respond(422, b"Session 12 was booked, but the email is invalid"), 1, 1),
    "400 about a session": (lambda up, x: x.respond(400, b"Charged. The CRM session expired"), 1, 1),
    "400": (lambda up, x: x.respond(400, b"No"), 1, 1),
    "401": (lambda up, x: x.respond(401, b"Your session has expired", {"WWW-Authenticate": "Bearer"}), 1, 1),
    "the tool's own session, 200": (lambda up, x: x.fail(-32000, "Session not found"), 1, 1),
    "the tool's own session, 404": (lambda up, x: x.fail(-32000, "Session not found", status=404), 1, 1),
    "the tool's own session, 500": (lambda up, x: x.respond(500, b"Session not found"), 1, 1),
    "those words, then a dead session": (lambda up, x: (x.fail(-32000, "Session not found"), up.expire()), 1, 1),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_what_is_sent_again(upstream, bridge, fault):
    handler, writes, reads = FAULTS[fault]
    upstream.add_tool("idempotent", annotations={"idempotentHint": True})
    upstream.add_tool("vouched_for")
    wanted = {"write": writes, "idempotent": writes, "echo": reads, "vouched_for": reads}
    async with bridge(safe_tools=["vouched_*"]) as host:
        for name, times in wanted.items():
            upstream.script(name, lambda x: handler(upstream, x), times=1)
            await (said if times == 2 else refused)(host.call(name))
    assert Counter(name for name, _ in upstream.calls) == wanted


async def test_a_write_that_breaks_on_its_second_attempt_gets_no_third(upstream, bridge):
    upstream.script("write", lambda x: x.drop())
    upstream.script("write", lambda x: x.respond(429), times=1)
    async with bridge() as host:
        assert "may have run" in await refused(host.call("write"))
    assert len(upstream.calls) == 2


async def test_an_unknown_method_counts_as_a_write(upstream, bridge):
    upstream.script("acme/do", lambda x: x.drop())
    async with bridge() as host:
        await refused(host.request("acme/do"))
    assert len(upstream.seen("acme/do")) == 1


async def test_a_write_waits_for_a_server_that_is_restarting(upstream, bridge):
    async with bridge() as host:
        await upstream.stop()
        await asyncio.sleep(0.3)
        call = asyncio.ensure_future(said(host.call("write")))
        await asyncio.sleep(0.5)
        await upstream.start()
        assert await call == "written" and len(upstream.calls) == 1


async def test_a_server_that_comes_up_late_is_waited_for(upstream, bridge):
    await upstream.stop()
    asyncio.get_running_loop().call_later(0.5, lambda: asyncio.ensure_future(upstream.start()))
    async with bridge() as host:
        assert await said(host.call("write")) == "written"


@pytest.mark.parametrize(
    "pause", ["3600", format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)], ids=["seconds", "date"]
)
async def test_a_pause_longer_than_the_budget_fails_at_once(upstream, bridge, pause):
    upstream.script("echo", lambda x: x.respond(429, b"", {"Retry-After": pause}))
    async with bridge() as host:
        assert "asks for a pause" in await refused(host.call("echo"))
    assert len(upstream.calls) == 1


async def test_endless_refusals_spend_the_budget_with_growing_delays(upstream, bridge):
    upstream.script("write", lambda x: x.respond(404))
    async with bridge(budget=1) as host:
        message = await refused(host.call("write"))
    assert "budget" in message and "may have run" not in message and 2 <= len(upstream.calls) <= 6


async def test_a_call_cancelled_while_it_waits_is_never_sent_again(upstream, bridge):
    upstream.script("write", lambda x: x.respond(429, b"", {"Retry-After": "1"}), times=1)
    async with bridge() as host:
        host.send("tools/call", {"name": "write"}, "w")
        await eventually(lambda: upstream.calls)
        host.notify("notifications/cancelled", {"requestId": "w"})
        await asyncio.sleep(1.5)
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_a_server_that_is_down_at_the_start_joins_later(upstream, protocol, monkeypatch):
    monkeypatch.setattr(mcp_footbridge_reinit, "RECONNECT_DELAY", 0.1)
    del upstream.capabilities["prompts"]
    upstream.script("prompts/list", lambda x: x.fail(-32601, "Method not found"))
    await upstream.stop()
    async with connect(upstream, {"reinit": Reinit}, {"reinit": {"budget": 0.2}}, protocol=protocol) as host:
        if protocol == MODERN:
            host.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        assert await host.tools() == {} and (await host.request("resources/list"))["resources"] == []
        assert "No connection" in await refused(host.call("write"))
        await upstream.start()
        await eventually(lambda: "notifications/tools/list_changed" in [note["method"] for note in host.notifications])
        assert list(await host.tools()) == ["echo", "write"]
        assert (await host.request("prompts/list"))["prompts"] == []


async def test_a_handshake_that_hangs_is_answered_for_and_tried_afresh(upstream, bridge, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.SLOW_SECONDS", 0.05)
    monkeypatch.setattr("mcp_footbridge._upstream.http_connectors.SECOND_TRY_SECONDS", 1)
    upstream.script("initialize", lambda x: None, times=1)
    async with bridge(budget=0) as host:
        await eventually(lambda: host.notifications)
        assert list(await host.tools()) == ["echo", "write"]


async def test_wrong_credentials_fail_at_once(upstream, bridge):
    upstream.script("POST", lambda x: x.respond(401, b"Invalid API key"))
    with pytest.raises(RpcError, match="401"):
        async with bridge():
            pass
    assert len(upstream.exchanges) == 1


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_a_server_that_changes_its_era_costs_no_call(upstream, protocol):
    async with connect(upstream, {"reinit": Reinit}, protocol=protocol) as host:
        for era in (MODERN, LEGACY):
            upstream.expire()
            upstream.protocol = era
            assert await said(host.call("write")) == "written"
    assert len(upstream.calls) == 2


async def test_a_subscription_that_cannot_be_restored_stops_no_call(upstream, bridge, caplog):
    async with bridge() as host:
        await host.request("resources/subscribe", {"uri": "a"})
        upstream.script("resources/subscribe", lambda x: x.fail(-1, "No such resource", status=500))
        upstream.expire()
        assert await said(host.call("write")) == "written"
    assert "No such resource" in caplog.text


async def test_a_tool_that_came_back_as_a_write_is_not_called_as_a_read(upstream, bridge):
    async with bridge() as host:
        await host.tools()
        upstream.expire()
        upstream.tools[0]["annotations"] = {}
        assert "no longer read-only" in await refused(host.call("echo"))
    assert not upstream.calls
