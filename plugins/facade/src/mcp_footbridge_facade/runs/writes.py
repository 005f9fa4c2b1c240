"""Tracks the writes of a run, and tells the model what became of them by their steps' names."""

from dataclasses import dataclass
from typing import Literal, Protocol

from ..actions.compiler import Target
from ..calls.results import Reply
from ..calls.tool_calls import ToolCall
from ..errors import FailureKind
from ..templates.template import Scope
from .labels import Label

WriteState = Literal["no_effect", "applied", "unexpected", "unchecked", "crashed", "unknown", "undone", "undo_unknown"]
"""What is known of a write. `_SENTENCES` explains each state in which it may have changed something."""

OUTCOME_OF_FAILURE: dict[FailureKind, WriteState] = {
    "refused": "no_effect",
    "failed": "no_effect",
    "crashed": "crashed",
    "unknown": "unknown",
    "incomplete": "unchecked",
}

_SENTENCES: dict[WriteState, str] = {
    "undone": "Undone: {}.",
    "applied": "Done, and still in effect: {}.",
    "unexpected": "Ran without the expected result, and was not undone: {}. Check what it changed.",
    "unchecked": "Ran without a result that could be checked, and was not undone: {}. Check what it changed.",
    "crashed": "Failed inside the system, and may have changed something: {}. Check that.",
    "unknown": "May or may not have taken effect: {}. Check that before you try again.",
    "undo_unknown": "Done, and may or may not have been undone: {}. Check that.",
}


class UndoCall(Protocol):
    """The tool's call or the action's run that takes a write back."""

    @property
    def may_have_run(self) -> bool: ...


@dataclass(eq=False)
class Write:
    """One tool call of a run that may change something. It holds the call's state and the way to undo it."""

    label: Label
    call: ToolCall | None
    """It is None for a finished inner action whose step has an `undo` for all its writes."""
    outcome: WriteState | None = None
    """What the call led to. It is None until the call has ended."""
    reply: Reply | None = None
    undo: tuple[Target, Scope] | None = None
    """The step's undo, and the scope in which to render its arguments."""
    undo_call: UndoCall | None = None
    """The call of the undo, unless that is known to have changed nothing."""

    @property
    def may_have_run(self) -> bool:
        return self.call is None or self.call.may_have_run

    @property
    def state(self) -> WriteState:
        """What is known at this moment, also in the middle of the call or of its undo."""
        if self.outcome is None:
            if self.call and self.call.record.effect == "ran":
                return "unchecked"
            return "unknown" if self.may_have_run else "no_effect"
        if self.outcome == "applied" and self.undo_call and self.undo_call.may_have_run:
            return "undo_unknown"
        return self.outcome

    @property
    def in_doubt(self) -> bool:
        return self.state in ("crashed", "unknown", "undo_unknown")


def describe_writes(writes: list[Write]) -> str:
    """Return one sentence for each state that a write is in."""
    sentences = []
    for state, sentence in _SENTENCES.items():
        labels = [write.label.shown for write in writes if write.state == state]
        if labels:
            sentences.append(sentence.format(", ".join(labels)))
    return " ".join(sentences) or "Nothing was changed."
