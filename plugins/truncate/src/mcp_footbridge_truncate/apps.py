"""Tells which part of a result is for a view of MCP Apps, which the model does not read."""

from typing import Any, Literal

from mcp_footbridge import Json, is_for_model

ViewPart = Literal["structuredContent", "all"]


def view_part(tool: Json) -> ViewPart | None:
    """Return the part of the tool's results that only a view gets, or None for an ordinary tool."""
    meta = _object(tool.get("_meta"))
    ui = _object(meta.get("ui"))
    if not is_for_model(tool):
        return "all"
    return "structuredContent" if ui.get("resourceUri") or meta.get("ui/resourceUri") else None


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
