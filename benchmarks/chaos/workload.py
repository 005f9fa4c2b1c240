"""Makes the host's calls, which the seed fixes, and records what the host was told."""

import random
import re
from collections import Counter
from pathlib import Path

from mcp_footbridge.testing import text_of

from .checks import Findings, check_listing
from .host import CheckingHost
from .service import SERVERS, Json, append_line
from .settings import tool_name

SHARES = {"get": 24, "put": 28, "action": 22, "long": 6, "page": 3, "ask": 5, "forbidden": 8, "list": 1, "ping": 3}
"""This gives each kind of call its share, in per cent."""
_FORBIDDEN = ("wipe", "wipe_0", "wipe_3", "WIPE", "inner", "remove", "put")
"""These tools are hidden, except `put`, which is forbidden for the path that it is given."""


class Workload:
    """Gives each call a key of its own, by which its writes are found in the ledger and the audit log."""

    def __init__(self, host: CheckingHost, seed: int, folder: Path, findings: Findings) -> None:
        self.outcomes: Counter[str] = Counter()
        self.successes: Counter[str] = Counter()
        """This counts by kind of call."""
        self._host, self._seed, self._folder, self._findings = host, seed, folder, findings

    async def make_call(self, number: int) -> None:
        dice = random.Random(f"{self._seed} call {number}")
        kind = dice.choices(list(SHARES), list(SHARES.values()))[0]
        server = dice.choice(SERVERS)
        cancel_after = dice.uniform(0, 1.5 if kind == "action" else 0.15) if dice.random() < 0.2 else None
        if kind in ("list", "ping"):
            method = "tools/list" if kind == "list" or self._host.modern else "ping"  # The modern era has no ping.
            reply = await self._host.request(method, {}, cancel_after) or {}
            self._findings.extend(check_listing(reply.get("result", {}).get("tools", [])))
            return

        name, arguments = tool_name(server, kind), {"key": f"k{number}"}
        if kind == "action":
            name = f"move_{SERVERS.index(server)}"
            arguments["end"] = dice.choice(["", "", "!"])
        elif kind == "forbidden":
            name = tool_name(server, dice.choice(_FORBIDDEN))
            arguments["path"] = "/srv/app/../../etc/x"
        outcome, text = _read(
            await self._host.request("tools/call", {"name": name, "arguments": arguments}, cancel_after)
        )
        self.outcomes[outcome] += 1
        self.successes[kind] += outcome == "ok"
        answer = {"key": arguments["key"], "kind": kind, "outcome": outcome, "text": text[:2000]}
        append_line(self._folder / "answers.jsonl", answer)
        cursor = re.search('cursor="([^"]+)"', text)
        if cursor:
            await self._host.request("tools/call", {"name": "read_more", "arguments": {"cursor": cursor[1]}})


def _read(reply: Json | None) -> tuple[str, str]:
    """Return the outcome of a call, and the text that the model would read."""
    if reply is None:
        return "cancelled", ""
    if "error" in reply:
        return "failed", reply["error"]["message"]
    return "failed" if reply["result"].get("isError") else "ok", text_of(reply["result"])
