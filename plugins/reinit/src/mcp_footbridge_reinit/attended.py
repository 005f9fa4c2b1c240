"""Shortens and announces the waiting while a person runs a command, who would rather hear of a failure than wait."""

import sys

from mcp_footbridge import BridgeError, Layer, UpstreamError

HANDSHAKE_SECONDS = 30
"""A remote server's handshake is given up after this long. A local server may still be installing itself."""


class AttendedPolicy:
    """Owns what the person has been told about one upstream, and decides when a command stops waiting for it."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._failures = 0
        self._slow_since: float | None = None
        self._announced_outage = False

    def check(self, error: UpstreamError) -> None:
        """Raise `BridgeError` if the command should give up. Otherwise tell the person, once, why it is waiting.

        The core appends the raised advice to the error's message, and no plugin retries the combined error.
        """
        if error.kind == "slow":
            self._check_slow_handshake(error)
        elif _is_down(error):
            self._check_outage(error)

    def _check_slow_handshake(self, error: UpstreamError) -> None:
        if self._slow_since is None:
            self._slow_since = error.began
            self._print("Waiting for the upstream to answer the handshake.")
        elif error.began - self._slow_since > HANDSHAKE_SECONDS and not self._layer.is_local():
            raise BridgeError(f"That makes {HANDSHAKE_SECONDS} s.").advise("Check the URL, and the server's log.")

    def _check_outage(self, error: UpstreamError) -> None:
        if error.method == "initialize":
            if error.status == 429:
                raise BridgeError("").advise("Try again later.")
            raise BridgeError("").advise("Check the address, and that the server is running.")
        self._failures += 1
        # A single failure is usually over before anyone notices, unless the server asks for a pause.
        is_noticeable = self._failures > 1 or "retry-after" in error.headers
        if is_noticeable and not self._announced_outage:
            self._announced_outage = True
            self._print(f"Waiting for the upstream to come back. {error}")

    def _print(self, notice: str) -> None:
        """Write to stderr, which the core masks. `check` would report a logged warning as a finding."""
        from mcp_footbridge.commands import printable  # Only commands need that module.

        prefix = f"mcp-footbridge ({self._layer.upstream})" if self._layer.upstream else "mcp-footbridge"
        print(printable(f"{prefix}: {notice}"), file=sys.stderr)


def _is_down(error: UpstreamError) -> bool:
    """Return whether the server itself failed. A closed session is no such failure, since it is renewed at once."""
    if error.kind == "closed":
        return False
    return error.unavailable or error.kind in ("broken", "timeout")
