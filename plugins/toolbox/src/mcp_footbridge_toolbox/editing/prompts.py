"""Reads a value from the person at the terminal, or a text from stdin."""

import getpass
import json
import os
import sys

from mcp_footbridge import SettingsError
from mcp_footbridge.commands import is_terminal

from ..terminal import STDERR, one_line

_MAX_BYTES = 1024 * 1024
_TERMINAL = "CONIN$" if os.name == "nt" else "/dev/tty"


def has_person() -> bool:
    """Tell whether someone can answer a question, which is so even while stdin is a pipe."""
    try:
        with open(_TERMINAL, "rb", buffering=0):
            return is_terminal(STDERR)
    except OSError:
        return is_terminal(sys.stdin)


def ask(question: str, *, hidden: bool) -> str:
    """Return the person's answer, which is empty if their input has ended."""
    prompt = f"{one_line(question)}{' (not shown)' if hidden else ''}: "
    if hidden:
        try:
            return getpass.getpass(prompt, STDERR).strip()
        except EOFError:
            return ""
    print(prompt, end="", file=STDERR, flush=True)
    uses_stdin = is_terminal(sys.stdin)
    with open(0 if uses_stdin else _TERMINAL, errors="replace", closefd=not uses_stdin) as terminal:
        return terminal.readline().strip()


def read_stdin() -> str:
    """Return all of stdin, which PowerShell may send in UTF-16."""
    content = sys.stdin.buffer.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise SettingsError("The input is larger than 1 MiB, so nothing was changed.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise SettingsError("The input is not UTF-8, so nothing was changed.") from None
