"""The exceptions with which a step or an action ends early."""

from typing import Any, Literal

FailureKind = Literal["refused", "failed", "crashed", "unknown", "incomplete"]
"""How a tool call failed, which tells whether it may have changed something.

- `refused`: a plugin turned the call down, so nothing changed.
- `failed`: the call was not delivered or the tool rejected it, so nothing changed.
- `crashed`: the tool ran and broke down, so it may have changed something.
- `unknown`: no clear answer came, so the tool may or may not have run.
- `incomplete`: the tool ran, but its result is withheld or lacks a page.
"""


class ToolCallError(Exception):
    """A step's tool call failed. The message is the tool's own, and must be redacted before the model reads it."""

    def __init__(self, message: str, kind: FailureKind, value: Any = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.value = value
        """The value of the tool's error result, if there was one."""


class AcceptedStatus(Exception):
    """A step's tool call failed with an HTTP status that the step's `accept` lists."""

    def __init__(self, *, in_doubt: bool) -> None:
        super().__init__()
        self.in_doubt = in_doubt
        """Whether the call may have changed something all the same, as in an earlier attempt."""


class ActionError(Exception):
    """An action cannot go on. The message is safe for the model to read."""

    def __init__(self, message: str, *, in_doubt: bool = False, refused: bool = False) -> None:
        super().__init__(message)
        self.in_doubt = in_doubt
        """Whether the action stopped at a write whose result is unknown, so that nothing may be undone."""
        self.refused = refused
        """Whether the action stopped because a plugin refused a step."""


class OutputError(Exception):
    """Every step has succeeded, but the action's answer cannot be worked out."""


class DryRunStopped(Exception):
    """A dry run has reached its first write."""
