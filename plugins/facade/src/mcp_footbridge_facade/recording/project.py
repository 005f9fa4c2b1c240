"""Reads from the user's settings what a recording and its replay depend on."""

import json

from mcp_footbridge import REFERENCE, Plugin, join_name, split_name
from mcp_footbridge.commands import Setup, order_of

from ..settings import FacadeSettings, StepSettings

RECORDER_ORDER = 1
"""The place in the stage `describe` at which calls are recorded: beneath `annotate`, and above `pin` and `cache`."""
STAND_IN_URL = "http://stand-in.invalid"
"""The core wants a URL for each upstream. Nothing is ever sent to this one."""


def is_replayed(cls: type[Plugin]) -> bool:
    """Tell whether one of the user's plugins runs in a test. The others log, store, connect or shape for a host."""
    return cls.stage in ("compose", "guard") or (cls.stage == "describe" and order_of(cls) < RECORDER_ORDER)


class Project:
    """The user's settings. A tool's own name is the one that its server gives it, with the upstream's prefix."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        facade = setup.settings.get("facade")
        self.facade = facade if isinstance(facade, FacadeSettings) else FacadeSettings()
        self.actions = {
            name: action for own, action in self.facade.actions.items() for name in (own, *action.deprecated_names)
        }
        running = [cls for name, cls in setup.installed().items() if name in setup.settings and name != "facade"]
        self.has_python_actions = any(cls.stage == "compose" for cls in running)
        self.public_variables: set[str] = set()
        for upstream in setup.upstreams:
            self.public_variables.update(setup.outline(upstream).public_variables)

    def own_name(self, name: str) -> str:
        """Return the own name of a tool that `annotate` may have renamed."""
        return join_name(*self.setup.naming.origin(name))

    def upstream_of(self, tool: str) -> str:
        return split_name(tool, self.setup.upstreams)[0]

    def secret_arguments(self, tool: str) -> set[str]:
        """Return the arguments that `secrets_env` supplies to the tool of this own name. No test holds them."""
        upstream = self.upstream_of(tool)
        supplied = self.setup.outline(upstream).secret_arguments if upstream in self.setup.upstreams else {}
        own = [keys for name, keys in supplied.items() if self.own_name(join_name(upstream, name)) == tool]
        return {key for keys in own for key in keys}

    def variables_in_vars(self) -> list[str]:
        """Return the names of the public variables that `[facade] vars` refers to."""
        return sorted(self.public_variables.intersection(REFERENCE.findall(json.dumps(self.facade.vars))))

    def steps_of(self, action: str) -> list[StepSettings]:
        """Return the steps of an action and of those that it may run."""
        names, steps = [action], []
        for name in names:
            for step in self.actions[name].steps if name in self.actions else ():
                steps.append(step)
                names += [inner for inner in {(step.action or "").strip(), *_tools_of(step)} if inner not in names]
        return steps

    def tools_of(self, action: str) -> set[str]:
        """Return the own names of the tools that an action names, at any depth. Actions in Python are among them."""
        named = {name for step in self.steps_of(action) for name in _tools_of(step)}
        return {self.own_name(name) for name in named if name not in self.actions or self._wraps_a_tool(name)}

    def may_run_python(self, action: str, upstream_tools: list[str]) -> bool:
        """Tell whether an action is written in Python, or names something other than these tools that may be."""
        is_unknown = action not in self.actions or bool(self.tools_of(action).difference(upstream_tools))
        return self.has_python_actions and is_unknown

    def repeated_tools(self, action: str) -> set[str]:
        """Return the own names of the tools that an action polls or pages, which must be reads."""
        repeating = [step for step in self.steps_of(action) if step.until or step.next]
        return {self.own_name(name) for step in repeating for name in _tools_of(step)}

    def _wraps_a_tool(self, action: str) -> bool:
        return action in self.facade.expose or any(action in _tools_of(step) for step in self.actions[action].steps)


def _tools_of(step: StepSettings) -> set[str]:
    return {part.tool.strip() for part in (step, step.next, step.undo) if part and part.tool}
