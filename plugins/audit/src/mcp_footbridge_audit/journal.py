"""A file of JSON lines that only its owner can read, and that several bridges append to."""

import contextlib
import json
import os
import stat
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from mcp_footbridge import Json

VERSION = 1


def _exclusive(path: Path) -> AbstractContextManager[object]:
    if sys.platform == "win32":  # where appending is not atomic
        from filelock import FileLock

        return FileLock(f"{path}.lock", timeout=5)
    return contextlib.nullcontext()


def append(path: Path, record: Json | None, *, durable: bool = False) -> None:
    """Raises `OSError`. The file is opened each time, so that it can be rotated. None only makes sure of it."""
    with (
        _exclusive(path),
        open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        status = os.fstat(file.fileno())
        regular = stat.S_ISREG(status.st_mode)
        if regular and sys.platform != "win32" and status.st_mode & 0o077:
            os.fchmod(file.fileno(), 0o600)
        if record is None:
            return
        line = json.dumps({"v": VERSION, **record}, separators=(",", ":")).encode() + b"\n"
        if file.write(line) != len(line):
            raise OSError(0, "the disk is full")
        if durable and regular:
            os.fsync(file.fileno())
