"""Translates between the protocol's two eras, with plain functions over messages.

The legacy era (2024-11-05 to 2025-11-25) has a handshake and sessions. The modern era (2026-07-28) has neither. Inside
the bridge every message has the legacy form, and each edge translates for a modern peer.
"""

from dataclasses import dataclass, field
from typing import Any

from .._version import VERSION
from .exact_json import write_json
from .messages import Json, object_at, without

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
BRIDGE_INFO = {"name": "mcp-footbridge", "version": VERSION}

_META = "io.modelcontextprotocol/"
PROTOCOL_VERSION = _META + "protocolVersion"
CAPABILITIES = _META + "clientCapabilities"
CLIENT_INFO = _META + "clientInfo"
SERVER_INFO = _META + "serverInfo"
LOG_LEVEL = _META + "logLevel"
SUBSCRIPTION = _META + "subscriptionId"
TASKS = _META + "tasks"
SKILLS = _META + "skills"
KNOWN_EXTENSIONS = frozenset({TASKS, SKILLS, _META + "ui"})

HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
LISTS = ("tools", "prompts", "resources")
ROUND_TRIP_METHODS = ("tools/call", "prompts/get", "resources/read")
QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
"""This maps each request that a modern server may make to the capability that the host needs for it."""
_WITHOUT_ARGUMENTS = ("initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen")
LIST_KEYS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
SKILL_METHODS = ("skills/list", "skills/get", "resources/directory/read")
_CACHEABLE = (*LIST_KEYS, *SKILL_METHODS, "resources/read", "server/discover")


def initialize_params(capabilities: Json, info: Json | None = None) -> Json:
    return {"protocolVersion": LEGACY[0], "capabilities": capabilities, "clientInfo": info or BRIDGE_INFO}


@dataclass(frozen=True, eq=False, repr=False)
class ClientHello:
    """Holds how the host introduced itself, in the form of the parameters of `initialize`."""

    params: Json = field(default_factory=lambda: initialize_params({}))
    modern: bool = False

    @property
    def capabilities(self) -> Json:
        return object_at(self.params, "capabilities")

    @property
    def legacy_version(self) -> str:
        """Return the version to agree on when no legacy server decides it."""
        asked = self.params.get("protocolVersion")
        return asked if asked in LEGACY else LEGACY[0]


def without_tasks(capabilities: Json) -> Json:
    """The two eras' tasks have little in common, so none are offered across them."""
    kept = without(capabilities, "tasks")
    if TASKS in object_at(kept, "extensions"):
        kept["extensions"] = without(kept["extensions"], TASKS)
    return kept


def with_meta(message: Any, meta: Json) -> Json:
    return {**(message if isinstance(message, dict) else {}), "_meta": {**object_at(message, "_meta"), **meta}}


def without_meta(message: Json, *keys: str) -> Json:
    meta = without(object_at(message, "_meta"), *keys)
    return {**message, "_meta": meta} if meta else without(message, "_meta")


def greeting_of(discovery: Json, hello: ClientHello) -> Json:
    """Convert the result of `server/discover` to a greeting, which is the result of `initialize`."""
    capabilities = object_at(discovery, "capabilities")
    return {
        **without(without_meta(discovery, SERVER_INFO), "resultType", "supportedVersions", "ttlMs", "cacheScope"),
        "protocolVersion": MODERN if hello.modern else hello.legacy_version,
        "capabilities": capabilities if hello.modern else without_tasks(capabilities),
        "serverInfo": object_at(object_at(discovery, "_meta"), SERVER_INFO) or BRIDGE_INFO,
    }


def discovery_of(greeting: Json) -> Json:
    capabilities = object_at(greeting, "capabilities")
    return {
        **without(greeting, "protocolVersion", "serverInfo"),
        "supportedVersions": [MODERN],
        "capabilities": capabilities if greeting["protocolVersion"] == MODERN else without_tasks(capabilities),
    }


def stand_in_greeting(hello: ClientHello, stored: Json | None) -> Json:
    """Greet for a server that has not answered yet. Unless its greeting is stored, every list is announced."""
    greeting = stored or {"capabilities": {name: {} for name in LISTS}, "serverInfo": BRIDGE_INFO}
    was_modern = greeting.get("protocolVersion") == MODERN
    if was_modern and not hello.modern:
        greeting = {**greeting, "capabilities": without_tasks(greeting["capabilities"])}
    version = MODERN if was_modern and hello.modern else hello.legacy_version
    return {**with_list_changes(greeting, *LISTS), "protocolVersion": version}


def with_list_changes(greeting: Json, *lists: str) -> Json:
    """Announce that these lists may change, where they are offered. Some hosts listen only if they were told so."""
    offered = object_at(greeting, "capabilities")
    changing = {name: {**object_at(offered, name), "listChanged": True} for name in lists if name in offered}
    return {**greeting, "capabilities": {**offered, **changing}}


def result_for_modern_host(method: str, result: Json, server: Json) -> Json:
    hints = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE else {}
    # Plugins shape the tool list for this user alone, whatever the server says of its own.
    shaped = {**result, **hints} if method == "tools/list" else {**hints, **result}
    return {"resultType": "complete", **(with_meta(shaped, {SERVER_INFO: server}) if server else shaped)}


def result_for_legacy_host(method: str, result: Json) -> Json:
    """Legacy clients reject structured content, and a schema for it, that is anything but an object."""
    result = without(result, "ttlMs", "cacheScope")
    if method == "tools/list" and isinstance(result.get("tools"), list):
        result["tools"] = [_tool_for_legacy_host(tool) for tool in result["tools"]]
    elif method == "tools/call" and not isinstance(result.get("structuredContent", {}), dict):
        as_text = {"type": "text", "text": write_json(result.pop("structuredContent"))}
        result["content"] = result.get("content") or [as_text]
    return result


def _tool_for_legacy_host(tool: Any) -> Any:
    accepted = not isinstance(tool, dict) or object_at(tool, "outputSchema").get("type") == "object"
    return tool if accepted else without(tool, "outputSchema")


def is_as_severe(level: Any, least: str | None) -> bool:
    return least is not None and level in LEVELS and LEVELS.index(level) >= LEVELS.index(least)


def takes_no_arguments(method: str) -> bool:
    """Tell whether a request certainly carries nothing that a model or a person has written."""
    return method in LIST_KEYS or method in _WITHOUT_ARGUMENTS
