"""The pair of tools for each upstream: what their descriptions hold, and what they may call."""

import json
import re
import sys

import pytest

from mcp_footbridge import Plugin
from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_cache import Cache
from mcp_footbridge_facade import Facade
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_search import Search
from support import refused, said

FOUR = ["find_tools", "describe_tool", "call_read_tool", "call_write_tool"]
OTHERS = {"allowlist": Allowlist, "cache": Cache, "facade": Facade, "reinit": Reinit}
TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
SERVER = """
import json, pathlib, sys
tool = {"name": "look", "inputSchema": {}, "annotations": {"readOnlyHint": not pathlib.Path(sys.argv[1]).exists()}}
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [tool]},
    "tools/call": {"content": [{"type": "text", "text": "seen"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}), flush=True)
"""


def taking(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def bridge(upstream, names=("shop",), *, main=None, search=None, plugins=None, **settings):
    running = {"search": Search, **{name: OTHERS[name] for name in settings if name in OTHERS}, **(plugins or {})}
    upstreams = {name: {"url": upstream.url} for name in names} | settings.pop("upstreams", {})
    return connect(
        main, running, {"search": {"signatures": True, **(search or {})}, "upstreams": upstreams, **settings}
    )


async def description(host, name):
    return (await host.tools())[name]["description"]


def add_many(upstream, count):
    for number in range(count):
        schema = taking("owner", "repository", owner=TEXT, repository=TEXT, **{f"field_{number}": INTEGER})
        upstream.add_tool(f"look_at_thing_{number}", read_only=number % 2 == 0, inputSchema=schema)


async def test_each_upstream_has_a_pair_that_calls_only_its_own_tools(upstream):
    async with bridge(upstream, ["a", "b"]) as host:
        tools = await host.tools()
        assert list(tools) == [*FOUR[:2], "a_read", "a_write", "b_read", "b_write"]
        assert tools["a_read"]["annotations"]["readOnlyHint"]
        assert tools["a_read"]["_meta"] == {"anthropic/alwaysLoad": True}
        assert tools["a_write"]["description"].startswith("write(")
        assert "Use a_write" in await refused(host.call("a_read", name="write"))
        assert "through b_write" in await refused(host.call("a_write", name="b__write"))
        assert upstream.calls == []
        for name in ("echo", "a__echo"):
            assert await said(host.call("a_read", name=name, arguments={"text": "hi"})) == "hi"
        assert await said(host.call("call_read_tool", name="b__echo", arguments={"text": "hi"})) == "hi"


async def test_without_the_key_there_is_no_other_way_to_write(upstream):
    async with bridge(upstream, search={"signatures": False}) as host:
        assert list(await host.tools()) == FOUR
        await refused(host.call("shop_write", name="write"))
    assert upstream.calls == []


async def test_a_hidden_tool_appears_nowhere_and_an_empty_caller_is_not_listed(upstream):
    upstream.add_tool("wipe_disk")
    async with bridge(upstream, allowlist={"allow": ["shop__echo"]}) as host:
        answers = [await host.tools(), await refused(host.call("shop_write", name="wipe_disc"))]
        await refused(host.call("shop_write", name="wipe_disk"))
    assert list(answers[0]) == [*FOUR[:2], "shop_read"]
    assert "wipe_disk" not in json.dumps(answers)
    assert upstream.calls == []


async def test_the_main_upstream_and_actions_are_listed_by_the_general_pair(upstream):
    actions = {"greet": {"description": "Say hello.", "steps": [{"id": "a", "tool": "shop__write"}]}}
    async with bridge(upstream, main=upstream, facade={"actions": actions, "expose": ["*"]}) as host:
        assert "\necho(" in await description(host, "call_read_tool")
        assert "greet() # Say hello" in await description(host, "call_write_tool")
        await refused(host.call("shop_write", name="greet"))


async def test_a_caller_has_a_legal_name_that_no_other_tool_has(upstream):
    upstream.add_tool("shop_read", "the real one")
    async with bridge(
        upstream, ["shop", "a-b", "a_b", "x" * 70], main=upstream, search={"keep": ["shop_read"]}
    ) as host:
        tools = await host.tools()
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in tools)
        assert len({name.replace("-", "_") for name in tools}) == 4 + 8 + 1
        assert await said(host.call("shop_read")) == "the real one"
        for name in tools.keys() - {*FOUR, "shop_read"}:
            assert await said(host.call(name, name="echo", arguments={"text": "hi"})) == "hi"


async def test_a_tool_with_an_odd_name_is_called_as_it_is_listed(upstream):
    upstream.add_tool("sales report (new)", "Done.")
    async with bridge(upstream) as host:
        [listed] = re.findall(r"^(\w*sales\w*)\(", await description(host, "shop_write"), re.MULTILINE)
        for name in (listed, "sales report (new)", "shop__sales report (new)"):
            assert await said(host.call("shop_write", name=name)) == "Done."


async def test_the_reader_refuses_a_tool_that_changes_before_a_retry(upstream):
    async with bridge(upstream, reinit={}) as host:
        await host.tools()
        upstream.expire()
        upstream.tools[0]["annotations"] = {}
        assert "read-only" in await refused(host.call("shop_read", name="echo"))
    assert upstream.calls == []


async def test_a_lazy_servers_live_tool_counts(upstream, tmp_path):
    settings = {"upstreams": {"desk": {"command": [sys.executable, "-c", SERVER, str(tmp_path / "writes")]}}}
    async with bridge(upstream, **settings, cache={"lazy": True}) as host:
        await host.tools()
    (tmp_path / "writes").touch()
    async with bridge(upstream, **settings, cache={"lazy": True}) as host:
        assert "look()" in await description(host, "desk_read")
        assert "not marked read-only" in await refused(host.call("desk_read", name="look"))
        assert await said(host.call("desk_write", name="look")) == "seen"


async def test_a_host_that_kept_its_list_calls_at_once_or_hears_why_not(upstream):
    async with FakeUpstream() as down:
        await down.stop()
        async with bridge(upstream, upstreams={"down": {"url": down.url}}) as host:
            assert await said(host.call("shop_read", name="echo", arguments={"text": "hi"})) == "hi"
            assert "No connection" in await refused(host.call("down_read", name="look"))
            assert (await description(host, "find_tools")).endswith(": down.")


@pytest.mark.parametrize(("upstreams", "limit"), [(4, 14_000), (50, 48_500)])
async def test_the_list_keeps_to_its_limits_and_is_shared_evenly(upstream, upstreams, limit):
    add_many(upstream, 300 if upstreams == 4 else 40)
    async with bridge(upstream, [f"server{number}" for number in range(upstreams)]) as host:
        tools = list((await host.tools()).values())
    lengths = [len(tool["description"]) for tool in tools[4:]]
    assert limit - 1000 < len(json.dumps(tools, separators=(",", ":"))) <= limit
    assert max(lengths) <= min(2000, min(lengths) + 150)


async def test_shared_arguments_are_said_once_and_the_rest_is_named_or_counted(upstream):
    add_many(upstream, 400)
    async with bridge(upstream) as host:
        text = await description(host, "shop_read")
    signed, named = re.findall(r"^\w+\(", text, re.MULTILINE), re.search("By name: (.*)", text)[1].split()
    assert len(text) <= 2000
    assert text.count("owner,repository") == 1
    assert "look_at_thing_0(*,field_0?:int)" in text
    assert text.endswith(f"\n{201 - len(signed) - len(named)} more: find_tools")


async def test_a_used_tool_has_its_signature_at_the_next_start_and_not_before(upstream):
    add_many(upstream, 400)
    async with bridge(upstream) as host:
        before = await host.tools()
        await said(host.call("shop_read", name="look_at_thing_398", arguments={"owner": "a", "repository": "b"}))
        assert await host.tools() == before
    assert "look_at_thing_398" not in json.dumps(before)
    async with bridge(upstream) as host:
        assert "look_at_thing_398(*,field_398?:int)" in await description(host, "shop_read")


async def test_an_unknown_name_is_answered_with_the_nearest_signatures(upstream):
    upstream.add_tool("issue_create_issue", inputSchema=taking("title", title=TEXT))
    async with bridge(upstream) as host:
        told = await refused(host.call("shop_write", name="create_issue"))
    assert "issue_create_issue(title: str) through shop_write" in told
    assert upstream.calls == []


async def test_a_guess_that_the_server_would_ignore_is_refused_or_pointed_out(upstream):
    upstream.add_tool("edit", "Done.", inputSchema=taking(dryRun={"type": "boolean"}, body=taking(title=TEXT)))
    async with bridge(upstream) as host:
        assert "dry_run is spelled dryRun" in await refused(
            host.call("shop_write", name="edit", arguments={"dry_run": 1})
        )
        assert "belongs inside body" in await refused(host.call("shop_write", name="edit", arguments={"title": "x"}))
        result = await host.call("shop_write", name="edit", arguments={"colour": "red"})
    assert "may have ignored colour" in result["content"][1]["text"]
    assert upstream.calls == [("edit", {"colour": "red"})]


async def test_an_option_of_another_plugin_is_offered_and_applied_before_the_check(upstream):
    class Adds(Plugin):
        call_options = {"count": {"type": "string", "description": "It gives the count."}}

        async def apply_options(self, call, options):
            return call.replace(arguments={**call.arguments, **options})

    upstream.add_tool("order", "Done.", inputSchema=taking("count", count=INTEGER))
    async with bridge(upstream, plugins={"adds": Adds}) as host:
        tools = await host.tools()
        assert json.dumps(tools).count("It gives the count.") == 1
        assert "count" in tools["shop_write"]["inputSchema"]["properties"]
        assert "do not fit" in await refused(host.call("shop_write", name="order", count="many"))
        await said(host.call("shop_write", name="order", count="3"))
    assert upstream.calls == [("order", {"count": 3})]
