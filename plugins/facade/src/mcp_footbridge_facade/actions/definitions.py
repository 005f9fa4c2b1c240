"""Describes an action as the tools that the model sees."""

from mcp_footbridge import Json

from .compiler import TOOL_NAME, Action
from .resolver import Resolver


def definitions(action: Action, resolver: Resolver) -> list[Json]:
    """Return a tool definition for the action, and one for each of its deprecated names."""
    settings = action.settings
    shared = {"inputSchema": action.input.schema, "annotations": _annotations(action, resolver)}
    notice = _deprecation_notice(settings.deprecated.strip()) if settings.deprecated else ""
    description = " ".join(filter(None, [notice, settings.description.strip()]))
    current = {"name": action.name, "description": description, **shared}
    if settings.title:
        current["title"] = settings.title
    renamed = _deprecation_notice(action.name)
    return [current, *({"name": name, "description": renamed, **shared} for name in settings.deprecated_names)]


def _annotations(action: Action, resolver: Resolver) -> Json:
    """Derive the annotations from those of the tools and inner actions that write, unless the settings give them."""
    declared = []
    for target in [step.target for step in action.steps if step.target and resolver.is_write(step)]:
        inner = resolver.action_for(target)
        declared.append(
            _annotations(inner, resolver) if inner else (resolver.tool_for(target) or {}).get("annotations")
        )
    writes = [hints if isinstance(hints, dict) else {} for hints in declared]
    destructive = action.settings.destructive
    if destructive is None:
        destructive = any(hints.get("destructiveHint") is not False for hints in writes)
    idempotent = action.settings.idempotent
    if idempotent is None:
        idempotent = all(hints.get("idempotentHint") is True for hints in writes)
    return {"readOnlyHint": not writes, "destructiveHint": destructive, "idempotentHint": idempotent}


def _deprecation_notice(successor: str) -> str:
    """Return the notice for `successor`, which is either a tool's name or a sentence."""
    return f"Deprecated: use {successor} instead." if TOOL_NAME.fullmatch(successor) else f"Deprecated: {successor}"
