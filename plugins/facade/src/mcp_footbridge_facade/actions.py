"""Actions, compiled and checked at the start, and how they are listed."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from mcp_footbridge import Json, SettingsError, is_read_only

from .inputs import Input
from .settings import ActionSettings, StepSettings
from .templates import GLOBALS, Template, TemplateError

TOOL_NAME = re.compile(r"[\w.-]{1,128}")
_RESERVED = {"input", "vars", "run", "item", "error", "true", "false", "none", "True", "False", "None", *GLOBALS}


def offer(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 1)
    return f" Did you mean {close[0]}?" if close else ""


class _Compiler:
    """Knows which names a template may use at each place in an action."""

    def __init__(self, name: str, settings: ActionSettings, given: Input, variables: Json) -> None:
        self.where = f"The action {name}"
        self.all_steps = {step.id for step in settings.steps}
        self.done: set[str] = set()
        self.used: set[str] = set()
        self._variables = variables
        self._members: dict[str, Iterable[str]] = {"vars": variables, "run": ["id"]}
        if given.is_closed:
            self._members["input"] = given.schema["properties"]

    def compile(self, key: str, source: Any, *own: str, expression: bool = False) -> Template:
        try:
            template = Template.expression(source) if expression else Template(source)
        except TemplateError as error:
            raise SettingsError(f"{self.where}: {key} is a bad template: {error}.") from None
        known = {"input", "vars", "run", *own, *self.done, *GLOBALS, *(self._variables.keys() - self.all_steps)}
        for name in sorted(template.names - template.assigned - known):
            why = (
                "a step that has not run by then."
                if name in self.all_steps
                else f"which is unknown.{offer(name, known)}"
            )
            raise SettingsError(f"{self.where}: {key} refers to {name}, {why}")
        for name, member in sorted(template.members):
            if name in self._members and member not in self._members[name]:
                hint = offer(member, self._members[name])
                raise SettingsError(f"{self.where}: {key} refers to {name}.{member}, which is not declared.{hint}")
        self.used |= template.names
        return template

    def table(self, key: str, source: Any, *own: str) -> Template:
        template = self.compile(key, source, *own)
        if isinstance(source, str) and not template.is_lone:
            raise SettingsError(f"{self.where}: {key} must be a table, or one {{{{ … }}}} that gives a table.")
        return template

    def optional(self, key: str, source: Any, *own: str, expression: bool = False) -> Template | None:
        return None if source is None else self.compile(key, source, *own, expression=expression)


class Step:
    def __init__(self, id: str, settings: StepSettings, compiler: _Compiler) -> None:
        self.id, self.settings, self.tool = id, settings, settings.tool and settings.tool.strip()
        if not id.isidentifier() or id in _RESERVED or id in compiler.done:
            raise SettingsError(f"{compiler.where}: its id must be a name that is neither reserved nor used before.")
        if bool(self.tool) == (settings.value is not None):
            raise SettingsError(f"{compiler.where}: it needs either tool or value.")
        if not self.tool and (
            extra := settings.model_fields_set - {"id", "value", "when", "for_each", "max_items", "expect", "otherwise"}
        ):
            raise SettingsError(f"{compiler.where}: {min(extra)} needs a tool.")
        item = ["item"] if settings.for_each is not None else []
        compiler.used = set()
        self.for_each = compiler.optional("for_each", settings.for_each, expression=True)
        self.when = compiler.optional("when", settings.when, *item, expression=True)
        if self.tool:
            self.body = compiler.table("arguments", settings.arguments, *item)
        else:
            self.body = compiler.compile("value", settings.value, *item)
        self.expect = compiler.optional("expect", settings.expect, id, *item, expression=True)
        self.otherwise = compiler.optional("otherwise", settings.otherwise, id, "error", *item)
        undo = settings.undo
        self.undo = (undo.tool.strip(), compiler.table("undo", undo.arguments, id, *item)) if undo else None
        self.needs = compiler.used & compiler.done

    def writes(self, tools: Mapping[str, Json]) -> bool:
        return bool(self.tool) and (self.undo is not None or not is_read_only(tools.get(self.tool or "")))


class Action:
    def __init__(self, name: str, settings: ActionSettings, variables: Json) -> None:
        self.name, self.settings = name, settings
        try:
            self.input = Input(settings.input)
        except ValueError as error:
            raise SettingsError(f"The action {name}: input is a bad schema: {error}.") from None
        if not settings.steps and settings.output is None:
            raise SettingsError(f"The action {name} has neither steps nor output.")
        compiler = _Compiler(name, settings, self.input, variables)
        self.confirm = compiler.optional("confirm", settings.confirm)
        self.steps: list[Step] = []
        for number, step in enumerate(settings.steps, 1):
            compiler.where = f"The action {name}, step {(id := step.id or f'step_{number}')}"
            self.steps.append(Step(id, step, compiler))
            compiler.done.add(id)
        compiler.where = f"The action {name}"
        output = settings.output.strip() if isinstance(settings.output, str) else settings.output
        self.output = compiler.compile("output", "{{ " + self.steps[-1].id + " }}" if output is None else output)
        self.tools = {step.tool for step in self.steps if step.tool} | {
            step.undo[0] for step in self.steps if step.undo
        }

    def definitions(self, tools: Mapping[str, Json]) -> list[Json]:
        """The action, and each of its old names."""
        settings = self.settings
        shared = {"inputSchema": self.input.schema, "annotations": self._annotations(tools)}
        notice = settings.deprecated and _deprecation(settings.deprecated.strip())
        own = {
            "name": self.name,
            "description": " ".join(filter(None, [notice, settings.description.strip()])),
            **shared,
        }
        renamed = [{"name": old, "description": _deprecation(self.name), **shared} for old in settings.deprecated_names]
        return [{**own, "title": settings.title} if settings.title else own, *renamed]

    def _annotations(self, tools: Mapping[str, Json]) -> Json:
        given = [tools.get(step.tool or "", {}).get("annotations") for step in self.steps if step.writes(tools)]
        writes = [hints if isinstance(hints, dict) else {} for hints in given]
        destructive, idempotent = self.settings.destructive, self.settings.idempotent
        return {
            "readOnlyHint": not writes,
            "destructiveHint": any(one.get("destructiveHint") is not False for one in writes)
            if destructive is None
            else destructive,
            "idempotentHint": all(one.get("idempotentHint") is True for one in writes)
            if idempotent is None
            else idempotent,
        }


def _deprecation(successor: str) -> str:
    return f"Deprecated: use {successor} instead." if TOOL_NAME.fullmatch(successor) else f"Deprecated: {successor}"
