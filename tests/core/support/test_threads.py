"""Heavy work runs beside the event loop, and stops when it is cancelled."""

import asyncio
import threading

import pytest

from mcp_footbridge import run_in_thread
from support import eventually


async def test_the_result_or_the_error_comes_back():
    assert await run_in_thread(int, "ff", base=16) == 255
    with pytest.raises(ValueError, match="invalid literal"):
        await run_in_thread(int, "no number")


async def test_cancelling_stops_the_thread():
    threads = []

    def spin():
        threads.append(threading.current_thread())
        while True:
            pass

    task = asyncio.create_task(run_in_thread(spin))
    await eventually(lambda: threads)
    task.cancel()
    await eventually(lambda: not threads[0].is_alive())
