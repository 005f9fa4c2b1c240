"""Reads and writes JSON so that every number keeps its spelling.

msgspec does the work, since it is several times as quick as the standard library. That takes what msgspec
rejects, above all the lone surrogates that JavaScript servers make when they cut a string.
"""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn, Self

import msgspec
from pydantic_core import to_jsonable_python


def _comparison(name: str) -> Any:
    """Return a method of `Number` that tells two of them apart even if they have the same nearest float."""

    def compare(self: float, other: Any) -> Any:
        if isinstance(other, Number) and float(self) == float(other):
            with contextlib.suppress(InvalidOperation):  # An exponent has more than 18 digits.
                return getattr(Decimal(repr(self)), name)(Decimal(repr(other)))
        return getattr(float, name)(self, other)

    return compare


class Number(float):
    """A JSON number that an `int` or a `float` would spell differently, such as `1.10`, `1E5`, `-0` or `1e400`.

    `str`, `repr` and `write_json` give its spelling. It calculates as the nearest float, and also compares as that,
    except with another `Number`.
    """

    __slots__ = ("_spelling",)
    _spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = float.__new__(cls, spelling)
        number._spelling = str(spelling)
        return number

    def __repr__(self) -> str:
        return self._spelling

    __hash__ = float.__hash__
    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._spelling,)


def _read_fraction(spelling: str) -> float:
    try:
        number: float = _read_plainly(spelling)  # This is quicker than `float`.
    except msgspec.DecodeError:  # It is too large for a float.
        return Number(spelling)
    # In this range msgspec spells a float as repr does, and is much quicker.
    is_plain = (1e-4 <= abs(number) < 1e16 or not number) and _write(number).decode() == spelling
    return number if is_plain else Number(spelling)


class _HasFractions(Exception):
    """Ends a reading that is good only for whole numbers."""


def _stop_at_fraction(spelling: str) -> NoReturn:
    raise _HasFractions


def _read_integer(spelling: str) -> int | float:
    try:
        return Number(spelling) if spelling == "-0" else int(spelling)
    except ValueError:  # Python converts at most 4,300 digits.
        return Number(spelling)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _as_plain(value: Any) -> Any:
    """Convert a value of a type that msgspec does not know."""
    if isinstance(value, Number):
        return msgspec.Raw(value._spelling)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str):
        return str.__str__(value)
    return to_jsonable_python(value, fallback=_refuse_type)


def _refuse_type(value: Any) -> NoReturn:
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


_write = msgspec.json.Encoder(enc_hook=_as_plain, decimal_format="number").encode
_write_sorted = msgspec.json.Encoder(enc_hook=_as_plain, decimal_format="number", order="sorted").encode
_read_plainly = msgspec.json.Decoder().decode
_read_without_fractions = msgspec.json.Decoder(float_hook=_stop_at_fraction).decode
_read_with_spellings = msgspec.json.Decoder(float_hook=_read_fraction).decode
_MINUS_ZERO = re.compile(rb"-0(?![^\s,\]}])(?<![^\s,\[:]-0)")
_UNUSUAL_FRACTION = re.compile(rb"\.\d++(?:[eE]|(?<=\d0))")
_SAMPLE_BYTES = 64 * 1024
_LONGEST_UNBROKEN_READ = 1024 * 1024
"""While msgspec reads, no other thread may get to run. So a plugin's longer text is left to the standard library."""
_LONG_TEXT, _FEW_MEMBERS = 16 * 1024, 32
_ASTRAL_ESCAPE = re.compile(rb"\\U([0-9a-f]{8})")
_ESCAPE = re.compile(rb"\\u[0-9a-fA-F]{4}")
_OTHER_BYTES = bytes(set(range(256)) - set(b'0123456789.eE+-",:'))


def read_quickly(data: bytes) -> Any:
    """Parse ordinary JSON. Raises `ValueError` for all else, which `read_thoroughly` may take."""
    try:
        if _MINUS_ZERO.search(data):  # msgspec has no hook for this one integer.
            return read_thoroughly(data.decode())
        try:
            return _read_without_fractions(data)
        except _HasFractions:
            return _read_with_fractions(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _read_with_fractions(data: bytes) -> Any:
    """Looking at each fraction is slow. So a long text that seems plain is read plainly, and written back to check."""
    if len(data) > _SAMPLE_BYTES and not _UNUSUAL_FRACTION.search(data, 0, _SAMPLE_BYTES):
        with contextlib.suppress(msgspec.DecodeError):  # A number is too large for a float.
            value = _read_plainly(data)
            written = _write(value)
            if written == msgspec.json.format(data, indent=-1) or _numbers_in(written) == _numbers_in(data):
                return value
    return _read_with_spellings(data)


def _numbers_in(data: bytes) -> bytes:
    """Reduce JSON to the characters of numbers and their delimiters, so that layout and escapes make no difference."""
    return _ESCAPE.sub(b"", data).translate(None, _OTHER_BYTES)


def read_thoroughly(text: str, constant: Callable[[str], Any] = _refuse_constant, *, strict: bool = True) -> Any:
    """Parse any JSON. `constant` gives the value of `NaN` and `Infinity`."""
    return json.loads(
        text,
        strict=strict,
        parse_float=_read_fraction,
        parse_int=_read_integer,
        parse_constant=constant,
        object_hook=lambda parsed: parsed,  # A hook lets other threads run during a long text.
    )


def read_json(text: str | bytes, *, strict: bool = True) -> Any:
    """Parse JSON as `json.loads` does, but so that `write_json` gives each number its spelling back.

    A byte order mark is skipped. Raises `ValueError` for anything but JSON, which includes `NaN` and `Infinity`.
    Unless `strict`, a string may hold control characters such as a raw line break.
    """
    try:
        decoded = text.removeprefix("\ufeff") if isinstance(text, str) else text.decode("utf-8-sig")
        if len(decoded) <= _LONGEST_UNBROKEN_READ:
            with contextlib.suppress(
                ValueError, msgspec.DecodeError
            ):  # The standard library takes more, or says why not.
                data = decoded.encode()
                if not _MINUS_ZERO.search(data):
                    return _read_with_spellings(data)
        return read_thoroughly(decoded, strict=strict)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_toml(text: str) -> dict[str, Any]:
    """Parse TOML as `tomllib.loads` does, and keep the spelling of each number that JSON allows too."""
    import tomllib  # It is slow to import, and many bridges have no file.

    def read_float(spelling: str) -> float:
        is_finite = spelling[-1].isdigit()
        return _read_fraction(spelling.replace("_", "").removeprefix("+")) if is_finite else float(spelling)

    return tomllib.loads(text, parse_float=read_float)


def write_bytes(value: Any) -> bytes:
    """Return compact JSON in UTF-8."""
    try:
        return _write(value)
    except (UnicodeEncodeError, TypeError):
        return _write_by_hand(value, None, (",", ":"), sort_keys=False).encode()


def write_json(
    value: Any, *, indent: int | None = None, compact: bool = False, sort_keys: bool = False, ensure_ascii: bool = False
) -> str:
    """Return JSON as `json.dumps` does, but with each number spelt as it was read.

    `compact` leaves out the spaces after commas and colons. A calculated `nan` or `inf` raises `ValueError`.
    """
    write = _write_sorted if sort_keys else _write
    try:
        data = write(value)
        if ensure_ascii and len(data) > _LONG_TEXT and not data.isascii():
            data = write(_with_long_texts_escaped(value))
        text = (data if compact else msgspec.json.format(data, indent=indent or 0)).decode()
    except (UnicodeEncodeError, TypeError):
        separators = (",", ":") if compact else ("," if indent else ", ", ": ")
        text = _write_by_hand(value, None if compact else indent, separators, sort_keys=sort_keys)
    if "null" in text:  # This is what msgspec makes of nan and inf.
        _require_finite([value])
    return _in_ascii(text) if ensure_ascii and not text.isascii() else text


def _with_long_texts_escaped(value: Any) -> Any:
    """Escape long strings ahead, which is quicker than `_in_ascii`. Searching many members for them would not pay."""
    if isinstance(value, dict) and len(value) <= _FEW_MEMBERS:
        return {key: _with_long_texts_escaped(item) for key, item in value.items()}
    if isinstance(value, list) and len(value) <= _FEW_MEMBERS:
        return [_with_long_texts_escaped(item) for item in value]
    return msgspec.Raw(json.dumps(value)) if isinstance(value, str) and len(value) > _LONG_TEXT else value


def _in_ascii(text: str) -> str:
    """Escape what is not ASCII in a JSON text. Python's own escapes are quick to make, and to turn into JSON's."""
    data = text.replace("\\\\", "\0").encode("ascii", "backslashreplace")  # A JSON text has no NUL of its own.
    if b"U" in data:
        data = _ASTRAL_ESCAPE.sub(lambda found: json.dumps(chr(int(found[1], 16)))[1:-1].encode(), data)
    return data.replace(b"\\x", b"\\u00").replace(b"\0", b"\\\\").decode()


def _require_finite(values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, dict):
            _require_finite(value.values())
        elif isinstance(value, list):
            _require_finite(value)
        elif type(value) is float and not math.isfinite(value):
            raise ValueError(f"{value} is not a JSON value")


def _write_by_hand(value: Any, indent: int | None, separators: tuple[str, str], *, sort_keys: bool) -> str:
    """Write what msgspec refuses: a lone surrogate, or a key such as `None`."""
    comma, colon = separators

    def write(value: Any, margin: str) -> str:
        inner = margin + " " * (indent or 0)
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
        if isinstance(value, dict) and value:
            pairs = [(key if isinstance(key, str) else write(key, ""), item) for key, item in value.items()]
            if sort_keys:
                pairs.sort(key=lambda pair: pair[0])
            members = [write(key, "") + colon + write(item, inner) for key, item in pairs]
            return "{" + inner + (comma + inner).join(members) + margin + "}"
        if isinstance(value, list | tuple) and value:
            return "[" + inner + (comma + inner).join([write(item, inner) for item in value]) + margin + "]"
        return _write(value).decode()

    return write(value, "\n" if indent else "")
