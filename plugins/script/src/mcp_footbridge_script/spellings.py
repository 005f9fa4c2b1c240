"""Carries numbers into the sandbox and back with their digits. Monty has no subclass of `float` to do that.

A number that a `float` would round is a `Decimal`. Any other fraction is a `float`, and gets its spelling back unless
the script has seen it spelt in two ways.
"""

import json
from decimal import Decimal
from typing import Any

from mcp_footbridge import Json, Number, read_json, write_json

MAX_DIGITS, MAX_EXPONENT_CHARS = 4300, 17
"""Monty's `Decimal` holds no more."""
DECIMAL_KEY = "mcp-footbridge/decimal"
"""An object with only this key stands for a `Decimal` in the JSON that leaves the sandbox."""


class Spellings:
    """Remembers how the tools have spelt the numbers that one script has received."""

    def __init__(self) -> None:
        self._given: dict[str, float | None] = {}
        """The numbers by their text in the sandbox. None marks one that has come in several spellings."""

    def for_sandbox(self, value: Any) -> tuple[str, Json]:
        """Return a value's JSON, and by their spelling the values of the numbers that `json.loads` would damage."""
        special: Json = {}
        waiting = [value]
        while waiting:
            item = waiting.pop()
            if isinstance(item, dict | list):
                waiting += item.values() if isinstance(item, dict) else item
            elif isinstance(item, float):
                inside = _in_sandbox(item) if isinstance(item, Number) else item
                if not isinstance(inside, float) or repr(item) == "-0":
                    special[repr(item)] = inside
                if repr(self._given.setdefault(str(inside), item)) != repr(item):
                    self._given[str(inside)] = None
        return write_json(_without_surrogates(value)), special

    def from_sandbox(self, text: str, *, allows_nan: bool = False) -> Any:
        """Parse JSON that a script has made. Each number that a tool gave it gets its spelling back."""
        constant = Number if allows_nan else read_json  # read_json refuses NaN and Infinity.
        return json.loads(text, parse_float=self._number, parse_constant=constant, object_hook=self._object)

    def _number(self, text: str) -> Any:
        given = self._given.get(text)
        return read_json(text) if given is None else given

    def _object(self, members: Json) -> Any:
        text = members.get(DECIMAL_KEY)
        return self._number(text) if isinstance(text, str) and len(members) == 1 else members


def _in_sandbox(number: Number) -> float | Decimal:
    """Return a float if one has the number's value, since scripts cannot mix a `Decimal` with floats."""
    digits, _, exponent = repr(number).lower().partition("e")
    if len(digits.lstrip("-").replace(".", "")) > MAX_DIGITS or len(exponent) > MAX_EXPONENT_CHARS:
        raise RuntimeError("The call has run, but a number in its answer is too long for a script. Call it directly.")
    exact = Decimal(repr(number))
    nearest = float(number)
    return nearest if exact in (Decimal(repr(nearest)), Decimal(f"{nearest:.17g}")) else exact


def _without_surrogates(value: Any) -> Any:
    """Replace each half of a surrogate pair, which Monty's strings cannot hold."""
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
