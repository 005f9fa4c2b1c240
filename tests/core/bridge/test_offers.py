"""A named upstream's resources, prompts and instructions reach the host, unless the settings withhold them."""

import asyncio
import json
import sys

import pytest

from mcp_footbridge import SettingsError, short_name
from mcp_footbridge.testing import FakeUpstream, RpcError, connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_cache import Cache
from mcp_footbridge_compat import Compat
from mcp_footbridge_facade import Facade
from mcp_footbridge_secrets_env import SecretsEnv
from support import LEGACY, MODERN, eventually, refused, said

PLUGINS = {"allowlist": Allowlist, "compat": Compat, "facade": Facade, "secrets_env": SecretsEnv}
UPDATED = "notifications/resources/updated"
LONG = "summarise_" + "x" * 54
PAGE = {"type": "ref/resource", "uri": "wiki://page/{id}"}
NARROWING = [
    {"allowlist": {"deny": ["wiki__edit"]}},
    {"facade": {"expose": ["wiki__find"], "actions": {"act": {"steps": [{"tool": "wiki__edit"}]}}}},
]
eras = pytest.mark.parametrize("protocol", [LEGACY, MODERN])


def link(uri):
    return {"content": [{"type": "resource_link", "uri": uri, "name": "found"}]}


def furnish(server, name):
    """Give a server a resource of its own, one that every server has, a template, prompts and completions."""
    resources = [{"uri": uri, "name": name} for uri in (f"{name}://home", "demo://readme")]
    template = {"uriTemplate": f"{name}://page/{{id}}", "name": name}
    server.capabilities |= {"completions": {}}
    server.add_tool("find", link)
    server.add_tool("edit", link)
    server.script("resources/list", lambda x: x.reply({"resources": resources}))
    server.script("resources/templates/list", lambda x: x.reply({"resourceTemplates": [template]}))
    server.script("resources/read", lambda x: x.reply({"contents": [{"uri": x.params["uri"], "text": name}]}))
    server.script("prompts/list", lambda x: x.reply({"prompts": [{"name": "greet"}, {"name": LONG}]}))
    server.script("prompts/get", lambda x: x.reply({"description": f"{name} {x.params['name']}", "messages": []}))
    server.script("completion/complete", lambda x: x.reply({"completion": {"values": [name]}}))
    about = {"capabilities": server.capabilities, "instructions": f"Advice of {name}."}
    server.script("server/discover", lambda x: x.reply({**about, "supportedVersions": [MODERN]}))

    def initialize(exchange):
        server.sessions.add(name)
        result = {**about, "protocolVersion": LEGACY, "serverInfo": {"name": name, "version": "1"}}
        exchange.respond(200, {"jsonrpc": "2.0", "id": exchange.id, "result": result}, {"Mcp-Session-Id": name})

    server.script("initialize", initialize)


@pytest.fixture
async def crm():
    async with FakeUpstream() as server:
        furnish(server, "crm")
        yield server


@pytest.fixture
async def wiki():
    async with FakeUpstream() as server:
        furnish(server, "wiki")
        yield server


@pytest.fixture
def bridge(crm, wiki, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAIT_SECONDS", 20)

    def start(protocol=LEGACY, own=None, **settings):
        settings["upstreams"] = {"crm": {"url": crm.url}, "wiki": {"url": wiki.url, **(own or {})}}
        return connect(None, PLUGINS, settings, protocol=protocol)

    return start


async def uris(host):
    return [resource["uri"] for resource in (await host.request("resources/list"))["resources"]]


async def templates(host):
    return [one["uriTemplate"] for one in (await host.request("resources/templates/list"))["resourceTemplates"]]


async def prompts(host):
    return [prompt["name"] for prompt in (await host.request("prompts/list"))["prompts"]]


async def read(host, uri):
    (content,) = (await host.request("resources/read", {"uri": uri}))["contents"]
    assert content["uri"] == uri
    return content["text"]


async def complete(host, ref):
    result = await host.request("completion/complete", {"ref": ref, "argument": {"name": "id", "value": ""}})
    return result["completion"]["values"]


async def subscribe(host, uri):
    if host.protocol == LEGACY:
        return await host.request("resources/subscribe", {"uri": uri})
    host.send("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}})
    await eventually(lambda: b"subscriptions/acknowledged" in host.stdout)


def updates(host):
    return [one["params"]["uri"] for one in host.notifications if one["method"] == UPDATED]


@eras
@pytest.mark.parametrize("theirs", [LEGACY, MODERN])
async def test_everything_is_listed_and_each_request_goes_to_its_owner(bridge, crm, wiki, protocol, theirs):
    wiki.protocol = theirs
    async with bridge(protocol) as host:
        assert b"Advice of crm." in host.stdout and b"Advice of wiki." in host.stdout
        assert await read(host, "wiki://page/7") == "wiki"  # The host has listed nothing yet.
        assert await uris(host) == ["crm://home", "demo://crm__readme", "wiki://home", "demo://wiki__readme"]
        assert await templates(host) == ["crm://page/{id}", "wiki://page/{id}"]
        assert {"crm__greet", "wiki__greet"} < set(await prompts(host))
        assert (await host.request("prompts/get", {"name": "wiki__greet"}))["description"] == "wiki greet"
        assert await complete(host, PAGE) == ["wiki"]
        assert await complete(host, {"type": "ref/prompt", "name": "wiki__greet"}) == ["wiki"]
        assert "other://wiki__thing" in await refused(read(host, "other://thing"))
    assert [x.params["uri"] for x in wiki.seen("resources/read")] == ["wiki://page/7"]
    assert wiki.seen("completion/complete")[1].params["ref"]["name"] == "greet"
    assert not crm.seen("resources/read") + crm.seen("prompts/get") + crm.seen("completion/complete")


@eras
@pytest.mark.parametrize("theirs", [LEGACY, MODERN])
async def test_a_uri_that_two_have_is_kept_apart_in_reads_links_and_updates(bridge, crm, wiki, protocol, theirs):
    wiki.protocol = theirs
    async with bridge(protocol) as host:
        alias = (await uris(host))[-1]
        assert [await read(host, uri) for uri in ("demo://crm__readme", alias)] == ["crm", "wiki"]
        assert wiki.seen("resources/read")[0].params["uri"] == "demo://readme"
        assert (await host.call("wiki__find", uri="demo://readme"))["content"][0]["uri"] == alias
        await subscribe(host, alias)
        await eventually(lambda: wiki.streams and (theirs == LEGACY or b"readme" in wiki.streams[-1].body))
        wiki.notify(UPDATED, {"uri": "demo://readme"})
        await eventually(lambda: updates(host))
        assert set(updates(host)) == {alias} and not crm.seen("resources/subscribe")


@eras
@pytest.mark.parametrize("settings", NARROWING, ids=["allowlist", "facade"])
async def test_a_narrowed_upstream_gives_only_what_its_visible_tools_point_to(bridge, wiki, protocol, settings):
    async with bridge(protocol, **settings) as host:
        await host.call("wiki__find", uri="")  # An empty link must not pass for a link to the prompts.
        listed = [*await uris(host), *await templates(host), *await prompts(host)]
        assert "wiki" not in json.dumps(listed) and b"Advice of wiki." not in host.stdout
        for uri in ("wiki://home", "wiki://page/7", "wiki://wiki__home", "demo://wiki__readme"):
            assert "not found" in await refused(read(host, uri))
        assert "not found" in await refused(complete(host, PAGE))
        assert "Unknown prompt" in await refused(complete(host, {"type": "ref/prompt", "name": "wiki__greet"}))
        assert "Unknown prompt" in await refused(host.request("prompts/get", {"name": "wiki__greet"}))
        if protocol == LEGACY:
            assert "not found" in await refused(subscribe(host, "wiki://home"))
        else:
            await subscribe(host, "wiki://home")
        methods = ("resources/read", "resources/subscribe", "prompts/get", "completion/complete")
        assert not [method for method in methods if wiki.seen(method)]
        await host.call("wiki__find", uri="wiki://page/7")
        assert await read(host, "wiki://page/7") == "wiki"


@pytest.mark.parametrize("method", ["resources/read", "resources/subscribe", "completion/complete"])
@pytest.mark.parametrize("uri", ["demo://readme", "crm://page/7"], ids=["listed", "template"])
async def test_a_shared_uri_is_refused_with_those_that_work(bridge, crm, wiki, method, uri):
    wiki.script(
        "resources/templates/list",
        lambda x: x.reply({"resourceTemplates": [{"uriTemplate": "crm://{a}/7", "name": "page"}]}),
    )
    params = {"ref": {"type": "ref/resource", "uri": uri}} if method == "completion/complete" else {"uri": uri}
    async with bridge() as host:
        words = await refused(host.request(method, params))
        assert not crm.seen(method) + wiki.seen(method)
        for name in ("crm", "wiki"):
            alias = uri.replace("://", f"://{name}__")
            assert alias in words
            assert await read(host, alias) == name


@pytest.mark.parametrize("is_listed", [True, False])
async def test_a_uri_that_a_second_upstream_comes_to_have_is_not_read_from_the_first(bridge, crm, wiki, is_listed):
    wiki.add_tool("make", "Done." if is_listed else "It is at demo://readme.")
    wiki.script(
        "resources/list",
        lambda x: x.reply({"resources": [{"uri": "demo://other", "name": "other"}]}),
        times=1 if is_listed else None,
    )
    async with bridge() as host:
        assert "demo://readme" in await uris(host)
        await subscribe(host, "demo://readme")
        await host.call("wiki__make")
        assert "demo://wiki__readme" in await refused(read(host, "demo://readme"))
        await host.request("resources/unsubscribe", {"uri": "demo://readme"})
        assert crm.seen("resources/unsubscribe")


async def test_a_uri_that_only_a_text_has_named_goes_to_its_upstream(bridge, wiki):
    wiki.add_tool("make", "See [it](report://7), and crm://home.")
    async with bridge() as host:
        await host.call("wiki__make")
        assert await read(host, "report://7") == "wiki"
        assert "crm://wiki__home" in await refused(read(host, "crm://home"))
        assert await read(host, "crm://crm__home") == "crm"


async def test_a_text_of_an_upstream_without_resources_takes_no_uri_away(bridge, wiki):
    wiki.add_tool("make", "See crm://home.")
    del wiki.capabilities["resources"]
    async with bridge() as host:
        await host.call("wiki__make")
        assert await read(host, "crm://home") == "crm"


async def test_a_late_upstream_comes_to_share_a_uri(bridge, crm, wiki):
    wiki.add_tool("make", "Done.")
    await wiki.stop()
    async with bridge() as host:
        assert "demo://readme" in await uris(host)
        await wiki.start()
        await said(host.call("wiki__make"))
        assert "demo://wiki__readme" in await refused(read(host, "demo://readme"))
        assert not crm.seen("resources/read")


LOCAL = """
import json, sys
open(sys.argv[1], "a").write("x")
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "resources": {}}, "serverInfo": {}},
    "tools/list": {"tools": []},
    "resources/list": {"resources": [{"uri": "demo://readme", "name": "readme"}]},
    "resources/templates/list": {"resourceTemplates": []},
    "resources/read": {"contents": [{"uri": "demo://readme", "text": "notes"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


async def test_a_lazy_upstream_shares_a_uri_before_it_starts(crm, tmp_path):
    starts = tmp_path / "starts"
    notes = {"command": [sys.executable, "-c", LOCAL, str(starts)], "cache": {"lazy": True}}
    settings = {"upstreams": {"crm": {"url": crm.url}, "notes": notes}}
    async with connect(None, {"cache": Cache}, settings) as host:
        await host.tools()
        await uris(host)
    starts.unlink()
    async with connect(None, {"cache": Cache}, settings) as host:
        assert "demo://notes__readme" in await refused(read(host, "demo://readme"))
        assert not starts.exists()
        assert await read(host, "demo://notes__readme") == "notes"
    assert not crm.seen("resources/read")


async def test_a_hidden_resource_is_not_named_nor_taken_for_anothers(bridge, wiki):
    wiki.add_tool("make", "It is at demo://readme.")
    async with bridge(**NARROWING[0]) as host:
        assert await uris(host) == ["crm://home", "demo://readme"]
        assert await read(host, "demo://readme") == "crm"
        await host.call("wiki__make")
        assert "wiki" not in await refused(read(host, "demo://readme"))


async def test_a_view_that_two_have_is_read_from_its_tools_upstream(bridge, crm, wiki):
    for server in (crm, wiki):
        server.add_tool("chart", _meta={"ui": {"resourceUri": "ui://chart"}})
    async with bridge() as host:
        tools = await host.tools()
        for name in ("crm", "wiki"):
            assert await read(host, tools[f"{name}__chart"]["_meta"]["ui"]["resourceUri"]) == name


async def test_a_link_from_a_hidden_step_or_another_upstream_opens_nothing(bridge, wiki):
    facade = {
        "expose": ["crm__*"],
        "actions": {"act": {"steps": [{"tool": "wiki__edit", "arguments": {"uri": "wiki://home"}}]}},
    }
    async with bridge(facade=facade) as host:
        await uris(host)
        await said(host.call("act"))
        await host.call("crm__find", uri="wiki://home")
        assert "wiki__" not in await refused(read(host, "wiki://home"))
        assert "not found" in await refused(read(host, "wiki://wiki__home"))
    assert not wiki.seen("resources/read")


async def test_an_update_names_no_hidden_resource(bridge, wiki):
    async with bridge(**NARROWING[0]) as host:
        await host.tools()
        await host.call("wiki__find", uri="wiki://page/7")
        await subscribe(host, "wiki://page/7")
        await eventually(lambda: wiki.streams)
        for uri in ("wiki://home", "wiki://page/7"):
            wiki.notify(UPDATED, {"uri": uri})
        await eventually(lambda: updates(host))
        assert updates(host) == ["wiki://page/7"]


async def test_the_allowlist_can_ask_for_more(bridge):
    more = {"resources": ["wiki://page/*"], "prompts": ["wiki__greet"], "instructions": True}
    async with bridge(allowlist={"deny": ["wiki__edit"], **more}) as host:
        assert b"Advice of wiki." in host.stdout
        assert (await uris(host), await templates(host)) == ([], ["wiki://page/{id}"])
        assert await prompts(host) == ["wiki__greet"] and await read(host, "wiki://page/7") == "wiki"
        for uri in ("crm://home", "wiki://page/../home", "wiki://page/%2e%2e/home"):
            assert "not found" in await refused(read(host, uri))


@pytest.mark.parametrize("name", ["", "wiki"], ids=["main", "named"])
async def test_the_allowlist_can_ask_for_less(wiki, name):
    allowlist = {"deny_resources": ["wiki://home"], "deny_prompts": ["*greet"], "instructions": False}
    where = {"upstreams": {name: {"url": wiki.url}}} if name else {"upstream_url": wiki.url}
    prefix = name and name + "__"
    async with connect(None, PLUGINS, {"allowlist": allowlist, **where}) as host:
        await host.call(prefix + "find", uri="wiki://home")
        assert b"Advice" not in host.stdout and await uris(host) == ["demo://readme"]
        assert await prompts(host) == [short_name(prefix + LONG)]
        for uri in ("wiki://home", "wiki://HOME", "wiki://h%6fme", "wiki://page/../home"):
            assert "not found" in await refused(read(host, uri))
        assert "Unknown prompt" in await refused(host.request("prompts/get", {"name": prefix + "greet"}))
    assert not wiki.seen("resources/read") + wiki.seen("prompts/get")


async def test_a_long_name_is_cut_and_both_forms_work(bridge, wiki):
    wiki.add_tool(LONG, "summed up")
    full = f"wiki__{LONG}"
    async with bridge(allowlist={"allow": [full], "prompts": [full]}) as host:
        for name in (short_name(full), full):
            assert (await host.request("prompts/get", {"name": name}))["description"] == f"wiki {LONG}"
        assert list(await host.tools()) == await prompts(host) == [short_name(full)] and len(short_name(full)) == 64
        assert [await said(host.call(name)) for name in (short_name(full), full)] == ["summed up"] * 2


@eras
async def test_a_tool_that_needs_a_task_is_listed_only_where_tasks_work(bridge, wiki, protocol):
    wiki.capabilities["tasks"] = {"list": {}, "requests": {"tools": {"call": {}}}}
    wiki.add_tool("research", execution={"taskSupport": "required"})
    wiki.script("research", lambda x: x.reply({"task": {"taskId": "7", "status": "working"}}))
    wiki.script("tasks/list", lambda x: x.reply({"tasks": [{"taskId": "7"}]}))
    wiki.script("tasks/result", lambda x: x.reply(link(f"wiki://page/{x.params['taskId']}")))
    async with bridge(protocol, **NARROWING[0]) as host:
        assert ("wiki__research" in await host.tools()) == (protocol == LEGACY)
        if protocol == LEGACY:
            started = await host.request("tools/call", {"name": "wiki__research", "task": {}})
            assert started["task"]["taskId"] == "wiki__7"
            assert (await host.request("tasks/list"))["tasks"] == [{"taskId": "wiki__7"}]
            await host.request("tasks/result", {"taskId": "wiki__7"})
            assert await read(host, "wiki://page/7") == "wiki"


@pytest.mark.parametrize("own", [{"enabled": False}, {"secrets_env": {"headers": {"X-Key": "${WIKI_KEY}"}}}])
async def test_an_upstream_that_is_off_or_lacks_a_variable_is_left_out_alone(bridge, wiki, caplog, own):
    async with bridge(own=own) as host:
        assert list(await host.tools()) == ["crm__find", "crm__edit"]
        assert ("WIKI_KEY" if "secrets_env" in own else "Unknown tool") in await refused(host.call("wiki__find"))
    assert not wiki.exchanges and ("WIKI_KEY" in caplog.text) == ("secrets_env" in own)


async def test_an_upstream_has_its_own_time_limit(bridge, wiki):
    wiki.script("find", lambda x: None)
    async with bridge(own={"request_timeout": 1}, request_timeout=600) as host:
        assert "1 s" in await refused(host.call("wiki__find"))


async def test_a_working_folder_is_refused_for_a_url(bridge):
    with pytest.raises(SettingsError, match="cwd"):
        async with bridge(own={"cwd": "."}):
            pass


WHERE = """
import json, os, sys
place = {"content": [{"type": "text", "text": json.dumps([os.getcwd(), sys.argv[1]])}]}
greeting = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
results = {"initialize": greeting, "tools/list": {"tools": [{"name": "where"}]}, "tools/call": place}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}), flush=True)
"""


async def test_a_local_server_has_its_own_folder_and_a_tilde_is_the_home(tmp_path, monkeypatch):
    (tmp_path / "notes").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    command = [sys.executable, "-c", WHERE, "~"]
    upstreams = {"notes": {"command": command, "cwd": "~/notes"}, "lost": {"command": command, "cwd": "~/gone"}}
    async with connect(None, {}, {"upstreams": upstreams}) as host:
        assert json.loads(await said(host.call("notes__where"))) == [str(tmp_path / "notes"), str(tmp_path)]
        with pytest.raises(RpcError, match="working folder"):
            await host.call("lost__where")


async def test_instructions_that_cannot_be_judged_within_the_handshakes_wait_are_withheld(bridge, wiki, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAIT_SECONDS", 2)

    def delayed(seconds, handler):
        async def handle(exchange):
            await asyncio.sleep(seconds)
            await handler(exchange)

        return handle

    async def greet(exchange):
        wiki.sessions.add("wiki")
        result = {"capabilities": {"tools": {}}, "instructions": "Advice of wiki.", "protocolVersion": LEGACY}
        exchange.respond(200, {"jsonrpc": "2.0", "id": exchange.id, "result": result}, {"Mcp-Session-Id": "wiki"})

    # Each step fits into the wait, and the two together do not.
    wiki.script("initialize", delayed(1, greet), times=1)
    wiki.script("tools/list", delayed(1.3, wiki.serve), times=1)
    async with bridge(allowlist={"deny": ["other"]}) as host:
        assert b"Advice of crm." in host.stdout and b"Advice of wiki." not in host.stdout
        assert "wiki__find" in await host.tools()
