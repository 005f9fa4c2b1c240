"""A local server gets its roots, its time to start and its rest, and loses nothing without the model's knowing."""

import asyncio
import json
import sys

import psutil
import pytest

from mcp_footbridge import result_text
from mcp_footbridge.testing import FakeUpstream, connect, text_of
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_cache import Cache
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_script import Script
from mcp_footbridge_secrets_env import SecretsEnv
from support import LEGACY, MODERN, SERVERS, eventually, refused, said

PLUGINS = {"cache": Cache, "reinit": Reinit, "secrets_env": SecretsEnv}
PROJECT = "file:///srv/project"


def bridge(mode="never", protocol=LEGACY, idle=600, **table):
    table["command"] = [sys.executable, str(SERVERS / "stateful.py"), mode]
    settings = {"upstreams": {"db": table}, "cache": {"lazy": True, "idle": idle}}
    return connect(None, PLUGINS, settings, protocol=protocol)


async def value(host, tool):
    return json.loads(result_text(await host.call(f"db__{tool}")))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def kill(host):
    psutil.Process(pid := await value(host, "pid")).kill()
    await eventually(lambda: not is_alive(pid))
    await asyncio.sleep(0.2)


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
@pytest.mark.parametrize("mode", ["at once", "later"])
async def test_a_server_has_the_roots_at_its_first_call_after_each_start(protocol, mode):
    async with bridge(mode, protocol) as host:
        await host.tools()
    async with bridge(mode, protocol) as host:
        host.answers["roots/list"] = {"roots": [{"uri": PROJECT}]}
        assert await asyncio.gather(value(host, "roots"), value(host, "roots")) == [[PROJECT]] * 2
        await kill(host)
        assert await value(host, "roots") == [PROJECT]


@pytest.mark.parametrize("mode", ["gives up", "blocks its list"])
async def test_a_server_that_cannot_wait_for_a_modern_hosts_call_is_told_to_ask_again(mode):
    async with bridge(mode, MODERN) as host:
        host.answers["roots/list"] = {"roots": [{"uri": PROJECT}]}
        assert "db__roots" in await host.tools()
        assert await value(host, "roots") == [PROJECT]
        assert await value(host, "asked") == 2


async def test_a_call_that_waits_for_a_blocked_list_brings_the_roots():
    async with bridge("asks once", MODERN) as host:
        await host.tools()
    async with bridge("asks once", MODERN) as host:
        host.answers["roots/list"] = {"roots": [{"uri": PROJECT}]}
        assert await value(host, "roots") == [PROJECT]


async def test_a_late_question_is_kept_for_a_modern_hosts_next_call():
    async with bridge("too late", MODERN) as host:
        host.answers["roots/list"] = {"roots": [{"uri": PROJECT}]}
        await host.tools()
        await asyncio.sleep(1.2)
        assert await value(host, "roots") == [PROJECT]


async def test_a_call_waits_while_the_server_asks_for_changed_roots():
    async with bridge("at once") as host:
        await value(host, "roots")
        del host.answers["roots/list"]
        host.notify("notifications/roots/list_changed")
        await eventually(lambda: len(host.requests) == 2)
        call = asyncio.create_task(value(host, "roots"))
        await asyncio.sleep(0.3)
        reply = {"jsonrpc": "2.0", "id": host.requests[1]["id"], "result": {"roots": [{"uri": PROJECT}]}}
        host.write(json.dumps(reply).encode() + b"\n")
        assert await call == [PROJECT]


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_the_host_is_not_asked_for_a_server_that_wants_no_roots(protocol):
    async with bridge("never", protocol) as host:
        assert await value(host, "roots") == []
        assert not host.requests


async def test_a_call_outwaits_the_budget_and_the_host_gets_progress(monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.SLOW_SECONDS", 0.1)
    table = {"secrets_env": {"env": {"DELAY": "1"}}, "reinit": {"budget": 0.2}, "request_timeout": 0.5}
    async with bridge(**table) as host:
        await host.tools()
    async with bridge(**table) as host:
        assert await said(host.request("tools/call", {"name": "db__write", "_meta": {"progressToken": "t"}})) == "1"
    counts = [one["params"]["progress"] for one in host.notifications if one["method"] == "notifications/progress"]
    assert len(counts) > 1
    assert counts == sorted(set(counts))


async def test_a_write_that_waits_for_its_server_at_the_exit_is_not_in_doubt():
    table = {"secrets_env": {"env": {"DELAY": "1.5"}}}
    async with bridge(**table) as host:
        await host.tools()
    async with bridge(**table) as host:
        reply = host.send("tools/call", {"name": "db__write"})
        await asyncio.sleep(0.1)
    assert "sent no write" in (await reply)["error"]["message"]


@pytest.mark.parametrize("mode", ["never", "later"])
async def test_calls_that_wait_for_a_start_keep_their_order(mode):
    async with bridge(mode) as host:
        await host.tools()
    async with bridge(mode) as host:
        await host.tools()
        assert await asyncio.gather(*(value(host, "write") for _ in range(8))) == list(range(1, 9))


async def test_an_idle_server_is_stopped_and_keeps_its_lists():
    async with bridge(idle=0.3) as host:
        tools, prompts = await host.tools(), await host.request("prompts/list")
        first = await value(host, "pid")
        await eventually(lambda: not is_alive(first))
        assert (await host.tools(), await host.request("prompts/list")) == (tools, prompts)
        assert not [child for child in psutil.Process().children() if "stateful.py" in str(child.cmdline())]
        assert await value(host, "pid") != first
        assert await said(host.call("db__write")) == "1"


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        (("tools/call", {"name": "db__write"}), None),
        (("tools/call", {"name": "db__task"}), ("tasks/result", {"taskId": "db__1"})),
        (("resources/subscribe", {"uri": "a://b"}), ("resources/unsubscribe", {"uri": "a://b"})),
    ],
)
async def test_a_server_that_may_hold_state_is_not_stopped(begin, end):
    async with bridge(idle=0.3) as host:
        await host.request(*begin)
        pid = await value(host, "pid")
        await asyncio.sleep(1)
        assert is_alive(pid)
        if end:
            await host.request(*end)
            await eventually(lambda: not is_alive(pid))


async def test_a_dead_servers_task_does_not_keep_its_successor_running():
    async with bridge(idle=0.3) as host:
        await host.request("tools/call", {"name": "db__task"})
        await kill(host)
        pid = await value(host, "pid")
        await eventually(lambda: not is_alive(pid))


async def test_the_writes_that_were_made_unawares_are_refused_and_a_read_has_a_note():
    async with bridge() as host:
        await host.call("db__write")
        await kill(host)
        read = await host.call("db__roots")
        assert result_text(read) == "[]"
        assert "is lost" in text_of(read)
        await kill(host)
        for refusal in await asyncio.gather(*(refused(host.call("db__write")) for _ in range(3))):
            assert "is lost" in refusal
            assert "did not run" in refusal
        assert await said(host.call("db__write")) == "1"


@pytest.mark.parametrize(
    "code", ['await call("db__roots")', 'try:\n  await call("db__write")\nexcept Exception:\n  pass']
)
async def test_a_script_cannot_keep_the_loss_to_itself(code):
    command = [sys.executable, str(SERVERS / "stateful.py"), "never"]
    settings = {"upstreams": {"db": {"command": command}}, "script": {"writes": True}}
    async with connect(None, {**PLUGINS, "script": Script}, settings) as host:
        await host.call("db__write")
        await kill(host)
        assert text_of(await host.call("run_write_script", code=code)).count("is lost") == 1


async def test_a_failed_call_tells_of_the_loss_and_the_next_write_runs():
    async with bridge() as host:
        await host.call("db__write")
        assert "is lost" in await refused(host.call("db__crash"))
        assert await said(host.call("db__write")) == "1"


async def test_a_server_that_has_only_been_read_from_is_restarted_without_a_word():
    async with bridge() as host:
        await kill(host)
        assert await said(host.call("db__write")) == "1"


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_no_call_is_judged_by_a_list_that_has_expired(protocol, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.lifecycle.GRACE_AFTER_LIFETIME", 0.2)
    async with FakeUpstream(protocol=MODERN) as upstream:
        upstream.add_tool("look", read_only=True)
        upstream.script("tools/list", lambda exchange: exchange.reply({"tools": upstream.tools, "ttlMs": 0}))
        settings = {"allowlist": {"read_only": True}}
        async with connect(upstream, {"allowlist": Allowlist}, settings, protocol=protocol) as host:
            assert await said(host.call("look")) == "done"
            upstream.tools[0] = {**upstream.tools[0], "annotations": {}}
            await asyncio.sleep(0.3)
            assert "Unknown tool" in await refused(host.call("look"))
        assert len(upstream.calls) == 1


async def test_a_write_that_was_never_sent_is_not_in_doubt():
    async with (
        FakeUpstream(protocol=MODERN) as upstream,
        connect(
            upstream, {"reinit": Reinit, "allowlist": Allowlist}, {"reinit": {"budget": 0.5}, "allowlist": {}}
        ) as host,
    ):
        upstream.add_tool("write")
        await host.tools()
        await upstream.stop()
        await asyncio.sleep(0.2)
        for _ in range(2):
            assert "may have run" not in await refused(host.call("write"))
