"""Gives a local server's processes their environment, and ends them all."""

import atexit
import contextlib
import os
import re
import secrets
import signal
import sys
from collections.abc import Collection, Mapping
from typing import Any

MARK = "MCP_FOOTBRIDGE_FAMILY"
_INHERITED = {
    *("HOME", "LANG", "LANGUAGE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
    *("PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR"),
}
_PROXIES = {"ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
_active_trees: set["ProcessTree"] = set()


def _is_inherited(name: str, value: str) -> bool:
    return name in _INHERITED or name.startswith("LC_") or (name in _PROXIES and "@" not in value)


def withheld_variables(output: str, given: Collection[str]) -> list[str]:
    """Return the variables that a server's output names, and that the bridge has but has not `given` to it."""
    words = dict.fromkeys(re.findall(r"[A-Za-z_][A-Za-z0-9_]{2,}", output))
    # A plain lower-case word is prose, even if a variable has that name.
    return [word for word in words if (word.isupper() or "_" in word) and word not in given and word in os.environ]


class ProcessTree:
    """Owns a child and all that it starts. It finds them by process group, by parent and by a mark in their
    environment, because a daemon escapes the first two, and some programs clear the third."""

    def __init__(self) -> None:
        self._mark = secrets.token_hex(8)
        self._pid: int | None = None
        self._members: set[Any] = set()  # psutil's processes

    def environment(self, extra: Mapping[str, str]) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if _is_inherited(name.upper(), value)}
        return {**inherited, **extra, MARK: self._mark}

    def adopt(self, pid: int) -> None:
        self._pid = pid
        _active_trees.add(self)

    def find_members(self) -> None:
        """Record the processes. Call this before the child exits, since its children then get another parent."""
        import psutil  # Only a local server needs it.

        with contextlib.suppress(OSError):  # Without a free descriptor, the process group must do.
            bridge_started = psutil.Process().create_time()
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error, OSError):
                    if process.create_time() >= bridge_started and process.environ().get(MARK) == self._mark:
                        self._members.update([process, *process.children(recursive=True)])

    def end(self, *, gently: bool = False) -> None:
        if self not in _active_trees or self._pid is None:
            return
        import psutil

        self.find_members()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGTERM if gently else signal.SIGKILL)
        for process in self._members:
            with contextlib.suppress(psutil.Error, OSError):
                process.terminate() if gently else process.kill()
        if not gently:
            _active_trees.discard(self)


@atexit.register
def end_all() -> None:
    for tree in list(_active_trees):
        tree.end()
