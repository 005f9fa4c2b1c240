"""Says what the end of a request shows about an upstream's health, without quoting a call or an answer."""

from .._layers.health import HealthNews
from .._protocol.eras import takes_no_arguments
from .._protocol.errors import UpstreamError
from .session import UpstreamRequest

_CAUSES = {
    "closed": "The server had ended the session, or had exited.",
    "broken": "The server exited or hung up during a request.",
    "invalid": "The server's answer was unusable.",
}


class UpstreamHealth:
    """Reports on one upstream."""

    def __init__(self, news: HealthNews, name: str, *, speaks_mcp: bool) -> None:
        self._news, self._name, self._speaks_mcp = news, name, speaks_mcp

    def ended(self, request: UpstreamRequest) -> None:
        """Report on a request that has a result, which an error hook may have given in the server's place."""
        if not request.answered and request.last_error:
            self._report_failure(request, request.last_error)
        elif request.call:
            self._news.tell("answered", self._name)
        elif request.method == "initialize":
            self._news.tell("reached", self._name)

    def failed(self, request: UpstreamRequest, error: UpstreamError) -> None:
        # A REST API's 404 is as much an answer as a tool's own error is.
        is_answer = error.kind == "answered" and not error.in_handshake and error.status not in (401, 403)
        if is_answer and request.call and not error.unavailable and (error.status or 0) < 500:
            self._news.tell("answered", self._name)
        elif (request.call or not is_answer) and (error.kind != "slow" or request.given_up):
            self._report_failure(request, error)

    def never_started(self, cause: str) -> None:
        """Report that a call has stopped waiting for a local server to start."""
        self._news.tell("failed", self._name, cause)

    def _report_failure(self, request: UpstreamRequest, error: UpstreamError) -> None:
        in_call = request.call is not None and not error.in_handshake
        self._news.tell("failed", self._name, _safe_text(request, error), in_call=in_call, speaks_mcp=self._speaks_mcp)


def _safe_text(request: UpstreamRequest, error: UpstreamError) -> str:
    """Return the whole message only if it cannot quote a call. A server's last words may quote an earlier one."""
    if error.in_handshake or request.method == "initialize" or error.kind in ("unreachable", "timeout"):
        return error.message
    if takes_no_arguments(request.method) and error.kind not in ("broken", "closed"):
        return error.message
    cause = f"The server answered HTTP {error.status}." if (error.status or 0) >= 300 else _CAUSES.get(error.kind)
    remedy = error.advice or ["Its own words are not kept, as they may quote a call. To see them, repeat the call."]
    return " ".join([cause or "The server refused a request.", *remedy])
