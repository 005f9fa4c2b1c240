"""Applies the rules to one tool: it narrows the tool's schema, and checks the arguments of each call.

A rule never loosens the schema. If an argument's `default` breaks the rule, the argument becomes required. Each rule is
also put into the description, because Codex drops some keywords. A rule under a glob applies to the tools that have its
argument. If a rule names one tool, and that tool lacks the argument, the tool is refused.
"""

import copy
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json, Refusal, Schema, raise_if_cancelled, write_json

from .rules import Rule
from .schema_editor import KeyPath, SchemaEditor

LONGEST_REFUSAL = 2000
# Lookaround, backreferences and word boundaries, as JSON spells them. Other patterns match in linear time.
_BACKTRACKING = re.compile(r"\(\?<?[=!]|\\\\[1-9kbB]")


@dataclass
class BoundRule:
    """A rule as it applies to one argument of one tool."""

    glob: str
    argument: str
    rule: Rule
    folders: list[str]
    local: bool
    """Whether the tool runs on this machine, where symbolic links can be resolved."""
    path: KeyPath = ()
    declared: bool = False
    """Whether the tool's schema has the argument."""
    required: bool = False
    """Whether the argument must be given, because its default breaks the rule."""

    def violation(self, value: Any) -> str | None:
        """Return why the value breaks the rule, or None. A rule on a list applies to each item."""
        raise_if_cancelled()
        if isinstance(value, list):
            for item in value:
                violation = self.violation("" if item is None else item)
                if violation:
                    return violation
            return None
        if value is None:
            return None
        if (self.rule.no_flags or self.rule.within) and self.violation(_embedded_list(value)):
            return "give a list as a list, not as JSON in a string"
        return self.rule.violation(value, self.folders, local=self.local)


def _embedded_list(value: Any) -> list[Any]:
    """Return the list that a string holds as JSON, because Python servers parse such a string into a list."""
    if not isinstance(value, str) or not value.lstrip().startswith("["):
        return []
    try:
        items: list[Any] = json.loads(value)
    except (ValueError, RecursionError):
        return []
    return items


class ToolChecker:
    """Owns one tool's bound rules, its narrowed schema and the validator for that schema."""

    def __init__(self, tool: Json, rules: list[BoundRule]) -> None:
        self.tool, self.name = tool, tool["name"]
        given = tool.get("inputSchema")
        self.schema: Json = given if isinstance(given, dict) else {}
        # Fixed values come last, and one that names this tool exactly wins over one from a glob.
        self.rules = sorted(rules, key=lambda bound: (bound.rule.fixed is not None, bound.glob == self.name))
        self._list_paths: set[KeyPath] = set()
        if rules:
            self.schema = copy.deepcopy(self.schema)
            self._bind(SchemaEditor(self.schema))
        self.has_paths = any(bound.rule.within for bound in rules)
        self.reads_files = any(bound.local and bound.rule.within for bound in rules)
        self.has_patterns = self.may_backtrack = False
        self._validator: Schema | None = None
        self.error: str | None = None
        """The reason why no call of this tool can be checked, as far as is known. Every call is then refused."""
        for bound in self.rules:
            if bound.glob == self.name and not bound.declared:
                self.error = f"a guard rule names the argument {bound.argument!r}, which it lacks"

    def serves(self, tool: Json, *, local: bool) -> bool:
        """Tell whether this checker is also right for a newer definition of its tool."""
        if any(bound.local != local for bound in self.rules):
            return False
        # The schemas are compared as JSON, because Python takes 1 and True for equal.
        return tool is self.tool or write_json(tool.get("inputSchema")) == write_json(self.tool.get("inputSchema"))

    def compile(self) -> Schema | None:
        """Return the validator, which is built on first use. If there can be none, `error` says why."""
        if self._validator is None and self.error is None:
            written = json.dumps([self.schema, [list(bound.rule.keywords()) for bound in self.rules]])
            self.has_patterns = '"pattern' in written
            self.may_backtrack = self.has_patterns and bool(_BACKTRACKING.search(written))
            try:
                self._validator = Schema(self.schema, lenient=True)
            except ValueError as error:
                self.error = f"its input schema cannot be checked ({error})"
        return self._validator

    def _bind(self, editor: SchemaEditor) -> None:
        """Find each rule's argument in the schema, and write the rule into it."""
        for bound in self.rules:
            name = bound.argument
            path = (name,) if editor.has((name,)) else tuple(name.split("."))
            bound.path = path
            bound.declared = editor.has(path)
            self._list_paths |= {path[:depth] for depth in range(1, len(path)) if editor.is_list(path[:depth])}
        fixed = {bound.path for bound in self.rules if bound.rule.fixed is not None}
        for bound in self.rules:
            if bound.path in fixed:
                editor.remove(bound.path)
            else:
                self._narrow(editor, bound)
        editor.prune()

    def _narrow(self, editor: SchemaEditor, bound: BoundRule) -> None:
        for field in editor.fields(bound.path):
            editor.narrow(field, list(bound.rule.keywords()))
            note = bound.rule.narrowed_to(field).describe(bound.folders)
            if note:
                if editor.is_list(bound.path):
                    note = f"Each item: {note}"
                field["description"] = f"{field.get('description') or ''} {note}".strip()
            if bound.violation(field.get("default")):  # Leaving the argument out would bypass the rule.
                del field["default"]
                editor.require(bound.path)
                bound.required = True

    def check(self, given: Json) -> Json:
        """Return the arguments to send, with the fixed values in them. Raises `Refusal`."""
        validator = self.compile()
        if validator is None:
            raise Refusal(f"{self.name} is refused: {self.error}. Tell the user.")
        arguments = copy.deepcopy(given) if self.rules else given
        problems = [problem for bound in reversed(self.rules) for problem in self._violations(arguments, bound)]
        if not problems:
            problems = validator.problems(arguments)
        if problems:
            raise _refusal(problems)
        for bound in self.rules:
            if bound.declared and bound.rule.fixed is not None:
                for parent in self._parents(arguments, bound, create=True):
                    parent[bound.path[-1]] = copy.deepcopy(bound.rule.fixed)
        return arguments

    def _violations(self, arguments: Json, bound: BoundRule) -> Iterator[str]:
        """Yield each way in which the arguments break one rule, and remove the argument if its value is fixed.

        A rule also applies to an argument that is sent although the schema does not declare it.
        """
        name, key = bound.argument, bound.path[-1]
        for parent in self._parents(arguments, bound):
            if bound.rule.fixed is not None:
                if parent.pop(key, None) not in (None, bound.rule.fixed):
                    yield f"{name}: the value is fixed, so leave it out"
            elif bound.required and parent.get(key) is None:
                yield f"{name}: a value is required"
            else:
                violation = bound.violation(parent.get(key))
                if violation:
                    yield f"{name}: {violation}"

    def _parents(self, value: Any, bound: BoundRule, depth: int = 0, *, create: bool = False) -> Iterator[Json]:
        """Yield the objects in which the argument belongs. With `create`, add those that are missing."""
        raise_if_cancelled()
        path, key = bound.path, bound.path[depth]
        if isinstance(value, list):
            for item in value:
                yield from self._parents(item, bound, depth, create=create)
            return
        if bound.declared:  # In a tool that lacks the argument, the same names may mean something else.
            _require_unambiguous_object(value, path[:depth], key)
        if not isinstance(value, dict):
            return
        if depth == len(path) - 1:
            yield value
            return
        if create and value.get(key) is None and path[: depth + 1] not in self._list_paths:
            value[key] = {}
        if value.get(key) is not None:
            yield from self._parents(value[key], bound, depth + 1, create=create)
        elif bound.required and key in value and path[: depth + 1] not in self._list_paths:
            yield {}  # A null object would bring the forbidden default back.


def _require_unambiguous_object(value: Any, path: KeyPath, key: str) -> None:
    if not isinstance(value, dict):
        raise _refusal([f"{'.'.join(path)}: the value must be an object"])
    for other in value:  # Go and .NET servers ignore case, and would take a variant for the real key.
        if other != key and other.strip().casefold() == key.casefold():
            raise _refusal([f"write {key}, not {other!r}"])


def _refusal(problems: list[str]) -> Refusal:
    summary = ". ".join(dict.fromkeys(problems))[:LONGEST_REFUSAL]
    return Refusal(f"Invalid arguments: {summary}. Nothing was sent: correct them and call again.")
