"""The real process: its pipes, its log, its settings and its end."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from mcp_footbridge.testing import spawn
from support import TOKEN, eventually, install_plugin, posix_only, refused, said, text

NOISY = f"""
import os
from mcp_footbridge import Plugin, hook
print("at import", flush=True)
os.write(1, b"below Python\\n")

class Test(Plugin):
    always = True

    @hook
    def on_call(self):
        self.layer.add_secret({TOKEN!r})
        print("printed", {TOKEN!r})
        self.log.error("logged %s", {TOKEN!r})

    @hook
    def on_stop(self):
        print("stopped")
"""


async def test_a_plugin_that_prints_reaches_the_log_masked(upstream, tmp_path):
    async with spawn(upstream.url, env={**install_plugin(tmp_path, "noisy", NOISY), "LC_ALL": "C"}) as host:
        await host.handshake()
        assert await said(host.call("echo", text="Привет 🙂")) == "Привет 🙂"
    assert len(host.stdout.splitlines()) == 2
    for words in (b"at import", b"below Python", b"printed [masked]", b"logged [masked]", b"stopped"):
        assert words in host.stderr


async def test_a_conversation_logs_a_few_lines(upstream):
    async with spawn(upstream.url) as host:
        await host.handshake()
        for _ in range(20):
            upstream.expire()
            await host.call("echo")
    assert 1 <= len(host.stderr.splitlines()) <= 4


async def test_too_large_a_line_is_answered_by_its_id(upstream):
    async with spawn(upstream.url, env={"MCP_BRIDGE_MAX_MESSAGE_BYTES": "100000"}) as host:
        await host.handshake()
        assert "max_message_bytes" in await refused(host.call("write", text="x" * 1_000_000))
        reply = host.expect("last")
        host.write(json.dumps({"method": "a", "params": {"id": 1, "b": "x" * 500_000}, "id": "last"}).encode() + b"\n")
        assert "max_message_bytes" in (await reply)["error"]["message"]
        assert await said(host.call("echo", text="alive")) == "alive"


async def test_at_the_end_of_input_every_request_is_answered(upstream):
    async def soon(x):
        await eventually(lambda: host.process.stdin.is_closing())
        x.reply(text("late"))

    upstream.script("echo", soon)
    upstream.script("write", lambda x: x.open_stream())
    async with spawn(upstream.url) as host:
        await host.handshake()
        quick, endless = host.send("tools/call", {"name": "echo"}), host.send("tools/call", {"name": "write"})
        await eventually(lambda: len(upstream.calls) == 2)
    assert quick.result()["result"] == text("late") and "shutting down" in endless.result()["error"]["message"]
    assert host.process.returncode == 0 and not upstream.sessions


@posix_only
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("deaf", [False, True])
async def test_a_signal_closes_the_session_and_exits(upstream, number, deaf):
    if deaf:
        upstream.script("DELETE", lambda x: None)
    async with spawn(upstream.url) as host:
        await host.handshake()
        host.process.send_signal(number)
        assert await asyncio.wait_for(host.process.wait(), 10) == 0
    assert upstream.seen("DELETE") and b"Traceback" not in host.stderr


async def test_input_and_output_may_be_files(upstream, tmp_path):
    (tmp_path / "in").write_text('{"jsonrpc":"2.0","id":1,"method":"tools/list"}')
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as sink:
        command = [sys.executable, "-m", "mcp_footbridge", upstream.url]
        await asyncio.to_thread(subprocess.run, command, stdin=source, stdout=sink, check=True)
    assert json.loads((tmp_path / "out").read_text())["result"]["tools"] == upstream.tools


async def visible(*arguments, **options):
    async with spawn(*arguments, **options) as host:
        await host.handshake()
        return list(await host.tools())


async def test_flags_beat_the_environment_which_beats_the_file(upstream, tmp_path):
    file = tmp_path / "настройки.toml"
    content = f'\ufeffversion = 1\r\nupstream_url = " {upstream.url} "\r\n[allowlist]\r\ndeny = [" write "]  # нет\r\n'
    file.write_bytes(content.encode())
    assert await visible("--config", str(file)) == ["echo"]
    env = {"MCP_BRIDGE_CONFIG": str(file), "MCP_BRIDGE_DENIED_TOOLS": '["echo"]', "MCP_BRIDGE_UPSTREAM_URL": "x"}
    assert await visible(upstream.url, env=env) == ["write"]


async def test_no_file_is_read_unasked(upstream, tmp_path):
    (tmp_path / ".env").write_text("MCP_BRIDGE_ALLOWED_TOOLS=echo")
    (tmp_path / "bridge.toml").write_text('[allowlist]\nallow = ["echo"]')
    assert await visible(upstream.url, cwd=tmp_path) == ["echo", "write"]


MISTAKES = [
    ({"ALOWED_TOOLS": "a"}, None, "Did you mean MCP_BRIDGE_ALLOWED_TOOLS"),
    ({"PLUGINS": "reinit", "ALLOWED_TOOLS": "a"}, None, "add allowlist to the setting plugins"),
    ({"PLUGINS": "alowlist"}, None, "Did you mean allowlist"),
    ({"ALLOWED_TOOLS": "a", "ALLOWLIST_ALLOW": "b"}, None, "the same setting"),
    ({"TRUNCATE_MAX_CHARS": "many"}, None, "MCP_BRIDGE_TRUNCATE_MAX_CHARS: Input should be a valid integer"),
    ({"DENIED_TOOLS": "['a']"}, None, "MCP_BRIDGE_DENIED_TOOLS is not valid JSON"),
    ({"UPSTREAM_URL": f"example.invalid/mcp?key={TOKEN}"}, None, "MCP_BRIDGE_UPSTREAM_URL is not a valid URL"),
    ({"UPSTREAM_URL": ""}, None, "No upstream is set"),
    ({"UPSTREAM_URL": "http://127.0.0.1/?a=${A}", "PLUGINS": ""}, None, "secrets_env"),
    ({"UPSTREAM_HEADERS": f'{{"Authorization": "{TOKEN}"'}, None, "MCP_BRIDGE_UPSTREAM_HEADERS is not valid JSON"),
    ({"UPSTREAM_HEADERS": f'["{TOKEN}"]'}, None, "MCP_BRIDGE_UPSTREAM_HEADERS: Input should be a valid dictionary"),
    ({"CONFIG": "nowhere.toml"}, None, "nowhere.toml cannot be read"),
    ({}, b'ca_file = "ca.pem"', "settings-folder"),
    ({}, b"[allowlist]\nalow = []", "Did you mean allow?"),
    ({}, b"[alowlist]\nallow = []", "Did you mean allowlist?"),
    ({}, b"allow = []", "Did you mean [allowlist] allow?"),
    ({}, b"allowlist = []", "must be a table"),
    ({}, b"plugins = []\n[allowlist]", "add allowlist"),
    ({}, b"[allowlist]\nallow = echo", "line 2"),
    ({}, "[allowlist]".encode("utf-16"), "not UTF-8"),
    ({}, b"version = 2", "version 1"),
]


@pytest.mark.parametrize(("variables", "file", "cause"), MISTAKES, ids=[cause for *_, cause in MISTAKES])
async def test_a_mistake_stops_the_start_and_names_its_remedy(upstream, tmp_path, variables, file, cause):
    variables = {"UPSTREAM_URL": upstream.url, **variables}
    if file:
        (path := tmp_path / "settings-folder" / "bridge.toml").parent.mkdir()
        path.write_bytes(file)
        variables["CONFIG"] = str(path)
    async with spawn(env={f"MCP_BRIDGE_{name}": value for name, value in variables.items()}) as host:
        assert await host.process.wait() == 2
    log = host.stderr.decode()
    assert cause in log and "Traceback" not in log and TOKEN not in log and not host.stdout


async def test_an_unknown_flag_is_named_without_its_value(upstream):
    async with spawn(upstream.url, "--header", f"Authorization: {TOKEN}") as host:
        assert await host.process.wait() == 2
    assert b"--header" in host.stderr and TOKEN.encode() not in host.stderr


async def test_a_plugin_that_cannot_be_imported_stops_the_start_unless_it_is_left_out(upstream, tmp_path):
    env = install_plugin(tmp_path, "broken", "import not_installed")
    async with spawn(upstream.url, env=env) as host:
        assert await host.process.wait() == 2
    assert b"plugin broken cannot be loaded" in host.stderr
    assert await visible(upstream.url, "--plugins=reinit", env=env) == ["echo", "write"]


def test_a_log_that_nobody_reads_stops_nothing():
    lines = b"not json\n" * 5000 + b'{"id":"last"}\n'
    command = [sys.executable, "-m", "mcp_footbridge", "http://127.0.0.1:9/unused"]
    unread, log = os.pipe()
    done = subprocess.run(command, input=lines, stdout=subprocess.PIPE, stderr=log, timeout=60, check=True)
    os.close(unread)
    os.close(log)
    assert json.loads(done.stdout.splitlines()[-1])["id"] == "last"


@posix_only
@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("command", [[], ["call", "write"]])
async def test_a_closed_standard_stream_counts_as_an_empty_one(upstream, closed, command):
    arguments = ["sh", "-c", f'exec "$@" {closed}', "sh", sys.executable, "-m", "mcp_footbridge", *command]
    env = {**os.environ, "MCP_BRIDGE_UPSTREAM_URL": upstream.url}
    done = await asyncio.to_thread(subprocess.run, arguments, env=env, input=b"", capture_output=True, timeout=30)
    assert done.returncode == 0, done.stderr
    assert len(upstream.calls) == (1 if command else 0)


async def test_a_command_writes_utf8_into_a_pipe_whatever_the_code_page(upstream):
    upstream.add_tool("find", lambda: "", description="日本")
    command, env = [sys.executable, "-m", "mcp_footbridge", "tools", upstream.url], {"PYTHONIOENCODING": "cp1252"}
    done = await asyncio.to_thread(subprocess.run, command, env=os.environ | env, input=b"", capture_output=True)
    assert "日本" in done.stdout.decode()
