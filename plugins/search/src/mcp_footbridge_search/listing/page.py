"""Holds the description of one tool that calls others. It grows in steps, each of which has to fit."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from mcp_footbridge import Json, ToolNames, write_json

from ..callers import Caller
from ..definitions import FIND
from ..notation import LEFT_OUT, needs_more_than_names, signature, word
from . import hints
from .shared import SharedArguments

MAX_CHARS = 2000
"""Some versions of Claude Code cut a description at 2,048 characters, and models then invent the rest."""
MAX_TOOLS = 200
"""No more names than these could fit, so no others are looked at."""
FEW_TOOLS = 2
"""So few names say little about their server, so their tools are always explained."""
UNGUESSABLE_BONUS = 1.5
"""A tool whose arguments cannot be guessed ranks as if its name had about one word fewer."""
_REMOVING = hints.stems("delete remove clear reset")
"""A tool that removes something is seldom needed, and its arguments are the easiest to guess."""

Change = tuple[str, str]
"""A tool's name, and its new entry: its name alone, or a line with its signature."""


def size_of(value: object) -> int:
    """Return the bytes that a value takes in the list."""
    return len(write_json(value, compact=True).encode(errors="backslashreplace"))


class Page:
    """One description. The methods that yield changes propose them, best first, and `change` makes one."""

    def __init__(
        self, caller: Caller, rows: list[ToolNames], uses: Mapping[str, int], mask: Callable[[Json], Json]
    ) -> None:
        self._caller, self._mask = caller, mask
        self._labels = {row.name: caller.label(row) for row in rows}
        self._stems = {name: hints.stems(label) for name, label in self._labels.items()}
        self._counts = Counter(stem for stems in self._stems.values() for stem in stems)
        ranked = sorted(rows, key=lambda row: (-uses.get(row.name, 0), self._rank(row)))
        self._rows = {row.name: row for row in ranked[:MAX_TOOLS]}
        self._order = [row.name for row in rows if row.name in self._rows]
        self._entries: dict[str, str] = {}
        self.text = self._write()
        self.size = size_of(self.text)

    def _rank(self, row: ToolNames) -> tuple[bool, bool, float]:
        """A server's basic tools have short names, made of the words that its other names have too."""
        stems = self._stems[row.name]
        rarity = sum(math.log(len(self._labels) / self._counts[stem]) for stem in sorted(stems))
        bonus = UNGUESSABLE_BONUS if needs_more_than_names(row.tool) else 0
        return hints.is_deprecated(row.tool), bool(stems & _REMOVING), rarity - bonus

    @cached_property
    def _shared(self) -> SharedArguments:
        return SharedArguments({name: self._rows[name].tool for name in self._order})

    def change(self, change: Change, room: int) -> int:
        """Make a change if the page stays within its limit and grows by at most `room` bytes. Returns the growth."""
        before = self._entries
        self._entries = {**before, change[0]: change[1]}
        text = self._write()
        growth = size_of(text) - self.size
        if len(text) > MAX_CHARS or growth > room:
            self._entries = before
            return 0
        self.text, self.size = text, self.size + growth
        return growth

    def names(self, chars: int = MAX_CHARS) -> Iterator[Change]:
        """Propose the names that are missing, up to so many characters."""
        for name in self._rows:
            if name not in self._entries:
                chars -= len(self._labels[name]) + 1
                if chars < 0:
                    return
                yield name, word(self._labels[name])

    def signature_of(self, name: str, chars: int) -> Change:
        tool, shared = self._rows[name].tool, self._shared.of_tool[name]
        label = self._labels[name]
        return name, signature(tool, len(label) + chars, name=label, compact=True, shared=shared)

    def signatures(self, chars: int) -> Iterator[Change]:
        """Propose a signature for each listed tool, with so many characters of arguments, where that says more."""
        for name, row in self._rows.items():
            entry = self._entries.get(name)
            if entry and (LEFT_OUT in entry or not (self._is_signed(name) or hints.is_deprecated(row.tool))):
                change = self.signature_of(name, chars)
                if len(change[1]) > len(entry):
                    yield change

    def hints(self) -> Iterator[Change]:
        """Propose a few words for each signature that needs them. An argument's format is explained once."""
        prefix = {stem for stem, count in self._counts.items() if count == len(self._labels)}
        explained: set[str] = set()
        for name in filter(self._is_signed, self._rows):
            row, entry = self._rows[name], self._entries[name]
            tool = self._mask(row.tool)  # A secret that is cut in two would no longer be recognised.
            is_notable = row.upstream is None or len(self._labels) <= FEW_TOOLS
            words = [hints.meaning(tool)] if is_notable or hints.is_unclear(self._stems[name] - prefix, tool) else []
            words = [sentence for sentence in words if hints.adds_to(entry, sentence)]
            shown = {*re.split(r"[(),?:]", entry.partition("(")[2]), *self._shared.of_tool[name]}
            said = set(explained)
            for key, hint in hints.formats(tool).items():
                if key in shown and not said & {key, hint}:
                    words.append(f"{key}: {hint}")
                    said |= {key, hint}
            if any(words):
                yield name, f"{entry} # {'; '.join(filter(None, words))}"
                if self._entries[name] != entry:  # The change has been made.
                    explained = said

    def has(self, name: str) -> bool:
        return name in self._rows

    def _is_signed(self, name: str) -> bool:
        return "(" in self._entries.get(name, "")

    def _write(self) -> str:
        listed = [name for name in self._order if name in self._entries]
        signed = [name for name in listed if self._is_signed(name)]
        symbols = {symbol for name in signed for symbol in self._shared.of_tool[name].values()}
        lines = [self._caller.heading] if self._caller.heading else []
        lines += [f"{symbol} = {self._shared.meanings[symbol]}" for symbol in sorted(symbols, reverse=True)]
        lines += [self._entries[name] for name in signed]
        if len(signed) < len(listed):
            lines.append("By name: " + " ".join(self._entries[name] for name in listed if not self._is_signed(name)))
        if len(listed) < len(self._labels):
            lines.append(f"{len(self._labels) - len(listed)} more: {FIND}")
        return "\n".join(lines)
