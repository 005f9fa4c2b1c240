"""Calls a step's tool, fetches its further pages, and classifies its failures by the core's record of each call."""

from collections.abc import Collection
from typing import Any

from mcp_footbridge import BridgeError, Call, CallRecord, Json, Layer, Refusal

from .errors import AcceptedStatus, FailureKind, ToolCallError
from .results import HTTP_META_KEY, error_message, http_meta, join_pages, step_value


class ToolCall:
    """The call of one step or one undo, with its further pages. `read_only` is what the tool's annotations say."""

    def __init__(
        self, layer: Layer, parent: Call, tool: str, step: str, *, read_only: bool, undo: bool = False
    ) -> None:
        self._layer, self._parent, self._tool, self._read_only = layer, parent, tool, read_only
        self.record = CallRecord(step=step, undo=undo)
        """The core's record of the latest page's call."""
        self._pages: list[Any] = []
        self._started = False

    @property
    def may_have_run(self) -> bool:
        """Whether the tool may have been reached so far. The core does not track that for a read-only tool."""
        return self.record.effect != "none" or bool(self._pages) or (self._read_only and self._started)

    async def run(self, arguments: Json, accept: Collection[int] = (), pages: int | None = None) -> Any:
        """Return the value that the tool gives, joined from at most `pages` pages.

        Raises `AcceptedStatus` if the first page fails with a status in `accept`, and otherwise `ToolCallError`.
        """
        self._started = True
        http = await self._fetch_page(arguments, None, accept)
        if pages is None:
            return self._pages[0]
        try:
            while len(self._pages) < pages and http.get("next"):
                self.record = CallRecord(step=self.record.step)
                http = await self._fetch_page(arguments, {HTTP_META_KEY: {"next": http["next"]}}, ())
            return join_pages(self._pages, more=bool(http.get("more")))
        except (ToolCallError, ValueError) as error:  # Whatever became of this page, the first one's call has run.
            raise ToolCallError(str(error), "incomplete", getattr(error, "value", None)) from None

    async def _fetch_page(self, arguments: Json, meta: Json | None, accept: Collection[int]) -> Json:
        """Add a page's value to those before it, and return what a REST upstream says of its answer."""
        try:
            result = await self._layer.call(self._tool, arguments, parent=self._parent, meta=meta, record=self.record)
        except BridgeError as error:
            raise ToolCallError(error.message, self._classify_error(error)) from None
        http = http_meta(result)
        if result.get("isError"):
            status = http["status"] if isinstance(http.get("status"), int) else 0
            kind = self._classify_status(status)
            if status in accept:
                raise AcceptedStatus(in_doubt=kind != "failed")
            raise ToolCallError(error_message(result), kind, step_value(result))
        self._pages.append(step_value(result))
        return http

    def _classify_error(self, error: BridgeError) -> FailureKind:
        if error.in_doubt:  # A result that a plugin withholds leaves such an error, though the tool has run.
            return "incomplete" if self.record.effect == "ran" else "unknown"
        if self.record.effect == "unknown":  # The upstream has answered, so it is no longer at work on the call.
            return "crashed" if error.may_have_run else "unknown"
        return "refused" if isinstance(error, Refusal) else "failed"

    def _classify_status(self, status: int) -> FailureKind:
        if status == 500 or (status == 501 and self.record.effect == "unknown"):
            return "crashed"
        if self._read_only:
            return "unknown" if status > 501 else "failed"  # A proxy does not know what the server did.
        return "unknown" if self.record.effect == "unknown" else "failed"
