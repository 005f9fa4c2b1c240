"""Evaluates a JMESPath expression within limits on its work and its memory. Importing this imports jmespath."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from typing import Any

import jmespath
from jmespath import exceptions, functions, visitor

from mcp_footbridge import Number, Refusal, raise_if_cancelled, read_json, write_json

from .document import SPACE

MAX_EXPRESSION = 2000
# Each limit is a fixed allowance, and a multiple of the answer's characters.
STEPS, STEPS_PER_CHAR = 300_000, 2
VALUE_CHARS, VALUE_CHARS_PER_CHAR = 500_000, 4
MEMORY_BYTES, MEMORY_BYTES_PER_CHAR = 16_000_000, 32
CHARS_PER_STEP = 50
"""Comparing or copying this many characters counts as one step."""
STEPS_PER_FUNCTION = 8
"""The library checks the arguments of each call, which takes as long as this many steps."""
SUM_DIGITS = 1000
_REMEMBERED_ABOVE = 200
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_QUOTED_OR_BARE_LITERAL = re.compile(
    r"""(["'`])(?:\\.|(?!\1)[^\\])*\1|(?<=[=<>])\s*(?P<bare>-?[0-9]+(?:\.[0-9]+)?|true|false|null)(?![\w.(\[])""",
    re.DOTALL,
)
_BUILDING_NODES = {
    "filter_projection",
    "flatten",
    "function_expression",
    "multi_select_dict",
    "multi_select_list",
    "projection",
    "slice",
    "value_projection",
}
_TOO_MUCH = "select needs too much work or gives too large a result. Use a simpler expression that repeats less."


def as_meant(expression: str) -> str:
    """Put backticks around what a model compares with. Without them, 3 does not parse, and false is a field's name."""
    if len(expression) > MAX_EXPRESSION:
        return expression
    return _QUOTED_OR_BARE_LITERAL.sub(lambda found: f"`{found['bare']}`" if found["bare"] else found[0], expression)


def parse(expression: str) -> Any:
    """Return the syntax tree of an expression, or raise `Refusal`."""
    if len(expression) > MAX_EXPRESSION:
        raise Refusal(f"select takes an expression of at most {MAX_EXPRESSION:,} characters.")
    try:
        return jmespath.compile(expression).parsed
    except (ValueError, RecursionError) as error:
        reason = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":")[:200]
        raise Refusal(f"select is not valid JMESPath: {reason}. An example: items[?size > `9`].name") from None


def select(expression: str, text: str, mask: Callable[[Any], Any]) -> str:
    """Return what the expression selects from a JSON text, as compact JSON, or raise `Refusal`."""
    return write_json(evaluate(expression, text, mask), compact=True)


def is_nothing(value: Any) -> bool:
    """Tell whether a selection holds no value but null, as when the expression has a wrong path."""
    if isinstance(value, dict | list):
        return all(map(is_nothing, value.values() if isinstance(value, dict) else value))
    return value is None


def evaluate(expression: str, text: str, mask: Callable[[Any], Any]) -> Any:
    """Return the value that the expression selects from a JSON text, or raise `Refusal`."""
    tree = parse(expression)
    try:
        # Parsing undoes escapes that may have hidden a secret, and an expression can join the pieces of one.
        selected = mask(_Interpreter(_Meter(len(text))).visit(tree, mask(read_json(text.lstrip(SPACE)))))
        write_json(selected)  # It raises for a value that JSON cannot hold, such as nan.
        return selected
    except exceptions.JMESPathTypeError as error:  # Its own message would quote the whole value.
        expected = " or ".join(error.expected_types)
        reason = f"{error.function_name}() takes {expected}, but got {error.actual_type}"
    except RecursionError:
        reason = "the expression or the answer is nested too deeply"
    except (ValueError, TypeError, ArithmeticError) as error:
        reason = str(error)[:200]
    raise Refusal(f"select does not work on this answer: {reason}. Change the expression.")


def _sum(numbers: list[Any]) -> Any:
    """Add decimally, so that amounts keep their digits and 0.1 + 0.2 is 0.3."""
    with localcontext(prec=SUM_DIGITS):
        return read_json(str(sum(Decimal(repr(number)) for number in numbers)))


class _Meter:
    """Counts what one evaluation uses, and stops it at a limit or when its call is cancelled."""

    def __init__(self, answer_chars: int) -> None:
        self._steps = STEPS + STEPS_PER_CHAR * answer_chars
        self._memory = MEMORY_BYTES + MEMORY_BYTES_PER_CHAR * answer_chars
        self._largest = VALUE_CHARS + VALUE_CHARS_PER_CHAR * answer_chars
        self._sizes: dict[int, tuple[int, Any]] = {}  # Each holds on to its value, so that the id is not used again.

    def spend(self, steps: int) -> None:
        raise_if_cancelled()
        self._steps -= steps
        if self._steps < 0:
            raise Refusal(_TOO_MUCH)

    def check_size(self, chars: int) -> None:
        if chars > self._largest:
            raise Refusal(_TOO_MUCH)

    def count_new(self, value: Any) -> None:
        """Account for a value that the expression has built."""
        self._memory -= sys.getsizeof(value)
        if self._memory < 0:
            raise Refusal(_TOO_MUCH)
        self.check_size(self.size(value))

    def size(self, value: Any) -> int:
        """Estimate the characters of a value's JSON. A part that occurs many times is counted so, but read once."""
        if isinstance(value, str):
            return len(value) + 2
        if isinstance(value, Number):
            return len(repr(value))
        if isinstance(value, int):
            return value.bit_length() // 4 + 1
        if not isinstance(value, dict | list):
            return 4
        if id(value) in self._sizes:
            return self._sizes[id(value)][0]
        self.spend(len(value) // 4)
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        size = 2 + len(parts) + sum(map(self.size, parts))
        if size > _REMEMBERED_ABOVE:
            self._sizes[id(value)] = size, value
        return size


class _Functions(functions.Functions):
    """The standard functions and four more. Each is paid for before it runs, since a call into C cannot be stopped."""

    def __init__(self, meter: _Meter) -> None:
        self._meter = meter

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        self._meter.spend(STEPS_PER_FUNCTION + sum(map(self._meter.size, resolved_args)) // CHARS_PER_STEP)
        match function_name, resolved_args:
            case "join", [str(separator), list(items)]:
                self._meter.check_size(len(separator) * len(items))
            case "to_string", [dict() | list() | float() as value]:
                return write_json(value, compact=True)  # The library's own would round, and escape all but ASCII.
            case "to_number", [str(text)] if _NUMBER.fullmatch(text):
                return read_json(text)
            case "abs", [Number() as number]:
                return read_json(repr(number).removeprefix("-"))
            case "sum", [list(items)] if all(type(item) in (int, float, Number) for item in items):
                self._meter.spend(len(items))
                return _sum(items)
            case "count_by", [list(items)]:
                return self._func_count_by(items, None)
        return super().call_function(function_name, resolved_args)

    @functions.signature({"types": ["array"]}, {"types": ["expref"]})
    def _func_group_by(self, items: list[Any], key: Any) -> dict[str, list[Any]]:
        """An item whose key is a list, such as an issue's labels, is in the group of each of its values."""
        groups = defaultdict(list)
        for item in items:
            found = key.visit(key.expression, item) if key else item
            values = found if isinstance(found, list) else [found]
            self._meter.spend(len(values) + self._meter.size(found) // CHARS_PER_STEP)
            for name in dict.fromkeys(map(_as_key, values or [None])):
                groups[name].append(item)
        return dict(groups)

    @functions.signature({"types": ["array"]}, {"types": ["expref"]})
    def _func_count_by(self, items: list[Any], key: Any) -> dict[str, int]:
        counts = {name: len(group) for name, group in self._func_group_by(items, key).items()}
        return dict(sorted(counts.items(), key=lambda entry: -entry[1]))

    @functions.signature({"types": ["array"]})
    def _func_unique(self, items: list[Any]) -> list[Any]:
        self._meter.spend(len(items))
        return list({write_json(item, sort_keys=True): item for item in items}.values())

    @functions.signature({"types": ["object"]})
    def _func_items(self, members: dict[str, Any]) -> list[list[Any]]:
        return [[name, value] for name, value in members.items()]

    # The library knows a type by the name of its class, so these two methods add that of `Number`.

    def _get_allowed_pytypes(self, types: Any) -> Any:
        allowed, of_items = super()._get_allowed_pytypes(types)  # type: ignore[misc]
        return _with_number(allowed), [_with_number(names) for names in of_items]

    def _convert_to_jmespath_type(self, name: str) -> Any:
        return super()._convert_to_jmespath_type("float" if name == Number.__name__ else name)  # type: ignore[misc]


def _as_key(value: Any) -> str:
    return value if isinstance(value, str) else write_json(value, compact=True)


def _with_number(names: Sequence[str]) -> Sequence[str]:
    return [*names, Number.__name__] if "float" in names else names


class _Interpreter(visitor.TreeInterpreter):
    """The library's interpreter, with every step metered."""

    def __init__(self, meter: _Meter) -> None:
        super().__init__(visitor.Options(custom_functions=_Functions(meter)))
        self._meter = meter

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        self._meter.spend(1)
        result = super().visit(node, *args, **kwargs)
        if node["type"] in _BUILDING_NODES:
            self._meter.count_new(result)
        return result

    def visit_comparator(self, node: Any, value: Any) -> Any:
        operands = [self.visit(child, value) for child in node["children"]]
        self._meter.spend(min(map(self._meter.size, operands)) // CHARS_PER_STEP)
        literals = [{"type": "literal", "value": operand} for operand in operands]
        evaluated: Any = {**node, "children": literals}
        return super().visit_comparator(evaluated, value)
