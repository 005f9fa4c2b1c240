"""Replaces a file in one step, so that no reader and no crash finds half of it."""

import contextlib
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")


def retry_while_in_use(operation: Callable[[], _T], seconds: float) -> _T:
    """Repeat an operation on a file for some seconds, as long as it raises `PermissionError`.

    Windows cannot replace or delete a file that another process has open, nor open one that is being replaced.
    """
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return operation()
        time.sleep(0.01)
    return operation()


def open_private(path: str | os.PathLike[str], flags: int) -> int:
    """Open a file as `os.open` does, or as the `opener` of `open`. If that creates it, only the user can read it."""
    if sys.platform == "win32" and flags & os.O_CREAT:
        from .windows_access import create_private

        if flags & os.O_EXCL or not os.path.exists(path):
            try:
                create_private(os.fspath(path))
            except FileExistsError:
                if flags & os.O_EXCL:
                    raise
        flags &= ~(os.O_CREAT | os.O_EXCL)
    return os.open(path, flags, 0o600)


def replace_file(
    path: Path,
    content: bytes,
    *,
    private: bool = True,
    durable: bool = True,
    wait: float = 2,
    before_replacing: Callable[[], object] = lambda: None,
) -> None:
    """Create or replace a file, and the folders above it. If that raises `OSError`, the old file is untouched.

    A `private` file is the bridge's own. Only its owner can ever read it, and a symbolic link in its place is replaced.
    Any other file is the user's. It keeps its owner and permissions, and a symbolic link to it stays one.

    A `durable` file is on the disk before it takes the old one's place. A file that is in use is waited for during
    `wait` seconds. `before_replacing` runs once the content is written, and can still raise to keep the old file.
    """
    target = path if private else Path(os.path.realpath(path))
    target.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    keeps_access = not private and target.exists()
    draft = target.with_name(f"{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb", opener=open_private if private or keeps_access else None) as file:
            file.write(content)
            file.flush()
            if durable:
                _flush_to_disk(file.fileno())
        if keeps_access:
            _copy_access(target, draft)
        before_replacing()
        retry_while_in_use(lambda: os.replace(draft, target), wait)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's cache.
        import fcntl

        with contextlib.suppress(OSError):  # Some network file systems cannot do more.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _copy_access(original: Path, draft: Path) -> None:
    status = original.stat()
    if sys.platform == "win32":
        from .windows_access import copy_access_list

        copy_access_list(original, draft)
    else:
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):  # Only root may do the second.
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    if draft.stat().st_gid == status.st_gid:
        shutil.copystat(original, draft)  # On Linux, this includes an access control list.
        os.utime(draft)
    else:  # The group's rights would go to other people.
        draft.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
