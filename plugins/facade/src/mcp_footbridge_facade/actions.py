"""Compiles and checks the actions when the bridge starts, and describes them as tools."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mcp_footbridge import Json, SettingsError, did_you_mean, is_read_only

from .inputs import Input
from .settings import ActionSettings, StepSettings
from .templates import GLOBALS, Template, TemplateError

TOOL_NAME = re.compile(r"[\w.-]{1,128}")
_RESERVED = {"input", "vars", "run", "item", "error", "true", "false", "none", "True", "False", "None", *GLOBALS}
_VALUE_STEP_KEYS = {"id", "value", "when", "for_each", "max_items", "expect", "otherwise"}


class _Compiler:
    """Compiles the templates of one action. It tracks which names a template may use at each step."""

    def __init__(self, name: str, settings: ActionSettings, inputs: Input, variables: Json) -> None:
        self.where = f"The action {name}"
        self.all_steps = {step.id for step in settings.steps}
        self.earlier_steps: set[str] = set()
        self.used_names: set[str] = set()
        self._variables = variables
        self._members: dict[str, Iterable[str]] = {"vars": variables, "run": ["id"]}
        if inputs.is_closed:
            self._members["input"] = inputs.schema["properties"]

    def compile(self, key: str, source: Any, *extra_names: str, expression: bool = False) -> Template:
        """Compile the setting `key`, which may also use `extra_names`. Raises `SettingsError`."""
        try:
            template = Template.expression(source) if expression else Template(source)
        except TemplateError as error:
            raise SettingsError(f"{self.where}: {key} is a bad template: {error}.") from None
        known = {
            "input",
            "vars",
            "run",
            *extra_names,
            *self.earlier_steps,
            *GLOBALS,
            *(self._variables.keys() - self.all_steps),
        }
        for name in sorted(template.names - template.assigned - known):
            if name in self.all_steps:
                raise SettingsError(f"{self.where}: {key} refers to {name}, a step that has not run by then.")
            raise SettingsError(f"{self.where}: {key} refers to {name}, which is unknown.{did_you_mean(name, known)}")
        for name, member in sorted(template.members):
            if name in self._members and member not in self._members[name]:
                hint = did_you_mean(member, self._members[name])
                raise SettingsError(f"{self.where}: {key} refers to {name}.{member}, which is not declared.{hint}")
        self.used_names |= template.names
        return template

    def table(self, key: str, source: Any, *extra_names: str) -> Template:
        """Compile a setting that must give a table."""
        template = self.compile(key, source, *extra_names)
        if isinstance(source, str) and not template.is_single_expression:
            raise SettingsError(f"{self.where}: {key} must be a table, or one {{{{ … }}}} that gives a table.")
        return template

    def optional(self, key: str, source: Any, *extra_names: str, expression: bool = False) -> Template | None:
        """Compile a setting that may be left out."""
        return None if source is None else self.compile(key, source, *extra_names, expression=expression)


class Undo(NamedTuple):
    """The call that takes a step back."""

    tool: str
    arguments: Template


class Step:
    """One compiled step. It owns the step's templates, and knows which earlier steps they depend on."""

    def __init__(self, id: str, settings: StepSettings, compiler: _Compiler) -> None:
        self.id, self.settings = id, settings
        self.tool = settings.tool.strip() if settings.tool else None
        if not id.isidentifier() or id in _RESERVED or id in compiler.earlier_steps:
            raise SettingsError(f"{compiler.where}: its id must be a name that is neither reserved nor used before.")
        has_tool, has_value = bool(self.tool), settings.value is not None
        if has_tool == has_value:
            raise SettingsError(f"{compiler.where}: it needs either tool or value.")
        tool_keys = settings.model_fields_set - _VALUE_STEP_KEYS
        if tool_keys and not has_tool:
            raise SettingsError(f"{compiler.where}: {min(tool_keys)} needs a tool.")
        item = ["item"] if settings.for_each is not None else []
        compiler.used_names = set()
        self.for_each = compiler.optional("for_each", settings.for_each, expression=True)
        self.when = compiler.optional("when", settings.when, *item, expression=True)
        if self.tool:
            self.body = compiler.table("arguments", settings.arguments, *item)
        else:
            self.body = compiler.compile("value", settings.value, *item)
        self.expect = compiler.optional("expect", settings.expect, id, *item, expression=True)
        self.otherwise = compiler.optional("otherwise", settings.otherwise, id, "error", *item)
        self.undo: Undo | None = None
        if settings.undo:
            self.undo = Undo(settings.undo.tool.strip(), compiler.table("undo", settings.undo.arguments, id, *item))
        self.dependencies = compiler.used_names & compiler.earlier_steps

    def is_write(self, tools: Mapping[str, Json]) -> bool:
        """Tell whether the step may change something, as it has an undo or its tool is not read-only."""
        if not self.tool:
            return False
        return self.undo is not None or not is_read_only(tools.get(self.tool))


class Action:
    """One compiled action. It owns the input schema, the steps and the output template, and is shared by all runs."""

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
            id = step.id or f"step_{number}"
            compiler.where = f"The action {name}, step {id}"
            self.steps.append(Step(id, step, compiler))
            compiler.earlier_steps.add(id)
        compiler.where = f"The action {name}"
        output = settings.output.strip() if isinstance(settings.output, str) else settings.output
        if output is None:
            output = "{{ " + self.steps[-1].id + " }}"
        self.output = compiler.compile("output", output)
        self.tools = {step.tool for step in self.steps if step.tool}
        self.tools |= {step.undo.tool for step in self.steps if step.undo}

    def definitions(self, tools: Mapping[str, Json]) -> list[Json]:
        """Return a tool definition for the action, and one for each of its deprecated names."""
        settings = self.settings
        shared = {"inputSchema": self.input.schema, "annotations": self._annotations(tools)}
        notice = _deprecation_notice(settings.deprecated.strip()) if settings.deprecated else ""
        description = " ".join(filter(None, [notice, settings.description.strip()]))
        current = {"name": self.name, "description": description, **shared}
        if settings.title:
            current["title"] = settings.title
        renamed = _deprecation_notice(self.name)
        return [current, *({"name": name, "description": renamed, **shared} for name in settings.deprecated_names)]

    def _annotations(self, tools: Mapping[str, Json]) -> Json:
        """Derive the annotations from those of the tools that write, unless the settings give them."""
        declared = [tools.get(step.tool or "", {}).get("annotations") for step in self.steps if step.is_write(tools)]
        writes = [hints if isinstance(hints, dict) else {} for hints in declared]
        destructive = self.settings.destructive
        if destructive is None:
            destructive = any(hints.get("destructiveHint") is not False for hints in writes)
        idempotent = self.settings.idempotent
        if idempotent is None:
            idempotent = all(hints.get("idempotentHint") is True for hints in writes)
        return {"readOnlyHint": not writes, "destructiveHint": destructive, "idempotentHint": idempotent}


def _deprecation_notice(successor: str) -> str:
    """Return the notice for `successor`, which is either a tool's name or a sentence."""
    return f"Deprecated: use {successor} instead." if TOOL_NAME.fullmatch(successor) else f"Deprecated: {successor}"
