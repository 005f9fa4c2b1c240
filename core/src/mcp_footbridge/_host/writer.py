"""Writes to the host. Every outgoing message passes through here."""

from collections.abc import Callable
from typing import Any

from .._protocol.errors import BridgeError
from .._protocol.messages import Json, build_reply, encode
from .._support import log
from .._support.masking import Secrets


def error_reply(id: Any, error: BridgeError) -> Json:
    return build_reply(id, error=error.to_json())


class MessageWriter:
    """Masks each message and passes it to `write` as one line, without the line break."""

    def __init__(self, write: Callable[[bytes], object], secrets: Secrets) -> None:
        self._write, self._secrets = write, secrets

    def send(self, message: Json) -> None:
        data = self._encode(message)
        if data:
            self._write(data)

    def send_batch(self, messages: list[Json]) -> None:
        if messages:
            self._write(b"[%b]" % b",".join(map(self._encode, messages)))

    def _encode(self, message: Json) -> bytes:
        masker = self._secrets.reports if "error" in message else self._secrets.answers
        try:
            data = encode(message)
            if masker.suspects(data):
                own = {key: message[key] for key in ("jsonrpc", "id") if key in message}
                data = encode({**masker.mask_all(message), **own})
            return data
        except (TypeError, ValueError, RecursionError) as error:
            problem = f"cannot be written as JSON: {self._secrets.excerpt(str(error))}."
        if "method" in message:
            log.warning("A message to the host was dropped. It %s", problem)
            return b""
        return encode(error_reply(message["id"], BridgeError(f"The request has run, but its answer {problem}")))
