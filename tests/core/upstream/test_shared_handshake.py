"""Requests that find no session wait for one handshake."""

import asyncio
import time

from mcp_footbridge import Plugin, UpstreamError, hook
from mcp_footbridge.testing import connect
from support import eventually, refused, said


async def test_the_error_of_a_shared_handshake_tells_when_that_handshake_began(upstream):
    """A plugin compares this time with that of its newest credential, to know whether the credential was refused."""
    began, may_answer = [], asyncio.Event()

    class Reconnecting(Plugin):
        always, stage = True, "connect"

        @hook
        async def on_upstream_error(self, error):
            if error.status == 404:
                error.drop_session()
                try:
                    await error.retry()
                except UpstreamError as again:
                    error = again
            began.append(error.began)

    async def refuse(exchange):
        await may_answer.wait()
        exchange.respond(401)

    async with connect(upstream, {"reconnecting": Reconnecting}) as host:
        await said(host.call("echo"))
        upstream.script("initialize", refuse)
        upstream.expire()
        first = asyncio.create_task(refused(host.call("echo")))
        await eventually(lambda: len(upstream.seen("initialize")) == 2)
        latest_start = time.perf_counter()
        await asyncio.sleep(0.05)
        second = asyncio.create_task(refused(host.call("echo")))
        await asyncio.sleep(0.5)  # The second call joins the handshake.
        may_answer.set()
        await asyncio.gather(first, second)
    assert len(began) == 2
    assert max(began) <= latest_start
