"""Runs heavy work beside the event loop, so that it holds up neither other calls nor the exit.

Python cannot safely stop a thread from outside. So the work calls `raise_if_cancelled` wherever it can stop.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
"""In a thread of `run_in_thread`, this holds an event that is set once nobody waits for the result."""


async def run_in_thread(function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Run a computation in a thread of its own, and return its result.

    Cancelling ends the wait at once, and the computation at its next `raise_if_cancelled`. Unlike with
    `asyncio.to_thread`, the exit does not wait for it. One long call into C cannot be stopped, and may block the loop.
    """
    outcome: Future[_T] = Future()
    outcome.set_running_or_notify_cancel()
    abandoned = threading.Event()

    def work() -> None:
        _abandoned.set(abandoned)
        try:
            outcome.set_result(function(*args, **kwargs))
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:  # A panic in a Rust library is one. The caller must not wait for ever.
            outcome.set_exception(RuntimeError(f"The computation ended with {type(error).__name__}."))

    threading.Thread(target=work, daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        abandoned.set()


def raise_if_cancelled() -> None:
    """Raise `asyncio.CancelledError` if the `run_in_thread` that runs this code has been cancelled.

    It is cheap enough for each round of a loop. Outside such a thread, it does nothing.
    """
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise asyncio.CancelledError
