"""Writes rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from typing import Any, NamedTuple

from mcp_footbridge import Refusal, raise_if_cancelled, write_json

from .tables.records import keys_of

MOST_EMPTY_CELLS = 5_000_000
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[-+=@－＋＝＠]")  # East Asian spreadsheets run the wide signs too.
_NUMBER = re.compile(r"[-+]?\.?[0-9][0-9.,]*([eE][-+]?[0-9]+|%)?")


class Csv(NamedTuple):
    """A CSV text, with the counts that the model is told."""

    text: str
    rows: int
    formulas: int
    """The number of cells that got an apostrophe in front, so that they stay text."""


def to_csv(items: list[Any]) -> Csv:
    """Return objects under a header of their keys, lists as they are, or other values as one column."""
    if all(isinstance(item, dict) for item in items):
        keys = keys_of(items)
        if len(keys) * len(items) - sum(map(len, items)) > MOST_EMPTY_CELLS:
            raise Refusal("The objects have too few keys in common for CSV. Select the fields that you need.")
        rows = [keys, *([item.get(key) for key in keys] for item in items)]
    elif all(isinstance(item, list) for item in items):
        rows = items
    elif not any(isinstance(item, dict | list) for item in items):
        rows = [[item] for item in items]
    else:
        raise Refusal("For CSV, the rows must be all objects, all lists or all plain values. Change select.")
    output, formulas = io.StringIO(), 0
    writer = csv.writer(output)
    for row in rows:
        raise_if_cancelled()
        formulas += sum(map(_is_formula, row))
        writer.writerow(map(_field, row))
    return Csv(output.getvalue(), len(items), formulas)


def _is_formula(value: Any) -> bool:
    """Databases give exact amounts as text, so a text such as -1,200.50 counts as a number."""
    return isinstance(value, str) and bool(_FORMULA.match(value)) and not _NUMBER.fullmatch(value)


def _field(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value if _is_formula(value) else value
    return "" if value is None else write_json(value, compact=True)
