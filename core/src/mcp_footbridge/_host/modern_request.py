"""Keeps a modern host's request alive over several rounds.

The host answers a question by sending the whole request again. The running request is suspended meanwhile, and then
resumed: entering the layers a second time would run an action's earlier writes twice.
"""

import asyncio
import itertools
import secrets
from typing import Any

from .._api.call import HostRequest
from .._protocol import eras
from .._protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, BridgeError
from .._protocol.messages import Json, object_at

SUSPENDED_SECONDS = 15 * 60


class ModernRequest(HostRequest):
    """Owns one request's task, and the questions that it has put to the host."""

    task: asyncio.Task[Json]

    def __init__(self, method: str, params: Json, meta: Json, unknown_members: Json) -> None:
        super().__init__(unknown_members=unknown_members)
        self.method, self.identity = method, _identity(method, params)
        self.suspended = False
        self._questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._keys = itertools.count(1)
        self._changed = asyncio.Event()
        self.start_round(meta, {})

    def start_round(self, meta: Json, answers: Json) -> None:
        self.capabilities, self.log_level = meta[eras.CAPABILITIES], meta.get(eras.LOG_LEVEL)
        self.progress_token = meta.get("progressToken")
        for key, (_, future) in self._questions.items():
            if isinstance(answers.get(key), dict) and not future.done():
                future.set_result(answers[key])

    @property
    def can_ask(self) -> bool:
        return self.method in eras.ROUND_TRIP_METHODS and not self.task.done()

    async def ask(self, method: str, params: Any) -> Json:
        if method not in eras.QUESTIONS or not self.can_ask:
            raise BridgeError(f"The host cannot be asked for {method} here.", code=METHOD_NOT_FOUND)
        needed = eras.QUESTIONS[method]
        if needed not in self.capabilities:
            data: Json = {"requiredCapabilities": {needed: {}}}
            raise BridgeError(f"The host has no {needed}.", code=eras.MISSING_CAPABILITY, data=data)
        question = {"method": method} if params is None else {"method": method, "params": params}
        key, future = f"q{next(self._keys)}", asyncio.get_running_loop().create_future()
        self._questions[key] = question, future
        self._changed.set()
        try:
            return dict(await future)
        finally:
            del self._questions[key]

    def set_task(self, task: asyncio.Task[Json]) -> None:
        self.task = task
        task.add_done_callback(self._fail_questions)

    def _fail_questions(self, task: asyncio.Task[Json]) -> None:
        self._changed.set()
        for _, future in self._questions.values():  # These come from work that outlives a cancelled request.
            if not future.done():
                future.set_exception(BridgeError("The host has given the request up."))

    async def wait_for_questions(self) -> Json:
        """Return the open questions as soon as there are any, or none once the request has ended."""
        while not self.task.done():
            waiting = {key: asked for key, (asked, future) in self._questions.items() if not future.done()}
            if waiting:
                return waiting
            self._changed.clear()
            await self._changed.wait()
        return {}


def _identity(method: str, params: Json) -> tuple[Any, ...]:
    return method, params.get("name"), params.get("uri"), params.get("arguments") or {}


class SuspendedRequests:
    """Keeps each suspended request under a random `requestState`, which works once and expires."""

    def __init__(self) -> None:
        self._requests: dict[str, tuple[ModernRequest, asyncio.TimerHandle]] = {}

    def suspend(self, request: ModernRequest) -> str:
        state, request.suspended = secrets.token_urlsafe(24), True
        self._requests[state] = request, asyncio.get_running_loop().call_later(SUSPENDED_SECONDS, self._expire, state)
        return state

    def _expire(self, state: str) -> None:
        self._requests.pop(state)[0].task.cancel("The host did not answer.")

    def resume(self, method: str, params: Json, meta: Json) -> ModernRequest:
        state = str(params.get("requestState"))
        if state not in self._requests or self._requests[state][0].identity != _identity(method, params):
            raise BridgeError(
                "The requestState is unknown, used, expired or another request's. Nothing was sent now, but the "
                "first attempt may have run in part: check before you start again.",
                code=INVALID_PARAMS,
            )
        request, timer = self._requests.pop(state)
        timer.cancel()
        request.suspended = False
        request.start_round(meta, object_at(params, "inputResponses"))
        return request
