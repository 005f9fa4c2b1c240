"""Heavy work runs beside the event loop, and stops when it is cancelled."""

import asyncio
import threading

import pytest

from mcp_footbridge import raise_if_cancelled, run_in_thread
from support import eventually


async def test_the_result_or_the_error_comes_back():
    assert await run_in_thread(int, "ff", base=16) == 255
    with pytest.raises(ValueError, match="invalid literal"):
        await run_in_thread(int, "no number")


def spin(threads, release):
    threads.append(threading.current_thread())
    while not release.wait(0.001):
        raise_if_cancelled()
    return "finished"


async def test_cancelling_stops_that_thread_and_no_other():
    doomed, spared, release = [], [], threading.Event()
    first = asyncio.create_task(run_in_thread(spin, doomed, release))
    second = asyncio.create_task(run_in_thread(spin, spared, release))
    await eventually(lambda: doomed and spared)
    first.cancel()
    await eventually(lambda: not doomed[0].is_alive())
    raise_if_cancelled()  # On the event loop, it does nothing.
    release.set()
    assert await second == "finished"


async def test_work_that_does_not_check_is_left_whole_and_nobody_waits_for_it():
    began, release, ended = threading.Event(), threading.Event(), threading.Event()

    def work():
        began.set()
        release.wait(60)
        ended.set()

    task = asyncio.create_task(run_in_thread(work))
    await eventually(began.is_set)
    task.cancel()
    await asyncio.wait([task])
    assert not ended.is_set()
    release.set()
    await eventually(ended.is_set)


async def test_an_error_outside_the_usual_family_still_ends_the_wait():
    class Panic(BaseException):
        pass

    def panic():
        raise Panic

    with pytest.raises(RuntimeError, match="Panic"):
        await run_in_thread(panic)
