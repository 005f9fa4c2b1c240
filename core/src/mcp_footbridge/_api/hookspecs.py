"""The plugin contract. A hook may be `def` or `async def`, may leave arguments out, and returns None for no change."""

from collections.abc import Mapping
from typing import Literal

import pluggy

from .._protocol.errors import UpstreamError
from .._protocol.messages import Json
from .call import Call, Event
from .health import Health
from .plugin import Address, Offer, Snapshot, Web

PROJECT = "mcp_footbridge"
UPSTREAM_HOOKS = (
    "on_address",
    "on_connect",
    "on_headers",
    "on_upstream_error",
    "on_instructions",
    "on_recall",
    "on_remember",
    "on_identity",
)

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
    """A copy of the catalogue is on its way out. Hide, change or add tools. What is hidden cannot be called."""


@_spec
def on_call(call: Call) -> Call | Json | None:
    """A call is on its way in. Return a changed call, or a result to answer it, or raise `Refusal`.

    If the tool changes while the call waits to be sent, the hook sees the call again, with the same `id`. If the
    call's steps have already written something, it is refused instead.
    """


@_spec
def on_result(call: Call, result: Json) -> Json | None:
    """A result is on its way out from the layers beneath. It may have come through a task."""


@_spec
def on_expose(offer: Offer) -> Literal["show", "linked", "hide"] | None:
    """The host is to get a resource, a prompt or instructions. With "linked", only if a visible tool points to it."""


@_spec
def on_event(event: Event) -> None:
    """A call or step is planned, starts, is sent, is sent again or ends. `Refusal` before the end stops it."""


@_spec
def on_health(health: Health) -> None:
    """An upstream has worked or failed, or there is other news that is safe to store. No request waits for it."""


@_spec
def on_address(address: Address) -> Address | None:
    """The bridge is starting. Return the address with its references filled in. The innermost plugin goes first."""


@_spec
def on_connect(address: Address) -> Address | None:
    """A session is about to be opened. Return the address with new credentials in its `url`, `command` or `env`."""


@_spec
def on_headers(headers: Mapping[str, str]) -> Mapping[str, str] | None:
    """An HTTP request is about to be sent. Return headers to add to those from beneath. No other origin gets them."""


@_spec
def on_upstream_error(error: UpstreamError) -> Json | None:
    """A request failed. Return `await error.retry()` to send it again, or None to let the error stand.

    Raise `BridgeError` to end all retries. Its message is appended to the error, whose `kind` becomes `invalid`.
    """


@_spec
def on_instructions(text: str) -> str | None:
    """The upstream's instructions, live or stored, are on their way out. Return other text, or "" to withhold them."""


@_spec
def on_recall(identity: str, address: Address) -> Snapshot | None:
    """The host's handshake has come. Return what the upstream said before to `identity`, a digest of credentials."""


@_spec
def on_remember(identity: str, method: str, result: Json, address: Address) -> None:
    """The upstream has sent its greeting or a whole list, which no layer has seen yet. Do not change it."""


@_spec
def on_identity() -> str | None:
    """Return a lasting name for what this plugin connects as, which `identity` takes instead of its headers."""


@_spec
def on_request(method: str, params: Json, web: Web) -> Json | None:
    """Answer `tools/list` or `tools/call` in a server's place, as a `serve` plugin. None means no such method."""
