"""Classifies an upstream's errors by whether the request may be sent again. Nothing here sends anything."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from mcp_footbridge import UpstreamError, says_session_lost

_TOKEN_WORDS = r"(?i)token|jwt"
_READ_METHODS = {
    "completion/complete",
    "logging/setLevel",
    "ping",
    "prompts/get",
    "prompts/list",
    "resources/directory/read",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "skills/get",
    "skills/list",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tools/list",
}
_METHOD_NOT_FOUND = -32601


class Decision(Enum):
    """What an error says about sending its request again."""

    NEVER = auto()
    """The error stands."""
    DID_NOT_RUN = auto()
    """The request did not run, so it can be sent again."""
    IF_SAFE = auto()
    """The request may have run, so it can be sent again only if running it twice does no harm."""
    SESSION_LOST = auto()
    """The server no longer knows the session, so the request can be sent in a new one."""
    CHECK_WITH_PING = auto()
    """The session is lost if a ping fails in the same way."""


def classify(error: UpstreamError) -> Decision:
    """Return what the error alone says about sending its request again."""
    status = error.status or 0
    if error.kind in ("unreachable", "slow") or status == 429:
        return Decision.DID_NOT_RUN
    if error.in_handshake:
        lost_at_once = error.in_session and (status == 404 or says_session_lost(error, "loose"))
        is_temporary = is_outage(error) or lost_at_once or error.kind == "timeout"
        return Decision.DID_NOT_RUN if is_temporary else Decision.NEVER
    if error.kind == "closed":
        return Decision.SESSION_LOST
    if 400 <= status < 500:
        return _classify_client_error(error)
    if error.kind in ("answered", "rejected") and says_session_lost(error, "loose"):
        return Decision.CHECK_WITH_PING  # The same words can come from a tool that did run.
    return Decision.IF_SAFE if is_outage(error) else Decision.NEVER


def _classify_client_error(error: UpstreamError) -> Decision:
    if error.kind == "answered":  # The server read this very request, so the message may be the tool's own.
        return Decision.NEVER if error.code == _METHOD_NOT_FOUND else Decision.CHECK_WITH_PING
    # A challenge is about the credential, even if the server calls that a session. Only a 401 that says
    # "not found" may be about the MCP session.
    says_not_found = error.status == 401 and "not found" in error.body.lower()
    if "www-authenticate" in error.headers and not says_not_found:
        return Decision.NEVER
    if error.status in (401, 403) and re.search(_TOKEN_WORDS, error.body[:500]) and "session" not in error.body.lower():
        return Decision.NEVER
    known = error.status in (400, 401) and says_session_lost(error, "stock")
    if known or (error.in_session and error.status == 404):
        return Decision.SESSION_LOST
    return Decision.CHECK_WITH_PING


def ping_fails_alike(error: UpstreamError, ping: UpstreamError | None) -> bool:
    """Return whether a ping failed as the request did, which shows that the session is at fault."""
    if ping is None or (ping.status, ping.code) != (error.status, error.code):
        return False
    return 400 <= (ping.status or 0) < 500 or says_session_lost(ping, "loose")


def is_outage(error: UpstreamError) -> bool:
    """Return whether the server or the connection failed, whatever the request was."""
    return error.unavailable or error.kind == "broken"


def is_read(method: str) -> bool:
    """Return whether a request with this method can run twice without harm."""
    return method in _READ_METHODS


def retry_after(error: UpstreamError) -> float:
    """Return the seconds that the Retry-After header asks to wait, or 0 if it has no usable value."""
    value = error.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        when = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return 0
    return (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
