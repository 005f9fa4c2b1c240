"""The settings in force as rows, each with its source, and with no secret."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from mcp_footbridge import Json, Settings, Source
from mcp_footbridge.commands import Setup

from .redact import in_setting


def _where(source: Source) -> str:
    return "the command line" if source.kind == "flag" else source.name.partition(" in ")[2] or source.name


def _dotted(table: str, path: list[str]) -> str:
    keys = [key if re.fullmatch(r"[\w-]+", key) else json.dumps(key) for key in path]
    return ".".join([table, *keys] if table else keys)


def _parts(settings: Settings, kinds: Collection[str]) -> Iterator[tuple[list[str], Any]]:
    """A table's entries come one by one, as each may have another source."""
    given = settings.model_dump(mode="json", exclude_unset=True)
    for key, written in (settings.model_dump(mode="json") | given).items():
        private = not type(settings).model_fields[key].repr and key not in kinds  # a kind's own key is an address
        value = in_setting([key], written, lambda *_: "[masked]", private=private)
        if value and isinstance(value, dict):
            yield from (([key, name], item) for name, item in value.items())
        else:
            yield [key], value


def rows(setup: Setup) -> list[Json]:
    found, kinds = [], Setup.installed()
    for table, settings in setup.settings.items():
        for path, value in _parts(settings, kinds):
            if table or path[0] != "upstreams":  # each of which has tables of its own
                source = settings.source(*path)
                found.append(
                    {"name": _dotted(table, path), "value": value, "source": source.kind, "from": _where(source)}
                )
    return found
