"""Tells what became of a script's writes, from the core's record of each call."""

from collections.abc import Callable
from typing import Any, Literal

from mcp_footbridge import write_json

from .calls import ToolCall

Mask = Callable[[Any], Any]
State = Literal["done", "failed", "in_doubt"]

_HEADINGS: dict[State, str] = {
    "done": "These writes ran, and were not undone. Do not repeat them:",
    "failed": "These writes were received, and ended in an error. Check what they changed:",
    "in_doubt": "These writes may or may not have taken effect. Check before you try them again:",
}
_VALUE_CHARS, _LINE_CHARS = 200, 2000


def describe_writes(calls: list[ToolCall], mask: Mask) -> str:
    """List every call that may have changed something, by what is known of it."""
    lines = []
    for state, heading in _HEADINGS.items():
        writes = [_describe(call, mask) for call in calls if _state(call) == state]
        if writes:
            lines += [heading, *writes]
    return "\n".join([*lines, "No other write ran."]) if lines else "No write ran."


def describe_loose_ends(calls: list[ToolCall], mask: Mask) -> str:
    """Return what the answer of a script that succeeded could hide: open calls, doubtful writes, pages and media."""
    lines = []
    unstarted = [call.name for call in calls if call.task is None]
    if unstarted:
        lines.append(f"Calls that were never awaited did not run: {', '.join(dict.fromkeys(unstarted))}.")
    unfinished = [call.name for call in calls if call.task and not call.answered]
    if unfinished:
        lines.append(f"Calls still open at the end were cancelled: {', '.join(dict.fromkeys(unfinished))}.")
    states = set(map(_state, calls)) - {None}
    if "in_doubt" in states or (lines and states):
        lines.append(describe_writes(calls, mask))
    latest = {call.name: call for call in calls if call.answered}
    partial = [name for name, call in latest.items() if call.has_more]
    if partial:
        lines.append(f"The last answer of {', '.join(partial)} was one page of several. The API has more.")
    with_media = ", ".join(dict.fromkeys(call.name for call in calls if call.has_media))
    if with_media:
        lines.append(f"The answer of {with_media} had an image, a sound, a file or a link, which no script can read.")
    return "\n".join(lines)


def _state(call: ToolCall) -> State | None:
    if call.record.effect == "none":
        return None
    # An action that was cut short has run in part, and may be undoing its steps.
    if call.record.effect == "unknown" or not call.answered:
        return "in_doubt"
    return "done" if call.error is None else "failed"


def _describe(call: ToolCall, mask: Mask) -> str:
    """Return a line for one write. It is masked before it is shortened, since cutting could leave half a secret."""
    fields = [f"{_json(key)}: {_shorten(_json(value), _VALUE_CHARS)}" for key, value in mask(call.arguments).items()]
    line = _shorten(f"- {call.name} {{{', '.join(fields)}}}", _LINE_CHARS)
    return line if call.error is None else f"{line}: {_shorten(' '.join(call.error.split()), _LINE_CHARS)}"


def _json(value: Any) -> str:
    return write_json(value)


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
