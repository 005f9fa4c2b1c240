"""The innermost layer: requests to one server, and what it sends unasked."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from .._api.call import Call, HostRequest
from .._api.catalogue import Catalogue, is_read_only
from .._api.health import HealthKind
from .._api.plugin import Address
from .._config.loader import CoreSettings
from .._config.upstreams import UpstreamConfig
from .._layers.handler import Handler
from .._layers.hooks import Hook
from .._layers.shared import SharedState
from .._protocol import eras
from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json
from .._transports.base import TransportOptions
from .._transports.clock import Clocks
from . import events as on
from . import input_rounds, waiting
from .account import Account
from .connectors import connector_for
from .description import Description
from .driver import Driver
from .health import UpstreamHealth
from .ids import IdMap
from .memory import ServerMemory
from .recovery import Recovery
from .roots import RootsRelay
from .sender import Sender
from .session import Session, UpstreamRequest
from .session_manager import SessionManager
from .snapshots import Snapshots
from .state import Phase, Tools


class Upstream:
    """Owns one server's sessions and tools. It is the `Backend` of that server's chain, and its `Listener`."""

    configured_name: str | None
    sessions: SessionManager
    description: Description
    driver: Driver
    complete = True

    def __init__(self, shared: SharedState, settings: CoreSettings, config: UpstreamConfig, *, is_sole: bool) -> None:
        self._is_sole = is_sole
        self.shared, self._settings, self.name, self._address = shared, settings, config.name, config.address
        self.configured_name = config.configured_name or config.name
        self._timeout = config.request_timeout or settings.request_timeout
        self._start_timeout = config.start_timeout or settings.start_timeout
        self.on_update: Callable[[Json], None] | None = None
        """If it is set, it gets the notifications of changed resources in the host's place."""
        self._ids = IdMap(config.name, settings.upstreams)
        self._health = UpstreamHealth(shared.health, self.configured_name, speaks_mcp=config.address.speaks_mcp)

    async def start(self, hooks: Mapping[str, list[Hook]]) -> None:
        address = replace(self._address, ca_file=self._settings.ca_file)
        for hook in reversed(hooks["on_address"]):
            address = await hook(address=address) or address
        self._address, secrets = address, self.shared.secrets
        slots = {} if address.command else self.shared.connections.add_upstream()
        max_bytes, timeout = self._settings.max_message_bytes, self._timeout
        start_timeout = max(timeout, self._start_timeout) if address.command else timeout
        backpressure = self.shared.backpressure
        options = TransportOptions(
            self, secrets, max_bytes, timeout, backpressure, Clocks(backpressure), slots, start_timeout
        )
        self.sessions = SessionManager(
            connector_for(address, options, hooks), secrets, partial(self._renewed_address, hooks["on_connect"])
        )
        self.description = Description(
            self.shared,
            self.sessions,
            Snapshots(address, hooks, self.shared.tasks),
            self._run,
            name=self.name,
            is_sole=self._is_sole,
            is_local=self.is_local(),
            max_bytes=max_bytes,
        )
        self.driver = self.description.driver
        self._roots = RootsRelay(self.shared, self.driver)
        self._memory = ServerMemory(self.driver, self.sessions, self.configured_name or "") if address.command else None
        self._sender = Sender(
            self.shared,
            self.description,
            self.driver,
            self._ids,
            self._roots,
            self._memory,
            self._health,
            self._start_timeout,
        )
        self._recovery = Recovery(self.shared, self.description, hooks["on_upstream_error"], self._sender.attempt)

    async def _renewed_address(self, hooks: list[Hook]) -> Address | None:
        before = self._address
        for hook in reversed(hooks):
            renewed = await hook(address=self._address) or self._address
            self._address = replace(self._address, url=renewed.url, command=renewed.command, env=renewed.env)
        if self._address == before:
            return None
        self.description.snapshots.wanted = False  # The new credentials may be those of another account.
        return self._address

    def is_local(self, tool: str = "") -> bool:
        return bool(self._address.command)

    @property
    def tools(self) -> Tools:
        return self.driver.state.tools

    @property
    def session(self) -> Session | None:
        return self.driver.state.ready_session

    @property
    def is_live(self) -> bool:
        return self.description.is_live

    async def before_call(self, call: Call, top: Handler) -> None:
        current = self.tools.current
        call._judgement.read_only = current is not None and is_read_only(current.tools.get(call.name))
        if not self.is_live and call.name not in (await top.catalogue()).tools:
            await self.reach(call)

    async def wait_for(self, tools: Collection[str], parent: Call) -> None:
        if tools and not self.is_live:
            await self.reach(parent)

    def absences(self) -> dict[str, str]:
        cause = self.description.absence
        return {self.configured_name or "": cause} if cause else {}

    async def look_again(self, upstream: str, call: Call) -> None:
        if self.description.absence:
            await self.description.try_again()
        elif not self.is_live:
            with contextlib.suppress(BridgeError):  # It is the new absence.
                await self.reach(call)

    async def reach(self, call: Call) -> None:
        """Wait for a session and for the live tools, on behalf of a call. Nothing else is sent."""
        trouble = waiting.recent_trouble(self.driver.state, time.monotonic())
        if self.is_local() and isinstance(trouble, UpstreamError) and trouble.kind == "invalid" and not self.session:
            raise BridgeError(trouble.message)  # Each further attempt would start a process that is bound to fail.
        with self._sender.reporting_wait(call):
            await self.description.contact(self._start_deadline())
            await self.description.tools(live=True)

    def _start_deadline(self) -> float:
        return time.monotonic() + self._start_timeout if self.is_local() else math.inf

    async def notify(self, message: Json) -> None:
        """Send a notification. No session is opened for it, since a new one needs no news of the old."""

        async def find_session() -> Session | None:
            is_opening = self.driver.state.phase in (Phase.CONNECTING, Phase.PREPARING)
            return await self._sender.await_session() if is_opening else self.session

        await self.sessions.notify(message, find_session)

    async def ping(self) -> None:
        """Wait until the server answers. Any answer will do."""
        try:
            await self._recovery.send(UpstreamRequest("ping", internal=True))
        except UpstreamError as error:
            if error.in_handshake or (error.kind != "answered" and (error.status or 500) >= 500):
                raise

    async def request(self, method: str, params: Any, host_request: HostRequest | None = None) -> Json:
        request = UpstreamRequest(method, self._ids.to_upstream(method, params), host_request)
        if method in eras.LIST_KEYS:
            return await self.description.lists.list_page(request)
        if self.driver.state.is_absent and method in ("ping", "logging/setLevel"):
            self.sessions.remember(method, params)  # A new session gets the level.
            return {}
        return await self._run(request)

    async def _run(self, request: UpstreamRequest) -> Json:
        """Take a request through all its attempts and rounds, and take note of what it has set up."""
        if self._memory is None:
            result = await self._run_rounds(request)
        else:
            with self._memory.using(request.method):
                result = await self._run_rounds(request)
                self._memory.note_tasks(request.method, request.params, result)
        return dict(self._ids.to_host(request.method, result))

    async def _run_rounds(self, request: UpstreamRequest) -> Json:
        """Send a request, and again with the host's answers for as long as the server asks questions."""
        for round_number in itertools.count(1):
            try:
                result = await self._recovery.send(request)
            except UpstreamError as error:
                self._health.failed(request, error)
                raise
            self._health.ended(request)
            if result.get("resultType") != "input_required":
                break
            if request.account:
                request.account.asked_for_input()
            params = await input_rounds.next_params(self.shared, request, result, round_number)
            request = replace(request, params=params, may_have_run=False)
        if not request.call:
            self.sessions.remember(request.method, request.params)
        return result

    async def call(self, call: Call) -> Json:
        account = None if call._judgement.read_only else Account(call.record)
        params = self._ids.to_upstream("tools/call", call.replace().params)
        request = UpstreamRequest("tools/call", params, call._host_request, call, account)
        if self._memory:
            request.start_deadline = self._start_deadline()
        try:
            result = await self._run(request)
        except BridgeError as error:
            if self._memory:
                self._memory.explain(call, error)
            failure = account.with_error(error) if account else error
            if not isinstance(failure, UpstreamError) or failure.tool_meta is None:
                raise failure from None
            return {"content": [{"type": "text", "text": failure.message}], "isError": True, "_meta": failure.tool_meta}
        except asyncio.CancelledError:
            if account:
                account.update()
            raise
        if self._memory:
            self._memory.note_answer(call)
        return account.with_result(result) if account else result

    async def catalogue(self) -> Catalogue:
        current = self.driver.state.tools.current
        if current is None:
            return await self.description.tools()
        self.shared.current_lists[self] = current
        return current

    def tell_health(self, kind: HealthKind, text: str) -> None:
        self.shared.health.tell(kind, self.configured_name, text)

    def reconnected(self) -> None:
        self.driver.handle(on.ToolsInDoubt())

    def notified(self, message: Json, host_request: HostRequest | None) -> None:
        if message["method"] == "notifications/tools/list_changed":
            self.driver.handle(on.ToolsChanged())
        method, params = message["method"], message.get("params")
        if method == "notifications/resources/updated" and self.on_update:
            return self.on_update(message)
        changed = {"params": self._ids.to_host(method, params)} if "params" in message else {}
        self.shared.host.notify({**message, **changed}, host_request)

    async def asked(self, message: Json, host_request: HostRequest | None) -> Json:
        method, params = message["method"], message.get("params")
        if method == "roots/list":
            return await self._roots.answer(self.sessions.hello, params, host_request)
        if method.startswith("tasks/"):  # It is about a task of the host's own.
            return await self.shared.host.ask(method, params, host_request)
        answer = await self.shared.host.ask(method, self._ids.to_host(method, params), host_request)
        return dict(self._ids.to_upstream(method, answer))

    def stream_lost(self, retry: float = 0) -> None:
        """A dead session can wait for the next request, unless the host is counting on news from it."""
        if self.sessions.subscriptions:
            self.driver.handle(on.StreamLost(max(1, retry)))
