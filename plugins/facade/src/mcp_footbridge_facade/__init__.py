"""Puts a few business actions in front of many tools."""

import logging

from mcp_footbridge import Call, Event, Json, Layer, Plugin, SettingsError, hook

from .settings import FacadeSettings


class Facade(Plugin):
    stage = "compose"
    settings: FacadeSettings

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
    async def on_list(self, tools: list[Json]) -> list[Json]:
        shown, problems = await self._front.listed(tools)
        self.report(*problems)
        return shown

    @hook
    async def on_call(self, call: Call) -> Json | None:
        action = self._front.by_name.get(call.name)
        return await self._front.call(action, call) if action else None

    @hook
    def on_event(self, event: Event) -> None:
        if event.kind == "send" and event.call.parent and (run := event.call.parent.notes.get("facade.run")):
            run.sent()

    @hook
    def on_stop(self) -> None:
        self._front.stop()
