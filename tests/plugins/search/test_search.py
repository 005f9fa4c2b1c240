"""The four tools, and how they get on with the layers beneath."""

import asyncio
import json
import sys

import pytest

from mcp_footbridge import Plugin, hook
from mcp_footbridge.testing import FakeUpstream, connect, spawn
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_audit import Audit
from mcp_footbridge_cache import Cache
from mcp_footbridge_facade import Facade
from mcp_footbridge_guard import Guard
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_script import Script
from mcp_footbridge_search import Search
from mcp_footbridge_secrets_env import SecretsEnv
from mcp_footbridge_truncate import Truncate
from support import LEGACY, MODERN, TOKEN, eventually, refused, said

FOUR = ["find_tools", "describe_tool", "call_read_tool", "call_write_tool"]
PLUGINS = {"search": Search, "allowlist": Allowlist, "audit": Audit, "cache": Cache, "guard": Guard, "reinit": Reinit}
PLUGINS |= {"facade": Facade, "script": Script, "secrets_env": SecretsEnv, "truncate": Truncate}
CITY = {"type": "object", "properties": {"days": {"type": "integer"}, "city": {"type": "string"}}, "required": ["city"]}
SERVER = """
import json, pathlib, sys
home = pathlib.Path(sys.argv[1])
with open(home / "starts", "a") as starts:
    starts.write(".")
look = {"name": "look", "inputSchema": {}, "annotations": {"readOnlyHint": not (home / "writes").exists()}}
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "instructions": "Be brief."},
    "tools/list": {"tools": [look]},
    "tools/call": {"content": [{"type": "text", "text": "seen"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}), flush=True)
"""


def searching(upstream, search=None, **settings):
    plugins = {name: plugin for name, plugin in PLUGINS.items() if name in ("search", *settings)}
    return connect(upstream, plugins, {"search": search or {}, **settings})


@pytest.fixture(autouse=True)
def tools(upstream):
    upstream.add_tool("get_forecast", "Rain.", read_only=True, inputSchema=CITY, description="Tell the weather. More.")
    upstream.add_tool("water_plants", description="Water the plants.")


async def test_a_tool_is_found_described_and_called(upstream):
    async with searching(upstream) as host:
        listed = await host.tools()
        assert list(listed) == FOUR and len(json.dumps(listed)) < 3000
        assert "forecast" in listed["find_tools"]["description"]
        found = await said(host.call("find_tools", query="weather"))
        assert found.splitlines()[0] == "get_forecast(city: str, days?: int) [read] Tell the weather."
        assert json.loads(await said(host.call("describe_tool", name="get_forecast"))) == upstream.tools[2]
        for arguments in ({"city": "Oslo"}, '{"city": "Oslo"}'):
            assert await said(host.call("call_read_tool", name="get_forecast", arguments=arguments)) == "Rain."
    assert upstream.calls == [("get_forecast", {"city": "Oslo"})] * 2


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ({"name": "get_forecast", "arguments": {"town": "Oslo"}}, "get_forecast(city: str, days?: int)"),
        ({"name": "water_plants", "arguments": "{room"}, "not JSON"),
        ({"name": "water_plants", "arguments": "[" * 100_000}, "not JSON"),
        ({"name": "water_plants", "arguments": [1]}, "must be an object"),
        ({"name": "water_plants", "room": "hall"}, "Put room inside arguments"),
        ({"name": "Water-Plants"}, "Did you mean water_plants?"),
        ({"name": "water_plant"}, "Did you mean water_plants?"),
        ({"name": "call_write_tool"}, "Call it directly"),
        ({"name": 7}, "needs name"),
    ],
)
async def test_a_faulty_call_sends_nothing(upstream, call, told):
    async with searching(upstream) as host:
        assert told in await refused(host.call("call_write_tool", **call))
    assert upstream.calls == []


async def test_another_spelling_reads_if_only_one_tool_fits(upstream):
    async with searching(None, upstreams={"a": {"url": upstream.url}, "b": {"url": upstream.url}}) as host:
        await host.tools()
        assert await said(host.call("call_read_tool", name="A.getForecast", arguments={"city": "Oslo"})) == "Rain."
        assert "a__echo or b__echo" in await refused(host.call("call_read_tool", name="echo"))
    assert len(upstream.calls) == 1


async def test_one_upstream_is_browsed_in_pages(upstream):
    async with searching(None, upstreams={"a": {"url": upstream.url}, "b": {"url": upstream.url}}) as host:
        assert "a (4), b (4)" in (await host.tools())["find_tools"]["description"]
        first = await said(host.call("find_tools", upstream="b", limit=3))
        assert first.startswith("b__echo()") and first.endswith("(more: offset=3)") and "a__" not in first
        assert await said(host.call("find_tools", upstream="b", offset="3")) == (
            "b__water_plants() [write] Water the plants."
        )
        assert "a, b" in await refused(host.call("find_tools", upstream="zzz"))
        assert "2,000" in await refused(host.call("find_tools", query="x" * 2001))
        assert "as query" in await refused(host.call("find_tools", q="weather"))


async def test_what_is_hidden_is_not_found_suggested_or_called(upstream):
    async with searching(upstream, allowlist={"deny": ["get_forecast"]}) as host:
        answers = [await host.tools(), await host.call("find_tools", query="weather"), await host.call("find_tools")]
        for tool in FOUR[1:]:
            answers += [await refused(host.call(tool, name=name)) for name in ("get_forecas", "getForecast")]
            await refused(host.call(tool, name="get_forecast"))
        await refused(host.call("get_forecast", city="Oslo"))
    assert "forecast" not in json.dumps(answers) and upstream.calls == []


async def test_the_guard_and_the_log_see_the_real_tool(upstream, tmp_path):
    log = tmp_path / "audit.jsonl"
    async with searching(upstream, guard={"confirm": ["water_*"]}, audit={"path": str(log)}) as host:
        assert "call_write_tool" in await refused(host.call("call_read_tool", name="water_plants"))
        await said(host.call("call_write_tool", name="water_plants"))
        assert len(host.requests) == 1
    entries = [entry for entry in map(json.loads, log.read_text().splitlines()) if "tool" in entry]
    assert [(entry["tool"], entry.get("outcome")) for entry in entries] == [
        ("water_plants", outcome) for outcome in ("refused", None, "ok")
    ]


@pytest.mark.parametrize("named", [False, True])
async def test_the_read_tool_refuses_a_tool_that_changes_before_a_retry(upstream, named):
    settings = {"upstreams": {"a": {"url": upstream.url}}} if named else {}
    async with searching(None if named else upstream, reinit={}, **settings) as host:
        await host.tools()
        upstream.expire()
        upstream.tools[0]["annotations"] = {}
        assert "read-only" in await refused(host.call("call_read_tool", name="a__echo" if named else "echo"))
    assert upstream.calls == []


async def test_the_read_tool_refuses_a_write_that_a_lower_layer_turns_it_into(upstream):
    class Swap(Plugin):
        @hook
        def on_call(self, call):
            return call.replace(name="write")

    async with connect(upstream, {"search": Search, "swap": Swap}) as host:
        assert "not marked read-only" in await refused(host.call("call_read_tool", name="echo"))
    assert upstream.calls == []


@pytest.mark.parametrize("prefix", ["", "a__"])
async def test_a_lazy_server_starts_for_a_call_alone_and_its_live_tool_counts(tmp_path, prefix):
    command = [sys.executable, "-c", SERVER, str(tmp_path)]
    settings = {"upstreams": {"a": {"command": command}}} if prefix else {"upstream_command": command}
    settings["cache"] = {"lazy": True}
    async with searching(None, **settings) as host:
        await host.tools()
    (tmp_path / "writes").touch()
    async with searching(None, **settings) as host:
        assert "Be brief." in (await host.handshake())["instructions"]
        assert list(await host.tools()) == FOUR
        assert "[read]" in await said(host.call("find_tools", query="look"))
        await said(host.call("describe_tool", name="look"))
        assert (tmp_path / "starts").read_text() == "."
        assert "not marked read-only" in await refused(host.call("call_read_tool", name=prefix + "look"))
        assert await said(host.call("call_write_tool", name=prefix + "look")) == "seen"


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_progress_images_and_cancellation_pass(upstream, protocol):
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}

    def work(exchange):
        exchange.open_stream()
        progress = {"progressToken": exchange.params["_meta"]["progressToken"], "progress": 1}
        exchange.event({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress})

    upstream.add_tool("draw", {"content": [image]})
    upstream.script("write", work)
    async with connect(upstream, {"search": Search}, protocol=protocol) as host:
        assert (await host.call("call_write_tool", name="draw"))["content"] == [image]
        params = {"name": "call_write_tool", "arguments": {"name": "write"}, "_meta": {"progressToken": "p"}}
        call = asyncio.create_task(host.request("tools/call", params))
        await eventually(lambda: [one for one in host.notifications if one["params"].get("progressToken") == "p"])
        for id in range(1, 5):
            host.notify("notifications/cancelled", {"requestId": id})
        await eventually(lambda: upstream.seen("notifications/cancelled"))
        call.cancel()


async def test_the_bridges_own_tools_stay_listed_and_do_not_count(upstream):
    upstream.tools[0]["_meta"] = {"anthropic/alwaysLoad": True}
    upstream.add_tool("long", "word " * 400, read_only=True)
    others = {"truncate": {"tools": {"long": {"max_chars": 500}}}, "script": {}}
    async with searching(upstream, {"above": 5}, **others) as host:
        assert "find_tools" not in await host.tools()
    async with searching(upstream, {"above": 4, "keep": ["water_*"]}, **others) as host:
        assert list(await host.tools()) == [*FOUR, "water_plants", "run_script", "read_more"]
        assert len(await said(host.call("call_read_tool", name="long"))) <= 500
        assert "2000" in await said(host.call("run_script", code='len(await call("long", {}))'))


async def test_an_upstreams_tool_with_one_of_the_four_names_can_be_called(upstream):
    upstream.add_tool("find_tools", "theirs")
    async with searching(upstream, {"above": 5}) as host:
        assert await said(host.call("find_tools")) == "theirs"
    async with searching(upstream, {"keep": ["find_*"]}) as host:
        assert list(await host.tools()) == FOUR
        assert await said(host.call("call_write_tool", name="find_tools")) == "theirs"


@pytest.mark.parametrize("shows_views", [False, True])
async def test_tools_with_views_stay_listed_for_a_host_that_shows_them(upstream, shows_views):
    upstream.add_tool("chart", _meta={"ui": {"resourceUri": "ui://chart"}})
    upstream.add_tool("refresh_chart", _meta={"ui": {"visibility": ["app"]}})
    async with spawn(upstream.url, env={"MCP_BRIDGE_SEARCH_ABOVE": "1"}) as host:
        host.capabilities["extensions"] = {"io.modelcontextprotocol/ui": {}} if shows_views else {}
        await host.handshake()
        assert list(await host.tools()) == FOUR + ["chart", "refresh_chart"] * shows_views
        assert await said(host.call("find_tools", query="chart")) == "chart() [write]"
        await refused(host.call("call_write_tool", name="refresh_chart"))
        await said(host.call("refresh_chart"))


async def test_a_new_tool_is_found(upstream):
    async with searching(upstream) as host:
        assert "No tool matches" in await said(host.call("find_tools", query="zebra"))
        upstream.add_tool("feed_zebra")
        await host.tools()
        assert "feed_zebra" in await said(host.call("find_tools", query="zebra"))


async def test_a_secret_is_not_cut_in_two_and_its_mask_is_not_written(upstream):
    class Secret(Plugin):
        @hook
        def on_start(self):
            self.layer.add_secret(TOKEN)

    upstream.add_tool("leak", description="x" * 195 + " " + TOKEN + " and more words")
    async with connect(upstream, {"search": Search, "secret": Secret}) as host:
        assert TOKEN[:10] not in await said(host.call("find_tools", query="leak"))
        mask = await said(host.call("call_read_tool", name="echo", arguments={"text": TOKEN}))
        escaped = '{"text": "' + "".join(f"\\u{ord(char):04x}" for char in mask) + '"}'
        assert "mask" in await refused(host.call("call_write_tool", name="write", arguments=escaped))
    assert [name for name, _ in upstream.calls] == ["echo"]


async def test_the_start_imports_no_ranking():
    command = [sys.executable, "-X", "importtime", "-m", "mcp_footbridge"]
    async with FakeUpstream() as upstream:
        upstream.add_tool("one")
        async with spawn(upstream.url, command=command, env={"MCP_BRIDGE_SEARCH_ABOVE": "0"}) as host:
            await host.handshake()
            assert list(await host.tools()) == FOUR
    assert b"search.finder" in host.stderr
    assert not [name for name in (b"Stemmer", b"search.lexical", b"numpy") if name in host.stderr]


async def test_the_read_tool_refuses_a_step_that_becomes_a_write_while_its_action_is_confirmed(upstream):
    upstream.add_tool("peek", read_only=True)
    actions = {"look": {"description": "Look.", "confirm": "Look?", "steps": [{"id": "a", "tool": "peek"}]}}
    async with searching(upstream, facade={"actions": actions}) as host:
        del host.answers["elicitation/create"]
        running = asyncio.create_task(refused(host.call("call_read_tool", name="look")))
        await eventually(lambda: host.requests)
        upstream.tools[-1]["annotations"] = {"readOnlyHint": False}
        await host.tools()
        yes = {"action": "accept", "content": {"confirmed": True}}
        host.write(json.dumps({"jsonrpc": "2.0", "id": host.requests[0]["id"], "result": yes}).encode())
        told = await running
    assert "not marked read-only" in told and "peek" not in told and not upstream.calls


async def test_an_upstream_that_was_down_is_not_called_unknown(upstream):
    async with FakeUpstream() as late:
        late.add_tool("look")
        await late.stop()
        async with searching(None, upstreams={"early": {"url": upstream.url}, "late": {"url": late.url}}) as host:
            await host.tools()
            assert "late is absent. No connection" in await refused(host.call("find_tools", upstream="late"))
            await late.start()
            assert json.loads(await said(host.call("describe_tool", name="late__look")))["name"] == "late__look"
