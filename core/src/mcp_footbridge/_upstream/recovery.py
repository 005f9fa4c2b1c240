"""Sends a request through the `on_upstream_error` hooks, each of which may send it again through those beneath."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from .._api.call import Event
from .._layers.hooks import Hook
from .._layers.shared import SharedState
from .._protocol.errors import BridgeError, StateLost, ToolChanged, UpstreamError
from .._protocol.messages import Json, object_at
from .._support.masking import Secrets
from . import events as on
from .description import Description
from .session import Session, UpstreamRequest

PING_SECONDS = 5


@dataclass(eq=False, repr=False)
class Recovery:
    """Owns one upstream's error hooks, outermost first. `attempt` sends a request once."""

    shared: SharedState
    description: Description
    hooks: list[Hook]
    attempt: Callable[[UpstreamRequest], Awaitable[Json]]

    async def send(self, request: UpstreamRequest, hooks: list[Hook] | None = None) -> Json:
        """Send a request through some hooks, or all. An error that comes out can be retried through the same ones."""
        hooks = self.hooks if hooks is None else hooks
        try:
            return await self.attempt(request)
        except UpstreamError as error:
            return await self._through(hooks, request, error)

    async def _through(self, hooks: list[Hook], request: UpstreamRequest, error: UpstreamError) -> Json:
        """Pass a failed attempt's error through the hooks, the innermost first, until one of them has a result."""
        for index in reversed(range(len(hooks))):
            self._let_retry(hooks[index + 1 :], request, error)
            try:
                result = await _recover(hooks[index], request, error)
            except UpstreamError as other:
                error = other
                continue
            if not request.answered and request.method in ("initialize", "tools/list"):
                self.description.note_placeholder(request.last_error or error)
            return result
        self._let_retry(hooks, request, error)
        raise error

    def _let_retry(self, hooks: list[Hook], request: UpstreamRequest, error: UpstreamError) -> None:
        request.last_error = error
        error._attempt = _Attempt(self, hooks, request, error)


def masked(error: UpstreamError, secrets: Secrets) -> UpstreamError:
    """Mask the secrets in all parts of an error, before a hook sees it."""
    parts: Any = [error.message, error.body, error.rpc, error.data, error.headers]
    error.message, error.body, error.rpc, error.data, error.headers = secrets.reports.value(parts)
    error.args = (error.message,)
    return error


async def _recover(hook: Hook, request: UpstreamRequest, error: UpstreamError) -> Json:
    request.error_hook = hook
    try:
        result: Json | None = await hook(error=error)
    except BridgeError as other:
        request.given_up = True
        attempt = getattr(other, "_attempt", None)
        if isinstance(other, ToolChanged | StateLost) or (attempt and attempt.request is request):
            raise
        # Another request's error must not pass for this one's: it could deny that a write has run.
        joined = UpstreamError(f"{error} {other}", "invalid", may_have_run=request.may_have_run)
        joined.has_advice = error.has_advice or other.has_advice
        raise joined from None
    if result is None:
        raise error
    return result


class _Attempt:
    """Implements what a hook may do about a failed request."""

    def __init__(self, recovery: Recovery, hooks: list[Hook], request: UpstreamRequest, error: UpstreamError) -> None:
        self.request, self.method, self.params = request, request.method, request.params
        self._recovery, self._hooks, self._session = recovery, hooks, request.session
        self._summary = error.message

    async def retry(self, arguments: Json | None) -> Json:
        if arguments:
            sent = object_at(self.request.params, "arguments")
            renewed = {name: arguments.get(name, value) for name, value in sent.items()}
            self.request.params = {**self.request.params, "arguments": renewed}
        call, error_hook = self.request.call, self.request.error_hook
        if self.request.account:
            self.request.account.update()
        if call:
            event = Event("retry", call._judgement.call or call, error=BridgeError(self._summary))
            await self._recovery.shared.emit(event)
        try:
            return await self._recovery.send(self.request, self._hooks)
        finally:
            self.request.error_hook = error_hook

    async def ping(self) -> UpstreamError | None:
        if self._session is None:
            return UpstreamError("There is no session to ping.", "closed", may_have_run=False)
        earlier = self._session.last_ping
        if earlier and (not earlier.done() or self._session.transport.ended):
            failure = await asyncio.shield(earlier)
            if failure:  # A success proves nothing, since that ping may have left before the session died.
                return failure
        if self._session.last_ping is None or self._session.last_ping is earlier:
            self._session.last_ping = self._recovery.shared.tasks.start(self._ping(self._session))
        return await asyncio.shield(self._session.last_ping)

    async def _ping(self, session: Session) -> UpstreamError | None:
        try:
            await asyncio.wait_for(session.ping(), PING_SECONDS)
        except TimeoutError:
            return UpstreamError("The upstream did not answer a ping.", "timeout")
        except UpstreamError as error:
            return masked(error, self._recovery.shared.secrets)
        return None

    def drop_session(self) -> None:
        if self._session:
            self._recovery.description.driver.handle(on.Dropped(self._session))

    def stand_in(self, retry_seconds: float | None) -> Json | None:
        if self.method != "initialize" or self.request.internal or self._recovery.shared.attended:
            return None
        # A plugin may now retry in the background, where the hooks above it would miss errors that they handle.
        self._hooks = [hook for hook in self._recovery.hooks if hook is not self.request.error_hook]
        greeting = self._recovery.description.stand_in()
        self._recovery.description.driver.handle(on.RetryOrdered(retry_seconds))
        return greeting
