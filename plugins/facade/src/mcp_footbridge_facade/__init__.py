"""Puts a few business actions in front of many tools.

An action is a tool that the settings define as a list of steps. A step calls a tool, runs an inner action, or computes
a value. A run is one execution of an action with all its inner actions.

`dispatcher` lists the actions and starts their runs, `run` ends a run, and `undo` rolls it back. Each of these folders
builds on those after it: `steps` carries out the steps, `runs` holds what they share, `calls` calls their tools,
`actions` compiles the settings, and `templates` renders values. `command` and `recording` serve the command line alone.
"""

import logging
from typing import Literal

from mcp_footbridge import Call, Command, Event, Json, Layer, Plugin, SettingsError, hook, matches

from . import notes
from .calls.tool_calls import refuse_repeated_write
from .settings import FacadeSettings


class Facade(Plugin):
    """The plugin. It passes each hook on to the `Dispatcher`, and does nothing if there are no actions."""

    stage = "compose"
    judges = "names"
    hides_tools = True
    settings: FacadeSettings
    commands = {
        "facade": Command("try an action, record the run, or replay recorded tests", f"{__name__}.command:main")
    }

    def __init__(self, settings: FacadeSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        if not settings.actions:
            if settings.expose:
                raise SettingsError(f"{settings.source('expose')} would do nothing, as the facade has no actions.")
            self.unhook("on_start", "on_list", "on_call", "on_event", "on_stop")
            return
        from .dispatcher import Dispatcher  # This imports Jinja, which is slow.

        self._dispatcher = Dispatcher(settings, layer, log)

    def schema_use(self, tool: Json) -> Literal["reads", "passes", "hides"]:
        if any(tool["name"] in action.tools for action in self._dispatcher.actions_by_name.values()):
            return "reads"
        return "passes" if matches(tool["name"], self.settings.expose) else "hides"

    @hook
    async def on_start(self) -> None:
        await self._dispatcher.start()

    @hook
    async def on_list(self, tools: list[Json]) -> list[Json]:
        shown, problems = await self._dispatcher.list_tools(tools)
        self.report(*problems)
        return shown

    @hook
    async def on_call(self, call: Call) -> Json | None:
        action = self._dispatcher.actions_by_name.get(call.name)
        return await self._dispatcher.call(action, call) if action else None

    @hook
    def on_event(self, event: Event) -> None:
        parent = event.call.parent
        run = notes.get_run(parent) if parent else None
        if run and event.kind == "retry":
            run.check_retry()
        if event.kind == "send":
            refuse_repeated_write(event)

    @hook
    def on_stop(self) -> None:
        self._dispatcher.stop()
