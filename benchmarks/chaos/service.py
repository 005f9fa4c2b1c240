"""Provides the tools, the faults and the ledger that all five servers share.

It imports only the standard library, because the local server is restarted often and must start quickly.
"""

import functools
import itertools
import json
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]

SERVERS = ("main", "sse", "new", "loc", "api")
"""These are legacy MCP with JSON, legacy MCP with event streams and OAuth, modern MCP, a local process, and REST."""
READS = ("get", "long", "page")
WRITES = ("put", "remove", "ask", "inner", "wipe")
"""`remove` undoes `put`, `ask` needs a confirmation, the facade hides `inner`, and the allowlist hides `wipe`."""
REQUEST_TIMEOUT = 2
STALL_SECONDS = REQUEST_TIMEOUT + 1
SLOW_SECONDS = 0.15

# Each fault has its share of all attempts, in per cent. It strikes either before the tool runs, or after.
FAULTS_BEFORE = {"drop before": 2, "429": 2, "503 before": 1.5, "expire": 0.3, "stall before": 0.15}
FAULTS_AFTER = {"drop after": 2, "cut": 1, "502 after": 1, "500 after": 1, "stall after": 0.15, "slow": 8}
LOCAL_FAULTS = {"drop before": 0.15, "drop after": 0.15, "stall after": 0.15, "slow": 8}

SECRET_PATTERN = rb"canary([a-z]+)X[0-9a-f]{24}"
"""This matches the part of any secret that no escaping changes, so one search finds every secret."""


def make_secret(seed: object, name: str) -> str:
    """Return a secret with characters that a URL must escape. `name` consists of lower-case letters."""
    return f"sk/canary{name}X{random.Random(f'{seed} {name}').randbytes(12).hex()}+="


def append_line(path: Path, entry: object) -> None:
    """Add a line of JSON to a file that other processes may append to as well."""
    with path.open("ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")


def list_tools() -> list[Json]:
    """Return a tool list, which varies in its hidden tools. Only the settings say that `long` and `page` just read."""
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("key", "path", "api_key")}}
    names = [*READS, *WRITES, *(f"wipe_{number}" for number in range(random.randrange(6)))]
    tools: list[Json] = [{"name": name, "description": f"The {name} tool.", "inputSchema": schema} for name in names]
    tools[names.index("get")]["annotations"] = {"readOnlyHint": True}
    return tools


def tool_result(text: str, failed: bool) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": failed}


class Service:
    """Picks the fault that an attempt meets, and runs the tools. Its records are files, so they outlast a crash."""

    def __init__(self, name: str, seed: object, folder: Path, faults: Mapping[str, float]) -> None:
        self.name, self.seed = name, seed
        self._folder, self._faults = folder, faults
        # A retry follows its first attempt within seconds, so only the recent calls need a counter.
        self._attempts = functools.lru_cache(maxsize=4096)(lambda tool, key: itertools.count(1))

    def pick_fault(self, tool: str, key: str) -> str | None:
        attempt = next(self._attempts(tool, key))
        roll = random.Random(f"{self.seed} {tool} {key} {attempt}").uniform(0, 100)
        for fault, share in self._faults.items():
            roll -= share
            if roll < 0:
                self.record_fault(fault)
                return fault
        return None

    def record_fault(self, fault: str) -> None:
        append_line(self._folder / "faults.jsonl", fault)

    def run(self, tool: str, arguments: Json, credential: str) -> tuple[str, bool]:
        """Return an answer that echoes the credentials, and whether it is an error. A key that ends in `!` fails."""
        key = arguments.get("key", "")
        echo = f"{credential} {quote(credential, safe='')} {arguments.get('api_key', '')}"
        if key.endswith("!"):
            return f"{key} is turned down for {echo}", True
        if tool not in READS:
            write = {"server": self.name, "tool": tool, "key": key, "path": arguments.get("path")}
            append_line(self._folder / "ledger.jsonl", write)
        if tool == "long":
            return f"<{key}>\n" + f"a line of a long answer, for {echo}\n" * 900, False
        if tool == "page":
            paragraphs = f"<p>for <b>{echo}</b></p>" * 20
            return f"<html><body><h1>&lt;{key}&gt;</h1>{paragraphs}</body></html>", False
        return json.dumps({"key": f"<{key}>", "for": echo}), False
