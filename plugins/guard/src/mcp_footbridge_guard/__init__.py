"""Checks every call against its tool's schema and against the user's rules.

A model's arguments cannot be trusted, because they may repeat whatever the model has read. `rules` defines a rule,
`checker` applies the rules to one tool, and `schema_editor` writes them into the schema that the model sees.
`runner` keeps a slow check from holding up other calls.
"""

import logging
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from pydantic import field_validator

from mcp_footbridge import (
    Call,
    Event,
    Json,
    Layer,
    Plugin,
    Refusal,
    Settings,
    Source,
    hook,
    matches,
    unmatched,
    write_json,
)

from .paths import is_absolute
from .rules import Rule

if TYPE_CHECKING:
    from .checker import ToolChecker

LONGEST_SHOWN = 2000


class GuardSettings(Settings):
    """The keys of `[guard]`."""

    adds_up = ("confirm",)
    protects = ("rules",)
    restricts_tools = ("confirm", "rules")

    confirm: list[str] = []
    """Globs of the tools for which the person is asked first."""
    report_unmatched: bool = True
    """Whether `check` and the log report an entry of `confirm` that matches no tool."""
    rules: dict[str, dict[str, Rule]] = {}
    """The rules, keyed by a glob of tools and then by argument. A nested argument is written "options.count"."""

    @field_validator("rules", mode="before")
    @classmethod
    def _join_dotted_keys(cls, rules: Any) -> Any:
        if not isinstance(rules, dict):
            return rules
        return {glob: _flatten(table) for glob, table in rules.items()}


def _flatten(table: Any) -> Any:
    """Join nested keys with dots, because TOML reads an unquoted `options.count = {…}` as a table in a table."""
    if not isinstance(table, dict):
        return table
    flat = {}
    for key, value in table.items():
        if _holds_rules(value):
            flat.update({f"{key}.{inner}": rule for inner, rule in _flatten(value).items()})
        else:
            flat[key] = value
    return flat


def _holds_rules(value: Any) -> bool:
    if not isinstance(value, dict) or "fixed" in value:  # Of a rule's keys, only `fixed` can hold a table.
        return False
    return bool(value) and all(isinstance(item, dict) for item in value.values())


class Guard(Plugin):
    """The plugin. It keeps a `ToolChecker` for each tool, and asks the person about the tools in `confirm`."""

    stage = "guard"
    judges = "schemas"
    settings: GuardSettings

    def __init__(self, settings: GuardSettings, layer: Layer, log: logging.Logger) -> None:
        from .runner import CheckRunner  # Only a guard that runs pays for this import, and the checker's.

        super().__init__(settings, layer, log)
        self._checkers: dict[str, ToolChecker] = {}
        self._runner = CheckRunner()

    def schema_use(self, tool: Json) -> Literal["reads", "passes"]:
        return "reads" if matches(tool["name"], self.named_tools()) else "passes"

    def named_tools(self) -> dict[str, Source]:
        return self._globs("confirm") | self._globs("rules")

    def _globs(self, key: str) -> dict[str, Source]:
        return dict.fromkeys(getattr(self.settings, key), self.settings.source(key))

    @hook
    def on_stop(self) -> None:
        self._runner.close()

    @hook
    async def on_list(self, tools: list[Json]) -> None:
        self._checkers = {name: self._checker_for(tool) for name, tool in (await self.layer.tools()).items()}
        if self.layer.attended:  # `check` must also report the tools that nobody calls.
            for unused in self._checkers.values():
                unused.compile()
        expected = self.named_tools() if self.settings.report_unmatched else self._globs("rules")
        self.report(*unmatched(expected, self._checkers, self.layer.unserved), *self._warnings())
        for tool in tools:
            checker = self._checkers.get(tool["name"])
            if checker and any(bound.declared for bound in checker.rules):
                tool["inputSchema"] = checker.schema

    @hook
    async def on_call(self, call: Call) -> Call:
        tools = await self.layer.tools()
        tool = tools.get(call.name)
        if tool is None:
            raise Refusal.unknown_tool(call.name)
        checker = self._compiled(tool)
        arguments = await self._runner.check(checker, call.arguments)
        if matches(call.name, self.settings.confirm):
            shown = _escape_invisible(write_json(_shorten(self.layer.mask(arguments)), indent=2))
            answer = await call.confirm(f"Allow {call.name} with these arguments?\n{shown}")
            if answer == "unanswered":
                raise Refusal(
                    f"Nobody could be asked: the host cannot ask, or closed the question unanswered. {call.name} is in "
                    "[guard] confirm and the user did not allow it, so nothing was sent. Tell the user to use a host "
                    "or a mode that shows questions, or to change that setting."
                )
            if answer == "no":
                raise Refusal("The user did not allow this call, so nothing was sent. Ask them before you try again.")
            await self._runner.check(checker, call.arguments)  # A symbolic link may have changed during the wait.
        if not arguments and not call.arguments:
            return call
        return call.replace(arguments=arguments)

    @hook
    async def on_event(self, event: Event) -> None:
        """Refuse a planned step that is bound to fail, before any step of its action has run."""
        if event.kind != "plan":
            return
        name = event.call.name
        tools = await self.layer.tools()
        if name not in tools:
            return
        error = self._compiled(tools[name]).error
        if error:
            raise Refusal(f"{name} is refused: {error}.")
        if matches(name, self.settings.confirm) and not event.call.can_ask:
            raise Refusal(f"{name} is in [guard] confirm, and the host cannot ask: it has no elicitation.")

    def _warnings(self) -> Iterator[str]:
        """Yield a warning for each rule that applies to no argument, and for each tool that cannot be checked."""
        rules = [bound for checker in self._checkers.values() for bound in checker.rules]
        effective = {(bound.glob, bound.argument) for bound in rules if bound.declared}
        for bound in rules:
            glob, argument = bound.glob, bound.argument
            if (glob, argument) not in effective and glob not in self._checkers:
                source = self.settings.source("rules", glob)
                yield f"{source}: no tool of {glob!r} has the argument {argument!r}, so the rule binds nothing."
        for name, checker in self._checkers.items():
            if checker.error:
                yield f"{name} is refused: {checker.error}."

    def _compiled(self, tool: Json) -> "ToolChecker":
        checker = self._checker_for(tool)
        if checker.compile() is None:
            self.report(f"{checker.name} is refused: {checker.error}.")
        return checker

    def _checker_for(self, tool: Json) -> "ToolChecker":
        """Return the tool's checker, which is built again only if the tool's input schema or its place has changed."""
        name = tool["name"]
        known, local = self._checkers.get(name), self.layer.is_local(name)
        if known and known.serves(tool, local=local):
            known.tool = tool
        else:
            from .checker import BoundRule, ToolChecker

            bound_rules = [
                BoundRule(glob, argument, rule, self._folders(glob, argument, rule, local), local)
                for glob, rules in self.settings.rules.items()
                if matches(name, [glob])
                for argument, rule in rules.items()
            ]
            self._checkers[name] = ToolChecker(tool, bound_rules)
        return self._checkers[name]

    def _written_keys(self, glob: str, argument: str) -> list[str]:
        """Return the keys under which the argument's `within` was written: one quoted key, or one for each level."""
        quoted = self.settings.source("rules", glob, argument, "within")
        return argument.split(".") if quoted == self.settings.source("rules", glob) else [argument]

    def _folders(self, glob: str, argument: str, rule: Rule, local: bool) -> list[str]:
        """Return the folders of the rule's `within`.

        A relative folder starts at the file that gives it. For a remote server it also admits relative paths.
        """
        base = self.settings.source("rules", glob, *self._written_keys(glob, argument), "within").folder
        folders = []
        for written in rule.within or ():
            folder = os.path.expanduser(written.strip())
            if is_absolute(folder):
                folders.append(folder)
                continue
            if not local:
                folders.append(folder)
            folders.append(os.path.abspath(base / folder))
        return folders


def _shorten(value: Any) -> Any:
    """Shorten each string separately, so that a long one cannot push another out of sight."""
    if isinstance(value, dict):
        return {key: _shorten(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shorten(item) for item in value]
    if isinstance(value, str) and len(value) > LONGEST_SHOWN:
        return f"{value[:LONGEST_SHOWN]}… and {len(value) - LONGEST_SHOWN:,} more characters"
    return value


def _escape_invisible(text: str) -> str:
    """Escape the characters that do not print, because they can hide or reorder the text that the person reads."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
