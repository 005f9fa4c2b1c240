"""Cuts Markdown where a reader would, and repeats what a page needs to stand alone."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_FENCE = re.compile(r"^(?P<lead>[ \t>]{0,40}(?:[-*+] |\d{1,9}[.)] )?)(?P<marks>`{3,}+|~{3,}+)(?P<info>.*)$", re.M)
_RULE = re.compile(r"\n[ \t>]*+(?=[^\n]*\|)\|?[ \t]*+:?-++:?[ \t]*+(?:\|[ \t]*+:?-++:?[ \t]*+)*+\|?[ \t]*+\r?\n")
_ROWS = re.compile(r"(?:[^\n|]*+\|[^\n]*+(?:\n|\Z))*+")
_BEFORE_HEADING = re.compile(r"\n(?=#{1,6} )")
_AFTER_PARAGRAPH = re.compile(r"\n[ \t]*\r?\n")
_WITHIN_LINE = [re.compile(pattern) for pattern in (r"[.!?] |[。！？]|[}\]], ?", r"[ \t]")]


@dataclass(frozen=True)
class Room:
    """An amount of text, in both of the units that hosts count in."""

    chars: int
    bytes: int

    @staticmethod
    def of(text: str) -> "Room":
        return Room(len(text), len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass")))

    def less(self, text: str) -> "Room":
        taken = Room.of(text)
        return Room(self.chars - taken.chars, self.bytes - taken.bytes)

    def holds(self, text: str) -> bool:
        return len(text) <= self.chars and (4 * len(text) <= self.bytes or Room.of(text).bytes <= self.bytes)

    def clip(self, text: str) -> str:
        """The longest beginning of the text that fits."""
        text = text[: max(0, min(self.chars, self.bytes))]
        data = text.encode("utf-8", "surrogatepass")
        end = max(0, self.bytes)
        if len(data) <= end:
            return text
        while data[end] & 0xC0 == 0x80:
            end -= 1
        return data[:end].decode("utf-8", "surrogatepass")


@dataclass(frozen=True)
class _Block:
    """A code fence or a table: its head runs from `start` to `body`, and its body from there to `last`."""

    start: int
    body: int
    last: int
    end: int
    opener: str
    closer: str


@dataclass(frozen=True)
class Cut:
    """`text[start:end]`, to be shown between `before` and `after`."""

    before: str
    end: int
    after: str


class Document:
    def __init__(self, text: str) -> None:
        self.text = text

    def cut(self, start: int, room: Room, *, may_be_empty: bool = False) -> Cut:
        """The piece from `start` that fits. With `may_be_empty`, an empty one is preferred to a cut within a line."""
        block = self._block_at(start)
        before = block.opener if block and start >= block.body and _is_small(block, room) else ""
        room = room.less(before)
        limit = start + len(room.clip(self.text[start : start + max(0, room.chars)]))
        if limit == len(self.text):
            return Cut(before, limit, "")
        while limit > start:
            end = self._boundary(start, limit, may_be_empty)
            after = self._closer(end, room) if end > start else ""
            if room.less(after).holds(self.text[start:end]):
                return Cut(before if end > start else "", end, after)
            limit = end - 1
        return Cut("", start, "")

    def _closer(self, end: int, room: Room) -> str:
        block = self._block_at(end)
        if not (
            block and block.closer and end >= block.body and Room(room.chars // 2, room.bytes // 2).holds(block.closer)
        ):
            return ""
        return ("" if self.text[end - 1] == "\n" else "\n") + block.closer

    def _boundary(self, start: int, limit: int, may_be_empty: bool) -> int:
        text, span = self.text, limit - start
        for pattern, least in ((_BEFORE_HEADING, 0.75), (_AFTER_PARAGRAPH, 0.5)):
            ends = [found.end() for found in pattern.finditer(text, start + int(span * least), limit)]
            if end := next((end for end in reversed(ends) if not self._block_at(end)), None):
                return end
        line = max(start, text.rfind("\n", start, limit) + 1)
        line = self._keep_together(start, line)
        next_line_fits = text.find("\n", limit, line + span) >= 0 or len(text) <= line + span
        if line > start and (line - start >= span // 2 or next_line_fits):
            return line
        if may_be_empty:
            return line
        for pattern in _WITHIN_LINE:
            if ends := [found.end() for found in pattern.finditer(text, start + int(span * 0.75), limit)]:
                return ends[-1]
        end = limit
        while end > max(start + 1, limit - 32) and _clings(text[end - 1], text[end]):
            end -= 1
        return end

    def _keep_together(self, start: int, end: int) -> int:
        """Leave no head without a body, and no closing line alone."""
        block = self._block_at(end)
        if block and end >= block.last:
            end = self.text.rfind("\n", 0, block.last - 1) + 1
        if block and end <= block.body:
            end = block.start
        return max(start, end)

    def _block_at(self, offset: int) -> _Block | None:
        """The block that a cut at this offset would split."""
        index = bisect_right(self._blocks, offset - 1, key=lambda block: block.start) - 1
        return self._blocks[index] if index >= 0 and offset < self._blocks[index].end else None

    @cached_property
    def _blocks(self) -> list[_Block]:
        blocks: list[_Block] = []
        for fence in _fences(self.text):
            blocks += [*_tables(self.text, blocks[-1].end if blocks else 0, fence.start), fence]
        return [*blocks, *_tables(self.text, blocks[-1].end if blocks else 0, len(self.text))]


def _is_small(block: _Block, room: Room) -> bool:
    """Repeating a huge head would leave no room for the body."""
    return Room(room.chars // 2, room.bytes // 2).holds(block.opener + block.closer)


def _clings(left: str, right: str) -> bool:
    joiners = "\u200d\ufe0f"
    return left + right == "\r\n" or left == "\u200d" or right in joiners or unicodedata.category(right).startswith("M")


def _fences(text: str) -> Iterator[_Block]:
    if "```" not in text and "~~~" not in text:
        return
    opening: re.Match[str] | None = None
    for line in _FENCE.finditer(text):
        if opening is None:
            opening = None if line["marks"][0] == "`" and "`" in line["info"] else line
        elif line["marks"].startswith(opening["marks"]) and not (line["info"] + line["lead"]).strip(" \t\r>"):
            yield _fence(opening, line.start(), line.end() + 1)
            opening = None
    if opening:
        yield _fence(opening, len(text), len(text))


def _fence(opening: re.Match[str], last: int, end: int) -> _Block:
    lead = re.sub(r"[^ \t>]", " ", opening["lead"])
    opener, closer = f"{lead}{opening['marks']}{opening['info']}\n", f"{lead}{opening['marks']}\n"
    return _Block(opening.start(), opening.end() + 1, last, end, opener, closer)


def _tables(text: str, start: int, end: int) -> Iterator[_Block]:
    if text.find("|", start, end) < 0:
        return
    while rule := _RULE.search(text, start, end):
        head = max(start, text.rfind("\n", start, rule.start()) + 1)
        start = rule.end() - 1
        if "|" in text[head : rule.start()] and (rows := _ROWS.match(text, rule.end(), end)):
            start = rows.end()
            yield _Block(head, rule.end(), start, start, text[head : rule.end()], "")
