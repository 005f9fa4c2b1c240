"""Tests `ttl` against servers that end idle sessions and servers that keep them."""

import asyncio
import json
import os
import signal
import time

import pytest
from test_commands import finish, run, start, written

from mcp_footbridge.testing import FakeUpstream
from support import MODERN, free_port, listening, node_server, posix_only

IDLE = 1.5


def expire_when_idle(upstream):
    used = {}

    async def serve(exchange):
        session = exchange.headers.get("mcp-session-id")
        if session:
            if time.monotonic() - used.get(session, float("inf")) > IDLE:
                upstream.sessions.discard(session)
            used[session] = time.monotonic()
        await upstream.serve(exchange)

    upstream.script("POST", serve)


async def test_a_known_limit_is_found_and_the_sessions_are_closed(upstream):
    expire_when_idle(upstream)
    done = await run("ttl", upstream.url, "--limit", "1m", "--json")
    found = json.loads(done.out)
    assert found["kept_seconds"] <= IDLE <= found["lost_seconds"]
    assert found["answer"] == {"status": 404, "body": "Session not found", "error": None}
    assert done.status == 0 and found["reinit_knows"] and not upstream.sessions and not upstream.calls
    assert len(upstream.seen("GET")) >= 12 and not upstream.seen("ping")  # Each idled as it would for a host.


@pytest.mark.parametrize(
    ("status", "plugins", "verdict"),
    [(410, "reinit", "recovered"), (500, "reinit", "did not recover"), (404, "", "did not recover")],
)
async def test_it_tells_whether_the_bridge_recovers(upstream, status, plugins, verdict):
    expire_when_idle(upstream)
    upstream.refuse_session = lambda exchange: exchange.respond(status, b"Who are you?")
    done = await run("ttl", upstream.url, "--limit", "30", "--plugins", plugins)
    assert verdict in done.out and f"HTTP {status}:\n  Who are you?" in done.out and done.status == (status != 410)


async def test_a_server_that_fails_is_not_taken_for_the_end_of_a_session(upstream):
    process = await start("ttl", upstream.url, "--limit", "1m", "--plugins", "")
    await process.stderr.readuntil(b"kept")
    upstream.script("POST", lambda exchange: exchange.respond(500, b"Out of memory"))
    done = await finish(process)
    assert (done.status, done.out) == (1, "") and "Out of memory" in done.err


async def test_a_server_with_one_session_at_a_time(upstream):
    async def serve(exchange):
        if exchange.method == "initialize":
            upstream.expire()
        await upstream.serve(exchange)

    upstream.script("POST", serve)
    crowded = await run("ttl", upstream.url, "--limit", "1")
    assert crowded.status == 1 and "--sessions" in crowded.err
    alone = await run("ttl", upstream.url, "--limit", "1", "--sessions", "1", "--json")
    assert alone.status == 0 and json.loads(alone.out)["lost_seconds"] is None


@posix_only
async def test_ctrl_c_gives_what_is_known(upstream):
    process = await start("ttl", upstream.url, "--limit", "1m")
    await process.stderr.readuntil(b"kept")
    process.send_signal(signal.SIGINT)
    done = await finish(process)
    assert done.status == 130 and "No session ended" in done.out and not upstream.sessions


async def test_a_named_upstream_without_sessions(tmp_path):
    async with FakeUpstream(protocol=MODERN) as upstream:
        config = written(tmp_path, f'[upstreams.a]\nurl = "{upstream.url}"\n[upstreams.b]\ncommand = ["absent"]')
        unnamed, named = await asyncio.gather(run("ttl", *config), run("ttl", *config, "--upstream", "a", "--json"))
    assert unnamed.status == 2 and "--upstream: a, b" in unnamed.err
    assert named.status == 0 and json.loads(named.out)["sessions"] is False


async def test_server_everything_keeps_its_sessions():
    port = free_port()
    env = {**os.environ, "PORT": str(port)}
    quiet = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.DEVNULL)
    server = await asyncio.create_subprocess_exec(*node_server("server-everything"), "streamableHttp", env=env, **quiet)
    try:
        await listening(port)
        done = await run("ttl", f"http://127.0.0.1:{port}/mcp", "--limit", "2s", "--sessions", "3")
    finally:
        server.kill()
        await server.wait()
    assert done.status == 0 and done.out.startswith(("No session ended", "Nothing is known"))
