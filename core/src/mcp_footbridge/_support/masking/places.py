"""Tells from the text around a match whether it is a secret there, or only ordinary text that reads the same."""

import html
import re
from functools import cached_property
from urllib.parse import unquote

from .kinds import Reach
from .syntaxes import stands_as_credential
from .tables import Tables
from .windows import AFTER, BEFORE

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt])|(?=[\"'/]))")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", None: ""}
_WORD_GOES_ON = re.compile(r"[^\W_]")
_HASH, _BASE64 = re.compile(r"[A-Za-z0-9]*"), re.compile(r"[A-Za-z0-9+/]*")


def _unescape(text: str) -> str:
    """Undo the escapes of JSON, URLs and HTML, so that one set of rules serves for all of them."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else _CONTROLS[found[2]], text)
    if "%" in text:
        text = unquote(unquote(text))
    return html.unescape(text) if "&" in text else text


class Places:
    """Judges the matches in one text. `label` is the name under which the text stands in a JSON value, if any."""

    def __init__(self, text: str, label: str = "") -> None:
        self.text, self._label = text, label

    def is_within(self, reach: Reach, start: int, end: int) -> bool:
        """Tell whether a secret with this reach is to be masked at `text[start:end]`."""
        if reach == "outside_blobs":
            return not self._is_in_blob(start, end)
        before, after = self.text[max(0, start - BEFORE) : start], self.text[end : end + AFTER]
        if self._label and start < BEFORE:
            before = f'{self._label}="{before}'
        before, after = _unescape(before), _unescape(after)
        if reach == "whole_word" and not (_WORD_GOES_ON.match(before[-1:]) or _WORD_GOES_ON.match(after)):
            return True
        return stands_as_credential(before, after) or self._tables.is_credential(start, end)

    def _is_in_blob(self, start: int, end: int) -> bool:
        """Tell whether a match is part of a hash or of base64, where a few given characters occur by chance."""
        before = self.text[max(0, start - BEFORE) : start][::-1]
        for alphabet, length in ((_HASH, 32), (_BASE64, 60)):
            left, right = alphabet.match(before), alphabet.match(self.text, start, end + BEFORE)
            if left and right and right.end() >= end and left.end() + right.end() - start >= length:
                return True
        return False

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self.text)
