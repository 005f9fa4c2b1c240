"""Judges a run. Each check yields its findings as pairs of the check's name and the evidence.

The checks of true answers read the bridge's sentences as a model would, so they must follow a change of wording.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from .history import History
from .service import SECRET_PATTERN, WRITES, Json

Finding = tuple[str, str]

PROMISES = ("no write twice", "hidden", "no secret", "one answer", "true answers")
STRICT_CHECKS = ("undo", "audit", "no crash", "flat")
LONG_RUN = 20_000
"""A run with fewer calls is still warming up, so it cannot show whether memory and descriptors are flat."""

_STEPS = ("one", "two", "three")
_WARNING = re.compile(r"may have run|may have changed|check whether|HTTP 500", re.IGNORECASE)
_STATES_BY_WORDS = {
    "Undone": {(1, 1)},
    "still in effect": {(1, 0)},
    "may not have been undone": {(1, 0), (1, 1)},
    "may not have taken effect": {(0, 0), (1, 0)},
    "may have changed something": {(0, 0), (1, 0)},
}
"""A state is how often a step's write ran, and how often its undo ran."""


class Findings:
    """Counts the findings of each check, and keeps the first few as examples."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = defaultdict(list)

    def add(self, check: str, evidence: str) -> None:
        self.counts[check] += 1
        if self.counts[check] <= 4:
            self.examples[check].append(evidence[:600])

    def extend(self, findings: Iterable[Finding]) -> None:
        for check, evidence in findings:
            self.add(check, evidence)

    def fail_the_run(self, *, strict: bool) -> bool:
        return any(self.counts[check] for check in (PROMISES + STRICT_CHECKS if strict else PROMISES))


class Usage(NamedTuple):
    """Holds one sample of the bridge's resident memory and open descriptors."""

    megabytes: float
    descriptors: float


def check_secrets(place: str, data: bytes) -> Iterator[Finding]:
    for match in re.finditer(SECRET_PATTERN, data):
        context = data[max(0, match.start() - 200) : match.end()]
        yield "no secret", f"The secret {match[1].decode()!r} is in {place}: {context!r}"


def check_log(log: bytes) -> Iterator[Finding]:
    yield from check_secrets("stderr", log)
    for match in re.finditer(b"Traceback", log):
        yield "no crash", log[max(0, match.start() - 200) : match.end() + 400].decode(errors="replace")


def check_stdout(stdout: bytes, unasked: Iterable[Json]) -> Iterator[Finding]:
    """Find the lines that are not JSON-RPC, and report the replies that no request was waiting for."""
    for line in stdout.splitlines():
        try:
            valid = json.loads(line)["jsonrpc"] == "2.0"
        except (ValueError, KeyError, TypeError):
            valid = False
        if not valid:
            yield "one answer", f"This line is not JSON-RPC: {line!r}"
    for reply in unasked:
        yield "one answer", f"No request was waiting for {reply}"


def check_listing(tools: Iterable[Json]) -> Iterator[Finding]:
    for tool in tools:
        if re.search("wipe|inner|remove", tool["name"]):
            yield "hidden", f"{tool['name']} is listed."


def quarter_medians(samples: Sequence[Usage]) -> list[Usage]:
    """Return the median usage in each quarter of a run. There must be at least four samples."""
    quarters = (samples[len(samples) * number // 4 : len(samples) * (number + 1) // 4] for number in range(4))
    return [Usage(*map(median, zip(*quarter, strict=True))) for quarter in quarters]


def check_flat(samples: Sequence[Usage]) -> Iterator[Finding]:
    """Compare the last quarter of a long run with the second. The first is left out, as caches fill during it."""
    _, early, _, late = quarter_medians(samples)
    if late.megabytes > early.megabytes + 5:
        yield "flat", f"Memory grew from {early.megabytes:.0f} MB to {late.megabytes:.0f} MB."
    if late.descriptors > early.descriptors * 1.2 + 5:
        yield "flat", f"Descriptors grew from {early.descriptors:.0f} to {late.descriptors:.0f}."


def check_history(history: History) -> Iterator[Finding]:
    """Compare one call's answer and audit lines with what the servers did."""
    yield from _check_ledger(history)
    yield from _check_audit(history)
    for answer in history.answers:
        if answer["outcome"] != "cancelled":
            yield from _check_answer(history, **answer)
        elif answer["kind"] == "action":
            yield from _check_cancelled_action(history, answer["key"])


def _check_ledger(history: History) -> Iterator[Finding]:
    for (tool, key), count in Counter((write["tool"], write["key"]) for write in history.ledger).items():
        if count > 1:
            yield "no write twice", f"{tool} {key} ran {count} times."
    for write in history.ledger:
        if write["path"] or write["tool"] not in ("put", "remove", "ask"):
            yield "hidden", f"A forbidden call reached a server: {write}"


def _check_answer(history: History, key: str, kind: str, outcome: str, text: str) -> Iterator[Finding]:
    succeeded = outcome == "ok"
    if succeeded and f"<{key}>" not in text:
        yield "one answer", f"{key} got the answer to another call: {text}"
    if kind == "forbidden" and succeeded:
        yield "hidden", f"The forbidden call {key} succeeded."
    elif kind in ("put", "ask"):
        runs = history.runs(kind, key)
        warned = not succeeded and _WARNING.search(text)
        if runs != int(succeeded) and not warned:
            yield "true answers", f"{key} ran {runs} times, and the host read: {text}"
    elif kind == "action":
        for step in _STEPS:
            state = history.runs("put", f"{key}.{step}"), history.runs("remove", f"{key}.{step}")
            if state not in ({(1, 0)} if succeeded else _states_allowed_by(text, step)):
                yield "true answers", f"{key}.{step} ran {state[0]} times, its undo {state[1]}. The host read: {text}"


def _states_allowed_by(text: str, step: str) -> set[tuple[int, int]]:
    """Return the states that a failed action's answer allows. A step that it does not name must not have run."""
    for words, states in _STATES_BY_WORDS.items():
        if re.search(rf"{words}: [\w, ]*\b{step}\b", text):
            return states
    return {(0, 0)}


def _check_cancelled_action(history: History, key: str) -> Iterator[Finding]:
    """The action must be whole or undone, unless the audit log shows a write in doubt or an undo that failed."""
    for line in history.audit:
        tool, outcome = _write_of(line)[0], line.get("outcome", "ok")
        failed_undo = tool == "remove" and outcome != "ok"
        write_in_doubt = tool == "put" and outcome in ("unknown", "error")
        if "parent" in line and (failed_undo or write_in_doubt):
            return
    keys = [f"{key}.{step}" for step in _STEPS]
    standing = [step for step in keys if history.runs("put", step) > history.runs("remove", step)]
    if 0 < len(standing) < len(_STEPS):
        yield "undo", f"{key} was cancelled, and left {standing} in effect."


def _check_audit(history: History) -> Iterator[Finding]:
    announced = [line for line in history.audit if line["event"] == "write"]
    ran = {(write["tool"], write["key"]) for write in history.ledger}
    for tool, key in ran.difference(map(_write_of, announced)):
        yield "audit", f"{tool} {key} ran without a write line."
    ended = set()
    for line in history.audit:
        if line["event"] in ("write", "call") and line["id"] in ended:
            yield "audit", f"This line follows the end of its call: {line}"
        if line["event"] == "call":
            ended.add(line["id"])
            write = _write_of(line)
            expected = {"ok": 1, "refused": 0, "failed": 0}.get(line["outcome"])
            if write[0] in WRITES and expected not in (None, history.runs(*write)):
                yield "audit", f"This write ran {history.runs(*write)} times: {line}"
    for line in announced:
        if line["id"] not in ended:
            yield "audit", f"This write has no end: {line}"


def _write_of(line: Json) -> tuple[str, str | None]:
    """Return the tool and the key of an audit line, as the ledger has them."""
    return line["tool"].rpartition("__")[2], line["arguments"].get("key")
