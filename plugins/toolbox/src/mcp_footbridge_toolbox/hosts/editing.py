"""Adds and removes entries within the text of a host's file."""

import contextlib
import difflib
import json
from collections.abc import Iterable
from typing import Any

import tomlkit

from mcp_footbridge import Json, SettingsError, write_toml

from . import jsonc, yaml_text
from .documents import HostFile, decode, parse, table_at


def _replace_tables(text: str, key: str, old: list[str], new: Json) -> str:
    document = tomlkit.parse(text)
    for server in old:
        del document[key][server]
    if isinstance(document.get(key), tomlkit.items.InlineTable):
        document[key].update(new)
        return document.as_string()
    # tomlkit drops the comments up to the next header along with a table, so they are put back.
    before, after = text.splitlines(keepends=True), document.as_string().splitlines(keepends=True)
    lines = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        if change != "equal":
            lines += [line for line in before[start:end] if line.lstrip().startswith("#")]
        lines += after[new_start:new_end]
    kept = "".join(lines).rstrip()
    added = ("\n" if kept else "") + "".join("\n" + write_toml(entry, key, name) for name, entry in new.items())
    added = added if kept else added.lstrip()
    return kept + (added.replace("\n", "\r\n") if "\r\n" in text else added)


def _with_table(data: Any, keys: tuple[str, ...], table: Json) -> Json:
    """Return the data with this table at the keys. An empty table thus compares equal to a missing one."""
    return {**table_at(data), keys[0]: _with_table(table_at(data, keys[0]), keys[1:], table)} if keys else table


def edited_content(file: HostFile, remove: Iterable[str], add: Json) -> bytes:
    """Return the file without the entries `remove`, and with those of `add`, which replace any of the same name.

    The result is parsed again, to be sure that nothing else has changed. Raises `SettingsError`.
    """
    keys, names = file.servers_path, {*remove, *add}
    before = table_at(file.data, *keys)
    old = [name for name in before if name in names]
    table = {name: entry for name, entry in before.items() if name not in names} | add
    if table == before:
        return file.content
    with contextlib.suppress(ValueError, LookupError, AttributeError):
        text = decode(file.content)
        if file.syntax == "TOML":
            text = _replace_tables(text, keys[0], old, add)
        elif file.syntax == "YAML":
            text = yaml_text.replace_members(text, keys[0], old, add)
        else:
            text = jsonc.replace_members(text, keys, old, add)
        after = parse(text, file.syntax)
        if _with_table(after, keys, table_at(after, *keys)) == _with_table(file.data, keys, table):
            return text.encode(json.detect_encoding(file.content))
    raise SettingsError(f"{file.path} cannot be edited without changing more than its servers, so it stays as it is.")
