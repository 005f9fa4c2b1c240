"""The names that `mcp_footbridge` exports."""

from pydantic import Field

from .._protocol.errors import BridgeError, Refusal, SettingsError, UpstreamError
from .._protocol.exact_json import Number, read_json, read_toml, write_json
from .._protocol.messages import Json
from .._support.atomic import open_private, replace_file, retry_while_in_use
from .._support.credential_search import replace_credentials
from .._support.credentials import is_credential_name, is_secret, looks_like_key
from .._support.threads import raise_if_cancelled, run_in_thread
from .._support.toml_writer import write_toml
from .apps import is_for_model, shows_views
from .call import Call, CallRecord, Event
from .catalogue import is_read_only, matches, unmatched
from .health import Health
from .hookspecs import hook
from .launch import find_program
from .lost_session import says_session_lost
from .names import NameTable, ToolNames, join_name, legal_name, short_name, split_name
from .outline import ActionOutline, Outline
from .plugin import Address, Command, Layer, Offer, Plugin, Snapshot, Web
from .references import REFERENCE, MissingVariable, expand_references, reject_reference
from .results import (
    block_text,
    note_block,
    result_blocks,
    result_data,
    result_error,
    result_http,
    result_text,
    result_value,
)
from .schema import Schema, resolve_ref, subschemas
from .setting_value import SettingValue
from .settings import Settings, Source
from .suggestions import did_you_mean
from .variables import Variables, current_variables, default_settings_path, default_variables_path, read_variables

__all__ = [
    "REFERENCE",
    "ActionOutline",
    "Address",
    "BridgeError",
    "Call",
    "CallRecord",
    "Command",
    "Event",
    "Field",
    "Health",
    "Json",
    "Layer",
    "MissingVariable",
    "NameTable",
    "Number",
    "Offer",
    "Outline",
    "Plugin",
    "Refusal",
    "Schema",
    "SettingValue",
    "Settings",
    "SettingsError",
    "Snapshot",
    "Source",
    "ToolNames",
    "UpstreamError",
    "Variables",
    "Web",
    "block_text",
    "current_variables",
    "default_settings_path",
    "default_variables_path",
    "did_you_mean",
    "expand_references",
    "find_program",
    "hook",
    "is_credential_name",
    "is_for_model",
    "is_read_only",
    "is_secret",
    "join_name",
    "legal_name",
    "looks_like_key",
    "matches",
    "note_block",
    "open_private",
    "raise_if_cancelled",
    "read_json",
    "read_toml",
    "read_variables",
    "reject_reference",
    "replace_credentials",
    "replace_file",
    "resolve_ref",
    "result_blocks",
    "result_data",
    "result_error",
    "result_http",
    "result_text",
    "result_value",
    "retry_while_in_use",
    "run_in_thread",
    "says_session_lost",
    "short_name",
    "shows_views",
    "split_name",
    "subschemas",
    "unmatched",
    "write_json",
    "write_toml",
]
