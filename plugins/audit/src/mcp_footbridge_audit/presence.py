"""Tells whether the bridge that wrote an entry is still running. On Windows, no bridge is known to be.

Each bridge locks one byte of an empty file beside the log, at the offset that its id gives. The system lifts the lock
however the process ends, and unlike a process id it cannot pass to another program.
"""

import contextlib
import os
import sys
from pathlib import Path


def announce(log: Path, bridge_id: str) -> contextlib.ExitStack:
    """Mark a bridge as running until the result is closed. Where no lock can be had, the bridge goes unmarked."""
    held = contextlib.ExitStack()
    if sys.platform != "win32" and log.is_file():
        import fcntl

        with contextlib.suppress(OSError):
            descriptor = os.open(f"{log}.lock", os.O_WRONLY | os.O_CREAT, 0o600)
            held.callback(os.close, descriptor)
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(bridge_id, 16))
    return held


def is_running(log: Path, bridge_id: str) -> bool:
    """Tell whether another process has marked this bridge as running."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError, ValueError, OverflowError), open(f"{log}.lock", "rb") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, int(bridge_id, 16))
            except (BlockingIOError, PermissionError):
                return True
    return False
