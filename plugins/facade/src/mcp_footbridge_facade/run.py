"""Runs the steps of an action in order, and undoes its writes if it fails."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Iterable, Mapping
from itertools import groupby
from typing import Any

from mcp_footbridge import Call, Json, Layer, Refusal, is_read_only

from . import notes
from .actions import Action, Step
from .errors import AcceptedStatus, ActionError, DryRunStopped, OutputError, ToolCallError
from .redaction import redact
from .rendering import Renderer
from .templates import Absent, Scope, TemplateError
from .tool_calls import ToolCall
from .writes import OUTCOME_OF_FAILURE, Write, describe_writes

MAX_CONCURRENT_READS = 16


class ActionRun:
    """One execution of an action. It owns the steps' results and the record of the writes.

    Reads that follow one another run concurrently. A write always runs alone.
    """

    def __init__(
        self,
        action: Action,
        call: Call,
        scope: Json,
        layer: Layer,
        tools: Mapping[str, Json],
        renderer: Renderer,
        log: logging.Logger,
    ) -> None:
        self.action, self._call, self._layer, self._tools, self._log = action, call, layer, tools, log
        self._renderer = renderer
        self.scope = {**scope, "run": {"id": str(uuid.uuid4())}}
        self.writes: list[Write] = []
        self.cancelled = False
        self._must_finish: Write | None = None
        self._steps_task: asyncio.Task[str] | None = None
        self._call_slots = asyncio.Semaphore(MAX_CONCURRENT_READS)
        self._report_step = notes.get_watcher(call)

    def check_retry(self) -> None:
        """Refuse to send a step again once the run is cancelled. An undo may still be sent again."""
        if self.cancelled and self._steps_task and not self._steps_task.done():
            raise Refusal("The action was cancelled.")

    def cancel(self) -> None:
        """Stop the steps. A write that has been sent may finish, as nobody would know whether to undo it otherwise."""
        self.cancelled = True
        if self._steps_task and not (self._must_finish and self._must_finish.call.may_have_run):
            self._steps_task.cancel()
        self._record_effect()  # The action's call ends now, before its steps do.

    def abandon(self) -> None:
        """Stop the steps at once, even in the middle of a write."""
        self._must_finish = None
        self.cancel()

    def _record_effect(self) -> None:
        """Add the writes that the core has not: those under way, and those whose tool claims to be read-only."""
        for write in self.writes:
            if write.state != "no_effect":
                self._call.record.add("unknown" if write.in_doubt else "ran")

    async def execute(self) -> str:
        """Run the action and return its answer. Raises `ActionError`, which tells what became of each write."""
        self._steps_task = asyncio.ensure_future(self._answer())
        try:
            await asyncio.wait([self._steps_task])
            if self._steps_task.cancelled():
                raise ActionError("The action was cancelled.")
            answer = self._steps_task.result()
            self._stop_if_cancelled()
            return answer
        except OutputError as error:
            if self.cancelled:
                raise await self._roll_back(ActionError("The action was cancelled.")) from None
            raise ActionError(
                f"Every step succeeded, so do not repeat the action. "
                f"But its answer cannot be written: {error}. {describe_writes(self.writes)}"
            ) from None
        except ActionError as error:
            raise await self._roll_back(error) from None
        finally:
            self._steps_task.cancel()
            self._record_effect()

    async def _roll_back(self, error: ActionError) -> ActionError:
        """Undo what may be undone, and return the error with what became of each write."""
        message = f"{str(error).rstrip('.')}. "
        if error.in_doubt:
            message += "Nothing was undone. "
        else:
            await self._undo_writes()
        message += describe_writes(self.writes)
        self._log.warning("%s did not finish. %s", self.action.name, message)
        self._record_effect()
        return ActionError(message, refused=error.refused and self._call.record.effect == "none")

    async def _answer(self) -> str:
        await self._run_steps()
        self._stop_if_cancelled()
        try:
            return await self._renderer.output(self.action, self.scope)
        except Exception as error:
            raise OutputError(str(error)) from None

    def _stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise ActionError("The action was cancelled.")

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
        self._stop_if_cancelled()
        if await self._is_skipped(step):
            self._report_step({"step": step.id, "skipped": True})
            self.scope[step.id] = None
        elif step.for_each is None:
            self.scope[step.id] = await self._run_once(step, step.id, self.scope, is_write=is_write)
        else:
            items = await self._renderer.item_scopes(step, step.for_each, self.scope)
            runs = (self._run_once(step, label, scope, is_write=is_write) for label, scope in items)
            self.scope[step.id] = [await run for run in runs] if is_write else await _gather_or_cancel(runs)

    async def _is_skipped(self, step: Step) -> bool:
        """Tell whether `when` skips the whole step. A `when` that mentions `item` filters the items instead."""
        if step.when is None or "item" in step.when.names:
            return False
        return not await self._renderer.for_step(step, step.when, self.scope)

    async def _run_once(self, step: Step, label: str, scope: Scope, *, is_write: bool) -> Any:
        """Call the step's tool or compute its value, check the result against `expect`, and return it."""
        self._stop_if_cancelled()
        body = await self._renderer.for_step(step, step.body, scope)
        began = time.perf_counter()
        report: Json = {"step": label}
        if step.tool:
            report.update(tool=step.tool, arguments=body)
        if is_write and notes.is_dry_run(self._call):
            self._report_step({**report, "stopped": True})
            raise DryRunStopped
        write = Write(label, self._tool_call(step.tool or "", label))  # A read takes the same path, off the record.
        if is_write:
            self.writes.append(write)
            self._must_finish = write
        try:
            value = await self._call_step_tool(step, body, scope, write, is_write=is_write) if step.tool else body
        except ActionError as error:
            self._report_step({**report, "error": str(error), "ms": _milliseconds_since(began)})
            raise
        if isinstance(value, Absent):
            value = None
        self._report_step({**report, "result": value, "ms": _milliseconds_since(began)})
        await self._check_result(step, write, {**scope, step.id: value})
        return value

    def _tool_call(self, tool: str, label: str, *, undo: bool = False) -> ToolCall:
        return ToolCall(self._layer, self._call, tool, label, read_only=is_read_only(self._tools.get(tool)), undo=undo)

    async def _call_step_tool(self, step: Step, arguments: Any, scope: Scope, write: Write, *, is_write: bool) -> Any:
        """Return the tool's value, and set the write's outcome. Raises `ActionError` if the call fails."""
        tool, settings = step.tool or "", step.settings
        if not isinstance(arguments, dict):
            raise ActionError(f"The arguments of the step {step.id} are not a table.")
        try:
            async with self._call_slots:
                value = await write.call.run(arguments, settings.accept, settings.pages)
        except AcceptedStatus as status:  # There is no result from which to work out an undo.
            write.outcome = "unknown" if status.in_doubt else "no_effect"
            return None
        except ToolCallError as error:
            self._log.warning("%s, step %s: %s failed: %r", self.action.name, write.label, tool, str(error)[:1000])
            write.outcome = OUTCOME_OF_FAILURE[error.kind]
            if error.kind == "unknown":
                raise ActionError(f"The step {write.label} got no clear answer.", in_doubt=is_write) from None
            reason = redact(str(error), tool, self._tools)
            if error.kind == "refused":
                raise ActionError(f"The step {write.label} was refused: {reason}", refused=True) from None
            if error.kind == "incomplete" and is_write:  # `otherwise` would say that the write has failed.
                raise ActionError(
                    f"The step {write.label} ran, but gave no whole result: {reason}", in_doubt=True
                ) from None
            scope = {**scope, step.id: error.value, "error": reason}
            raise await self._failure(step, scope, f"The step {write.label} failed: {reason}") from None
        write.outcome = "unchecked"
        return value

    async def _check_result(self, step: Step, write: Write, scope: Scope) -> None:
        """Hold a result against `expect`. Only a write that passes counts as applied, and can be undone."""
        has_run = write.outcome == "unchecked"
        if not (has_run and step.undo):  # No undo depends on the check, so a cancellation may stop it.
            self._must_finish = None
            if step.expect:
                self._stop_if_cancelled()
        problem = None
        try:
            if step.expect and not await self._renderer.for_step(step, step.expect, scope):
                problem = f"The step {write.label} did not give the expected result."
        except ActionError as error:
            problem = str(error)
        self._must_finish = None
        if has_run:
            write.outcome = "unexpected" if problem else "applied"
            write.undo = (step.undo, scope) if step.undo else None
        if problem:
            raise await self._failure(step, scope, problem)

    async def _failure(self, step: Step, scope: Scope, default: str) -> ActionError:
        """Return the error of a failed step, in the words of its `otherwise` if anybody is left to read them."""
        self._must_finish = None
        return ActionError(default if self.cancelled else await self._renderer.failure_message(step, scope, default))

    async def _undo_writes(self) -> None:
        """Undo the applied writes, the newest first. Stop at an undo that got no clear answer."""
        for write in reversed(self.writes):
            if write.state != "applied" or write.undo is None:
                continue
            (tool, arguments), scope = write.undo
            write.undo_call = self._tool_call(tool, write.label, undo=True)
            began = time.perf_counter()
            report: Json = {"step": f"undo {write.label}", "tool": tool}
            try:
                report["arguments"] = dict(await self._renderer.render(arguments, scope))
                report["result"] = await write.undo_call.run(report["arguments"])
                write.outcome = "undone"
            except (ToolCallError, TemplateError, TypeError, ValueError) as error:
                self._log.warning("%s: %s, the undo of %s: %r", self.action.name, tool, write.label, str(error)[:1000])
                report["error"] = str(error)
                kind = error.kind if isinstance(error, ToolCallError) else "failed"
                if kind in ("unknown", "incomplete"):
                    return
                if kind != "crashed":
                    write.undo_call = None
            finally:
                self._report_step({**report, "ms": _milliseconds_since(began)})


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
