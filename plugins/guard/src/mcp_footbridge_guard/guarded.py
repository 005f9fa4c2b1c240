"""One tool under its rules."""

import copy
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json, Refusal, Schema

from .rules import Rule
from .schemas import Editor, Keys

LONGEST_REFUSAL = 2000


@dataclass
class Binding:
    """One rule on one tool."""

    glob: str
    argument: str
    rule: Rule
    folders: list[str]
    local: bool
    path: Keys = ()
    declared: bool = False
    """Whether the tool's schema has the argument."""
    needed: bool = False
    """Whether the argument must be given, because its default breaks the rule."""

    def objection(self, value: Any) -> str | None:
        """A rule on a list binds each item."""
        if isinstance(value, list):
            return next(filter(None, (self.objection("" if item is None else item) for item in value)), None)
        if value is None:
            return None
        if (self.rule.no_flags or self.rule.within) and self.objection(_list_in(value)):
            return "give a list as a list, not as JSON in a string"
        return self.rule.objection(value, self.folders, local=self.local)


def _list_in(value: Any) -> list[Any]:
    """Python servers parse a string that holds JSON where they take a list."""
    try:
        return json.loads(value) if isinstance(value, str) and value.lstrip().startswith("[") else []
    except (ValueError, RecursionError):
        return []


class Guarded:
    def __init__(self, tool: Json, bindings: list[Binding]) -> None:
        self.tool, self.name = tool, tool["name"]
        given = tool.get("inputSchema")
        self.schema: Json = given if isinstance(given, dict) else {}
        # Fixed values come last, and of two the one for this very tool has the last word.
        self.bindings = sorted(bindings, key=lambda one: (one.rule.fixed is not None, one.glob == self.name))
        self._lists: set[Keys] = set()
        if bindings:
            self.schema = copy.deepcopy(self.schema)
            self._bind(Editor(self.schema))
        self.fault: str | None = None
        """Why no call can be checked."""
        try:
            self._validator = Schema(self.schema, lenient=True)
        except ValueError as error:
            self.fault = f"its input schema cannot be checked ({error})"
        for binding in self.bindings:
            if binding.glob == self.name and not binding.declared:
                self.fault = f"a guard rule names the argument {binding.argument!r}, which it lacks"

    def _bind(self, editor: Editor) -> None:
        for binding in self.bindings:
            name = binding.argument
            binding.path = path = (name,) if editor.has((name,)) else tuple(name.split("."))
            binding.declared = editor.has(path)
            self._lists |= {path[:depth] for depth in range(1, len(path)) if editor.is_list(path[:depth])}
        fixed = {binding.path for binding in self.bindings if binding.rule.fixed is not None}
        for binding in self.bindings:
            if binding.path in fixed:
                editor.remove(binding.path)
            else:
                self._narrow(editor, binding)
        editor.prune()

    def _narrow(self, editor: Editor, binding: Binding) -> None:
        for field in editor.fields(binding.path):
            editor.narrow(field, list(binding.rule.keywords()))
            if remark := binding.rule.remark(binding.folders):
                field["description"] = f"{field.get('description') or ''} {remark}".strip()
            if binding.objection(field.get("default")):  # leaving it out would get round the rule
                del field["default"]
                editor.require(binding.path)
                binding.needed = True

    def check(self, given: Json) -> Json:
        """The arguments to send. Raises `Refusal`."""
        if self.fault:
            raise Refusal(f"{self.name} is refused: {self.fault}. Tell the user.")
        arguments = copy.deepcopy(given) if self.bindings else given
        problems = [problem for binding in reversed(self.bindings) for problem in self._objections(arguments, binding)]
        if problems := problems or self._validator.problems(arguments):
            raise _invalid(problems)
        for binding in self.bindings:
            if binding.declared and binding.rule.fixed is not None:
                for holder in self._holders(arguments, binding, create=True):
                    holder[binding.path[-1]] = copy.deepcopy(binding.rule.fixed)
        return arguments

    def _objections(self, arguments: Json, binding: Binding) -> Iterator[str]:
        """A rule also binds an argument that the schema does not declare, if it is sent. Fixed ones are taken out."""
        name, key = binding.argument, binding.path[-1]
        for holder in self._holders(arguments, binding):
            if binding.rule.fixed is not None:
                if holder.pop(key, None) not in (None, binding.rule.fixed):
                    yield f"{name}: the value is fixed, so leave it out"
            elif binding.needed and holder.get(key) is None:
                yield f"{name}: a value is required"
            elif objection := binding.objection(holder.get(key)):
                yield f"{name}: {objection}"

    def _holders(self, value: Any, binding: Binding, depth: int = 0, *, create: bool = False) -> Iterator[Json]:
        """The objects in which the argument belongs."""
        path, key = binding.path, binding.path[depth]
        if isinstance(value, list):
            for item in value:
                yield from self._holders(item, binding, depth, create=create)
            return
        if binding.declared:  # in another tool, the same names may mean something else
            _demand_plain_object(value, path[:depth], key)
        if not isinstance(value, dict):
            return
        if depth == len(path) - 1:
            yield value
            return
        if create and value.get(key) is None and path[: depth + 1] not in self._lists:
            value[key] = {}
        if value.get(key) is not None:
            yield from self._holders(value[key], binding, depth + 1, create=create)
        elif binding.needed and key in value and path[: depth + 1] not in self._lists:
            yield {}  # null would bring the default back


def _demand_plain_object(value: Any, path: Keys, key: str) -> None:
    if not isinstance(value, dict):
        raise _invalid([f"{'.'.join(path)}: the value must be an object"])
    for other in value:  # Go and .NET servers would take it for the real one
        if other != key and other.strip().casefold() == key.casefold():
            raise _invalid([f"write {key}, not {other!r}"])


def _invalid(problems: list[str]) -> Refusal:
    told = ". ".join(dict.fromkeys(problems))[:LONGEST_REFUSAL]
    return Refusal(f"Invalid arguments: {told}. Nothing was sent: correct them and call again.")
