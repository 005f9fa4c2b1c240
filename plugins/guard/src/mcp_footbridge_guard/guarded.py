"""One tool under its rules."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp_footbridge import Json, Refusal, Schema

from .rules import Rule
from .schemas import Editor, narrow, set_required


@dataclass(frozen=True)
class Binding:
    glob: str
    argument: str
    rule: Rule
    folders: list[str]
    local: bool

    def objection(self, value: Any) -> str | None:
        """A rule on a list binds each item."""
        if isinstance(value, list):
            return next(filter(None, (self.objection("" if item is None else item) for item in value)), None)
        return None if value is None else self.rule.objection(value, self.folders, local=self.local)


class Guarded:
    def __init__(self, tool: Json, bindings: list[Binding]) -> None:
        self.tool, self._bindings = tool, bindings
        given = tool.get("inputSchema")
        self.schema: Json = given if isinstance(given, dict) else {}
        self.bound: set[tuple[str, str]] = set()
        """The globs and arguments of the rules that found their argument in the schema."""
        self._paths: dict[str, tuple[str, ...]] = {}
        self._must_be_given: set[str] = set()
        if bindings:
            self.schema = copy.deepcopy(self.schema)
            editor = Editor(self.schema)
            for binding in sorted(bindings, key=lambda one: one.rule.fixed is not None):
                self._bind(editor, binding)

    def _bind(self, editor: Editor, binding: Binding) -> None:
        name = binding.argument
        path = self._paths.setdefault(name, (name,) if editor.holders((name,)) else tuple(name.split(".")))
        holders = editor.holders(path)
        if holders or any(argument == name for _, argument in self.bound):
            self.bound.add((binding.glob, name))
        for holder in holders:
            if binding.rule.fixed is not None:
                del holder["properties"][path[-1]]
                for form in editor.forms(self.schema) if len(path) == 1 else [holder]:
                    if "properties" not in form or form is holder or path[-1] not in form["properties"]:
                        set_required(form, path[-1], False)
            else:
                self._narrow(editor, holder, path[-1], binding)

    def _narrow(self, editor: Editor, holder: Json, key: str, binding: Binding) -> None:
        if not isinstance(field := holder["properties"][key], dict):
            field = holder["properties"][key] = {}
        for leaf in editor.leaves(field):
            for keyword, value in binding.rule.keywords():
                narrow(leaf, keyword, value)
        if remark := binding.rule.remark(binding.folders):
            field["description"] = f"{field.get('description', '')} {remark}".strip()
        if binding.objection(field.get("default")):  # leaving it out would get round the rule
            del field["default"]
            set_required(holder, key, True)
            self._must_be_given.add(binding.argument)

    @cached_property
    def _validator(self) -> Schema | str:
        try:
            return Schema(self.schema)
        except ValueError as error:
            return str(error)

    def check(self, given: Json) -> Json:
        """The arguments to send. Raises `Refusal`."""
        name = self.tool["name"]
        if idle := [
            one.argument for one in self._bindings if one.glob == name and (name, one.argument) not in self.bound
        ]:
            raise Refusal(
                f"{name} is refused: a guard rule names its argument {idle[0]}, which it lacks. Tell the user."
            )
        if isinstance(self._validator, str):
            raise Refusal(f"{name} is refused: its input schema cannot be checked ({self._validator}). Tell the user.")
        arguments = copy.deepcopy(given) if self._bindings else given
        problems = [problem for binding in self._bindings for problem in self._objections(arguments, binding)]
        if problems := problems or self._validator.problems(arguments):
            told = ". ".join(dict.fromkeys(problems))[:2000]
            raise Refusal(f"Invalid arguments: {told}. Nothing was sent: correct them and call again.")
        for binding in self._bindings:
            if binding.rule.fixed is not None and (binding.glob, binding.argument) in self.bound:
                path = self._paths[binding.argument]
                for holder in _holders(arguments, path, create=True):
                    holder[path[-1]] = copy.deepcopy(binding.rule.fixed)
        return arguments

    def _objections(self, arguments: Json, binding: Binding) -> Iterator[str]:
        """A rule also binds an argument that the schema does not declare, if it is sent. Fixed ones are taken out."""
        name, path = binding.argument, self._paths[binding.argument]
        for holder in _holders(arguments, path):
            value = holder.get(path[-1])
            if binding.rule.fixed is not None:
                if holder.pop(path[-1], None) not in (None, binding.rule.fixed):
                    yield f"{name}: the value is fixed, so leave it out"
            elif value is None and name in self._must_be_given:
                yield f"{name}: a value is required"
            elif objection := binding.objection(value):
                yield f"{name}: {objection}"


def _holders(value: Any, path: tuple[str, ...], *, create: bool = False) -> Iterator[Json]:
    """The objects in which the last key of the path belongs."""
    if isinstance(value, list):
        for item in value:
            yield from _holders(item, path, create=create)
        return
    if not isinstance(value, dict):
        raise Refusal(f"Invalid arguments: what holds {path[0]} must be an object.")
    for key in value:  # Go and .NET servers would take it for the real one
        if key != path[0] and key.strip().casefold() == path[0].casefold():
            raise Refusal(f"Invalid arguments: write {path[0]}, not {key!r}.")
    if len(path) == 1:
        yield value
        return
    if create and value.get(path[0]) is None:
        value[path[0]] = {}
    if value.get(path[0]) is not None:
        yield from _holders(value[path[0]], path[1:], create=create)
