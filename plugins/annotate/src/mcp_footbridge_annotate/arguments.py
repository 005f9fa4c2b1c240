"""Finds and removes the top-level arguments in a tool's input schema, which may be composed of several parts."""

from collections.abc import Iterable

from mcp_footbridge import Json, subschemas


def _property_tables(tool: Json) -> list[Json]:
    schema = tool.get("inputSchema")
    return [part["properties"] for part in subschemas(schema, schema) if isinstance(part.get("properties"), dict)]


def declared(tool: Json) -> set[str]:
    return {name for table in _property_tables(tool) for name in table}


def is_required(tool: Json, name: str) -> bool:
    """Tell whether every call needs the argument. One that only an alternative requires can be done without."""
    schema = tool.get("inputSchema")
    lists = [part.get("required") for part in subschemas(schema, schema, ["allOf"])]
    return any(isinstance(required, list) and name in required for required in lists)


def remove(tool: Json, name: str) -> None:
    for table in _property_tables(tool):
        table.pop(name, None)


def hidden_among(given: Iterable[str], hidden: list[str], tool: Json) -> list[str]:
    """Return the given arguments that are hidden, or that a server which ignores case would take for hidden ones."""
    folded = {name.casefold() for name in hidden}
    return [name for name in given if name in hidden or (name.casefold() in folded and name not in declared(tool))]
