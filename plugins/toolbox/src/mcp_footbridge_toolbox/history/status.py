"""`mcp-footbridge status` shows each server's last use and last failure. It starts none of them."""

import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from mcp_footbridge import Json
from mcp_footbridge.commands import Parser, Setup, print_table

from ..terminal import clipped, coloured, counted, one_line, print_json, width, wrapped
from .reading import open_setup, stored, timestamp
from .store import Entry

_MAIN = "(main)"
_RED, _GREEN = 31, 32
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_OVERCOME_BY = {"failed": ("reached", "answered"), "api_failed": ("answered",)}
"""A REST API is reached without a request to it, so only a call shows that it works again."""


def _last_failure(facts: Mapping[str, Entry]) -> Json | None:
    failures = [
        (not any(facts[kind].time > facts[failed].time for kind in successes if kind in facts), facts[failed])
        for failed, successes in _OVERCOME_BY.items()
        if failed in facts
    ]
    if not failures:
        return None
    stands, failure = max(failures, key=lambda one: (one[0], one[1].time))
    return {"time": timestamp(failure.time), "host": failure.profile, "message": failure.text, "overcome": not stands}


def _server(setup: Setup, name: str, facts: Mapping[str, Entry], *, has_history: bool) -> Json:
    failure = _last_failure(facts)
    state = "ok" if facts else "not tried" if has_history else "unknown"
    if name in setup.disabled:
        state = "disabled"
    elif failure and not failure["overcome"]:
        state = "failed"
    return {
        "name": name,
        "state": state,
        "hosts": [profile for profile, upstreams in setup.profiles.items() if name in upstreams],
        "tools": int(facts["listed"].text) if "listed" in facts else None,
        "last_use": timestamp(facts["used"].time) if "used" in facts else None,
        "last_failure": failure,
    }


def _ago(moment: str) -> str:
    seconds = time.time() - datetime.fromisoformat(moment).timestamp()
    spans = (f"{counted(int(seconds // length), unit)} ago" for unit, length in _UNITS if seconds >= length)
    return next(spans, "just now")


def _row(server: Json) -> list[str]:
    tools = "-" if server["tools"] is None else str(server["tools"])
    last_use = _ago(server["last_use"]) if server["last_use"] else "-" if server["state"] == "unknown" else "never"
    return [server["name"] or _MAIN, server["state"], tools, last_use, ", ".join(server["hosts"]) or "-"]


def _print_failure(name: str, failure: Json) -> None:
    when = _ago(failure["time"]) + (f" in {one_line(failure['host'])}" if failure["host"] else "")
    if failure["overcome"]:
        line = clipped(f"{name} failed {when}, and has worked since: {one_line(failure['message'])}", width())
    else:
        line = wrapped(f"{name} failed {when}: {failure['message']}", indent=2)
    print(line.replace(name, coloured(name, _GREEN if failure["overcome"] else _RED), 1))


def main(arguments: list[str]) -> int:
    description = "Show each server with its hosts, its tools, its last use and its last failure. None is started."
    parser = Parser("status", description, example="status")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    setup = open_setup(options)
    facts: dict[str | None, dict[str, Entry]] = defaultdict(dict)
    history = stored(setup, "facts")
    for fact in history or ():
        facts[fact.upstream][fact.kind] = fact
    names = sorted([*setup.upstreams, *setup.disabled])
    servers = [_server(setup, name, facts[name], has_history=history is not None) for name in names]
    if options.json:
        print_json({"servers": servers})
        return 0
    if not servers:
        print("There are no servers. Add one with mcp-footbridge add.")
        return 0
    print_table(["server", "state", "tools", "last use", "hosts"], map(_row, servers))
    troubled = [server for server in servers if server["last_failure"] and server["state"] != "disabled"]
    if troubled:
        print()
    for server in sorted(troubled, key=lambda server: server["state"] != "failed"):
        _print_failure(server["name"] or _MAIN, server["last_failure"])
    failed = [server["name"] for server in troubled if server["state"] == "failed"]
    if failed:
        logs = f"mcp-footbridge logs {failed[0]}".strip()
        print("\n" + wrapped(f"`{logs}` shows more, and `mcp-footbridge check` tries the servers again."))
    return 0
