import asyncio
import contextlib
import json
import subprocess
import sys

import pytest

from mcp_footbridge import Schema, matches, short_name, unmatched
from mcp_footbridge.testing import RpcError, connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_audit import Audit
from mcp_footbridge_compat import Compat
from mcp_footbridge_guard import Guard
from mcp_footbridge_reinit import Reinit
from support import said

COMPAT = {"compat": Compat}
TEXT = {"type": "string"}


def holding(field, **more):
    return {"type": "object", "properties": {"a": field}, **more}


async def listed(upstream, settings=None, **definition):
    upstream.add_tool("odd", **definition)
    async with connect(upstream, COMPAT, settings) as host:
        return (await host.tools()).get("odd")


@pytest.mark.parametrize(
    ("given", "mended"),
    [
        (None, {"type": "object"}),
        ({"properties": []}, {"type": "object"}),
        (holding(True), holding({})),
        (holding({"type": "array"}), holding({"type": "array", "items": {}})),
        (holding({"type": "str", "required": True}), holding(TEXT, required=["a"])),
        (holding({"minimum": 1, "exclusiveMinimum": True}), holding({"exclusiveMinimum": 1})),
        (holding({"$ref": "#/gone"}), holding({"description": '$ref: "#/gone"'})),
        (
            holding({"items": [TEXT], "additionalItems": {"$ref": "#/properties/a/items/0"}}),
            holding({"prefixItems": [TEXT], "items": {"$ref": "#/$defs/moved0"}}, **{"$defs": {"moved0": TEXT}}),
        ),
    ],
)
async def test_a_schema_is_mended(upstream, caplog, given, mended):
    assert (await listed(upstream, inputSchema=given))["inputSchema"] == mended
    assert "'odd'" in caplog.text


async def test_a_union_keeps_its_arguments_and_its_condition(upstream):
    branches = [{"properties": {"id": TEXT, key: TEXT}, "required": ["id", key]} for key in ("note", "address")]
    tool = await listed(upstream, inputSchema={"oneOf": branches})
    fields = dict.fromkeys(("id", "note", "address"), TEXT)
    assert tool["inputSchema"] == {"type": "object", "properties": fields, "required": ["id"]}
    assert Schema(json.loads(tool["description"].partition(": ")[2])).problems({"id": "1"})


async def test_malformed_members_are_dropped(upstream):
    odd = {"description": None, "annotations": {"readOnlyHint": "true"}, "icons": [{}], "outputSchema": TEXT}
    assert await listed(upstream, **odd) == {"name": "odd", "inputSchema": {"type": "object"}, "annotations": {}}


@pytest.mark.parametrize(("pattern", "kept"), [(r"^[\w\-]+(?:\.\d)?$", True), (r"(?P<a>b)", False), (r"a\-b", False)])
async def test_an_output_pattern_must_be_javascripts(upstream, pattern, kept):
    tool = await listed(upstream, outputSchema=holding({"pattern": pattern}))
    assert ("pattern" in tool["outputSchema"]["properties"]["a"]) == kept


@pytest.mark.parametrize("enabled", [True, False])
async def test_a_tool_that_takes_no_object_is_left_out(upstream, enabled):
    assert (await listed(upstream, {"compat": {"enabled": enabled}}, inputSchema=TEXT) is None) == enabled


@pytest.mark.parametrize("old", ["files/read", "読む", "x" * 65])
async def test_a_renamed_tool_has_its_old_name_beneath(upstream, tmp_path, old):
    upstream.add_tool(old, lambda **given: json.dumps(given), inputSchema={"properties": {"$top": TEXT}})
    plugins = {**COMPAT, "allowlist": Allowlist, "audit": Audit}
    settings = {"allowlist": {"allow": [old]}, "audit": {"path": str(tmp_path / "log")}}
    async with connect(upstream, plugins, settings) as host:
        ((new, tool),) = (await host.tools()).items()
        (key,) = tool["inputSchema"]["properties"]
    async with connect(upstream, plugins, settings) as host:  # This host has kept its list.
        for name in (new, old):
            assert await said(host.call(name, **{key: "1"})) == '{"$top": "1"}'
    assert new != old and new.isascii() and len(new) <= 64
    assert {json.loads(line)["tool"] for line in (tmp_path / "log").read_bytes().splitlines()} == {old}
    async with connect(upstream, plugins, {**settings, "allowlist": {"deny": [old]}}) as host:
        with pytest.raises(RpcError):
            await host.call(new)
    assert len(upstream.calls) == 2


async def test_a_name_that_mcp_allows_is_kept(upstream, caplog):
    upstream.add_tool("admin.delete-all_2")
    async with connect(upstream, COMPAT) as host:
        assert "admin.delete-all_2" in await host.tools()
    assert "admin.delete" not in caplog.text


@pytest.mark.parametrize("old", ["files/delete", "files/" + "x" * 65])
@pytest.mark.parametrize(("table", "key"), [("allowlist", "deny"), ("guard", "confirm")])
async def test_the_listed_name_works_in_settings(upstream, caplog, old, table, key):
    upstream.add_tool(old)
    async with connect(upstream, COMPAT) as host:
        (new,) = [name for name in await host.tools() if name.startswith("files")]
    assert "the host's own rules" in caplog.text
    async with connect(upstream, {**COMPAT, "allowlist": Allowlist, "guard": Guard}, {table: {key: [new]}}) as host:
        host.answers["elicitation/create"] = {"action": "decline"}
        await host.tools()
        for name in (new, old):
            with contextlib.suppress(RpcError):
                await host.call(name)
        await said(host.call("write"))
    assert upstream.calls == [("write", {})]
    assert "matches no tool" not in caplog.text


@pytest.mark.parametrize("lists_first", [True, False])
async def test_the_hosts_argument_is_dropped_unless_it_is_declared(upstream, lists_first):
    upstream.add_tool("plain")
    upstream.add_tool("own", inputSchema={"type": "object", "properties": {"wait_for_previous": {}}})
    async with connect(upstream, COMPAT) as host:
        if lists_first:
            await host.tools()
        for name in ("plain", "own"):
            await said(host.call(name, wait_for_previous=True))
    assert upstream.calls == [("plain", {}), ("own", {"wait_for_previous": True})]


async def test_a_call_needs_no_list(upstream):
    async with connect(upstream, COMPAT) as host:
        await said(host.call("write"))
    assert not upstream.seen("tools/list")


def test_a_long_name_is_matched_by_its_short_form():
    name = "x" * 65
    assert short_name(name[1:]) == name[1:] and short_name(name) != short_name(name + "x")
    assert matches(name, [short_name(name)]) and not matches(name, ["*_*"])
    assert not unmatched({short_name(name): None}, [name])


@pytest.mark.parametrize("command", ["check", "lint"])
async def test_the_commands_name_the_tool(upstream, command):
    upstream.add_tool("odd", read_only=True, inputSchema=TEXT)
    words = [sys.executable, "-m", "mcp_footbridge", command, upstream.url]
    out = (await asyncio.to_thread(subprocess.run, words, capture_output=True, text=True)).stdout
    assert "odd" in out and "is left out" in " ".join(out.split())


async def test_a_call_outlives_a_list_that_fails_in_a_new_session(upstream):
    async with connect(upstream, {**COMPAT, "reinit": Reinit}) as host:
        await host.tools()
        upstream.script("tools/list", lambda exchange: exchange.fail(-32603, "no list"))
        upstream.expire()
        with pytest.raises(RpcError):  # This call finds that the session is gone.
            await host.call("write")
        await said(host.call("write"))
