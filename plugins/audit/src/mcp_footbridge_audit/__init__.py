"""Keeps a record of every call, and of every write before it is sent."""

import asyncio
import json
import logging
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mcp_footbridge import (
    BridgeError,
    Call,
    Command,
    Event,
    Json,
    Layer,
    Plugin,
    Refusal,
    Settings,
    SettingsError,
    hook,
    is_read_only,
)

from .journal import append


class AuditSettings(Settings):
    path: Path
    """The file to append to."""
    arguments: bool = False
    """Record each call's arguments too, with secrets masked."""


@dataclass
class _Running:
    began: float = field(default_factory=time.monotonic)
    retries: int = 0


class Audit(Plugin):
    stage = "present"
    settings: AuditSettings
    commands = {"audit": Command("summarise an audit log", f"{__name__}.summary:main")}

    def __init__(self, settings: AuditSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._bridge = secrets.token_hex(4)  # tells the calls of bridges that share a file apart
        self._running: dict[int, _Running] = {}
        try:
            settings.path.parent.mkdir(parents=True, exist_ok=True)
            append(settings.path, None)
        except OSError as error:
            raise SettingsError(f"{settings.source('path')}: {self._unwritable(error)}") from None

    @hook
    async def on_event(self, event: Event) -> None:
        call = event.call
        if event.kind == "start":
            self._running[call.id] = _Running()
        elif event.kind == "retry":
            self._running[call.id].retries += 1
        elif event.kind == "send" and not is_read_only(event.tool):
            await self._announce(call)
        elif event.kind == "end":
            self._end(event, self._running.pop(call.id, _Running()))

    async def _announce(self, write: Call) -> None:
        try:
            await asyncio.to_thread(append, self.settings.path, self._record("write", write), durable=True)
        except OSError as error:
            self.log.error("%s", self._unwritable(error))
            raise Refusal("The call was not sent, as it cannot be recorded in the audit log. Tell the user.") from None

    def _end(self, event: Event, running: _Running) -> None:
        figures = {
            "outcome": _outcome(event),
            "duration_ms": round((time.monotonic() - running.began) * 1000, 1),
            "argument_bytes": _size(event.call.arguments),
            "result_bytes": 0 if event.result is None else _size(event.result),
            "retries": running.retries,
        }
        try:
            append(self.settings.path, {**self._record("call", event.call), **figures})
        except OSError as error:  # the call has run, and withholding its result would only have it repeated
            self.log.error("%s", self._unwritable(error))

    def _record(self, kind: str, call: Call) -> Json:
        said: Json = {"tool": call.notes.get("tool", call.name)}
        if deprecated := call.notes.get("deprecated_name"):
            said["deprecated_name"] = deprecated
        if self.settings.arguments:
            said["arguments"] = call.arguments
        said = self.layer.mask(said)
        return {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "event": kind,
            "id": f"{self._bridge}-{call.id}",
            **({"parent": f"{self._bridge}-{call.parent.id}"} if call.parent else {}),
            **said,
            "tool": said["tool"][:200],
        }

    def _unwritable(self, error: OSError) -> str:
        return f"{self.settings.path} cannot be written: {error.strerror or error}."


def _outcome(event: Event) -> str:
    if event.result is not None:
        return str(event.call.notes.get("outcome", "error" if event.result.get("isError") else "ok"))
    if isinstance(event.error, asyncio.CancelledError):
        return "cancelled"
    if isinstance(event.error, Refusal):
        return "refused"
    return "failed" if isinstance(event.error, BridgeError) and not event.error.in_doubt else "unknown"


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode("utf-8", "replace"))
