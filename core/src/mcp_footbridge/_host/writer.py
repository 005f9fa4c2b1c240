"""Writes to the host. Every outgoing message passes through here."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from .._protocol.errors import BridgeError
from .._protocol.messages import Json, build_reply, encode
from .._support import log
from .._support.background import BackgroundTasks
from .._support.flow import BACKLOG_BYTES, ITEM_BYTES, THREAD_BYTES, Backpressure
from .._support.masking import Masker, Secrets
from .._support.threads import run_in_thread


def error_reply(id: Any, error: BridgeError) -> Json:
    return build_reply(id, error=error.to_json())


class _Line(NamedTuple):
    """Holds one message, or the answers to a batch, until it is masked and written."""

    messages: list[Json]
    is_batch: bool
    size: int


class MessageWriter:
    """Masks each message and passes it to `write` as one line, without the line break.

    A large message is masked in a thread, and later ones wait behind it. Only an answer may overtake other answers.
    """

    def __init__(self, write: Callable[[bytes], object], secrets: Secrets, backpressure: Backpressure) -> None:
        self._write, self._secrets, self._backpressure = write, secrets, backpressure
        self._tasks = BackgroundTasks()
        self._waiting: deque[_Line] = deque()
        self._waiting_bytes = self._waiting_non_answers = 0

    def send(self, message: Json) -> None:
        data = self._encode(message)
        if self._waiting or self._masker(message).suspects(data):
            self._send([message], [data], is_batch=False)
        elif data:
            self._write(data)

    def send_batch(self, messages: list[Json]) -> None:
        if messages:
            self._send(messages, [self._encode(message) for message in messages], is_batch=True)

    async def finish(self, seconds: float) -> None:
        """Give the waiting messages a moment. An answer that is still not masked then becomes an error."""
        await self._tasks.wait(seconds)
        self._tasks.cancel()
        error = BridgeError("The bridge shut down before it could pass on the answer. The request may have run.")
        for line in self._waiting:
            if "method" not in line.messages[0]:
                answers = line.messages
                if line.size > THREAD_BYTES:
                    answers = [error_reply(answer["id"], error) for answer in answers]
                self._write_line(self._mask_all(answers), line.is_batch)

    def _send(self, messages: list[Json], parts: list[bytes], is_batch: bool) -> None:
        size, is_answer = sum(map(len, parts)), "method" not in messages[0]
        suspect = any(map(self._suspects, messages, parts))
        must_wait = self._waiting_non_answers if is_answer else self._waiting
        if not (must_wait or (suspect and size > THREAD_BYTES)):
            return self._write_line(self._mask_all(messages) if suspect else parts, is_batch)
        if not self._waiting:
            self._tasks.start(self._write_waiting())
        self._waiting.append(_Line(messages, is_batch, size))
        self._count(self._waiting[-1], 1)

    def _count(self, line: _Line, sign: int) -> None:
        self._waiting_bytes += sign * (line.size + ITEM_BYTES)
        self._waiting_non_answers += sign * ("method" in line.messages[0])
        in_progress = self._waiting[0].size if self._waiting else 0  # One large answer must not stop the others.
        self._backpressure.report(self, full=self._waiting_bytes - in_progress > BACKLOG_BYTES)

    async def _write_waiting(self) -> None:
        while self._waiting:
            line = self._waiting[0]
            if line.size > THREAD_BYTES:
                parts = await run_in_thread(self._mask_all, line.messages)
            else:
                parts = self._mask_all(line.messages)
            self._write_line(parts, line.is_batch)
            self._count(self._waiting.popleft(), -1)

    def _write_line(self, parts: list[bytes], is_batch: bool) -> None:
        if parts[0]:
            self._write(b"[%b]" % b",".join(parts) if is_batch else parts[0])

    def _masker(self, message: Json) -> Masker:
        return self._secrets.reports if "error" in message else self._secrets.answers

    def _suspects(self, message: Json, data: bytes) -> bool:
        return self._masker(message).suspects(data)

    def _mask_all(self, messages: list[Json]) -> list[bytes]:
        return [self._encode(message, masked=True) for message in messages]

    def _encode(self, message: Json, *, masked: bool = False) -> bytes:
        try:
            if not masked:
                return encode(message)
            own = {key: message[key] for key in ("jsonrpc", "id") if key in message}
            return encode({**self._masker(message).mask_all(message), **own})
        except (TypeError, ValueError, RecursionError) as error:
            problem = f"cannot be written as JSON: {self._secrets.excerpt(str(error))}."
        if "method" in message:
            log.warning("A message to the host was dropped. It %s", problem)
            return b""
        return encode(error_reply(message["id"], BridgeError(f"The request has run, but its answer {problem}")))
