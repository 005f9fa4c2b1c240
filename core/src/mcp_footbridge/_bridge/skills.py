"""Serves the skills extension for all upstreams together.

A skill is a folder of resources with a SKILL.md, so the rules for resources say whether the host may have it. Its entry
lists its files with their digests. Only the URIs in an entry ever change, so the digests stay true.

An entry leaves out any hidden file. For a skill that no upstream lists or has named, each one with skills is asked.
"""

import asyncio
from functools import partial
from typing import Any

from .._api.call import HostRequest
from .._api.plugin import Offer
from .._protocol.eras import SKILLS
from .._protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND, BridgeError
from .._protocol.messages import Json, change_at, object_at
from .._upstream import waiting
from .._upstream.pages import gather_pages, items_of
from .exposure import Exposure, Judge
from .extensions import Extensions
from .resources import ResourceFinder
from .route import Route
from .router import Router

MAX_LIST_BYTES = 64 * 1024 * 1024
_SKILL_FILE = "/SKILL.md"


class Skills:
    """Owns the upstreams' lists of skills, and takes each request about a skill to that skill's own upstream."""

    def __init__(self, router: Router, exposure: Exposure, resources: ResourceFinder, extensions: Extensions) -> None:
        self._router, self._exposure, self._resources, self._extensions = router, exposure, resources, extensions
        self._owners = router.uris
        self._lists: dict[Route, list[Json]] = {}
        self._has_surveyed = False

    def _offering(self) -> list[Route]:
        routes = self._router.routes
        return [route for route in routes if self._router.sole or SKILLS in self._extensions.declared_by(route)]

    async def list_page(self, params: Any, host_request: HostRequest) -> Json:
        """Answer `skills/list`. The sole upstream's pages are relayed, and those of several become one."""
        if sole := self._router.sole:
            page = await sole.upstream.request("skills/list", params, host_request)
            return {**page, "skills": await self._for_host(sole, self._claim(sole, items_of(page, "skills")))}
        if isinstance(params, dict) and params.get("cursor"):
            raise BridgeError("Invalid cursor: the bridge lists all skills on one page.", code=INVALID_PARAMS)
        routes = self._offering()
        if len(self._router.with_resources()) > 1:  # Another upstream may have a skill's URI as a plain resource.
            await asyncio.gather(self._survey(), self._resources.lists("resources/list"))
        else:
            await self._survey()
        shown = [await self._for_host(route, self._lists.get(route, [])) for route in routes]
        return {"skills": [skill for skills in shown for skill in skills]}

    async def look_for(self, uri: str) -> None:
        """Fetch the lists if the host, which may know a skill from an earlier run, names an unknown URI first."""
        if len(self._router.routes) > 1 and not (self._has_surveyed or self._is_placed(uri)):
            await self._survey()

    def _is_placed(self, uri: str) -> bool:
        return bool(self._owners.resolve(uri) or self._owners.holders(uri))

    async def _survey(self) -> None:
        """Fetch each upstream's skills. One that is slow holds the others up no longer than for any other list."""
        if routes := self._offering():
            shared = routes[0].upstream.shared
            is_late = asyncio.Event()
            loads = [shared.tasks.start(self._load(route, is_late)) for route in routes]
            try:
                await asyncio.wait(loads, timeout=None if shared.attended else waiting.WAIT_SECONDS)
            finally:
                is_late.set()
        self._has_surveyed = True

    async def _load(self, route: Route, is_late: asyncio.Event) -> None:
        """Update an upstream's list. A lazy upstream is started only if its list is neither known nor stored."""
        upstream, snapshots = route.upstream, route.upstream.description.snapshots
        if route not in self._lists and "skills/list" in snapshots.stored:
            self._lists[route] = self._claim(route, snapshots.stored["skills/list"].get("skills"))
        if route in self._lists and upstream.driver.state.is_absent:
            return
        try:
            whole = await gather_pages(partial(_named_page, route), {}, "skills", MAX_LIST_BYTES)
        except BridgeError as error:
            upstream.description.warn(error)
            return
        skills = self._claim(route, [item["entry"] for item in whole["skills"]])
        if is_late.is_set() and skills != self._lists.get(route, []):
            upstream.shared.announce("resources")  # The extension has no notification of its own.
        self._lists[route] = skills
        await snapshots.remember("skills/list", {"skills": skills})

    def _claim(self, route: Route, entries: Any) -> list[Json]:
        """Record the skills' folders as the upstream's, and return the entries that have a URI."""
        skills = _with_uris(entries)
        for skill in skills:
            self._owners.claim_skill(route.name, skill["uri"].removesuffix(_SKILL_FILE))
        return skills

    async def _for_host(self, route: Route, skills: list[Json], *, as_alias: bool = False) -> list[Json]:
        """Return the skills that the host may have, without their hidden files."""
        if not skills:
            return []
        allows, shown = await self._exposure.judge_for(route), []
        for skill in await _allowed(allows, route, skills):
            files = await _allowed(allows, route, skill.get("resources"))
            entry = {**skill, "resources": files} if isinstance(skill.get("resources"), list) else skill
            # Files refer to each other by relative paths, so a skill gets aliases for all of them or for none.
            if as_alias or await self._needs_alias(route, [skill, *files]):
                for path in [("uri",), ("resources", "uri")]:
                    entry = change_at(entry, path, partial(self._owners.alias, route.name))
            shown.append(entry)
        return shown

    async def _needs_alias(self, route: Route, files: list[Json]) -> bool:
        return any([await self._resources.for_host(route, file["uri"]) != file["uri"] for file in files])

    async def get(self, params: Json, host_request: HostRequest) -> Json:
        """Answer `skills/get`."""
        uri = params["uri"]
        await self.look_for(uri)
        if len(self._offering()) > 1 and not (self._is_placed(uri) or self._owners.mentioners(uri)):
            await self._ask_who_has(uri)
        route, own = await self._find(uri)
        result = await route.upstream.request("skills/get", {**params, "uri": own}, host_request)
        shown = await self._for_host(route, self._claim(route, [result.get("skill")]), as_alias=uri != own)
        if not shown:
            raise _not_found(uri)
        return {**result, "skill": shown[0]}

    async def _ask_who_has(self, uri: str) -> None:
        """Find the owners of a skill that no list has, as a server need not list all that it serves."""
        failures: list[BridgeError] = []

        async def ask(route: Route) -> None:
            try:
                if await self._resources.showing([route], uri):
                    self._claim(route, [(await route.upstream.request("skills/get", {"uri": uri})).get("skill")])
            except BridgeError as error:
                if error.code not in (INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND):
                    failures.append(error)

        asked = [route.upstream.shared.tasks.start(ask(route)) for route in self._offering()]
        _, pending = await asyncio.wait(asked, timeout=waiting.WAIT_SECONDS)
        while pending and not self._is_placed(uri):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        if not self._is_placed(uri):
            raise failures[0] if failures else _not_found(uri)

    async def read_directory(self, params: Json, host_request: HostRequest) -> Json:
        """Answer `resources/directory/read`."""
        uri = params["uri"]
        await self.look_for(uri)
        # A skill's folder is shown with its SKILL.md, since a glob such as skill://refunds/* does not fit the folder.
        _, plain = self._owners.resolve(uri) or ("", uri)
        suffix = _SKILL_FILE if self._owners.is_skill_folder(plain) else ""
        route, own = await self._find(uri + suffix)
        own = own.removesuffix(suffix)
        if not (self._router.sole or object_at(self._extensions.declared_by(route), SKILLS).get("directoryRead")):
            message = f"The upstream that has {uri} cannot list directories. Use skills/get for a skill's files."
            raise BridgeError(message, code=INVALID_PARAMS)
        result = await route.upstream.request("resources/directory/read", {**params, "uri": own}, host_request)
        children = []
        for child in await _allowed(await self._exposure.judge_for(route), route, result.get("resources")):
            self._owners.claim(route.name, child["uri"])
            is_aliased = uri != own or await self._needs_alias(route, [child])
            children.append({**child, "uri": self._owners.alias(route.name, child["uri"])} if is_aliased else child)
        return {**result, "resources": children}

    async def _find(self, uri: str) -> tuple[Route, str]:
        try:
            return await self._resources.find(uri, among=self._offering())
        except BridgeError as error:
            raise _not_found(uri) if error.code == RESOURCE_NOT_FOUND else error from None


async def _named_page(route: Route, params: Json) -> Json:
    """Fetch a page of skills in the form that `gather_pages` takes, in which each item has a name."""
    page = await route.upstream.request("skills/list", params)
    return {**page, "skills": [{"name": skill["uri"], "entry": skill} for skill in _with_uris(page.get("skills"))]}


def _with_uris(items: Any) -> list[Json]:
    listed = items if isinstance(items, list) else []
    return [item for item in listed if isinstance(item, dict) and isinstance(item.get("uri"), str)]


async def _allowed(allows: Judge, route: Route, items: Any) -> list[Json]:
    offers = [(item, Offer(kind="resource", name=item["uri"], upstream=route.name)) for item in _with_uris(items)]
    return [item for item, offer in offers if await allows(offer)]


def _not_found(uri: str) -> BridgeError:
    return BridgeError("No skill or directory has this URI.", code=INVALID_PARAMS, data={"uri": uri})
