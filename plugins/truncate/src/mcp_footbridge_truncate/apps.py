"""Tells which part of a result is for a view of MCP Apps, which the model does not read."""

from typing import Any, Literal

from mcp_footbridge import Json

EXTENSION = "io.modelcontextprotocol/ui"
ViewPart = Literal["structuredContent", "all"]


def host_shows_views(capabilities: Json) -> bool:
    """Tell whether the host has announced MCP Apps. Any other host shows a view's data to the model."""
    return EXTENSION in _object(capabilities.get("extensions"))


def view_part(tool: Json) -> ViewPart | None:
    """Return the part of the tool's results that only a view gets, or None for an ordinary tool."""
    meta = _object(tool.get("_meta"))
    ui = _object(meta.get("ui"))
    visibility = ui.get("visibility")
    if isinstance(visibility, list) and "model" not in visibility:
        return "all"
    return "structuredContent" if ui.get("resourceUri") or meta.get("ui/resourceUri") else None


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
