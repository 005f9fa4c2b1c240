"""Takes a fingerprint of a local server's program and scripts, by which a stored list is seen to be out of date."""

import contextlib
import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from mcp_footbridge import Address, find_program

_SCRIPT_SUFFIX = (
    r"(?i)\.(py[cwz]?|[cm]?[jt]sx?|(ba|z)?sh|rb|php|phar|pl|lua|r|jl|exs|go|java|jar|dll|exe|wasm|ps1|bat|cmd)"
)
_INTERPRETER = r"(?i)(python|pypy|node|bun|ruby|perl|php|(ba|z)?sh)[\d.]*(\.exe)?"
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # scripts, Linux and macOS
_HEAD_BYTES = 64 * 1024


def fingerprint(address: Address) -> str:
    """Return a digest of the files that hold the server's code. Data among the arguments is no part of it."""
    if not address.command:
        return ""
    digest = hashlib.sha256()
    for path, is_code in _candidates(address):
        with contextlib.suppress(OSError, ValueError):
            # A data file is not even opened, unless it is marked as executable.
            if path.is_file() and (is_code or os.access(path, os.X_OK)):
                with path.open("rb") as file:
                    head, status = file.read(_HEAD_BYTES), os.fstat(file.fileno())
                if is_code or head.startswith(_PROGRAM_STARTS):
                    digest.update(ascii((path.resolve(), status.st_size, status.st_mtime_ns)).encode() + head)
    return digest.hexdigest()[:32]


def _candidates(address: Address) -> Iterator[tuple[Path, bool]]:
    """Yield each path that the command may name, and whether its name or its place shows that it is code."""
    program, arguments, cwd, env = address.launch()
    if program:
        yield Path(program), True
    words = list(_words(arguments))
    start = Path(cwd or "")
    # A launcher may change to a folder among its arguments, as `uv --directory` does.
    folders = [start, *(start / word for word in words if os.path.isdir(start / word))]
    for before, word in zip([address.command[0], *words], words, strict=False):
        is_code = bool(re.fullmatch(_SCRIPT_SUFFIX, Path(word).suffix) or re.fullmatch(_INTERPRETER, Path(before).name))
        yield from ((folder / word, is_code) for folder in folders)
        if re.fullmatch(r"\w[\w.-]*", word) and (found := find_program(word, env.get("PATH"))):
            yield Path(found), True  # as after `env` or `npx`


def _words(arguments: list[str]) -> Iterator[str]:
    """Yield the arguments, with the value of each `--flag=value` and the words of a shell's `-c`."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        yield re.sub(r"^--[\w-]+=", "", argument)
        if re.fullmatch(r"-[a-z]*c", before):
            with contextlib.suppress(ValueError):
                yield from map(os.path.expanduser, shlex.split(argument))
