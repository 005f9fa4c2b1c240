"""Appends JSON lines to the audit log. Only its owner can read the file, and several bridges may share it."""

import contextlib
import json
import os
import stat
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from mcp_footbridge import Json

VERSION = 1


def _lock(path: Path) -> AbstractContextManager[object]:
    if sys.platform == "win32":  # Appending is not atomic on Windows.
        from filelock import FileLock

        return FileLock(f"{path}.lock", timeout=5)
    return contextlib.nullcontext()


def append(path: Path, entry: Json | None, *, durable: bool = False) -> None:
    """Append one entry, or with None only check that the file can be written. Raises `OSError`.

    The file is opened each time, so that it can be rotated. With `durable`, the entry is on disk when this returns.
    """
    with (
        _lock(path),
        open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        status = os.fstat(file.fileno())
        regular = stat.S_ISREG(status.st_mode)
        if regular and sys.platform != "win32" and status.st_mode & 0o077:
            os.fchmod(file.fileno(), 0o600)
        if entry is None:
            return
        line = json.dumps({"v": VERSION, **entry}, separators=(",", ":")).encode() + b"\n"
        if file.write(line) != len(line):
            raise OSError(0, "the disk is full")
        if durable and regular:
            os.fsync(file.fileno())
