"""When a request may be sent again. Plain functions over errors."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from mcp_footbridge import UpstreamError

_SESSION_WORDS = re.compile(
    r"session\W.{0,60}?(not found|expired|invalid|unknown|terminated|does not exist)"
    r"|(unknown|invalid|expired|no valid|no such|no active|could not find) (mcp.)?session"
    r"|server not initiali[sz]ed",
    re.IGNORECASE,
)
_KNOWN_PHRASES = re.compile(
    r"(^|[:\"]\s*)(Session not found|Unknown Mcp-Session-Id|No valid session ID provided|Server not initialized)"
)
_TOKEN_WORDS = re.compile(r"token|jwt", re.IGNORECASE)
_READS = {
    "completion/complete",
    "logging/setLevel",
    "ping",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tools/list",
}
_METHOD_NOT_FOUND = -32601


class Verdict(Enum):
    NEVER = auto()
    DID_NOT_RUN = auto()
    IF_HARMLESS = auto()
    SESSION_REFUSED = auto()
    ASK_PING = auto()
    """The session is refused if a ping is refused in the same way."""


def judge(error: UpstreamError) -> Verdict:
    status = error.status or 0
    if error.kind in ("unreachable", "slow") or status == 429:
        return Verdict.DID_NOT_RUN
    if error.in_handshake:
        lost_at_once = error.in_session and (status == 404 or _speaks_of_session(error))
        return Verdict.DID_NOT_RUN if is_outage(error) or lost_at_once or error.kind == "timeout" else Verdict.NEVER
    if error.kind == "closed":
        return Verdict.SESSION_REFUSED
    if 400 <= status < 500:
        return _judge_refusal(error)
    if error.kind in ("answered", "rejected") and _speaks_of_session(error):
        return Verdict.ASK_PING  # the same words can come from a tool that did run
    return Verdict.IF_HARMLESS if is_outage(error) else Verdict.NEVER


def _judge_refusal(error: UpstreamError) -> Verdict:
    if error.kind == "answered":  # the server read this very request, so its words may be the tool's
        return Verdict.NEVER if error.code == _METHOD_NOT_FOUND else Verdict.ASK_PING
    if "www-authenticate" in error.headers and not (error.status == 401 and "not found" in error.body.lower()):
        return Verdict.NEVER  # about the credential, even where that is called a session
    if error.status in (401, 403) and _TOKEN_WORDS.search(error.body[:500]) and "session" not in error.body.lower():
        return Verdict.NEVER
    known = error.status in (400, 401) and _KNOWN_PHRASES.search(error.body[:500])
    if known or (error.in_session and error.status == 404):
        return Verdict.SESSION_REFUSED
    return Verdict.ASK_PING


def refused_alike(error: UpstreamError, ping: UpstreamError | None) -> bool:
    if ping is None or (ping.status, ping.code) != (error.status, error.code):
        return False
    return 400 <= (ping.status or 0) < 500 or _speaks_of_session(ping)


def is_outage(error: UpstreamError) -> bool:
    return error.kind in ("broken", "closed") or error.status in (502, 503, 504)


def is_read(method: str) -> bool:
    return method in _READS


def _speaks_of_session(error: UpstreamError) -> bool:
    return _SESSION_WORDS.search(error.body[:4000]) is not None


def retry_after(error: UpstreamError) -> float:
    """The seconds for which the server asked to be left alone."""
    value = error.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        when = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return 0
    return (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
