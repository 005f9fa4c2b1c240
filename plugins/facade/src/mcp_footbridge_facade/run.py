"""Runs the steps of an action in order, and undoes its writes if it fails."""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Awaitable, Iterable, Mapping
from functools import partial
from itertools import groupby
from typing import Any

from mcp_footbridge import Call, Json, Layer, Refusal

from . import notes
from .actions import Action, Step
from .errors import AcceptedStatus, ActionError, DryRunStopped, ToolCallError
from .redaction import redact
from .templates import Absent, Scope, Template, TemplateError, as_json
from .tool_calls import call_tool
from .writes import Write, describe_writes

MAX_CONCURRENT_READS = 16


class ActionRun:
    """One execution of an action. It owns the steps' results and the record of the writes.

    Reads that follow one another run concurrently. A write always runs alone.
    """

    def __init__(
        self, action: Action, call: Call, scope: Json, layer: Layer, tools: Mapping[str, Json], log: logging.Logger
    ) -> None:
        self.action, self._call, self._layer, self._tools, self._log = action, call, layer, tools, log
        self.scope = {**scope, "run": {"id": str(uuid.uuid4())}}
        self.writes: list[Write] = []
        self.cancelled = False
        self._steps_task: asyncio.Task[None] | None = None
        self._call_slots = asyncio.Semaphore(MAX_CONCURRENT_READS)
        self._report_step = notes.get_watcher(call)

    def mark_sent(self) -> None:
        """Note that a step's call has passed every policy, and is being sent."""
        # No read runs beside a write, so if a write is pending, the call is that write.
        if self.writes and self.writes[-1].state == "pending":
            self.writes[-1].state = "sent"

    def check_retry(self) -> None:
        """Refuse to send a step again once the run is cancelled. An undo may still be sent again."""
        if self.cancelled and self._steps_task and not self._steps_task.done():
            raise Refusal("The action was cancelled.")

    def cancel(self) -> None:
        """Stop the steps. A write that is in flight may finish, as nobody would know its outcome otherwise."""
        self.cancelled = True
        write_in_flight = bool(self.writes) and self.writes[-1].state == "sent"
        if self._steps_task and not write_in_flight:
            self._steps_task.cancel()

    async def execute(self) -> str:
        """Run the action and return its answer. Raises `ActionError`, which tells what became of each write."""
        self._steps_task = asyncio.ensure_future(self._run_steps())
        try:
            await asyncio.wait([self._steps_task])
        finally:
            self._steps_task.cancel()
        try:
            if not self._steps_task.cancelled():
                self._steps_task.result()
            if self.cancelled or self._steps_task.cancelled():
                raise ActionError("The action was cancelled.")
        except ActionError as error:
            self.writes = [write for write in self.writes if write.state != "pending"]
            message = f"{str(error).rstrip('.')}. "
            if error.in_doubt:
                message += "Nothing was undone. "
            else:
                await self._undo_writes()
            message += describe_writes(self.writes)
            self._log.warning("%s did not finish. %s", self.action.name, message)
            raise ActionError(message, in_doubt=error.in_doubt, refused=error.refused and not self.writes) from None
        return self._render_output()

    def _render_output(self) -> str:
        try:
            answer = self.action.output(self.scope)
            if not isinstance(answer, str):
                return as_json(answer)
            has_block_tags = "{%" in str(self.action.settings.output)
            return answer.strip("\n") if has_block_tags else answer
        except Exception as error:
            raise ActionError(
                f"Every step succeeded, so do not repeat the action. "
                f"But its answer cannot be written: {error}. {describe_writes(self.writes)}"
            ) from None

    async def _run_steps(self) -> None:
        for is_write, steps in groupby(self.action.steps, lambda step: step.is_write(self._tools)):
            if is_write:
                for step in steps:
                    await self._run_step(step, is_write=True)
                continue
            reads: dict[str, asyncio.Future[None]] = {}
            for step in steps:
                dependencies = [reads[id] for id in step.dependencies & reads.keys()]
                reads[step.id] = asyncio.ensure_future(self._read_after(dependencies, step))
            await _gather_or_cancel(reads.values())

    async def _read_after(self, dependencies: list[asyncio.Future[None]], step: Step) -> None:
        for dependency in dependencies:
            await dependency
        await self._run_step(step, is_write=False)

    async def _run_step(self, step: Step, *, is_write: bool) -> None:
        """Run a step once or for each of its items, and put its result into the scope."""
        if self.cancelled:
            return
        if self._is_skipped(step):
            self._report_step({"step": step.id, "skipped": True})
            self.scope[step.id] = None
        elif step.for_each is None:
            self.scope[step.id] = await self._run_once(step, step.id, self.scope, is_write=is_write)
        elif is_write:
            results = []
            for label, scope in self._item_scopes(step, step.for_each):
                if not self.cancelled:
                    results.append(await self._run_once(step, label, scope, is_write=True))
            self.scope[step.id] = results
        else:
            items = self._item_scopes(step, step.for_each)
            reads = [self._run_once(step, label, scope, is_write=False) for label, scope in items]
            self.scope[step.id] = await _gather_or_cancel(reads)

    def _is_skipped(self, step: Step) -> bool:
        """Tell whether `when` skips the whole step. A `when` that mentions `item` filters the items instead."""
        if step.when is None or "item" in step.when.names:
            return False
        return not self._render(step, step.when, self.scope)

    def _item_scopes(self, step: Step, for_each: Template) -> list[tuple[str, Json]]:
        """Return a label and a scope for each item that the step's `when` lets through."""
        items = self._render(step, for_each, self.scope)
        if items is None or isinstance(items, Absent):
            return []
        if not isinstance(items, list):
            raise ActionError(f"The step {step.id} needs a list to go through, and got a {type(items).__name__}.")
        scopes = []
        for number, item in enumerate(items, 1):
            scope = {**self.scope, "item": item}
            if step.when is None or self._render(step, step.when, scope):
                scopes.append((f"{step.id} (item {number})", scope))
        limit = step.settings.max_items
        if len(scopes) > limit:
            raise ActionError(f"The step {step.id} would run for {len(scopes):,} items, and its limit is {limit:,}.")
        return scopes

    async def _run_once(self, step: Step, label: str, scope: Scope, *, is_write: bool) -> Any:
        """Call the step's tool or compute its value, check the result against `expect`, and return it."""
        body = self._render(step, step.body, scope)
        began = time.perf_counter()
        report: Json = {"step": label}
        if step.tool:
            report.update(tool=step.tool, arguments=body)
        if is_write and notes.is_dry_run(self._call):
            self._report_step({**report, "stopped": True})
            raise DryRunStopped
        write = Write(label)  # A read takes the same path, but is not put on record.
        if is_write:
            self.writes.append(write)
        try:
            value = await self._call_step_tool(step, body, scope, write, is_write=is_write) if step.tool else body
            write.state = "unexpected"  # It stays so unless the result passes `expect`.
        except AcceptedStatus:  # The call changed nothing, so there is nothing to undo.
            value = None
            write.state = "pending"
        except ActionError as error:
            self._report_step({**report, "error": str(error), "ms": _milliseconds_since(began)})
            raise
        if isinstance(value, Absent):
            value = None
        self._report_step({**report, "result": value, "ms": _milliseconds_since(began)})
        scope = {**scope, step.id: value}
        self._check_expectation(step, label, scope)
        if write.state == "unexpected":
            write.state = "applied"
            if step.undo:
                write.undo = (step.undo.tool, partial(step.undo.arguments, scope))
        elif is_write:
            self.writes.remove(write)
        return value

    async def _call_step_tool(self, step: Step, arguments: Any, scope: Scope, write: Write, *, is_write: bool) -> Any:
        """Return the tool's value. If the call fails, set the write's state and raise `ActionError`."""
        tool, settings = step.tool or "", step.settings
        if not isinstance(arguments, dict):
            raise ActionError(f"The arguments of the step {step.id} are not a table.")
        try:
            async with self._call_slots:
                return await call_tool(self._layer, self._call, tool, arguments, settings.accept, settings.pages)
        except ToolCallError as error:
            self._log.warning("%s, step %s: %s failed: %r", self.action.name, write.label, tool, str(error)[:1000])
            if error.kind == "unknown":
                write.state = "sent"
                raise ActionError(f"The step {write.label} got no clear answer.", in_doubt=is_write) from None
            write.state = "crashed" if error.kind == "crashed" else "pending"
            reason = redact(str(error), tool, self._tools)
            if error.kind == "refused":
                raise ActionError(f"The step {write.label} was refused: {reason}", refused=True) from None
            scope = {**scope, step.id: error.value, "error": reason}
            raise ActionError(_failure_message(step, scope, f"The step {write.label} failed: {reason}")) from None

    def _check_expectation(self, step: Step, label: str, scope: Scope) -> None:
        if step.expect is None:
            return
        try:
            is_met = self._render(step, step.expect, scope)
        except ActionError as error:
            raise ActionError(_failure_message(step, scope, str(error))) from None
        if not is_met:
            raise ActionError(_failure_message(step, scope, f"The step {label} did not give the expected result."))

    def _render(self, step: Step, template: Template, scope: Scope) -> Any:
        try:
            return template(scope)
        except TemplateError as error:
            raise ActionError(f"The step {step.id} cannot be worked out: {error}.") from None

    async def _undo_writes(self) -> None:
        """Undo the applied writes, the newest first. Stop at an undo whose outcome is unknown."""
        for write in reversed(self.writes):
            if write.state != "applied" or write.undo is None:
                continue
            tool, render_arguments = write.undo
            write.state = "undo_unknown"
            began = time.perf_counter()
            report: Json = {"step": f"undo {write.label}", "tool": tool}
            try:
                report["arguments"] = dict(render_arguments())
                report["result"] = await call_tool(self._layer, self._call, tool, report["arguments"], accept=[])
                write.state = "undone"
            except (ToolCallError, TemplateError, TypeError, ValueError) as error:
                self._log.warning(
                    "%s: %s could not undo %s: %r", self.action.name, tool, write.label, str(error)[:1000]
                )
                report["error"] = str(error)
                if isinstance(error, ToolCallError) and error.kind == "unknown":
                    return
                write.state = "applied"
            finally:
                self._report_step({**report, "ms": _milliseconds_since(began)})


def _failure_message(step: Step, scope: Scope, default: str) -> str:
    """Return the step's `otherwise` text, or the default if it has none that can be rendered."""
    if step.otherwise:
        with contextlib.suppress(TemplateError):  # The template may name a field that only a proper result has.
            message = step.otherwise({"error": "", **scope})
            if isinstance(message, str):
                return message.strip()
    return default


def _milliseconds_since(began: float) -> float:
    return (time.perf_counter() - began) * 1000


async def _gather_or_cancel(awaitables: Iterable[Awaitable[Any]]) -> list[Any]:
    """Await all of them concurrently. The first failure cancels the others."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
