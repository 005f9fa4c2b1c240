"""Gives a call's arguments their values from kept answers, so that the model need not type them again."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from mcp_footbridge import Json, Refusal, run_in_thread, write_json

from .answer import parse_json
from .csv_text import to_csv
from .selection import as_meant, evaluate, is_nothing
from .store import AnswerStore, Mask, StoredAnswer
from .tables.records import replace_records

MOST_ARGUMENTS = 100
DEEPEST = 20
FORMATS = ("csv", "json", "text")
_USAGE = 'fill has the form {"ARGUMENT": {"cursor": "…", "select": "JMESPath", "as": "csv"}}, and needs only cursor.'
_STEP = re.compile(r"[^.\[\]]+")


class _Order(NamedTuple):
    """One argument to fill."""

    path: list[str]
    cursor: str
    select: str
    format: str | None


async def fill_arguments(
    arguments: Json, fill: Any, own_keys: Collection[str], store: AnswerStore, mask: Mask
) -> tuple[Json, list[str]]:
    """Return a filled copy of the arguments, and a description of each filled one. Raises `Refusal`.

    A dot in a name leads into an object, unless the name is one of the tool's `own_keys`.
    """
    fill = parse_json(fill) if isinstance(fill, str) else fill
    if not isinstance(fill, dict):
        raise Refusal(_USAGE)
    orders = list(_orders(fill, [], own_keys))
    if len(orders) > MOST_ARGUMENTS:
        raise Refusal(f"fill takes at most {MOST_ARGUMENTS} arguments.")
    reports = []
    for order in orders:
        name = ".".join(order.path)[:100]
        try:
            value, description = await run_in_thread(_value, store.answer(order.cursor), order, mask)
            arguments = _with_value(arguments, order.path, value)
        except Refusal as error:
            raise Refusal(f"{name} cannot be filled. {error}") from None
        reports.append(f"{name} with {description}")
    return arguments, reports


def _orders(fill: Json, parent: list[str], own_keys: Collection[str]) -> Iterator[_Order]:
    for name, entry in fill.items():
        path = [*parent, *([name] if name in own_keys else _STEP.findall(name))]
        if not (isinstance(entry, dict) and entry and len(parent) < len(path) <= DEEPEST):
            raise Refusal(_USAGE)
        if not isinstance(entry.get("cursor"), str):
            yield from _orders(entry, path, ())
            continue
        select, form = entry.get("select") or "", entry.get("as") or None
        if entry.keys() - {"cursor", "select", "as"} or not isinstance(select, str):
            raise Refusal(_USAGE)
        if form not in (None, *FORMATS):
            raise Refusal('In fill, "as" is csv, json or text. Without it, the value goes as it is.')
        yield _Order(path, entry["cursor"], as_meant(select.strip()), form)


def _value(answer: StoredAnswer, order: _Order, mask: Mask) -> tuple[Any, str]:
    """Return the value for an argument, and a few words about it."""
    if answer.is_error:
        raise Refusal("This cursor belongs to an error.")
    if answer.json is not None and (order.select or order.format != "text" or answer.is_selection):
        value = evaluate(order.select or "@", answer.json, mask)
        if order.select and is_nothing(value):
            raise Refusal("select matches nothing. It runs over the whole answer, which read_more can show.")
    elif order.select not in ("", "@") or order.format == "csv":
        raise Refusal('This answer is not JSON. Leave out select and "as" to pass on its text.')
    else:
        value = answer.text()
    if order.format == "csv":
        written = to_csv(_rows(value, may_search=not (order.select or answer.was_selected_from)))
        guarded = f", where {written.formulas:,} cells that looked like formulas begin with '" * bool(written.formulas)
        return mask(written.text), f"{written.rows:,} rows of CSV{guarded}"
    if order.format:
        value = mask(write_json(value, compact=True) if order.format == "json" else _as_text(value))
    if isinstance(value, str | list):
        return value, f"{len(value):,} {'characters' if isinstance(value, str) else 'items'}"
    return value, "an object" if isinstance(value, dict) else write_json(value)[:100]


def _rows(value: Any, *, may_search: bool) -> list[Any]:
    """Return the rows for CSV. With `may_search`, they may be the only list of records within an object."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    found: dict[str, list[Any]] = {}
    replace_records(value, found.setdefault)
    if may_search and len(found) == 1:
        return next(iter(found.values()))
    if any(isinstance(member, dict | list) for member in value.values()):
        example = f", such as {next(iter(found))[:200]}" if found else ""
        raise Refusal(f"CSV needs a list of rows, but this is an object. Give its rows in select{example}.")
    return [value]


def _as_text(value: Any) -> str:
    """Return a text as it is, a list with one item on each line, and any other value as JSON."""
    items = value if isinstance(value, list) else [value]
    return "\n".join(item if isinstance(item, str) else write_json(item, compact=True) for item in items)


def _with_value(holder: Any, path: list[str], value: Any) -> Any:
    """Return a copy of the holder with the value at the path. It may replace only an empty placeholder."""
    if not path:
        if holder not in (None, "", [], {}):
            raise Refusal("It is also given in arguments. Give it in only one place.")
        return value
    step, rest = path[0], path[1:]
    is_index = bool(re.fullmatch("[0-9]{1,6}", step))
    if holder is None:
        holder = [] if is_index else {}
    if isinstance(holder, dict):
        return {**holder, step: _with_value(holder.get(step), rest, value)}
    if not (isinstance(holder, list) and is_index and int(step) <= len(holder)):
        raise Refusal(f"What arguments has there is no object, and no list that reaches {step[:100]}.")
    index = int(step)
    item = holder[index] if index < len(holder) else None
    return [*holder[:index], _with_value(item, rest, value), *holder[index + 1 :]]
