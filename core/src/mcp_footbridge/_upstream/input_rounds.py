"""A modern server's questions: it answers `input_required`, and wants the request again with the answers."""

import asyncio
import uuid
from typing import Any

from .._api.call import HostRequest
from .._layers.shared import SharedState
from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json, object_at, without
from .session import UpstreamRequest

MAX_ROUNDS = 100


async def next_params(shared: SharedState, request: UpstreamRequest, result: Json, number: int) -> Json:
    """Put the questions in `result` to the host, and return the parameters for the next round."""
    if number == MAX_ROUNDS:
        raise UpstreamError(f"The upstream still wanted input after {MAX_ROUNDS} rounds.", "invalid")
    again = without(request.params if isinstance(request.params, dict) else {}, "inputResponses", "requestState")
    if "requestState" in result:
        again["requestState"] = result["requestState"]
    questions = object_at(result, "inputRequests")
    if not questions:
        await asyncio.sleep(min(0.05 * number, 1))  # The server only wants time.
        return again
    asking = [asyncio.ensure_future(_ask(shared, question, request.host_request)) for question in questions.values()]
    try:
        return {**again, "inputResponses": dict(zip(questions, await asyncio.gather(*asking), strict=True))}
    except BridgeError as error:
        failure = BridgeError(f"The upstream's question got no answer: {error}", code=error.code, data=error.data)
        failure.may_have_run = True
        raise failure from None
    finally:
        for task in asking:
            task.cancel()


async def _ask(shared: SharedState, question: Any, host_request: HostRequest | None) -> Json:
    if not (isinstance(question, dict) and isinstance(question.get("method"), str)):
        raise BridgeError("It is malformed.")
    params = question.get("params")
    if object_at(question, "params").get("mode") == "url":
        params = {"elicitationId": uuid.uuid4().hex, **question["params"]}  # legacy hosts insist on one
    return await shared.host.ask(question["method"], params, host_request)
