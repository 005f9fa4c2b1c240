"""All that a plugin imports. Modules whose names begin with an underscore are private."""

from pydantic import Field

from ._api.call import Call, CallRecord, Event
from ._api.catalogue import is_read_only, matches, unmatched
from ._api.credentials import is_credential_name, looks_like_key
from ._api.hookspecs import hook
from ._api.plugin import Address, Command, Layer, Plugin, Snapshot, Web
from ._api.results import block_text, result_blocks, result_text, result_value
from ._api.schema import Schema, resolve_ref, subschemas
from ._api.settings import Settings, Source
from ._api.suggestions import did_you_mean
from ._protocol.errors import BridgeError, Refusal, SettingsError, UpstreamError
from ._protocol.messages import Json
from ._support.threads import run_in_thread

__all__ = [
    "Address",
    "BridgeError",
    "Call",
    "CallRecord",
    "Command",
    "Event",
    "Field",
    "Json",
    "Layer",
    "Plugin",
    "Refusal",
    "Schema",
    "Settings",
    "SettingsError",
    "Snapshot",
    "Source",
    "UpstreamError",
    "Web",
    "block_text",
    "did_you_mean",
    "hook",
    "is_credential_name",
    "is_read_only",
    "looks_like_key",
    "matches",
    "resolve_ref",
    "result_blocks",
    "result_text",
    "result_value",
    "run_in_thread",
    "subschemas",
    "unmatched",
]
