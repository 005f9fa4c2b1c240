"""Whoever calls a tool, and by whichever of its names, the policies judge the same call."""

import json

import pytest

from mcp_footbridge import Call, Plugin, hook, join_name, legal_name, split_name
from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_compat import Compat
from mcp_footbridge_facade import Facade
from mcp_footbridge_script import Script
from mcp_footbridge_search import Search
from mcp_footbridge_secrets_env import SecretsEnv
from support import TOKEN, refused, said

NAME, KEY = "a__sales report", "filter[x]"
SHOWN, SHOWN_KEY = legal_name(NAME), legal_name(KEY)
UNION = {"anyOf": [{"properties": {KEY: {"type": "string"}}, "required": [KEY]}, {"required": ["other"]}]}
CALLERS = {"compat": Compat, "search": Search, "script": Script, "facade": Facade, "allowlist": Allowlist}
ROUTES = {
    "direct": (SHOWN, {SHOWN_KEY: "1"}),
    "search": ("call_read_tool", {"name": SHOWN, "arguments": {SHOWN_KEY: "1"}}),
    "script": ("run_script", {"code": f"await call({SHOWN!r}, {{{SHOWN_KEY!r}: '1'}})"}),
    "step": ("act", {}),
}


@pytest.fixture
def bridge(upstream):
    def start(**allowlist):
        action = {"steps": [{"tool": SHOWN, "arguments": {SHOWN_KEY: "1"}}], "output": "Done."}
        facade = {"actions": {"act": action}, "expose": ["*"]}
        settings = {"upstreams": {"a": {"url": upstream.url}}, "search": {}, "script": {}, "facade": facade}
        return connect(None, CALLERS, {**settings, "allowlist": allowlist})

    upstream.add_tool("sales report", "Done.", read_only=True, inputSchema=UNION)
    return start


@pytest.mark.parametrize("lists_first", [True, False])
@pytest.mark.parametrize("route", ROUTES)
async def test_the_shown_name_and_keys_reach_the_tool(bridge, upstream, caplog, route, lists_first):
    name, arguments = ROUTES[route]
    async with bridge() as host:
        if lists_first:
            await host.tools()
        assert "Done." in await said(host.request("tools/call", {"name": name, "arguments": arguments}))
    assert upstream.calls == [("sales report", {KEY: "1"})]
    assert "The action act" not in caplog.text


@pytest.mark.parametrize("denied", [NAME, SHOWN])
async def test_a_hidden_tool_is_called_by_none_of_its_names(bridge, upstream, denied):
    async with bridge(deny=[denied]) as host:
        for name, arguments in [*ROUTES.values(), (NAME, {KEY: "1"}), ("sales report", {KEY: "1"})]:
            assert await refused(host.request("tools/call", {"name": name, "arguments": arguments}))
    assert not upstream.calls


async def test_a_name_wins_over_the_shown_name_of_another_tool(upstream):
    upstream.add_tool("a/b", "first")
    upstream.add_tool(legal_name("a/b"), "second")
    async with connect(upstream, {"compat": Compat}) as host:
        assert await said(host.call(legal_name("a/b"))) == "second"
        assert await said(host.call("a/b")) == "first"


async def test_a_mask_is_judged_by_the_upstream_of_a_renamed_tool(upstream, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN)
    async with FakeUpstream() as lenient:
        for server in (upstream, lenient):
            server.add_tool("write file", "Written.")
            server.add_tool("read file", "Read.", read_only=True)
        upstreams = {
            "a": {"url": upstream.url, "secrets_env": {"headers": {"Authorization": "Bearer ${KEY}"}}},
            "b": {"url": lenient.url, "secrets_env": {"refuse_masked_writes": False}},
        }
        async with connect(None, {"compat": Compat, "secrets_env": SecretsEnv}, {"upstreams": upstreams}) as host:
            await host.tools()
            for name in ("a__write file", legal_name("a__write file")):
                assert "stands for a secret" in await refused(host.call(name, text="[masked]"))
            assert await said(host.call(legal_name("a__read file"), text="[masked]")) == "Read."
            assert await said(host.call(legal_name("b__write file"), text="[masked]")) == "Written."
    assert [name for name, _ in upstream.calls] == ["read file"]


class Renamer(Plugin):
    """Renames every tool, from further out than `compat`."""

    stage = "present"
    order = -10_000
    controls_access = False

    @hook
    def on_list(self, tools):
        return [{**tool, "name": "my_" + tool["name"]} for tool in tools]

    @hook
    def on_call(self, call: Call):
        return call.replace(name=call.name.removeprefix("my_")) if call.name.startswith("my_") else None


class Reporter(Plugin):
    """Answers any call with the table of names."""

    stage = "present"

    @hook
    async def on_call(self):
        names = await self.layer.names()
        rows = {row.name: [row.upstream, row.own_name, row.shown] for row in names}
        table = {"rows": rows, "of_a": [row.name for row in names.of_upstream("a")]}
        return {"content": [{"type": "text", "text": json.dumps(table)}]}


async def test_a_plugin_outside_compat_passes_on_the_names_that_it_was_shown(upstream):
    upstream.add_tool("sales report", "Done.", inputSchema=UNION)
    plugins = {"compat": Compat, "renamer": Renamer}
    async with connect(upstream, plugins, {"renamer": {}}) as host:
        (name,) = [name for name in await host.tools() if name.startswith("my_sales")]
        assert await said(host.call(name, **{SHOWN_KEY: "1"})) == "Done."
    assert upstream.calls == [("sales report", {KEY: "1"})]


async def test_a_row_leads_back_to_the_servers_own_name(upstream):
    upstream.add_tool("sales report")
    upstreams = {"a": {"url": upstream.url, "annotate": {"names": {"write": "save"}}}}
    facade = {"actions": {"act": {"output": "Done."}}, "expose": ["*"]}
    plugins = {"annotate": Annotate, "facade": Facade, "reporter": Reporter}
    async with connect(None, plugins, {"upstreams": upstreams, "facade": facade, "reporter": {}}) as host:
        await host.tools()
        table = json.loads(await said(host.call("act")))
    assert table["rows"]["a__save"] == ["a", "write", "a__save"]
    assert table["rows"][NAME] == ["a", "sales report", SHOWN]
    assert table["rows"]["act"] == [None, "act", "act"]
    assert set(table["of_a"]) == table["rows"].keys() - {"act"}


@pytest.mark.parametrize(("upstream_name", "plain"), [("a", "b"), ("a", "_b__c"), ("", "b"), ("", "x__b"), ("", "__b")])
def test_a_joined_name_splits_into_its_parts(upstream_name, plain):
    assert split_name(join_name(upstream_name, plain), ["", "a"]) == (upstream_name, plain)
