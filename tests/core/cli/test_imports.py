"""A start imports only the slow libraries that it needs."""

import re
import subprocess
import sys

from mcp_footbridge.testing import spawn
from support import SERVERS

FOR_HTTP = {"httpx", "pyqwest"}
ON_DEMAND = {"anyio", "bs4", "cryptography", "filelock", "httpx2", "jinja2", "jsonschema_rs", "mcp", "yaml"}


def packages(log):
    """Return the top-level packages that `python -X importtime` reports."""
    return set(re.findall(r"^import time:.*\| +(\w+)", log.decode(), re.MULTILINE))


async def imported_for(*arguments):
    async with spawn(*arguments, command=[sys.executable, "-X", "importtime", "-m", "mcp_footbridge"]) as host:
        await host.handshake()
        await host.tools()
    return packages(host.stderr)


async def test_a_local_server_needs_no_http_library():
    imported = await imported_for("--", sys.executable, str(SERVERS / "flooding.py"))
    assert "pydantic_settings" in imported
    assert not imported & (FOR_HTTP | ON_DEMAND)


async def test_a_remote_server_needs_pyqwest_alone(upstream):
    assert await imported_for(upstream.url) & (FOR_HTTP | ON_DEMAND) == {"pyqwest"}


def test_nothing_slow_is_imported_before_main_runs():
    command = [sys.executable, "-X", "importtime", "-c", "import mcp_footbridge.__main__"]
    imported = packages(subprocess.run(command, capture_output=True, check=True).stderr)
    assert "mcp_footbridge" in imported
    assert not imported & {"asyncio", "pydantic", "pydantic_core"}
