"""Calls a step's tool, and classifies its failures by the core's record of the call."""

import re
from collections.abc import Collection

from mcp_footbridge import (
    BridgeError,
    Call,
    CallRecord,
    Event,
    Json,
    Layer,
    Refusal,
    ToolNames,
    UpstreamError,
    is_read_only,
    result_error,
    result_http,
)

from ..errors import Cause, FailureKind, ToolCallError
from ..templates.number_text import as_arguments
from .results import Reply, step_value

# An MCP server reports the failures of the system behind it as text, in the words of its HTTP client.
_STATUS = r"(?i)(^|http|status|code|error)\W{0,3}"
_CREDENTIAL_WORDS = re.compile(
    rf"{_STATUS}40[137](?a:\b)"
    r"|unauthori[sz]ed|not authori[sz]ed|forbidden|authenticat|credential|(access|permission) denied"
    r"|(invalid|expired|bad|missing|revoked).{0,20}(token|api.?key)|(token|api.?key).{0,20}(invalid|expired|revoked)"
)
_OUTAGE_WORDS = re.compile(
    rf"{_STATUS}(429|50[0234])(?a:\b)"
    r"|(service|temporarily) unavailable|unreachable|bad gateway|internal server error|rate.?limit|timed? ?out"
    r"|connection (refused|reset|closed|error|attempts)|(not|to) connect|fetch failed|ECONN|ENOTFOUND"
)


class RepeatedRecord(CallRecord):
    """The record of a poll or of a page. Neither that call nor any of its own steps may be a write."""

    __slots__ = ()


def refuse_repeated_write(event: Event) -> None:
    """Stop a write that is about to be sent for a poll or a page, as after its tool has changed."""
    call: Call | None = event.call
    while call and not isinstance(call.record, RepeatedRecord):
        call = call.parent
    if call and not is_read_only(event.tool):
        raise Refusal("It turned out to be a write, and a write is never polled or paged. Tell the user.")


class ToolCall:
    """One call of a step or an undo. `tool` is the definition of a tool beneath, or of another plugin's action."""

    def __init__(
        self, layer: Layer, parent: Call, tool: Json, record: CallRecord, *, names: ToolNames | None, is_sibling: bool
    ) -> None:
        self._layer, self._parent, self._name, self._is_sibling = layer, parent, tool["name"], is_sibling
        self._read_only, self._schema = is_read_only(tool), tool.get("inputSchema")
        self._names, self.record = names, record
        self._started = self._answered = False
        self.accepted: FailureKind | None = None
        """How the call failed, if it did so with a status that the step accepts."""

    @property
    def may_have_run(self) -> bool:
        """Whether the tool may have been reached so far. The core does not track that for a read-only tool."""
        is_untracked = self._read_only or self._is_sibling  # A sibling's step is recorded only once it has ended.
        return self.record.effect != "none" or self._answered or (is_untracked and self._started)

    async def run(self, arguments: Json, accept: Collection[int] = (), meta: Json | None = None) -> Reply:
        """Return the tool's reply, which has no value if its status is in `accept`. Raises `ToolCallError`."""
        if self._names:  # The schema knows the arguments by their own keys.
            arguments = self._names.own_arguments(arguments)
        self._started, arguments = True, as_arguments(arguments, self._schema)
        try:
            if self._is_sibling:
                result = await self._layer.call_sibling(self._name, arguments, parent=self._parent, record=self.record)
            else:
                result = await self._layer.call(
                    self._name, arguments, parent=self._parent, meta=meta, record=self.record
                )
        except BridgeError as error:
            raise ToolCallError(error.message, self._classify_error(error), _cause_of_error(error)) from None
        if not result.get("isError"):
            self._answered = True
            return Reply.of(result)
        http = result_http(result)
        status = http["status"] if isinstance(http.get("status"), int) else 0
        kind = self._classify_status(status)
        if status in accept:
            self.accepted = kind
            return Reply(None, http)
        message = result_error(result)
        raise ToolCallError(message, kind, _cause_of_answer(status, message), step_value(result), http)

    @property
    def _may_be_half_done(self) -> bool:
        """Whether this is another plugin's action that has written. Its failure does not mean that nothing changed."""
        return self._is_sibling and self.record.effect == "ran"

    def _classify_error(self, error: BridgeError) -> FailureKind:
        if error.in_doubt:  # A result that a plugin withholds leaves such an error, though the tool has run.
            return "incomplete" if self.record.effect == "ran" else "unknown"
        if self.record.effect == "unknown":  # The upstream has answered, so it is no longer at work on the call.
            return "crashed" if error.may_have_run else "unknown"
        # An action in Python that has raised an exception may have changed what no tool's call shows.
        has_broken_down = self._is_sibling and not isinstance(error, Refusal | UpstreamError)
        if self._may_be_half_done or has_broken_down:
            return "crashed"
        return "refused" if isinstance(error, Refusal) else "failed"

    def _classify_status(self, status: int) -> FailureKind:
        if status == 500 or (status == 501 and self.record.effect == "unknown") or self._may_be_half_done:
            return "crashed"
        if self._read_only:
            return "unknown" if status > 501 else "failed"  # A proxy does not know what the server did.
        return "unknown" if self.record.effect == "unknown" else "failed"


def _cause_of_error(error: BridgeError) -> Cause:
    if not isinstance(error, UpstreamError):
        return "maybe_outage"
    if error.kind == "answered":
        cause = _cause_of_answer(0, error.message)
        return "maybe_outage" if cause == "request" and error.code == -32603 else cause
    if error.kind == "invalid" and error.status not in (401, 403, 407):
        return "maybe_outage"
    return _cause_of_answer(error.status, error.message) if error.status and error.status >= 400 else "outage"


def _cause_of_answer(status: int, message: str) -> Cause:
    if status in (401, 403, 407):
        return "credential"
    if status in (408, 429) or status >= 500:
        return "outage"
    if status:
        return "request"
    if _CREDENTIAL_WORDS.search(message[:2000]):
        return "maybe_credential"
    return "maybe_outage" if _OUTAGE_WORDS.search(message[:2000]) else "request"
