"""Implements `mcp-footbridge audit`, which summarises an audit log by tool."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from mcp_footbridge import Json, SettingsError
from mcp_footbridge.commands import Parser, Setup, print_table

from . import AuditSettings
from .logfile import VERSION


def summarise(lines: Iterable[str]) -> Json:
    """Return the summary that `--json` prints. A line that is damaged or of another version is only counted."""
    durations: dict[str, list[float]] = defaultdict(list)
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    deprecated: dict[str, str] = {}
    open_writes: dict[str, Json] = {}
    unreadable = 0
    for line in filter(str.strip, lines):
        try:
            entry = json.loads(line)
            if entry["v"] != VERSION:
                raise ValueError
            id, tool, time = (str(entry[key]) for key in ("id", "tool", "time"))
            if entry["event"] == "write":
                open_writes[id] = {"id": id, "tool": tool, "time": time}
                continue
            duration, outcome = float(entry["duration_ms"]), str(entry["outcome"])
        except (ValueError, KeyError, TypeError, RecursionError):
            unreadable += 1
            continue
        open_writes.pop(id, None)
        durations[tool].append(duration)
        outcomes[tool][outcome] += 1
        name = str(entry.get("deprecated_name") or "")
        if name:
            deprecated[name] = max(time, deprecated.get(name, ""))
    tools = {tool: _figures(sorted(durations[tool]), outcomes[tool]) for tool in durations}
    return {
        "tools": dict(sorted(tools.items(), key=lambda item: -item[1]["calls"])),
        "deprecated_last_used": deprecated,
        "writes_without_an_end": list(open_writes.values()),
        "unreadable_lines": unreadable,
    }


def _figures(durations: list[float], outcomes: Counter[str]) -> Json:
    def percentile(share: float) -> float:
        return durations[math.ceil(share * len(durations)) - 1]

    calls = len(durations)
    failures = calls - outcomes["ok"]
    return {
        "calls": calls,
        "failures": failures,
        "refused": outcomes["refused"],
        "median_ms": percentile(0.5),
        "p95_ms": percentile(0.95),
    }


def main(arguments: list[str]) -> int:
    """Run the command, and return its exit status."""
    description = "Summarise an audit log: calls, failures and latency by tool, and the last use of deprecated names."
    parser = Parser("audit", description, example="audit --config bridge.toml")
    parser.add_argument("file", nargs="?", type=Path, help="the log; by default the one in the settings")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    path = options.file
    if path is None:
        settings = Setup(options).settings.get("audit")
        if not isinstance(settings, AuditSettings):
            parser.error("Name a log, or give settings that have [audit] path")
        path = settings.path
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            summary = summarise(lines)
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    if summary["unreadable_lines"] and not (summary["tools"] or summary["writes_without_an_end"]):
        raise SettingsError(f"{path} is no audit log of version {VERSION} in UTF-8.")
    if options.json:
        print(json.dumps(summary, indent=2))
    else:
        _print_summary(summary)
    return 0


def _print_summary(summary: Json) -> None:
    rows = [[tool, *figures.values()] for tool, figures in summary["tools"].items()]
    print_table(["tool", "calls", "failures", "refused", "median ms", "95% ms"], rows)
    deprecated = summary["deprecated_last_used"]
    if deprecated:
        print()
        print_table(["deprecated name", "last used"], sorted(deprecated.items()))
    writes = summary["writes_without_an_end"]
    if writes:
        print()
        print_table(["write with no end on record", "time"], [[write["tool"], write["time"]] for write in writes])
    count = summary["unreadable_lines"]
    if count:
        print(f"\nLines left out, as they are damaged or of another version: {count}")
