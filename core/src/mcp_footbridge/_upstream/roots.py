"""Gets the host's roots to a legacy server that asks for them between calls, before its next call."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Any

from .._api.call import HostRequest
from .._layers.shared import SharedState
from .._protocol.eras import ClientHello
from .._protocol.errors import BridgeError
from .._protocol.messages import Json, build_message
from .._support.background import repeating
from . import events as on
from . import waiting
from .driver import Driver
from .session import Session
from .state import Roots

BLOCKED_SECONDS = 1
"""A list that takes this long may be waiting for the roots. The server's question is then not kept any longer."""


class RootsRelay:
    """Owns a server's questions for the roots. A modern host can be asked only in a call, so they are kept for one."""

    def __init__(self, shared: SharedState, driver: Driver) -> None:
        self._shared, self._driver = shared, driver
        self._kept: set[asyncio.Future[Json | None]] = set()
        """The result of each is the roots, or None if the question can wait no longer."""
        self._for_next_question: Json | None = None
        self._open_questions = self._other_requests = 0
        self.open_calls = 0
        """The number of requests at the server during which a modern host can be asked."""

    async def answer(self, hello: ClientHello, params: Any, host_request: HostRequest | None) -> Json:
        """Answer a server's `roots/list`."""
        is_unprompted = not (self.open_calls or self._other_requests)
        roots, self._for_next_question = self._for_next_question, None
        with self._asking(is_unprompted):
            is_awaited = self._driver.state.roots is Roots.ASKED
            if roots is None and is_awaited and hello.modern and "roots" in hello.capabilities and not self.open_calls:
                return await self._keep(params)
            return roots or await self._shared.host.ask("roots/list", params, host_request)

    @contextlib.contextmanager
    def _asking(self, is_unprompted: bool = False) -> Iterator[None]:
        """Tell the state machine of a question, and of the end of the last one that is open."""
        self._open_questions += 1
        self._driver.handle(on.RootsAsked(is_unprompted))
        try:
            yield
        finally:
            self._open_questions -= 1
            if not self._open_questions:
                self._driver.handle(on.RootsAnswered())

    async def _keep(self, params: Any) -> Json:
        """Wait for the next call to bring the roots."""
        kept: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()
        self._kept.add(kept)
        kept.add_done_callback(self._kept.discard)
        self._driver.handle(on.RootsOwed())
        if (roots := await kept) is not None:
            return roots
        self._driver.handle(on.RootsAsked())
        try:  # A call that waits for the server's list can carry the question.
            return await self._shared.host.ask("roots/list", params, None)
        except BridgeError:
            self._driver.handle(on.RootsOwed())
            raise

    def _kept_questions(self) -> list[asyncio.Future[Json | None]]:
        return [kept for kept in self._kept if not kept.done()]

    async def wait(self, session: Session, host_request: HostRequest | None) -> None:
        """Wait until the server has the roots, or has shown that it does not want them."""
        until = time.monotonic() + waiting.ROOTS_ANSWER_SECONDS
        while await self._driver.wait(on.RootsNeeded(), until):
            state = self._driver.state
            if state.roots is not Roots.OWED or state.session is not session or host_request is None:
                break
            with self._asking():
                await self._ask_host(session, host_request)
            until = time.monotonic() + waiting.ROOTS_ANSWER_SECONDS
        self._for_next_question = None

    async def _ask_host(self, session: Session, host_request: HostRequest) -> None:
        """Ask for the roots that the server is owed. If it has stopped waiting, it is told to ask again."""
        try:
            roots = await host_request.ask("roots/list", None)
        except BridgeError as error:
            for kept in self._kept_questions():
                kept.set_exception(error)
            return
        except asyncio.CancelledError:
            self._driver.handle(on.RootsOwed())  # The next call asks again.
            raise
        if questions := self._kept_questions():
            for kept in questions:
                kept.set_result(roots)
        else:
            self._for_next_question = roots
            self._driver.handle(on.RootsOffered())
            await session.notify(build_message("notifications/roots/list_changed"))

    @contextlib.contextmanager
    def never_blocking(self) -> Iterator[None]:
        """Keep no question if the request within takes long, since the server may be waiting for the answer."""
        self._other_requests += 1
        try:
            with repeating(self._release_kept, BLOCKED_SECONDS):
                yield
        finally:
            self._other_requests -= 1

    def _release_kept(self) -> None:
        if self._driver.state.roots is Roots.OWED:
            for kept in self._kept_questions():
                kept.set_result(None)
