"""The definitions of the two tools, which are all that the model learns about scripts."""

from mcp_footbridge import Json

from .settings import ScriptSettings

READ_TOOL, WRITE_TOOL = "run_script", "run_write_script"


def read_definition(name: str, settings: ScriptSettings) -> Json:
    description = (
        "Run Python that calls read-only tools, to filter or join their answers without reading them. "
        '`await call("tool", {...})` gives the whole answer, parsed if it is JSON, or raises RuntimeError. '
        "A number too long for a float is a Decimal. "
        "The last expression is returned. asyncio.gather (no keywords) runs calls at once. "
        "You can import json, re, math, datetime, collections, itertools, functools, csv and statistics. "
        "There is no yield, del, subclass of a built-in, third-party package, file, network or environment. "
        f"Limits: {settings.max_calls} calls, {settings.timeout:g} s."
    )
    return _definition(name, description, {"readOnlyHint": True})


def write_definition(name: str, read_tool: str) -> Json:
    description = (
        f"Like {read_tool}, but it may also call tools that write. "
        "If it fails, nothing is undone, and the error lists the writes that ran: do not repeat those."
    )
    return _definition(name, description, {"readOnlyHint": False, "destructiveHint": True})


def _definition(name: str, description: str, annotations: Json) -> Json:
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
        "annotations": annotations,
        "_meta": {"anthropic/alwaysLoad": True},  # Claude Code would otherwise have to search for the tool first.
    }
