"""A server that the bridge runs as a child, over stdio. The process is the session."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import shutil
import sys
from collections import deque
from pathlib import Path
from typing import cast

from .._api.plugin import Address
from .._protocol.errors import UpstreamError
from .._protocol.lines import LineSplitter
from .._protocol.messages import Oversized, envelope
from .base import PendingRequest, Transport, TransportOptions
from .process_tree import ProcessTree

log = logging.getLogger("mcp_footbridge.server")

LONGEST_LOG_LINE = 64 * 1024
LAST_OUTPUT_SECONDS = 0.1
EXIT_SECONDS, TERMINATE_SECONDS = 0.5, 0.3
_MESSAGE = re.compile(rb"(\xef\xbb\xbf)?[\s[]*\{")
_REPLY = re.compile(rb'\{\s*"(jsonrpc|id|result|error)"')
"""It may follow noise that lacks its newline, such as a progress bar."""
_QUOTING = re.compile(rb"[:=<>] ?$")


class StdioTransport(Transport, asyncio.SubprocessProtocol):
    name = "stdio"
    in_session = True

    def __init__(self, options: TransportOptions) -> None:
        super().__init__(options)
        self._tree = ProcessTree()
        self._process: asyncio.SubprocessTransport | None = None
        self._lines = {1: LineSplitter(options.max_bytes), 2: LineSplitter(LONGEST_LOG_LINE)}
        self._last_words: deque[str] = deque(maxlen=3)
        self._exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closing = False
        self._mourned = asyncio.Event()

    async def start(self, address: Address) -> None:
        name, *arguments = address.command
        env = self._tree.environment(address.env)
        name = os.path.expanduser(name)
        program = shutil.which(
            os.path.join(address.source.folder, name) if os.path.dirname(name) else name, path=env.get("PATH")
        )
        try:
            if program is None:
                hint = " Its arguments must be items of their own." if " " in name else ""
                raise OSError(f"{Path(name.split(' ')[0]).name} is not found, or is not executable.{hint}")
            loop = asyncio.get_running_loop()
            await loop.subprocess_exec(
                lambda: self, program, *arguments, env=env, start_new_session=sys.platform != "win32"
            )
        except (OSError, ValueError) as error:
            said = f"The server of {address.source} cannot be started: {error}"
            raise UpstreamError(said, "invalid", may_have_run=False) from None

    def begin(self, version: str) -> None:
        """This transport has no header for it."""

    def listen(self) -> None:
        """The pipe is open already."""

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        stdin = cast(asyncio.WriteTransport | None, self._process and self._process.get_pipe_transport(0))
        if self.ended or stdin is None or stdin.is_closing():
            raise UpstreamError("The server has exited.", "closed", may_have_run=False)
        if pending:
            pending.sent = True
        stdin.write(data + b"\n")

    async def close(self, *, notify_server: bool = True) -> None:
        if self._closing or self._process is None:
            return
        self._closing = True
        await super().close()
        try:
            self._tree.take_stock()
            if stdin := self._process.get_pipe_transport(0):
                stdin.close()
            await asyncio.wait([self._exited], timeout=EXIT_SECONDS)
            if not self._exited.done():
                self._tree.end(gently=True)
                await asyncio.wait([self._exited], timeout=TERMINATE_SECONDS)
        finally:
            self._tree.end()
            self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._tree.adopt(self._process.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        for line in self._lines[fd].feed(data):
            self._line(fd, line)

    def _line(self, fd: int, line: bytes) -> None:
        if fd == 1:
            line = self._noise_in(line)
        if not line.strip():
            return
        text = "(a line that is too long)" if isinstance(line, Oversized) else line.decode("utf-8", "replace")
        text = self.options.secrets.reports.text(text).rstrip()
        self._last_words.append(text)
        log.info("%s%s", "(skipped on stdout) " if fd == 1 else "", text[:LONGEST_LOG_LINE])

    def _noise_in(self, line: bytes) -> bytes:
        """Takes the message in a line, and returns the rest. A server's log may be JSON too, with an id or a method."""
        if b'"jsonrpc"' not in line and not isinstance(line, Oversized):
            return line
        if _MESSAGE.match(line):
            return b"" if self.receive(line) else line
        if (start := _REPLY.search(line, 0, LONGEST_LOG_LINE)) and not _QUOTING.search(noise := line[: start.start()]):
            reply = line[start.start() :]
            return noise if "method" not in envelope(reply) and self.receive(reply) else line
        return line

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self._lines:
            self._line(fd, self._lines[fd].flush())
        if fd != 2:
            self._gone()

    def process_exited(self) -> None:
        self._exited.set_result(None)
        self._gone()

    def _gone(self) -> None:
        if not self.ended:
            self.ended = "The server has exited"
            asyncio.get_running_loop().call_later(
                LAST_OUTPUT_SECONDS, self._mourn
            )  # the pipes may still hold an answer

    async def fate(self) -> str:
        """How it ended, with its last words."""
        self._gone()
        await self._mourned.wait()
        return str(self.ended)

    def _mourn(self) -> None:
        self._mourned.set()
        if self._closing or self._process is None:
            return
        status = self._process.get_returncode()
        words = self.options.secrets.excerpt(" ".join(self._last_words)).rstrip(".")
        fate = "closed its pipes" if status is None else f"exited with status {status}"
        self.end(f"The server {fate}" + (f". Its last words: {words}" if words else ""))
        self._tree.end()
        self.options.listener.stream_lost()
