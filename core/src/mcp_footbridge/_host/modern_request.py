"""A modern host's request, which may span several rounds.

The host answers a question by sending the whole request again. The running request is parked meanwhile, and then
resumed: entering the layers a second time would run an action's earlier writes twice.
"""

from __future__ import annotations

import asyncio
import itertools
import secrets
from typing import Any

from .._api.call import HostRequest
from .._protocol import eras
from .._protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, BridgeError
from .._protocol.messages import Json, object_at

PARKED_SECONDS = 15 * 60


class ModernRequest(HostRequest):
    task: asyncio.Task[Json]

    def __init__(self, method: str, params: Json, meta: Json, unknown_members: Json) -> None:
        super().__init__(unknown_members=unknown_members)
        self.method, self.subject = method, _subject(method, params)
        self.parked = False
        self._questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._keys = itertools.count(1)
        self._stirred = asyncio.Event()
        self.take_round(meta, {})

    def take_round(self, meta: Json, answers: Json) -> None:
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
        if (needed := eras.QUESTIONS[method]) not in self.capabilities:
            data: Json = {"requiredCapabilities": {needed: {}}}
            raise BridgeError(f"The host has no {needed}.", code=eras.MISSING_CAPABILITY, data=data)
        key, future = f"q{next(self._keys)}", asyncio.get_running_loop().create_future()
        self._questions[key] = {"method": method, **({} if params is None else {"params": params})}, future
        self._stirred.set()
        try:
            return dict(await future)
        finally:
            del self._questions[key]

    def begin(self, task: asyncio.Task[Json]) -> None:
        self.task = task
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[Json]) -> None:
        self._stirred.set()
        for _, future in self._questions.values():  # from work that outlives a cancelled request
            if not future.done():
                future.set_exception(BridgeError("The host has given the request up."))

    async def open_questions(self) -> Json:
        """Wait until there are some, or until the request is over."""
        while not self.task.done():
            if waiting := {key: asked for key, (asked, future) in self._questions.items() if not future.done()}:
                return waiting
            self._stirred.clear()
            await self._stirred.wait()
        return {}


def _subject(method: str, params: Json) -> tuple[Any, ...]:
    return method, params.get("name"), params.get("uri"), params.get("arguments") or {}


class SuspendedRequests:
    """Each run waits under a random state that works once, and for a while."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[ModernRequest, asyncio.TimerHandle]] = {}

    def park(self, run: ModernRequest) -> str:
        state, run.parked = secrets.token_urlsafe(24), True
        self._runs[state] = run, asyncio.get_running_loop().call_later(PARKED_SECONDS, self._expire, state)
        return state

    def _expire(self, state: str) -> None:
        self._runs.pop(state)[0].task.cancel("The host did not answer.")

    def resume(self, method: str, params: Json, meta: Json) -> ModernRequest:
        state = str(params.get("requestState"))
        if state not in self._runs or self._runs[state][0].subject != _subject(method, params):
            raise BridgeError(
                "The requestState is unknown, used, expired or another request's. Nothing was sent now, but the "
                "first attempt may have run in part: check before you start again.",
                code=INVALID_PARAMS,
            )
        run, timer = self._runs.pop(state)
        timer.cancel()
        run.parked = False
        run.take_round(meta, object_at(params, "inputResponses"))
        return run
