"""All that a plugin imports. Modules whose names begin with an underscore are private."""

from pydantic import Field

from ._call import Call, Event
from ._catalogue import is_read_only, matches, unmatched
from ._errors import BridgeError, Refusal, SettingsError, UpstreamError
from ._hookspecs import hook
from ._json import Json
from ._plugin import Address, Command, Layer, Plugin
from ._schema import Schema
from ._settings import Settings, Source
from ._transports.served import Web

__all__ = [
    "Address",
    "BridgeError",
    "Call",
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
    "Source",
    "UpstreamError",
    "Web",
    "hook",
    "is_read_only",
    "matches",
    "unmatched",
]
