"""Sends a request through the `on_upstream_error` hooks, each of which may send it again through those beneath."""

from __future__ import annotations

import asyncio
from typing import Protocol

from .._call import Event
from .._errors import BridgeError, UpstreamError
from .._hooks import Hook
from .._hub import Hub
from .._json import Json
from .keeper import Keeper
from .session import Errand

PING_SECONDS = 5


class Sender(Protocol):
    hub: Hub
    keeper: Keeper
    error_hooks: list[Hook]

    async def attempt(self, errand: Errand) -> Json: ...

    def masked(self, error: UpstreamError) -> UpstreamError: ...

    def stand_in(self) -> Json: ...


async def send(sender: Sender, hooks: list[Hook], errand: Errand) -> Json:
    """An error that comes out can be retried through the same hooks."""
    try:
        if not hooks:
            return await sender.attempt(errand)
        try:
            return await send(sender, hooks[1:], errand)
        except UpstreamError as error:
            return await _recover(hooks[0], errand, error)
    except UpstreamError as error:
        error._attempt = _Attempt(sender, hooks, errand, error)
        raise


async def _recover(hook: Hook, errand: Errand, error: UpstreamError) -> Json:
    errand.handler = hook
    try:
        result: Json | None = await hook(error=error)
    except BridgeError as other:
        if getattr(getattr(other, "_attempt", None), "errand", None) is errand:
            raise
        # Another request's error must not pass for this one's: it could deny that a write has run.
        raise UpstreamError(f"{error} {other}", "invalid", may_have_run=errand.may_have_run) from None
    if result is None:
        raise error
    return result


class _Attempt:
    """What a hook may do about a failed request."""

    def __init__(self, sender: Sender, hooks: list[Hook], errand: Errand, error: UpstreamError) -> None:
        self.errand, self.method, self.params = errand, errand.method, errand.params
        self._sender, self._hooks, self._session = sender, hooks, errand.session
        self._summary = error.message

    async def retry(self) -> Json:
        if call := self.errand.call:
            await self._sender.hub.emit(Event("retry", call._above or call, error=BridgeError(self._summary)))
        handler = self.errand.handler
        try:
            return await send(self._sender, self._hooks, self.errand)
        finally:
            self.errand.handler = handler

    async def ping(self) -> UpstreamError | None:
        if self._session is None:
            return UpstreamError("There is no session to ping.", "closed", may_have_run=False)
        try:
            await asyncio.wait_for(self._session.ping(), PING_SECONDS)
        except TimeoutError:
            return UpstreamError("The upstream did not answer a ping.", "timeout")
        except UpstreamError as error:
            return self._sender.masked(error)
        return None

    def drop_session(self) -> None:
        if self._session:
            self._sender.keeper.drop(self._session)

    def stand_in(self) -> Json | None:
        if self.method != "initialize" or self.errand.insists or self._sender.hub.attended:
            return None
        # The plugin now tries on its own, so no layer above would hear of a failure that it could mend.
        self._hooks = [hook for hook in self._sender.error_hooks if hook is not self.errand.handler]
        return self._sender.stand_in()
