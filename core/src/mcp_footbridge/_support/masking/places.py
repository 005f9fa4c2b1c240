"""Tells from the text around a match whether it is a secret there, or only ordinary text that reads the same."""

import csv
import html
import re
from bisect import bisect
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from ..credentials import is_credential_name
from .kinds import Reach

BEFORE, AFTER = 120, 24
"""So many characters on either side of a match are looked at."""

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt])|(?=[\"'/]))")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", None: ""}
_WORD_GOES_ON = re.compile(r"[^\W_]")
_VALUE_GOES_ON = re.compile(r"[-./]?\w")
_VALUE_ENDS = re.compile(r"[ \t]*(?:$|[\r\n\"'`;,)&|<#]|-|\.(?!\w))")
_KEY_FOLLOWS = re.compile(r"[\"']?[ \t]*[:=]")

# These patterns run over the reversed text, so that each is tried at one position only.
_GAP_AND_NAME = re.compile(r"(?P<gap>\W*)(?P<name>\w[\w.-]*)")
_HASH, _BASE64 = re.compile(r"[A-Za-z0-9]*"), re.compile(r"[A-Za-z0-9+/]*")

_USER_AND_COLON = re.compile(r"(?://[^\s/:@]*|[\w.-]):$")
_LOGIN_COMMAND = r"(?:mysql|mariadb|mongo|redis-cli|sqlcmd|sshpass|ldap|login|\s-[uU]|--user)"
_PASSWORD_FLAG = re.compile(rf"(?:{_LOGIN_COMMAND}.*[\s\"']-[pPaw]|^-p=)[\s=\"',]*\Z")  # `mkdir -p` takes no password.
_USER_FLAG = re.compile(r"(?:-u|--user)[\s=\"',]*[\w.@-]+:\Z")
_PGPASS_START = re.compile(r"(?<![\w:])[\w.*-]+:(?:\d+|\*):[\w.*-]+:[\w.*-]+:\Z")
_LOGIN_PAIR = re.compile(r"(?i)(?:auth|login|credentials?)\W{1,6}[\w.@-]+(?:[:/]|[\"'], ?[\"'])$")
_PAIR_JOINTS = (":", "/", ',"', ', "', ",'", ", '")
_AFTER_A_USER = (_USER_FLAG, _PGPASS_START, _LOGIN_PAIR)
_ASSIGNS = re.compile(r"[\s\"'`*\])]*(?:(?::=|=>|\?=|:-|[:=：>(|])[\s\"'`*\[(<!|>@-]*|[ \t][\"'`])")
_SEPARATES = re.compile(r"[\"'`]?\s*,\s*[\"'`]?")
_LINKING_WORD = re.compile(r"(?i)value|default|str|string|is|to|bearer|basic|cdata")
_KEY_OF_DATA = r"(?i)(^|sort|partition|primary|foreign|project|cache|row|hash|range|group|lookup|index|issue)[-_.]?key$"
_OTHER_CREDENTIAL = r"(?i)(passw(or)?d|secret)[-_]?(\d+|prod|dev|test|staging|confirm\w*)$|(require|store|key)pass$"
_HEADER_HINT = re.compile(r"(?i)pass|pwd|secret|token|key")
_DELIMITERS = "|\t,;"
_LONGEST_ROW = 2000


@lru_cache(maxsize=1024)
def names_credential(name: str) -> bool:
    """Tell whether a key, variable or flag holds a credential itself. `auth_user` and `sort_key` do not."""
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
    if re.search(_KEY_OF_DATA, name):
        return False
    is_usual = is_credential_name(name, "plausible") or is_credential_name(name, "likely")
    return is_usual or bool(re.search(_OTHER_CREDENTIAL, name))


def _unescape(text: str) -> str:
    """Undo the escapes of JSON, URLs and HTML, so that one set of rules serves for all of them."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else _CONTROLS[found[2]], text)
    if "%" in text:
        text = unquote(unquote(text))
    return html.unescape(text)


def _follows_credential_name(before: str, after: str) -> bool:
    """Tell whether the text before a value ends in a credential's name and whatever joins a name to its value."""
    backwards, position, is_linked = before[::-1], 0, False
    while found := _GAP_AND_NAME.match(backwards, position):
        gap, name = found["gap"][::-1], found["name"][::-1]
        opening = backwards[found.end() : found.end() + 2][::-1]
        if name.lower() == "by":
            return "identified" in before[-60:].lower()
        if name == "Bearer" and gap == " ":
            return True
        if _LINKING_WORD.fullmatch(name) or (name.lower() == "token" and gap == " " and opening.strip(" \"'") == ":"):
            position, is_linked = found.end(), True
            continue
        is_flag = name.startswith("-")
        if not (names_credential(name.lstrip("-")) or (name.lstrip("-") == "key" and opening[-1:] in ("?", "&"))):
            return name == "--key"
        if name.lower() == "auth" and "(" in gap:  # A pair follows, in which the user comes first.
            return False
        if is_linked:
            return bool(_VALUE_ENDS.match(after))
        if gap.strip(" \t") == "":  # This may be prose, as in "the password admin chose".
            return is_flag or bool(_VALUE_ENDS.match(after))
        if _SEPARATES.fullmatch(gap):  # This is a list of arguments, or a call such as define("PASSWORD", "…").
            return is_flag or opening.startswith("(")
        return bool(_ASSIGNS.fullmatch(gap)) and not ("\n" in gap and _KEY_FOLLOWS.match(after))
    return False


def _stands_as_credential(before: str, after: str) -> bool:
    if _VALUE_GOES_ON.match(after):
        return False
    if after.startswith("@") and _USER_AND_COLON.search(before[-60:]):
        return True
    if before.endswith(_PAIR_JOINTS) and any(start.search(before) for start in _AFTER_A_USER):
        return True
    if "-" in before[-8:] and _PASSWORD_FLAG.search(before):
        return not after.startswith(":")
    return not _WORD_GOES_ON.match(before[-1:]) and _follows_credential_name(before, after)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.replace("\r", "")], delimiter=delimiter), [])


class _Header(NamedTuple):
    """The first row of a table that has a column of credentials."""

    end: int
    delimiter: str
    is_credential: list[bool]


class Places:
    """Judges the matches in one text. `label` is the name under which the text stands in a JSON value, if any."""

    def __init__(self, text: str, label: str = "") -> None:
        self.text, self._label = text, label

    def is_within(self, reach: Reach, start: int, end: int) -> bool:
        """Tell whether a secret with this reach is to be masked at `text[start:end]`."""
        if reach == "everywhere":
            return True
        before, after = self.text[max(0, start - BEFORE) : start], self.text[end : end + AFTER]
        if reach == "outside_blobs":
            return not self._is_in_blob(start, end)
        if self._label and start < BEFORE:
            before = f'{self._label}="{before}'
        before, after = _unescape(before), _unescape(after)
        if reach == "whole_word" and not (_WORD_GOES_ON.match(before[-1:]) or _WORD_GOES_ON.match(after)):
            return True
        return _stands_as_credential(before, after) or self._is_in_credential_column(start, end)

    def _is_in_blob(self, start: int, end: int) -> bool:
        """Tell whether a match is part of a hash or of base64, where a few given characters occur by chance."""
        before = self.text[max(0, start - BEFORE) : start][::-1]
        for alphabet, length in ((_HASH, 32), (_BASE64, 60)):
            left, right = alphabet.match(before), alphabet.match(self.text, start, end + BEFORE)
            if left and right and right.end() >= end and left.end() + right.end() - start >= length:
                return True
        return False

    def _is_in_credential_column(self, start: int, end: int) -> bool:
        above = bisect(self._headers, start, key=lambda header: header.end)
        if not above:
            return False
        _, delimiter, is_credential = self._headers[above - 1]
        first, last = self._line_around(start)
        row, leading = _cells(self.text[first:last], delimiter), _cells(self.text[first:end], delimiter)
        if len(row) != len(is_credential) or not 0 < len(leading) <= len(row):
            return False
        return is_credential[len(leading) - 1] and row[len(leading) - 1].strip(" `") == self.text[start:end]

    @cached_property
    def _headers(self) -> list[_Header]:
        headers, position = [], 0
        while found := _HEADER_HINT.search(self.text, position):
            first, last = self._line_around(found.start())
            position = max(last, found.end())
            line = self.text[first:last]
            delimiter = max(_DELIMITERS, key=line.count)
            names = [cell.strip(" *`") for cell in _cells(line, delimiter)]
            if len(names) > 1 and all(re.fullmatch(r"[\w .-]*", name) for name in names):
                is_credential = [names_credential(name.replace(" ", "_")) for name in names]
                if any(is_credential) and self._is_first_row(first, delimiter):
                    headers.append(_Header(last, delimiter, is_credential))
        return headers

    def _is_first_row(self, first: int, delimiter: str) -> bool:
        previous = self._line_around(max(0, first - 1))[0]
        return delimiter not in self.text[previous:first]

    def _line_around(self, position: int) -> tuple[int, int]:
        floor = max(0, position - _LONGEST_ROW)
        last = self.text.find("\n", position, position + _LONGEST_ROW)
        first = max(floor, self.text.rfind("\n", floor, position) + 1)
        return first, last if last >= 0 else min(len(self.text), position + _LONGEST_ROW)
