"""The plugins as layers. A call travels inward; results and tool lists travel outward."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Collection, Mapping
from typing import Protocol

from ._call import Call, Event
from ._catalogue import Catalogue, by_name, is_tool
from ._errors import BridgeError, PluginFailure, Refusal
from ._hooks import Hook
from ._hub import Hub
from ._json import Json, dumps, table

MAX_TASKS = 1000


class Beneath(Protocol):
    async def catalogue(self) -> Catalogue: ...

    async def call(self, call: Call) -> Json: ...


class Ground(Beneath, Protocol):
    """What lies beneath all layers: one upstream, or several."""

    @property
    def complete(self) -> bool: ...

    def is_local(self, tool: str) -> bool: ...

    async def prepare(self, tool: str, top: Beneath) -> None:
        """Before a call enters the layers at `top`: see to it that they can judge it."""

    async def wait_for(self, tools: Collection[str]) -> None: ...


def task_id(result: Json) -> str | None:
    """The id of the task that stands in for a result."""
    found = (result if result.get("resultType") == "task" else table(result, "task")).get("taskId")
    return found if isinstance(found, str) and not result.keys() & {"content", "structuredContent"} else None


async def run(hub: Hub, call: Call, beneath: Beneath, ground: Ground) -> Json:
    """One call or step, from its start to its end."""
    if not hub.listeners:
        await ground.prepare(call.name, beneath)
        return await beneath.call(call)
    try:
        await hub.emit(Event("start", call))
        await ground.prepare(call.name, beneath)
        result = await beneath.call(call)
    except BaseException as error:
        try:
            await hub.emit(Event("end", call, error=error))
        except BridgeError as other:
            if isinstance(error, BridgeError):
                error.message += f" {other}"
        raise
    try:
        await hub.emit(Event("end", call, result=result))
    except BridgeError as error:
        raise _withheld(error) from error
    return result


def _withheld(error: BridgeError) -> PluginFailure:
    failure = PluginFailure(f"{error.message.rstrip('.')}. The call itself has run, but its result is withheld.")
    failure.may_have_run = True
    return failure


class Tier:
    """One plugin's place in the chain. Those that compose stand side by side: none sees or hides another's tools."""

    def __init__(self, hub: Hub, beneath: Beneath, *, composes: bool) -> None:
        self._hub, self._beneath, self.composes = hub, beneath, composes
        self.hooks: Mapping[str, Hook] = {}
        self._listed: tuple[Catalogue, asyncio.Task[Catalogue]] | None = None
        self._tasks: dict[str, Call] = {}

    async def catalogue(self) -> Catalogue:
        below = await self._beneath.catalogue()
        return await self._own(below) if "on_list" in self.hooks else below

    async def _own(self, below: Catalogue) -> Catalogue:
        if self._listed is None or self._listed[0] is not below:
            self._listed = below, self._hub.tasks.start(self._list(below))
        listing = self._listed[1]
        try:
            return listing.result() if listing.done() else await asyncio.shield(listing)
        except BridgeError:
            self.forget()
            raise

    def forget(self) -> None:
        self._listed = None

    async def _list(self, below: Catalogue) -> Catalogue:
        hook = self.hooks["on_list"]
        beside = below.composed if self.composes else frozenset()
        given = json.loads(dumps([tool for name, tool in below.tools.items() if name not in beside]))
        tools = await hook(tools=given)
        tools = given if tools is None else tools
        if not all(map(is_tool, tools)):
            raise hook.failure("it listed something that is no tool with a name")
        own = by_name(tools)
        composed = beside | (own.keys() - below.tools.keys()) if self.composes else beside
        own.update({name: tool for name, tool in below.tools.items() if name in beside and name not in own})
        return Catalogue(own, below.rest, below.partial, frozenset(composed))

    async def call(self, call: Call) -> Json:
        onward = call
        if "on_call" in self.hooks:
            outcome = await self.hooks["on_call"](call=call)
            if isinstance(outcome, dict):
                return outcome
            onward = outcome or call
        if "on_list" in self.hooks:
            below = await self._beneath.catalogue()
            own = await self._own(below)
            # Once anything is hidden, or may be, only exact names pass: a server may ignore case, or know aliases.
            if call.name not in own.tools and (
                below.partial or not below.tools or not below.tools.keys() <= own.tools.keys()
            ):
                raise Refusal.unknown_tool(call.name)
        result = await self._beneath.call(onward)
        if "on_result" not in self.hooks:
            return result
        if task := task_id(result):
            self._tasks[task] = call
            if len(self._tasks) > MAX_TASKS:
                del self._tasks[next(iter(self._tasks))]
            return result
        return await self._finish(call, result)

    async def finish_task(self, task: str, result: Json) -> Json:
        """A task that began before the bridge did has no known call, but its result gets no free pass."""
        if "on_result" not in self.hooks:
            return result
        return await self._finish(self._tasks.get(task) or Call({"name": ""}), result)

    async def _finish(self, call: Call, result: Json) -> Json:
        try:
            changed: Json | None = await self.hooks["on_result"](call=call, result=result)
        except BridgeError as error:
            raise _withheld(error) from error
        return result if changed is None else changed
