"""What all steps of one run share, those of its inner actions too."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from mcp_footbridge import Call, CallRecord, Json, Layer

from .. import notes
from ..actions.compiler import Target
from ..actions.resolver import Resolver
from ..calls.tool_calls import RepeatedRecord, ToolCall
from ..clock import Clock
from ..errors import ActionError
from .labels import Label
from .redaction import redact
from .rendering import Renderer
from .writes import Write

MAX_CONCURRENT_READS = 16


@dataclass(frozen=True)
class Services:
    """What the facade gives to every run."""

    layer: Layer
    renderer: Renderer
    log: logging.Logger
    variables: Json


@dataclass(eq=False)
class RunState:
    """Owns the record of a run's writes, and knows whether the run is cancelled."""

    services: Services
    call: Call
    resolver: Resolver
    clock: Clock
    undoes: Label | None = None
    """The write that this run takes back, if it is the run of an action that serves as an undo."""
    writes: list[Write] = field(default_factory=list)
    remarks: dict[str, None] = field(default_factory=dict)
    """The keys are sentences that the model must read beside the answer."""
    confirmed: set[tuple[str, str]] = field(default_factory=set)
    """The step and the question of each yes, so that a poll does not ask again."""
    cancelled: bool = False
    must_finish: Write | None = None
    """The write that a cancellation must wait for."""
    call_slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_CONCURRENT_READS))

    @property
    def may_have_run(self) -> bool:
        """Whether any write may have changed something."""
        return any(write.state != "no_effect" for write in self.writes)

    def stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise ActionError("The action was cancelled.")

    def tool_call(self, target: Target, label: Label, *, is_repeated: bool = False) -> ToolCall:
        """Return a call that is yet to be made, of a target that is no inner action."""
        record_type = RepeatedRecord if is_repeated else CallRecord
        record = record_type(step=(self.undoes or label).recorded, undo=self.undoes is not None)
        tool = self.resolver.tool_for(target) or {"name": target.name}
        names, is_sibling = self.resolver.table.find(target.name), target.name in self.resolver.siblings
        return ToolCall(self.services.layer, self.call, tool, record, names=names, is_sibling=is_sibling)

    def redact(self, message: str, target: Target) -> str:
        """Return a tool's words in the form that the model may read."""
        return redact(message, target.name, self.resolver.tools)

    def report(self, report: Json, began: float | None = None) -> None:
        """Tell a command of a step. `began` is when the step began, by `time.perf_counter`."""
        duration = {} if began is None else {"ms": (time.perf_counter() - began) * 1000}
        notes.get_watcher(self.call)({**report, **duration})
