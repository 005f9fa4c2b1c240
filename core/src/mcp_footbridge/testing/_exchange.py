"""Lets a test inspect and answer the HTTP requests that reach the fake upstream."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from .._protocol.eras import MODERN
from .._protocol.exact_json import read_json, write_json
from .._protocol.messages import Json, build_reply, object_at


@dataclass
class Exchange:
    """Holds one HTTP request, with methods to answer it well or badly."""

    verb: str
    path: str
    headers: dict[str, str]
    """The names are in lower case."""
    body: bytes
    message: Json
    """This is the parsed body, or empty if the body is not a JSON object."""
    _writer: asyncio.StreamWriter = field(repr=False)
    _streaming: bool = False

    @classmethod
    async def _read(cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Self:
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        verb, path, _ = first.split(" ")
        return cls(verb, path, headers, body, read_json(body) if body.startswith(b"{") else {}, writer)

    @property
    def method(self) -> str | None:
        return self.message.get("method")

    @property
    def id(self) -> Any:
        return self.message.get("id")

    @property
    def params(self) -> Json:
        return object_at(self.message, "params")

    @property
    def closed(self) -> bool:
        """Tell whether the connection is gone."""
        return self._writer.is_closing()

    def respond(self, status: int, body: Any = b"", headers: Mapping[str, str] | None = None) -> None:
        """Send a whole response. A body that is not bytes is sent as JSON."""
        raw = isinstance(body, bytes)
        data = body if raw else write_json(body, ensure_ascii=True).encode()
        kind = "text/plain" if raw else "application/json"
        self._write(_head(status, {"Content-Type": kind, "Content-Length": str(len(data)), **(headers or {})}) + data)

    def reply(self, result: Json) -> None:
        """Answer the JSON-RPC request. If a stream is open, the answer is its last event."""
        if self.headers.get("mcp-protocol-version") == MODERN:
            result = {"resultType": "complete", **result}
        message = build_reply(self.id, result=result)
        if not self._streaming:
            return self.respond(200, message)
        self.event(message)
        self.end_stream()

    def fail(self, code: int, message: str, *, status: int = 200, **more: Any) -> None:
        """Answer the request with a JSON-RPC error."""
        self.respond(status, build_reply(self.id, error={"code": code, "message": message, **more}))

    def open_stream(self, headers: Mapping[str, str] | None = None) -> None:
        self._streaming = True
        fields = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", **(headers or {})}
        self._write(_head(200, fields))

    def event(self, message: Json) -> None:
        self.chunk(b"data: %b\n\n" % write_json({"jsonrpc": "2.0", **message}, ensure_ascii=True).encode())

    def chunk(self, data: bytes) -> None:
        self._write(b"%x\r\n%b\r\n" % (len(data), data))

    def end_stream(self) -> None:
        self.chunk(b"")

    def drop(self) -> None:
        """Break the connection."""
        self._writer.transport.abort()

    def _write(self, data: bytes) -> None:
        if not self.closed:
            self._writer.write(data)


def _head(status: int, headers: Mapping[str, str]) -> bytes:
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} -\r\n{fields}\r\n".encode()
