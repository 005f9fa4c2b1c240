"""Lists the actions as tools, and starts, cancels and abandons their runs."""

import asyncio
import logging
from collections.abc import Mapping

from pydantic import JsonValue

from mcp_footbridge import BridgeError, Call, Json, Layer, Refusal, SettingsError, expand_references, matches, unmatched

from . import notes
from .actions import TOOL_NAME, Action
from .errors import ActionError, DryRunStopped
from .rendering import Renderer
from .run import ActionRun
from .settings import FacadeSettings
from .writes import describe_writes


def _text_result(text: str, *, failed: bool = False) -> Json:
    result: Json = {"content": [{"type": "text", "text": text}]}
    if failed:
        result["isError"] = True
    return result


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
        self._vars = {
            name: _with_variables(value, f"{settings.source('vars', name)}, at {name},", layer.public_variables)
            for name, value in settings.vars.items()
        }
        self._actions = [Action(name, action, self._vars) for name, action in settings.actions.items()]
        self.actions_by_name: dict[str, Action] = {}
        self._renderer = Renderer()
        self._runs: dict[ActionRun, asyncio.Task[str]] = {}
        for action in self._actions:
            for name in (action.name, *action.settings.deprecated_names):
                owner = self.actions_by_name.setdefault(name, action)
                if owner is not action or not TOOL_NAME.fullmatch(name):
                    raise SettingsError(
                        f"The action {action.name}: the name {name!r} is taken, or is no valid tool name."
                    )
        self._check_names()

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
            if self.actions_by_name.get(successor) is action:
                raise SettingsError(f"The action {action.name}: deprecated must name its successor, not itself.")
            if (
                TOOL_NAME.fullmatch(successor)
                and successor not in self.actions_by_name
                and not matches(successor, self._settings.expose)
            ):
                raise SettingsError(f"The action {action.name}: deprecated names {successor}, which is no action.")

    async def list_tools(self, tools: list[Json]) -> tuple[list[Json], list[str]]:
        """Return the tools to show, and a warning for each setting that does not fit the tools beneath."""
        beneath = await self._layer.tools()  # `tools` lacks what another composing plugin hides.
        problems = unmatched(dict.fromkeys(self._settings.expose, self._settings.source("expose")), beneath)
        if beneath:
            for action in self._actions:
                for name in sorted(action.tools - beneath.keys()):
                    problems.append(
                        f"The action {action.name} is refused: it needs {name}, which is missing or denied."
                    )
        shown = [definition for action in self._actions for definition in action.definitions(beneath)]
        for tool in tools:
            if matches(tool["name"], self._settings.expose) and tool["name"] not in self.actions_by_name:
                shown.append(tool)
        return shown, problems

    async def call(self, action: Action, call: Call) -> Json:
        """Check the input, ask the person if the action has `confirm`, and run the action."""
        call.record.tool = action.name
        if call.name != action.name or action.settings.deprecated:
            call.record.deprecated_name = call.name
        scope = {**self._vars, "vars": self._vars, "input": action.input.check(call.arguments)}
        tools = await self._prepare(action, call)
        run = ActionRun(action, call, scope, self._layer, tools, self._renderer, self._log)
        notes.set_run(call, run)
        if action.confirm and not notes.is_dry_run(call):
            try:
                question = str(await self._renderer.render(action.confirm, run.scope))
            except Exception as error:
                raise Refusal(f"Nothing was done, as the question for the user cannot be written: {error}.") from None
            answer = await call.confirm(question.strip())
            if answer == "unanswered":
                raise Refusal(
                    f"Nobody could be asked: the host cannot ask, or closed the question unanswered. {action.name} has "
                    "confirm and the user did not agree, so nothing was done. Tell the user to use a host or a mode "
                    "that shows questions, or to change that setting."
                )
            if answer == "no":
                raise Refusal("The user did not agree, so nothing was done. Ask them before you try again.")
        return await self._execute(run, call)

    async def _prepare(self, action: Action, call: Call) -> Mapping[str, Json]:
        """Return the tools beneath, or refuse the action if one of its steps is bound to fail.

        The cause may name hidden tools and addresses, so it goes to the log and not to the model.
        """
        try:
            await self._layer.prepare(action.tools, parent=call)
            tools = await self._layer.tools()
            missing = action.tools - tools.keys()
            if not missing:
                return tools
            cause = f"It needs {', '.join(sorted(missing))}."
        except BridgeError as error:
            cause = error.message
        self._log.warning("%s is refused. %s", action.name, cause)
        raise Refusal(
            f"{action.name} is not available now: something that it needs is missing, down or not allowed. "
            "Nothing was done. Tell the user that the bridge's log has the cause."
        )

    async def _execute(self, run: ActionRun, call: Call) -> Json:
        """Execute the run in a task of its own, so that it can undo its writes after the call is cancelled."""

        def forget_run(finished: asyncio.Task[str]) -> None:
            self._runs.pop(run, None)
            if not finished.cancelled():
                finished.exception()  # Nobody awaits a cancelled call's run, and asyncio logs an unread exception.

        task = asyncio.ensure_future(run.execute())
        self._runs[run] = task
        task.add_done_callback(forget_run)
        try:
            result = _text_result(await asyncio.shield(task))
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
        in_doubt = [write for write in run.writes if write.in_doubt]
        if in_doubt:  # A step has accepted a status, and `output` would take that to mean that nothing changed.
            result["content"].append({"type": "text", "text": describe_writes(in_doubt)})
        return result

    def _abandon(self, run: ActionRun) -> str:
        """End a run because the bridge is exiting, and return a message that tells what became of its writes.

        There is no time to undo anything, and an undo that is cut short would only add to the doubt.
        """
        run.abandon()
        task = self._runs.pop(run, None)
        if task:
            task.cancel()
        message = f"The bridge exited during {run.action.name}. {describe_writes(run.writes)}"
        self._log.warning("%s The run's id is %s.", message, run.scope["run"]["id"])
        return message

    def stop(self) -> None:
        """Abandon every run that is still in progress."""
        for run in list(self._runs):
            self._abandon(run)
