"""Keeps a record of every call, and of every write before it is sent.

`logfile` appends the entries to the log, and `summary` is the command that reads them, through `reader`.
`open_writes` finds what a crash or a cancellation has left behind, and `timeline` shows one conversation.
`flow` notes where arguments came from, by their `places` and `text_ids`, and the command in `suggest` turns that into
actions. `reasons` says why a call failed.
"""

import asyncio
import json
import logging
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from .reasons import reason, status

if TYPE_CHECKING:
    from .flow import FlowTracker


class AuditSettings(Settings):
    """The keys of `[audit]`."""

    protects = ("path",)

    path: Path
    """The file to append to."""
    arguments: bool = False
    """Record each call's arguments too, and each error's words, with secrets masked."""
    flow: bool = False
    """Record which arguments came from which earlier results, as paths, and each error's words."""


@dataclass
class _CallStats:
    """The figures that are collected while a call runs."""

    began: float = field(default_factory=time.monotonic)
    retries: int = 0
    write: Call | None = None
    """The call as its `write` line has it, once there is one."""
    traced: Call | None = None
    """With `flow`, the call as the tool gets it, which differs from the host's if it came through the search."""
    flow: list[Json] = field(default_factory=list)


class Audit(Plugin):
    """The plugin. It turns the events of each call into log entries, and refuses a write that it cannot record."""

    stage = "present"
    judges = "nothing"
    settings: AuditSettings
    commands = {
        "audit": Command("summarise an audit log", f"{__name__}.summary:main"),
        "suggest": Command("propose a facade from an audit log", f"{__name__}.suggest.command:main"),
    }
    _tracker: "FlowTracker"

    def __init__(self, settings: AuditSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._bridge_id = secrets.token_hex(4)  # Several bridges may share a file, and their call ids repeat.
        self._running: dict[int, _CallStats] = {}
        try:
            self._file = LogFile(settings.path)
        except OSError as error:
            raise SettingsError(f"{settings.source('path')}: {self._describe_error(error)}") from None
        self._presence = announce(settings.path, self._bridge_id)
        if settings.flow:
            from .flow import FlowTracker

            self._tracker = FlowTracker()
        else:
            self.unhook("on_call", "on_result")

    @hook
    def on_call(self, call: Call) -> None:
        stats = self._running.get(call.id)
        if stats and not call.parent and not stats.traced:
            stats.traced, stats.flow = call, self._tracker.trace(self._id(call), call)

    @hook
    async def on_result(self, call: Call, result: Json) -> None:
        if not call.parent and not result.get("isError"):
            await self._tracker.remember(self._id(call), call, result)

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
        outcome = _outcome(event, is_write=stats.write is not None)
        figures: Json = {
            "outcome": outcome,
            "duration_ms": round((time.monotonic() - stats.began) * 1000, 1),
            "argument_bytes": _json_size(event.call.arguments),
            "result_bytes": 0 if event.result is None else _json_size(event.result),
            "retries": stats.retries,
        }
        if stats.write or event.call.record.effect != "none":
            figures["effect"] = event.call.record.effect
        words = "" if outcome == "ok" else self._reason(event)
        if words:
            figures["reason"] = words
        if stats.traced:
            figures["flow"] = [self._masked_paths(item) for item in stats.flow]
        try:
            self._file.append({**self._entry("call", stats.traced or event.call), **figures})
        except OSError as error:  # The call has run. Withholding its result would only make the model repeat it.
            self.log.error("%s", self._describe_error(error))

    def _reason(self, event: Event) -> str:
        """An error's words may hold any data, so they are recorded only if the settings ask for more than figures."""
        if self.settings.arguments or self.settings.flow:
            return reason(event, self.layer.mask, with_arguments=self.settings.arguments)
        return status(event)

    def _masked_paths(self, item: Json) -> Json:
        """Mask the paths alone, since a short secret may by chance be a part of an id or of a member's name."""
        masked = {
            key: self.layer.mask(value) if key in ("argument", "result") else value for key, value in item.items()
        }
        if "same_as" in item:
            masked["same_as"] = self._masked_paths(item["same_as"])
        if "from" in item:
            masked["from"] = [self._masked_paths(source) for source in item["from"]]
        return masked

    def _id(self, call: Call) -> str:
        return f"{self._bridge_id}-{call.id}"

    def _entry(self, kind: str, call: Call) -> Json:
        """Return the fields that every entry has. Those that hold text from the model are masked."""
        details: Json = {"tool": call.record.tool or call.name}
        if call.parent:  # Each line names the action, as the action's own line is lost if the bridge is killed.
            details["action"] = call.parent.record.tool or call.parent.name
        if call.record.step:
            details["step"] = call.record.step
        if call.record.undo:
            details["undo"] = True
        if _is_in_dry_run(call):
            details["dry_run"] = True
        if call.record.deprecated_name:
            details["deprecated_name"] = call.record.deprecated_name
        if self.settings.arguments:
            details["arguments"] = call.arguments
        details = self.layer.mask(details)
        details["tool"] = details["tool"][:200]
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "event": kind,
            "id": self._id(call),
        }
        if call.parent:
            entry["parent"] = self._id(call.parent)
        return {**entry, **details}

    def _describe_error(self, error: OSError) -> str:
        return f"{self.settings.path} cannot be written: {error.strerror or error}."


def _is_in_dry_run(call: Call) -> bool:
    return call.record.dry_run or (call.parent is not None and _is_in_dry_run(call.parent))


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
