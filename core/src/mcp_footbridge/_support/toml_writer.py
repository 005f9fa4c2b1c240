"""Writes TOML with tomlkit, as a person would: with few headers, and with strings that need few escapes.

tomlkit is imported inside the functions, since only commands write TOML.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tomlkit.items import Item, Key, SingleKey

LINE_CHARS = 116


def write_toml(values: Mapping[str, Any], *header: str, in_array: bool = False, dotted: int = 0) -> str:
    """Return one table, under the header with these keys if there are any. With `in_array`, that is `[[header]]`.

    Inner tables are written with dotted keys down to the depth `dotted`, and inline below that if they fit on a line.
    A `Number` keeps its digits. TOML has no null, so `None` raises `ValueError`.
    """
    import tomlkit

    table = tomlkit.table(is_super_table=False)
    for key, item in _pairs(values, [], dotted):
        table.append(key, item)
    if not header:
        return table.as_string()
    inner: Any = table
    if in_array:
        inner = tomlkit.aot()
        inner.append(table)
    for name in reversed(header[1:]):
        inner = tomlkit.table(is_super_table=True).append(_key(name), inner)
    return tomlkit.document().append(_key(header[0]), inner).as_string()


def _pairs(values: Mapping[str, Any], path: list["SingleKey"], dotted: int) -> Iterator[tuple["Key", "Item"]]:
    from tomlkit.items import Array, DottedKey

    for name, value in values.items():
        keys = [*path, _key(name)]
        key, item = DottedKey(keys) if path else keys[0], _item(value, may_span_lines=True)
        is_long = len(f"{key.as_string()} = {item.as_string()}") > LINE_CHARS
        if value and isinstance(value, dict) and (is_long or len(path) < dotted):
            yield from _pairs(value, keys, dotted)
        else:
            yield key, item.multiline(True) if is_long and isinstance(item, Array) else item


def _key(name: str) -> "SingleKey":
    from tomlkit.items import KeyType, SingleKey

    return SingleKey(name) if name.isprintable() else SingleKey(name, KeyType.Basic, original=f'"{_escaped(name)}"')


def _item(value: Any, *, may_span_lines: bool = False) -> "Item":
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        for name, inner in value.items():
            table.append(_key(name), _item(inner))
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    return _string(value, may_span_lines) if isinstance(value, str) else tomlkit.item(value)


def _string(text: str, may_span_lines: bool) -> "Item":
    import tomlkit

    can_be_literal = "'''" not in text and not text.endswith("'")
    if can_be_literal and may_span_lines and "\n" in text and text.replace("\n", "").replace("\t", "").isprintable():
        return tomlkit.value(f"'''\n{text}'''")
    if can_be_literal and text.isprintable() and ('"' in text or "\\" in text):
        return tomlkit.string(text, literal=True, multiline="'" in text)
    return tomlkit.value(f'"{_escaped(text)}"')


def _escaped(text: str) -> str:
    """Escape what a person could not see. tomlkit would keep some of it, and write `\\e`, which Python cannot read."""
    short = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}

    def by_code(character: str) -> str:
        return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"

    return "".join(short.get(each) or (each if each.isprintable() else by_code(each)) for each in text)
