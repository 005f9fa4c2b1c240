"""Runs heavy work beside the event loop, so that it holds up neither other calls nor the exit."""

import asyncio
import contextlib
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


async def run_in_thread(function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Run a computation in a thread of its own, and return its result.

    Unlike with `asyncio.to_thread`, the exit does not wait for it, and cancelling stops it at its next line of Python.
    So it must not change anything that others use. One long call into C cannot be stopped, and may block the loop.
    """
    outcome: Future[_T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        with contextlib.suppress(SystemExit):
            try:
                outcome.set_result(function(*args, **kwargs))
            except Exception as error:
                outcome.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        if not outcome.done():  # Python has no other way to stop a thread, which SystemExit ends quietly.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
