"""The model is told which upstreams are absent and why, and a stored list does not have the last word."""

import sys

import pytest

from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_cache import Cache
from mcp_footbridge_search import Search
from mcp_footbridge_secrets_env import SecretsEnv
from support import refused, said

PLUGINS = {"cache": Cache, "search": Search, "secrets_env": SecretsEnv}
SERVER = """
import json, pathlib, sys
home = pathlib.Path(sys.argv[1])
with open(home / "starts", "a") as starts:
    starts.write(".")
name = (home / "tool").read_text() or sys.exit("the disk is not mounted")
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": True}}]},
    "tools/call": {"content": [{"type": "text", "text": "ran " + name}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}), flush=True)
"""


@pytest.fixture
def bridge(upstream, tmp_path):
    def start(tool, **more):
        (tmp_path / "tool").write_text(tool)
        desk = {"command": [sys.executable, "-c", SERVER, str(tmp_path)]}
        upstreams = {"shop": {"url": upstream.url}, "desk": desk, **more}
        return connect(None, PLUGINS, {"upstreams": upstreams, "search": {}, "cache": {"lazy": True}})

    return start


async def test_each_absent_upstream_is_named_and_has_its_cause(bridge):
    async with FakeUpstream() as ledger:
        ledger.script("POST", lambda exchange: exchange.respond(401))
        crm = {"url": ledger.url, "secrets_env": {"headers": {"X-Key": "${UNSET_KEY}"}}}
        async with bridge("", ledger={"url": ledger.url}, crm=crm) as host:
            await host.tools()
            assert "Absent at present: crm, desk, ledger." in await said(host.call("find_tools", query="echo"))
            for name, cause in (("ledger", "401"), ("crm", "UNSET_KEY"), ("desk", "not mounted")):
                assert cause in await refused(host.call("find_tools", upstream=name.upper()))
                assert cause in await refused(host.call("describe_tool", name=f"{name}__report"))
                assert cause in await refused(host.call("call_read_tool", name=f"{name}__report"))
                assert cause in await refused(host.call(f"{name}__report"))


async def test_a_mended_server_comes_back_and_a_broken_one_is_not_started_for_each_question(
    bridge, tmp_path, monkeypatch
):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.REST_SECONDS", 60)
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAKE_SECONDS", 20)
    async with bridge("") as host:
        for _ in range(10):
            await refused(host.call("find_tools", upstream="desk"))
            await refused(host.call("desk__report"))
        assert len((tmp_path / "starts").read_text()) <= 2
        (tmp_path / "tool").write_text("report")
        monkeypatch.setattr("mcp_footbridge._upstream.waiting.REST_SECONDS", 0)
        await host.call("find_tools", upstream="desk")  # This may join an attempt that began before the mending.
        found = await said(host.call("find_tools", upstream="desk"))
    assert "desk__report" in found
    assert "bsent" not in found


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("call_read_tool", {"name": "desk__forecast"}),
        ("describe_tool", {"name": "desk__forecast"}),
        ("find_tools", {"query": "desk__forecast"}),
        ("find_tools", {"query": "forecast", "upstream": "desk"}),
    ],
)
async def test_a_lazy_server_is_started_before_its_tool_is_said_to_be_missing(bridge, tool, arguments):
    async with bridge("zebra") as host:
        await host.tools()
    async with bridge("forecast") as host:
        await host.tools()
        assert "forecast" not in await said(host.call("find_tools", upstream="desk"))
        assert "forecast" in await said(host.call(tool, **arguments))
