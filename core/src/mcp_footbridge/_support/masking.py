"""Masks secrets, in the spellings in which servers commonly echo them."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar, cast

from pydantic_core import SchemaValidator, ValidationError, core_schema

from .._protocol.messages import encode

MASK = "[masked]"
SHORTEST = 8
"""A shorter text occurs by chance, so masking it would damage answers."""
SHORTEST_IN_LOGS = 4

_T = TypeVar("_T")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos", "/": "sol"}
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
_URL_SAFE = {"+": "-", "/": "_"}
_ESCAPED_ASCII = r"\\u00[3-7]"
_WRAP = r"(?:\r?\n|(?:\\r)?\\n)?"


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _any_spelling(character: str) -> str:
    """A pattern for one character: as it is, or escaped for a URL, for JSON or for HTML."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex()
    escaped = [
        "".join(f"%(?:25)?{byte:02x}" for byte in _utf8(character)),
        "".join(r"\\{1,4}u" + units[at : at + 4] for at in range(0, len(units), 4)),
        f"&#0*{ord(character)};|&#x0*{ord(character):x};",
    ]
    if character in _ENTITIES:
        escaped.append(f"&{_ENTITIES[character]};")
    if character in _ESCAPES:
        escaped.append(r"\\{1,4}" + _ESCAPES[character])
    if character == " ":
        escaped.append(r"\+")
    return rf"(?:(?i:{'|'.join(escaped)})|\\{{0,7}}{re.escape(character)})"


class _Spelling:
    """One form of a secret. Its anchors are far quicker to find than its pattern, and rule out nearly all text."""

    def __init__(self, text: str, replacement: str = MASK, *, is_base64: bool = False) -> None:
        self.text, self.replacement, self._is_base64 = text, replacement, is_base64
        run = max(re.findall("[A-Za-z0-9]*", text), key=len)[:40]
        # Base64 is often wrapped into lines, which are long enough to leave one of the halves whole.
        self.anchors = (run[: len(run) // 2], run[len(run) // 2 :]) if is_base64 else (run,)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        if not self._is_base64:
            return re.compile("".join(map(_any_spelling, self.text)))
        either = (f"(?:{_any_spelling(c)}|{_URL_SAFE[c]})" if c in _URL_SAFE else c for c in self.text)
        return re.compile(_WRAP.join(either))


def _spellings(secret: str) -> Iterator[_Spelling]:
    yield _Spelling(secret)
    if len(secret) < SHORTEST:
        return
    data = _utf8(secret)
    yield from map(_Spelling, {data.hex(), data.hex().upper()})
    for offset in range(3):
        # Only the characters that no neighbour has a share in. Asterisks take their place, so a blob stays valid.
        inner = slice(-(-offset * 4 // 3), (offset + len(data)) * 4 // 3)
        text, stars = (base64.b64encode(bytes(offset) + body).decode()[inner] for body in (data, b"*" * len(data)))
        yield _Spelling(text, stars, is_base64=True)


class Masker:
    def __init__(self) -> None:
        self._known: dict[str, list[_Spelling]] = {}
        self._spellings: list[_Spelling] = []
        self._anchors: list[str] = []
        self._finder: SchemaValidator | None = None

    def add(self, secret: str) -> None:
        if secret not in self._known:
            self._known[secret] = list(_spellings(secret))
            self._index()

    def forget(self, secret: str) -> None:
        if self._known.pop(secret, None):
            self._index()

    def _index(self) -> None:
        # The longest first, as one secret may be part of another.
        self._spellings = sorted(chain(*self._known.values()), key=lambda one: -len(one.text))
        self._anchors = list({anchor for one in self._spellings for anchor in one.anchors})
        self._finder = None

    def suspects(self, data: bytes) -> bool:
        """False only if no string in this JSON holds a secret."""
        if not self._anchors:
            return False
        if self._finder is None:  # pydantic-core has a regex engine that looks for all anchors in one pass
            self._finder = SchemaValidator(core_schema.str_schema(pattern="|".join([*self._anchors, _ESCAPED_ASCII])))
        try:
            self._finder.validate_python(data)
        except ValidationError as error:  # which may also be about bytes that are not UTF-8
            return error.errors(include_url=False, include_context=False)[0]["type"] != "string_pattern_mismatch"
        return True

    def text(self, text: str) -> str:
        if any(map(text.__contains__, self._anchors)):
            for one in self._spellings:
                if any(map(text.__contains__, one.anchors)):
                    text = one.pattern.sub(one.replacement, text)
        return text

    def value(self, value: _T) -> _T:
        """A JSON value with its strings, keys and numbers masked."""
        if not self._anchors:
            return value
        try:
            if not self.suspects(encode(value)):
                return value
        except (TypeError, ValueError):
            pass  # not JSON throughout: whoever sends it on will say so
        return cast(_T, self.throughout(value))

    def throughout(self, value: Any) -> Any:
        """As `value`, for one that is already suspect."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.throughout(key): self.throughout(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.throughout(item) for item in value]
        if isinstance(value, int | float) and (masked := self.text(repr(value))) != repr(value):
            return masked
        return value


class Secrets:
    """What must not be repeated. Logs and error messages can bear more masking than answers can."""

    def __init__(self) -> None:
        self.answers = Masker()
        self.reports = Masker()
        self._passing: list[str] = []

    def add(self, value: str) -> bool:
        value = value.strip()
        self.keep_from_reports(value)
        for line in value.splitlines():  # a local server's log comes a line at a time
            if len(line) >= 2 * SHORTEST:
                self.keep_from_reports(line.strip())
        if len(value) >= SHORTEST:
            self.answers.add(value)
        return len(value) >= SHORTEST

    def add_passing(self, value: str) -> None:
        """For one that the server keeps replacing. Only the latest few are masked, or each message would cost more."""
        if self.answers.text(value) == value and self.add(value):
            self._passing.append(value)
            if len(self._passing) > 4:
                self.drop(self._passing.pop(0))

    def drop(self, value: str) -> None:
        self.answers.forget(value.strip())
        self.reports.forget(value.strip())

    def keep_from_reports(self, value: str) -> None:
        if len(value) >= SHORTEST_IN_LOGS:
            self.reports.add(value)

    def excerpt(self, text: str, length: int = 300) -> str:
        """A peer's text as part of a message: masked first, since cutting first could leave half a secret."""
        line = " ".join(self.reports.text(text)[: 20 * length].split())
        line = "".join(character if character.isprintable() else "?" for character in line)
        return line if len(line) <= length else line[:length] + "…"
