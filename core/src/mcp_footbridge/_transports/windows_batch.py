"""Starts a `.cmd` or `.bat` file, such as `npx`, so that its arguments arrive as they were written.

Windows runs such a file through cmd.exe, which reads the arguments as part of a command, and reads them again where
the file passes them on with `%*`. Quotes protect everything but `%` both times. So that `%` is safe too, cmd.exe gets
the whole command in a variable: it does not look for variables in a variable's value.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

COMMAND_VARIABLE = "MCP_FOOTBRIDGE_BATCH"
LONGEST_COMMAND = 8191
_PLAIN = re.compile(r"[\w@+./:\\-]*[\w@+./:-]")
_DAMAGING_LINES = (
    (rb"(?im)^[ \t@]*setlocal\b.*\benabledelayedexpansion", "!", "turns on delayed expansion"),
    (rb"(?im)^[ \t@]*call\b.*%\*", "%^", "passes its arguments on with `call`"),
)
"""Lines with which a batch file itself changes certain characters, however they are quoted."""


def is_batch_file(program: str) -> bool:
    return program.rstrip(". ").lower().endswith((".bat", ".cmd"))  # Windows ignores dots and spaces at the end.


def through_cmd(program: str, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Return the command that runs a batch file, and the variable that it needs.

    Raises `ValueError` if an argument would not arrive unchanged.
    """
    line = " ".join([f'"{os.path.abspath(program)}"', *map(_quoted, arguments)])
    if reason := _obstacle(Path(program).read_bytes(), arguments, line):
        raise ValueError(
            f"{Path(program).name} is a batch file, and {reason}. Name the program that it runs as the command, "
            "or give the server that value in a variable."
        )
    cmd = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    # /d skips the user's AutoRun commands, and /v:off keeps `!` an ordinary character.
    return [cmd, "/d", "/e:on", "/v:off", "/c", f"%{COMMAND_VARIABLE}%"], {COMMAND_VARIABLE: line}


def _quoted(argument: str) -> str:
    if _PLAIN.fullmatch(argument):
        return argument
    # The program that gets the argument halves the backslashes before a quote, including the closing one.
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", argument)
    # It reads both \" and "" as a quote, but cmd.exe would take \" for the end of the quoted text.
    return '"' + escaped.replace('"', '""') + '"'


def _obstacle(script: bytes, arguments: Sequence[str], line: str) -> str | None:
    """Say why the arguments cannot be passed. None of them is quoted, since it may be a secret."""
    if len(line) > LONGEST_COMMAND:
        return f"its command is longer than the {LONGEST_COMMAND:,} characters that cmd.exe takes"
    for number, argument in enumerate(arguments, 1):
        if "\n" in argument or "\r" in argument:
            return f"cmd.exe would cut its argument {number} at the line break"
        for pattern, characters, habit in _DAMAGING_LINES:
            damaged = [character for character in characters if character in argument]
            if damaged and re.search(pattern, script):
                return f"it {habit}, which would change the {damaged[0]} in its argument {number}"
    return None
