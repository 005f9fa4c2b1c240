"""Names a step, an item or a result in the messages that the model reads."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

from mcp_footbridge import write_json

LONGEST_ITEM, LONGEST_RESULT = 100, 300
_OWN_KEY = re.compile(r"(?i)_?(id|uuid|uid|key|number|name|title|slug|path|state|status)")
_OTHER_ID = re.compile(r".*([_-](id|ID|name|number)|[a-z](Id|ID|Name|Number))")


class Label(NamedTuple):
    """The name of one execution of a step, such as `outer/inner (item "nightly")`."""

    shown: str = ""
    """The name for the model and the person, in which each item is told by its value."""
    recorded: str = ""
    """The name for the audit log, which must hold no data and be unique in the run. Its items are numbered."""

    def step(self, id: str) -> "Label":
        """Return the label of a step within the action that this label stands for."""
        return Label(f"{self.shown}/{id}", f"{self.recorded}/{id}") if self.recorded else Label(id, id)

    def item(self, number: int, name: str) -> "Label":
        return Label(f"{self.shown} (item {name})", f"{self.recorded} (item {number})")


def item_names(items: list[Any]) -> list[str]:
    """Return a name for each item that tells it from the others.

    A table is named by its id and name, as the action may mean to hide its other fields. If those do not tell it from
    another, the fields in which they differ come first.
    """
    briefs = [_brief(item) for item in items]
    names = [_shortened(brief) for brief in briefs]
    namesakes: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        if isinstance(items[index], dict):
            namesakes[name].append(index)
    for indices in namesakes.values():
        tables = [items[index] for index in indices]
        keys = {key for table in tables for key in table}
        differing = {key for key in keys if any(table.get(key) != tables[0].get(key) for table in tables)}
        for index, table in zip(indices, tables, strict=True):
            own = {key: value for key, value in table.items() if key in differing}
            names[index] = _shortened({**own, **briefs[index]})
    return names


def _brief(item: Any) -> Any:
    """Return the fields that identify an item, or all of it if they give no more than its state."""
    fields = _identifying_fields(item) or {}
    return fields if any(key.lower() not in ("state", "status") for key in fields) else item


def _shortened(item: Any) -> str:
    """Return an item as short JSON. The middle is cut, since long paths and URLs differ at their ends."""
    text, half = write_json(item), LONGEST_ITEM // 2
    return text if len(text) <= LONGEST_ITEM else f"{text[:half]}…{text[-half:]}"


def identify(value: Any) -> str:
    """Return a result as short JSON. Of a long table, the fields that tell which one it is are kept."""
    text = write_json(value)
    if len(text) > LONGEST_RESULT:
        text = write_json(_identifying_fields(value) or value)
    return text if len(text) <= LONGEST_RESULT else text[:LONGEST_RESULT] + "…"


def _identifying_fields(value: Any, depth: int = 2) -> Any:
    """Return a table's own id, name and state first, then the ids of others, and then those of the tables in it."""
    if not isinstance(value, dict) or depth == 0:
        return None
    scalars = {key: item for key, item in value.items() if isinstance(item, str | int) and item != ""}
    own = {key: item for key, item in scalars.items() if _OWN_KEY.fullmatch(key)}
    others = {key: item for key, item in scalars.items() if _OTHER_ID.fullmatch(key[-40:])}
    inner = {key: _identifying_fields(item, depth - 1) for key, item in value.items()}
    fields = sorted({**own, **others}.items(), key=lambda field: field[0].lower() != "id")
    if own.keys() & {"id", "uuid", "number"}:
        return {key: item for key, item in fields if key in own or key.lower().startswith("state")}
    return {**dict(fields), **{key: item for key, item in inner.items() if item}}
