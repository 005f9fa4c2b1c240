"""Runs each check where it cannot hold up other calls: at once, in a thread, or in a worker process.

The schema validator keeps Python's global lock while it matches a pattern. A thread would therefore still block the
bridge, and only a process can be stopped in the middle of a match.
"""

import asyncio
import contextlib
import pickle
import subprocess
import sys
import threading
from typing import Any

from mcp_footbridge import Json, Refusal, run_in_thread

from .checker import ToolChecker

TIME_LIMIT = 10.0
MAX_WORKERS = 4
SMALL, LARGE = 1000, 50_000
"""Sizes of arguments, in characters. Each value counts for `VALUE_SIZE` more."""
VALUE_SIZE = 16


def _size(arguments: Json) -> int:
    """Return the size of the arguments. Counting stops above `LARGE`."""
    size = 0
    waiting: list[Any] = [arguments]
    while waiting and size <= LARGE:
        value = waiting.pop()
        if isinstance(value, str):
            size += len(value)
        elif isinstance(value, dict | list):
            size += VALUE_SIZE * len(value)
            if size <= LARGE:
                waiting += [*value, *value.values()] if isinstance(value, dict) else value
    return size


class _Worker:
    """A process that runs `worker`, and checks one call at a time."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", f"{__package__}.worker"]  # -P ignores modules in the current folder.
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def check(self, checker: ToolChecker, arguments: Json) -> Json | str:
        """Return the arguments to send, or the reason for a refusal."""
        assert self.process.stdin and self.process.stdout
        rules = [{**vars(bound), "rule": bound.rule.model_dump(exclude_unset=True)} for bound in checker.rules]
        pickle.dump((checker.tool, rules, arguments), self.process.stdin)
        self.process.stdin.flush()
        outcome: Json | str = pickle.load(self.process.stdout)
        return outcome

    def close(self) -> None:
        self.process.kill()
        threading.Thread(target=self._release, daemon=True).start()  # A file system that hangs can delay its end.

    def _release(self) -> None:
        with contextlib.suppress(OSError), self.process:  # Leaving the block closes the pipes and awaits the end.
            pass


class CheckRunner:
    """Owns the worker processes, and refuses a call whose check does not end in time."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(MAX_WORKERS)
        self._idle: _Worker | None = None

    async def check(self, checker: ToolChecker, arguments: Json) -> Json:
        """Return the arguments to send, given a compiled checker. Raises `Refusal`."""
        size = _size(arguments)
        try:
            if checker.has_patterns and size > (SMALL if checker.may_backtrack else LARGE):
                async with self._turns, asyncio.timeout(TIME_LIMIT):
                    return await self._check_in_worker(checker, arguments)
            if checker.reads_files or size > (SMALL if checker.has_paths else LARGE):
                async with asyncio.timeout(TIME_LIMIT):
                    return await run_in_thread(checker.check, arguments)
        except TimeoutError:
            raise Refusal(
                f"[guard] could not check this call of {checker.name} within {TIME_LIMIT:g} s, so nothing was sent. "
                "Send shorter or fewer values. If that fails, tell the user that a pattern or the file system is slow."
            ) from None
        return checker.check(arguments)

    async def _check_in_worker(self, checker: ToolChecker, arguments: Json) -> Json:
        worker, self._idle = self._idle, None
        try:
            if worker is None or worker.process.poll() is not None:
                worker = _Worker()
            outcome = await run_in_thread(worker.check, checker, arguments)
            if self._idle is None:
                worker, self._idle = None, worker
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise Refusal(
                f"The process in which [guard] checks {checker.name} failed ({error}), so nothing was sent. Try again."
            ) from None
        finally:
            if worker:
                worker.close()
        if isinstance(outcome, str):
            raise Refusal(outcome)
        return outcome

    def close(self) -> None:
        """End the idle worker. A busy one ends when its call is cancelled."""
        if self._idle:
            self._idle.close()
