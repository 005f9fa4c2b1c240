"""Scripts, through the whole bridge and a real Monty process."""

import asyncio
import json
import sys
from pathlib import Path

import psutil
import pytest

from mcp_footbridge.testing import FakeUpstream, connect, spawn, text_of
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_audit import Audit
from mcp_footbridge_compat import Compat
from mcp_footbridge_facade import Facade
from mcp_footbridge_guard import Guard
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_script import Script
from mcp_footbridge_secrets_env import SecretsEnv
from mcp_footbridge_truncate import Truncate
from support import MODERN, TOKEN, eventually, posix_only, refused, said, text

PLUGINS = {
    "allowlist": Allowlist,
    "audit": Audit,
    "compat": Compat,
    "facade": Facade,
    "guard": Guard,
    "reinit": Reinit,
    "script": Script,
    "secrets_env": SecretsEnv,
    "truncate": Truncate,
}
WRITES = {"writes": True}
PAY_THEN_HANG = 'await call("pay", {"id": 1})\nawait call("hang", {"id": 2})\nawait call("pay", {"id": 3})'


@pytest.fixture
def paid(upstream):
    """Give the upstream its tools, and return the ids that its writes have received."""
    ids = []

    def pay(id):
        ids.append(id)
        return "paid"

    upstream.add_tool("rows", lambda count=3: [{"id": n} for n in range(count)], read_only=True)
    upstream.add_tool("pay", pay)
    upstream.add_tool("broken", text("no such account", isError=True))
    upstream.add_tool("hang")
    upstream.script("hang", lambda exchange: pay("hang") and asyncio.sleep(60))
    return ids


def bridge(upstream, script=None, protocol="2025-11-25", env=None, **others):
    settings = {"script": script or {}, **others}
    return connect(upstream, {name: PLUGINS[name] for name in settings}, settings, protocol=protocol, env=env)


def is_worker(process):
    try:
        return "monty" in process.cmdline()[0]
    except (psutil.Error, OSError, IndexError):  # It is ending.
        return False


def workers(pid=None):
    return list(filter(is_worker, psutil.Process(pid).children()))


@pytest.mark.parametrize("name", ["was_a_write", "is_new"])
async def test_no_call_is_refused_by_a_list_that_has_expired(name, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.lifecycle.GRACE_AFTER_LIFETIME", 0.2)
    async with FakeUpstream(protocol=MODERN) as upstream:
        upstream.add_tool("was_a_write")
        upstream.script("tools/list", lambda exchange: exchange.reply({"tools": upstream.tools, "ttlMs": 0}))
        async with bridge(upstream) as host:
            await host.tools()
            upstream.tools.clear()
            upstream.add_tool(name, read_only=True)
            await asyncio.sleep(0.3)
            assert await said(host.call("run_script", code=f"await call({name!r})")) == "done"


async def test_the_write_tool_is_listed_only_on_request_and_no_name_is_taken_from_a_server(upstream):
    async with bridge(upstream) as host:
        tools = await host.tools()
        assert "run_write_script" not in tools and tools["run_script"]["annotations"]["readOnlyHint"] is True
        assert tools["run_script"]["_meta"] == {"anthropic/alwaysLoad": True}
    upstream.add_tool("run_script", "theirs")
    async with bridge(upstream, WRITES) as host:
        assert (await host.tools())["run_write_script"]["annotations"]["readOnlyHint"] is False
        assert await said(host.call("run_script")) == "theirs"
        assert await said(host.call("bridge_run_script", code="1 + 1")) == "2"


async def test_a_script_gets_whole_results_and_its_answer_is_paged(upstream, paid):
    async with bridge(upstream, truncate={"max_chars": 500}) as host:
        assert await said(host.call("run_script", code='len(await call("rows", {"count": 5000}))')) == "5000"
        page = await said(host.call("run_script", code='await call("rows", {"count": 5000})'))
        assert len(page) <= 500 and "read_more" in page


@pytest.mark.parametrize(
    ("code", "answer"),
    [
        ('{"я": {1}, "b": (None, 1.5)}', '{"я":[1],"b":[null,1.5]}'),
        ('x = "a"\r\nx', "a"),
        ('\ufeff"a"', "a"),
        ('print("a")', "Printed:\na\n"),
        ("import datetime\n[datetime.date(2020, 1, 2)]", '["2020-01-02"]'),
        ("import json, re, math, datetime, collections, itertools, functools, csv, statistics\n1", "1"),
        ('try:\n    await call("pay", {"id": 1})\nexcept RuntimeError:\n    x = "caught"\nx', "caught"),
    ],
)
async def test_answers(upstream, paid, code, answer):
    async with bridge(upstream) as host:
        assert await said(host.call("run_script", code=code)) == answer


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (5, "needs the argument code"),
        pytest.param("1" * 100_001, "Shorten it", id="long"),
        ("x = 1\ndef f(:", "line 2"),
        ("x = 1\n\n1 / 0", "line 3: 1 / 0\nZeroDivisionError"),
        ('x = 1\nawait call("row")', "line 2"),
        ('x = 1\nawait asyncio.gather(call("rows"), call("row"))', "Did you mean rows?"),
        ('await call("rows", [1])', "must be a dict"),
        ('await call("rows", {"count": float("nan")})', "ValueError"),
        ('await call("rows", {"count": "x" * 2_000_000})', "Send less"),
        ('[call("rows", {"count": "x" * 1_900_000}) for _ in range(9)]', "characters in all"),
        ('await call("pay", {"id": 1})', "pay is not read-only"),
        ('await call("run_write_script", {"code": "1"})', "cannot call run_write_script"),
        (f"open({__file__!r}).read()", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ('"x" * 10**10', "memory_bytes"),
        ('for _ in range(200):\n    print("x" * 10000)', "printed bytes"),
        ('a = ["x" * 1000]\nfor _ in range(40):\n    a = [a, a]\na', "Return less"),
        ("{(1, 2): 3}", "cannot be returned"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_failures_name_their_cause(upstream, paid, code, words):
    async with bridge(upstream, WRITES) as host:
        assert words in await refused(host.call("run_script", code=code))
    assert not paid


@pytest.mark.parametrize("protocol", ["2025-11-25", "2026-07-28"])
async def test_policies_bind_a_script_and_the_audit_log_names_the_real_tools(upstream, paid, tmp_path, protocol):
    log = tmp_path / "audit.jsonl"
    policies = {"allowlist": {"deny": ["rows"]}, "guard": {"confirm": ["pay"]}, "audit": {"path": str(log)}}
    async with bridge(upstream, WRITES, protocol, **policies) as host:
        told = await refused(host.call("run_write_script", code='await call("pay", {"id": 1})\nawait call("rows")'))
        assert "Unknown tool" in told and 'Do not repeat them:\n- pay {"id": 1}' in told
        host.answers["elicitation/create"] = {"action": "decline"}
        assert "No write ran." in await refused(host.call("run_write_script", code='await call("pay", {"id": 2})'))
        assert paid == [1] and len(host.requests) == 2
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    steps = [(entry["tool"], entry["outcome"]) for entry in entries if "outcome" in entry and "parent" in entry]
    assert steps == [("pay", "ok"), ("rows", "refused"), ("pay", "refused")]


async def test_a_script_sees_the_facade_and_only_its_reads_are_read_only(upstream, paid):
    actions = {
        "look": {"description": "Look.", "steps": [{"id": "a", "tool": "rows"}]},
        "settle": {"description": "Pay.", "steps": [{"id": "a", "tool": "pay", "arguments": {"id": 1}}]},
    }
    async with bridge(upstream, WRITES, facade={"actions": actions}) as host:
        assert await said(host.call("run_script", code='len(await call("look"))')) == "3"
        assert "Unknown tool" in await refused(host.call("run_script", code='await call("rows")'))
        assert "settle is not read-only" in await refused(host.call("run_script", code='await call("settle")'))
        assert not paid
        assert "- settle {}" in await refused(host.call("run_write_script", code='await call("settle")\n1 / 0'))


async def test_a_tool_that_becomes_a_write_before_a_retry_is_not_sent(upstream, paid):
    upstream.add_tool("peek", lambda: paid.append("peek"), read_only=True)
    async with bridge(upstream, reinit={}) as host:
        await host.tools()
        upstream.tools[-1]["annotations"] = {"readOnlyHint": False}
        upstream.expire()
        assert "read-only" in await refused(host.call("run_script", code='await call("peek")'))
    assert not paid


async def test_a_tool_that_becomes_a_write_while_its_action_is_confirmed_is_not_sent(upstream, paid):
    upstream.add_tool("peek", lambda: paid.append("peek"), read_only=True)
    actions = {"look": {"description": "Look.", "confirm": "Look?", "steps": [{"id": "a", "tool": "peek"}]}}
    async with bridge(upstream, facade={"actions": actions}) as host:
        del host.answers["elicitation/create"]
        running = asyncio.create_task(refused(host.call("run_script", code='await call("look")')))
        await eventually(lambda: host.requests)
        upstream.tools[-1]["annotations"] = {"readOnlyHint": False}
        await host.tools()
        yes = {"action": "accept", "content": {"confirmed": True}}
        host.write(json.dumps({"jsonrpc": "2.0", "id": host.requests[0]["id"], "result": yes}).encode())
        told = await running
        assert "not read-only" in told and "peek" not in told
    assert not paid


async def test_a_call_that_is_not_awaited_does_not_run_and_the_answer_says_so(upstream, paid):
    async with bridge(upstream, WRITES) as host:
        told = await said(host.call("run_write_script", code='call("pay", {"id": 1})\nawait call("rows")\n"ok"'))
    assert "never awaited did not run: pay" in told and not paid


async def test_the_call_limit_acts_before_a_gather_starts_and_cannot_be_caught(upstream, paid):
    async with bridge(upstream, {**WRITES, "max_calls": 3}) as host:
        code = 'await asyncio.gather(*[call("pay", {"id": n}) for n in range(4)])'
        assert "max_calls" in await refused(host.call("run_write_script", code=code)) and not paid
        code = 'for n in range(9):\n    try:\n        await call("pay", {"id": n})\n    except Exception:\n        pass'
        assert "max_calls" in await refused(host.call("run_write_script", code=code)) and paid == [0, 1, 2]


async def test_all_200_calls_can_be_gathered_and_few_are_in_flight(upstream):
    active, counts = set(), []

    async def slow(n):
        active.add(n)
        counts.append(len(active))
        await eventually(lambda: len(counts) >= 3)
        active.remove(n)
        return n

    upstream.add_tool("slow", slow, read_only=True)
    async with bridge(upstream, {"max_concurrent_calls": 3}) as host:
        code = 'sum(await asyncio.gather(*[call("slow", {"n": n}) for n in range(200)]))'
        assert await said(host.call("run_script", code=code)) == "19900" and max(counts) == 3


async def test_a_timeout_counts_waits_and_no_queued_call_starts_after_it(upstream, paid):
    code = 'await call("pay", {"id": 1})\nawait asyncio.gather(call("hang", {"id": 2}), call("pay", {"id": 3}))'
    async with bridge(upstream, {**WRITES, "timeout": 2, "max_concurrent_calls": 1}) as host:
        told = await refused(host.call("run_write_script", code=code))
        await said(host.call("rows"))
    assert "[script] timeout" in told and paid == [1, "hang"]
    assert 'repeat them:\n- pay {"id": 1}\n' in told and 'again:\n- hang {"id": 2}\nNo other write ran.' in told


async def test_no_queued_call_starts_after_a_failure(upstream, paid):
    code = 'await asyncio.gather(call("broken"), *[call("pay", {"id": n}) for n in range(50)])'
    async with bridge(upstream, {**WRITES, "max_concurrent_calls": 1}) as host:
        told = await refused(host.call("run_write_script", code=code))
        await said(host.call("rows"))
    assert "Check what they changed:\n- broken {}: no such account" in told
    assert len(paid) < 50 and all(f'- pay {{"id": {n}}}' in told for n in paid)


async def test_doubt_is_reported_although_the_script_catches_the_error(upstream, paid):
    upstream.script("pay", lambda exchange: exchange.drop())
    code = 'try:\n    await call("pay", {"id": 1})\nexcept Exception:\n    pass\n"fine"'
    async with bridge(upstream, WRITES) as host:
        assert 'again:\n- pay {"id": 1}' in await said(host.call("run_write_script", code=code))


async def test_a_cancelled_script_logs_its_writes(upstream, paid, caplog):
    async with bridge(upstream, WRITES) as host:
        reply = host.send("tools/call", {"name": "run_write_script", "arguments": {"code": PAY_THEN_HANG}}, id="s")
        await eventually(lambda: "hang" in paid)
        host.notify("notifications/cancelled", {"requestId": "s"})
        await eventually(lambda: "The host cancelled" in caplog.text)
        assert not reply.done()
    assert 'them:\n- pay {"id": 1}' in caplog.text and 'again:\n- hang {"id": 2}' in caplog.text
    assert paid == [1, "hang"]


async def test_scripts_wait_their_turn_and_a_cancelled_one_never_starts(upstream, paid):
    async with bridge(upstream, {**WRITES, "max_concurrent_scripts": 1, "timeout": 1.5}) as host:
        first, _, last = [
            host.send("tools/call", {"name": "run_write_script", "arguments": {"code": code}}, id=code)
            for code in (
                'await call("hang", {"id": 1})',
                'await call("pay", {"id": 2})',
                'await call("pay", {"id": 3})',
            )
        ]
        await eventually(lambda: paid)
        host.notify("notifications/cancelled", {"requestId": 'await call("pay", {"id": 2})'})
        assert text_of((await last)["result"]) == "paid"
        assert "stopped after 1.5 s" in text_of((await first)["result"])
    assert paid == ["hang", 3]


async def test_a_busy_script_holds_up_no_call_and_stops_when_cancelled(upstream, paid):
    code = 'await call("pay", {"id": 1})\nwhile True:\n    pass'
    async with bridge(upstream, WRITES) as host:
        host.send("tools/call", {"name": "run_write_script", "arguments": {"code": code}}, id="s")
        await eventually(lambda: paid)
        assert await said(host.call("run_script", code='len(await call("rows"))')) == "3" and workers()
        host.notify("notifications/cancelled", {"requestId": "s"})
        await eventually(lambda: not workers())


@posix_only
async def test_no_worker_replaces_that_of_a_stopped_script(upstream, paid, tmp_path, monkeypatch):
    counting, starts = tmp_path / "monty", tmp_path / "starts"
    counting.write_text(f'#!/bin/sh\necho >>"{starts}"\nexec "{Path(sys.executable).with_name("monty")}" "$@"\n')
    counting.chmod(0o700)
    monkeypatch.setenv("MONTY_BIN", str(counting))
    async with bridge(upstream) as host:
        for number in range(10):
            code = 'await call("rows")\nwhile True:\n    pass'
            host.send("tools/call", {"name": "run_script", "arguments": {"code": code}}, id=f"s{number}")
            await eventually(lambda number=number: len(upstream.seen("tools/call")) > number)
            host.notify("notifications/cancelled", {"requestId": f"s{number}"})
            await eventually(lambda: not workers())
    assert len(starts.read_text()) == 10


async def test_the_exit_ends_a_busy_script_and_reports_its_writes(upstream, paid):
    code = 'await call("pay", {"id": 1})\nawait call("rows")\nwhile True:\n    pass'
    async with spawn(upstream.url, env={"MCP_BRIDGE_SCRIPT_WRITES": "true"}) as host:
        await host.handshake()
        reply = host.send("tools/call", {"name": "run_write_script", "arguments": {"code": code}})
        await eventually(lambda: len(upstream.seen("tools/call")) == 2)
        [worker] = workers(host.process.pid)
    told = text_of((await reply)["result"])
    assert "The bridge exited" in told and 'them:\n- pay {"id": 1}' in told and b"Traceback" not in host.stderr
    await eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


async def test_a_script_can_neither_respell_a_secret_nor_join_one_across_pages(upstream):
    escaped = "".join(f"\\u{ord(character):04x}" for character in TOKEN)
    upstream.add_tool("plain", TOKEN, read_only=True)
    upstream.add_tool("escaped", f'"{escaped}"', read_only=True)
    secrets = {"headers": {"Authorization": "Bearer ${KEY}"}}
    async with bridge(upstream, env={"KEY": TOKEN}, secrets_env=secrets, truncate={"max_chars": 500}) as host:
        for tool in ("plain", "escaped"):
            assert await said(host.call("run_script", code=f'(await call("{tool}"))[::-1]')) == "[masked]"[::-1]
        for padding in range(3):
            code = f'"x" * {padding * 8} + ("{TOKEN[:12]}" + "{TOKEN[12:]}") * 200'
            assert TOKEN[:3] not in await said(host.call("run_script", code=code))


async def test_a_tool_that_only_a_view_may_call_is_neither_called_nor_suggested(upstream):
    upstream.add_tool("approve", _meta={"ui": {"visibility": ["app"]}})
    upstream.add_tool("chart", _meta={"ui": {"visibility": ["app", "model"]}})
    async with bridge(upstream, WRITES) as host:
        assert "Unknown tool" in await refused(host.call("run_write_script", code='await call("approve")'))
        assert "approve" not in await refused(host.call("run_write_script", code='await call("aprove")'))
        assert await said(host.call("run_write_script", code='await call("chart")')) == "done"
    assert upstream.calls == [("chart", {})]


@pytest.mark.parametrize("name", ["orders.list", "x" * 70, "orders"])
async def test_a_script_takes_the_names_that_the_model_has_read(upstream, name):
    upstream.add_tool(name, read_only=True, inputSchema={"type": "object", "properties": {"$top": {}, "page": {}}})
    async with bridge(upstream, compat={}) as host:
        (listed,) = [tool for key, tool in (await host.tools()).items() if key.startswith(name[:6])]
        arguments = dict.fromkeys(listed["inputSchema"]["properties"], 1)
        assert "$top" not in arguments
        await said(host.call("run_script", code=f"await call({listed['name']!r}, {arguments})"))
    assert upstream.calls == [(name, {"$top": 1, "page": 1})]


@pytest.mark.parametrize("ending", ['"x" * 50_000', 'raise ValueError("x" * 50_000)'])
async def test_a_write_in_doubt_is_on_the_first_page(upstream, paid, ending):
    upstream.script("pay", lambda exchange: exchange.drop())
    code = f'try:\n    await call("pay", {{"id": 1}})\nexcept RuntimeError:\n    pass\n{ending}'
    async with bridge(upstream, WRITES, truncate={}) as host:
        page = text_of(await host.call("run_write_script", code=code))
    assert 'again:\n- pay {"id": 1}' in page and "read_more" in page


async def test_an_answer_in_json_is_summarised_although_the_script_has_printed(upstream, paid):
    async with bridge(upstream, truncate={"outline": True}) as host:
        page = await said(host.call("run_script", code='print("hello")\nawait call("rows", {"count": 5000})'))
    assert "5,000 rows" in page and "hello" in page
