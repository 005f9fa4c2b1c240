"""Finds the facade's actions that use a tool. It reads the settings as data, since no plugin imports another."""

from collections.abc import Iterable, Iterator
from typing import Any

from mcp_footbridge import Json, matches
from mcp_footbridge.commands import Setup


class Actions:
    """Knows what each action calls. `tools` has the upstream and the name of each tool that is known."""

    def __init__(self, setup: Setup, tools: Iterable[tuple[str, str]]) -> None:
        self._naming, settings = setup.naming, setup.settings
        actions: Json = settings["facade"].model_dump().get("actions", {}) if "facade" in settings else {}
        self._tools = {name: set(_named("tool", action.get("steps"))) for name, action in actions.items()}
        # A step's `tool` stands for an action only if no tool has that name. An action may wrap a tool of its own name.
        taken = {setup.naming.name(*tool) for tool in tools}
        taken |= {name for name, called in self._tools.items() if name in called}
        self._inner = {
            name: {*_named("action", action.get("steps")), *(self._tools[name] - taken)}
            for name, action in actions.items()
        }

    def using(self, upstream: str, tool: str) -> list[str]:
        """Return the actions that call an upstream's tool, in a step of their own or through another action."""
        full_name = self._naming.name(upstream, tool)
        touched = {name for name, called in self._tools.items() if matches(full_name, called)}
        while True:
            callers = {name for name, inner in self._inner.items() if inner & touched} - touched
            if not callers:
                return sorted(touched)
            touched |= callers


def _named(key: str, part: Any) -> Iterator[str]:
    """Yield the names that some steps give under `key`, also to undo their work or to fetch a further page."""
    if isinstance(part, list):
        for step in part:
            yield from _named(key, step)
    elif isinstance(part, dict):
        if isinstance(part.get(key), str):
            yield part[key]
        yield from _named(key, [part.get("undo"), part.get("next")])
