"""Sends requests as a host does, and checks the bridge's output as it arrives, without keeping it."""

import asyncio
import json
from typing import BinaryIO

from mcp_footbridge.testing import Host

from .checks import Findings, check_log, check_secrets, check_stdout
from .service import Json

PROTOCOLS = {"legacy": "2025-11-25", "modern": "2026-07-28"}
PATIENCE = 45
"""A request counts as unanswered after this many seconds."""


class BrokenOff(Exception):
    """The run cannot go on."""


def confirm(question: Json) -> Json:
    """Accept a form as a person does, with every box ticked."""
    fields = question.get("params", {}).get("requestedSchema", {}).get("properties", {})
    ticked = {name: True for name, field in fields.items() if field.get("type") == "boolean"}
    return {"action": "accept", "content": ticked}


class CheckingHost:
    """Wraps the test kit's host, and empties its records as it checks them."""

    def __init__(self, host: Host, findings: Findings, log: BinaryIO) -> None:
        self.modern = host.protocol == PROTOCOLS["modern"]
        self.requests = self.masks = 0
        self.log_tail = b""
        self._host, self._findings, self._log = host, findings, log
        del host.answers["elicitation/create"]  # The answer depends on the form, so `watch` gives it.

    async def request(self, method: str, params: Json, cancel_after: float | None = None) -> Json | None:
        """Return the reply after any confirmation, or None if the request was cancelled or never answered."""
        self.requests += 1
        id = f"r{self.requests}"
        future = self._host.send(method, params, id)
        await asyncio.wait([future], timeout=PATIENCE if cancel_after is None else cancel_after)
        if not future.done():
            self._host.notify("notifications/cancelled", {"requestId": id})
            # An answer may cross the cancellation. The kit would wait for it for ever, which costs memory.
            asyncio.get_running_loop().call_later(PATIENCE, self._host._waiting.pop, repr(id), None)
            if cancel_after is None:
                self._findings.add("one answer", f"No answer came in {PATIENCE} s to {method} {params}")
            return None
        result = future.result().get("result", {})
        if result.get("resultType") != "input_required":
            return future.result()
        answers = {name: confirm(question) for name, question in result["inputRequests"].items()}
        next_round = {**params, "inputResponses": answers, "requestState": result["requestState"]}
        return await self.request(method, next_round, cancel_after)

    async def watch(self) -> None:
        """Answer the bridge's questions and check its output, until cancelled."""
        while self._host.process.returncode is None:
            for question in self._host.requests:
                if question["method"] == "elicitation/create":
                    reply = {"jsonrpc": "2.0", "id": question["id"], "result": confirm(question)}
                    self._host.write(json.dumps(reply).encode() + b"\n")
            self._host.requests.clear()
            self.check_output()
            await asyncio.sleep(0.02)
        raise BrokenOff(f"The bridge exited with status {self._host.process.returncode}.")

    def check_output(self, *, final: bool = False) -> None:
        """Check and discard the output so far. An unfinished line of the log waits, as it may end in half a secret."""
        host = self._host
        end = len(host.stderr) if final else host.stderr.rfind(b"\n") + 1
        stdout, log, unasked = bytes(host.stdout), bytes(host.stderr[:end]), host.unasked[:]
        del host.stdout[:], host.stderr[:end], host.unasked[:], host.notifications[:]
        self._log.write(log)
        self.log_tail = (self.log_tail + log)[-2000:]
        self.masks += stdout.count(b"[masked]")
        self._findings.extend(check_secrets("stdout", stdout))
        self._findings.extend(check_stdout(stdout, unasked))
        self._findings.extend(check_log(log))
