"""A cancelled template stops using the CPU, whatever keeps it busy."""

import asyncio
import threading

import pytest

from mcp_footbridge import run_in_thread
from mcp_footbridge_facade.templates.template import Template
from support import eventually

ENDLESS = {
    "loops": "{% for a in rows %}{% for b in rows %}{% for c in rows %}{% endfor %}{% endfor %}{% endfor %}",
    "macro": "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
    "test": "{{ rows | reject('in', rows) | list }}",
    "lazy filter": "{{ rows | slice(rows[-1] ** 3) | max }}",
    "repeated value": "{{ [[[rows] * 9999] * 9999] * 9999 }}",
}


@pytest.mark.parametrize("source", ENDLESS.values(), ids=ENDLESS)
async def test_a_busy_template_stops_when_it_is_cancelled(source):
    template, threads = Template(source), []

    def render():
        threads.append(threading.current_thread())
        template({"rows": list(range(200_000))})

    task = asyncio.create_task(run_in_thread(render))
    await eventually(lambda: threads)
    await asyncio.sleep(0.05)
    assert not task.done()
    task.cancel()
    await eventually(lambda: not threads[0].is_alive())
