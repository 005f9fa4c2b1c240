"""Checks arguments against a JSON Schema, in words that let a model correct them."""

from __future__ import annotations

from typing import Any

from ._json import Json, dumps

MOST_PROBLEMS = 5
MOST_SKIPPED = 50


class Schema:
    """A compiled JSON Schema. Raises `ValueError` for a bad one, and for a `$ref` to elsewhere, which is never fetched.

    Patterns follow ECMAScript, as hosts read them: `$` does not match before a final newline, nor `\\d` other scripts.
    With `lenient`, a keyword whose value is invalid is skipped, as servers' schemas often have one.
    """

    def __init__(self, schema: Json, *, formats: bool = False, lenient: bool = False) -> None:
        import jsonschema_rs  # slow to import, and only some plugins need it

        for skipped in range(MOST_SKIPPED + 1):
            try:
                self._validator = jsonschema_rs.validator_for(
                    schema, offline=True, validate_formats=formats, mask="the value"
                )
                return
            except jsonschema_rs.ValidationError as error:
                rest = _without(schema, error.instance_path) if lenient and skipped < MOST_SKIPPED else schema
                if rest == schema:
                    raise ValueError(_located(error.instance_path, error.message)) from None
                schema = rest

    def problems(self, value: Any) -> list[str]:
        """What is wrong, each naming the field and the limit. Empty if the value fits."""
        try:
            errors = self._validator.iter_errors(value)
            return [_explain(error) for _, error in zip(range(MOST_PROBLEMS), errors, strict=False)]
        except ValueError:
            return ["a text holds half of a surrogate pair, or a value is not JSON"]


def _without(value: Any, path: list[Any]) -> Any:
    if not path or not isinstance(value, dict | list):
        return value
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {key: _without(item, path[1:]) if key == path[0] else item for key, item in pairs if [key] != path}
    return kept if isinstance(value, dict) else list(kept.values())


def _located(path: list[Any], message: str) -> str:
    return f"{'.'.join(map(str, path))[:200]}: {message}" if path else message


def _explain(error: Any) -> str:
    if options := getattr(error.kind, "options", None):
        return _located(error.instance_path, f"the value must be one of {dumps(options)[:1000]}")
    if branches := getattr(error.kind, "context", None):
        return "; or ".join(_explain(branch[0]) for branch in branches[:MOST_PROBLEMS] if branch) or str(error.message)
    return _located(error.instance_path, error.message[:1000])
