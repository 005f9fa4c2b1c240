"""Describes a column by its values or their range, with exact counts, since models count badly."""

from collections import Counter
from functools import cached_property
from typing import Any

from .cells import MISSING, literal
from .columns import Column

MOST_VALUES = 16
"""A column with no more different values than this has them all listed."""
SOME_VALUES = 4
VALUE_CHARS = 40
RARE = 20
"""A value is rare if the value of a typical row is this many times as frequent."""


class Tally:
    """Counts the values of one column."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._values = dict(zip(column.cells, column.values, strict=True))
        self.counts = Counter(column.cells)

    @cached_property
    def rare(self) -> list[str]:
        """The cells of the rare values, rarest first."""
        frequencies = sorted(self.counts[each] for each in self._column.cells)
        typical = frequencies[len(frequencies) // 2]
        return sorted(
            (each for each, count in self.counts.items() if count * RARE <= typical), key=self.counts.__getitem__
        )

    def describe(self) -> str:
        """Return all values with their counts or, if they are many, their range and those that stand out."""
        ranked = [each for each, _ in self.counts.most_common()]
        if len(ranked) <= MOST_VALUES:
            return f"{self._column.path}: {self._counted(ranked)}"
        values = self._values.values()
        numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
        texts = [value for value in values if isinstance(value, str) and value]
        parts = [f"{len(ranked):,} different"]
        parts += [*_range(numbers), *_range(texts)]
        frequent = [each for each in ranked[:SOME_VALUES] if self.counts[each] * RARE >= len(self._column.cells)]
        special = [each for each in ("null", "", '""', "[]", "true", "false") if each in self.counts]
        notable = list(dict.fromkeys([*frequent, *special, *self.rare[:SOME_VALUES]]))
        if notable:
            parts.append(f"among them {self._counted(notable)}")
        return f"{self._column.path}: {', '.join(parts)}"

    def _counted(self, cells: list[str]) -> str:
        return ", ".join(f"{self._spelled(each)} ({self.counts[each]:,})" for each in cells)

    def _spelled(self, cell: str) -> str:
        value = self._values[cell]
        return "missing" if value is MISSING else literal(value, VALUE_CHARS)


def _range(values: list[Any]) -> list[str]:
    return [f"{literal(min(values), VALUE_CHARS)} to {literal(max(values), VALUE_CHARS)}"] if values else []
