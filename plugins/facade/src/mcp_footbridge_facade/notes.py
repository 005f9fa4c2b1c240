"""The facade's entries in `Call.notes`. They are private to the facade, and only this module knows their keys."""

from collections.abc import Callable
from typing import Protocol

from mcp_footbridge import Call, Json

from .clock import Clock

StepWatcher = Callable[[Json], None]
"""A function that receives a report on each step, as `facade run --json` prints it."""

_RUN = "facade.run"
_WATCH = "facade.watch"
_DRY_RUN = "facade.dry_run"
_CLOCK = "facade.clock"
_UNCHECKED = "facade.unchecked"


class RunListener(Protocol):
    """A run, as far as the events of its steps concern it."""

    def check_retry(self) -> None: ...


def for_command(
    watcher: StepWatcher, *, dry_run: bool, clock: Clock | None = None, unchecked: str | None = None
) -> Json:
    """Return the notes with which a command calls an action. `clock` replaces the run's time and its id."""
    return {_WATCH: watcher, _DRY_RUN: dry_run, _CLOCK: clock, _UNCHECKED: unchecked}


def is_from_command(call: Call) -> bool:
    """Tell whether a person has made the call with a command. No host can set a note."""
    return _WATCH in call.notes


def get_clock(call: Call) -> Clock:
    """Return the source of the run's time and id."""
    return call.notes.get(_CLOCK) or Clock()


def get_unchecked(call: Call) -> str | None:
    """Return the text that marks an input which cannot be checked, as a replay has only the mask of a secret."""
    return call.notes.get(_UNCHECKED)


def get_watcher(call: Call) -> StepWatcher:
    """Return the function that receives the step reports. For a host's call, it discards them."""
    watcher: StepWatcher = call.notes.get(_WATCH, lambda report: None)
    return watcher


def is_dry_run(call: Call) -> bool:
    """Tell whether the action must stop before its first write."""
    return bool(call.notes.get(_DRY_RUN))


def set_run(call: Call, run: RunListener) -> None:
    """Attach a run to its action's call, so that the events of its steps can be passed to it."""
    call.notes[_RUN] = run


def get_run(call: Call) -> RunListener | None:
    """Return the run that serves this call, or None if it is not the call of an action."""
    return call.notes.get(_RUN)
