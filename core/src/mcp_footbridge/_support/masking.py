"""Masks secrets, in the spellings in which servers commonly echo them."""

import base64
import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar, cast

from pydantic_core import SchemaValidator, ValidationError, core_schema

from .._protocol.messages import encode

MASK = "[masked]"
MIN_LENGTH = 8
"""A shorter text occurs by chance, so masking it would damage answers."""
MIN_LENGTH_IN_REPORTS = 4

_T = TypeVar("_T")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos", "/": "sol"}
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
_URL_SAFE = {"+": "-", "/": "_"}
_ESCAPED_ASCII = r"\\u00[3-7]"
_WRAP = r"(?:\r?\n|(?:\\r)?\\n)?"


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _any_spelling(character: str) -> str:
    """Return a pattern for a character: as it is, or escaped for a URL, for JSON or for HTML."""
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
    """Matches a form of a secret. Its anchors are far quicker to find than its pattern, and rule out most text."""

    def __init__(self, text: str, replacement: str = MASK, *, is_base64: bool = False) -> None:
        self.text, self.replacement, self._is_base64 = text, replacement, is_base64
        word = max(re.findall("[A-Za-z0-9]*", text), key=len)[:40]
        # Base64 is often wrapped into lines, which are long enough to leave at least half of the word whole.
        self.anchors = (word[: len(word) // 2], word[len(word) // 2 :]) if is_base64 else (word,)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        if not self._is_base64:
            return re.compile("".join(map(_any_spelling, self.text)))
        either = (f"(?:{_any_spelling(c)}|{_URL_SAFE[c]})" if c in _URL_SAFE else c for c in self.text)
        return re.compile(_WRAP.join(either))


def _spellings(secret: str) -> Iterator[_Spelling]:
    yield _Spelling(secret)
    if len(secret) < MIN_LENGTH:
        return
    data = _utf8(secret)
    yield from map(_Spelling, {data.hex(), data.hex().upper()})
    for offset in range(3):
        # Match the characters that depend on the secret alone. Encoded asterisks replace them, so a blob stays valid.
        inner = slice(math.ceil(offset * 4 / 3), (offset + len(data)) * 4 // 3)
        text, stars = (base64.b64encode(bytes(offset) + body).decode()[inner] for body in (data, b"*" * len(data)))
        yield _Spelling(text, stars, is_base64=True)


class Masker:
    """Owns a set of secrets, and replaces every spelling of them in text and in JSON values."""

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
        # The longest comes first, as a secret may be part of another.
        self._spellings = sorted(chain(*self._known.values()), key=lambda spelling: -len(spelling.text))
        self._anchors = list({anchor for spelling in self._spellings for anchor in spelling.anchors})
        self._finder = None

    def suspects(self, data: bytes) -> bool:
        """Return False only if no string in this JSON holds a secret."""
        if not self._anchors:
            return False
        if self._finder is None:  # pydantic-core has a regex engine that looks for all anchors at once.
            self._finder = SchemaValidator(core_schema.str_schema(pattern="|".join([*self._anchors, _ESCAPED_ASCII])))
        try:
            self._finder.validate_python(data)
        except ValidationError as error:  # It is also raised for bytes that are not UTF-8.
            return error.errors(include_url=False, include_context=False)[0]["type"] != "string_pattern_mismatch"
        return True

    def text(self, text: str) -> str:
        if any(map(text.__contains__, self._anchors)):
            for spelling in self._spellings:
                if any(map(text.__contains__, spelling.anchors)):
                    text = spelling.pattern.sub(spelling.replacement, text)
        return text

    def value(self, value: _T) -> _T:
        """Return a JSON value with its strings, keys and numbers masked."""
        if not self._anchors:
            return value
        try:
            if not self.suspects(encode(value)):
                return value
        except (TypeError, ValueError):
            pass  # Part of it is not JSON, which the code that sends it will report.
        return cast(_T, self.mask_all(value))

    def mask_all(self, value: Any) -> Any:
        """Mask a value as `value` does, but without first checking whether it may hold a secret."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.mask_all(key): self.mask_all(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask_all(item) for item in value]
        if isinstance(value, int | float):
            masked = self.text(repr(value))
            return value if masked == repr(value) else masked
        return value


class Secrets:
    """Owns two maskers. `reports`, for logs and error messages, masks more than `answers` safely can."""

    def __init__(self) -> None:
        self.answers = Masker()
        self.reports = Masker()
        self._rotating: list[str] = []

    def add(self, value: str) -> bool:
        value = value.strip()
        self.keep_from_reports(value)
        for line in value.splitlines():  # A local server's log comes a line at a time.
            if len(line) >= 2 * MIN_LENGTH:
                self.keep_from_reports(line.strip())
        if len(value) >= MIN_LENGTH:
            self.answers.add(value)
        return len(value) >= MIN_LENGTH

    def add_rotating(self, value: str) -> None:
        """Add a secret that the server keeps replacing. Only the latest few are kept, so that masking stays quick."""
        if self.answers.text(value) == value and self.add(value):
            self._rotating.append(value)
            if len(self._rotating) > 4:
                self.drop(self._rotating.pop(0))

    def drop(self, value: str) -> None:
        self.answers.forget(value.strip())
        self.reports.forget(value.strip())

    def keep_from_reports(self, value: str) -> None:
        if len(value) >= MIN_LENGTH_IN_REPORTS:
            self.reports.add(value)

    def excerpt(self, text: str, length: int = 300) -> str:
        """Shorten a peer's text for a message. It is masked first, since cutting could leave half a secret."""
        line = " ".join(self.reports.text(text)[: 20 * length].split())
        line = "".join(character if character.isprintable() else "?" for character in line)
        return line if len(line) <= length else line[:length] + "…"
