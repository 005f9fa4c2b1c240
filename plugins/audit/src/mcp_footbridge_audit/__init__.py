"""Keeps a record of every call, and of every write before it is sent.

`logfile` appends the entries to the log, and `summary` is the command that reads them, through `reader`.
`open_writes` finds what a crash or a cancellation has left behind.
"""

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
    UpstreamError,
    hook,
    is_read_only,
)

from .logfile import LogFile
from .presence import announce


class AuditSettings(Settings):
    """The keys of `[audit]`."""

    protects = ("path",)

    path: Path
    """The file to append to."""
    arguments: bool = False
    """Record each call's arguments too, with secrets masked."""


@dataclass
class _CallStats:
    """The figures that are collected while a call runs."""

    began: float = field(default_factory=time.monotonic)
    retries: int = 0
    write: Call | None = None
    """The call as its `write` line has it, once there is one."""


class Audit(Plugin):
    """The plugin. It turns the events of each call into log entries, and refuses a write that it cannot record."""

    stage = "present"
    settings: AuditSettings
    commands = {"audit": Command("summarise an audit log", f"{__name__}.summary:main")}

    def __init__(self, settings: AuditSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._bridge_id = secrets.token_hex(4)  # Several bridges may share a file, and their call ids repeat.
        self._running: dict[int, _CallStats] = {}
        try:
            self._file = LogFile(settings.path)
        except OSError as error:
            raise SettingsError(f"{settings.source('path')}: {self._describe_error(error)}") from None
        self._presence = announce(settings.path, self._bridge_id)

    @hook
    def on_stop(self) -> None:
        self._presence.close()

    @hook
    async def on_event(self, event: Event) -> None:
        call = event.call
        if event.kind == "start":
            self._running[call.id] = _CallStats()
        elif event.kind == "retry":
            self._running[call.id].retries += 1
        elif event.kind == "send" and not is_read_only(event.tool):
            await self._log_write(call, self._running[call.id])
        elif event.kind == "end":
            self._log_end(event, self._running.pop(call.id, _CallStats()))

    async def _log_write(self, write: Call, stats: _CallStats) -> None:
        if stats.write and stats.write.params == write.params:  # It has been judged again, and is still the same.
            return
        stats.write = write
        try:
            await self._file.append_durably(self._entry("write", write))
        except OSError as error:
            self.log.error("%s", self._describe_error(error))
            raise Refusal("The call was not sent, as it cannot be recorded in the audit log. Tell the user.") from None

    def _log_end(self, event: Event, stats: _CallStats) -> None:
        figures = {
            "outcome": _outcome(event, is_write=stats.write is not None),
            "duration_ms": round((time.monotonic() - stats.began) * 1000, 1),
            "argument_bytes": _json_size(event.call.arguments),
            "result_bytes": 0 if event.result is None else _json_size(event.result),
            "retries": stats.retries,
        }
        if stats.write or event.call.record.effect != "none":
            figures["effect"] = event.call.record.effect
        try:
            self._file.append({**self._entry("call", event.call), **figures})
        except OSError as error:  # The call has run. Withholding its result would only make the model repeat it.
            self.log.error("%s", self._describe_error(error))

    def _entry(self, kind: str, call: Call) -> Json:
        """Return the fields that every entry has. Those that hold text from the model are masked."""
        details: Json = {"tool": call.record.tool or call.name}
        if call.parent:  # Each line names the action, as the action's own line is lost if the bridge is killed.
            details["action"] = call.parent.record.tool or call.parent.name
        if call.record.step:
            details["step"] = call.record.step
        if call.record.undo:
            details["undo"] = True
        if call.record.deprecated_name:
            details["deprecated_name"] = call.record.deprecated_name
        if self.settings.arguments:
            details["arguments"] = call.arguments
        details = self.layer.mask(details)
        details["tool"] = details["tool"][:200]
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "event": kind,
            "id": f"{self._bridge_id}-{call.id}",
        }
        if call.parent:
            entry["parent"] = f"{self._bridge_id}-{call.parent.id}"
        return {**entry, **details}

    def _describe_error(self, error: OSError) -> str:
        return f"{self.settings.path} cannot be written: {error.strerror or error}."


def _outcome(event: Event, *, is_write: bool) -> str:
    """Name the way in which a call ended. `is_write` is false for an action, whose effect is that of its steps."""
    record, error = event.call.record, event.error
    if record.cancelled or isinstance(error, asyncio.CancelledError):
        return "cancelled"
    if record.effect == "unknown":
        return "unknown"
    if event.result is not None:
        return "error" if event.result.get("isError") else "ok"
    if not isinstance(error, BridgeError) or error.in_doubt:
        return "unknown"
    if record.effect == "none":
        return "refused" if isinstance(error, Refusal) else "failed"
    turned_down_by_upstream = is_write and isinstance(error, UpstreamError)
    return "failed" if turned_down_by_upstream else "error"


def _json_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).encode("utf-8", "replace"))
