"""Tells what each step calls: a tool beneath, an inner action, or the action of another plugin.

A tool beneath always wins, so an action may have the name of the tool that it wraps.

A denied or vanished tool is not replaced by an action of its name, if the bridge has seen the tool, the action wraps
it, or `expose`, the allowlist or the guard names it exactly. Actions whose `tool` keys seem to form a cycle stop the
start, unless the upstream lists tools of those names in time, or `expose` names them.
"""

import asyncio
import graphlib
from collections.abc import Collection, Mapping

from mcp_footbridge import BridgeError, Json, Layer, NameTable, SettingsError, did_you_mean, is_read_only

from .compiler import Action, Step, Target

LIST_SECONDS = 5.0


class Names:
    """Owns the actions by name, and the names that are known to be those of tools beneath.

    Such a name never stands for an action, or a step would do something else whenever its tool is denied or down.
    """

    def __init__(self, actions: Mapping[str, Action], tools_in_settings: Collection[str]) -> None:
        self.actions = actions
        self._used = {name for action in actions.values() for name in action.tools}
        wrapped = {name for name, action in actions.items() if name in action.tools}
        self.of_tools = {*tools_in_settings, *wrapped}
        self._check_inner_actions()
        self._refuse_cycle(outright=True)

    def action_for(self, target: Target) -> Action | None:
        return self.actions.get(target.name) if target.is_action or target.name not in self.of_tools else None

    def _check_inner_actions(self) -> None:
        """Stop the start if a step's `action` does not exist."""
        for action in self.actions.values():
            for target in action.targets:
                if target.is_action and target.name not in self.actions:
                    hint = did_you_mean(target.name, self.actions)
                    raise SettingsError(f"The action {action.name}: there is no action {target.name}.{hint}")

    def _cycle(self, *, outright: bool = False) -> list[str]:
        """Return the names of actions that run each other, if any do. With `outright`, only `action` steps count."""
        callers: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for action in self.actions.values():
            for target in action.targets:
                inner = self.action_for(target)
                if inner and (target.is_action or not outright):
                    callers.add(inner.name, action.name)
        try:
            callers.prepare()
        except graphlib.CycleError as error:
            return list(error.args[1])
        return []

    def _refuse_cycle(self, *, outright: bool = False, advice: str = "") -> None:
        cycle = " -> ".join(self._cycle(outright=outright))
        if cycle:
            raise SettingsError(f"The actions run each other in a cycle: {cycle}. Take one of those steps out.{advice}")

    async def start(self, layer: Layer) -> None:
        """Stop the start at a cycle of `tool` steps, unless the upstream turns out to have tools of those names."""
        if not self._cycle():
            return
        try:
            async with asyncio.timeout(LIST_SECONDS):
                self.of_tools |= self._used & (await layer.upstream_tools()).keys()
        except (BridgeError, TimeoutError):
            self._refuse_cycle(
                advice=" The upstream could not be asked for its tools. If the steps mean its tools of the same names, "
                "put those names in [facade] expose."
            )
        self._refuse_cycle()

    async def resolve(self, layer: Layer) -> "Resolver":
        """Return a resolver for the tools as they are now."""
        table = await layer.names()
        tools = await layer.tools()
        shown = {name: row.tool for name in self._used - tools.keys() if (row := table.find(name))}
        if shown:  # A step may name a tool as the model is shown it.
            tools = {**tools, **shown}
        self.of_tools |= self._used & tools.keys()
        unknown = self._used - self.of_tools - self.actions.keys()
        siblings = await layer.sibling_tools() if unknown else {}
        used_siblings = {name: siblings[name] for name in unknown & siblings.keys()}
        return Resolver(self, layer, table, tools, used_siblings, await layer.upstream_tools())


class Resolver:
    """Answers questions about actions and steps for one state of the catalogue."""

    def __init__(
        self,
        names: Names,
        layer: Layer,
        table: NameTable,
        tools: Mapping[str, Json],
        siblings: Mapping[str, Json],
        upstream_tools: Mapping[str, Json],
    ) -> None:
        self.table, self.tools, self.siblings = table, tools, siblings
        self.upstream_tools = upstream_tools
        """The definitions before the guard has taken the arguments with fixed values out of them."""
        self.has_guard, self.may_change_arguments = "schemas" in layer.judged, layer.may_change_arguments
        self._inner = {
            target: names.action_for(target) for action in names.actions.values() for target in action.targets
        }

    def action_for(self, target: Target | None) -> Action | None:
        """Return the inner action that a target stands for, or None if it stands for a tool."""
        return self._inner[target] if target else None

    def tool_for(self, target: Target) -> Json | None:
        """Return the definition of a target that is no inner action, or None if it is missing."""
        return self.tools.get(target.name) or self.siblings.get(target.name)

    def with_inner_actions(self, action: Action) -> list[Action]:
        """Return an action and all that it may run at any depth, each once."""
        found = [action]
        for outer in found:
            for inner in map(self.action_for, outer.targets):
                if inner and inner not in found:
                    found.append(inner)
        return found

    def needed_tools(self, action: Action) -> set[str]:
        """Return the names of all tools that a run of the action may call."""
        targets = [target for each in self.with_inner_actions(action) for target in each.targets]
        return {target.name for target in targets if not self.action_for(target)}

    def missing_tools(self, action: Action) -> list[str]:
        return sorted(self.needed_tools(action) - self.tools.keys() - self.siblings.keys())

    def is_write(self, step: Step) -> bool:
        """Tell whether a step may change something, as it has an undo or calls a tool that is not read-only."""
        return step.target is not None and (step.undo is not None or self.writes(step.target))

    def writes(self, target: Target) -> bool:
        """Tell whether a call of the target may change something."""
        inner = self.action_for(target)
        return any(map(self.is_write, inner.steps)) if inner else not is_read_only(self.tool_for(target))

    def runs_alone(self, step: Step) -> bool:
        """Tell whether a step comes after all before it and before all after it, as it writes, waits or asks."""
        inner = self.action_for(step.target)
        if inner and (inner.confirm or any(map(self.runs_alone, inner.steps))):
            return True
        return bool(step.until or step.confirm) or self.is_write(step)

    def repeated_writes(self, action: Action) -> list[str]:
        """Return a sentence for each step, at any depth, that would poll or page a write."""
        sentences = []
        for each in self.with_inner_actions(action):
            for step in each.steps:
                repeated = [target for target in (step.target, step.next) if target and (step.until or step.next)]
                sentences += [
                    f"The step {step.id} of {each.name} would repeat {name}, which is not read-only, and a write is "
                    "never polled or paged. If it only reads, say so with [annotate]."
                    for name in sorted({target.name for target in repeated if self.writes(target)})
                ]
        return sentences
