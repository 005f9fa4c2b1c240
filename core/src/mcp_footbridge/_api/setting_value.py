"""The type of a setting that holds any JSON value."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import JsonValue, WrapValidator

from .._protocol.exact_json import Number


def _with_spellings(given: Any, checked: Any) -> Any:
    if isinstance(given, dict) and len(given) == len(checked):
        return {key: _with_spellings(one, checked[key]) for one, key in zip(given.values(), checked, strict=True)}
    if isinstance(given, list):
        return list(map(_with_spellings, given, checked))
    return given if isinstance(given, Number) else checked


def _check(value: Any, check: Callable[[Any], Any]) -> Any:
    return _with_spellings(value, check(value))


SettingValue = Annotated[JsonValue, WrapValidator(_check)]
"""Any JSON value. Unlike pydantic's `JsonValue`, it keeps the digits of its numbers."""
