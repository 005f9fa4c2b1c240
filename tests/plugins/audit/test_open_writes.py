"""What `mcp-footbridge audit` finds after a crash, a cancellation, a rotation or a full disk."""

import asyncio
import json
import os
import subprocess
import sys
import threading

import pytest

from mcp_footbridge.testing import connect, spawn
from mcp_footbridge_audit import Audit
from mcp_footbridge_audit.logfile import LogFile
from mcp_footbridge_audit.summary import summarise
from mcp_footbridge_facade import Facade
from support import eventually, posix_only, refused, said, text

STEPS = [{"id": id, "tool": id, "undo": {"tool": f"undo_{id}"}} for id in ("hold", "debit")]
ACTIONS = {"transfer": {"steps": [*STEPS, {"tool": "echo"}, {"id": "credit", "tool": "write"}]}}


@pytest.fixture
def log(tmp_path, upstream):
    for name in ("hold", "debit", "undo_hold", "undo_debit"):
        upstream.add_tool(name, lambda: "done")
    return tmp_path / "audit.jsonl"


def bridge(upstream, log):
    settings = {"audit": {"path": str(log)}, "facade": {"actions": ACTIONS, "expose": ["write"]}}
    return connect(upstream, {"audit": Audit, "facade": Facade}, settings)


def summary_of(log):
    return summarise(log.read_text().splitlines(), log)


def lines(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def line(event, id, **more):
    end = {"outcome": "ok", "duration_ms": 1} if event == "call" else {}
    entry = {"v": 1, "time": "2026-01-01T10:00:00.000Z", "event": event, "id": id, "tool": "post", **end, **more}
    return json.dumps(entry, separators=(",", ":")) + "\n"


@posix_only
@pytest.mark.parametrize(
    ("moment", "standing", "in_doubt"),
    [
        ("between writes", ["hold", "debit"], []),
        ("in the undo", ["hold"], ["debit"]),
        ("in the undo after a cancellation", ["hold"], ["debit"]),
    ],
)
async def test_an_action_that_was_killed_is_named_with_its_steps(upstream, log, moment, standing, in_doubt):
    upstream.script("echo", lambda x: x.reply(text("No.", isError=True)) if moment == "in the undo" else None)
    upstream.script("undo_debit", lambda x: None)
    env = {"MCP_BRIDGE_FACADE_ACTIONS": json.dumps(ACTIONS), "MCP_BRIDGE_AUDIT_PATH": str(log)}
    async with spawn(upstream.url, env=env) as host:
        await host.handshake()
        host.send("tools/call", {"name": "transfer"}, "doomed")
        await eventually(lambda: "echo" in dict(upstream.calls))
        if "cancellation" in moment:
            host.notify("notifications/cancelled", {"requestId": "doomed"})
        await eventually(lambda: not in_doubt or "undo_debit" in dict(upstream.calls))
        assert summary_of(log)["unfinished_actions"][0]["running"]
        host.process.kill()
        await host.process.wait()
    (found,) = summary_of(log)["unfinished_actions"]
    assert (found["action"], found["standing"], found["in_doubt"]) == ("transfer", standing, in_doubt)
    assert "running" not in found
    printed = subprocess.check_output([sys.executable, "-m", "mcp_footbridge", "audit", log], text=True)
    row = f"transfer {found['time']} {', '.join(standing)} {', '.join(in_doubt) or '-'} -"
    assert printed.splitlines()[-1].split() == row.split()


async def test_a_cancelled_action_that_was_undone_is_no_alarm(upstream, log):
    upstream.script("echo", lambda x: None)
    async with bridge(upstream, log) as host:
        host.send("tools/call", {"name": "transfer"}, "doomed")
        await eventually(lambda: "echo" in dict(upstream.calls))
        host.notify("notifications/cancelled", {"requestId": "doomed"})
        await eventually(lambda: "undo_hold" in summary_of(log)["tools"])
    summary = summary_of(log)
    assert summary["unfinished_actions"] == summary["writes_in_doubt"] == summary["writes_without_an_end"] == []


@pytest.mark.parametrize("name", ["write", "transfer"])
async def test_a_write_that_was_cancelled_in_flight_is_in_doubt(upstream, log, name):
    upstream.script("write", lambda x: None)
    async with bridge(upstream, log) as host:
        host.send("tools/call", {"name": name}, "doomed")
        await eventually(lambda: "write" in dict(upstream.calls))
        host.notify("notifications/cancelled", {"requestId": "doomed"})
        await eventually(lambda: name in summary_of(log)["tools"])
        assert (lines(log)[-1]["outcome"], lines(log)[-1]["effect"]) == ("cancelled", "unknown")
    assert [write["tool"] for write in summary_of(log)["writes_in_doubt"]] == ["write"]


async def test_an_undo_that_crashed_leaves_its_action_in_doubt(upstream, log):
    upstream.script("write", lambda x: x.reply(text("No.", isError=True)))
    upstream.script("undo_debit", lambda x: x.fail(-32603, "Internal error"))
    async with bridge(upstream, log) as host:
        await refused(host.call("transfer"))
    (write,) = summary_of(log)["writes_in_doubt"]
    assert (write["action"], write["step"], write["undo"]) == ("transfer", "debit", True)
    assert (lines(log)[-1]["outcome"], lines(log)[-1]["effect"]) == ("unknown", "unknown")


async def test_a_cancellation_during_the_flush_is_no_alarm(upstream, log, monkeypatch):
    flushing, release = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (flushing.set(), release.wait(20)))
    async with bridge(upstream, log) as host:
        host.send("tools/call", {"name": "write"}, "doomed")
        await eventually(flushing.is_set)
        host.notify("notifications/cancelled", {"requestId": "doomed"})
        await eventually(lambda: "cancelled" in log.read_text())
        release.set()
    assert [line["event"] for line in lines(log)] == ["write", "call"] and not upstream.calls
    assert summary_of(log)["writes_without_an_end"] == summary_of(log)["writes_in_doubt"] == []


@posix_only
async def test_a_burst_shares_one_flush_and_few_descriptors(log, monkeypatch):
    flushes, before = [], len(os.listdir("/dev/fd"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushes.append((len(lines(log)), len(os.listdir("/dev/fd")))))
    file = LogFile(log)
    await asyncio.gather(*(file.append_durably({"id": number}) for number in range(2000)))
    ((written, descriptors),) = flushes
    assert written == 2000 and descriptors <= before + 2


async def test_a_torn_line_is_ended_before_the_next_is_written(upstream, log):
    log.write_text('{"v":1,"ti')
    async with bridge(upstream, log) as host:
        await said(host.call("write"))
    assert [json.loads(line)["event"] for line in log.read_text().splitlines()[1:]] == ["write", "call"]


def test_an_entry_that_is_joined_to_a_torn_line_is_read_wherever_the_tear_is(log):
    torn = line("call", "a-1")
    for length in range(1, len(torn)):
        log.write_text(torn[:length] + line("write", "a-2", arguments=json.loads(line("call", "a-2"))))
        assert [write["id"] for write in summary_of(log)["writes_without_an_end"]] == ["a-2"]


def test_lines_out_of_order_are_no_alarm(log):
    log.write_text(line("call", "a-1") + line("write", "a-1"))
    assert summary_of(log)["writes_without_an_end"] == []


def test_a_rotation_makes_no_alarm_and_hides_no_step(log):
    step, rotated = {"parent": "a-1", "action": "pay"}, log.with_name("audit.jsonl.1")
    rotated.write_text(line("write", "a-2", **step, step="debit") + line("write", "a-3"))
    log.write_text(line("call", "a-3") + line("call", "a-2", **step) + line("write", "a-4", **step, step="credit"))
    for path in (log, rotated):
        summary = summary_of(path)
        assert [write["id"] for write in summary["writes_without_an_end"]] == ["a-4"]
        assert [(one["standing"], one["in_doubt"]) for one in summary["unfinished_actions"]] == [
            (["debit"], ["credit"])
        ]
