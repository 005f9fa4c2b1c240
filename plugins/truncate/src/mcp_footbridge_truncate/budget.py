"""Measures text against the limits of a page."""

import json
import sys
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

from mcp_footbridge import Json

UNLIMITED = sys.maxsize
_REACHABLE = 2**48
"""An amount above this is what remains of `UNLIMITED`."""
LARGEST_WRAPPER = 2000
"""A block's other fields count for at most this many bytes, so that every page has space for some text."""


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def _json_size(value: object) -> int:
    return _size(json.dumps(value, ensure_ascii=False))


@dataclass(frozen=True)
class Budget:
    """The amount of text that a page can still take, in each of the units that hosts count in."""

    chars: int
    bytes: int
    line_breaks: int = UNLIMITED
    json_bytes: int = UNLIMITED
    """The bytes that the page takes as JSON, where quotes, backslashes and line breaks are escaped."""

    def half(self) -> "Budget":
        return Budget(self.chars // 2, self.bytes // 2, self.line_breaks // 2, self.json_bytes // 2)

    @cached_property
    def sure_chars(self) -> int:
        """This many characters fit, whatever they are. One takes at most four bytes, or six as JSON."""
        return min(self.chars, self.bytes // 4, self.line_breaks, (self.json_bytes - LARGEST_WRAPPER) // 6)

    def minus(self, text: str) -> "Budget":
        """Return what is left after the text."""
        return Budget(
            self.chars - len(text),
            self.bytes - _size(text),
            # Measuring a text of megabytes takes long, so a unit that has no limit is not measured.
            self.line_breaks - (0 if self.line_breaks > _REACHABLE else text.count("\n")),
            self.json_bytes - (0 if self.json_bytes > _REACHABLE else _json_size(text) - len('""')),
        )

    def minus_wrapper(self, empty_block: Json) -> "Budget":
        """Return what is left after the JSON that surrounds a block's text."""
        return replace(self, json_bytes=self.json_bytes - min(_json_size(empty_block), LARGEST_WRAPPER))

    def minus_gap(self) -> "Budget":
        """Return what is left after the blank line that a host may put between two blocks."""
        return replace(self, line_breaks=self.line_breaks - 2)

    def holds(self, text: str) -> bool:
        """Tell whether the text fits."""
        return len(text) <= self.chars and not self.minus(text).is_overdrawn

    @property
    def is_overdrawn(self) -> bool:
        return min(self.chars, self.bytes, self.line_breaks, self.json_bytes) < 0

    def clip(self, text: str) -> str:
        """Return the longest beginning of the text that fits."""
        text = text[: max(0, min(self.chars, self.bytes))]
        if self.holds(text):
            return text
        return text[: bisect_left(range(len(text)), True, key=lambda last: not self.holds(text[: last + 1]))]
