"""Writes a JSON value as tables of its records, and as JSON for all that lies beside them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from mcp_footbridge import raise_if_cancelled

from ..budget import Budget
from .cells import CUT, SEPARATOR, cell, literal, path_to
from .columns import choose_columns
from .nested import trim_nested
from .records import FEW, as_records, replace_records
from .summary import Tally

CELL_LIMITS = (None, 500, 200, 80)
"""The characters at which cells are cut. Each limit is tried only if the one before gives too long a text."""
MOST_ROWS = 500
MOST_BESIDE = 3000
"""If more characters than this lie beside the rows of a long answer, it is not mainly records."""
FIRST_ROWS, RARE_ROWS = 3, 5
COUNTED_FROM, MOST_COUNTED, LONGEST_COUNTED = 15, 8, 19
"""A table with so many rows has counts for each column of at most so many values of at most so many characters."""
WORTH_TRIMMING = 500
"""The objects within a single record are shortened only if that saves this many characters."""
_PLACEHOLDER = "(table below)"


class Table:
    """One list of records."""

    def __init__(self, path: str, records: list[dict[Any, Any]], asked_for: str) -> None:
        self.count = len(records)
        self.columns = choose_columns(records, asked_for)
        self._title = f"{path}: {self.count:,} rows" if path else f"{self.count:,} rows"

    @cached_property
    def _tallies(self) -> list[Tally]:
        return [Tally(column) for column in self.columns.varying]

    def wraps_records(self) -> bool:
        """Tell whether its few rows are mostly lists of other records, which a cell could only hold as JSON."""
        sizes = [
            (len(each), isinstance(value, list) and as_records(value) is not None and isinstance(value[0], dict))
            for column in (self.columns.varying if self.count <= FEW else [])
            for each, value in zip(column.cells, column.values, strict=True)
        ]
        return 2 * sum(size for size, holds_records in sizes if holds_records) > sum(size for size, _ in sizes)

    def whole(self, limit: int | None) -> str:
        """Return the table with every row."""
        counted = [
            tally.describe()
            for tally in (self._tallies if self.count >= COUNTED_FROM else [])
            if len(tally.counts) <= MOST_COUNTED and max(map(len, tally.counts)) <= LONGEST_COUNTED
        ]
        return self._text(self._title, ["Counts of " + "; ".join(counted)] if counted else [], range(self.count), limit)

    @cached_property
    def summary(self) -> str:
        """The description of each column, the first rows, and the rows that have a rare value."""
        pairs = zip(self.columns.varying, self._tallies, strict=True)
        rare = [(tally.counts[each], column, each) for column, tally in pairs for each in tally.rare[:RARE_ROWS]]
        rows = dict.fromkeys(range(min(FIRST_ROWS, self.count)))
        for _, column, wanted in sorted(rare, key=lambda entry: entry[0]):
            raise_if_cancelled()
            if len(rows) < FIRST_ROWS + RARE_ROWS:
                rows.update(dict.fromkeys(row for row, each in enumerate(column.cells) if each == wanted))
        shown = list(rows)[: FIRST_ROWS + RARE_ROWS]
        which = (
            f"the first {FIRST_ROWS} and some with rare values"
            if len(shown) > FIRST_ROWS
            else f"the first {len(shown)}"
        )
        title = f"{self._title}, of which only {which} are shown"
        return self._text(title, [tally.describe() for tally in self._tallies], sorted(shown), CELL_LIMITS[-1])

    def _text(self, title: str, facts: list[str], rows: Iterable[int], limit: int | None) -> str:
        raise_if_cancelled()
        varying = self.columns.varying
        grid = [[cell(column.values[row], limit) for column in varying] for row in rows]
        if any("" in cells for cells in grid):
            title += ". An empty cell is a missing field"
        if any(each.endswith(CUT) for cells in grid for each in cells):
            title += f". A cell that ends in {CUT} is cut"
        notes = [title, *self._constants(limit), *self._omissions(), *facts]
        lines = [[column.path for column in varying], *grid]
        return "".join(f"[{note}]\n" for note in notes) + "".join(SEPARATOR.join(cells) + "\n" for cells in lines)

    def _constants(self, limit: int | None) -> list[str]:
        paths: dict[str, list[str]] = {}
        spelled = {}
        for column in self.columns.constant:
            paths.setdefault(column.cells[0], []).append(column.path)
            spelled[column.cells[0]] = literal(column.values[0], limit)
        equations = ["=".join([*names, spelled[each]]) for each, names in paths.items()]
        return ["In every row: " + ", ".join(equations)] if equations else []

    def _omissions(self) -> list[str]:
        kinds = {"the links": self.columns.links, "the other fields of": self.columns.abridged}
        parts = [f"{kind} {', '.join(paths)}" for kind, paths in kinds.items() if paths]
        return ["Left out: " + "; ".join(parts)] if parts else []


def tabulate(value: Any, budget: Budget, *, is_long: bool, asked_for: str = "") -> str | None:
    """Return the value with its records as tables, or None if nothing is shortened or they do not fit.

    Cells are cut and rows are left out only if the JSON `is_long`, which means that it does not fit on a page. What
    the model has `asked_for` with an expression is kept as whole as the page allows.
    """
    tables: list[Table] = []

    def take(path: str, rows: list[Any]) -> Any:
        table = Table(path, as_records(rows) or [], asked_for)
        if table.wraps_records():
            return [replace_records(row, take, path_to(path, index)) for index, row in enumerate(rows)]
        if not table.columns.varying or (table.count < COUNTED_FROM and len(table.whole(None)) > len(literal(rows))):
            return rows
        tables.append(table)
        return _PLACEHOLDER

    rest = replace_records(value, take)
    trimmed = None if asked_for else _trimmed(rest)
    if not (tables or trimmed):
        return None
    is_bare = rest == _PLACEHOLDER or (isinstance(rest, dict) and list(rest.values()) == [_PLACEHOLDER])
    beside = "" if is_bare else trimmed or literal(rest) + "\n"
    if not is_long:
        text = beside + "".join(table.whole(None) for table in tables)
        return text if budget.holds(text) else None
    if len(beside) > MOST_BESIDE:
        return None
    most_rows = budget.chars // 2 if asked_for else MOST_ROWS
    return _fitted(beside, tables, budget, budget if asked_for else budget.half(), most_rows)


def _trimmed(value: Any) -> str | None:
    """Return the value's JSON with shorter nested records and a note on them, or None if that saves little."""
    paths: dict[str, None] = {}
    short = trim_nested(value, paths)
    if not paths:
        return None
    text = f"{literal(short)}\n[Left out: the links and empty fields within {', '.join(paths)}]\n"
    return text if len(text) + WORTH_TRIMMING <= len(literal(value)) else None


def _fitted(beside: str, tables: list[Table], budget: Budget, preferred: Budget, most_rows: int) -> str | None:
    """Cut cells until the text has the preferred size. While it exceeds the budget, summarise the longest table."""
    whole = sorted((table for table in tables if table.count <= most_rows), key=lambda table: table.count)
    while True:
        for limit in CELL_LIMITS:
            text = beside + "".join(table.whole(limit) if table in whole else table.summary for table in tables)
            if preferred.holds(text):
                return text
        if budget.holds(text):
            return text
        if not whole or whole.pop().count <= FIRST_ROWS + RARE_ROWS:
            return None
