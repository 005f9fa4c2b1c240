"""Starts a local server, and opens sessions with it."""

from dataclasses import replace
from pathlib import Path

from .._api.plugin import Address
from .._protocol.eras import ClientHello
from .._protocol.errors import UpstreamError
from .._transports.base import TransportOptions
from .._transports.stdio import StdioTransport
from .connector import Connector
from .session import Session


class StdioConnector(Connector):
    """Starts a local server. Both eras are tried on the same process, unless it dies of the first."""

    def __init__(self, options: TransportOptions, address: Address) -> None:
        super().__init__(options, Path(address.command[0]).name)
        self._address = address
        self._transport: StdioTransport | None = None

    async def connect(self, hello: ClientHello) -> Session:
        try:
            session = await self._negotiate(hello)
            self._transport = None
            return session
        except UpstreamError as error:
            # A server that has never worked is taken for a wrong command, and not for one that is down.
            if error.kind in ("broken", "closed") and self._transport and not self._era:
                raise UpstreamError(f"{await self._transport.exit_reason()}.", "invalid").advise(
                    "Check the command."
                ) from None
            raise
        finally:
            self._discard()

    def use_credentials(self, address: Address) -> None:
        self._address = replace(self._address, command=address.command, env=address.env)

    async def _open(self, era: type[Session], hello: ClientHello) -> Session:
        if self._transport is None or self._transport.ended:
            self._discard()
            self._transport = StdioTransport(self._options)
            await self._transport.start(self._address)
        session = era(self._transport, hello)
        await session.open()
        return session

    def _discard(self) -> None:
        if self._transport:
            self.tasks.start(self._transport.close())
        self._transport = None
