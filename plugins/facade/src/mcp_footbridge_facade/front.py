"""The running facade: which tools are listed, and the life of each run."""

import asyncio
import logging
from collections.abc import Mapping

from mcp_footbridge import BridgeError, Call, Json, Layer, Refusal, SettingsError, matches, unmatched

from .actions import TOOL_NAME, Action
from .ledger import Failure, account
from .run import DryRunEnd, Run
from .settings import FacadeSettings


def _answer(text: str, *, failed: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], **({"isError": True} if failed else {})}


class Front:
    def __init__(self, settings: FacadeSettings, layer: Layer, log: logging.Logger) -> None:
        self._settings, self._layer, self._log = settings, layer, log
        self._actions = [Action(name, action, settings.vars) for name, action in settings.actions.items()]
        self.by_name: dict[str, Action] = {}
        self._runs: dict[Run, asyncio.Task[str]] = {}
        for action in self._actions:
            for name in (action.name, *action.settings.deprecated_names):
                if not TOOL_NAME.fullmatch(name) or self.by_name.setdefault(name, action) is not action:
                    raise SettingsError(
                        f"The action {action.name}: the name {name!r} is taken, or is no valid tool name."
                    )
        self._check_names()

    def _check_names(self) -> None:
        used = {tool for action in self._actions for tool in action.tools}
        for name, source in self._layer.named_tools().items():
            if name in self.by_name and name not in used:
                raise SettingsError(
                    f"{source} names the action {name}, and would do nothing: it lies beneath the facade, and sees "
                    "only the tools that the steps call. Name those, or use the action's own input and confirm."
                )
        for action in self._actions:
            successor = (action.settings.deprecated or "").strip()
            if self.by_name.get(successor) is action:
                raise SettingsError(f"The action {action.name}: deprecated must name its successor, not itself.")
            if (
                TOOL_NAME.fullmatch(successor)
                and successor not in self.by_name
                and not matches(successor, self._settings.expose)
            ):
                raise SettingsError(f"The action {action.name}: deprecated names {successor}, which is no action.")

    def listed(self, tools: list[Json]) -> tuple[list[Json], list[str]]:
        """The tools to show, and what does not fit the upstream."""
        below = {tool["name"]: tool for tool in tools}
        problems = unmatched(dict.fromkeys(self._settings.expose, self._settings.source("expose")), below)
        for action in self._actions if below else ():
            problems += [
                f"The action {action.name} is refused: it needs {tool}, which is missing or denied."
                for tool in sorted(action.tools - below.keys())
            ]
        kept = [tool for tool in tools if matches(tool["name"], self._settings.expose)]
        own = [definition for action in self._actions for definition in action.definitions(below)]
        return [*own, *(tool for tool in kept if tool["name"] not in self.by_name)], problems

    async def call(self, action: Action, call: Call) -> Json:
        call.notes["tool"] = action.name
        if call.name != action.name or action.settings.deprecated:
            call.notes["deprecated_name"] = call.name
        scope = {**self._settings.vars, "vars": self._settings.vars, "input": action.input.check(call.arguments)}
        tools = await self._ready(action, call)
        run = call.notes["facade.run"] = Run(action, call, scope, self._layer, tools, self._log)
        if action.confirm and not call.notes.get("facade.dry_run"):
            try:
                question = str(action.confirm(run.scope))
            except Exception as error:
                raise Refusal(f"Nothing was done, as the question for the user cannot be written: {error}.") from None
            if await call.ask(question.strip()) is None:
                raise Refusal("The user did not agree, so nothing was done. Ask them before you try again.")
        return await self._see_through(run, call)

    async def _ready(self, action: Action, call: Call) -> Mapping[str, Json]:
        """The catalogue, once no step is bound to fail. The cause may name tools and addresses, so it is logged."""
        try:
            await self._layer.prepare(action.tools, parent=call)
            tools = await self._layer.tools()
            if not (missing := action.tools - tools.keys()):
                return tools
            cause = f"It needs {', '.join(sorted(missing))}."
        except BridgeError as error:
            cause = error.message
        self._log.warning("%s is refused. %s", action.name, cause)
        raise Refusal(
            f"{action.name} is not available now: something that it needs is missing, down or not allowed. "
            "Nothing was done. Tell the user that the bridge's log has the cause."
        )

    async def _see_through(self, run: Run, call: Call) -> Json:
        """The run has a task of its own, so that it can clean up after a call that was cancelled."""
        task = self._runs[run] = asyncio.ensure_future(run.perform())
        task.add_done_callback(lambda _: (self._runs.pop(run, None), task.cancelled() or task.exception()))
        try:
            return _answer(await asyncio.shield(task))
        except DryRunEnd:
            return _answer("The dry run stopped before the first write.")
        except Failure as failure:
            if failure.refused:
                raise Refusal(str(failure)) from None
            if failure.in_doubt:
                call.notes["outcome"] = "unknown"
            return _answer(str(failure), failed=True)
        except asyncio.CancelledError:
            if not self._layer.stopping:
                run.cancel()
                raise
            call.notes["outcome"] = "cancelled"
            return _answer(self._abandon(run), failed=True)

    def _abandon(self, run: Run) -> str:
        """There is no time to undo anything, and an undo cut short would only add to the doubt."""
        if task := self._runs.pop(run, None):
            task.cancel()
        told = f"The bridge exited during {run.action.name}. {account(run.writes)}"
        self._log.warning("%s The run's id is %s.", told, run.scope["run"]["id"])
        return told

    def stop(self) -> None:
        for run in list(self._runs):
            self._abandon(run)
