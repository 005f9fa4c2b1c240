"""Checks every call against its tool's schema and against rules. What a model sends repeats whatever it has read."""

import json
import logging
import os
from collections.abc import Iterator
from typing import Any

from pydantic import field_validator

from mcp_footbridge import Call, Event, Json, Layer, Plugin, Refusal, Settings, Source, hook, matches, unmatched

from .guarded import Binding, Guarded
from .paths import is_absolute
from .rules import Rule

LONGEST_SHOWN = 2000


class GuardSettings(Settings):
    confirm: list[str] = []
    """Globs of the tools for which the person is asked first."""
    rules: dict[str, dict[str, Rule]] = {}
    """By glob of tools, then by argument. A nested argument is written "options.count"."""

    @field_validator("rules", mode="before")
    @classmethod
    def _join_dotted_keys(cls, rules: Any) -> Any:
        return {glob: _flattened(table) for glob, table in rules.items()} if isinstance(rules, dict) else rules


def _flattened(table: Any) -> Any:
    """TOML reads `options.count = {…}`, without quotes, as a table within a table."""
    if not isinstance(table, dict):
        return table
    flat = {}
    for key, value in table.items():
        if _holds_rules(value):
            flat.update({f"{key}.{inner}": rule for inner, rule in _flattened(value).items()})
        else:
            flat[key] = value
    return flat


def _holds_rules(value: Any) -> bool:
    if not isinstance(value, dict) or "fixed" in value:  # the one key of a rule that can hold a table
        return False
    return bool(value) and all(isinstance(one, dict) for one in value.values())


class Guard(Plugin):
    stage = "guard"
    settings: GuardSettings

    def __init__(self, settings: GuardSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._guarded: dict[str, Guarded] = {}

    def named_tools(self) -> dict[str, Source]:
        return {glob: self.settings.source(key) for key, globs in self.settings for glob in globs}

    @hook
    async def on_list(self, tools: list[Json]) -> None:
        self._guarded = {name: self._guard(tool) for name, tool in (await self.layer.tools()).items()}
        self.report(*unmatched(self.named_tools(), self._guarded), *self._misfits())
        for tool in tools:
            if (guarded := self._guarded.get(tool["name"])) and any(one.declared for one in guarded.bindings):
                tool["inputSchema"] = guarded.schema

    @hook
    async def on_call(self, call: Call) -> Call:
        if (tool := (await self.layer.tools()).get(call.name)) is None:
            raise Refusal.unknown_tool(call.name)
        arguments = self._guard(tool).check(call.arguments)
        if matches(call.name, self.settings.confirm):
            shown = _visible(json.dumps(_shortened(self.layer.mask(arguments)), ensure_ascii=False, indent=2))
            if await call.ask(f"Allow {call.name} with these arguments?\n{shown}") is None:
                raise Refusal("The user did not allow this call, so nothing was sent. Ask them before you try again.")
            self._guard(tool).check(call.arguments)  # a link may have changed while the person thought
        return call.replace(arguments=arguments) if arguments or call.arguments else call

    @hook
    async def on_event(self, event: Event) -> None:
        name = event.call.name
        if event.kind == "plan" and (tool := (await self.layer.tools()).get(name)):
            if fault := self._guard(tool).fault:
                raise Refusal(f"{name} is refused: {fault}.")
            if matches(name, self.settings.confirm) and not event.call.can_ask:
                raise Refusal(f"{name} is in [guard] confirm, and the host cannot ask: it has no elicitation.")

    def _misfits(self) -> Iterator[str]:
        bindings = [binding for guarded in self._guarded.values() for binding in guarded.bindings]
        bound = {(one.glob, one.argument) for one in bindings if one.declared}
        for one in bindings:
            if (one.glob, one.argument) not in bound and one.glob not in self._guarded:
                source = self.settings.source("rules", one.glob)
                yield f"{source}: no tool of {one.glob!r} has the argument {one.argument!r}, so the rule binds nothing."
        for name, guarded in self._guarded.items():
            if guarded.fault:
                yield f"{name} is refused: {guarded.fault}."

    def _guard(self, tool: Json) -> Guarded:
        name = tool["name"]
        if name not in self._guarded or self._guarded[name].tool is not tool:
            local = self.layer.is_local(name)
            bindings = [
                Binding(glob, argument, rule, self._folders(glob, rule, local), local)
                for glob, rules in self.settings.rules.items()
                if matches(name, [glob])
                for argument, rule in rules.items()
            ]
            self._guarded[name] = Guarded(tool, bindings)
        return self._guarded[name]

    def _folders(self, glob: str, rule: Rule, local: bool) -> list[str]:
        """A relative folder starts at the settings file. For a remote server it also admits relative paths."""
        base, folders = self.settings.source("rules", glob).folder, []
        for written in rule.within or ():
            folder = os.path.expanduser(written.strip())
            here = folder if is_absolute(folder) else os.path.abspath(base / folder)
            folders += [here] if local or is_absolute(folder) else [folder, here]
        return folders


def _shortened(value: Any) -> Any:
    """Each text is cut by itself, so that a long one cannot push another out of sight."""
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    if isinstance(value, str) and len(value) > LONGEST_SHOWN:
        return f"{value[:LONGEST_SHOWN]}… and {len(value) - LONGEST_SHOWN:,} more characters"
    return value


def _visible(text: str) -> str:
    """Invisible characters can turn text round."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
