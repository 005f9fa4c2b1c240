"""Reads what hosts and tools declare about MCP Apps, whose views are HTML pages that the host shows."""

from .._protocol.messages import Json, object_at

_EXTENSION = "io.modelcontextprotocol/ui"


def shows_views(capabilities: Json) -> bool:
    """Tell whether a host has declared MCP Apps. Any other host shows a view's data and tools to the model."""
    return _EXTENSION in object_at(capabilities, "extensions")


def visibility(tool: Json) -> list[str]:
    """Return who may call a tool: the model, a view, which is named "app", or both."""
    declared = object_at(object_at(tool, "_meta"), "ui").get("visibility")
    return declared if isinstance(declared, list) else ["model", "app"]


def is_for_model(tool: Json) -> bool:
    """Tell whether the model may call a tool. Hosts keep from it the tools that are only for a view."""
    return "model" in visibility(tool)
