"""Compiles and checks the actions when the bridge starts."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from mcp_footbridge import Json, SettingsError, did_you_mean

from ..settings import ActionSettings, StepSettings
from ..templates.template import FUNCTIONS, GLOBALS, Template, TemplateError
from .inputs import Input

TOOL_NAME = re.compile(r"[\w.-]{1,128}")
_RESERVED = {"input", "vars", "run", "item", "error", "true", "false", "none", "True", "False", "None", *GLOBALS}
_VALUE_STEP_KEYS = {"id", "value", "when", "for_each", "max_items", "expect", "otherwise", "confirm"}
_YIELDING = {"http", "now", "ago", *FUNCTIONS}
"""Templates see these names unless a step or a variable has taken them."""
_NEEDS = {"items": "pages", "next": "pages", "link_header": "pages", "every": "until", "timeout": "until"}
_EXCLUDES = [("until", "undo"), ("next", "undo"), ("next", "link_header")]


class _Compiler:
    """Compiles the templates of one action. It tracks which names a template may use at each step."""

    def __init__(self, name: str, settings: ActionSettings, inputs: Input, variables: Json) -> None:
        self.where = f"The action {name}"
        self.all_steps = {step.id for step in settings.steps if step.id}
        self.earlier_steps: set[str] = set()
        self.used_names: set[str] = set()
        self.mentions_more: set[str] = set()
        self.current_step = ""
        self.has_http = "http" not in self.all_steps and "http" not in variables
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
            *(_YIELDING - self.all_steps),
            *(_YIELDING - {"http"}) & {self.current_step},  # as in id = "now", value = "{{ now() }}"
        }
        if self.has_http:
            self._members["http"] = [*self.earlier_steps, *{self.current_step}.intersection(extra_names)]
        for name in sorted(template.names - template.assigned - known):
            if name in self.all_steps:
                raise SettingsError(f"{self.where}: {key} refers to {name}, a step that has not run by then.")
            raise SettingsError(f"{self.where}: {key} refers to {name}, which is unknown.{did_you_mean(name, known)}")
        for name, member in sorted(template.members):
            if name in self._members and member not in self._members[name]:
                hint = did_you_mean(member, self._members[name])
                raise SettingsError(f"{self.where}: {key} refers to {name}.{member}, which is not declared.{hint}")
        self.mentions_more |= template.reads_more
        self.used_names |= template.names.difference(extra_names)  # `page` may also be an earlier step.
        if self.has_http and "http" in template.names:
            self.used_names |= self.earlier_steps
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


class Target(NamedTuple):
    """What a step, its next page or its undo calls. `Resolver` finds out whether that is a tool or an action."""

    name: str
    arguments: Template
    is_action: bool = False
    """Whether the settings say outright that it is an action."""


class Step:
    """One compiled step. It owns the step's templates, and knows which earlier steps they depend on."""

    def __init__(self, id: str, settings: StepSettings, compiler: _Compiler) -> None:
        self.id, self.settings = id, settings
        if not id.isidentifier() or id in _RESERVED or id in compiler.earlier_steps:
            raise SettingsError(f"{compiler.where}: its id must be a name that is neither reserved nor used before.")
        name = (settings.tool or settings.action or "").strip()
        _check_keys(settings, compiler.where, has_target=bool(name))
        item = ["item"] if settings.for_each is not None else []
        compiler.used_names, compiler.current_step = set(), id
        self.for_each = compiler.optional("for_each", settings.for_each, expression=True)
        self.when = compiler.optional("when", settings.when, *item, expression=True)
        self.confirm = compiler.optional("confirm", settings.confirm)
        self.target: Target | None = None
        if name:
            self.body = compiler.table("arguments", settings.arguments, *item)
            self.target = Target(name, self.body, is_action=bool(settings.action))
        else:
            self.body = compiler.compile("value", settings.value, *item)
        self.items = compiler.optional("items", settings.items, "page", *item, expression=True)
        self.next: Target | None = None
        self.next_when: Template | None = None
        if self.target and settings.next:
            self.next_when = compiler.optional("next.when", settings.next.when, "page", id, *item, expression=True)
            self.next = self.target._replace(
                arguments=compiler.table("next", settings.next.arguments, "page", id, *item)
            )
            if settings.next.tool and settings.next.tool.strip() != name:
                self.next = Target(settings.next.tool.strip(), self.next.arguments)
        self.until = compiler.optional("until", settings.until, id, *item, expression=True)
        self.expect = compiler.optional("expect", settings.expect, id, *item, expression=True)
        self.otherwise = compiler.optional("otherwise", settings.otherwise, id, "error", *item)
        self.undo: Target | None = None
        if settings.undo:
            self.undo = Target(settings.undo.tool.strip(), compiler.table("undo", settings.undo.arguments, id, *item))
        self.dependencies = compiler.used_names & compiler.earlier_steps
        self.targets = [target for target in (self.target, self.next, self.undo) if target]

    @property
    def condition(self) -> Template | None:
        """The `when` that skips the whole step. One that mentions `item` filters the items instead."""
        return None if self.when is None or "item" in self.when.names else self.when


def _check_keys(settings: StepSettings, where: str, *, has_target: bool) -> None:
    """Stop the start if a step has keys that do not go together."""
    if has_target == (settings.value is not None) or (settings.tool and settings.action):
        raise SettingsError(f"{where}: it needs either tool or value, or else action.")
    tool_keys = settings.model_fields_set - _VALUE_STEP_KEYS
    if tool_keys and not has_target:
        raise SettingsError(f"{where}: {min(tool_keys)} needs a tool.")
    given = {key for key in settings.model_fields_set if getattr(settings, key) not in (None, False)}
    for key, needed in _NEEDS.items():
        if key in given and needed not in given:
            raise SettingsError(f"{where}: {key} needs {needed}.")
    for key, other in _EXCLUDES:
        if key in given and other in given:
            reason = " A step with undo is a write, and a write is never polled or paged." if other == "undo" else ""
            raise SettingsError(f"{where}: it cannot have both {key} and {other}.{reason}")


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
        compiler.where, compiler.current_step = f"The action {name}", ""
        output = settings.output.strip() if isinstance(settings.output, str) else settings.output
        if output is None:
            output = "{{ " + self.steps[-1].id + " }}"
        self.output = compiler.compile("output", output)
        checks = [self.output, *(step.expect for step in self.steps if step.expect)]
        self.reads_more = {id for template in checks for id in template.reads_more}
        """The steps of which the action itself finds out whether pages were left."""
        self.mentions_more = compiler.mentions_more
        """The steps whose `more` is read by any template, such as a later step's `when`."""
        self.has_http = compiler.has_http
        """Whether the name `http` is free to stand for what REST upstreams have said of the steps' answers."""
        self.targets = [target for step in self.steps for target in step.targets]
        self.tools = {target.name for target in self.targets if not target.is_action}
        """The names that may be those of tools beneath."""


def overlay(base: Any, changes: Any) -> Any:
    """Return `base` with the changes, at any depth, so that a new `body.offset` keeps the rest of the body."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return {**base, **{key: overlay(base.get(key), value) for key, value in changes.items()}}
