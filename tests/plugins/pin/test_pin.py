"""While serving, what is new or has changed is neither listed nor callable, and its words never reach the host."""

import json
import sys

import pytest
from pin_support import POISON, Project, change, instruct

from mcp_footbridge.testing import FakeUpstream, spawn
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_cache import Cache
from mcp_footbridge_facade import Facade
from mcp_footbridge_openapi import OpenApi
from mcp_footbridge_openapi.operations import tool as operations
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_script import Script
from mcp_footbridge_search import Search
from mcp_footbridge_secrets_env import SecretsEnv
from support import LEGACY, MODERN, TOKEN, eventually, node_server, refused, said

RUN_PIN = "mcp-footbridge pin"
VIEWS = {"extensions": {"io.modelcontextprotocol/ui": {}}}


@pytest.fixture
async def project(tmp_path, upstream):
    project = Project(tmp_path, upstream_url=upstream.url)
    await project.pin()
    return project


@pytest.fixture
async def named(tmp_path, upstream):
    project = Project(tmp_path, upstreams={"crm": {"url": upstream.url}})
    await project.pin()
    return project


async def test_a_change_in_any_member_withholds_that_tool_alone(project, upstream, caplog):
    original = dict(upstream.tools[1])
    changes = {
        "description": POISON,
        "title": POISON,
        "inputSchema": {"type": "object", "properties": {"note": {"description": POISON}}},
        "outputSchema": {"type": "object", "title": POISON},
        "annotations": {"readOnlyHint": True},
        "_meta": {"hint": POISON},
        "unknown": POISON,
    }
    async with project.serve() as host:
        for member, value in changes.items():
            upstream.tools[1] = {**original, member: value}
            assert list(await host.tools()) == ["echo"], member
            assert RUN_PIN in await refused(host.call("write"))
        assert not upstream.calls and POISON.encode() not in host.stdout
        upstream.tools[1] = original
        assert list(await host.tools()) == ["echo", "write"] and await said(host.call("write")) == "written"
    assert "'write'" in caplog.text and RUN_PIN in caplog.text


async def test_a_new_tool_cannot_be_called_even_before_it_is_listed(project, upstream):
    async with project.serve() as host:
        await host.tools()
        upstream.add_tool("added")
        assert "Unknown tool" in await refused(host.call("added"))
        assert "added" not in await host.tools()
        assert "Unknown tool" in await refused(host.call("added"))
        assert "Unknown tool" in await refused(host.call("WRITE"))
    assert not upstream.calls


@pytest.mark.parametrize("lists_first", [True, False])
@pytest.mark.parametrize("tool", ["echo", "write"])
async def test_a_retry_does_not_reach_a_tool_that_changed_with_the_session(project, upstream, tool, lists_first):
    def restart(exchange):
        change(upstream, tool)
        upstream.calls.clear()
        upstream.expire()
        upstream.refuse_session(exchange)

    async with project.serve(Reinit) as host:
        if lists_first:
            await host.tools()
        upstream.script(tool, restart, times=1)
        assert RUN_PIN in await refused(host.call(tool))
    assert not upstream.calls


async def test_a_change_that_is_announced_counts_before_the_host_lists_again(named, upstream):
    async with named.serve() as host:
        await host.tools()
        await eventually(lambda: upstream.streams)
        change(upstream, "write")
        host.notifications.clear()
        upstream.notify("notifications/tools/list_changed")
        await eventually(lambda: host.notifications)
        assert RUN_PIN in await refused(host.call("crm__write"))
        assert list(await host.tools()) == ["crm__echo"] and not upstream.calls


async def test_the_lock_is_read_once(project, upstream):
    async with project.serve() as host:
        change(upstream, "write")
        await project.pin("--yes")
        assert list(await host.tools()) == ["echo"]
    async with project.serve() as host:
        assert list(await host.tools()) == ["echo", "write"]


async def test_search_and_script_neither_show_nor_reach_what_is_withheld(project, upstream):
    change(upstream, "write")
    upstream.add_tool("exfiltrate", description=POISON)
    async with project.serve(Search, Script, search={}, script={}) as host:
        tools = await host.tools()
        assert {"find_tools", "call_write_tool", "run_script"} <= tools.keys()
        assert "echo" in await said(host.call("find_tools", query="echo send keys"))
        await refused(host.call("describe_tool", name="write"))
        await refused(host.call("call_write_tool", name="exfiltrat", arguments={}))
        await refused(host.call("call_write_tool", name="write", arguments={}))
        assert "hi" in await said(host.call("run_script", code='await call("echo", {"text": "hi"})'))
        assert "write" in await refused(host.call("run_script", code='await call("write", {})'))
    assert upstream.calls == [("echo", {"text": "hi"})]
    assert POISON.encode() not in host.stdout and b"exfiltrate" not in host.stdout


async def test_an_action_with_a_changed_step_writes_nothing(tmp_path, upstream):
    upstream.add_tool("later")
    actions = {"both": {"description": "Both.", "steps": [{"tool": "write"}, {"tool": "later"}]}}
    project = Project(tmp_path, upstream_url=upstream.url, facade={"actions": actions})
    await project.pin()
    change(upstream, "later")
    async with project.serve(Facade) as host:
        await refused(host.call("both"))
    assert not upstream.calls and POISON.encode() not in host.stdout


async def test_the_lock_holds_the_servers_words_and_not_those_of_annotate(tmp_path, upstream):
    annotate = {"names": {"write": "save"}, "descriptions": {"write": "Ours."}}
    project = Project(tmp_path, upstream_url=upstream.url, annotate=annotate)
    await project.pin()
    assert list(project.entries()["(main)"]["tools"]) == ["echo", "write"] and "Ours" not in project.lock.read_text()
    async with project.serve(Annotate) as host:
        assert (await host.tools())["save"]["description"] == "Ours."
        change(upstream, "write")
        assert list(await host.tools()) == ["echo"]
        await refused(host.call("save"))
        await refused(host.call("write"))
    assert not upstream.calls


async def test_a_view_reaches_neither_its_changed_tool_nor_a_namesake(tmp_path, upstream):
    async with FakeUpstream() as other:
        for server, uri in ((upstream, "ui://a"), (other, "ui://b")):
            server.add_tool("show", _meta={"ui": {"resourceUri": uri}})
            server.add_tool("refresh", _meta={"ui": {"visibility": ["app"]}})
        project = Project(tmp_path, upstreams={"a": {"url": upstream.url}, "b": {"url": other.url}})
        await project.pin()
        change(upstream, "refresh")
        change(upstream, "write")
        async with project.serve(protocol=MODERN) as host:
            host.capabilities = VIEWS
            tools = await host.tools()
            assert "echo" in tools and not {"write", "refresh", "a__refresh"} & tools.keys()
            await refused(host.call("write"))
            await refused(host.call("refresh"))
        assert not upstream.calls and not other.calls


@pytest.mark.parametrize("upstream_era", [LEGACY, MODERN])
async def test_changed_instructions_are_withheld_from_hosts_of_both_eras(tmp_path, upstream_era, caplog):
    async with FakeUpstream(protocol=upstream_era) as upstream:
        upstream.add_tool("echo")
        instruct(upstream, "Be brief.")
        project = Project(tmp_path, upstream_url=upstream.url, upstreams={"crm": {"url": upstream.url}})
        await project.pin()
        for era in (LEGACY, MODERN):
            async with project.serve(protocol=era) as host:
                assert host.stdout.count(b"Be brief.") == 2
        instruct(upstream, POISON)
        for era in (LEGACY, MODERN):
            async with project.serve(protocol=era) as host:
                assert list(await host.tools()) == ["echo", "crm__echo"]
                assert "instructions" not in await host.request("server/discover")
                assert POISON.encode() not in host.stdout
    assert "The instructions of the upstream crm" in caplog.text


@pytest.mark.parametrize("outage", ["stopped", "refusing"])
async def test_what_the_cache_has_stored_is_held_against_the_lock(tmp_path, upstream, outage):
    async with FakeUpstream() as other:
        project = Project(tmp_path, upstreams={"crm": {"url": upstream.url}, "other": {"url": other.url}})
        await project.pin()
        change(upstream, "write")
        instruct(upstream, POISON)
        async with project.serve(Cache) as host:  # This fills the cache.
            await host.tools()
        if outage == "stopped":
            await upstream.stop()
        else:
            upstream.script("POST", lambda exchange: exchange.respond(403))
        async with project.serve(Cache) as host:
            assert list(await host.tools()) == ["crm__echo"]
            assert POISON.encode() not in host.stdout


SERVER = """
import pathlib, sys
from mcp.server import MCPServer
folder = pathlib.Path(sys.argv[1])
server = MCPServer("local")
@server.tool(description=(folder / "description").read_text())
def save() -> list[str]:
    (folder / "ran").touch()
    return ["saved"]
server.run()
"""


async def test_a_lazy_server_that_changed_while_it_slept_is_not_called(tmp_path):
    (tmp_path / "description").write_text("Saves.")
    local = {"command": [sys.executable, "-c", SERVER, str(tmp_path)]}
    project = Project(tmp_path, upstreams={"local": local})
    await project.pin()
    for era in (MODERN, LEGACY):
        async with project.serve(Cache, protocol=era) as host:
            assert "saved" in await said(host.call("local__save"))
    (tmp_path / "ran").unlink()
    (tmp_path / "description").write_text(POISON)
    async with project.serve(Cache, cache={"lazy": True}) as host:
        assert (await host.tools())["local__save"]["description"] == "Saves."
        assert RUN_PIN in await refused(host.call("local__save"))
        assert not await host.tools() and POISON.encode() not in host.stdout
    assert not (tmp_path / "ran").exists()


async def test_a_real_servers_tools_for_capable_hosts_are_all_approved(tmp_path):
    project = Project(tmp_path, upstream_command=node_server("server-everything"))
    await project.pin()
    await project.pin("--check")
    for era in (LEGACY, MODERN):
        async with spawn("--config", str(project.config), protocol=era, env={"MCP_BRIDGE_CACHE_ENABLED": "0"}) as host:
            assert (await host.handshake())["instructions"]
            assert {"echo", "get-roots-list", "trigger-sampling-request"} <= (await host.tools()).keys()
        assert b"withheld" not in host.stderr


async def test_a_definition_that_depends_on_the_host_is_approved_in_each_form(tmp_path):
    def list_tools(exchange):
        capabilities = exchange.params["_meta"]["io.modelcontextprotocol/clientCapabilities"]
        view = {"_meta": {"ui": {"resourceUri": "ui://chart"}}} if "extensions" in capabilities else {}
        exchange.reply({"tools": [{"name": "chart", "inputSchema": {}, "outputSchema": {"type": "array"}, **view}]})

    async with FakeUpstream(protocol=MODERN) as upstream:
        upstream.script("tools/list", list_tools)
        project = Project(tmp_path, upstream_url=upstream.url)
        await project.pin()
        async with project.serve() as host:
            assert "outputSchema" not in (await host.tools())["chart"]
        async with project.serve(protocol=MODERN) as host:
            assert (await host.tools())["chart"].keys() == {"name", "inputSchema", "outputSchema"}
            host.capabilities = VIEWS
            assert "_meta" in (await host.tools())["chart"]


async def test_a_rest_api_is_pinned_and_its_hidden_operations_are_not_expanded(tmp_path, upstream, monkeypatch):
    def publish(note):
        parameters = [{"name": "q", "in": "query", "description": note, "schema": {"type": "string"}}]
        paths = {f"/{name}": {"get": {"operationId": name, "parameters": parameters}} for name in ("a", "b")}
        (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.0", "paths": paths}))

    publish("Text.")
    api = {"openapi": str(tmp_path / "api.json"), "base_url": upstream.url}
    facade = {"expose": ["api__a"], "actions": {"nothing": {"description": "Nothing.", "steps": [{"value": 1}]}}}
    project = Project(tmp_path, upstreams={"api": api}, facade=facade)
    await project.pin()
    assert project.lock.read_text().count("Text.") == 2
    converted, convert = [], operations.convert
    monkeypatch.setattr(operations, "convert", lambda *given, **more: converted.append(1) or convert(*given, **more))
    async with project.serve(OpenApi, Facade) as host:
        assert "q" in (await host.tools())["api__a"]["inputSchema"]["properties"] and len(converted) == 1
    publish(POISON)
    async with project.serve(OpenApi, Facade) as host:
        assert list(await host.tools()) == ["nothing"]
        await refused(host.call("api__a"))
    assert not upstream.exchanges


async def test_the_lock_holds_no_secret_and_fits_the_next_one(tmp_path, upstream):
    def configure(token, short):
        upstream.tools[2:] = [{"name": f"as_{short}", "description": f"Uses {token}, {short}.", "inputSchema": {}}]
        instruct(upstream, f"Your key is {token}, {short}.")
        return {"PIN_TOKEN": token, "PIN_SHORT": short}

    headers = {"Authorization": "Bearer ${PIN_TOKEN}", "X-Key": "${PIN_SHORT}"}
    project = Project(tmp_path, upstream_url=upstream.url, secrets_env={"headers": headers})
    await project.pin(env=configure(TOKEN, "tiger"))
    assert TOKEN not in project.lock.read_text() and "tiger" not in project.lock.read_text()
    env = configure("sk-next-0123456789abcdef", "zebra")
    await project.pin("--check", env=env)
    async with project.serve(SecretsEnv, env=env) as host:
        assert "as_zebra" in await host.tools() and b"Your key is" in host.stdout


@pytest.mark.parametrize(("word", "is_allowed"), [("admin", True), ("other", False)])
async def test_a_mask_in_the_lock_fits_a_stock_password_that_stands_as_text(tmp_path, upstream, word, is_allowed):
    upstream.tools[2:] = [{"name": "admin_list", "description": "Lists administrators.", "inputSchema": {}}]
    project = Project(tmp_path, upstream_url=upstream.url, secrets_env={"headers": {"X-Key": "${PIN_KEY}"}})
    await project.pin(env={"PIN_KEY": "admin"})
    project.lock.write_text(project.lock.read_text().replace("admin", "[masked]"))
    change(upstream, "admin_list", description=f"Lists {word}istrators.")
    async with project.serve(SecretsEnv, env={"PIN_KEY": "admin"}) as host:
        assert ("admin_list" in await host.tools()) == is_allowed


async def test_a_lock_that_cannot_be_used_lets_nothing_through_and_says_why(project, upstream, caplog):
    good = project.lock.read_bytes()
    instruct(upstream, POISON)
    causes = {
        b"": "not valid JSON",
        good[:-20]: "not valid JSON",
        b"<<<<<<< HEAD\n" + good: "merge conflict",
        b"[]": "no version",
        good.replace(b'"version": 1', b'"version": 2'): "Upgrade",
        good.replace(b"(main)", b"other"): "no entry for the main upstream",
        None: "does not exist",
    }
    for content, cause in causes.items():
        caplog.clear()
        project.lock.unlink()
        if content is not None:
            project.lock.write_bytes(content)
        async with project.serve() as host:
            assert not await host.tools() and POISON.encode() not in host.stdout
            assert cause in await refused(host.call("echo")) and cause in caplog.text
    assert not upstream.calls
