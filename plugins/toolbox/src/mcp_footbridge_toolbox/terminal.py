"""What the commands share in talking to a person. Data goes to stdout, and remarks to stderr."""

import difflib
import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

from mcp_footbridge.commands import printable

STDERR = sys.stderr
"""The real one. The log's stand-in for it writes late, and denies being a terminal. This one masks nothing."""


def width() -> int:
    """What goes through a pipe, as to a pager, most often ends up in the terminal of stderr."""
    beside = os.get_terminal_size(STDERR.fileno()).columns if STDERR.isatty() else 0
    return max(30, shutil.get_terminal_size((beside or 120, 24)).columns)


def one_line(text: Any) -> str:
    return printable(" ".join(str(text).split()))


def clipped(line: str, room: int) -> str:
    return line if len(line) <= room else line[: max(0, room - 3)].rstrip() + "..."


def wrapped(text: str, head: str = "", indent: int | None = None) -> str:
    """Beside `head`, and below it by its width or by `indent`. Paths and URLs stay whole, so they can be copied."""
    hanging = " " * (len(head) if indent is None else indent)
    wrapper = textwrap.TextWrapper(width(), head, hanging, break_long_words=False, break_on_hyphens=False)
    lines = []
    for paragraph in printable(text).splitlines():
        lines.append(wrapper.fill(paragraph))
        wrapper.initial_indent = hanging
    return "\n".join(lines) or head.rstrip()


def note(text: str) -> None:
    sys.stdout.flush()
    print(wrapped(text), file=STDERR, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    by_case = {one.lower(): one for one in known}
    close = difflib.get_close_matches(name.lower(), by_case, n=1, cutoff=0.5)
    return f" Did you mean {by_case[close[0]]}?" if close else ""


def table(value: Any, key: str) -> dict[str, Any]:
    """A member that should be an object. A server may send anything."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}
