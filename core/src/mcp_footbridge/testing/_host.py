"""A host that speaks raw JSON-RPC lines to a bridge, in this process or as a child."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any
from unittest import mock

from .._api.plugin import Plugin
from .._api.settings import PREFIX
from .._bridge.bridge import Bridge
from .._config.loader import load_config
from .._config.registry import Registry
from .._host.connection import HostConnection
from .._protocol import eras
from .._protocol.messages import Json, build_message
from .._support.masking import Secrets
from ._upstream import FakeUpstream

_INFO = {"name": "test-host", "version": "1"}


class RpcError(Exception):
    """The bridge answered with a JSON-RPC error."""

    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.error = error


def text_of(result: Json) -> str:
    """The text blocks of a tool's result, joined."""
    return "".join(block["text"] for block in result["content"] if block["type"] == "text")


class Host:
    process: asyncio.subprocess.Process
    """The bridge, if it was spawned."""

    def __init__(self, write: Callable[[bytes], None], protocol: str) -> None:
        self.write, self.protocol = write, protocol
        self.capabilities: Json = {"elicitation": {}, "roots": {}, "sampling": {}}
        self.answers: dict[str, Json] = {"elicitation/create": {"action": "accept"}, "roots/list": {"roots": []}}
        """How the bridge's requests are answered, by method. Any other stays unanswered."""
        self.requests: list[Json] = []
        self.notifications: list[Json] = []
        self.unasked: list[Json] = []
        """Replies that nothing waited for."""
        self.stdout, self.stderr = bytearray(), bytearray()
        self.patience: float = 30
        self._ids = itertools.count(1)
        self._waiting: dict[str, asyncio.Future[Json]] = {}

    def expect(self, id: Any) -> asyncio.Future[Json]:
        """The reply to a request that the test writes itself."""
        future = self._waiting[repr(id)] = asyncio.get_running_loop().create_future()
        return future

    def send(self, method: str, params: Json | None = None, id: Any = None) -> asyncio.Future[Json]:
        """Send a request now. The future holds the whole reply."""
        id = next(self._ids) if id is None else id
        if self.protocol == eras.MODERN:
            envelope = {
                eras.PROTOCOL_VERSION: self.protocol,
                eras.CAPABILITIES: self.capabilities,
                eras.CLIENT_INFO: _INFO,
            }
            params = eras.with_meta(params, envelope)
        reply = self.expect(id)
        self._send(build_message(method, params, id=id))
        return reply

    def notify(self, method: str, params: Json | None = None) -> None:
        self._send(build_message(method, params))

    async def request(self, method: str, params: Json | None = None) -> Json:
        """The result of a request, after any rounds of questions. Raises `RpcError`."""
        reply = await asyncio.wait_for(self.send(method, params), self.patience)
        if "error" in reply:
            raise RpcError(reply["error"])
        if (result := dict(reply["result"])).get("resultType") != "input_required":
            return result
        self.requests += result["inputRequests"].values()
        answers = {key: self.answers[question["method"]] for key, question in result["inputRequests"].items()}
        return await self.request(
            method, {**(params or {}), "inputResponses": answers, "requestState": result["requestState"]}
        )

    async def handshake(self) -> Json:
        if self.protocol == eras.MODERN:
            return await self.request("server/discover")
        params = {"protocolVersion": self.protocol, "capabilities": self.capabilities, "clientInfo": _INFO}
        greeting = await self.request("initialize", params)
        self.notify("notifications/initialized")
        return greeting

    async def tools(self) -> dict[str, Json]:
        """What the model would see, by name."""
        return {tool["name"]: tool for tool in (await self.request("tools/list"))["tools"]}

    async def call(self, name: str, /, **arguments: Any) -> Json:
        return await self.request("tools/call", {"name": name, "arguments": arguments})

    def _send(self, message: Json) -> None:
        self.write(json.dumps(message).encode() + b"\n")

    def _receive(self, line: bytes) -> None:
        self.stdout += line
        value = json.loads(line)
        for message in value if isinstance(value, list) else [value]:
            if "method" not in message:
                if (future := self._waiting.pop(repr(message["id"]), None)) is None:
                    self.unasked.append(message)
                elif not future.done():
                    future.set_result(message)
            elif "id" not in message:
                self.notifications.append(message)
            else:
                self.requests.append(message)
                if message["method"] in self.answers:
                    self._send({"jsonrpc": "2.0", "id": message["id"], "result": self.answers[message["method"]]})


def _environment(env: Mapping[str, str] | None) -> dict[str, str]:
    """The developer's own settings and proxies stay out of a test."""
    kept = (name for name in os.environ if not name.upper().startswith(PREFIX) and not name.upper().endswith("_PROXY"))
    return {**{name: os.environ[name] for name in kept}, **(env or {})}


@contextlib.asynccontextmanager
async def connect(
    upstream: FakeUpstream | None,
    plugins: Mapping[str, type[Plugin]] | None = None,
    settings: Json | None = None,
    *,
    env: Mapping[str, str] | None = None,
    protocol: str = "2025-11-25",
) -> AsyncIterator[Host]:
    """A host that has shaken hands with a bridge in this process, which runs exactly `plugins`.

    `settings` stands for the settings file, and `env` is added to the environment while the bridge starts.
    Bad settings raise `SettingsError`. The log goes to `logging`, unmasked.
    """
    written = {
        "plugins": list(plugins or {}),
        **({"upstream_url": upstream.url} if upstream else {}),
        **(settings or {}),
    }
    loop = asyncio.get_running_loop()
    host = Host(lambda line: connection.receive(line.rstrip(b"\n")), protocol)
    with mock.patch.dict(os.environ, _environment(env), clear=True):
        bridge = Bridge(load_config(Registry(plugins), {}, written), Secrets())
        connection = HostConnection(bridge, lambda line: loop.call_soon(host._receive, line + b"\n"))
        await bridge.start()
    try:
        await host.handshake()
        yield host
    finally:
        await connection.finish(0)
        await bridge.stop()


@contextlib.asynccontextmanager
async def spawn(
    *arguments: str,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    protocol: str = "2025-11-25",
    command: Sequence[str] = (sys.executable, "-m", "mcp_footbridge"),
) -> AsyncIterator[Host]:
    """A host that has started `mcp-footbridge` with these arguments, and has yet to call `handshake`."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command,
        *arguments,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=_environment(env),
        cwd=cwd,
        limit=1 << 30,
    )
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin and stdout and stderr
    host = Host(stdin.write, protocol)
    host.process = process

    async def read_stderr() -> None:
        while data := await stderr.read(65536):
            host.stderr += data

    async def read_stdout() -> None:
        async for line in stdout:
            host._receive(line)
        await process.wait()
        await asyncio.wait([log], timeout=1)
        for future in host._waiting.values():
            if not future.done():
                future.set_exception(ConnectionError(f"The bridge exited: {host.stderr.decode(errors='replace')}"))
                future.exception()

    log, replies = asyncio.create_task(read_stderr()), asyncio.create_task(read_stdout())
    try:
        yield host
    finally:
        stdin.close()
        try:
            await asyncio.wait_for(replies, 10)
        finally:
            log.cancel()
            with contextlib.suppress(ProcessLookupError):
                process.kill()
