"""Connects a test to a bridge, which runs in this process or as a child."""

import asyncio
import contextlib
import itertools
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any
from unittest import mock

from .._api.call import CONFIRMATION_FIELD, CONFIRMATION_FORM
from .._api.plugin import Plugin
from .._api.settings import PREFIX
from .._bridge.bridge import Bridge
from .._config.loader import load_config
from .._config.registry import Registry
from .._host.connection import HostConnection
from .._protocol import eras
from .._protocol.exact_json import read_json, write_json
from .._protocol.messages import Json, build_message, build_reply, object_at
from .._support.masking import Secrets
from ._upstream import FakeUpstream

_INFO = {"name": "test-host", "version": "1"}


class RpcError(Exception):
    """The bridge answered with a JSON-RPC error."""

    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.error = error


def text_of(result: Json) -> str:
    """Join the text blocks of a tool's result."""
    return "".join(block["text"] for block in result["content"] if block["type"] == "text")


class Host:
    """Plays the MCP host in raw JSON-RPC lines, and records all that the bridge sends."""

    process: asyncio.subprocess.Process
    """This is the bridge's process, if it was spawned."""

    def __init__(self, write: Callable[[bytes], None], protocol: str) -> None:
        self.write, self.protocol = write, protocol
        self.capabilities: Json = {"elicitation": {}, "roots": {}, "sampling": {}}
        self.answers: dict[str, Json] = {"elicitation/create": {"action": "accept"}, "roots/list": {"roots": []}}
        """These answer the bridge's requests, by method. Any other request stays unanswered."""
        self.attended = True
        """Whether a person is there, who ticks the box of a confirmation that `answers` accepts and leaves open."""
        self.requests: list[Json] = []
        self.notifications: list[Json] = []
        self.unasked: list[Json] = []
        """These are the replies that nothing waited for."""
        self.stdout, self.stderr = bytearray(), bytearray()
        self.patience: float = 30
        self._ids = itertools.count(1)
        self._waiting: dict[str, asyncio.Future[Json]] = {}

    def expect(self, id: Any) -> asyncio.Future[Json]:
        """Return a future for the reply to a request that the test writes itself."""
        future = self._waiting[repr(id)] = asyncio.get_running_loop().create_future()
        return future

    def send(self, method: str, params: Json | None = None, id: Any = None) -> asyncio.Future[Json]:
        """Send a request now. The future holds the whole reply."""
        id = next(self._ids) if id is None else id
        if self.protocol == eras.MODERN:
            client = {eras.CAPABILITIES: self.capabilities, eras.CLIENT_INFO: _INFO}
            params = eras.with_meta(params, {eras.PROTOCOL_VERSION: self.protocol, **client})
        reply = self.expect(id)
        self._send(build_message(method, params, id=id))
        return reply

    def notify(self, method: str, params: Json | None = None) -> None:
        self._send(build_message(method, params))

    async def request(self, method: str, params: Json | None = None) -> Json:
        """Return the result of a request, after any rounds of questions, or raise `RpcError`."""
        reply = await asyncio.wait_for(self.send(method, params), self.patience)
        if "error" in reply:
            raise RpcError(reply["error"])
        result = dict(reply["result"])
        if result.get("resultType") != "input_required":
            return result
        self.requests += result["inputRequests"].values()
        answers = {key: self._answer(question) for key, question in result["inputRequests"].items()}
        next_round = {**(params or {}), "inputResponses": answers, "requestState": result["requestState"]}
        return await self.request(method, next_round)

    async def handshake(self) -> Json:
        if self.protocol == eras.MODERN:
            return await self.request("server/discover")
        params = {"protocolVersion": self.protocol, "capabilities": self.capabilities, "clientInfo": _INFO}
        greeting = await self.request("initialize", params)
        self.notify("notifications/initialized")
        return greeting

    async def tools(self) -> dict[str, Json]:
        """Return the tools that the model would see, by name."""
        return {tool["name"]: tool for tool in (await self.request("tools/list"))["tools"]}

    async def call(self, name: str, /, **arguments: Any) -> Json:
        return await self.request("tools/call", {"name": name, "arguments": arguments})

    def _answer(self, question: Json) -> Json:
        answer = self.answers[question["method"]]
        is_confirmation = object_at(question, "params").get("requestedSchema") == CONFIRMATION_FORM
        if self.attended and is_confirmation and answer.get("action") == "accept":
            return {**answer, "content": {CONFIRMATION_FIELD: True, **object_at(answer, "content")}}
        return answer

    def _send(self, message: Json) -> None:
        self.write(write_json(message, ensure_ascii=True).encode() + b"\n")

    def _receive(self, line: bytes) -> None:
        self.stdout += line
        value = read_json(line)
        for message in value if isinstance(value, list) else [value]:
            if "method" not in message:
                future = self._waiting.pop(repr(message["id"]), None)
                if future is None:
                    self.unasked.append(message)
                elif not future.done():
                    future.set_result(message)
            elif "id" not in message:
                self.notifications.append(message)
            else:
                self.requests.append(message)
                if message["method"] in self.answers:
                    self._send(build_reply(message["id"], result=self._answer(message)))


def _environment(env: Mapping[str, str] | None) -> dict[str, str]:
    """Return the environment for a test, without the developer's own settings and proxies."""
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
    """Yield a host that has made its handshake with a bridge in this process, which runs exactly `plugins`.

    `settings` stands for the settings file, and `env` is added to the environment while the bridge starts.
    Bad settings raise `SettingsError`. The log goes to `logging`, unmasked.
    """
    url = {"upstream_url": upstream.url} if upstream else {}
    written = {"plugins": list(plugins or {}), **url, **(settings or {})}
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
    """Yield a host that has started `mcp-footbridge` with these arguments, and has yet to call `handshake`."""
    pipes: Json = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    environment = _environment(env)
    process = await asyncio.create_subprocess_exec(*command, *arguments, env=environment, cwd=cwd, limit=2**30, **pipes)
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin and stdout and stderr
    host = Host(stdin.write, protocol)
    host.process = process

    async def read_stderr() -> None:
        while not stderr.at_eof():
            data = await stderr.read(65536)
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
