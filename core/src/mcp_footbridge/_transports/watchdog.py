"""Has the local servers ended if the bridge is killed, on Linux and macOS.

A shell in a session of its own reads a pipe from the bridge, which ends however the bridge does. The shell needs about
a megabyte. It starts Python, with `orphans.py`, only if servers are left at that point.
"""

import subprocess
import sys

from .._support import log

_SCRIPT = """
trees=
while read -r change tree; do
  kept=
  for other in $trees; do [ "$other" = "$tree" ] || kept="$kept $other"; done
  trees=$kept
  [ "$change" = remove ] || trees="$trees $tree"
done
exec "$@" $trees
"""


class Watchdog:
    """Owns the shell, which runs only while a server does."""

    def __init__(self) -> None:
        self._trees: set[str] = set()
        self._shell: subprocess.Popen[bytes] | None = None

    def add(self, pid: int, mark: str) -> None:
        self._trees.add(f"{pid}:{mark}")
        self._report("add", f"{pid}:{mark}")

    def remove(self, pid: int, mark: str) -> None:
        self._trees.discard(f"{pid}:{mark}")
        if self._trees:
            self._report("remove", f"{pid}:{mark}")
        else:
            self._stop()

    def _report(self, change: str, tree: str) -> None:
        lines = f"{change} {tree}\n"
        try:
            if self._shell is None or self._shell.poll() is not None:
                self._stop()
                self._shell = _start_shell()
                lines = "".join(f"add {each}\n" for each in self._trees)
            if self._shell.stdin:
                self._shell.stdin.write(lines.encode())
        except OSError as error:
            log.warning("If the bridge is killed, its servers may go on running. Their watchdog failed: %s", error)

    def _stop(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            with shell:  # This closes the pipe, and waits.
                shell.kill()


def _start_shell() -> subprocess.Popen[bytes]:
    # With -P, no module is taken from the working folder, in which a model may be able to write.
    command = [sys.executable, "-P", "-m", f"{__package__}.orphans"]
    return subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "watchdog", *command],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
