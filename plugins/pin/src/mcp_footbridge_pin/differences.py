"""Describes how an upstream differs from its entry in the lock file."""

import difflib
from collections.abc import Callable, Iterator
from typing import Any

from mcp_footbridge import join_name

from .definitions import fingerprint
from .lockfile import Entry, as_lines

CONTEXT_LINES = 3


def describe(upstream: str, approved: Entry, live: Entry, actions_using: Callable[[str], list[str]]) -> list[str]:
    """Return a paragraph for each difference. `actions_using` takes a tool's name as its upstream has it."""
    paragraphs = []
    if approved.instructions != live.instructions:
        subject = f"the instructions of {upstream or 'the main upstream'}"
        paragraphs.append("\n".join(_lines(subject, approved.instructions, live.instructions)))
    for name in sorted(approved.tools.keys() | live.tools.keys()):
        old, new = approved.tools.get(name, []), live.tools.get(name, [])
        if fingerprint(old) != fingerprint(new):
            full_name = join_name(upstream, name)
            head, *diff = _lines("the tool " + full_name.replace("\n", "\\n"), old, new)
            actions = actions_using(name)
            touched = [f"  It touches these actions: {', '.join(actions)}."] if actions else []
            paragraphs.append("\n".join([head, *touched, *diff]))
    return paragraphs


def _lines(subject: str, old: list[Any], new: list[Any]) -> Iterator[str]:
    kind = "Changed" if old and new else "New" if new else "Removed"
    yield f"{kind}: {subject}"
    if len(new) > 1:
        yield f"  There are {len(new)} variants, as the server did not say the same to each kind of host."
    if new:
        # The first three lines of a unified diff name the files and the first hunk.
        for line in list(difflib.unified_diff(_all_lines(old), _all_lines(new), n=CONTEXT_LINES))[3:]:
            yield "  ..." if line.startswith("@@") else f"  {line}"


def _all_lines(variants: list[Any]) -> list[str]:
    return [line for variant in variants for line in as_lines(variant)]
