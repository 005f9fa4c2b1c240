"""One run of an action: its steps in order, and their undoing if it fails."""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from itertools import groupby
from typing import Any

from mcp_footbridge import Call, Json, Layer, Refusal

from .actions import Action, Step
from .calls import Accepted, Miss, use
from .ledger import Failure, Write, account, scrubbed
from .templates import Absent, Scope, Template, TemplateError, as_json

READS_AT_ONCE = 16
Watcher = Callable[[Json], None]


class DryRunEnd(Exception):
    pass


class Run:
    def __init__(
        self, action: Action, call: Call, scope: Json, layer: Layer, tools: Mapping[str, Json], log: logging.Logger
    ) -> None:
        self.action, self._call, self._layer, self._tools, self._log = action, call, layer, tools, log
        self.scope = {**scope, "run": {"id": str(uuid.uuid4())}}
        self.writes: list[Write] = []
        self.cancelled = False
        self._forward: asyncio.Task[None] | None = None
        self._reading = asyncio.Semaphore(READS_AT_ONCE)
        self._watch: Watcher = call.notes.get("facade.watch", lambda step: None)

    def sent(self) -> None:
        """A step's call has passed every policy. No read runs beside a write, so if a write waits, it is that one."""
        if self.writes and self.writes[-1].state == "waiting":
            self.writes[-1].state = "sent"

    def retrying(self) -> None:
        if self.cancelled and self._forward and not self._forward.done():
            raise Refusal("The action was cancelled.")

    def cancel(self) -> None:
        """A write that is on its way may finish, as nobody would know its outcome otherwise."""
        self.cancelled = True
        if self._forward and not (self.writes and self.writes[-1].state == "sent"):
            self._forward.cancel()

    async def perform(self) -> str:
        """The answer. Raises `Failure`, with the account of what stands."""
        self._forward = asyncio.ensure_future(self._all_steps())
        try:
            await asyncio.wait([self._forward])
        finally:
            self._forward.cancel()
        try:
            if not self._forward.cancelled():
                self._forward.result()
            if self.cancelled or self._forward.cancelled():
                raise Failure("The action was cancelled.")
        except Failure as failure:
            self.writes = [write for write in self.writes if write.state != "waiting"]
            if not failure.in_doubt:
                await self._undo()
            kept = "Nothing was undone. " if failure.in_doubt else ""
            told = f"{str(failure).rstrip('.')}. {kept}{account(self.writes)}"
            self._log.warning("%s did not finish. %s", self.action.name, told)
            raise Failure(told, in_doubt=failure.in_doubt, refused=failure.refused and not self.writes) from None
        try:
            answer = self.action.output(self.scope)
            if not isinstance(answer, str):
                return as_json(answer)
            return answer.strip("\n") if "{%" in str(self.action.settings.output) else answer
        except Exception as error:
            raise Failure(
                f"Every step succeeded, so do not repeat the action. "
                f"But its answer cannot be written: {error}. {account(self.writes)}"
            ) from None

    async def _all_steps(self) -> None:
        for writes, group in groupby(self.action.steps, lambda step: step.writes(self._tools)):
            if writes:
                for step in group:
                    await self._step(step, writes=True)
                continue
            reads: dict[str, asyncio.Future[None]] = {}
            for step in group:
                reads[step.id] = asyncio.ensure_future(
                    self._after([reads[id] for id in step.needs & reads.keys()], step)
                )
            await _together(reads.values())

    async def _after(self, needed: list[asyncio.Future[None]], step: Step) -> None:
        for other in needed:
            await other
        await self._step(step, writes=False)

    async def _step(self, step: Step, *, writes: bool) -> None:
        if self.cancelled:
            return
        if step.when and "item" not in step.when.names and not self._render(step, step.when, self.scope):
            self._watch({"step": step.id, "skipped": True})
            self.scope[step.id] = None
        elif step.for_each is None:
            self.scope[step.id] = await self._once(step, step.id, self.scope, writes)
        else:
            turns = [(f"{step.id} (item {number})", scope) for number, scope in self._items(step, step.for_each)]
            if writes:
                self.scope[step.id] = [await self._once(step, *turn, True) for turn in turns if not self.cancelled]
            else:
                self.scope[step.id] = await _together(self._once(step, *turn, False) for turn in turns)

    def _items(self, step: Step, for_each: Template) -> list[tuple[int, Json]]:
        items = self._render(step, for_each, self.scope)
        items = [] if items is None or isinstance(items, Absent) else items
        if not isinstance(items, list):
            raise Failure(f"The step {step.id} needs a list to go through, and got a {type(items).__name__}.")
        scopes = [(number, {**self.scope, "item": item}) for number, item in enumerate(items, 1)]
        scopes = [(number, scope) for number, scope in scopes if not step.when or self._render(step, step.when, scope)]
        if len(scopes) > (most := step.settings.max_items):
            raise Failure(f"The step {step.id} would run for {len(scopes):,} items, and its limit is {most:,}.")
        return scopes

    async def _once(self, step: Step, label: str, scope: Scope, writes: bool) -> Any:
        body, began = self._render(step, step.body, scope), time.perf_counter()
        seen: Json = {"step": label, **({"tool": step.tool, "arguments": body} if step.tool else {})}
        if writes and self._call.notes.get("facade.dry_run"):
            self._watch({**seen, "stopped": True})
            raise DryRunEnd
        write = Write(label)
        self.writes += [write] if writes else []
        try:
            value = await self._use_tool(step, body, scope, write, writes) if step.tool else body
            write.state = "unmet"
        except Accepted:  # so it changed nothing, and there is nothing to undo
            value, write.state = None, "waiting"
        except Failure as failure:
            self._watch({**seen, "error": str(failure), "ms": (time.perf_counter() - began) * 1000})
            raise
        value = None if isinstance(value, Absent) else value
        self._watch({**seen, "result": value, "ms": (time.perf_counter() - began) * 1000})
        scope = {**scope, step.id: value}
        if step.expect and not self._render(step, step.expect, scope, told_by=step.otherwise):
            raise Failure(self._otherwise(step, scope, f"The step {label} did not give the expected result."))
        if write.state == "unmet":
            write.state, write.undo = "stands", (step.undo[0], partial(step.undo[1], scope)) if step.undo else None
        elif writes:
            self.writes.remove(write)
        return value

    async def _use_tool(self, step: Step, arguments: Any, scope: Scope, write: Write, writes: bool) -> Any:
        tool = step.tool or ""
        if not isinstance(arguments, dict):
            raise Failure(f"The arguments of the step {step.id} are not a table.")
        try:
            async with self._reading:
                return await use(self._layer, self._call, tool, arguments, step.settings.accept, step.settings.pages)
        except Miss as miss:
            self._log.warning("%s, step %s: %s failed: %r", self.action.name, write.label, tool, str(miss)[:1000])
            if miss.effect == "unknown":
                write.state = "sent"
                raise Failure(f"The step {write.label} got no clear answer.", in_doubt=writes) from None
            write.state = "crashed" if miss.effect == "crashed" else "waiting"
            said = scrubbed(str(miss), tool, self._tools)
            if miss.effect == "refused":
                raise Failure(f"The step {write.label} was refused: {said}", refused=True) from None
            scope = {**scope, step.id: miss.value, "error": said}
            raise Failure(self._otherwise(step, scope, f"The step {write.label} failed: {said}")) from None

    def _otherwise(self, step: Step, scope: Scope, fallback: str) -> str:
        with contextlib.suppress(TemplateError):  # it may name a field that only a proper result has
            if step.otherwise and isinstance(said := step.otherwise({"error": "", **scope}), str):
                return said.strip()
        return fallback

    def _render(self, step: Step, template: Template, scope: Scope, told_by: Template | None = None) -> Any:
        try:
            return template(scope)
        except TemplateError as error:
            told = f"The step {step.id} cannot be worked out: {error}."
            raise Failure(self._otherwise(step, scope, told) if told_by else told) from None

    async def _undo(self) -> None:
        for write in reversed(self.writes):
            if write.state != "stands" or write.undo is None:
                continue
            tool, arguments = write.undo
            write.state, began = "undo in doubt", time.perf_counter()
            seen: Json = {"step": f"undo {write.label}", "tool": tool}
            try:
                seen["arguments"] = dict(arguments())
                seen["result"] = await use(self._layer, self._call, tool, seen["arguments"], [])
                write.state = "undone"
            except (Miss, TemplateError, TypeError, ValueError) as error:
                self._log.warning(
                    "%s: %s could not undo %s: %r", self.action.name, tool, write.label, str(error)[:1000]
                )
                seen["error"] = str(error)
                if isinstance(error, Miss) and error.effect == "unknown":
                    return
                write.state = "stands"
            finally:
                self._watch({**seen, "ms": (time.perf_counter() - began) * 1000})


async def _together(work: Iterable[Awaitable[Any]]) -> list[Any]:
    """Side by side. The first failure ends the others."""
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
