"""A modern server's questions: it answers `input_required`, and wants the request again with the answers."""

from __future__ import annotations

import asyncio
import uuid
from typing import Any

from .._call import Origin
from .._errors import BridgeError, UpstreamError
from .._hub import Hub
from .._json import Json, table, without

MAX_ROUNDS = 100


def needs_input(result: Json) -> bool:
    return result.get("resultType") == "input_required"


async def next_round(hub: Hub, params: Any, result: Json, origin: Origin | None, number: int) -> Json:
    """The parameters to send next."""
    if number == MAX_ROUNDS:
        raise UpstreamError(f"The upstream still wanted input after {MAX_ROUNDS} rounds.", "invalid")
    again = without(params if isinstance(params, dict) else {}, "inputResponses", "requestState")
    if "requestState" in result:
        again["requestState"] = result["requestState"]
    if not (questions := table(result, "inputRequests")):
        await asyncio.sleep(min(0.05 * number, 1))  # it only wants time
        return again
    asking = [asyncio.ensure_future(_ask(hub, question, origin)) for question in questions.values()]
    try:
        return {**again, "inputResponses": dict(zip(questions, await asyncio.gather(*asking), strict=True))}
    except BridgeError as error:
        failure = BridgeError(f"The upstream's question got no answer: {error}", code=error.code, data=error.data)
        failure.may_have_run = True
        raise failure from None
    finally:
        for task in asking:
            task.cancel()


async def _ask(hub: Hub, question: Any, origin: Origin | None) -> Json:
    if not (isinstance(question, dict) and isinstance(question.get("method"), str)):
        raise BridgeError("It is malformed.")
    params = question.get("params")
    if table(question, "params").get("mode") == "url":
        params = {"elicitationId": uuid.uuid4().hex, **question["params"]}  # legacy hosts insist on one
    return await hub.host.ask(question["method"], params, origin)
