"""Finds the actions that use a tool."""

from collections.abc import Iterable

from mcp_footbridge import matches
from mcp_footbridge.commands import Setup


class Actions:
    """Knows what each action calls. `tools` has the upstream and the name of each tool that is known."""

    def __init__(self, setup: Setup, tools: Iterable[tuple[str, str]]) -> None:
        self._naming, actions = setup.naming, setup.outline().actions
        self._tools = {name: set(action.tools) for name, action in actions.items()}
        # A step's `tool` stands for an action only if no tool has that name. An action may wrap a tool of its own name.
        taken = {setup.naming.name(*tool) for tool in tools}
        taken |= {name for name, called in self._tools.items() if name in called}
        self._inner = {name: {*action.actions, *(self._tools[name] - taken)} for name, action in actions.items()}

    def using(self, upstream: str, tool: str) -> list[str]:
        """Return the actions that call an upstream's tool, in a step of their own or through another action."""
        full_name = self._naming.name(upstream, tool)
        touched = {name for name, called in self._tools.items() if matches(full_name, called)}
        while True:
            callers = {name for name, inner in self._inner.items() if inner & touched} - touched
            if not callers:
                return sorted(touched)
            touched |= callers
