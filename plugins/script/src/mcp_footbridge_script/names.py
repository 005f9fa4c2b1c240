"""Works out which tools a script may name, and what the names that the model has read stand for."""

import re
from collections.abc import Collection, Mapping

from mcp_footbridge import Json, Layer, is_for_model, legal_name, subschemas

_DIGEST = re.compile(r"_[0-9a-f]{8}\Z")


def tools_for_model(tools: Mapping[str, Json]) -> dict[str, Json]:
    """Leave out the tools that only a view of MCP Apps may call. A host cannot keep those from a script."""
    return {name: tool for name, tool in tools.items() if is_for_model(tool)}


async def with_original_names(layer: Layer, name: str, arguments: Json) -> tuple[str, Json]:
    """Take back the names that `compat` gave a tool and its arguments, as a script's calls start beneath it."""
    if not any(map(_DIGEST.search, [name, *arguments])):
        return name, arguments
    tools = tools_for_model(await layer.tools())
    name = _original(name, tools)
    schema = tools.get(name, {}).get("inputSchema")
    tables = [part.get("properties") for part in subschemas(schema, schema)] if isinstance(schema, dict) else []
    declared = [key for table in tables if isinstance(table, dict) for key in table]
    return name, {_original(key, declared): value for key, value in arguments.items()}


def _original(given: str, known: Collection[str]) -> str:
    """A name that was too long, or had a character that models' APIs reject, ends in a digest of the original."""
    if given in known or not _DIGEST.search(given):
        return given
    return next((name for name in known if legal_name(name) == given), given)
