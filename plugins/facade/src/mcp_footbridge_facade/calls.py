"""A step's call, with all its pages, and what a failure says of the state that it left."""

import re
from typing import Any, Literal

from mcp_footbridge import BridgeError, Call, Json, Layer, Refusal

from .results import HTTP, http_of, joined, value_of, words_of

Effect = Literal["refused", "failed", "crashed", "unknown"]
_SERVER_ERROR, _INTERNAL_ERROR = -32000, -32603
_TIMEOUTS = (-32001, 408)  # of the TypeScript and Python SDKs, in a gateway
_LOST = re.compile(r"timed? ?out|connection (closed|reset|lost)", re.IGNORECASE)


class Miss(Exception):
    """A call did not succeed. The message is the tool's own."""

    def __init__(self, words: str, effect: Effect, value: Any = None) -> None:
        super().__init__(words)
        self.effect, self.value = effect, value


class Accepted(Exception):
    """The call failed with a status that the step accepts."""


def _effect(error: BridgeError) -> Effect:
    if isinstance(error, Refusal):
        return "refused"
    lost = error.code in _TIMEOUTS or (error.code in (_SERVER_ERROR, _INTERNAL_ERROR) and _LOST.search(error.message))
    if error.in_doubt or (error.may_have_run and lost):
        return "unknown"
    return "crashed" if error.may_have_run and error.code == _INTERNAL_ERROR else "failed"


async def use(
    layer: Layer, parent: Call, tool: str, arguments: Json, accept: list[int], pages: int | None = None
) -> Any:
    """The value that the tool gives. Raises `Miss` or `Accepted`."""
    values: list[Any] = []
    meta: Json | None = None
    while True:
        try:
            result = await layer.call(tool, arguments, parent=parent, meta=meta)
        except BridgeError as error:
            raise Miss(error.message, _effect(error)) from None
        http = http_of(result)
        if result.get("isError"):
            status = http["status"] if isinstance(http.get("status"), int) else 0
            if status in accept and not values:
                raise Accepted
            effect: Effect = "unknown" if status > 501 else "crashed" if status == 500 else "failed"
            raise Miss(words_of(result), effect, value_of(result))
        values.append(value_of(result))
        if pages is None:
            return values[0]
        if len(values) == pages or not http.get("next"):
            try:
                return joined(values, more=bool(http.get("more")))
            except ValueError as error:
                raise Miss(str(error), "crashed") from None
        meta = {HTTP: {"next": http["next"]}}
