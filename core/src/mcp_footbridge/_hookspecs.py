"""The plugin contract. A hook may be `def` or `async def`, may leave arguments out, and returns None for no change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from ._call import Call, Event
    from ._errors import UpstreamError
    from ._json import Json
    from ._plugin import Address
    from ._transports.served import Web

PROJECT = "mcp_footbridge"
UPSTREAM_HOOKS = ("on_address", "on_headers", "on_upstream_error")

hook = pluggy.HookimplMarker(PROJECT)
"""Marks a plugin's method as a hook."""

_spec = pluggy.HookspecMarker(PROJECT)


@_spec
def on_start() -> None:
    """The bridge is about to serve. Raise `SettingsError` to stop it."""


@_spec
def on_stop() -> None:
    """The bridge is about to exit, and the upstream is still open. Be quick: all must be over in two seconds."""


@_spec
def on_list(tools: list[Json]) -> list[Json] | None:
    """The whole catalogue on its way out, as a copy: hide, change or add. What is hidden cannot be called."""


@_spec
def on_call(call: Call) -> Call | Json | None:
    """A call on its way in: return a changed call, or a result to answer it, or raise `Refusal`."""


@_spec
def on_result(call: Call, result: Json) -> Json | None:
    """A result on its way out from the layers beneath, also one that came through a task."""


@_spec
def on_event(event: Event) -> None:
    """A call or step is planned, starts, is sent, is sent again or ends. `Refusal` before the end stops it."""


@_spec
def on_address(address: Address) -> Address | None:
    """Once, at the start, innermost first: return the address with its references filled in."""


@_spec
def on_headers(headers: Mapping[str, str]) -> Mapping[str, str] | None:
    """HTTP headers to add to those from beneath. Asked for on every attempt, and sent to no other origin."""


@_spec
def on_upstream_error(error: UpstreamError) -> Json | None:
    """A request failed. Return `await error.retry()` to send it again, or None to let the error stand."""


@_spec
def on_request(method: str, params: Json, web: Web) -> Json | None:
    """For a kind of upstream: answer `tools/list` or `tools/call` in a server's place. None means no such method."""
