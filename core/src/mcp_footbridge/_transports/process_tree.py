"""A local server's processes: the environment that they get, and their end."""

from __future__ import annotations

import atexit
import contextlib
import os
import secrets
import signal
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

MARK = "MCP_FOOTBRIDGE_FAMILY"
_INHERITED = {
    *("HOME", "LANG", "LANGUAGE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
    *("PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR"),
}
_PROXIES = {"ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
_living: set[ProcessTree] = set()


def _is_inherited(name: str, value: str) -> bool:
    return name in _INHERITED or name.startswith("LC_") or (name in _PROXIES and "@" not in value)


class ProcessTree:
    """A child and all that it starts. They are known by their group, their parentage and a mark in their environment,
    because a daemon leaves the first two, and some programs clear the third."""

    def __init__(self) -> None:
        self._mark = secrets.token_hex(8)
        self._pid: int | None = None
        self._members: set[psutil.Process] = set()

    def environment(self, extra: Mapping[str, str]) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if _is_inherited(name.upper(), value)}
        return {**inherited, **extra, MARK: self._mark}

    def adopt(self, pid: int) -> None:
        self._pid = pid
        _living.add(self)

    def take_stock(self) -> None:
        """Call this before the child is asked to go: afterwards its children have another parent."""
        import psutil  # only a local server needs it

        born = psutil.Process().create_time()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.create_time() >= born and process.environ().get(MARK) == self._mark:
                    self._members.update([process, *process.children(recursive=True)])

    def end(self, *, gently: bool = False) -> None:
        if self not in _living or self._pid is None:
            return
        import psutil

        self.take_stock()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGTERM if gently else signal.SIGKILL)
        for process in self._members:
            with contextlib.suppress(psutil.Error):
                process.terminate() if gently else process.kill()
        if not gently:
            _living.discard(self)


@atexit.register
def end_all() -> None:
    for tree in list(_living):
        tree.end()
