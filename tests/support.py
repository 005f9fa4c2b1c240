"""What several test files need."""

import asyncio
import ctypes
import os
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from mcp_footbridge.testing import RpcError, text_of

ROOT = Path(__file__).parents[1]
SERVERS = ROOT / "tests" / "servers"
LEGACY, MODERN = "2025-11-25", "2026-07-28"
META = "io.modelcontextprotocol/"
TOKEN = "sk-test-4f9a1c77e2b04d58"
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals or permissions")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
windows_only = pytest.mark.skipif(os.name != "nt", reason="needs Windows")


def wine_version():
    """The major version of the Wine that runs the tests, or None."""
    if os.name != "nt" or not hasattr(ctypes.cdll.ntdll, "wine_get_version"):
        return None
    ctypes.cdll.ntdll.wine_get_version.restype = ctypes.c_char_p
    return int(ctypes.cdll.ntdll.wine_get_version().split(b".")[0])


needs_own_certificates = pytest.mark.skipif(
    wine_version() is not None, reason="Wine rejects the call by which a program trusts certificates of its own"
)


def text(value, **more):
    return {"content": [{"type": "text", "text": value}], **more}


def rpc_error(id, code, message):
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


async def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)


async def said(call):
    """The text of a call that must succeed."""
    result = await call
    assert not result.get("isError"), result
    return text_of(result)


async def refused(call):
    """The text of a call that must fail, in either of the protocol's ways."""
    try:
        result = await call
    except RpcError as error:
        return str(error)
    assert result.get("isError"), result
    return text_of(result)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def listening(port):
    for _ in range(600):
        try:
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return
        except OSError:
            await asyncio.sleep(0.05)
    raise AssertionError(f"nothing listens on {port}")


def require(found, how):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(how)
    return found


def node_server(name):
    script = SERVERS / "node_modules" / "@modelcontextprotocol" / name / "dist" / "index.js"
    node = require(script.exists() and shutil.which("node"), "needs Node.js, and `npm ci` in tests/servers")
    return [node, "-r", str(SERVERS / "loopback.cjs"), str(script)]


def sdk_host(*arguments, env=None, mode="legacy", **options):
    """The official SDK's client, which spawns the bridge."""
    env = {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], **(env or {})}
    bridge = StdioServerParameters(command=sys.executable, args=["-m", "mcp_footbridge", *arguments], env=env)
    return Client(stdio_client(bridge, errlog=sys.__stderr__), mode=mode, read_timeout_seconds=60, **options)


def install_plugin(folder, name, source):
    """Make `source`, which defines the class Test, an installed plugin for a bridge with the returned environment."""
    (folder / f"{name}.py").write_text(source, encoding="utf-8")
    (info := folder / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[mcp_footbridge]\n{name} = {name}:Test\n")
    return {"PYTHONPATH": str(folder)}
