"""Serves the upstreams' resources, skills, prompts, completions and instructions as those of one server."""

import asyncio
from typing import Any

from .._api.call import HostRequest
from .._api.names import MAX_NAME_CHARS, join_name, short_name
from .._api.plugin import Offer
from .._protocol.eras import LIST_KEYS, SKILL_METHODS
from .._protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, BridgeError
from .._protocol.messages import Json, change_at, find_lookalike, object_at, without
from .._support import log
from .exposure import Exposure
from .extensions import Extensions
from .resources import URI_MEMBERS, ResourceFinder
from .route import Route
from .router import Router
from .skills import Skills

_BY_URI = ("resources/read", "resources/subscribe", "resources/unsubscribe")
METHODS = (*URI_MEMBERS, *_BY_URI, *SKILL_METHODS, "prompts/list", "prompts/get", "completion/complete")


class Offers:
    """Owns the routing of the requests in `METHODS`. Each goes to its owner, if the host may have what it names."""

    def __init__(self, router: Router, exposure: Exposure, extensions: Extensions) -> None:
        self._router, self._exposure, self._resources = router, exposure, ResourceFinder(router, exposure)
        self._skills = Skills(router, exposure, self._resources, extensions)
        self._long_names: dict[str, str] = {}
        self._subscriptions: dict[str, tuple[Route, str]] = {}
        """What each URI meant when the host subscribed to it, since another upstream may have come to share it."""

    async def with_allowed_instructions(self, route: Route, greeting: Json) -> Json:
        greeting = await route.apply_instruction_hooks(greeting)
        if not greeting.get("instructions"):
            return greeting
        try:
            async with asyncio.timeout(route.upstream.description.handshake_seconds_left()):
                allows = await self._exposure.judge_for(route)
                is_allowed = await allows(Offer(kind="instructions", name="", upstream=route.name))
        except TimeoutError:
            name, is_allowed = route.name or "with plain names", False
            log.warning("The instructions of the upstream %s are withheld: they could not be checked in time.", name)
        return greeting if is_allowed else without(greeting, "instructions")

    async def update_for_host(self, route: Route, message: Json) -> Json | None:
        """Return the notification of a changed resource as the host is to get it, or None if the resource is hidden."""
        params = object_at(message, "params")
        own = params.get("uri")
        if not isinstance(own, str):
            return None
        allows = await self._exposure.judge_for(route)
        if not await allows(Offer(kind="resource", name=own, upstream=route.name)):
            return None
        subscribed = next((uri for uri, meant in self._subscriptions.items() if meant == (route, own)), None)
        return {**message, "params": {**params, "uri": subscribed or await self._resources.for_host(route, own)}}

    async def request(self, method: str, params: Any, host_request: HostRequest) -> Json:
        if method in LIST_KEYS:
            return await self._list(method, params, host_request)
        if method == "skills/list":
            return await self._skills.list_page(params, host_request)
        is_completion = method == "completion/complete"
        subject = object_at(params, "ref") if is_completion else params
        is_prompt = method == "prompts/get" or (is_completion and subject.get("type") == "ref/prompt")
        key = "name" if is_prompt else "uri"
        if not isinstance(subject, dict) or not isinstance(subject.get(key), str):
            raise BridgeError(f"{method} needs a {key}.", code=INVALID_PARAMS)
        if find_lookalike([*params, *subject], ("name", "uri", "ref", "type")):
            raise BridgeError(f"{method} has a member that a server could misread.", code=INVALID_PARAMS)
        if method in SKILL_METHODS:
            serve = self._skills.get if method == "skills/get" else self._skills.read_directory
            return await serve(params, host_request)
        route, own = await (self._find_prompt(subject[key]) if is_prompt else self._find_resource(method, subject[key]))
        params = {**params, "ref": {**subject, key: own}} if is_completion else {**params, key: own}
        try:
            result = await route.upstream.request(method, params, host_request)
        except BridgeError as error:
            if is_completion and error.code == METHOD_NOT_FOUND and not self._router.sole:
                return {"completion": {"values": []}}  # The capability was another upstream's.
            raise
        if is_prompt:
            return await self._router.with_own_links(route, None, result)
        if method == "resources/subscribe":
            self._subscriptions[subject[key]] = route, own
        elif method == "resources/read":
            self._router.note_answer(route, result)
        return dict(change_at(result, ("contents", "uri"), lambda uri: subject[key] if uri == own else uri))

    async def _list(self, method: str, params: Any, host_request: HostRequest | None) -> Json:
        key, routes = LIST_KEYS[method], self._router.routes
        if self._router.sole:  # Its pages are relayed as they come.
            page = await routes[0].upstream.request(method, params, host_request)
            items = page.get(key)
            return {**page, key: await self._for_host(routes[0], key, items)} if isinstance(items, list) else page
        if isinstance(params, dict) and params.get("cursor"):
            raise BridgeError("Invalid cursor: the bridge lists everything on one page.", code=INVALID_PARAMS)
        if method in URI_MEMBERS:
            lists = await self._resources.lists(method)
        else:
            lists = await asyncio.gather(*(route.upstream.description.items(method) for route in routes))
        shown = [await self._for_host(route, key, items) for route, items in zip(routes, lists, strict=True)]
        return {key: [item for items in shown for item in items]}

    async def _for_host(self, route: Route, key: str, items: list[Any]) -> list[Json]:
        """Return the items that the host may have, under the names and URIs by which it is to know them."""
        if not items:
            return []
        member = {"prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}[key]
        allows, shown = await self._exposure.judge_for(route), []
        for item in items:
            own = item.get(member) if isinstance(item, dict) else None
            if not isinstance(own, str):
                continue
            if key == "prompts":
                offer = Offer(kind="prompt", name=join_name(route.name, own), upstream=route.name)
                public = short_name(offer.name) if route.name else own
                is_own = self._router.route_of(offer.name) is route
                if public != offer.name:
                    self._long_names[public] = offer.name
            else:
                offer, is_own = Offer(kind="resource", name=own, upstream=route.name), True
                public = await self._resources.for_host(route, own)
            if is_own and await allows(offer):
                shown.append({**item, member: public})
        return shown

    async def _find_prompt(self, name: str) -> tuple[Route, str]:
        if len(name) == MAX_NAME_CHARS and name not in self._long_names and not self._router.sole:
            await self._list("prompts/list", None, None)  # It may be a short form from before this process started.
        name = self._long_names.get(name, name)
        route = self._router.route_of(name)
        if route:
            allows = await self._exposure.judge_for(route)
            if await allows(Offer(kind="prompt", name=name, upstream=route.name)):
                return route, route.plain_name(name)
        raise BridgeError(f"Unknown prompt: {name[:200]!r}.", code=INVALID_PARAMS)

    async def _find_resource(self, method: str, uri: str) -> tuple[Route, str]:
        await self._skills.look_for(uri)
        subscribed = self._subscriptions.pop(uri, None) if method == "resources/unsubscribe" else None
        return subscribed or await self._resources.find(uri)
