"""What is slow to import stays off the way to a remote server."""

from mcp_footbridge.testing import spawn
from support import said

SLOW = {"httpx", "httpcore", "http.cookiejar", "urllib.request", "idna"}


async def test_a_plain_remote_server_needs_no_httpx(upstream):
    upstream.script("POST", lambda x: x.respond(307, b"", {"Location": "/mcp/"}), times=1)
    async with spawn(upstream.url, env={"PYTHONPROFILEIMPORTTIME": "1", "no_proxy": "", "NO_PROXY": ""}) as host:
        await host.handshake()
        await host.request("tools/list")
        await said(host.call("write"))
    imported = {line.rpartition("|")[2].strip() for line in host.stderr.decode().splitlines()}
    assert "pyqwest" in imported and not imported & SLOW


async def test_opentelemetry_settings_for_other_programs_do_no_harm(upstream):
    async with spawn(upstream.url, env={"OTEL_PROPAGATORS": "b3,xray"}) as host:
        await host.handshake()
        assert await said(host.call("write")) == "written"
