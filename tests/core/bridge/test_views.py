"""The view of an MCP App works behind an upstream's name, and reaches nothing that is hidden."""

import asyncio

import pytest

from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_search import Search
from support import LEGACY, MODERN, refused, said

VIEW = "ui://monitor/view.html"
APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}


def furnish(server, name):
    server.add_tool("show", f"{name} shown", _meta={"ui": {"resourceUri": VIEW}})
    server.add_tool("poll", f"{name} polled", _meta={"ui": {"visibility": ["app"]}})
    server.add_tool("think", _meta={"ui": {"visibility": ["model"]}})
    server.script("resources/read", lambda x: x.reply({"contents": [{"uri": VIEW, "text": name}]}))


@pytest.fixture
async def other():
    async with FakeUpstream() as server:
        yield server


@pytest.fixture
async def monitor():
    async with FakeUpstream() as server:
        furnish(server, "monitor")
        yield server


@pytest.fixture
def bridge(monitor, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAIT_SECONDS", 20)

    def start(main=None, more=None, protocol=MODERN, **allowlist):
        settings = {"upstreams": {"monitor": {"url": monitor.url}, **(more or {})}, "allowlist": allowlist}
        return connect(main, {"allowlist": Allowlist}, settings, protocol=protocol)

    return start


async def declare_apps(host):
    host.capabilities |= APPS
    await host.handshake()


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_a_view_is_read_and_calls_its_tools_by_their_plain_names(bridge, protocol):
    async with bridge(protocol=protocol, deny=["monitor__think"]) as host:
        await declare_apps(host)
        assert await said(host.call("poll")) == "monitor polled"  # The host has listed nothing yet.
        tools = await host.tools()
        assert list(tools) == ["monitor__show", "monitor__poll", "show", "poll"]
        assert tools["show"]["_meta"] == tools["poll"]["_meta"] == {"ui": {"visibility": ["app"]}}
        uri = tools["monitor__show"]["_meta"]["ui"]["resourceUri"]
        assert (await host.request("resources/read", {"uri": uri}))["contents"][0]["text"] == "monitor"


async def test_a_host_without_apps_is_shown_no_second_name(bridge):
    async with bridge() as host:
        assert list(await host.tools()) == ["monitor__show", "monitor__poll", "monitor__think"]
        assert await said(host.call("poll")) == "monitor polled"
        assert "Unknown tool" in await refused(host.call("think"))


async def test_a_hidden_tool_stays_hidden_from_the_view_and_the_log_names_it(bridge, monitor, caplog):
    async with bridge(allow=["monitor__show"]) as host:
        await declare_apps(host)
        assert list(await host.tools()) == ["monitor__show", "show"]
        assert "Unknown tool" in await refused(host.call("poll"))
    assert not monitor.calls and "hide monitor__poll" in caplog.text


@pytest.mark.parametrize("deny", [[], ["other__poll"]])
async def test_a_name_that_two_views_use_leads_to_neither_server(bridge, monitor, other, caplog, deny):
    furnish(other, "other")
    async with bridge(more={"other": {"url": other.url}}, deny=deny) as host:
        await declare_apps(host)
        tools = await host.tools()
        assert "poll" not in tools and "Unknown tool" in await refused(host.call("poll"))
        views = [tools[f"{name}__show"]["_meta"]["ui"]["resourceUri"] for name in ("monitor", "other")]
        pages = await asyncio.gather(*(host.request("resources/read", {"uri": uri}) for uri in views))
        assert [page["contents"][0]["text"] for page in pages] == ["monitor", "other"]
    assert not monitor.calls + other.calls and "named poll too" in caplog.text


async def test_the_main_upstream_keeps_its_names_even_if_they_are_hidden(bridge, monitor, other):
    other.add_tool("poll")
    other.add_tool("show", "main shown")
    async with bridge(other, deny=["poll"]) as host:
        await declare_apps(host)
        assert "poll" not in await host.tools() and "Unknown tool" in await refused(host.call("poll"))
        assert await said(host.call("show")) == "main shown"
    assert not monitor.calls


async def test_a_view_reaches_an_ordinary_tool_behind_the_search(monitor):
    settings = {"upstreams": {"monitor": {"url": monitor.url}}, "search": {}}
    monitor.add_tool("history", "the history", read_only=True)
    async with connect(None, {"search": Search}, settings, protocol=MODERN) as host:
        await declare_apps(host)
        tools = await host.tools()
        assert "monitor__history" not in tools
        assert tools["history"]["_meta"] == {"ui": {"visibility": ["app"]}}
        assert await said(host.call("history")) == "the history"
