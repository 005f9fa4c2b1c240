"""Matches the spellings in which servers commonly echo a secret."""

import base64
import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from ..threads import raise_if_cancelled
from .kinds import Reach
from .windows import AFTER, BEFORE, LONGEST_ANCHOR, WINDOW, text_windows

if TYPE_CHECKING:
    from .places import Places

MASK = "[masked]"
_MIN_BYTES_IN_BASE64 = 4
_MIN_BYTES_IN_HEX = 6
"""The encoded form of a shorter secret occurs by chance."""

_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos", "/": "sol"}
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
_URL_SAFE = {"+": "-", "/": "_"}
_WRAP = r"(?:\r?\n|(?:\\r)?\\n)?"
_BLOB = re.compile(r"(?:[A-Za-z0-9+/_-]|\\/|(?:\r?\n|(?:\\r)?\\n)(?=[A-Za-z0-9+/_-]+(?![\w:]|=\w| )))*")
_BLOB_BACKWARDS = re.compile(r"(?:\n\r?|n\\(?:r\\)?|/\\|[A-Za-z0-9+/_-])*")
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_PADDED_ENTITY = re.compile("&#[xX]?0{16}")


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


class Spelling:
    """Matches a form of a secret. Its anchors are far quicker to find than its pattern, and rule out most text."""

    def __init__(self, text: str, reach: Reach) -> None:
        self.text, self._reach, self._replacement = text, reach, MASK
        self.anchors: tuple[str, ...] = (max(re.findall("[A-Za-z0-9]*", text), key=len)[:LONGEST_ANCHOR],)
        self._places: type[Places] | None = None
        if reach != "everywhere":  # Most secrets need no judging, and its rules are slow to import.
            from . import places

            self._places = places.Places

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("".join(map(_any_spelling, self.text)))

    def _is_secret_at(self, places: "Places", start: int, end: int) -> bool:
        return places.is_within(self._reach, start, end)

    def mask(self, text: str, label: str = "") -> str:
        places, kept, done = self._places(text, label) if self._places else None, [], 0
        for start, end in self.matches(text):
            raise_if_cancelled()
            if places is None or self._is_secret_at(places, start, end):
                kept.append(text[done:start])
                done = end
        return self._replacement.join([*kept, text[done:]])

    def matches(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each match, whether or not it is a secret there."""
        if len(text) <= WINDOW or _has_padded_entity(text):
            yield from (found.span() for found in self._pattern.finditer(text))
            return
        longest_match = 32 * len(self.text)  # Only an entity that is padded with zeros spells a character longer.
        done = 0
        for start in range(0, len(text), WINDOW):
            end = start + WINDOW + longest_match
            if all(text.find(anchor, start, end) < 0 for anchor in self.anchors):
                continue
            for found in self._pattern.finditer(text, max(start, done), end):
                if found.start() >= start + WINDOW:
                    break
                yield found.span()
                done = found.end()


class Base64Spelling(Spelling):
    """Matches a secret within base64, where it begins `offset` bytes into a group of three.

    The encoded mask replaces it, so that the data stays valid, and the mask is known again if it is written back.
    """

    def __init__(self, secret: bytes, offset: int, reach: Reach) -> None:
        super().__init__(_encoded_alone(secret, offset), reach)
        self._secret, self._offset = secret, offset
        # The first and the last byte share a character with their neighbours, so asterisks stand there.
        width = next(width for width in count(len(secret), 3) if width >= len(MASK) + 2)
        self._replacement = _encoded_alone(MASK.encode().center(width, b"*"), offset)
        (word,) = self.anchors
        if len(word) >= 6:  # Base64 is often wrapped into lines, which leave at least half of the word whole.
            self.anchors = word[: len(word) // 2], word[len(word) // 2 :]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        either = (f"(?:{_any_spelling(c)}|{_URL_SAFE[c]})" if c in _URL_SAFE else c for c in self.text)
        return re.compile(_WRAP.join(either))

    def _is_secret_at(self, places: "Places", start: int, end: int) -> bool:
        """Judge a short or common secret by the decoded text around it, and by the name of the whole blob."""
        text = places.text
        lead = _BLOB_BACKWARDS.match(text[max(0, start - 2 * BEFORE) : start][::-1])
        rest = _BLOB.match(text, start, end + 2 * AFTER)
        assert lead and rest  # Both patterns match the empty text.
        head, shared = _digits(lead[0][::-1]), math.ceil(self._offset * 4 / 3)
        if len(head) < shared:
            return False
        head = head[(len(head) - shared) % 4 :]
        digits = head + _digits(rest[0])
        decoded = base64.b64decode(digits + "A" * (-len(digits) % 4))  # Zero bytes complete the last group.
        at = (len(head) - shared) // 4 * 3 + self._offset
        around = decoded[max(0, at - 8) : at + len(self._secret) + 4].rstrip(b"\0")
        if not decoded.startswith(self._secret, at) or _BINARY.search(around.replace(self._secret, b"")):
            return False
        inner = type(places)(decoded.rstrip(b"\0").decode("latin-1"))
        if inner.is_within(self._reach, at, at + len(self._secret)):
            return True
        is_whole = inner.text[:at][-1:] in ("", ":") and not inner.text[at + len(self._secret) :].strip()
        return is_whole and places.is_within(self._reach, start - lead.end(), rest.end())


def _encoded_alone(data: bytes, offset: int) -> str:
    """Return those characters of the data's base64 that do not depend on the bytes around it."""
    return base64.b64encode(bytes(offset) + data).decode()[math.ceil(offset * 4 / 3) : (offset + len(data)) * 4 // 3]


def _digits(blob: str) -> str:
    """Return the digits of base64 in the standard alphabet, without line breaks."""
    return re.sub(r"\\[rn]|[\\\r\n]", "", blob).replace("-", "+").replace("_", "/")


def _has_padded_entity(text: str) -> bool:
    return any(map(_PADDED_ENTITY.search, text_windows(text)))


def spellings_of(secret: str, reach: Reach) -> Iterator[Spelling]:
    yield Spelling(secret, reach)
    data = _utf8(secret)
    if len(data) >= _MIN_BYTES_IN_HEX:
        reach = "everywhere" if reach == "outside_blobs" else reach  # Encoded, it is too long to occur by chance.
        yield from (Spelling(digits, reach) for digits in {data.hex(), data.hex().upper()})
    if len(data) >= _MIN_BYTES_IN_BASE64:
        yield from (Base64Spelling(data, offset, reach) for offset in range(3))
