"""Lists the actions as tools, and starts, cancels and abandons their runs."""

import asyncio
import logging
from collections.abc import Iterator

from pydantic import JsonValue

from mcp_footbridge import (
    BridgeError,
    Call,
    Json,
    Layer,
    Refusal,
    SettingsError,
    did_you_mean,
    expand_references,
    matches,
    unmatched,
)

from . import notes
from .actions.compiler import TOOL_NAME, Action
from .actions.definitions import definitions
from .actions.resolver import Names, Resolver
from .actions.schema_check import step_findings
from .calls.results import NOTE_META_KEY, Reply
from .errors import ActionError, DryRunStopped
from .run import ActionRun
from .runs.rendering import Renderer
from .runs.state import RunState, Services
from .runs.writes import describe_writes
from .settings import FacadeSettings


def _text_result(text: str, *, failed: bool = False) -> Json:
    result: Json = {"content": [{"type": "text", "text": text}]}
    if failed:
        result["isError"] = True
    return result


def _result_of(answer: Reply, state: RunState) -> Json:
    """Return an action's answer, followed by what the model must know beside it."""
    result = answer.result or {"content": []}
    added: list[Json] = [{"type": "text", "text": remark, "_meta": {NOTE_META_KEY: True}} for remark in state.remarks]
    in_doubt = [write for write in state.writes if write.in_doubt]
    if in_doubt:  # A step has accepted a status, and `output` would take that to mean that nothing changed.
        added.append({"type": "text", "text": describe_writes(in_doubt)})
    # Some hosts show nothing but the structured content of a result that has any.
    return {"content": [*result["content"], *added]} if added else result


def _problems(action: Action, resolver: Resolver) -> Iterator[str]:
    """Yield a sentence for each way in which an action does not fit the tools beneath."""
    missing = resolver.missing_tools(action)
    for name in missing:
        yield (
            f"The action {action.name} is refused: it needs {name}, which is missing, denied or withheld by pin."
            f"{did_you_mean(name, resolver.tools)} Correct the name, or check that its upstream is running "
            "and that neither the allowlist nor pin withholds the tool."
        )
    for sentence in [] if missing else resolver.repeated_writes(action):
        yield f"The action {action.name} is refused. {sentence}"
    for step in action.steps:
        for finding in step_findings(step, resolver):
            yield f"The action {action.name}, step {step.id}: {finding.text}"


def _with_variables(value: JsonValue, where: str, public: set[str]) -> JsonValue:
    """Fill in the references to public environment variables, in the strings at any depth of a value."""
    if isinstance(value, dict):
        return {key: _with_variables(item, where, public) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item, where, public) for item in value]
    return expand_references(value, where, only=public) if isinstance(value, str) else value


class Dispatcher:
    """Owns the compiled actions and the runs that are in progress."""

    def __init__(self, settings: FacadeSettings, layer: Layer, log: logging.Logger) -> None:
        self._settings, self._layer, self._log = settings, layer, log
        variables = {
            name: _with_variables(value, f"{settings.source('vars', name)}, at {name},", layer.public_variables)
            for name, value in settings.vars.items()
        }
        self._actions = [Action(name, action, variables) for name, action in settings.actions.items()]
        self.actions_by_name: dict[str, Action] = {}
        self._services = Services(layer, Renderer(), log, variables)
        self._runs: dict[ActionRun, asyncio.Task[Reply]] = {}
        for action in self._actions:
            for name in (action.name, *action.settings.deprecated_names):
                owner = self.actions_by_name.setdefault(name, action)
                if owner is not action or not TOOL_NAME.fullmatch(name):
                    raise SettingsError(
                        f"The action {action.name}: the name {name!r} is taken, or is no valid tool name."
                    )
        self._check_names()
        self._names = Names(self.actions_by_name, [*layer.named_tools(), *settings.expose])

    def _check_names(self) -> None:
        """Stop the start if a plugin beneath names an action, or if an action's successor does not exist."""
        used = {tool for action in self._actions for tool in action.tools}
        for name, source in self._layer.named_tools().items():
            if name in self.actions_by_name and name not in used:
                raise SettingsError(
                    f"{source} names the action {name}, and would do nothing: it lies beneath the facade, and sees "
                    "only the tools that the steps call. Name those, or use the action's own input and confirm."
                )
        for action in self._actions:
            successor = (action.settings.deprecated or "").strip()
            named = self.actions_by_name.get(successor)
            if named is action:
                raise SettingsError(f"The action {action.name}: deprecated must name its successor, not itself.")
            if named and not named.settings.listed:
                raise SettingsError(f"The action {action.name}: deprecated names {successor}, which is not listed.")
            if (
                TOOL_NAME.fullmatch(successor)
                and successor not in self.actions_by_name
                and not matches(successor, self._settings.expose)
            ):
                raise SettingsError(f"The action {action.name}: deprecated names {successor}, which is no action.")

    async def start(self) -> None:
        """Make the checks of the settings that may need the upstream's tools."""
        await self._names.start(self._layer)

    async def list_tools(self, tools: list[Json]) -> tuple[list[Json], list[str]]:
        """Return the tools to show, and a warning for each setting that does not fit the tools beneath."""
        resolver = await self._names.resolve(self._layer)  # `tools` lacks what another composing plugin hides.
        problems = unmatched(dict.fromkeys(self._settings.expose, self._settings.source("expose")), resolver.tools)
        if resolver.tools:
            problems += [problem for action in self._actions for problem in _problems(action, resolver)]
        listed = [action for action in self._actions if action.settings.listed]
        shown = [definition for action in listed for definition in definitions(action, resolver)]
        for tool in tools:
            if matches(tool["name"], self._settings.expose) and tool["name"] not in self.actions_by_name:
                shown.append(tool)
        return shown, problems

    async def call(self, action: Action, call: Call) -> Json:
        """Check the input and run the action."""
        if not (action.settings.listed or notes.is_from_command(call)):
            raise Refusal.unknown_tool(call.name)
        call.record.tool = action.name
        call.record.dry_run = notes.is_dry_run(call)
        if call.name != action.name or action.settings.deprecated:
            call.record.deprecated_name = call.name
        inputs = action.input.check(call.arguments, unchecked=notes.get_unchecked(call))
        resolver = await self._prepare(action, call)
        run = ActionRun(action, inputs, RunState(self._services, call, resolver, notes.get_clock(call)))
        notes.set_run(call, run)
        return await self._execute(run, call)

    async def _prepare(self, action: Action, call: Call) -> Resolver:
        """Wait for the tools that the action needs, and refuse it if one is missing or must not be repeated.

        The cause may name hidden tools and addresses, so it goes to the log and not to the model.
        """
        state = "is not available now: something that it needs is missing, down or not allowed"
        try:
            resolver = await self._resolve_live(action, call)
            missing, repeated = resolver.missing_tools(action), resolver.repeated_writes(action)
            if missing:
                cause = f"It needs {', '.join(missing)}."
            elif repeated:
                state, cause = "cannot work as it is set up: it would poll or page a write", " ".join(repeated)
            else:
                return resolver
        except BridgeError as error:
            cause = error.message
        self._log.warning("%s is refused. %s", action.name, cause)
        raise Refusal(f"{action.name} {state}. Nothing was done. Tell the user that the bridge's log has the cause.")

    async def _resolve_live(self, action: Action, call: Call) -> Resolver:
        """Wait for each name's upstream before the name is taken for an inner action, as it may have such a tool."""
        prepared: set[str] = set()
        names = action.tools
        while True:
            await self._layer.prepare(names, parent=call)
            prepared |= names
            resolver = await self._names.resolve(self._layer)
            names = {name for each in resolver.with_inner_actions(action) for name in each.tools}
            if names <= prepared:
                return resolver

    async def _execute(self, run: ActionRun, call: Call) -> Json:
        """Execute the run in a task of its own, so that it can undo its writes after the call is cancelled."""

        def forget_run(finished: asyncio.Task[Reply]) -> None:
            self._runs.pop(run, None)
            if not finished.cancelled():
                finished.exception()  # Nobody awaits a cancelled call's run, and asyncio logs an unread exception.

        task = asyncio.ensure_future(run.execute())
        self._runs[run] = task
        task.add_done_callback(forget_run)
        try:
            answer = await asyncio.shield(task)
        except DryRunStopped:
            return _text_result("The dry run stopped before the first write.")
        except ActionError as error:
            if error.refused:
                raise Refusal(str(error)) from None
            return _text_result(str(error), failed=True)
        except asyncio.CancelledError:
            if not self._layer.stopping:
                run.cancel()
                raise
            call.record.cancelled = True
            return _text_result(self._abandon(run), failed=True)
        return _result_of(answer, run.state)

    def _abandon(self, run: ActionRun) -> str:
        """End a run because the bridge is exiting, and return a message that tells what became of its writes.

        There is no time to undo anything, and an undo that is cut short would only add to the doubt.
        """
        run.abandon()
        task = self._runs.pop(run, None)
        if task:
            task.cancel()
        message = f"The bridge exited during {run.action.name}. {describe_writes(run.state.writes)}"
        self._log.warning("%s The run's id is %s.", message, run.id)
        return message

    def stop(self) -> None:
        """Abandon every run that is still in progress."""
        for run in list(self._runs):
            self._abandon(run)
