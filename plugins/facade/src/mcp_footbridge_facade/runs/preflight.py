"""Stops an action before its first write, and before any question, if a later step is bound to fail.

Such a step has arguments that its tool's schema is certain to refuse, or needs a confirmation that nobody can give.
"""

from itertools import dropwhile
from typing import Any

from .. import notes
from ..actions.compiler import Action, Step
from ..actions.schema_check import Finding, step_findings
from ..errors import ActionError
from ..templates.template import Absent, Scope, Template, TemplateError
from .questions import nobody_to_ask
from .state import RunState

_UNKNOWN = object()


class Preflight:
    """Looks ahead through one action of a run. Its methods raise `ActionError`."""

    def __init__(self, state: RunState, action: Action) -> None:
        self._state, self._action = state, action
        self._can_ask = state.call.can_ask or notes.is_dry_run(state.call)

    async def before_start(self, scope: Scope) -> None:
        """Check the steps from the first write on. A read before it does no harm by failing."""
        steps, is_write = self._action.steps, self._state.resolver.is_write
        from_first_write = list(dropwhile(lambda step: not is_write(step), steps))
        await self._check_ahead(self._action, from_first_write, _without(scope, steps))

    async def before_step(self, step: Step, scope: Scope) -> None:
        """Check a step that is about to write or ask, and the steps after it, of which more is known by now."""
        steps = self._action.steps
        later = steps[steps.index(step) + 1 :]
        known = _without(scope, [step, *later])
        await self._check(self._action, step, known)
        await self._check_ahead(self._action, later, known)

    async def _check_ahead(self, action: Action, steps: list[Step], scope: Scope) -> None:
        for step in steps:
            if self._may_have_obstacle(step) and await self._will_run(step, scope):
                await self._check(action, step, scope)

    def _may_have_obstacle(self, step: Step) -> bool:
        """Tell this without rendering a template, which would cost each sound step a thread."""
        resolver = self._state.resolver
        if (step.confirm and not self._can_ask) or any(map(resolver.action_for, step.targets)):
            return True
        return any(finding.is_certain for finding in step_findings(step, resolver))

    async def _will_run(self, step: Step, scope: Scope) -> bool:
        """Tell whether a step has to be reckoned with. A `when` that is not known yet gets the benefit of the doubt."""
        if step.when:
            holds = await self._value(step.when, scope)
            if holds is _UNKNOWN or not holds:
                return False
        return step.for_each is None or bool(await self._value(step.for_each, scope))

    async def _value(self, template: Template, scope: Scope) -> Any:
        """Return a template's value, or `_UNKNOWN` if it depends on a step that has yet to run."""
        if "http" in template.names or not template.names <= scope.keys():
            return _UNKNOWN
        try:
            return await self._state.services.renderer.render(template, scope)
        except TemplateError:
            return _UNKNOWN

    async def _check(self, action: Action, step: Step, scope: Scope) -> None:
        """Raise the error with which a step is bound to end, if there is one."""
        state = self._state
        if step.confirm and not self._can_ask:
            raise nobody_to_ask(f"The step {step.id}")
        for finding in step_findings(step, state.resolver):
            if finding.is_certain and not await self._is_left_out(finding, scope):
                state.services.log.warning("The action %s, step %s: %s", action.name, step.id, finding.text)
                raise ActionError(
                    f"{state.call.name} cannot work as it is set up: the settings give the step {step.id} arguments "
                    "that do not fit. Tell the user that mcp-footbridge check and the bridge's log have the details.",
                    refused=True,
                )
        for target in step.targets:
            inner = state.resolver.action_for(target)
            if inner and inner.confirm and not self._can_ask:
                raise nobody_to_ask(f"The step {step.id}")
            if inner:
                await self._check_ahead(inner, inner.steps, await self._inner_scope(inner, target.arguments, scope))

    async def _inner_scope(self, inner: Action, arguments: Template, scope: Scope) -> Scope:
        """Return what is already known of an inner action's scope."""
        known = {"vars": self._state.services.variables}
        given = await self._value(arguments, scope)
        return {**known, "input": inner.input.with_defaults(given)} if isinstance(given, dict) else known

    async def _is_left_out(self, finding: Finding, scope: Scope) -> bool:
        if finding.unless_absent is None:
            return False
        return isinstance(await self._value(Template(finding.unless_absent), scope), Absent | None)


def _without(scope: Scope, pending: list[Step]) -> Scope:
    """Return the scope without the functions and variables whose names these steps are going to take."""
    ids = {step.id for step in pending}
    return {name: value for name, value in scope.items() if name not in ids}
