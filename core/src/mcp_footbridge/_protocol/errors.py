"""What can go wrong, as plugins see and raise it."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Protocol, Self

from .messages import Json

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
_TIMEOUTS = (-32001, 408)  # A gateway built on the TypeScript or the Python SDK reports a time-out with these codes.
_LOST = r"(?i)timed? ?out|connection (closed|reset|lost)"

Kind = Literal["unreachable", "slow", "closed", "broken", "timeout", "rejected", "answered", "invalid"]


class SettingsError(Exception):
    """Stops the start. The message names the setting and the remedy, and never quotes a secret."""


class BridgeError(Exception):
    """Fails one request, with a JSON-RPC error."""

    _earlier_doubt = False

    def __init__(self, message: str, *, code: int = INTERNAL_ERROR, data: Any = None) -> None:
        super().__init__(message)
        self.message, self.code, self.data = message, code, data
        self.may_have_run = False
        """It is false only where it is certain that the request did not run."""
        self.has_advice = False
        """Whether the message says what to do."""
        self.advice: tuple[str, ...] = ()
        """The sentences that `advise` has appended."""

    def __str__(self) -> str:
        return self.message

    @property
    def in_doubt(self) -> bool:
        """Whether the request may have run, and no word has come on how it went."""
        return self.may_have_run

    def advise(self, advice: str) -> Self:
        """Append a sentence that says what to do."""
        self.message, self.has_advice = f"{self.message} {advice}".strip(), True
        self.advice += (advice,)
        return self

    def to_json(self) -> Json:
        """Return the JSON-RPC error object."""
        return {"code": self.code, "message": self.message, **({} if self.data is None else {"data": self.data})}


class Refusal(BridgeError):
    """Turns a call down before it runs. The model reads the message as the tool's error."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code=INVALID_PARAMS)
        self._is_tool_error = True

    @staticmethod
    def unknown_tool(name: str) -> "Refusal":
        """Return the refusal of a tool that is hidden or does not exist. It does not tell which."""
        refusal = Refusal(f"Unknown tool: {name[:200]!r}. Only the listed tools can be called.")
        refusal._is_tool_error = False  # The protocol wants a JSON-RPC error for this.
        return refusal


class ToolChanged(Refusal):
    """The tool is no longer the one that the policies judged, so the call is not sent until it is judged again."""

    is_final = False


class StateLost(Refusal):
    """The server has been restarted, and the model does not yet know that its state is gone."""


class PluginFailure(BridgeError):
    """A hook raised what it should not, or returned what it may not."""


class Attempt(Protocol):
    """The request behind an `UpstreamError`, whose methods of the same names say what these do."""

    method: str
    params: Any

    async def retry(self, arguments: Json | None) -> Json: ...

    async def ping(self) -> "UpstreamError | None": ...

    def drop_session(self) -> None: ...

    def stand_in(self, retry_seconds: float | None) -> Json | None: ...


class UpstreamError(BridgeError):
    """A request to an upstream failed. Secrets are masked in every attribute. `kind` says how it failed:

    - `unreachable`: no connection was made.
    - `slow`: the handshake with the upstream is still under way. Unless a hook steps in, the core goes on waiting.
    - `closed`: the session is known to be over, so nothing was sent.
    - `broken`: the connection broke after sending.
    - `timeout`: the upstream gave no sign of life.
    - `rejected`: it answered with an HTTP error status, or with an error for no request in particular.
    - `answered`: it answered this very request with a JSON-RPC error, which the host gets unchanged.
    - `invalid`: its answer, its certificate or its address is unusable.
    """

    _attempt: Attempt

    def __init__(
        self,
        message: str,
        kind: Kind,
        *,
        may_have_run: bool = True,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        body: str = "",
        rpc: Json | None = None,
        tool_meta: Json | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.may_have_run = may_have_run
        self.status = status
        """The HTTP status, if one came."""
        self.headers = headers or {}
        """The HTTP headers, by lower-case name."""
        self.body = body
        self.rpc = rpc
        """The JSON-RPC error object in the body, if there is one."""
        self.tool_meta = tool_meta
        """If set, a call that no hook rescues ends as a tool's error, with this as its `_meta`."""
        self.began = 0.0
        """When the attempt began, or the handshake that it joined, by `time.perf_counter`.

        On Windows, `time.monotonic` is too coarse to tell which of two events came first.
        """
        self.untrusted_certificate = False
        self.token_url: str | None = None
        """On a REST API's 401 or 403, the token endpoint that its document names, if that has the API's origin."""
        self.in_session = False
        """Whether the request bore a session's id."""
        self.in_handshake = False
        """Whether the handshake failed that the request waited for."""
        if rpc is not None:
            self.code, self.data = rpc["code"], rpc.get("data")

    def __copy__(self) -> "UpstreamError":
        copy = UpstreamError(self.message, self.kind)
        vars(copy).update(vars(self))
        return copy

    def to_json(self) -> Json:
        return {**(self.rpc or {}), **super().to_json()}

    @property
    def in_doubt(self) -> bool:
        if not self.may_have_run:
            return False
        return self.kind != "answered" or self._earlier_doubt or self._gateway_got_no_answer()

    def _gateway_got_no_answer(self) -> bool:
        """Tell whether the upstream reports that a server behind it timed out or was disconnected."""
        said = self.rpc["message"] if self.rpc else ""
        return self.code in _TIMEOUTS or (self.code in (-32000, INTERNAL_ERROR) and bool(re.search(_LOST, said)))

    @property
    def unavailable(self) -> bool:
        """Whether the upstream is not there for now: it has no connection or session, or it or its gateway says so."""
        return self.kind in ("unreachable", "closed") or self.status in (429, 502, 503, 504)

    @property
    def method(self) -> str:
        """The method of the request that failed."""
        return self._attempt.method

    _tool: str | None = None

    @property
    def tool(self) -> str | None:
        """The tool's name, if the request was a call."""
        return self._tool or (str(self._attempt.params["name"]) if self.method == "tools/call" else None)

    @tool.setter
    def tool(self, name: str | None) -> None:
        """A plugin that renames tools sets it, so that the plugins above get the name that they know."""
        self._tool = name

    async def retry(self, *, arguments: Json | None = None) -> Json:
        """Send the request again, through the layers beneath. Returns its result, or raises the new error.

        The core does not judge whether that is safe: look at `may_have_run` first. `arguments` has new values for
        some of a call's arguments, such as a renewed credential. No layer checks them.
        """
        return await self._attempt.retry(arguments)

    async def ping(self) -> "UpstreamError | None":
        """Ping the session that the request was sent in. Returns the ping's error, or None if it was answered."""
        return await self._attempt.ping()

    def drop_session(self) -> None:
        """Give that session up. The next request opens a new one, with the host's state restored.

        However many requests drop the same session, one handshake follows.
        """
        self._attempt.drop_session()

    def stand_in(self, *, retry_seconds: float | None = None) -> Json | None:
        """Return a greeting for the host in the upstream's place, or None unless the host's handshake is what failed.

        The upstream's lists are then empty until a `retry` or a call succeeds, which sends `list_changed`. From then
        on, a `retry` passes the hooks of all other plugins, also those above. With `retry_seconds`, the core itself
        tries the upstream again at that interval.
        """
        return self._attempt.stand_in(retry_seconds)
