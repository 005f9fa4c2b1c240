"""A sign-in survives a full disk, a lack of file descriptors and a dead session."""

import asyncio
import errno
import json
import os
import sys
from pathlib import Path

import pytest
from test_oauth import authority, bridge, command, env  # noqa: F401

from mcp_footbridge.testing import spawn
from mcp_footbridge_oauth import account, store
from support import eventually, refused, said

# ruff: noqa: F811


class Disk:
    is_full = False

    def fsync(self, descriptor):
        if self.is_full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def disk(monkeypatch):
    disk = Disk()
    monkeypatch.setattr(os, "fsync", disk.fsync)
    monkeypatch.setattr(account, "STORE_PAUSE_SECONDS", 0.05)
    return disk


def stored(folder):
    return [json.loads(file.read_text())["tokens"]["refresh_token"] for file in folder.glob("*.json")]


async def renew(host, authority):
    authority.access.clear()
    await said(host.call("write"))


@pytest.mark.parametrize("from_the_start", [False, True])
async def test_a_token_is_kept_and_stored_when_there_is_room(bridge, authority, disk, tmp_path, from_the_start):
    disk.is_full = from_the_start
    async with bridge() as host:
        disk.is_full = True
        for _ in range(2):
            await renew(host, authority)
        assert stored(tmp_path) != authority.issued[-1:]
        disk.is_full = False
        await eventually(lambda: stored(tmp_path) == authority.issued[-1:])
    assert (len(authority.tabs), authority.reused) == (1, 0)


@pytest.mark.parametrize("stays_full", [False, True])
async def test_the_exit_stores_it_or_warns(bridge, authority, disk, tmp_path, monkeypatch, caplog, stays_full):
    monkeypatch.setattr(account, "STORE_PAUSE_SECONDS", 600)
    async with bridge() as host:
        disk.is_full = True
        await renew(host, authority)
        disk.is_full = stays_full
    assert (stored(tmp_path) != authority.issued[-1:]) == ("sign in again" in caplog.text) == stays_full


async def test_no_token_is_spent_without_the_locks(bridge, authority, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, "No space left")

    async with bridge() as host:
        with monkeypatch.context() as patch:
            patch.setattr(store.FileLock, "acquire", no_room)
            authority.access.clear()
            assert "No space left" in await refused(host.call("write"))
            assert authority.grants == ["authorization_code"]
        await said(host.call("write"))
    assert len(authority.tabs) == 1


async def test_a_second_bridge_does_not_spend_the_stale_token(bridge, authority, disk, tmp_path):
    async with bridge() as first, bridge() as second:
        disk.is_full = True
        await renew(first, authority)
        assert "Make room" in await refused(second.call("write"))
        disk.is_full = False
        await eventually(lambda: stored(tmp_path) == authority.issued[-1:])
        await said(second.call("write"))
        await renew(second, authority)
    assert (len(authority.tabs), authority.reused) == (1, 0)


async def test_a_logout_in_the_meantime_wins(bridge, upstream, authority, disk, env, tmp_path):
    async with bridge() as host:
        disk.is_full = True
        await renew(host, authority)
        assert "had a newer one" in (await command("logout", upstream.url, env=env))[1]
        disk.is_full = False
    assert not stored(tmp_path)


async def test_logout_tells_of_a_first_sign_in_that_is_only_in_memory(bridge, upstream, disk, env):
    disk.is_full = True
    async with bridge():
        status, output = await command("logout", upstream.url, env=env)
    assert status and "Stop it" in output


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
async def test_a_renewal_works_with_all_descriptors_in_use(upstream, authority, env):
    import resource

    assert (await command("login", upstream.url, env=env))[0] == 0
    async with spawn(upstream.url, env=env) as host:
        await host.handshake()
        await said(host.call("write"))
        # The limit applies to a descriptor's number, so the lowest one that is free leaves none.
        used = {int(path.name) for path in Path(f"/proc/{host.process.pid}/fd").iterdir()}
        limit = min(set(range(len(used) + 1)) - used)
        resource.prlimit(host.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        await asyncio.sleep(1.5)  # The import in the background fails meanwhile.
        await renew(host, authority)
    assert authority.grants == ["authorization_code", "refresh_token"]


def in_a_tokens_words(exchange):
    exchange.respond(401, b"Token expired", {"WWW-Authenticate": 'Bearer error="invalid_token"'})


async def test_a_token_that_can_be_renewed_costs_no_session(bridge, upstream, authority):
    authority.refuse = in_a_tokens_words
    async with bridge() as host:
        handshakes = len(upstream.seen("initialize"))
        await renew(host, authority)
        assert len(upstream.seen("initialize")) == handshakes
    assert authority.grants[1:] == ["refresh_token"] and len(upstream.calls) == 1


async def test_a_sign_in_that_cannot_be_renewed_survives_a_dead_session(bridge, upstream, authority, tmp_path):
    async with bridge():
        (file,) = tmp_path.glob("*.json")
    written = json.loads(file.read_text())
    written["tokens"]["refresh_token"] = None
    file.write_text(json.dumps(written))
    upstream.refuse_session = in_a_tokens_words
    async with bridge() as host:
        upstream.expire()
        await said(host.call("write"))
    assert authority.grants == ["authorization_code"] and (len(authority.tabs), len(upstream.calls)) == (1, 1)
