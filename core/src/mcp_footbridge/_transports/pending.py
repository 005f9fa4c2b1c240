"""Defines `PendingRequest`, a request that waits for the server's reply."""

import asyncio
import itertools
from collections.abc import Mapping
from typing import Any

from .._api.call import HostRequest
from .._protocol.errors import UpstreamError
from .._protocol.messages import Json, object_at
from .._support.flow import Backpressure
from .clock import Clock

_ids = itertools.count(1)


class PendingRequest:
    """Tracks a request to the server until its reply arrives."""

    def __init__(
        self,
        method: str,
        params: Any,
        host_request: HostRequest | None,
        headers: Mapping[str, str],
        timeout: float,
        backpressure: Backpressure,
    ) -> None:
        self.id, self.method, self.host_request, self.headers = next(_ids), method, host_request, headers
        self.future: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.progress_token = object_at(params, "_meta").get("progressToken")
        self.sent = False
        self.status: int | None = None
        self.is_handshake = method in ("initialize", "server/discover")
        self.backpressure, self.clock = backpressure, Clock(timeout)

    def touch(self) -> None:
        self.clock.silence = 0

    def fail(self, error: BaseException) -> None:
        if not self.future.done():
            self.future.set_exception(error)

    def time_out(self) -> None:
        silence = f"The upstream gave no sign of life for {self.clock.seconds:g} s (the setting request_timeout)."
        self.fail(UpstreamError(silence, "timeout", may_have_run=self.sent))
