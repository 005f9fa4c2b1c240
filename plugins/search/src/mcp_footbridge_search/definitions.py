"""Defines the search's tools, and reads the parts of other tools' definitions that decide how they are offered."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from mcp_footbridge import Json, shows_views, split_name

NAMES = FIND, DESCRIBE, READ, WRITE = "find_tools", "describe_tool", "call_read_tool", "call_write_tool"
ALWAYS_LOAD = "anthropic/alwaysLoad"
"""Without this mark, Claude Code would have to search for the tool first."""
DEFAULT_LIMIT, MAX_LIMIT = 5, 25
MAX_OVERVIEW_CHARS = 300
MAX_TOPICS = 12
_VERBS = {"get", "list", "create", "update", "delete", "add", "remove", "set", "edit", "read", "write", "for", "all"}


def member(value: Any, key: str) -> Json:
    """Return the object under a key, or an empty one. A server may send any shape."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def text_at(value: Json, key: str) -> str:
    found = value.get(key)
    return found if isinstance(found, str) else ""


def needs_the_host(tool: Json, host_capabilities: Json) -> bool:
    """Tell whether the host needs a tool's definition: to show its view, or to run it as the task that it must be."""
    has_view = bool(member(tool, "_meta").keys() & {"ui", "ui/resourceUri"})
    return (has_view and shows_views(host_capabilities)) or member(tool, "execution").get("taskSupport") == "required"


def letters(name: str) -> str:
    """Return what remains of a name without its case and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def search_tools(names: list[str]) -> list[Json]:
    """Return the four tools without signatures, for a catalogue with these names."""
    return [
        *lookup_tools(f"Search for tools, best first. {_overview(names)}"),
        calling_tool(READ, f"Call a tool that {FIND} marks [read].", True, {}),
        calling_tool(WRITE, f"Call a tool that {FIND} marks [write].", False, {}),
    ]


def lookup_tools(find_description: str, *, brief: bool = False) -> list[Json]:
    """Return the tools that search and describe. They are `brief` beside signatures, where they are seldom needed."""
    find = {
        "query": {"type": "string", "description": "What you want to do, in a few words."},
        "upstream": {"type": "string", "description": "Only this system's tools. Leave out the query to browse."},
        "limit": {"type": "integer", "description": f"{DEFAULT_LIMIT} by default, {MAX_LIMIT} at most."},
        "offset": {"type": "integer"},
    }
    if brief:
        find = {key: {"type": schema["type"]} for key, schema in find.items()}
    name = {"name": {"type": "string"}}
    local = {"readOnlyHint": True, "openWorldHint": False}
    return [
        _tool(FIND, find_description, find, local),
        _tool(DESCRIBE, "Get a tool's whole definition, if its signature is not enough.", name, local),
    ]


def calling_tool(name: str, description: str, reads: bool, options: Mapping[str, Json]) -> Json:
    """Return a tool that calls others. Its schema is repeated for each upstream, so it has only the types."""
    types = {"name": "string", "arguments": "object"} | {key: schema.get("type") for key, schema in options.items()}
    fields: Json = {key: {"type": kind} if kind else {} for key, kind in types.items()}
    for key in (key for key, kind in types.items() if kind == "object"):
        fields[key]["additionalProperties"] = True  # Some models' APIs would otherwise allow only an empty object.
    annotations = {"readOnlyHint": True} if reads else {"readOnlyHint": False, "destructiveHint": True}
    return _tool(name, description, fields, annotations)


def _tool(name: str, description: str, fields: Json, annotations: Json) -> Json:
    schema = {"type": "object", "properties": fields, **({"required": ["name"]} if "name" in fields else {})}
    meta = {ALWAYS_LOAD: True}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": annotations, "_meta": meta}


def _overview(names: list[str]) -> str:
    """Say which systems there are. The main upstream has no name, so the common words of its tools stand for it."""
    upstreams = Counter(split_name(name)[0] for name in names)
    parts = [f"{upstream} ({count})" for upstream, count in upstreams.most_common() if upstream]
    sentences = [f"Systems: {some_of(parts)}."] if parts else []
    if upstreams[""]:
        plain = " ".join(name for name in names if not split_name(name)[0])
        words = Counter(word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]{2,}|[A-Z]{3,}(?![a-z])", plain))
        topics = [word for word, _ in words.most_common() if len(word) > 2 and word not in _VERBS][:MAX_TOPICS]
        about = f", about: {some_of(topics)}" if topics else ""
        sentences.append(f"{'Other tools' if parts else 'Tools'}: {upstreams['']}{about}.")
    return " ".join(sentences)


def some_of(parts: Iterable[str]) -> str:
    text = ", ".join(parts)
    return text if len(text) <= MAX_OVERVIEW_CHARS else text[:MAX_OVERVIEW_CHARS].rpartition(", ")[0] + " and more"
