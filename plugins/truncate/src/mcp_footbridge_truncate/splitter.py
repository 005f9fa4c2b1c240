"""Cuts Markdown where a reader would, and tells which code fence or table a page begins in."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from mcp_footbridge import raise_if_cancelled

from .budget import Budget

WINDOW = 1 << 18
"""A long text is searched this many characters at a time, as no other thread runs during a search."""

_FENCE = re.compile(r"^(?P<lead>[ \t>]{0,40}(?:[-*+] |\d{1,9}[.)] )?)(?P<marks>`{3,}+|~{3,}+)(?P<info>.*)$", re.M)
_DELIMITER_ROW = re.compile(
    r"\n[ \t>]*+(?=[^\n]*\|)\|?[ \t]*+:?-++:?[ \t]*+(?:\|[ \t]*+:?-++:?[ \t]*+)*+\|?[ \t]*+\r?\n"
)
_ROWS = re.compile(r"(?:[^\n|]*+\|[^\n]*+(?:\n|\Z)){1,1000}+")
_BEFORE_HEADING = re.compile(r"\n(?=#{1,6} )")
_AFTER_PARAGRAPH = re.compile(r"\n[ \t]*\r?\n")
_WITHIN_LINE = [re.compile(pattern) for pattern in (r"[.!?] |[。！？]|[}\]], ?", r"[ \t]")]


class _MarkdownBlock(NamedTuple):
    """A code fence or a table, whose head a reader needs if a page begins within it.

    Its head runs from `start` to `body`, its body from there to `last`, and its closing line from there to `end`.
    """

    start: int
    body: int
    last: int
    end: int
    kind: str


class Splitter:
    """Owns one text and the index of its code fences and tables, and chooses where to cut it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._blocks = self._find_blocks()

    def cut(self, start: int, budget: Budget, *, may_be_empty: bool = False) -> int:
        """Return the end of the piece from `start` that fits.

        With `may_be_empty`, prefer an empty piece to a cut within a line.
        """
        limit = start + len(budget.clip(self.text[start : start + max(0, budget.chars)]))
        return limit if limit in (start, len(self.text)) else self._boundary(start, limit, may_be_empty)

    def context(self, start: int) -> str | None:
        """Return a note for a page that begins within a code fence or a table, which quotes that block's head."""
        block = self._block_at(start)
        if block is None or start < block.body:
            return None
        head = self.text[block.start : block.body].strip()
        if block.kind == "table":
            head = head.partition("\n")[0].strip()
        return f"[This page continues the {block.kind} that began with: {head}]\n"

    def _boundary(self, start: int, limit: int, may_be_empty: bool) -> int:
        """Return the best cut up to `limit`: at a heading, or else after a paragraph, a line, a sentence or a word."""
        text, span = self.text, limit - start
        for pattern, least_share in ((_BEFORE_HEADING, 0.75), (_AFTER_PARAGRAPH, 0.5)):
            ends = [found.end() for found in pattern.finditer(text, start + int(span * least_share), limit)]
            for end in reversed(ends):
                if not self._block_at(end):
                    return end
        line = max(start, text.rfind("\n", start, limit) + 1)
        line = self._keep_together(start, line)
        next_line_fits = text.find("\n", limit, line + span) >= 0 or len(text) <= line + span
        if line > start and (line - start >= span // 2 or next_line_fits):
            return line
        if may_be_empty:
            return line
        for pattern in _WITHIN_LINE:
            ends = [found.end() for found in pattern.finditer(text, start + int(span * 0.75), limit)]
            if ends:
                return ends[-1]
        end = limit
        while end > max(start + 1, limit - 32) and _are_inseparable(text[end - 1], text[end]):
            end -= 1
        return end

    def _keep_together(self, start: int, end: int) -> int:
        """Move a cut back so that no page ends with a block's head alone, or begins with its closing line."""
        block = self._block_at(end)
        if block and end >= block.last:
            end = self.text.rfind("\n", 0, block.last - 1) + 1
        if block and end <= block.body:
            end = block.start
        return max(start, end)

    def _block_at(self, offset: int) -> _MarkdownBlock | None:
        """Return the block that a cut at this offset would split."""
        index = bisect_right(self._blocks, offset - 1, key=lambda block: block.start) - 1
        return self._blocks[index] if index >= 0 and offset < self._blocks[index].end else None

    def _find_blocks(self) -> list[_MarkdownBlock]:
        blocks: list[_MarkdownBlock] = []
        start = 0
        for fence in _fences(self.text):
            blocks += _tables(self.text, start, fence.start)
            blocks.append(fence)
            start = fence.end
        blocks += _tables(self.text, start, len(self.text))
        return blocks


def _are_inseparable(left: str, right: str) -> bool:
    """Tell whether two characters belong together, as CRLF, a joined emoji or a letter with its accent do."""
    joiners = "\u200d\ufe0f"
    return left + right == "\r\n" or left == "\u200d" or right in joiners or unicodedata.category(right).startswith("M")


def _matching_lines(
    pattern: re.Pattern[str], marks: list[str], text: str, start: int, end: int
) -> Iterator[re.Match[str]]:
    """Yield the matches of a pattern for one line, which must hold one of the marks. Windows share a line break."""
    while start < end:
        raise_if_cancelled()
        line_break = text.find("\n", start + WINDOW, end)
        stop = end if line_break < 0 else line_break + 1
        if any(text.find(mark, start, stop) >= 0 for mark in marks):
            found = pattern.search(text, start, stop)
            while found:
                yield found
                found = pattern.search(text, found.end() - 1, stop)
        start = end if line_break < 0 else line_break


def _fences(text: str) -> Iterator[_MarkdownBlock]:
    opening: re.Match[str] | None = None
    for line in _matching_lines(_FENCE, ["`", "~"], text, 0, len(text)):
        if opening is None:
            is_inline_code = line["marks"][0] == "`" and "`" in line["info"]
            if not is_inline_code:
                opening = line
        elif line["marks"].startswith(opening["marks"]) and not (line["info"] + line["lead"]).strip(" \t\r>"):
            yield _fence(opening, line.start(), line.end() + 1)
            opening = None
    if opening:
        yield _fence(opening, len(text), len(text))


def _fence(opening: re.Match[str], last: int, end: int) -> _MarkdownBlock:
    return _MarkdownBlock(opening.start(), opening.end() + 1, last, end, "code block")


def _tables(text: str, start: int, end: int) -> Iterator[_MarkdownBlock]:
    for delimiter in _matching_lines(_DELIMITER_ROW, ["|"], text, start, end):
        if delimiter.start() < start:  # It is a row of the previous table.
            continue
        head = max(start, text.rfind("\n", start, delimiter.start()) + 1)
        body = delimiter.end()
        start = body - 1
        if "|" not in text[head : delimiter.start()]:
            continue
        start = body
        rows = _ROWS.match(text, start, end)
        while rows:
            start = rows.end()
            rows = _ROWS.match(text, start, end)
        yield _MarkdownBlock(head, body, start, start, "table")
