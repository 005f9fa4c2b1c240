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


def rows(setup: Setup) -> list[Json]:
    """Return one row for each setting, with its name, its value and where it came from."""
    found, plugin_names = [], Setup.installed()
    for table, settings in setup.settings.items():
        for path, value in _masked_values(settings, plugin_names):
            if not table and path[0] == "upstreams":
                continue  # Each upstream is listed through its own tables.
            source = settings.source(*path)
            found.append(
                {
                    "name": _dotted_name(table, path),
                    "value": value,
                    "source": source.kind,
                    "from": _where(table, source),
                }
            )
    return found
