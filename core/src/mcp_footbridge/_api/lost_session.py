"""Recognises the words with which servers say that they no longer know a session."""

import re
from typing import Literal

from .._protocol.errors import UpstreamError

Wording = Literal["stock", "plain", "loose"]

# Each has a pattern, and the number of characters in which it is sought. A pattern is compiled at its first use.
_WORDINGS: dict[Wording, tuple[str, int]] = {
    "stock": (
        r"(^|[:\"]\s*)(Session not found|Unknown Mcp-Session-Id|No valid session ID provided|Server not initialized)",
        500,
    ),
    "plain": (r"(?i)session (id )?not found|(unknown|no valid) (mcp.)?session", 500),
    "loose": (
        r"(?i)session\W.{0,60}?(not found|expired|invalid|unknown|terminated|does not exist)"
        r"|(unknown|invalid|expired|no valid|no such|no active|could not find) (mcp.)?session"
        r"|server not initiali[sz]ed",
        4000,
    ),
}


def says_session_lost(error: UpstreamError, wording: Wording) -> bool:
    """Tell whether an error's body says that the session is gone, in the wording that you accept.

    - `stock`: the very phrase of a well-known SDK, which is sent before any tool runs.
    - `plain`: words for an unknown session, but not for an expired one, which may mean a sign-in.
    - `loose`: any words that may mean it. They can also come from a tool, or concern a credential.
    """
    pattern, length = _WORDINGS[wording]
    return re.search(pattern, error.body[:length]) is not None
