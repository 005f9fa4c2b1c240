"""Appends JSON lines to the audit log. Only its owner can read the file, and several bridges may share it."""

import asyncio
import contextlib
import os
import stat
import sys
import time
from contextlib import AbstractContextManager
from io import FileIO
from pathlib import Path

from mcp_footbridge import Json, open_private, write_json

VERSION = 1


class LogFile:
    """The log of one bridge. It is opened anew for each entry, so that it can be rotated. Methods raise `OSError`.

    Entries are written at once, so they are in the order of their events. Only the flush to disk is waited for. Entries
    that wait at the same time share one flush, so any number of them needs one thread and two descriptors.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unflushed: dict[int, FileIO] = {}  # by inode, as a rotation may fall between two entries
        self._flush: asyncio.Task[OSError | None] | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        self._open().close()

    def append(self, entry: Json) -> None:
        """Append an entry. It then outlasts the end of the process, but perhaps not a power cut."""
        with self._open() as file:
            self._write(file, entry)

    async def append_durably(self, entry: Json) -> None:
        """Append an entry, and wait until it is on disk."""
        with self._open() as file:
            self._write(file, entry)
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return
            is_first = not self._unflushed
            if status.st_ino not in self._unflushed:
                self._unflushed[status.st_ino] = FileIO(os.dup(file.fileno()), "a")
        if is_first or self._flush is None:
            self._flush = asyncio.ensure_future(self._flush_after(self._flush))
        error = await asyncio.shield(self._flush)
        if error:
            raise error

    async def _flush_after(self, earlier: "asyncio.Task[OSError | None] | None") -> OSError | None:
        """Flush what has been written by the time that the earlier flush ends. Returns the error, if there is one."""
        if earlier:
            await asyncio.wait([earlier])
        files, self._unflushed = self._unflushed, {}
        try:
            await asyncio.to_thread(_flush_and_close, list(files.values()))
        except OSError as error:
            return error
        return None

    def _open(self) -> FileIO:
        file = FileIO(self._path, "a+", opener=open_private)
        try:
            mode = os.fstat(file.fileno()).st_mode
            if sys.platform != "win32" and stat.S_ISREG(mode) and mode & 0o077:
                os.fchmod(file.fileno(), 0o600)
        except OSError:
            file.close()
            raise
        return file

    def _write(self, file: FileIO, entry: Json) -> None:
        line = write_json({"v": VERSION, **entry}, compact=True, ensure_ascii=True).encode() + b"\n"
        with _lock(self._path):
            if _ends_in_a_torn_line(file):
                line = b"\n" + line
            if file.write(line) != len(line):
                raise OSError(0, "the disk is full")


def _lock(path: Path) -> AbstractContextManager[object]:
    if sys.platform == "win32":  # Appending is not atomic on Windows.
        from filelock import FileLock

        return FileLock(f"{path}.lock", timeout=5)
    return contextlib.nullcontext()


def _ends_in_a_torn_line(file: FileIO) -> bool:
    status = os.fstat(file.fileno())
    if not (stat.S_ISREG(status.st_mode) and status.st_size):
        return False
    file.seek(status.st_size - 1)
    if file.read(1) == b"\n":
        return False
    time.sleep(0.002)  # Another bridge may be in the middle of a long line, which it will end itself.
    return os.fstat(file.fileno()).st_size == status.st_size


def _flush_and_close(files: list[FileIO]) -> None:
    with contextlib.ExitStack() as stack:
        for file in files:
            stack.enter_context(file)
        for file in files:
            os.fsync(file.fileno())
