"""Provides an upstream for tests, which speaks Streamable HTTP on loopback."""

import asyncio
import inspect
import ssl
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from .._protocol import eras
from .._protocol.exact_json import write_json
from .._protocol.messages import Json, build_message, build_reply, object_at
from .._support.background import BackgroundTasks
from ._exchange import Exchange

_INFO = {"name": "fake-upstream", "version": "1"}
_EMPTY_RESULTS: dict[str, Json] = {
    "ping": {},
    "logging/setLevel": {},
    "prompts/list": {"prompts": []},
    "resources/list": {"resources": []},
    "resources/subscribe": {},
    "resources/unsubscribe": {},
}


@dataclass
class _Script:
    target: str
    handler: Callable[[Exchange], Any]
    times: float


async def _resolve(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class FakeUpstream:
    """Plays an MCP server whose answers a test can script, and records every request."""

    def __init__(self, *, protocol: str = "2025-11-25", tls: ssl.SSLContext | None = None) -> None:
        self.protocol = protocol
        """This is the latest version that it speaks. With 2026-07-28 it speaks no other."""
        self.tools: list[Json] = []
        self.page_size = 1000
        self.capabilities: Json = {
            "tools": {"listChanged": True},
            "resources": {"subscribe": True},
            "prompts": {},
            "logging": {},
        }
        self.exchanges: list[Exchange] = []
        """This records every HTTP request."""
        self.calls: list[tuple[str, Json]] = []
        """This records the name and arguments of every call in a live session."""
        self.sessions: set[str] = set()
        self.streams: list[Exchange] = []
        """These are the open streams for notifications."""
        self.answers: asyncio.Queue[Json] = asyncio.Queue()
        """This collects the replies to this server's own requests."""
        self.refuse_session: Callable[[Exchange], Any] = lambda exchange: exchange.respond(404, b"Session not found")
        self._tls, self._port = tls, 0
        self._functions: dict[str, Any] = {}
        self._scripts: list[_Script] = []
        self._tasks = BackgroundTasks()
        self._writers: set[asyncio.StreamWriter] = set()

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._port}/mcp"

    def add_tool(self, name: str, answer: Any = "done", *, read_only: bool | None = None, **definition: Any) -> None:
        """`answer` is a text, a whole result, or a function (sync or async) from the arguments to either."""
        annotations = {} if read_only is None else {"annotations": {"readOnlyHint": read_only}}
        self.tools.append({"name": name, "inputSchema": {"type": "object"}, **annotations, **definition})
        self._functions[name] = answer

    def script(self, target: str, handler: Callable[[Exchange], Any], *, times: int | None = None) -> None:
        """Let `handler` (sync or async) answer in the server's place, the next few `times` or always.

        `target` is a tool's name or a JSON-RPC method, in a live session; or an HTTP verb, whatever the session.
        """
        self._scripts.insert(0, _Script(target, handler, float("inf") if times is None else times))

    def seen(self, method: str) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if method in (exchange.method, exchange.verb)]

    def notify(self, method: str, params: Json | None = None) -> None:
        for stream in self.streams:
            tagged = params if stream.id is None else eras.with_meta(params, {eras.SUBSCRIPTION: stream.id})
            stream.event(build_message(method, tagged))

    def expire(self) -> None:
        """Forget every session, as an idle time-out does."""
        self.sessions.clear()
        while self.streams:
            self.streams.pop().end_stream()

    async def start(self) -> None:
        """Start listening. After `stop`, the same port is used again."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", self._port, backlog=1024, ssl=self._tls)
        self._port = self._server.sockets[0].getsockname()[1]

    async def stop(self) -> None:
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()
        self.streams.clear()
        self.sessions.clear()
        self._tasks.cancel()
        await self._tasks.wait(1)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        self._tasks.start(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                exchange = await Exchange._read(reader, writer)
                self.exchanges.append(exchange)
                if not await self._try_script(exchange.verb, exchange):
                    await self.serve(exchange)
        except (asyncio.IncompleteReadError, OSError):
            pass
        finally:
            self._writers.discard(writer)
            writer.close()

    async def _try_script(self, target: str | None, exchange: Exchange) -> bool:
        script = next((script for script in self._scripts if script.target == target and script.times), None)
        if script:
            script.times -= 1
            await _resolve(script.handler(exchange))
        return script is not None

    async def serve(self, exchange: Exchange) -> None:
        """Answer as the server does by itself. A script for an HTTP verb may fall back on this."""
        session = exchange.headers.get("mcp-session-id")
        if self.protocol == eras.MODERN:
            await self._serve_modern(exchange)
        elif exchange.method == "initialize":
            if not await self._try_script("initialize", exchange):
                self._initialize(exchange)
        elif session is None:
            exchange.respond(400, b"A session id is required")
        elif session not in self.sessions:
            self.refuse_session(exchange)
        elif exchange.verb == "DELETE":
            self.sessions.remove(session)
            exchange.respond(200)
        elif exchange.verb == "GET":
            exchange.open_stream()
            self.streams.append(exchange)
        elif exchange.method is None or exchange.id is None:
            if exchange.method is None:
                self.answers.put_nowait(exchange.message)
            exchange.respond(202)
        else:
            await self._dispatch(exchange)

    async def _serve_modern(self, exchange: Exchange) -> None:
        if exchange.verb != "POST" or exchange.id is None:
            exchange.respond(202 if exchange.verb == "POST" else 405)
        elif object_at(exchange.params, "_meta").get(eras.PROTOCOL_VERSION) != eras.MODERN:
            data = {"supported": [eras.MODERN]}
            exchange.fail(eras.UNSUPPORTED_VERSION, "Unsupported protocol version", status=400, data=data)
        elif exchange.headers.get("mcp-method") != exchange.method:
            exchange.fail(eras.HEADER_MISMATCH, "Header mismatch", status=400)
        else:
            await self._dispatch(exchange)

    def _answer_modern(self, exchange: Exchange) -> None:
        if exchange.method == "server/discover":
            about = {"supportedVersions": [eras.MODERN], "capabilities": self.capabilities}
            exchange.reply({**about, "_meta": {eras.SERVER_INFO: _INFO}})
        elif exchange.method == "subscriptions/listen":
            exchange.open_stream()
            granted = {"notifications": exchange.params["notifications"], "_meta": {eras.SUBSCRIPTION: exchange.id}}
            exchange.event(build_message("notifications/subscriptions/acknowledged", granted))
            self.streams.append(exchange)
        else:
            exchange.fail(-32601, "Method not found", status=404)

    def _initialize(self, exchange: Exchange) -> None:
        session = uuid.uuid4().hex
        self.sessions.add(session)
        greeting = {
            "protocolVersion": min(exchange.params["protocolVersion"], self.protocol),
            "capabilities": self.capabilities,
            "serverInfo": _INFO,
        }
        exchange.respond(200, build_reply(exchange.id, result=greeting), {"Mcp-Session-Id": session})

    async def _dispatch(self, exchange: Exchange) -> None:
        if exchange.method == "tools/call":
            self.calls.append((exchange.params["name"], exchange.params.get("arguments") or {}))
        if await self._try_script(exchange.method, exchange):
            return
        if exchange.method == "tools/call":
            await self._call(exchange, *self.calls[-1])
        elif exchange.method == "tools/list":
            start = int(exchange.params.get("cursor", 0))
            end = start + self.page_size
            cursor = {"nextCursor": str(end)} if end < len(self.tools) else {}
            exchange.reply({"tools": self.tools[start:end], **cursor})
        elif self.protocol == eras.MODERN and exchange.method not in eras.LIST_KEYS:
            self._answer_modern(exchange)
        elif exchange.method in _EMPTY_RESULTS:
            exchange.reply(_EMPTY_RESULTS[exchange.method])
        else:
            exchange.fail(-32601, "Method not found")

    async def _call(self, exchange: Exchange, name: str, arguments: Json) -> None:
        if await self._try_script(name, exchange):
            return None
        if name not in self._functions:
            return exchange.fail(-32602, f"Unknown tool: {name}")
        answer = self._functions[name]
        answer = await _resolve(answer(**arguments)) if callable(answer) else answer
        if not (isinstance(answer, dict) and "content" in answer):
            text = answer if isinstance(answer, str) else write_json(answer, ensure_ascii=True)
            answer = {"content": [{"type": "text", "text": text}]}
        exchange.reply(answer)
