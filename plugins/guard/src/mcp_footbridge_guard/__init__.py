"""Checks every call against its tool's schema and against rules. What a model sends repeats whatever it has read."""

import json
import logging
import os
import unicodedata
from typing import Any

from pydantic import field_validator

from mcp_footbridge import Call, Json, Layer, Plugin, Refusal, Settings, Source, hook, matches, unmatched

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
        if (
            isinstance(value, dict)
            and value
            and "fixed" not in value
            and all(isinstance(one, dict) for one in value.values())
        ):
            flat.update({f"{key}.{inner}": rule for inner, rule in _flattened(value).items()})
        else:
            flat[key] = value
    return flat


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
        bound = {rule for guarded in self._guarded.values() for rule in guarded.bound}
        self.report(*unmatched(self.named_tools(), self._guarded))
        for glob, rules in self.settings.rules.items():
            if any(matches(name, [glob]) for name in self._guarded):
                fate = "so that tool is refused" if glob in self._guarded else "so the rule binds nothing"
                source = self.settings.source("rules")
                self.report(
                    *(
                        f"{source}: {glob!r} has no argument {name!r}, {fate}."
                        for name in rules
                        if (glob, name) not in bound
                    )
                )
        for tool in tools:
            if (guarded := self._guarded.get(tool["name"])) and guarded.bound:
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
        return call.replace(arguments=arguments) if arguments else call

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
        for folder in map(str.strip, rule.within or ()):
            here = folder if is_absolute(folder) else os.path.abspath(base / os.path.expanduser(folder))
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
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cf", "Zl", "Zp") else c for c in text)
