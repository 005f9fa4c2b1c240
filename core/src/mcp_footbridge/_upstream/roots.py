"""Gets the host's roots to a legacy server that asks for them once, after its handshake."""

import asyncio
import contextlib
import time
from typing import Any

from .._api.call import HostRequest
from .._layers.shared import SharedState
from .._protocol.eras import ClientHello
from .._protocol.errors import METHOD_NOT_FOUND, BridgeError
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
    """Owns a server's first question for the roots. A modern host can be asked only in a call, so it waits for one."""

    def __init__(self, shared: SharedState, driver: Driver) -> None:
        self._shared, self._driver = shared, driver
        self._kept: asyncio.Future[Json] | None = None
        self._for_next_question: Json | None = None
        self.open_calls = 0
        """The number of requests at the server during which a modern host can be asked."""

    async def answer(self, hello: ClientHello, params: Any, host_request: HostRequest | None) -> Json:
        """Answer a server's `roots/list`."""
        must_keep = hello.modern and "roots" in hello.capabilities and not self.open_calls
        is_first = self._driver.state.roots is not Roots.SETTLED
        self._driver.handle(on.RootsAsked())
        roots, self._for_next_question = self._for_next_question, None
        try:
            if roots is None and is_first and must_keep:
                self._kept = asyncio.get_running_loop().create_future()
                self._driver.handle(on.RootsOwed())
                return await self._kept
            return roots or await self._shared.host.ask("roots/list", params, host_request)
        finally:
            self._driver.handle(on.RootsAnswered())

    async def wait(self, session: Session, host_request: HostRequest | None) -> None:
        """Wait until the server has the roots, or has shown that it does not want them."""
        until = time.monotonic() + waiting.ROOTS_ANSWER_SECONDS
        while await self._driver.wait(on.RootsNeeded(), until):
            state = self._driver.state
            if state.roots is not Roots.OWED or state.session is not session or host_request is None:
                break
            await self._ask_host(session, host_request)
            until = time.monotonic() + waiting.ROOTS_ANSWER_SECONDS
        self._for_next_question = None

    async def _ask_host(self, session: Session, host_request: HostRequest) -> None:
        """Ask for the roots that the server is owed. If it has stopped waiting, it is told to ask again."""
        self._driver.handle(on.RootsAsked())
        kept = self._kept
        try:
            roots = await host_request.ask("roots/list", None)
        except BridgeError as error:
            if kept and not kept.done():
                kept.set_exception(error)
            self._driver.handle(on.RootsAnswered())
            return
        except asyncio.CancelledError:
            self._driver.handle(on.RootsOwed())  # The next call asks again.
            raise
        if kept and not kept.done():
            kept.set_result(roots)
        else:
            self._for_next_question = roots
            self._driver.handle(on.RootsOffered())
            await session.notify(build_message("notifications/roots/list_changed"))

    def never_blocking(self) -> contextlib.AbstractContextManager[None]:
        """Refuse the kept question if the request within takes long, since the server may be waiting for the answer."""
        return repeating(self._refuse_kept, BLOCKED_SECONDS)

    def _refuse_kept(self) -> None:
        if self._kept and not self._kept.done() and self._driver.state.roots is Roots.OWED:
            error = BridgeError("The host can be asked for roots/list only during a call.", code=METHOD_NOT_FOUND)
            self._kept.set_exception(error)
