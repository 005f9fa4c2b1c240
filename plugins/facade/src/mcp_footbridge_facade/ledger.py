"""What an action has changed, and how that is told: in the words of the task, without hidden tools or addresses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

LONGEST_QUOTE = 600
_ADDRESS = re.compile(
    r"\b[a-z][a-z0-9+]{1,15}://[^\s\"'<>]*[^\s\"'<>.,;:)]"
    r"|\b(\d{1,3}(\.\d{1,3}){3}|localhost)(:\d+)?\b"
    r"|\[[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*\](:\d+)?"
    r"|(?<![\w.-])([\w-]+(\.[\w-]+)+:\d{2,5}|[a-z][\w-]*:\d{4,5})\b"
    r"|(?<![\w.@-])([\w-]+\.)+(internal|local|lan|corp|svc|com|net|org|io|cloud)\b(?!\.\w)"
)

State = Literal["waiting", "sent", "stands", "unmet", "crashed", "undone", "undo in doubt"]
_TOLD: dict[State, str] = {
    "undone": "Undone: {}.",
    "stands": "Done, and still in effect: {}.",
    "unmet": "Ran without the expected result, and was not undone: {}. Check what it changed.",
    "crashed": "Failed inside the system, and may have changed something: {}. Check that.",
    "sent": "May or may not have taken effect: {}. Check that before you try again.",
    "undo in doubt": "Done, and may or may not have been undone: {}. Check that.",
}


@dataclass(eq=False)
class Write:
    label: str
    state: State = "waiting"
    undo: tuple[str, Any] | None = None
    """The tool, and a function for its arguments."""


class Failure(Exception):
    """Ends an action. The message is fit for the model."""

    def __init__(self, message: str, *, in_doubt: bool = False, refused: bool = False) -> None:
        super().__init__(message)
        self.in_doubt, self.refused = in_doubt, refused


def account(writes: list[Write]) -> str:
    groups = {state: [write.label for write in writes if write.state == state] for state in _TOLD}
    return (
        " ".join(_TOLD[state].format(", ".join(labels)) for state, labels in groups.items() if labels)
        or "Nothing was changed."
    )


def scrubbed(text: str, own: str, hidden: Iterable[str]) -> str:
    """A tool's own words, which often help. A name that is a plain word is hidden only if it is the tool's."""
    names = {
        form for name in hidden for form in (name, name.partition("__")[2]) if not form.islower() or not form.isalpha()
    }
    names |= {own, own.partition("__")[2]}
    text = _ADDRESS.sub("[address]", text[: 20 * LONGEST_QUOTE])
    for name in sorted((name for name in names if name and name in text), key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", "[operation]", text)
    return " ".join(text.split())[:LONGEST_QUOTE]
