"""Puts a few business actions in front of many tools."""

import logging

from mcp_footbridge import Call, Command, Event, Json, Layer, Plugin, SettingsError, hook

from .settings import FacadeSettings


class Facade(Plugin):
    stage = "compose"
    settings: FacadeSettings
    commands = {"facade": Command("try an action, and show each step", f"{__name__}.trial:main")}

    def __init__(self, settings: FacadeSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        if not settings.actions:
            if settings.expose:
                raise SettingsError(f"{settings.source('expose')} would do nothing, as the facade has no actions.")
            self.unhook("on_list", "on_call", "on_event", "on_stop")
            return
        from .front import Front  # Jinja is slow to import

        self._front = Front(settings, layer, log)

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        shown, problems = self._front.listed(tools)
        self.report(*problems)
        return shown

    @hook
    async def on_call(self, call: Call) -> Json | None:
        action = self._front.by_name.get(call.name)
        return await self._front.call(action, call) if action else None

    @hook
    def on_event(self, event: Event) -> None:
        if event.call.parent and (run := event.call.parent.notes.get("facade.run")):
            if event.kind == "send":
                run.sent()
            elif event.kind == "retry":
                run.retrying()

    @hook
    def on_stop(self) -> None:
        self._front.stop()
