"""Finds all the processes of a local server, and ends them."""

import asyncio
import atexit
import contextlib
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._support.threads import run_in_thread

if TYPE_CHECKING:
    import psutil

MARK = "MCP_FOOTBRIDGE_FAMILY"
EXIT_SECONDS = 1.8
"""A server has this long from the end of its input to the first signal. Hosts allow two seconds."""
TERMINATE_SECONDS = 0.8
"""It has this long from SIGTERM to SIGKILL."""
POLL_SECONDS = 0.02
Families = dict[str, set["psutil.Process"]]


def find_families(trees: Sequence["ProcessTree"], since: float) -> Families:
    """Return the marked processes and their descendants by mark, of those that have started since a time.

    A server itself counts as marked. It may have cleared its environment, and macOS hides that of its own programs.
    """
    import psutil  # Only a local server needs it.

    marks = {tree.root: tree.mark for tree in trees}
    families: Families = defaultdict(set)
    children = defaultdict(list)
    with contextlib.suppress(OSError):  # Without a free descriptor, the process group must do.
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() >= since:
                    children[process.ppid()].append(process)
                    if mark := marks.get(process) or process.environ().get(MARK):
                        families[mark].add(process)
    for members in families.values():
        unvisited = list(members)
        while unvisited:
            found = set(children[unvisited.pop().pid]) - members
            members |= found
            unvisited += found
    return families


def _find_own_families(trees: Sequence["ProcessTree"]) -> Families:
    import psutil

    try:
        return find_families(trees, psutil.Process().create_time())
    except OSError:
        return {}


class ProcessTree:
    """A child and all that it starts. They are found by process group, by parent and by a mark in their environment,
    because a daemon escapes the first two, and some programs clear the third."""

    def __init__(self, pid: int, mark: str) -> None:
        import psutil

        self.pid, self.mark = pid, mark
        self.root: psutil.Process | None = None
        with contextlib.suppress(psutil.Error, OSError):
            self.root = psutil.Process(pid)
        self._members = {self.root} if self.root else set()

    def add_members(self, families: Families) -> None:
        self._members.update(families.get(self.mark, ()))

    def is_running(self) -> bool:
        """Tell whether any of the processes that were found still runs."""
        import psutil

        for process in self._members:
            with contextlib.suppress(psutil.Error, OSError):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    return True
        return False

    def send_signal(self, *, gently: bool) -> None:
        """Send SIGTERM or SIGKILL to each process only once, as a second SIGTERM makes many programs abort."""
        import psutil

        for process in self._members:
            with contextlib.suppress(psutil.Error, OSError):
                if sys.platform == "win32" or os.getpgid(process.pid) != self.pid:
                    process.terminate() if gently else process.kill()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGTERM if gently else signal.SIGKILL)


class Supervisor:
    """Owns the trees of all running servers, and the safeguard that ends them if the bridge is killed."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            from .windows_jobs import Jobs as Safeguard
        else:
            from .watchdog import Watchdog as Safeguard
        self._safeguard = Safeguard()
        self._trees: set[ProcessTree] = set()
        self._next_search: asyncio.Task[None] | None = None
        self._last_search: asyncio.Task[None] | None = None
        atexit.register(self.kill_all)

    def adopt(self, pid: int, mark: str) -> ProcessTree:
        tree = ProcessTree(pid, mark)
        self._trees.add(tree)
        self._safeguard.add(pid, mark)
        return tree

    def search(self) -> asyncio.Future[None]:
        """Have the members of all trees found. Those who ask at about the same time share one search."""
        if self._next_search is None or self._next_search.done():
            self._next_search = asyncio.create_task(self._search(self._last_search))
            self._last_search = self._next_search
        return asyncio.shield(self._next_search)

    async def _search(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier and not earlier.done():
            await asyncio.wait([earlier])
        self._next_search = None  # This search could miss a process that starts from here on.
        families = await run_in_thread(_find_own_families, list(self._trees))
        for tree in self._trees:
            tree.add_members(families)

    async def terminate(self, tree: ProcessTree) -> None:
        """Send SIGTERM to what is left of a tree, and wait a moment for it to end."""
        await self.search()
        if tree not in self._trees:
            return
        tree.send_signal(gently=True)
        if tree.is_running():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TERMINATE_SECONDS):
                    while tree.is_running():
                        await asyncio.sleep(POLL_SECONDS)
            await self.search()

    def kill(self, tree: ProcessTree) -> None:
        """Kill the tree's process group and the members that were found, and forget it."""
        if tree in self._trees:
            self._trees.remove(tree)
            tree.send_signal(gently=False)
            self._safeguard.remove(tree.pid, tree.mark)

    def kill_all(self) -> None:
        families = _find_own_families(list(self._trees)) if self._trees else {}
        for tree in list(self._trees):
            tree.add_members(families)
            self.kill(tree)


supervisor = Supervisor()
