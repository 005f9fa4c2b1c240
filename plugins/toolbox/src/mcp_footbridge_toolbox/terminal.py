"""Terminal output that the commands share. Data goes to stdout, and remarks go to stderr."""

import argparse
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import Any, NoReturn

from mcp_footbridge import SettingsError, write_json
from mcp_footbridge.commands import is_terminal, printable

STDERR = sys.stderr
"""The process's real stderr, which masks no secrets.

The log later replaces `sys.stderr` with a stream that writes with a delay and is never a terminal.
"""


class PlainParser(argparse.ArgumentParser):
    """The parser of a command that reads no settings itself, and so takes none of the flags that the others share."""

    def __init__(self, name: str, description: str, *, example: str) -> None:
        super().__init__(
            f"mcp-footbridge {name}",
            description=description,
            epilog=f"example:\n  mcp-footbridge {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}. See {self.prog} --help.")


def width() -> int:
    """Return the number of columns that output may fill."""
    # Output that is piped, to a pager for example, usually ends up in the same terminal as stderr.
    stderr_columns = os.get_terminal_size(STDERR.fileno()).columns if is_terminal(STDERR) else 0
    return max(30, shutil.get_terminal_size((stderr_columns or 120, 24)).columns)


def coloured(text: str, colour: int) -> str:
    """Give a text the colour with this ANSI code, if stdout is a terminal that shows colours."""
    if os.name == "nt" or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not is_terminal(sys.stdout):
        return text
    return f"\x1b[{colour}m{text}\x1b[0m"


def in_words(names: Iterable[str]) -> str:
    """Join one or more names, each once, as in "a, b and c"."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 tool" or "2 tools"."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def one_line(text: Any) -> str:
    return printable(" ".join(str(text).split()))


def clipped(line: str, room: int) -> str:
    return line if len(line) <= room else line[: max(0, room - 3)].rstrip() + "..."


def wrapped(text: str, head: str = "", indent: int | None = None) -> str:
    """Wrap text to the terminal's width, starting it on the same line as `head`.

    Further lines are indented by `indent`, or else by the width of `head`. Paths and URLs are never broken, so that
    they can be copied.
    """
    hanging = " " * (len(head) if indent is None else indent)
    wrapper = textwrap.TextWrapper(width(), head, hanging, break_long_words=False, break_on_hyphens=False)
    lines = []
    for paragraph in printable(text).splitlines():
        lines.append(wrapper.fill(paragraph))
        wrapper.initial_indent = hanging
    return "\n".join(lines) or head.rstrip()


def say(text: str) -> None:
    """Print what a command has done to stdout. The line is not wrapped, so that a command in it can be copied."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Print a remark to stderr, after whatever has been written to stdout."""
    sys.stdout.flush()
    print(wrapped(text), file=STDERR, flush=True)


def print_json(value: Any) -> None:
    print(write_json(value, indent=2, ensure_ascii=True))
