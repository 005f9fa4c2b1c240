"""Works out an action's templates beside the event loop, so that a slow one holds up nothing and can be stopped."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from mcp_footbridge import Json, run_in_thread

from ..actions.compiler import Action, Step
from ..calls.results import Reply
from ..errors import ActionError
from ..templates.template import Absent, Scope, Template, TemplateError, as_json
from .labels import Label, item_names

MAX_THREADS = 32
_T = TypeVar("_T")


class Renderer:
    """Owns the limit on the threads in which all runs render their templates."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_THREADS)

    async def render(self, template: Template, scope: Scope) -> Any:
        """Return a template's value. Raises `TemplateError`."""
        return await self._compute(template, scope, is_constant=template.is_constant)

    async def for_step(self, step: Step, template: Template, scope: Scope) -> Any:
        """Return the value of one of a step's templates. Raises `ActionError`."""
        try:
            return await self.render(template, scope)
        except TemplateError as error:
            raise step_error(step, error) from None

    async def item_scopes(self, step: Step, for_each: Template, label: Label, scope: Scope) -> list[tuple[Label, Json]]:
        """Return a label and a scope for each item that the step's `when` lets through. Raises `ActionError`."""
        try:
            return await self._compute(lambda copy: _item_scopes(step, for_each, label, copy), scope)
        except TemplateError as error:
            raise step_error(step, error) from None

    async def otherwise(self, step: Step, scope: Scope) -> str | None:
        """Return the step's `otherwise` text, if it has one that can be rendered."""
        if step.otherwise:
            with contextlib.suppress(TemplateError):  # The template may name a field that only a proper result has.
                message = await self.render(step.otherwise, {"error": "", **scope})
                if isinstance(message, str):
                    return message.strip()
        return None

    async def output(self, action: Action, scope: Scope) -> Reply:
        """Return the action's answer, as a value and as text."""
        return await self._compute(lambda copy: _output(action, copy), scope, is_constant=action.output.is_constant)

    async def _compute(self, work: Callable[[Scope], _T], scope: Scope, *, is_constant: bool = False) -> _T:
        if is_constant:
            return work(scope)
        async with self._slots:
            try:
                return await run_in_thread(work, dict(scope))  # Other steps add to the scope meanwhile.
            except RuntimeError as error:  # The system has no thread left. The run must still tell of its writes.
                raise TemplateError(str(error)) from None


def step_error(step: Step, error: TemplateError) -> ActionError:
    """Return the error of a step with a template that cannot be rendered."""
    return ActionError(f"The step {step.id} cannot be worked out: {error}.")


def _item_scopes(step: Step, for_each: Template, label: Label, scope: Scope) -> list[tuple[Label, Json]]:
    items = for_each(scope)
    if items is None or isinstance(items, Absent):
        return []
    if not isinstance(items, list):
        raise ActionError(f"The step {step.id} needs a list to go through, and got a {type(items).__name__}.")
    chosen = {
        number: item for number, item in enumerate(items, 1) if step.when is None or step.when({**scope, "item": item})
    }
    limit = step.settings.max_items
    if len(chosen) > limit:
        raise ActionError(f"The step {step.id} would run for {len(chosen):,} items, and its limit is {limit:,}.")
    names = dict(zip(chosen, item_names(list(chosen.values())), strict=True))
    return [(label.item(number, names[number]), {**scope, "item": item}) for number, item in chosen.items()]


def _output(action: Action, scope: Scope) -> Reply:
    answer = action.output(scope)
    if isinstance(answer, str) and "{%" in str(action.settings.output):
        answer = answer.strip("\n")
    text = answer if isinstance(answer, str) else as_json(answer)
    return Reply(answer, result={"content": [{"type": "text", "text": text}]})
