"""Runs one plugin's `on_list`, `on_call` and `on_result`, and refuses calls to what it has hidden."""

import asyncio
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from .._api.call import Call
from .._api.catalogue import Catalogue, by_name, is_tool
from .._protocol.errors import BridgeError, PluginFailure, Refusal
from .._protocol.messages import Json, decode, encode, object_at
from .hooks import Hook
from .shared import SharedState

MAX_TASKS = 1000


class Handler(Protocol):
    """Whatever lists tools and takes calls: a plugin's layer, the router or an upstream."""

    async def catalogue(self) -> Catalogue: ...

    async def call(self, call: Call) -> Json: ...


def task_id(result: Json) -> str | None:
    """Return the id of the task that a server has given in place of a result."""
    if "content" in result or "structuredContent" in result:
        return None
    task = result if result.get("resultType") == "task" else object_at(result, "task")
    return task["taskId"] if isinstance(task.get("taskId"), str) else None


def withheld(error: BridgeError) -> PluginFailure:
    failure = PluginFailure(f"{error.message.rstrip('.')}. The call itself has run, but its result is withheld.")
    failure.may_have_run = True
    return failure


class PluginHandler:
    """Owns one plugin's layer: the catalogue that it made of the one beneath, and the calls that became tasks.

    Plugins that compose stand side by side: none sees or hides the tools that another has added.
    """

    def __init__(self, shared: SharedState, beneath: Handler, *, composes: bool) -> None:
        self._shared, self.beneath, self._composes = shared, beneath, composes
        self.hooks: Mapping[str, Hook] = {}
        self._listed: tuple[Catalogue, asyncio.Task[Catalogue]] | None = None
        self._latest: dict[str, Json] = {}
        self._tasks: dict[str, Call] = {}

    @cached_property
    def controls_access(self) -> bool:
        """It is false only for a plugin that has declared its `on_list` to be no access control."""
        listing = self.hooks.get("on_list")
        plugin = self._shared.running.get(listing.plugin) if listing else None
        return plugin is None or plugin.controls_access

    async def catalogue(self) -> Catalogue:
        current = self._shared.current_lists
        if self in current:
            return current[self]
        below = await self.beneath.catalogue()
        own = await self._own_catalogue(below) if "on_list" in self.hooks else below
        if self.beneath in current:  # Otherwise it is a stand-in, or outdated, and must be asked for each time.
            current[self] = own
        return own

    async def _own_catalogue(self, below: Catalogue) -> Catalogue:
        if self._listed is None or self._listed[0] is not below:
            self._shared.forget_lists()  # `below` may be older than the list that the plugin has last seen.
            self._listed = below, self._shared.tasks.start(self._list(below))
        listing = self._listed[1]
        try:
            return listing.result() if listing.done() else await asyncio.shield(listing)
        except BridgeError:
            self.forget()
            raise

    @property
    def is_listing(self) -> bool:
        return self._listed is not None and not self._listed[1].done()

    async def own_tools(self) -> dict[str, Json]:
        """Return the tools that this plugin has added to the catalogue."""
        below = await self.beneath.catalogue()
        own = await self._own_catalogue(below)
        return {name: tool for name, tool in own.tools.items() if name not in below.tools}

    def forget(self) -> None:
        self._listed = None
        self._shared.forget_lists()

    async def _list(self, below: Catalogue) -> Catalogue:
        others = {name: tool for name, tool in below.tools.items() if self._composes and name in below.composed}
        given = decode(encode([tool for name, tool in below.tools.items() if name not in others]), sys.maxsize)
        returned = await self.hooks["on_list"](tools=given)
        tools = given if returned is None else returned
        if not all(map(is_tool, tools)):
            raise self.hooks["on_list"].failure("it listed something that is no tool with a name")
        own = by_name(tools)
        own.update({name: tool for name, tool in others.items() if name not in own})
        composed = others.keys() | (own.keys() - below.tools.keys()) if self._composes else ()
        # An unchanged tool stays the same object, so the layers above can keep what they have worked out for it.
        before = self._latest
        self._latest = {name: before[name] if before.get(name) == tool else tool for name, tool in own.items()}
        return replace(below, tools=self._latest, composed=frozenset(composed))

    async def call(self, call: Call) -> Json:
        hooks = self.hooks
        outcome = await hooks["on_call"](call=call) if "on_call" in hooks else None
        if isinstance(outcome, dict):
            return outcome
        if "on_list" in hooks and self.controls_access:
            own = self._shared.current_lists.get(self) or await self.catalogue()
            if call.name not in own.tools:
                await self._refuse_hidden(call.name)
        result = await self.beneath.call(outcome or call)
        if "on_result" not in hooks:
            return result
        task = task_id(result)
        if task is None:
            return await self._run_on_result(call, result)
        self._tasks[task] = call
        if len(self._tasks) > MAX_TASKS:
            del self._tasks[next(iter(self._tasks))]
        return result

    async def _refuse_hidden(self, name: str) -> None:
        """Once anything is hidden, or may be, only exact names pass: a server may ignore case, or know aliases."""
        below = await self.beneath.catalogue()
        own = await self._own_catalogue(below)
        if name not in own.tools and (below.partial or not below.tools or below.tools.keys() - own.tools.keys()):
            raise Refusal.unknown_tool(name)

    async def finish_task(self, task: str, result: Json) -> Json:
        """Pass a task's result to `on_result`. A task that began before the bridge did has a call with no name."""
        if "on_result" not in self.hooks:
            return result
        return await self._run_on_result(self._tasks.get(task) or Call({"name": ""}), result)

    async def _run_on_result(self, call: Call, result: Json) -> Json:
        try:
            changed: Json | None = await self.hooks["on_result"](call=call, result=result)
        except BridgeError as error:
            raise withheld(error) from error
        return result if changed is None else changed
