"""Makes one attempt at a request: it waits for a session and the roots, checks a call a last time, and sends it."""

import contextlib
import copy
import math
import time
from dataclasses import dataclass
from functools import partial

from .._api.call import Call
from .._layers.progress import WAITING_STEP, send_progress
from .._layers.shared import SharedState
from .._protocol import eras
from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json
from .._support import log
from .._support.background import repeating
from .._transports.pending import PendingRequest
from . import events as on
from . import waiting
from .account import Account
from .description import Description
from .driver import Driver
from .health import UpstreamHealth
from .ids import IdMap
from .memory import ServerMemory
from .recovery import masked
from .roots import RootsRelay
from .session import Session, UpstreamRequest
from .state import Roots


@dataclass(eq=False, repr=False)
class Sender:
    """Sends requests to one server. `recovery.py` decides whether a failed attempt is followed by another."""

    shared: SharedState
    description: Description
    driver: Driver
    ids: IdMap
    roots: RootsRelay
    memory: ServerMemory | None
    health: UpstreamHealth
    start_timeout: float

    async def attempt(self, request: UpstreamRequest) -> Json:
        """Send a request once."""
        request.session, began = None, time.perf_counter()
        ran_before, request.may_have_run = request.may_have_run, True
        try:
            if request.method == "initialize":
                slow_at = time.monotonic() + waiting.SLOW_SECONDS
                result = (await self.await_session(slow_at, request.start_deadline)).greeting
            else:
                result = await self._send(request)
            request.answered = True
            return result
        except BridgeError as error:
            if request.account:
                request.account.failed(error)
            request.may_have_run = ran_before or error.may_have_run
            if not isinstance(error, UpstreamError):
                raise
            error.began = min(began, error.began or began)  # The request may have joined an earlier handshake.
            error.data = self.ids.error_to_host(error.data)
            if request.session:
                error.in_session = request.session.transport.in_session
                if request.call and not error.in_session and (error.unavailable or error.kind == "broken"):
                    self.driver.handle(on.ToolsInDoubt())  # Without a session, nothing else shows a restart.
            log.debug("%s failed: %s", request.method, self.shared.secrets.excerpt(error.message))
            if error.in_handshake and error.kind != "slow":  # The host may leave before the hooks have given up.
                self.health.failed(request, error)
            raise masked(error, self.shared.secrets) from None

    async def await_session(self, slow_at: float = math.inf, deadline: float = math.inf) -> Session:
        """Return the session. All who find none wait for the same handshake, and each gets a copy of its error."""
        try:
            await self.driver.wait(on.SessionNeeded(), min(slow_at, deadline))
            if session := self.driver.state.ready_session:
                return session
            if deadline <= slow_at:
                cause = f"The server has been starting for {self.start_timeout:g} s (start_timeout)."
                self.health.never_started(cause)
                raise BridgeError(cause)
            error = UpstreamError("The upstream has yet to answer the handshake.", "slow")
        except UpstreamError as shared:
            error = copy.copy(shared)
        error.may_have_run, error.in_handshake = False, True
        raise error

    def reporting_wait(self, call: Call | None) -> contextlib.AbstractContextManager[None]:
        """Send the host progress for a call, for as long as the block within waits for the server."""
        if call is None:
            return contextlib.nullcontext()
        report = partial(send_progress, self.shared, call, "Waiting for the server to start.", WAITING_STEP)
        return repeating(report, waiting.SLOW_SECONDS)

    async def _send(self, request: UpstreamRequest) -> Json:
        session = self.driver.state.ready_session
        if session is None:
            with self.reporting_wait(request.call):
                session = await self.await_session(deadline=request.start_deadline)
        request.session = session
        if request.internal:
            await session.ping()
            return {}
        if request.method not in eras.ROUND_TRIP_METHODS:
            with self.roots.never_blocking():
                return await session.request(request)
        if self.driver.state.roots is not Roots.SETTLED:
            await self.roots.wait(session, request.host_request)
        self.roots.open_calls += 1
        try:
            if request.call:
                request.before_send = partial(self._before_send, request.call, request.account)
                if session.sends_headers:
                    return await self._send_call(session, request, request.call)
            return await session.request(request)
        finally:
            self.roots.open_calls -= 1

    async def _send_call(self, session: Session, request: UpstreamRequest, call: Call) -> Json:
        try:
            return await self._send_with_headers(session, request, call)
        except UpstreamError as error:
            if (error.status, error.code) != (400, eras.HEADER_MISMATCH):
                raise
            error.may_have_run = False
            if request.account:
                request.account.failed(error)
        self.driver.handle(on.ToolsChanged())  # The call was refused unrun, perhaps as the tool's schema has changed.
        return await self._send_with_headers(session, request, call)

    async def _send_with_headers(self, session: Session, request: UpstreamRequest, call: Call) -> Json:
        with contextlib.suppress(BridgeError):  # The server will say so if it misses a header.
            request.tool = (await self.description.tools(live=True)).tools.get(call.name)
        return await session.request(request)

    async def _before_send(self, call: Call, account: Account | None, pending: PendingRequest) -> None:
        """Check the tool at the last moment, since it may have changed while the call waited for a connection."""
        if call._judgement.recheck:
            if not self.description.is_live:
                await self.description.tools(live=True)
            await call._judgement.recheck()
        if account and not pending.future.done():
            if self.memory:
                self.memory.before_write(call)
            account.sending()
