"""Tracks the writes of a run, and tells the model what became of them by their steps' names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

WriteState = Literal["pending", "sent", "applied", "unexpected", "crashed", "undone", "undo_unknown"]
"""What is known of a write. A `pending` one has changed nothing, and `_SENTENCES` explains the other states."""

_SENTENCES: dict[WriteState, str] = {
    "undone": "Undone: {}.",
    "applied": "Done, and still in effect: {}.",
    "unexpected": "Ran without the expected result, and was not undone: {}. Check what it changed.",
    "crashed": "Failed inside the system, and may have changed something: {}. Check that.",
    "sent": "May or may not have taken effect: {}. Check that before you try again.",
    "undo_unknown": "Done, and may or may not have been undone: {}. Check that.",
}


@dataclass(eq=False)
class Write:
    """One tool call of a run that may change something. It holds the call's state and the way to undo it."""

    label: str
    """The step's id, with the item's number if the step has `for_each`."""
    state: WriteState = "pending"
    undo: tuple[str, Callable[[], Any]] | None = None
    """The tool that undoes the write, and a function that renders its arguments."""


def describe_writes(writes: list[Write]) -> str:
    """Return one sentence for each state that a write is in."""
    sentences = []
    for state, sentence in _SENTENCES.items():
        labels = [write.label for write in writes if write.state == state]
        if labels:
            sentences.append(sentence.format(", ".join(labels)))
    return " ".join(sentences) or "Nothing was changed."
