"""Lists the settings in force for `check`, each with its source and with its secrets masked."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from mcp_footbridge import Json, Settings, Source
from mcp_footbridge.commands import Setup

from .redact import redact_setting


def _where(table: str, source: Source) -> str:
    """Name the place in which a setting of this table was given: the command line, a file or a variable."""
    if source.kind == "flag":
        return "the command line"
    if source.file:
        return str(source.file)
    if source.kind == "environment" and table.startswith("upstreams."):
        return "MCP_BRIDGE_UPSTREAMS"  # The tables of named upstreams have no variables of their own.
    return source.name


def _dotted_name(table: str, path: list[str]) -> str:
    keys = [key if re.fullmatch(r"[\w-]+", key) else json.dumps(key) for key in path]
    return ".".join([table, *keys] if table else keys)


def _masked_values(settings: Settings, plugin_names: Collection[str]) -> Iterator[tuple[list[str], Any]]:
    """Yield each setting's path and masked value. A table is split up, since its entries may differ in source."""
    given = settings.model_dump(mode="json", exclude_unset=True)
    for key, written in (settings.model_dump(mode="json") | given).items():
        # A key that is named after its plugin, such as `openapi`, holds an address. Only parts of that are secret.
        private = not type(settings).model_fields[key].repr and key not in plugin_names
        value = redact_setting([key], written, lambda *_: "[masked]", private=private)
        if value and isinstance(value, dict):
            yield from (([key, name], item) for name, item in value.items())
        else:
            yield [key], value


def _shares(settings: Settings, path: list[str], value: Any) -> list[tuple[Source, Any]]:
    """Split a value by its sources. A list that adds up may have several, and so may a nested table."""
    by_source: dict[Source, Any] = {}
    if isinstance(value, list) and path[0] in settings.adds_up:
        for item in value:
            by_source.setdefault(settings.source(*path, item), []).append(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            for source, share in _shares(settings, [*path, key], item):
                by_source.setdefault(source, {})[key] = share
    return list(by_source.items()) or [(settings.source(*path), value)]


def rows(setup: Setup) -> list[Json]:
    """Return one row for each setting and source, with its name, its value and where it came from."""
    found, plugin_names = [], Setup.installed()
    for table, settings in setup.settings.items():
        for path, value in _masked_values(settings, plugin_names):
            if not table and path[0] == "upstreams":
                continue  # Each upstream is listed through its own tables.
            for source, share in _shares(settings, path, value):
                name = _dotted_name(table, path)
                found.append({"name": name, "value": share, "source": source.kind, "from": _where(table, source)})
    return found
