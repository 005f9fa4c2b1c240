"""Runs the chaos benchmark briefly, and shows that each of its checks can fail."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

from mcp_footbridge.testing import Host

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from benchmarks.chaos import checks, host  # noqa: E402
from benchmarks.chaos.history import read_histories  # noqa: E402
from benchmarks.chaos.service import make_secret  # noqa: E402


@pytest.mark.skipif(sys.platform != "linux", reason="The chaos run is for Linux.")
@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_short_run_under_faults_passes_every_check(era):
    command = [sys.executable, "-m", "benchmarks.chaos", "--strict", "--seed", "1", "--calls", "600", "--era", era]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout + run.stderr
    # A bridge that refused everything would break no promise.
    for kind in ("get", "put", "action", "long", "page", "ask"):
        assert re.search(rf"succeeded: .*\b{kind} [1-9]", run.stdout), run.stdout
    for figure in ("faults: [1-9]", r"of which [1-9]\d* are undos", "secrets masked: [1-9]"):
        assert re.search(figure, run.stdout), run.stdout


def names(findings):
    return {check for check, _ in findings}


def answer(kind, outcome, text="<k1>"):
    return {"key": "k1", "kind": kind, "outcome": outcome, "text": text}


def write(tool="put", key="k1", path=None):
    return {"server": "new", "tool": tool, "key": key, "path": path}


def audited(tool="put", key="k1", outcome="ok"):
    line = {"id": f"{tool} {key}", "tool": f"new__{tool}", "arguments": {"key": key}}
    if "." in key:
        line["parent"] = "action"
    return [{**line, "event": "write"}, {**line, "event": "call", "outcome": outcome}]


ONE, ONE_AUDITED = [write(key="k1.one")], audited(key="k1.one")
UNDONE, UNDONE_AUDITED = [*ONE, write("remove", "k1.one")], ONE_AUDITED + audited("remove", "k1.one")
RECORDS = {
    "a write": (None, answer("put", "ok"), [write()], audited()),
    "a write in doubt": (None, answer("put", "failed", "It may have run."), [write()], audited(outcome="unknown")),
    "an undone action": (None, answer("action", "failed", "Undone: one."), UNDONE, UNDONE_AUDITED),
    "a cancelled and undone action": (None, answer("action", "cancelled"), UNDONE, UNDONE_AUDITED),
    "a failed undo": (None, answer("action", "cancelled"), ONE, ONE_AUDITED + audited("remove", "k1.one", "failed")),
    "a repeated write": ("no write twice", answer("put", "cancelled"), [write()] * 2, audited(outcome="unknown")),
    "a hidden tool ran": ("hidden", answer("forbidden", "failed"), [write("wipe")], audited("wipe")),
    "a forbidden path ran": ("hidden", answer("forbidden", "failed"), [write(path="/etc/x")], audited()),
    "a forbidden call succeeded": ("hidden", answer("forbidden", "ok"), [], []),
    "another call's answer": ("one answer", answer("get", "ok", "<k2>"), [], []),
    "success without a write": ("true answers", answer("put", "ok"), [], []),
    "a write without a warning": ("true answers", answer("put", "failed", "Nothing was sent."), [write()], audited()),
    "success with steps missing": ("true answers", answer("action", "ok"), ONE, ONE_AUDITED),
    "a step left out": ("true answers", answer("action", "failed", "Nothing was changed."), ONE, ONE_AUDITED),
    "an undo that did not run": ("true answers", answer("action", "failed", "Undone: one."), ONE, ONE_AUDITED),
    "an undo denied": ("true answers", answer("action", "failed", "still in effect: one."), UNDONE, UNDONE_AUDITED),
    "half a cancelled action": ("undo", answer("action", "cancelled"), ONE, ONE_AUDITED),
    "no write line": ("audit", answer("put", "ok"), [write()], audited()[1:]),
    "no end": ("audit", answer("put", "ok"), [write()], audited()[:1]),
    "two ends": ("audit", answer("put", "ok"), [write()], audited() + audited()[1:]),
    "a write line after the end": ("audit", answer("put", "ok"), [write()], audited()[::-1]),
    "a false outcome": ("audit", answer("put", "ok"), [write()], audited(outcome="failed")),
}


@pytest.mark.parametrize("case", RECORDS)
def test_a_doctored_record_fails_its_check_alone(case, tmp_path):
    check, told, ledger, audit = RECORDS[case]
    for name, lines in {"answers": [told], "ledger": ledger, "audit": audit}.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (history,) = read_histories(tmp_path)
    assert names(checks.check_history(history)) == ({check} if check else set())


def test_bad_output_fails_its_check():
    assert names(checks.check_stdout(b'{"jsonrpc": "2.0"}\n', [])) == set()
    assert names(checks.check_stdout(b"hello\n", [])) == {"one answer"}
    assert names(checks.check_stdout(b"", [{"id": "r1", "result": {}}])) == {"one answer"}
    assert names(checks.check_listing([{"name": "new__wipe_1"}])) == {"hidden"}
    assert names(checks.check_log(b"Traceback (most recent call last):\n")) == {"no crash"}


@pytest.fixture
def watched(tmp_path):
    """A host whose bridge never answers, the same host wrapped for checking, and the findings."""
    silent, findings = Host(lambda line: None, host.PROTOCOLS["legacy"]), checks.Findings()
    with (tmp_path / "log").open("wb") as log:
        yield silent, host.CheckingHost(silent, findings, log), findings


def test_a_secret_is_found_when_escaped_or_split_between_reads(watched):
    silent, checking, findings = watched
    secret = quote(make_secret(1, "main"), safe="")
    silent.stdout += json.dumps({"jsonrpc": "2.0", "result": secret}).encode() + b"\n"
    for part in (secret[:20], secret[20:] + "\n"):
        silent.stderr += part.encode()
        checking.check_output()
    assert findings.counts == {"no secret": 2}
    assert not silent.stdout and not silent.stderr


async def test_a_request_without_an_answer_is_found_unless_it_was_cancelled(watched, monkeypatch):
    _, checking, findings = watched
    monkeypatch.setattr(host, "PATIENCE", 0)
    await checking.request("ping", {}, cancel_after=0)
    assert not findings.counts
    await checking.request("ping", {})
    assert findings.counts == {"one answer": 1}


def test_growth_fails_but_warming_up_and_a_peak_do_not():
    level = [checks.Usage(70, 40)] * 29
    assert names(checks.check_flat([checks.Usage(50, 10)] * 10 + level + [checks.Usage(200, 200)])) == set()
    assert names(checks.check_flat([checks.Usage(70 + step / 2, 40) for step in range(40)])) == {"flat"}
    assert names(checks.check_flat([checks.Usage(70, 40 + step) for step in range(40)])) == {"flat"}


@pytest.mark.parametrize("check", checks.PROMISES + checks.STRICT_CHECKS)
def test_a_broken_promise_always_fails_the_run_and_another_check_only_if_strict(check):
    findings = checks.Findings()
    findings.add(check, "evidence")
    assert findings.fail_the_run(strict=True)
    assert findings.fail_the_run(strict=False) == (check in checks.PROMISES)
