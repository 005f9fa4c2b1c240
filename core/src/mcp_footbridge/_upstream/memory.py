"""Tells the state machine what a local server may hold in its memory, and tells the model when that is lost."""

import contextlib
from collections.abc import Iterator
from typing import Any

from .._api.call import Call, next_call_id
from .._api.results import note_block, result_blocks, result_text
from .._layers.handler import task_id
from .._protocol.eras import LIST_KEYS
from .._protocol.errors import BridgeError, StateLost, UpstreamError
from .._protocol.messages import Json
from . import events as on
from .driver import Driver
from .session import Session
from .session_manager import SessionManager

_LOSSES = "core.losses"
_NO_USE = ("ping", "initialize", *LIST_KEYS)
_KNOWN_KINDS = (
    "completion",
    "initialize",
    "logging",
    "ping",
    "prompts",
    "resources",
    "server",
    "skills",
    "tasks",
    "tools",
)


class ServerMemory:
    """Owns the ids of a local server's open tasks. A remote server outlives its sessions, so it has none of this."""

    def __init__(self, driver: Driver, sessions: SessionManager, name: str) -> None:
        self._driver, self._sessions = driver, sessions
        self._open_tasks: dict[str, Session | None] = {}
        self._loss = (
            f"The server {name or 'behind the bridge'} has exited since it last took a write. Whatever it held only in "
            "its memory is lost, such as an open transaction, an open page or a chosen folder."
        )

    @contextlib.contextmanager
    def using(self, method: str) -> Iterator[None]:
        """Keep the server running during a request."""
        self._driver.handle(on.RequestBegan())
        if method.partition("/")[0] not in _KNOWN_KINDS:  # Nobody knows what an extension's method does.
            self._driver.handle(on.WriteSent())
        try:
            yield
        finally:
            has_task = self._driver.state.session in self._open_tasks.values()  # A task ends with its server.
            is_held = has_task or bool(self._sessions.subscriptions)
            self._driver.handle(on.RequestEnded(method not in _NO_USE, is_held))

    def note_tasks(self, method: str, params: Any, result: Json) -> None:
        """Take note of a result. A task is open until the host has its outcome."""
        if method == "tools/call" and (started := task_id(result)):
            self._open_tasks[started] = self._driver.state.session
        is_outcome = result.get("status") == "cancelled" or result.keys() & {"result", "error"}
        if method in ("tasks/result", "tasks/cancel") or (method == "tasks/get" and is_outcome):
            self._open_tasks.pop(str(params.get("taskId")) if isinstance(params, dict) else "", None)

    def before_write(self, call: Call) -> None:
        """Raise `StateLost` if the model made the call without knowing that the server has lost its state."""
        loss = self._driver.state.loss
        if loss and _hosts_call(call).id < loss.first_aware_call:
            self._note(call)
            self._driver.handle(on.LossTold(next_call_id()))
            raise StateLost(
                f"{self._loss} This call did not run on the restarted server. "
                "Set up again what it depends on, and then repeat it."
            )
        self._driver.handle(on.WriteSent())

    def explain(self, call: Call, error: BridgeError) -> None:
        """Add the loss to the error of a call that has failed because the server is gone."""
        session = self._driver.state.session
        if session and session.transport.ended:
            self._driver.handle(on.Exited(session))
        loss = self._driver.state.loss
        if loss and not loss.is_told and isinstance(error, UpstreamError) and error.kind != "answered":
            error.message += f" {self._loss}"
            self._note(call)
            self._driver.handle(on.LossTold(next_call_id()))

    def note_answer(self, call: Call) -> None:
        """Have the loss noted in the first answer that the model gets from the restarted server."""
        loss = self._driver.state.loss
        if loss and not loss.is_noted:
            self._driver.handle(on.LossTold(None))
            self._note(call)

    def _note(self, call: Call) -> None:
        """A script or an action may keep a step's outcome to itself, so the note goes with the host's own call."""
        _hosts_call(call).notes.setdefault(_LOSSES, set()).add(self._loss)


def _hosts_call(call: Call) -> Call:
    return _hosts_call(call.parent) if call.parent else call


def with_losses(call: Call, result: Json) -> Json:
    """Add a note for each loss that the host's call has met, unless its result says so already."""
    if _LOSSES not in call.notes:
        return result
    untold = [loss for loss in sorted(call.notes[_LOSSES]) if loss not in result_text(result)]
    return {**result, "content": [*result_blocks(result), *map(note_block, untold)]} if untold else result
