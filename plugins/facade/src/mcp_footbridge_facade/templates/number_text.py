"""Keeps an answer such as `3.10` or `12345e6` as text, since it may be a version or a commit as well as an amount.

It also compares and calculates as a number. As an argument's whole value, it is a number only if the tool's schema
wants one.
"""

import operator
from collections.abc import Callable
from typing import Any

from mcp_footbridge import Json, Number, subschemas


def _numeric(operation: Callable[..., Any], *, reflected: bool = False) -> Any:
    """Return a method that works on the number, unless the other operand is ordinary text."""

    def method(self: "NumberText", *others: Any) -> Any:
        operands = [each.number if isinstance(each, NumberText) else each for each in others]
        own = str(self) if any(isinstance(each, str) for each in operands) else self.number
        if reflected and isinstance(own, str):
            return NotImplemented  # The text's own operator applies, as in '%.2f' % price.
        return operation(*operands, own) if reflected else operation(own, *operands)

    return method


class NumberText(str):
    """Text that also compares and calculates as the number that it spells."""

    __slots__ = ()

    @property
    def number(self) -> Number:
        return Number(str(self))

    def lower(self) -> "NumberText":
        """Jinja's `sort`, `min` and `max` compare texts in lower case, and must still find a number."""
        return NumberText(super().lower())

    def __format__(self, form: str) -> str:
        return format(self.number, form) if form.endswith(tuple("eEfFgGn%,_")) else super().__format__(form)

    __hash__ = str.__hash__
    __eq__, __ne__ = _numeric(operator.eq), _numeric(operator.ne)
    __lt__, __le__ = _numeric(operator.lt), _numeric(operator.le)
    __gt__, __ge__ = _numeric(operator.gt), _numeric(operator.ge)
    __add__, __radd__ = _numeric(operator.add), _numeric(operator.add, reflected=True)
    __sub__, __rsub__ = _numeric(operator.sub), _numeric(operator.sub, reflected=True)
    __mul__, __rmul__ = _numeric(operator.mul), _numeric(operator.mul, reflected=True)
    __truediv__, __rtruediv__ = _numeric(operator.truediv), _numeric(operator.truediv, reflected=True)
    __floordiv__, __rfloordiv__ = _numeric(operator.floordiv), _numeric(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _numeric(operator.mod), _numeric(operator.mod, reflected=True)
    __pow__, __rpow__ = _numeric(operator.pow), _numeric(operator.pow, reflected=True)
    __neg__, __pos__, __abs__ = _numeric(operator.neg), _numeric(operator.pos), _numeric(abs)
    __bool__, __int__, __float__, __round__ = _numeric(bool), _numeric(int), _numeric(float), _numeric(round)


def as_arguments(arguments: Json, schema: Any) -> Json:
    """Return a copy in which each `NumberText` is a number if the schema wants one there, and otherwise plain text."""

    def convert(value: Any, schemas: list[Any]) -> Any:
        if not isinstance(value, NumberText | dict | list):
            return value
        parts = [part for each in schemas for part in subschemas(each, schema)]
        if isinstance(value, dict):
            return {key: convert(item, [_member(part, key) for part in parts]) for key, item in value.items()}
        if isinstance(value, list):
            return [convert(item, [part.get("items") for part in parts]) for item in value]
        types = [name for part in parts for name in _as_list(part.get("type"))]
        return value.number if "string" not in types and ("number" in types or "integer" in types) else str(value)

    converted: Json = convert(arguments, [schema])
    return converted


def _member(schema: Json, key: str) -> Any:
    properties = schema.get("properties")
    return properties[key] if isinstance(properties, dict) and key in properties else schema.get("additionalProperties")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
