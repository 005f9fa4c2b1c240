"""Carries out a step once, for one item if it has several: it calls, pages, waits, and checks the result."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json, Refusal

from .. import notes
from ..actions.compiler import Action, Step, Target
from ..calls.results import Reply, http_facts
from ..errors import ActionError, Cause, DryRunStopped, OutputError, ToolCallError
from ..runs.labels import Label
from ..runs.state import RunState
from ..runs.writes import OUTCOME_OF_FAILURE, Write
from ..templates.number_text import as_arguments
from ..templates.template import Absent, Scope
from .paging import Pager
from .waiting import wait

_ADVICE: dict[Cause, str] = {
    "credential": " The system refused the bridge's credential or its rights, so tell the user.",
    "outage": " The system is down, overloaded or broken for now.",
}


@dataclass(frozen=True)
class Context:
    """What a step knows of the action that it belongs to."""

    state: RunState
    action: Action
    is_repeated: bool
    """Whether an outer step polls or pages the action."""
    reads_more: set[str]
    """The steps of which the action, or an outer one, finds out whether pages were left."""
    run_inner: Callable[[Action, Json, Label, bool, Step], Awaitable[Reply]]
    """Runs an inner action with its checked input and its label, for a step. The flag marks a poll or a page."""


class StepCall:
    """One execution of a step. It owns the step's write, if it makes one."""

    def __init__(self, context: Context, step: Step, label: Label, scope: Scope) -> None:
        self._context, self._state, self._step, self._label, self._scope = context, context.state, step, label, scope
        self._renderer = context.state.services.renderer
        self._write: Write | None = None
        self._is_cut_silently = False

    async def run(self) -> Reply:
        """Return the step's reply once it has passed `expect`. Raises `ActionError`."""
        state, step = self._state, self._step
        state.stop_if_cancelled()
        body = await self._renderer.for_step(step, step.body, self._scope)
        began = time.perf_counter()
        report: Json = {"step": self._label.shown}
        if step.target:
            report.update(tool=step.target.name, arguments=body)
        if notes.is_dry_run(state.call) and self._stops_a_dry_run():
            state.report({**report, "stopped": True})
            raise DryRunStopped
        try:
            reply = await self._call(step.target, body) if step.target else Reply(_none_if_absent(body))
        except ActionError as error:
            state.report({**report, "error": str(error)}, began)
            raise
        state.report({**report, "result": reply.value}, began)
        await self._check(reply)
        if self._is_cut_silently and step.id not in self._context.reads_more:
            limit = f"pages = {step.settings.pages}"
            state.remarks[f"The step {step.id} stopped before the last page ({limit}), so there may be more."] = None
        return reply

    def _stops_a_dry_run(self) -> bool:
        """An inner action that writes is entered, and stops at its own first write."""
        resolver, target = self._state.resolver, self._step.target
        is_entered = target and resolver.action_for(target) and resolver.writes(target) and not self._step.undo
        return resolver.is_write(self._step) and not is_entered

    def _scope_with(self, reply: Reply) -> Json:
        """Return the scope in which the step's own id stands for this reply."""
        scope = {**self._scope, self._step.id: reply.value}
        if self._context.action.has_http:
            scope["http"] = {**scope["http"], self._step.id: http_facts(reply.http)}
        return scope

    async def _call(self, target: Target, arguments: Any) -> Reply:
        step, until = self._step, self._step.until
        if not isinstance(arguments, dict):
            raise ActionError(f"The arguments of the step {step.id} are not a table.")
        if until is None:
            return await self._fetch_whole(target, arguments)

        async def is_awaited(reply: Reply) -> bool:
            return bool(await self._renderer.for_step(step, until, self._scope_with(reply)))

        return await wait(self._state, step, self._label, lambda: self._fetch_whole(target, arguments), is_awaited)

    async def _fetch_whole(self, target: Target, arguments: Json) -> Reply:
        """Return the reply with all its pages."""
        try:
            reply, is_accepted = await self._fetch_first(target, arguments)
        except ToolCallError as error:
            raise await self._tool_failure(error, target) from None
        if self._step.settings.pages is None or is_accepted:
            return reply
        pager = Pager(self._state, self._step, self._label, self._scope_with, self._fetch_further)
        try:
            joined = await pager.collect(target, arguments, reply)
        except ToolCallError as error:
            error.kind = "incomplete"  # Whatever became of this page, the first one's call has run.
            raise await self._tool_failure(error, self._step.next or target) from None
        self._is_cut_silently = bool(joined.value.more) and not pager.has_remarked
        return joined

    async def _fetch_first(self, target: Target, arguments: Json) -> tuple[Reply, bool]:
        """Make the step's own call. Return its reply, and whether that is a failure which the step accepts."""
        state, step = self._state, self._step
        is_repeated = self._context.is_repeated or bool(step.until or step.next)
        inner = state.resolver.action_for(target)
        if inner:
            return await self._run_inner(inner, arguments, is_repeated=is_repeated), False
        call = state.tool_call(target, self._label, is_repeated=is_repeated)
        if state.resolver.is_write(step):
            self._write = state.must_finish = Write(self._label, call)
            state.writes.append(self._write)
        try:
            async with state.call_slots:
                reply = await call.run(arguments, step.settings.accept)
        finally:
            if self._write is None and call.record.effect != "none":  # It was listed as a read, and has written.
                self._write = Write(self._label, call)
                state.writes.append(self._write)
        if self._write and call.accepted:  # There is no result from which to work out an undo.
            self._write.outcome = "no_effect" if call.accepted == "failed" else "unknown"
        elif self._write:
            self._write.outcome, self._write.reply = "unchecked", reply
        return reply, call.accepted is not None

    async def _fetch_further(self, target: Target, arguments: Json, meta: Json | None) -> Reply:
        inner = self._state.resolver.action_for(target)
        if inner:
            return await self._run_inner(inner, arguments, is_repeated=True)
        async with self._state.call_slots:
            return await self._state.tool_call(target, self._label, is_repeated=True).run(arguments, meta=meta)

    async def _run_inner(self, action: Action, arguments: Json, *, is_repeated: bool) -> Reply:
        earlier_writes = len(self._state.writes)
        arguments = as_arguments(arguments, action.input.schema)
        try:
            inputs = action.input.check(arguments, advice="", unchecked=notes.get_unchecked(self._state.call))
            reply = await self._context.run_inner(action, inputs, self._label, is_repeated, self._step)
        except (Refusal, OutputError) as error:
            raise await self._failure(self._scope, f"The step {self._label.shown} failed: {error}") from None
        except ActionError as error:
            if error.keeps_writes or error.refused:
                raise
            raise await self._failure({**self._scope, "error": str(error)}, str(error), error.cause) from None
        if self._step.undo:
            self._take_over_undo(self._step.undo, action, self._state.writes[earlier_writes:], reply)
        return reply

    def _take_over_undo(self, undo: Target, action: Action, inner_writes: list[Write], reply: Reply) -> None:
        """Let the step's own undo stand for those of the inner action, or both would take the same change back."""
        applied = [write for write in inner_writes if write.state == "applied"]
        # As with a tool, the undo itself shows that an action writes, although all its tools claim to be reads.
        if applied or not any(map(self._state.resolver.is_write, action.steps)):
            self._state.writes[:] = [write for write in self._state.writes if write not in applied]
            self._state.writes.append(Write(self._label, None, "applied", reply, (undo, self._scope_with(reply))))

    async def _tool_failure(self, error: ToolCallError, target: Target) -> ActionError:
        """Set the write's outcome, and return the error that ends the action."""
        state, name = self._state, self._label.shown
        log = state.services.log
        log.warning("%s, step %s: %s failed: %r", state.call.name, self._label.recorded, target.name, str(error)[:1000])
        if self._write:
            self._write.outcome = OUTCOME_OF_FAILURE[error.kind]
        advice = _ADVICE.get(error.cause, "")
        if error.kind == "unknown":
            message = f"The step {name} got no clear answer.{advice}"
            return ActionError(message, keeps_writes=self._write is not None, cause=error.cause)
        reason = state.redact(str(error), target)
        if error.kind == "refused":
            return ActionError(f"The step {name} was refused: {reason}", refused=True)
        if error.kind == "incomplete" and self._write:  # `otherwise` would say that the write has failed.
            return ActionError(f"The step {name} ran, but gave no whole result: {reason}", keeps_writes=True)
        scope = {**self._scope_with(Reply(error.value, error.http)), "error": reason}
        return await self._failure(scope, f"The step {name} failed: {reason.rstrip('.')}.{advice}", error.cause)

    async def _check(self, reply: Reply) -> None:
        """Hold a result against `expect`. Only a write that passes counts as applied, and can be undone."""
        state, step, scope = self._state, self._step, self._scope_with(reply)
        write = self._write if self._write and self._write.outcome == "unchecked" else None
        if not (write and step.undo):  # No undo depends on the check, so a cancellation may stop it.
            state.must_finish = None
            if step.expect:
                state.stop_if_cancelled()
        problem = None
        try:
            if step.expect and not await self._renderer.for_step(step, step.expect, scope):
                problem = f"The step {self._label.shown} did not give the expected result."
        except ActionError as error:
            problem = str(error)
        state.must_finish = None
        if write:
            write.outcome = "unexpected" if problem else "applied"
            write.undo = (step.undo, scope) if step.undo else None
        if problem:
            raise await self._failure(scope, problem)

    async def _failure(self, scope: Scope, default: str, cause: Cause = "request") -> ActionError:
        """Return the error of a failed step, in the words of its `otherwise` if anybody is left to read them."""
        self._state.must_finish = None
        otherwise = None if self._state.cancelled else await self._renderer.otherwise(self._step, scope)
        if otherwise is None:
            return ActionError(default, cause=cause)
        if cause == "request":
            return ActionError(otherwise)
        message = f"{default.rstrip('.')}. The action's own message, which may not apply to this: {otherwise}"
        return ActionError(message, cause=cause)


def _none_if_absent(value: Any) -> Any:
    return None if isinstance(value, Absent) else value
