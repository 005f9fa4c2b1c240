"""Calls a step's tool, fetches its further pages, and classifies its failures."""

import re
from typing import Any

from mcp_footbridge import BridgeError, Call, Json, Layer, Refusal

from .errors import AcceptedStatus, FailureKind, ToolCallError
from .results import HTTP_META_KEY, error_message, http_meta, join_pages, step_value

_SERVER_ERROR, _INTERNAL_ERROR = -32000, -32603
_TIMEOUT_CODES = (-32001, 408)  # A gateway built on the TypeScript or the Python SDK reports a time-out with these.
_LOST_CONNECTION = re.compile(r"timed? ?out|connection (closed|reset|lost)", re.IGNORECASE)


async def call_tool(
    layer: Layer, parent: Call, tool: str, arguments: Json, accept: list[int], pages: int | None = None
) -> Any:
    """Return the value that the tool gives, joined from at most `pages` pages.

    Raises `AcceptedStatus` if the first page fails with a status in `accept`, and `ToolCallError` for other failures.
    """
    values: list[Any] = []
    meta: Json | None = None
    while True:
        try:
            result = await layer.call(tool, arguments, parent=parent, meta=meta)
        except BridgeError as error:
            raise ToolCallError(error.message, _classify_error(error)) from None
        http = http_meta(result)
        if result.get("isError"):
            status = http["status"] if isinstance(http.get("status"), int) else 0
            if status in accept and not values:
                raise AcceptedStatus
            raise ToolCallError(error_message(result), _classify_status(status), step_value(result))
        values.append(step_value(result))
        if pages is None:
            return values[0]
        if len(values) == pages or not http.get("next"):
            try:
                return join_pages(values, more=bool(http.get("more")))
            except ValueError as error:
                raise ToolCallError(str(error), "crashed") from None
        meta = {HTTP_META_KEY: {"next": http["next"]}}


def _classify_error(error: BridgeError) -> FailureKind:
    if isinstance(error, Refusal):
        return "refused"
    if error.in_doubt:
        return "unknown"
    if not error.may_have_run:
        return "failed"
    if _gateway_got_no_answer(error):
        return "unknown"
    return "crashed" if error.code == _INTERNAL_ERROR else "failed"


def _gateway_got_no_answer(error: BridgeError) -> bool:
    """Tell whether the upstream reports that a server behind it timed out or was disconnected."""
    if error.code in _TIMEOUT_CODES:
        return True
    return error.code in (_SERVER_ERROR, _INTERNAL_ERROR) and bool(_LOST_CONNECTION.search(error.message))


def _classify_status(status: int) -> FailureKind:
    if status > 501:  # A proxy sends these when it does not know what the server did.
        return "unknown"
    return "crashed" if status == 500 else "failed"
