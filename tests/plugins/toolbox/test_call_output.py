"""What `call` writes to a pipe, a file and a terminal."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from mcp_footbridge import read_json, write_json
from support import posix_only

LONG = "\ufeffa\u00a0b \x1b[2J 👩‍💻  \r\n" * 60 + "end"
AMOUNT = "1234567.123456789012345678"


@pytest.fixture
def call(upstream, tmp_path):
    async def run(*words, settings="", stdout=subprocess.PIPE):
        config = tmp_path / "bridge.toml"
        config.write_text(f'upstream_url = "{upstream.url}"\n{settings}\n[truncate]\nmax_chars = 400\noutline = true\n')
        command = [sys.executable, "-m", "mcp_footbridge", "call", *words, "--config", config]
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": subprocess.PIPE}
        return await asyncio.to_thread(subprocess.run, command, **streams, check=True, timeout=60)

    upstream.add_tool("long", LONG)
    return run


async def test_a_pipe_gets_the_whole_answer(call):
    assert (await call("long")).stdout.decode() == LONG + "\n"
    assert json.loads((await call("long", "--json")).stdout)["content"] == [{"type": "text", "text": LONG}]


async def test_a_file_gets_the_answer_byte_for_byte(call, tmp_path):
    with (tmp_path / "copy").open("wb") as file:
        await call("long", stdout=file)
    assert (tmp_path / "copy").read_bytes() == LONG.encode()


@posix_only
@pytest.mark.parametrize("flags", [[], ["--whole"]])
async def test_a_terminal_gets_escapes_and_the_first_page_unless_asked(upstream, call, flags):
    upstream.add_tool("noisy", "\x1b[2J" + "word " * 100 + "last")
    ours, theirs = os.openpty()
    done = await call("noisy", *flags, stdout=theirs)
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert shown.startswith(b"\\x1b[2J")
    assert (b"last" in shown) == bool(flags)
    assert (b"--whole" in done.stderr) != bool(flags)


@pytest.mark.parametrize("flags", [[], ["--json"]])
async def test_numbers_keep_their_digits(upstream, call, flags):
    def pay(exchange):
        result = {"content": [], "structuredContent": {"paid": read_json(AMOUNT)}}
        body = write_json({"jsonrpc": "2.0", "id": exchange.id, "result": result})
        exchange.respond(200, body.encode(), {"Content-Type": "application/json"})

    upstream.add_tool("pay")
    upstream.script("pay", pay)
    done = await call("pay", f"amount={AMOUNT}", *flags)
    assert AMOUNT.encode() in upstream.seen("tools/call")[0].body
    assert f'"paid": {AMOUNT}'.encode() in done.stdout


async def test_a_pipe_gets_the_fixed_selection_and_the_masks_of_a_host(upstream, call, monkeypatch):
    monkeypatch.setenv("MCP_BRIDGE_UPSTREAM_HEADERS", '{"X-Api-Key": "swordfish12345", "X-Password": "admin"}')
    upstream.add_tool("users", json.dumps([{"role": "admin", "note": "swordfish12345", "age": 9}] * 50))
    done = await call("users", settings='[truncate.tools.users]\nselect = "[].[role, note]"')
    assert json.loads(done.stdout) == [["admin", "[masked]"]] * 50
