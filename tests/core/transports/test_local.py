"""A local stdio server: its noise, its death and its children are the bridge's to handle."""

import json
import signal
import sys

import psutil
import pytest

from mcp_footbridge.testing import spawn
from support import MODERN, SERVERS, TOKEN, eventually, posix_only, refused, said

SERVER = ["--", sys.executable, str(SERVERS / "unruly.py")]


def calls(folder):
    return [json.loads(line) for line in (folder / "calls.jsonl").read_text().splitlines()]


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_noise_is_logged_and_too_long_an_answer_costs_one_call(tmp_path):
    async with spawn(*SERVER, cwd=tmp_path, env={"MCP_BRIDGE_MAX_MESSAGE_BYTES": "200000"}) as host:
        await host.handshake()
        assert "max_message_bytes" in await refused(host.call("repeat", times=300_000))
        assert await said(host.call("repeat", times=150_000)) == "x" * 150_000
    assert b"Installed 12 packages" in host.stderr and b"Installed" not in host.stdout


async def test_a_crash_costs_one_call_and_leaves_nothing_behind(tmp_path):
    async with spawn(*SERVER, cwd=tmp_path) as host:
        await host.handshake()
        message = await refused(host.call("crash"))
        assert "status 1" in message and "may have run" in message
        assert await said(host.call("repeat")) == "x"
        assert [call["name"] for call in calls(tmp_path)] == ["crash", "repeat"]
        await eventually(lambda: not any(map(running, calls(tmp_path)[0]["pids"])))


@pytest.mark.parametrize(
    # On Windows, SIGTERM kills a process outright.
    "end",
    [None, "SIGTERM", *(pytest.param(name, marks=posix_only) for name in ("SIGHUP", "SIGUSR1", "SIGKILL"))],
)
async def test_nothing_outlives_the_bridge(tmp_path, end):
    async with spawn(*SERVER, cwd=tmp_path) as host:
        await host.handshake()
        await host.call("repeat")
        assert all(map(running, calls(tmp_path)[0]["pids"]))
        if end:
            host.process.send_signal(getattr(signal, end))
            await host.process.wait()
    await eventually(lambda: not any(map(running, calls(tmp_path)[0]["pids"])), 10)


@posix_only
async def test_a_daemon_is_ended_even_if_no_process_shows_the_mark(tmp_path):
    async with spawn("--", "env", "-i", *SERVER[1:], cwd=tmp_path) as host:
        await host.handshake()
        await host.call("repeat")
    await eventually(lambda: not any(map(running, calls(tmp_path)[0]["pids"])), 10)


SAVING = """
import json, pathlib, sys, time
for message in map(json.loads, sys.stdin):
    if message.get("method") == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
    elif message.get("method") == "slow":
        last = message
        pathlib.Path("asked").touch()
time.sleep(0.2)
print(json.dumps({"jsonrpc": "2.0", "id": last["id"], "result": {"after": "the input"}}), flush=True)
time.sleep(0.7)
pathlib.Path("saved").touch()
"""


async def test_a_server_answers_and_saves_after_the_end_of_its_input(tmp_path):
    async with spawn("--", sys.executable, "-c", SAVING, cwd=tmp_path) as host:
        await host.handshake()
        reply = host.send("slow", {})
        await eventually((tmp_path / "asked").exists)
    assert reply.result()["result"] == {"after": "the input"}
    assert (tmp_path / "saved").exists()


@posix_only
async def test_a_server_saves_when_the_bridge_is_terminated(tmp_path):
    async with spawn("--", sys.executable, "-c", SAVING, cwd=tmp_path) as host:
        await host.handshake()
        host.send("slow", {})
        await eventually((tmp_path / "asked").exists)
        host.process.terminate()
        await host.process.wait()
    assert (tmp_path / "saved").exists()


async def test_it_gets_its_own_secret_and_no_other(tmp_path):
    settings = (
        f'upstream_command = {json.dumps(SERVER[1:])}\n[secrets_env.env]\nSERVICE_KEY = "${{KEY}}"\nKEY_FILE = "a"'
    )
    (tmp_path / "bridge.toml").write_text(settings)
    env = {"KEY": TOKEN, "OTHER": "x", "https_proxy": "http://ada:pw@127.0.0.1:1", "MCP_BRIDGE_CONFIG": "bridge.toml"}
    async with spawn(cwd=tmp_path, env=env) as host:
        await host.handshake()
        assert "signing in with [masked]" in await refused(host.call("crash"))
    given = calls(tmp_path)[0]["env"]
    assert (
        (given["SERVICE_KEY"], given["KEY_FILE"]) == (TOKEN, "a") and "PATH" in given and not given.keys() & env.keys()
    )
    assert b"signing in with [masked]" in host.stderr and TOKEN.encode() not in host.stderr


@pytest.mark.parametrize("habit", ["--silent", "--fragile"])
async def test_a_modern_host_reaches_a_server_that_ignores_or_dies_of_its_probe(tmp_path, habit):
    async with spawn(*SERVER, habit, cwd=tmp_path, protocol=MODERN) as host:
        assert await said(host.call("repeat")) == "x"


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["no-such-program"], "not found"), ([sys.executable, "-c", "exit('Missing --root')"], "Missing --root")],
)
async def test_a_wrong_command_fails_at_once(command, cause):
    async with spawn("--", *command) as host:
        assert cause in await refused(host.handshake())


@pytest.mark.parametrize("words", [["--api-key", TOKEN], [f"--token={TOKEN}"], [f"postgres://app:{TOKEN}@db/shop"]])
async def test_last_words_are_told_without_a_secret_from_the_arguments(words):
    async with spawn("--", sys.executable, "-c", "import sys; sys.exit(f'cannot use {sys.argv}')", *words) as host:
        assert "cannot use" in await refused(host.handshake())
    assert TOKEN.encode() not in host.stdout + host.stderr
