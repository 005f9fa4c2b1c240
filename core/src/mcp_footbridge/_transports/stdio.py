"""Implements the stdio transport, for a server that the bridge runs as a child process."""

import asyncio
import errno
import logging
import os
import re
import secrets
import sys
import time
from collections import deque
from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

from .._api.plugin import Address
from .._protocol.eras import takes_no_arguments
from .._protocol.errors import BridgeError, Kind, UpstreamError
from .._protocol.lines import LineSplitter
from .._protocol.messages import Oversized, envelope
from .._support.flow import BACKLOG_BYTES
from .base import Transport, TransportOptions
from .pending import PendingRequest
from .process_tree import EXIT_SECONDS, MARK, ProcessTree, supervisor
from .windows_batch import is_batch_file, through_cmd

log = logging.getLogger("mcp_footbridge.server")

LONGEST_LOG_LINE = 64 * 1024
LAST_OUTPUT_SECONDS = 0.1
KEPT_LINES, QUOTED_LINES = 40, 3
"""More lines are kept than quoted, since a stack trace often follows the line that names a missing variable."""
SEARCH_SECONDS = 0.1
"""The end of a server's input waits no longer than this for its processes to be found."""
_CREATE_SUSPENDED = 0x4  # The supervisor lets the process run once it is in its job.
_SPAWN_OPTIONS: dict[str, Any] = (
    {"creationflags": _CREATE_SUSPENDED} if sys.platform == "win32" else {"start_new_session": True}
)
_MESSAGE = re.compile(rb"(\xef\xbb\xbf)?[\s[]*\{")
_REPLY = re.compile(rb'\{\s*"(jsonrpc|id|result|error)"')
"""This finds a reply after noise that lacks its newline, such as a progress bar."""
_QUOTING = re.compile(rb"[:=<>] ?$")


def _withheld_variables(output: str, given: Collection[str]) -> list[str]:
    """Return the variables that a server's output names, and that the bridge has but has not `given` to it."""
    words = dict.fromkeys(re.findall(r"[A-Za-z_][A-Za-z0-9_]{2,}", output))
    # A plain lower-case word is prose, even if a variable has that name.
    return [word for word in words if (word.isupper() or "_" in word) and word not in given and word in os.environ]


class StdioTransport(Transport, asyncio.SubprocessProtocol):
    """Owns the child process, which is the session, and tells its messages from its log."""

    name = "stdio"
    in_session = True
    _tree: ProcessTree

    def __init__(self, options: TransportOptions) -> None:
        super().__init__(options)
        self._mark = secrets.token_hex(8)
        self._input_ended_at: float | None = None
        self._process: asyncio.SubprocessTransport | None = None
        self._lines = {1: LineSplitter(options.max_bytes), 2: LineSplitter(LONGEST_LOG_LINE)}
        self._last_output: deque[str] = deque(maxlen=KEPT_LINES)
        self._given_variables: set[str] = set()
        self._exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closing = False
        self._exit_reported = asyncio.Event()
        self._writable, self._write_order = asyncio.Event(), asyncio.Lock()
        self._writable.set()
        self._reading = True
        self._has_seen_calls = False

    async def start(self, address: Address) -> None:
        name = address.command[0]
        program, arguments, cwd, env = address.launch()
        env[MARK] = self._mark
        self._given_variables = set(env)
        try:
            if cwd and not os.path.isdir(cwd):
                raise OSError(f"its working folder {cwd} does not exist.")
            if program is None:
                hint = " Its arguments must be items of their own." if " " in name else ""
                raise OSError(f"{Path(name.split(' ')[0]).name} is not found, or is not executable.{hint}")
            if sys.platform == "win32" and is_batch_file(program):
                (program, *arguments), variables = through_cmd(program, arguments)
                env |= variables
            loop = asyncio.get_running_loop()
            await loop.subprocess_exec(lambda: self, program, *arguments, env=env, cwd=cwd, **_SPAWN_OPTIONS)
        except (OSError, ValueError) as error:
            text = f"The server of {address.source} cannot be started: {error}"
            kind: Kind = "unreachable" if getattr(error, "errno", 0) in (errno.EMFILE, errno.ENFILE) else "invalid"
            failure = UpstreamError(text, kind, may_have_run=False)
            raise (failure if program else failure.advise("Install the program, or give its full path.")) from None

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        async with self._write_order:
            await self._writable.wait()
            stdin = cast(asyncio.WriteTransport | None, self._process and self._process.get_pipe_transport(0))
            if self._input_ended_at and not self._closing:
                raise BridgeError("The bridge is shutting down. Nothing was sent.")
            if self.ended or stdin is None or stdin.is_closing():
                raise UpstreamError("The server has exited.", "closed", may_have_run=False)
            if pending:
                if pending.future.done():  # It was given up while it waited.
                    return
                pending.sent = True
                self._has_seen_calls = self._has_seen_calls or not takes_no_arguments(pending.method)
            stdin.write(data + b"\n")

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def _update_reading(self) -> None:
        """Read stdout only while its messages can be passed on. What a server left at its exit is always read."""
        wanted = bool(self.ended) or not (self.options.backpressure.active or self._inbox.backlogs)
        stdout = cast(asyncio.ReadTransport | None, self._process and self._process.get_pipe_transport(1))
        if wanted != self._reading and stdout and not stdout.is_closing():
            self._reading = wanted
            (stdout.resume_reading if wanted else stdout.pause_reading)()
            if not wanted:
                self.tasks.start(self._resume_reading())

    async def _resume_reading(self) -> None:
        await self.ready()
        self._update_reading()

    async def end_input(self) -> None:
        if not any(pending.method == "tools/list" for pending in self._pending.values()):  # A call may wait for it.
            await self._close_stdin()

    async def _close_stdin(self) -> float:
        """Close the server's input, and return the time at which that was first done."""
        if self._input_ended_at is None:
            # Once the server has exited, its children have another parent.
            await asyncio.wait([supervisor.search()], timeout=SEARCH_SECONDS)
            self._input_ended_at = time.monotonic()
            if self._process and (stdin := self._process.get_pipe_transport(0)):
                stdin.close()
        return self._input_ended_at

    async def close(self, *, notify_server: bool = True) -> None:
        if self._closing or self._process is None:
            return
        self._closing = True
        await super().close()
        self._writable.set()
        self._update_reading()
        try:
            deadline = await self._close_stdin() + EXIT_SECONDS
            await asyncio.wait([self._exited], timeout=max(0, deadline - time.monotonic()))
            await supervisor.terminate(self._tree)
        finally:
            supervisor.kill(self._tree)
            self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._tree = supervisor.adopt(self._process.get_pid(), self._mark)
        cast(asyncio.WriteTransport, self._process.get_pipe_transport(0)).set_write_buffer_limits(BACKLOG_BYTES)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        for line in self._lines[fd].feed(data):
            self._handle_line(fd, line)
        self._update_reading()

    def _handle_line(self, fd: int, line: bytes) -> None:
        if fd == 1:
            line = self._extract_message(line)
        if not line.strip():
            return
        too_long = isinstance(line, Oversized) or len(line) > LONGEST_LOG_LINE
        text = "(a line that is too long)" if too_long else line.decode("utf-8", "replace")
        text = self.options.secrets.reports.text(text).rstrip()
        self._last_output.append(text)
        if not self._has_seen_calls:
            self.options.listener.tell_health("output", text)
        log.info("%s%s", "(skipped on stdout) " if fd == 1 else "", text)

    def _extract_message(self, line: bytes) -> bytes:
        """Receive the message in a line and return the rest. A server's log may be JSON too, with an id or a method."""
        if b'"jsonrpc"' not in line and not isinstance(line, Oversized):
            return line
        if _MESSAGE.match(line):
            return b"" if self.receive(line) else line
        match = _REPLY.search(line, 0, LONGEST_LOG_LINE)
        if not match:
            return line
        noise, reply = line[: match.start()], line[match.start() :]
        is_reply = not _QUOTING.search(noise) and "method" not in envelope(reply)
        return noise if is_reply and self.receive(reply) else line

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self._lines:
            self._handle_line(fd, self._lines[fd].flush())
        if fd == 1 or (fd == 0 and self._input_ended_at is None):  # A server may answer after the end of its input.
            self._mark_ended()

    def process_exited(self) -> None:
        self._exited.set_result(None)
        self._mark_ended()

    def _mark_ended(self) -> None:
        if not self.ended:
            self.ended = "The server has exited"
            self._writable.set()
            self._update_reading()
            # The pipes may still hold an answer, so the requests in flight do not fail at once.
            asyncio.get_running_loop().call_later(LAST_OUTPUT_SECONDS, self._report_exit)

    async def exit_reason(self) -> str:
        """Return how the server ended, with its last output."""
        self._mark_ended()
        await self._exit_reported.wait()
        return str(self.ended)

    def _report_exit(self) -> None:
        if self._inbox.backlogs and not self._closing:  # An answer is still being masked.
            asyncio.get_running_loop().call_later(LAST_OUTPUT_SECONDS, self._report_exit)
            return
        self._exit_reported.set()
        if self._closing or self._process is None:
            return
        if self._input_ended_at:  # No error may have the server started again.
            for pending in self._pending.values():
                error = BridgeError("The server exited without an answer, as the bridge is shutting down.")
                error.may_have_run = pending.sent
                pending.fail(error)
            return
        status = self._process.get_returncode()
        output = self.options.secrets.excerpt(" ".join(list(self._last_output)[-QUOTED_LINES:])).rstrip(".")
        outcome = "closed its pipes" if status is None else f"exited with status {status}"
        self.options.listener.tell_health("note", f"The server {outcome}.")
        self.end(f"The server {outcome}" + (f". Its last words: {output}" if output else "") + self._variable_hint())
        self._tree.send_signal(gently=False)  # A successor may need what its children hold.
        self.tasks.start(self._kill_daemons())
        self.options.listener.stream_lost()

    async def _kill_daemons(self) -> None:
        await supervisor.search()
        supervisor.kill(self._tree)

    def _variable_hint(self) -> str:
        """Return advice if the server's last output names a variable that the bridge has kept from it."""
        names = _withheld_variables(" ".join(self._last_output), self._given_variables)[-3:]
        if not names:
            return ""
        lines = " and ".join(f'secrets_env.env.{name} = "${{{name}}}"' for name in names)
        return (
            f". Its output names {', '.join(names)}, which the bridge has but does not pass on by itself. "
            f"If the server needs that, write {lines} next to its command in the settings file"
        )
