"""Finds the columns of credentials in CSV, in tables for people, in SQL's INSERT and in JSON's lists of rows."""

import csv
import re
from bisect import bisect
from typing import NamedTuple

from ..credentials import names_credential

_HEADER_HINT = re.compile(r"(?i)pass|pw|secret|token|key")
_DELIMITERS = "|\t,;"
_SPACES = "  "
"""A table with no other delimiter aligns its columns with at least two spaces."""
_LONGEST_ROW = 2000
_NAMES_IN_BRACKETS = re.compile(
    r"""(?i)[(\[]((?:[\s"'`]*+\w++[\s"'`]*+,)++[\s"'`]*+\w++[\s"'`]*+)[)\]]"""
    r"""(?=\s*(?:values\s*\(|,\s*(?:["']\w+ *["']:\s*\[\s*)?[(\[]))"""
)
_CELL_IN_BRACKETS = re.compile(r"""\s*("(?:\\.|[^"\\])*+"|'(?:''|\\.|[^'\\])*+'|(?:\(\)|[^,()\[\]])*+)\s*([,)\]])""")
_NEXT_ROW = re.compile(r"""(?i)\s*(?:values\s*|,\s*(?:["']\w+ *["']:\s*\[\s*)?)[(\[]""")


class _Header(NamedTuple):
    """The first line of a table that has a column of credentials."""

    end: int
    delimiter: str
    is_credential: list[bool]


class Tables:
    """Knows the tables in one text."""

    def __init__(self, text: str) -> None:
        self._text = _unescaped_in_place(text)
        self._headers = self._find_headers()
        self._bracketed = _credentials_in_brackets(text) if _HEADER_HINT.search(text) else set()

    def is_credential(self, start: int, end: int) -> bool:
        """Tell whether `text[start:end]` is a whole cell in a column of credentials."""
        if (start, end) in self._bracketed:
            return True
        above = bisect(self._headers, start, key=lambda header: header.end)
        if not above:
            return False
        _, delimiter, is_credential = self._headers[above - 1]
        first, last = self._line_around(start)
        row, leading = _cells(self._text[first:last], delimiter), _cells(self._text[first:end], delimiter)
        if len(row) != len(is_credential) or not 0 < len(leading) <= len(row):
            return False
        return is_credential[len(leading) - 1] and row[len(leading) - 1] == self._text[start:end]

    def _find_headers(self) -> list[_Header]:
        headers, position = [], 0
        while found := _HEADER_HINT.search(self._text, position):
            first, last = self._line_around(found.start())
            position = max(last, found.end())
            line = self._text[first:last]
            delimiter = max(_DELIMITERS, key=line.count) if set(line) & set(_DELIMITERS) else _SPACES
            names = _cells(line, delimiter)
            if len(names) > 1 and all(re.fullmatch(r"[\w .-]*", name) for name in names):
                is_credential = [names_credential(name.replace(" ", "_")) for name in names]
                if any(is_credential) and not self._follows_a_row(first, delimiter):
                    headers.append(_Header(last, delimiter, is_credential))
        return headers

    def _follows_a_row(self, first: int, delimiter: str) -> bool:
        previous = self._text[self._line_around(max(0, first - 1))[0] : first]
        return delimiter in previous.replace(", ", " ")  # A comma before a space belongs to a sentence.

    def _line_around(self, position: int) -> tuple[int, int]:
        floor = max(0, position - _LONGEST_ROW)
        last = self._text.find("\n", position, position + _LONGEST_ROW)
        first = max(floor, self._text.rfind("\n", floor, position) + 1)
        return first, last if last >= 0 else min(len(self._text), position + _LONGEST_ROW)


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == _SPACES:
        return re.split(" {2,}", line.strip())
    cells = next(csv.reader([line.replace("\r", "")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip(" *`") for cell in cells]


def _unescaped_in_place(text: str) -> str:
    """Give each string of a JSON text its own lines. Spaces replace the backslashes, so that no position changes."""
    line_break = re.search(r"(?<!\\)(\\++)n", text) if re.match(r'\s*[{\["]', text) else None
    if not line_break:
        return text
    inner_quote = 2 * len(line_break[1])  # JSON within JSON doubles the backslashes.

    def unescape(found: re.Match[str]) -> str:
        is_outer_quote = found[0].endswith('"') and len(found[0]) < inner_quote
        character = "\n" if is_outer_quote else {"n": "\n", "r": " ", "t": "\t", '"': '"'}[found[0][-1]]
        return character.rjust(len(found[0]))

    return re.sub(r'(?<!\\)\\++["nrt]|"', unescape, text)


def _credentials_in_brackets(text: str) -> set[tuple[int, int]]:
    """Return the spans of the credentials in rows such as `(name, password) VALUES ('app', 'x')`.

    The rows may stand within a JSON string, so spaces replace its escapes.
    """
    text = re.sub(r'(?<!\\)\\++(?:[nrt]|("))', lambda found: (found[1] or "").rjust(len(found[0])), text)
    spans, position = set(), 0
    while header := _NAMES_IN_BRACKETS.search(text, position):
        position = header.end()
        is_credential = [names_credential(name) for name in re.findall(r"\w+", header[1])]
        while row := _NEXT_ROW.match(text, position):
            position = row.end()
            for is_secret in is_credential:
                cell = _CELL_IN_BRACKETS.match(text, position)
                if not cell:
                    break
                position = cell.end()
                quote = int(cell[1].startswith(("'", '"')))
                if is_secret:
                    spans.add((cell.start(1) + quote, cell.start(1) + len(cell[1][: -1 if quote else None].rstrip())))
    return spans
