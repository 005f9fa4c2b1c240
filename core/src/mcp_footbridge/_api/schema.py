"""Follows the references in a JSON Schema, and checks arguments in words that let a model correct them."""

import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any
from urllib.parse import unquote

from jsonpointer import EndOfList, JsonPointerException, resolve_pointer

from .._protocol.exact_json import Number, write_json
from .._protocol.messages import Json

MAX_PROBLEMS = 5
MAX_SKIPPED = 50
MAX_BACKTRACKS = 100_000


def resolve_ref(root: Any, reference: Any) -> Any:
    """Return what a `$ref` points at within `root`, or None if it points at nothing or into another document."""
    if not (isinstance(reference, str) and reference.startswith("#")):
        return None
    try:
        target = resolve_pointer(root, re.sub("~(?![01])", "~0", unquote(reference[1:])))  # Some leave ~ unescaped.
    except JsonPointerException:
        return None
    return None if isinstance(target, EndOfList) else target


def subschemas(
    schema: Any,
    root: Any,
    keywords: Collection[str] = ("allOf", "anyOf", "oneOf"),
    *,
    resolve: Callable[[str], Any] | None = None,
) -> Iterator[Json]:
    """Yield a schema, the target of its `$ref` and its branches, and so on for those. Each comes once, uncopied.

    `keywords` may also name `items`. A reference is looked up in `root`, unless `resolve` is given to find its target.
    """
    waiting, seen = [schema], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict) and id(node) not in seen:
            seen.add(id(node))
            yield node
            branches = [branch for key in keywords if isinstance(node.get(key), list) for branch in node[key]]
            if "items" in keywords:
                branches.append(node.get("items"))
            reference = node.get("$ref")
            target = resolve(reference) if resolve and isinstance(reference, str) else resolve_ref(root, reference)
            waiting += reversed([target, *branches])


class Schema:
    """A compiled JSON Schema. Raises `ValueError` for a bad one, and for a `$ref` to elsewhere, which is never fetched.

    Patterns follow ECMAScript, as hosts read them: `$` does not match before a final newline, nor `\\d` other scripts.
    With `lenient`, a keyword whose value is invalid is skipped, as servers' schemas often have one.
    A text does not fit if its pattern has to backtrack over 100,000 times. No other thread runs during a check.
    """

    def __init__(self, schema: Json, *, formats: bool = False, lenient: bool = False) -> None:
        import jsonschema_rs  # slow to import, and only some plugins need it

        schema = _with_decimals(schema)
        patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKS)
        for skipped in range(MAX_SKIPPED + 1):
            try:
                self._validator = jsonschema_rs.validator_for(
                    schema, offline=True, validate_formats=formats, mask="the value", pattern_options=patterns
                )
                return
            except jsonschema_rs.ValidationError as error:
                rest = _without(schema, error.instance_path) if lenient and skipped < MAX_SKIPPED else schema
                if rest == schema:
                    raise ValueError(_located(error.instance_path, error.message)) from None
                schema = rest

    def problems(self, value: Any) -> list[str]:
        """Return a sentence for each fault, which names the field and the limit. A value that fits has none."""
        try:
            errors = self._validator.iter_errors(_with_decimals(value))
            return [_explain(error) for error in islice(errors, MAX_PROBLEMS)]
        except ValueError:
            return ["a text holds half of a surrogate pair, or a value is not JSON"]


def _with_decimals(value: Any) -> Any:
    """Return a copy in which each `Number` is a `Decimal`, which the validator compares with all its digits."""
    if isinstance(value, dict):
        return {key: _with_decimals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_decimals(item) for item in value]
    try:
        return Decimal(repr(value)) if isinstance(value, Number) else value
    except InvalidOperation:
        raise ValueError("a number's exponent is too large") from None


def _without(value: Any, path: list[Any]) -> Any:
    if not path or not isinstance(value, dict | list):
        return value
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {key: _without(item, path[1:]) if key == path[0] else item for key, item in pairs if [key] != path}
    return kept if isinstance(value, dict) else list(kept.values())


def _located(path: list[Any], message: str) -> str:
    return f"{'.'.join(map(str, path))[:200]}: {message}" if path else message


def _explain(error: Any) -> str:
    if type(error.kind).__name__.endswith("BacktrackLimitExceeded"):
        return _located(error.instance_path, "matching the value with its pattern takes too long, so shorten it")
    options, branches = getattr(error.kind, "options", None), getattr(error.kind, "context", None)
    if options:
        return _located(error.instance_path, f"the value must be one of {write_json(options, compact=True)[:1000]}")
    if branches:
        return "; or ".join(_explain(branch[0]) for branch in branches[:MAX_PROBLEMS] if branch) or str(error.message)
    return _located(error.instance_path, error.message[:1000])
