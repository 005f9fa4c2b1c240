"""Keeps ready what a renewal needs, since it may fall due while all file descriptors are in use."""

import asyncio
import contextlib
import importlib
import os
from collections.abc import Iterator

from mcp_footbridge import run_in_thread

from .errors import TemporaryAuthError

PREPARE_DELAY_SECONDS = 1.0
"""The import waits so long after the first renewable token, so that it does not compete with the start."""
SPARE_DESCRIPTORS = 6
"""This is enough for two locks, the token file, a look-up in the DNS, a connection and the trusted certificates."""


def _import_flow() -> None:
    importlib.import_module(f"{__package__}.flow").import_http_stack()


class Readiness:
    """Owns the import of the module `flow`, and a few file descriptors that are kept free for renewals."""

    def __init__(self) -> None:
        self._import: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._spares: list[int] = []
        self._borrowers = 0

    def prepare(self) -> None:
        """Reserve the descriptors now, and start the import soon."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(PREPARE_DELAY_SECONDS, self._start_import)
            self._reserve()

    def _start_import(self) -> asyncio.Task[None]:
        if self._import is None or (self._import.done() and self._import.exception()):
            self._import = asyncio.create_task(run_in_thread(_import_flow))
            # Reading the exception keeps asyncio from logging it when nobody waits for the import.
            self._import.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._import

    async def import_flow(self) -> None:
        """Wait for the import, which is slow and so runs in a thread. One that has failed is tried again."""
        try:
            await asyncio.shield(self._start_import())
        except (OSError, ImportError) as error:
            raise TemporaryAuthError(f"The code for OAuth cannot be loaded: {error}. Try again.") from None

    @contextlib.contextmanager
    def spare_descriptors(self) -> Iterator[None]:
        """Free the reserved descriptors for the work within."""
        self._borrowers += 1
        self._release()
        try:
            yield
        finally:
            self._borrowers -= 1
            self._reserve()

    def _reserve(self) -> None:
        with contextlib.suppress(OSError):  # The next use tries again.
            while self._timer and not self._timer.cancelled() and not self._borrowers:
                if len(self._spares) == SPARE_DESCRIPTORS:
                    return
                self._spares.append(os.open(os.devnull, os.O_RDONLY))

    def _release(self) -> None:
        while self._spares:
            os.close(self._spares.pop())

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._release()
