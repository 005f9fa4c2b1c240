"""Runs the steps of one action in their order, and works out its answer."""

import asyncio
import uuid
from collections.abc import Awaitable, Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

from mcp_footbridge import Json

from ..actions.compiler import Action, Step
from ..calls.results import Reply, http_facts
from ..errors import OutputError
from ..runs.labels import Label
from ..runs.preflight import Preflight
from ..runs.questions import confirm
from ..runs.state import RunState
from ..templates.dates import time_functions
from ..templates.template import FUNCTIONS
from .step_call import Context, StepCall

CANCEL_SECONDS = 1.0
_T = TypeVar("_T")


def inner_run_id(outer_id: str, name: str) -> str:
    """Return the `run.id` of an inner action. Each has its own, or its idempotency keys would repeat another's."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{outer_id} {name}"))


class StepRunner:
    """Owns the scope of one action within a run. `label` is that of the outer step, if it is an inner action.

    Reads that follow one another run concurrently. A step that writes, waits or asks runs alone.
    """

    def __init__(
        self,
        state: RunState,
        action: Action,
        inputs: Json,
        run_id: str,
        label: Label,
        *,
        is_repeated: bool = False,
        is_paged: bool = False,
        outer_reads_more: bool = False,
    ) -> None:
        self._state, self._action, self._run_id, self._label = state, action, run_id, label
        passed_on = {action.output.lone_name} if outer_reads_more and action.output.lone_name else set()
        self._context = Context(state, action, is_repeated, action.reads_more | passed_on, self._run_inner)
        self._renderer, variables = state.services.renderer, state.services.variables
        functions = {**FUNCTIONS, **time_functions(state.clock.now), "http": {}}
        self._scope: Json = {**functions, **variables, "vars": variables, "input": inputs, "run": {"id": run_id}}
        self._replies: dict[str, Reply] = {}
        self._is_paged = is_paged
        """Whether an outer step runs this action once for each page."""
        self._missed_pages: dict[str, None] = {}
        """These are remarks for the answer. An error does without them."""
        self._preflight = Preflight(state, action)

    async def run(self, *, is_undone_whole: bool = False) -> Reply:
        """Return the action's answer. Raises `ActionError`, `OutputError` and `DryRunStopped`, and undoes nothing.

        `is_undone_whole` says that the outer step has an undo, which needs the answer even after a cancellation.
        """
        action = self._action
        if action.confirm:
            await self._preflight.before_start(self._scope)
            await confirm(self._state, action.confirm, self._scope, self._label, action.name)
        for runs_alone, steps in groupby(action.steps, self._state.resolver.runs_alone):
            if runs_alone:
                for step in steps:
                    await self._run_step(step)
            else:
                await self._run_side_by_side(steps)
        if not is_undone_whole:
            self._state.stop_if_cancelled()
        return await self._answer()

    async def _answer(self) -> Reply:
        reply = self._replies.get(self._action.output.lone_name or "")
        self._state.remarks.update(self._missed_pages)
        if reply and reply.result:
            if reply.http.get("more") and self._action.output.lone_name not in self._context.reads_more:
                self._state.remarks["The system gave one page of several, so there is more."] = None
            return reply
        try:
            answer = await self._renderer.output(self._action, self._scope)
        except Exception as error:
            raise OutputError(str(error)) from None
        return replace(reply, result=answer.result) if reply else answer  # Joined pages keep their `more`.

    async def _run_side_by_side(self, steps: Iterable[Step]) -> None:
        async def run_after(dependencies: list[asyncio.Future[None]], step: Step) -> None:
            for dependency in dependencies:
                await dependency
            await self._run_step(step)

        reads: dict[str, asyncio.Future[None]] = {}
        for step in steps:
            dependencies = [reads[id] for id in step.dependencies & reads.keys()]
            reads[step.id] = asyncio.ensure_future(run_after(dependencies, step))
        await _gather_or_cancel(reads.values())

    async def _run_step(self, step: Step) -> None:
        """Run a step once or for each of its items, and put its result into the scope."""
        state, label = self._state, self._label.step(step.id)
        state.stop_if_cancelled()
        if step.condition and not await self._renderer.for_step(step, step.condition, self._scope):
            state.report({"step": label.shown, "skipped": True})
            self._store(step, Reply(), http_facts({}))
            return
        executions = [(label, self._scope)]
        if step.for_each:
            executions = await self._renderer.item_scopes(step, step.for_each, label, self._scope)
        is_write = state.resolver.is_write(step)
        if executions and (is_write or step.confirm):
            await self._preflight.before_step(step, self._scope)
        if executions and step.confirm:
            await confirm(state, step.confirm, self._scope, label, f"The step {label.shown}")
        calls = (StepCall(self._context, step, *execution).run() for execution in executions)
        replies = [await call for call in calls] if is_write or not step.for_each else await _gather_or_cancel(calls)
        if any(reply.http.get("more") for reply in replies) and not self._deals_with_pages(step):
            remark = f"The step {step.id} got only one page of a longer list, so it may have missed items."
            self._missed_pages[remark] = None
        if step.for_each:
            self._store(step, Reply.of_items(replies), [http_facts(reply.http) for reply in replies])
        else:
            self._store(step, replies[0], http_facts(replies[0].http))

    def _deals_with_pages(self, step: Step) -> bool:
        """Tell whether a step's further pages are fetched, looked for or reported elsewhere."""
        is_answer = step.id == self._action.output.lone_name and not step.for_each
        is_action = step.target is not None and self._state.resolver.action_for(step.target) is not None
        is_looked_for = step.id in self._action.mentions_more | self._context.reads_more
        return self._is_paged or step.settings.pages is not None or is_looked_for or is_answer or is_action

    def _store(self, step: Step, reply: Reply, http: Any) -> None:
        self._replies[step.id], self._scope[step.id] = reply, reply.value
        if self._action.has_http:
            self._scope["http"] = {**self._scope["http"], step.id: http}  # A thread may be reading the old table.

    async def _run_inner(self, action: Action, inputs: Json, label: Label, is_repeated: bool, step: Step) -> Reply:
        run_id = inner_run_id(self._run_id, label.recorded)
        reads_more = step.id in self._context.reads_more
        inner = StepRunner(
            self._state,
            action,
            inputs,
            run_id,
            label,
            is_repeated=is_repeated,
            is_paged=self._is_paged or step.settings.pages is not None,
            outer_reads_more=reads_more,
        )
        return await inner.run(is_undone_whole=bool(step.undo))


async def _gather_or_cancel(awaitables: Iterable[Awaitable[_T]]) -> list[_T]:
    """Await all of them concurrently. The first failure cancels the others."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        if not all(task.done() for task in tasks):  # One that only claimed to read tells of its write as it ends.
            await asyncio.wait(tasks, timeout=CANCEL_SECONDS)
