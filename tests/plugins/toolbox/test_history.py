"""`status` and `logs` tell what happened in bridges that have ended."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_footbridge import write_toml
from mcp_footbridge.testing import spawn
from mcp_footbridge_toolbox.history import store
from support import TOKEN, eventually, posix_only, refused, said

SERVER = """
import json, os, sys
if os.path.exists(sys.argv[1]):
    sys.exit("\\x1b[2Jthe disk is not mounted, " + os.environ["A_TOKEN"])
for line in sys.stdin:
    print(line, file=sys.stderr, flush=True)
    m = json.loads(line)
    if "crash" in line:
        sys.exit(3)
    tools = [{"name": "echo", "inputSchema": {"type": "object"}}]
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": tools, "content": []}
    if "id" in m:
        print(json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": result}), flush=True)
"""


@pytest.fixture
def flags(tmp_path, upstream):
    (tmp_path / "server.py").write_text(SERVER)
    notes = {"command": [sys.executable, str(tmp_path / "server.py"), str(tmp_path / "broken")]}
    settings = {
        "history": {"folder": "history"},
        "upstreams": {
            "notes": {**notes, "secrets_env": {"env": {"A_TOKEN": "${A_TOKEN}"}}},
            "crm": {"url": upstream.url},
        },
        "profiles": {"cursor": {"upstreams": ["crm", "notes"]}, "codex": {"upstreams": ["notes"]}},
    }
    (tmp_path / "settings.toml").write_text(write_toml(settings))
    (tmp_path / "variables.toml").write_text(write_toml({"variables": {"A_TOKEN": TOKEN}}))
    return ["--config", str(tmp_path / "settings.toml"), "--variables", str(tmp_path / "variables.toml")]


def run(*arguments):
    command = [sys.executable, "-m", "mcp_footbridge", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    return done.stdout + done.stderr


def servers(flags):
    return {server["name"]: server for server in json.loads(run("status", "--json", *flags))["servers"]}


def stored(folder):
    return b"".join(file.read_bytes() for file in Path(folder, "history").glob("*"))


async def test_a_failure_outlives_a_killed_bridge_until_it_is_overcome(flags, tmp_path):
    (tmp_path / "broken").touch()
    async with spawn(*flags, "--profile", "cursor") as host:
        await host.handshake()
        await refused(host.call("notes__echo"))
        await eventually(lambda: b"Check the command" in (tmp_path / "history" / store.FILE_NAME).read_bytes())
        host.process.kill()
    shown = run("status", *flags) + run("logs", "notes", *flags)
    assert "notes failed just now in cursor" in shown
    assert shown.count("not mounted, [masked]") >= 2
    assert "\x1b" not in shown
    (tmp_path / "broken").unlink()
    run("check", *flags, "--profile", "codex")
    notes = servers(flags)["notes"]
    assert (notes["state"], notes["tools"], notes["hosts"]) == ("ok", 1, ["cursor", "codex"])
    assert notes["last_failure"]["overcome"]


def test_a_failure_in_a_command_is_not_put_down_to_a_host(flags, tmp_path):
    (tmp_path / "broken").touch()
    run("check", *flags, "--profile", "codex")
    assert "notes failed just now: " in run("status", *flags)


async def test_nothing_of_a_call_is_stored(flags, tmp_path, upstream):
    upstream.script("write", lambda exchange: exchange.respond(500, b"cannot save private-words"))
    async with spawn(*flags, "--profile", "cursor") as host:
        await host.handshake()
        await said(host.call("notes__echo", text="private-words"))
        await refused(host.call("notes__echo", text="crash private-words"))
        await refused(host.call("crm__write", text="private-words"))
    assert b"private-words" not in stored(tmp_path)
    found = servers(flags)
    assert "HTTP 500" in found["crm"]["last_failure"]["message"]
    assert found["notes"]["last_use"]
    assert "exited with status 3" in run("logs", "notes", *flags)


def test_a_bridge_that_cannot_start_says_why(flags, tmp_path):
    (tmp_path / "variables.toml").unlink()
    run(*flags, "--profile", "codex")
    assert "secret set A_TOKEN" in servers(flags)["notes"]["last_failure"]["message"]


async def test_a_history_that_cannot_be_written_does_not_stop_serving(flags, tmp_path):
    (tmp_path / "history").touch()
    async with spawn(*flags, "--profile", "cursor") as host:
        await host.handshake()
        await eventually(lambda: b"history cannot be stored" in host.stderr)
        assert await said(host.call("crm__echo", text="hi")) == "hi"


def test_a_misspelt_name_gets_the_nearest(flags):
    assert "Did you mean notes?" in run("logs", "notse", *flags)


@posix_only
def test_the_store_is_private_and_a_talkative_server_keeps_to_its_share(tmp_path):
    path = store.store_path(tmp_path)
    store.write(path, [store.Entry("", "quiet", "note", 0, None, "hello")], [])
    store.write(path, [store.Entry("", "loud", "output", time, None, "\udc80" * 999) for time in range(5000)], [])
    assert len(store.read(path, "lines", None)) == store.LINES_EACH + 1
    assert os.stat(path).st_mode & 0o777 == 0o600
