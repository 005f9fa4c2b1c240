"""Puts the plugins and the upstreams together, and takes each of the host's requests to them."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from .._api.call import Call, HostRequest
from .._api.catalogue import Catalogue
from .._api.plugin import Plugin
from .._api.references import MissingVariable
from .._config.loader import Config
from .._layers.chain import Chain
from .._layers.health import HealthNews
from .._layers.hooks import Hook
from .._layers.shared import SharedState
from .._layers.view import LayerView
from .._protocol.eras import MODERN, ClientHello, takes_no_arguments, with_list_changes
from .._protocol.errors import INVALID_PARAMS, BridgeError, SettingsError
from .._protocol.messages import Json, find_lookalike, without
from .._support import log
from .._support.credentials import is_secret
from .._support.masking import Secrets
from .._upstream.memory import with_losses
from . import offers
from .exposure import Exposure
from .extensions import Extensions
from .greeting import merge_greetings
from .host_names import HostResolver
from .offers import Offers
from .route import Route
from .router import Router
from .uris import UriOwners
from .views import ViewTools

STOP_SECONDS = 0.2
LOCAL_STOP_SECONDS = 3.5  # The transport has killed a server before this.
_NO_UPSTREAM = "No upstream is set. Give a URL or -- COMMAND as arguments, or set MCP_BRIDGE_UPSTREAM_URL."


def health_news(config: Config, secrets: Secrets) -> HealthNews:
    return HealthNews(secrets, config.profile, config.files[-1] if config.files else None)


class Bridge:
    """Owns the shared chain, the router beneath it, and their start and end."""

    def __init__(self, config: Config, secrets: Secrets, health: HealthNews | None = None) -> None:
        if not config.upstreams and config.profile is None:
            raise SettingsError(_NO_UPSTREAM)
        self.config = config
        self._left_out: dict[str, str] = {}
        self._fatal: MissingVariable | None = None
        self.shared = SharedState(secrets, config.running, health or health_news(config, secrets))
        self.shared.unserved = [*config.disabled, *config.outside_profile]
        only_main = [upstream.name for upstream in config.upstreams] == [""]
        names = [] if only_main and config.upstreams[0].configured_name else list(config.core.upstreams)
        uris = UriOwners(["", *names] if names else [])
        self.routes: list[Route] = []
        for upstream in config.upstreams:
            with self._leaving_out(upstream.name):
                self.routes.append(Route(self.shared, config.core, upstream, uris, is_sole=only_main))
        self.router = Router(self.shared, self.routes, names, uris, is_sole=only_main)
        self.router.left_out = self._left_out
        main_plugins = [plugin for route in self.routes if not route.name for plugin in route.chain.plugins.values()]
        self._chain = Chain(self.shared, self.router, self.router.origin_of, main_plugins)
        self._chain.start(config.plugins, log, LayerView)
        exposure = Exposure(self.router, self._chain)
        self._extensions = Extensions(self.router, exposure)
        self._offers = Offers(self.router, exposure, self._extensions)
        self._views = ViewTools(self.router)
        self._names = HostResolver(self._chain, self.router, self._views)
        self.router.note_links = exposure.note_links
        self.router.extension_owner = self._extensions.owner_of
        self.router.tracks_links = not only_main or bool(self._chain.hooks["on_expose"])
        if self.router.tracks_links:
            for route in self.routes:
                route.upstream.on_update = partial(self._relay_update, route)
        self.router.has_layers = any(layer.controls_access for chain in self._chains for layer in chain.handlers)
        self.shared.schema_use, self.shared.visible_tools = self._chain.schema_use, self._chain.visible_tools

    @property
    def _chains(self) -> list[Chain]:
        return [self._chain, *(route.chain for route in self.routes)]

    @property
    def plugins(self) -> dict[str, Plugin]:
        """The running plugins by the names of their tables, outermost first."""
        started = {key: plugin for chain in self._chains for key, plugin in chain.plugins.items()}
        return {table: started[key] for table, key in self.config.tables().items() if key in started}

    @contextlib.contextmanager
    def _leaving_out(self, name: str) -> Iterator[None]:
        """A variable that is missing costs only its own upstream, unless that leaves none."""
        try:
            yield
        except MissingVariable as error:
            place = "where the host starts"
            if self.config.variables.file and not self.config.variables.is_real(error.name):
                place = self.config.variables.how_to_set(error.name)
            self._left_out[name] = f"{error} Set it {place}, and restart the host."
            configured = next(one.configured_name for one in self.config.upstreams if one.name == name)
            self.shared.health.tell("failed", configured or name, self._left_out[name])
            if len(self._left_out) < len(self.config.upstreams):
                log.warning("The upstream %s is left out. %s", name or "with plain names", error)
            else:  # `start` raises it, once the plugins have heard of it.
                self._fatal = MissingVariable(self._left_out[name], error.name) if self.config.variables.file else error

    def _relay_update(self, route: Route, message: Json) -> None:
        async def relay() -> None:
            allowed = await self._offers.update_for_host(route, message)
            if allowed:
                self.shared.host.notify(allowed, None)

        self.shared.tasks.start(relay())

    def _hooks(self, name: str) -> list[Hook]:
        return [hook for chain in self._chains for hook in chain.hooks[name]]

    async def start(self) -> None:
        try:
            for route in self.routes:
                with self._leaving_out(route.name):
                    await route.start()
            self._mask_stored_variables()
            self.shared.health.start(self._hooks("on_health"))
            if self._fatal:
                await self.shared.health.flush(STOP_SECONDS)
                raise self._fatal
            self.routes = [route for route in self.routes if route.name not in self._left_out]
            self.router.use(self.routes)
            self.shared.event_hooks = self._hooks("on_event")
            for hook in reversed(self._hooks("on_start")):
                await hook()
        except BridgeError as error:
            raise SettingsError(error.message) from None

    def _mask_stored_variables(self) -> None:
        """Mask the secrets that only other profiles use too, since a local server may be able to read their file."""
        for name, value in self.config.variables.stored.items():
            if name not in self.shared.public_variables and is_secret(name, value.strip()):
                self.shared.secrets.add(value.strip())

    async def end_input(self) -> None:
        """Pass the end of the host's input on to the local servers. One that is still starting gets it in `stop`."""
        sessions = [route.upstream.session for route in self.routes]
        await asyncio.gather(*(session.transport.end_input() for session in sessions if session))

    async def stop(self, seconds: float = 1) -> None:
        """Stop the plugins, and close the sessions. Remote ones get `seconds`, and local servers the time they need."""
        self.shared.stopping = True
        deadline = time.monotonic() + seconds
        await self.shared.health.flush(STOP_SECONDS)
        stopping = [asyncio.ensure_future(hook()) for hook in self._hooks("on_stop")]
        if stopping:
            await asyncio.wait(stopping, timeout=STOP_SECONDS)
        for task in stopping:
            if not task.done():
                task.cancel()
            elif task.exception():
                log.warning("%s", task.exception())
        self.shared.tasks.cancel()
        left = max(0.05, deadline - time.monotonic())
        upstreams = [route.upstream for route in self.routes]
        await asyncio.gather(*(one.driver.close(LOCAL_STOP_SECONDS if one.is_local() else left) for one in upstreams))

    async def greet(self, hello: ClientHello) -> Json:
        """Answer the host's handshake. It fails only if no upstream can be used."""
        if not hello.modern:  # A modern host declares them in each request.
            self.shared.host_capabilities = hello.capabilities
        outcomes = await asyncio.gather(*(self._greet(route, hello) for route in self.routes), return_exceptions=True)
        errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
        for error in errors:
            if len(errors) == len(outcomes) or not isinstance(error, BridgeError):
                raise error
        # An upstream that has failed may yet come to work, so its stand-in announces every list.
        greetings = {
            route.name: outcome if isinstance(outcome, dict) else await self._stand_in(route)
            for route, outcome in zip(self.routes, outcomes, strict=True)
        }
        if not self.router.sole:
            greeting = merge_greetings(hello, greetings, await self._extensions.owner_at_handshake(greetings))
            self.router.offer_tasks(not hello.modern and "tasks" in greeting["capabilities"])
            return greeting
        self.router.offer_tasks(not hello.modern or greetings[""]["protocolVersion"] == MODERN)
        return with_list_changes(greetings[""], "tools") if self.plugins else greetings[""]

    async def _greet(self, route: Route, hello: ClientHello) -> Json:
        return await self._offers.with_allowed_instructions(route, await route.upstream.description.greet(hello))

    async def _stand_in(self, route: Route) -> Json:
        """Return the greeting for an upstream that has failed. Stored instructions are judged as live ones are."""
        greeting = route.upstream.description.stand_in()
        try:
            return await self._offers.with_allowed_instructions(route, greeting)
        except BridgeError:
            return without(greeting, "instructions")

    async def call(self, call: Call) -> Json:
        try:
            return with_losses(call, await self._chain.run(call, self._names))
        except asyncio.CancelledError:
            if self.shared.stopping and call.record.effect == "none":
                raise BridgeError("The bridge is shutting down. This call has sent no write to any server.") from None
            raise

    async def list_tools(self, params: Json, host_request: HostRequest) -> Catalogue:
        """Fetch the upstreams' tools again, and pass them through the layers."""
        if params.pop("cursor", None):
            raise BridgeError("Invalid cursor: the bridge lists all tools on one page.", code=INVALID_PARAMS)
        await self.router.refresh(params, host_request)
        return await self._chain.top.catalogue()

    async def request(self, method: str, params: Any, host_request: HostRequest) -> Json:
        if not (self.shared.health.has_seen_calls or takes_no_arguments(method)):
            self.shared.health.has_seen_calls = True
        if method == "tools/call":
            return await self.call(Call(_checked_call(params), host_request))
        if method == "tools/list":
            catalogue = await self.list_tools(params if isinstance(params, dict) else {}, host_request)
            aliases = self._views.definitions(await self._names.table(), catalogue.tools, host_request.capabilities)
            return {**catalogue.other_members, "tools": [*catalogue.tools.values(), *aliases]}
        if method in offers.METHODS:
            return await self._offers.request(method, params, host_request)
        result = await self.router.request(method, params, host_request)
        if method == "server/discover":  # A legacy host has asked for it, and the main upstream has answered.
            return await self._offers.with_allowed_instructions(self.routes[0], result)
        if method == "tasks/result":
            return await self._finish_task(params, result)
        if method == "tasks/get" and isinstance(result.get("result"), dict):  # the modern form
            return {**result, "result": await self._finish_task(params, result["result"])}
        return result

    async def _finish_task(self, params: Any, result: Json) -> Json:
        task = str(params.get("taskId")) if isinstance(params, dict) else ""
        route = self.router.route_of(task)
        if route:
            for handler in route.chain.handlers:
                result = await handler.finish_task(task, result)
            result = await self.router.with_own_links(route, None, result)
        for handler in self._chain.handlers:
            result = await handler.finish_task(task, result)
        return result


def _checked_call(params: Any) -> Json:
    if not (isinstance(params, dict) and isinstance(params.get("name"), str)):
        raise BridgeError("A tools/call needs the name of a tool.", code=INVALID_PARAMS)
    arguments = params.get("arguments")
    if not (arguments is None or isinstance(arguments, dict)):
        raise BridgeError("The arguments of a tools/call must be an object.", code=INVALID_PARAMS)
    lookalike = find_lookalike(params, ("name", "arguments"))
    if lookalike:
        raise BridgeError(f"A tools/call cannot have the member {lookalike!r}.", code=INVALID_PARAMS)
    return params
