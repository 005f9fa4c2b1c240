"""Defines `Connector`, which finds out which era a server speaks, and opens a session with it."""

import asyncio
from abc import ABC, abstractmethod

from .._api.plugin import Address
from .._protocol.eras import UNSUPPORTED_VERSION, ClientHello
from .._protocol.errors import UpstreamError
from .._support.background import BackgroundTasks
from .._transports.base import TransportOptions
from .modern_session import ModernSession
from .session import LegacySession, Session

PROBE_SECONDS = 5  # A legacy server may take no notice of `server/discover`.


class Connector(ABC):
    """Owns the opening of sessions with one server, and remembers the era that worked. The log calls it `label`."""

    def __init__(self, options: TransportOptions, label: str) -> None:
        self._options, self.label, self.tasks = options, label, BackgroundTasks()
        self._era: type[Session] | None = None

    @abstractmethod
    async def connect(self, hello: ClientHello) -> Session: ...

    @abstractmethod
    def use_credentials(self, address: Address) -> None:
        """Open further sessions with the credentials in this address. Nothing else of it is taken."""

    @abstractmethod
    async def _open(self, era: type[Session], hello: ClientHello) -> Session: ...

    async def close(self) -> None:
        self.tasks.cancel()

    async def _negotiate(self, hello: ClientHello) -> Session:
        """Try the host's own era first, so that nothing is translated for a server that speaks both."""
        probe_error: UpstreamError | None = None
        if self._era is ModernSession or (hello.modern and self._era is None):
            try:
                return await self._probe(hello, PROBE_SECONDS)
            except UpstreamError as error:
                if _is_about_access(error):
                    raise
                probe_error = error
        try:
            session = await self._open(LegacySession, hello)
        except UpstreamError as refusal:
            is_modern = refusal.code == UNSUPPORTED_VERSION
            if not is_modern and (refusal.in_session or not _is_about_protocol(refusal)):
                raise
            if probe_error and probe_error.kind != "timeout":
                raise (probe_error if is_modern else refusal) from None
            try:
                return await self._probe(hello, None if is_modern else PROBE_SECONDS)
            except UpstreamError as error:
                raise (error if is_modern or _is_about_access(error) else refusal) from None
        self._era = LegacySession
        return session

    async def _probe(self, hello: ClientHello, seconds: float | None) -> Session:
        try:
            session = await asyncio.wait_for(self._open(ModernSession, hello), seconds)
        except TimeoutError:
            raise UpstreamError("The upstream did not answer server/discover.", "timeout") from None
        self._era = ModernSession
        return session


def _is_about_access(error: UpstreamError) -> bool:
    return error.kind == "unreachable" or error.status in (401, 407, 429)


def _is_about_protocol(error: UpstreamError) -> bool:
    refused = error.status is not None and 400 <= error.status < 500 and error.status not in (403, 408)
    return not _is_about_access(error) and (refused or (error.rpc is not None and (error.status or 200) < 300))
