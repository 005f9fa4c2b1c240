"""The host has every tool at once, and calls are still judged by the live ones."""

import asyncio
import json
import os
import sys
import uuid

import pytest

import mcp_footbridge_cache
from mcp_footbridge import Plugin, SettingsError, hook
from mcp_footbridge.testing import FakeUpstream, connect, spawn
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_cache import Cache, store
from mcp_footbridge_facade import Facade
from mcp_footbridge_openapi import OpenApi
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_secrets_env import SecretsEnv
from support import LEGACY, MODERN, TOKEN, eventually, posix_only, refused, said

PLUGINS = {"cache": Cache, "allowlist": Allowlist, "facade": Facade, "reinit": Reinit, "secrets_env": SecretsEnv}
SERVER = """
import json, pathlib, sys, time
home = pathlib.Path(sys.argv[1])
with open(home / "starts", "a") as starts:
    starts.write(".")
while (home / "held").exists():
    time.sleep(0.02)
capabilities = {"tools": {}, "prompts": {}, "logging": {}}
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "instructions": "Be brief."},
    "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
    "prompts/list": {"prompts": [{"name": "greet"}]},
    "tools/call": {"content": [{"type": "text", "text": "seen"}]},
    "logging/setLevel": {},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        known = message["method"] in results
        answer = {"result": results[message["method"]]} if known else {"error": {"code": -32601, "message": "No"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def bridge(folder):
    def start(upstream, protocol=LEGACY, env=None, cache=(), **settings):
        settings["cache"] = {"folder": str(folder), **dict(cache)}
        return connect(upstream, PLUGINS, settings, protocol=protocol, env=env)

    return start


@pytest.fixture
def local(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    return [sys.executable, str(tmp_path / "server.py"), str(tmp_path)]


async def meet(bridge, upstream, **settings):
    async with bridge(upstream, **settings) as host:
        return await host.tools()


def changes(host):
    return [one["method"] for one in host.notifications if one["method"].endswith("list_changed")]


def starts(tmp_path):
    return len((tmp_path / "starts").read_text())


@pytest.mark.parametrize("stored_by", [LEGACY, MODERN])
@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
@pytest.mark.parametrize("theirs", [LEGACY, MODERN])
async def test_an_upstream_that_is_down_keeps_its_tools_in_every_era(bridge, stored_by, protocol, theirs):
    async with FakeUpstream(protocol=theirs) as upstream:
        upstream.add_tool("write")
        live = await meet(bridge, upstream, protocol=stored_by)
        await upstream.stop()
        async with bridge(upstream, protocol=protocol) as host:
            assert await host.tools() == live
            call = asyncio.create_task(host.call("write"))
            await upstream.start()
            assert await said(call) == "done"
            assert not changes(host)


async def test_the_stored_list_obeys_todays_policy_and_keeps_the_actions(bridge, upstream):
    await meet(bridge, upstream)
    await upstream.stop()
    facade = {"expose": ["*"], "actions": {"look": {"steps": [{"tool": "echo"}]}}}
    async with bridge(upstream, allowlist={"deny": ["write"]}, facade=facade, reinit={"budget": 0.5}) as host:
        tools = await host.tools()
        assert sorted(tools) == ["echo", "look"] and tools["look"]["annotations"]["readOnlyHint"]
        assert "did not run" in await refused(host.call("echo"))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("slow", ["initialize", "tools/list"])
async def test_a_call_is_judged_by_the_live_tool_and_the_host_hears_of_it(bridge, upstream, named, slow):
    prefix, settings = ("crm__", {"upstreams": {"crm": {"url": upstream.url}}}) if named else ("", {})
    main, release = None if named else upstream, asyncio.Event()

    async def held(exchange):
        await release.wait()
        await upstream.serve(exchange)

    await meet(bridge, main, **settings)
    upstream.tools[0] = {**upstream.tools[0], "annotations": {"readOnlyHint": False}}
    upstream.script(slow, held, times=1)
    async with bridge(main, allowlist={"read_only": True}, **settings) as host:
        assert list(await host.tools()) == [prefix + "echo"]
        call = asyncio.create_task(host.call(prefix + "echo"))
        await asyncio.sleep(0.05)
        release.set()
        assert "Unknown tool" in await refused(call)
        await eventually(lambda: changes(host))
        assert not await host.tools() and not upstream.calls


async def test_an_upstream_that_goes_down_later_keeps_its_tools(bridge, upstream):
    async with bridge(upstream, reinit={"budget": 0}) as host:
        live = await host.tools()
        await upstream.stop()
        assert await host.tools() == live


class Observer(Plugin):
    stage = "connect"
    always = True

    @hook
    def on_upstream_error(self, error):
        self.log.info("Seen: %s", error.kind)


@pytest.mark.parametrize("lazy", [False, True])
async def test_a_call_waits_for_a_slow_start_without_reinit(bridge, local, folder, tmp_path, monkeypatch, lazy):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.SLOW_SECONDS", 0.01)
    await meet(bridge, None, upstream_command=local)
    (tmp_path / "held").touch()
    settings = {"upstream_command": local, "cache": {"folder": str(folder), "lazy": lazy}}
    async with connect(None, {"cache": Cache, "observer": Observer}, settings) as host:
        call = asyncio.create_task(host.call("look"))
        await asyncio.wait([call], timeout=0.2)
        (tmp_path / "held").unlink()
        assert await said(call) == "seen"


@pytest.mark.parametrize("budget", [0, 0.5])
async def test_start_timeout_ends_a_calls_wait_for_a_slow_start(bridge, local, tmp_path, monkeypatch, budget):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.SLOW_SECONDS", 0.01)
    await meet(bridge, None, upstream_command=local)
    (tmp_path / "held").touch()
    async with bridge(None, upstream_command=local, reinit={"budget": budget}, start_timeout=1) as host:
        assert "1 s (start_timeout). The call did not run" in await refused(host.call("look"))


async def test_a_lazy_server_starts_at_its_first_call(bridge, local, tmp_path):
    settings = {"upstream_command": local, "cache": {"lazy": True}}
    async with bridge(None, **settings) as host:
        await host.tools()
        await host.request("prompts/list")
    async with bridge(None, **settings) as host:
        assert (await host.handshake())["instructions"] == "Be brief."
        await host.request("logging/setLevel", {"level": "debug"})
        assert list(await host.tools()) == ["look"] and (await host.request("prompts/list"))["prompts"]
        assert starts(tmp_path) == 1
        assert await asyncio.gather(*(said(host.call("look")) for _ in range(3))) == ["seen"] * 3
        assert starts(tmp_path) == 2 and not changes(host)


async def test_check_stores_every_list(local, folder, tmp_path):
    env = {"MCP_BRIDGE_CACHE_FOLDER": str(folder), "MCP_BRIDGE_CACHE_LAZY": "true"}
    words = [sys.executable, "-m", "mcp_footbridge", "check", "--", *local]
    check = await asyncio.create_subprocess_exec(*words, env={**os.environ, **env})
    assert await check.wait() == 0
    before = starts(tmp_path)
    async with spawn("--", *local, env=env) as host:
        await host.handshake()
        assert (await host.request("prompts/list"))["prompts"] == [{"name": "greet"}]
    assert starts(tmp_path) == before


async def test_a_lazy_server_starts_for_a_list_that_was_never_stored(bridge, local, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAKE_SECONDS", 20)
    await meet(bridge, None, upstream_command=local)
    async with bridge(None, upstream_command=local, cache={"lazy": True}) as host:
        assert (await host.request("prompts/list"))["prompts"] == [{"name": "greet"}]


async def test_a_lazy_server_starts_once_its_list_is_old(bridge, local, tmp_path, monkeypatch):
    settings = {"upstreams": {"notes": {"command": local}}, "cache": {"lazy": True}}
    await meet(bridge, None, **settings)
    monkeypatch.setattr(mcp_footbridge_cache, "LAZY_SECONDS", 1)
    async with bridge(None, **settings) as host:
        assert list(await host.tools()) == ["notes__look"]
        await eventually(lambda: starts(tmp_path) == 2)


async def test_the_first_handshake_waits_for_a_local_server(bridge, upstream, local, tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAIT_SECONDS", 0.1)
    (tmp_path / "held").touch()
    asyncio.get_running_loop().call_later(0.5, (tmp_path / "held").unlink)
    async with bridge(upstream, upstreams={"notes": {"command": local}}) as host:
        assert b"Be brief." in host.stdout
        assert "notes__look" in await host.tools()


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_a_lazy_server_stays_unstarted_while_the_host_lists_everything(bridge, local, tmp_path, protocol):
    settings = {"upstreams": {"notes": {"command": local, "cache": {"lazy": True}}}, "allowlist": {"deny": ["other"]}}
    starts = []
    for _ in range(2):
        async with bridge(None, protocol=protocol, **settings) as host:
            assert b"Be brief." in host.stdout and list(await host.tools()) == ["notes__look"]
            assert (await host.request("prompts/list"))["prompts"] == [{"name": "notes__greet"}]
            assert (await host.request("resources/list"))["resources"] == []
            assert (await host.request("resources/templates/list"))["resourceTemplates"] == []
        starts.append((tmp_path / "starts").read_text())
    assert starts[0] == starts[1]


async def test_a_server_that_never_starts_costs_the_host_nothing(bridge, local, tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_footbridge_cache, "FIRST_WAIT", 0.2)
    (tmp_path / "held").touch()
    async with bridge(None, upstream_command=local) as host:
        assert not await host.tools()
        (tmp_path / "held").unlink()
        await eventually(lambda: changes(host))
        assert list(await host.tools()) == ["look"]


async def test_a_host_that_falls_back_to_the_handshake_keeps_the_starting_server(local, tmp_path):
    (tmp_path / "held").touch()
    async with spawn("--", *local, protocol=MODERN) as host:
        host.send("server/discover")
        await eventually((tmp_path / "starts").exists)
        host.protocol = LEGACY
        greeting = asyncio.create_task(host.handshake())
        await asyncio.sleep(0.1)
        (tmp_path / "held").unlink()
        assert (await greeting)["instructions"] == "Be brief."
        assert list(await host.tools()) == ["look"] and starts(tmp_path) == 1


async def test_other_credentials_get_no_entry(bridge, upstream):
    secrets = {"headers": {"Authorization": "Bearer ${KEY}"}}
    await meet(bridge, upstream, secrets_env=secrets, env={"KEY": TOKEN})
    await upstream.stop()
    down = {"secrets_env": secrets, "reinit": {"budget": 0}}
    assert await meet(bridge, upstream, env={"KEY": TOKEN}, **down)
    assert not await meet(bridge, upstream, env={"KEY": TOKEN + "2"}, **down)


@posix_only
@pytest.mark.parametrize("secret", [TOKEN, "k9x7q"])
async def test_the_files_are_private_and_hold_no_secret(bridge, upstream, folder, secret):
    upstream.add_tool("whoami", description=f"Signed in with {secret}.")
    await meet(bridge, upstream, secrets_env={"headers": {"X-Key": "${KEY}"}}, env={"KEY": secret})
    (file,) = folder.iterdir()
    assert secret not in file.read_text() and not (file.stat().st_mode | folder.stat().st_mode) & 0o077


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: "{",
        lambda entry: "[]",
        lambda entry: json.dumps({**entry, "listed_at": 10**400}),
        lambda entry: json.dumps({**entry, "version": 2}),
        lambda entry: json.dumps({**entry, "results": {**entry["results"], "tools/list": {"tools": [7]}}}),
        lambda entry: json.dumps({**entry, "results": {**entry["results"], "initialize": []}}),
    ],
)
async def test_a_damaged_file_costs_only_speed(bridge, local, folder, tmp_path, damage):
    settings = {"upstream_command": local, "cache": {"lazy": True}}
    await meet(bridge, None, **settings)
    (file,) = folder.iterdir()
    file.write_text(damage(json.loads(file.read_text())))
    for _ in range(2):
        assert list(await meet(bridge, None, **settings)) == ["look"] and starts(tmp_path) == 2


async def test_a_folder_that_cannot_be_made_costs_only_speed(bridge, upstream, folder):
    folder.write_text("a file in the way")
    assert len(await meet(bridge, upstream)) == 2


async def test_the_files_are_bounded_in_number(bridge, upstream, folder, monkeypatch):
    monkeypatch.setattr(store, "MAX_FILES", 2)
    for number in range(4):
        await meet(bridge, None, upstream_url=f"{upstream.url}?n={number}")
    assert len(list(folder.iterdir())) == 2


async def test_the_top_level_table_applies_to_each_upstream_unless_it_has_its_own(bridge, upstream, folder):
    upstreams = {"a": {"url": upstream.url + "?a"}, "b": {"url": upstream.url + "?b", "cache": {"enabled": True}}}
    await meet(bridge, None, upstreams=upstreams, cache={"enabled": False})
    assert len(list(folder.iterdir())) == 1
    with pytest.raises(SettingsError, match="Did you mean lazy"):
        await meet(bridge, upstream, cache={"lazzy": True})


async def test_a_command_asks_the_live_upstream_and_fills_the_store(upstream, folder):
    env = {"MCP_BRIDGE_CACHE_FOLDER": str(folder)}

    async def tools_command():
        words = [sys.executable, "-m", "mcp_footbridge", "tools", upstream.url]
        process = await asyncio.create_subprocess_exec(*words, env={**os.environ, **env})
        return await process.wait()

    assert await tools_command() == 0
    await upstream.stop()
    assert await tools_command() == 1
    async with spawn(upstream.url, env=env) as host:
        assert (await host.handshake())["capabilities"]["tools"]["listChanged"]
        assert list(await host.tools()) == ["echo", "write"]


async def test_a_rest_apis_hidden_operation_is_not_served_without_its_schema(upstream, tmp_path, folder):
    word = {"name": "word", "in": "query", "schema": {"type": "string"}}
    document = {"openapi": "3.0.3", "paths": {"/find": {"get": {"operationId": "find", "parameters": [word]}}}}

    async def serve_document(exchange):
        await asyncio.sleep(0.6)
        exchange.respond(200, document)

    upstream.script("GET", serve_document)
    api = {"api": {"openapi": upstream.url, "base_url": upstream.url}}
    for deny in (["*"], []):
        settings = {"upstreams": api, "allowlist": {"deny": deny}, "cache": {"folder": str(folder)}}
        async with connect(None, {**PLUGINS, "openapi": OpenApi}, settings) as host:
            tools = await host.tools()
    assert "word" in tools["api__find"]["inputSchema"]["properties"]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("answer", [{"prompts": None}, {}, {"prompts": [{"title": "No name"}]}])
async def test_an_odd_list_is_stored_as_an_empty_one(bridge, local, tmp_path, named, answer):
    (tmp_path / "server.py").write_text(SERVER.replace('{"prompts": [{"name": "greet"}]}', repr(answer)))
    settings = {"upstreams": {"notes": {"command": local}}} if named else {"upstream_command": local}
    for _ in range(2):
        async with bridge(None, cache={"lazy": True}, **settings) as host:
            assert await host.tools()
            listed = await host.request("prompts/list")
    assert listed["prompts"] == [] and starts(tmp_path) == 1


async def test_a_damaged_list_leaves_the_rest_of_the_entry(bridge, upstream, folder):
    live = await meet(bridge, upstream)
    (file,) = folder.iterdir()
    entry = json.loads(file.read_text())
    entry["results"]["resources/list"] = {"resources": None}
    file.write_text(json.dumps(entry))
    await upstream.stop()
    assert await meet(bridge, upstream) == live


@pytest.mark.parametrize("fault", ["hangs", "fails"])
async def test_a_header_hook_that_is_of_no_use_to_the_recall_costs_only_speed(upstream, folder, fault, caplog):
    class Headers(Plugin):
        stage = "connect"
        is_first = True

        @hook
        async def on_headers(self, headers):
            if self.is_first:
                self.is_first = False
                if fault == "fails":
                    raise OSError("The vault is locked.")
                await asyncio.Event().wait()

    async with connect(upstream, {"cache": Cache, "headers": Headers}, {"cache": {"folder": str(folder)}}) as host:
        assert list(await host.tools()) == ["echo", "write"]
    assert "cannot be stored or recalled" in caplog.text


async def test_a_header_that_always_differs_fills_no_folder(upstream, folder):
    class RequestId(Plugin):
        stage = "connect"

        @hook
        def on_headers(self, headers):
            return {"X-Request-Id": uuid.uuid4().hex}

    async with connect(upstream, {"cache": Cache, "ids": RequestId}, {"cache": {"folder": str(folder)}}) as host:
        for _ in range(3):
            assert await host.tools()
    assert not list(folder.glob("*"))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("delay", [0, 0.6])
async def test_a_list_tries_again_after_a_failed_handshake(bridge, upstream, named, delay):
    main, settings = (None, {"upstreams": {"crm": {"url": upstream.url}}}) if named else (upstream, {})

    async def fail(exchange):
        await asyncio.sleep(delay)
        exchange.respond(500, b"oops")

    stored = await meet(bridge, main, **settings)
    upstream.add_tool("new")
    upstream.script("initialize", fail, times=1)
    async with bridge(main, **settings) as host, asyncio.timeout(10):
        assert await host.tools() == stored
        while await host.tools() == stored:
            await asyncio.sleep(0.05)
        assert len(await host.tools()) == 3 and not upstream.calls


@pytest.mark.parametrize("is_outdated", [False, True])
async def test_a_later_list_that_hangs_is_served_the_known_tools(bridge, upstream, monkeypatch, is_outdated):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.RELIST_SECONDS", 0.2)
    release = asyncio.Event()

    async def held(exchange):
        await release.wait()
        await upstream.serve(exchange)

    async def notify_and_answer(exchange):
        change = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        answer = {"jsonrpc": "2.0", "id": exchange.id, "result": {}}
        events = "".join(f"data: {json.dumps(message)}\n\n" for message in (change, answer))
        exchange.respond(200, events.encode(), {"Content-Type": "text/event-stream"})

    async with bridge(upstream) as host:
        known = await host.tools()
        upstream.script("tools/list", held, times=1)
        if is_outdated:
            upstream.script("ping", notify_and_answer, times=1)
            await host.request("ping")
            await eventually(lambda: changes(host))
        upstream.add_tool("new")
        assert await host.tools() == known
        announced = len(changes(host))
        release.set()
        await eventually(lambda: len(changes(host)) > announced)


@pytest.mark.parametrize(("changed", "expected"), [("server.py", 2), ("shop.db", 1)])
async def test_only_changed_code_makes_a_stored_list_out_of_date(bridge, local, tmp_path, changed, expected):
    (tmp_path / "shop.db").write_text("rows")
    server = {"command": [local[0], "server.py", local[2], "shop.db"], "cwd": str(tmp_path)}
    settings = {"upstreams": {"shop": server}, "cache": {"lazy": True}}
    await meet(bridge, None, **settings)
    with (tmp_path / changed).open("a") as file:
        file.write("# more\n")
    await meet(bridge, None, **settings)
    assert starts(tmp_path) == expected
    await meet(bridge, None, **settings)
    assert starts(tmp_path) == expected


@posix_only
async def test_a_link_on_the_path_that_leads_to_a_new_version_is_noticed(bridge, tmp_path):
    for version in ("one", "two"):
        (tmp_path / version).write_text(f"#!{sys.executable}{SERVER}")
        (tmp_path / version).chmod(0o700)
        (tmp_path / "shop").unlink(missing_ok=True)
        (tmp_path / "shop").symlink_to(version)
        settings = {"upstream_command": ["shop", str(tmp_path)], "secrets_env": {"env": {"PATH": str(tmp_path)}}}
        await meet(bridge, None, cache={"lazy": True}, **settings)
    assert starts(tmp_path) == 2


async def test_a_list_without_a_fingerprint_is_used(bridge, local, folder, tmp_path):
    await meet(bridge, None, upstream_command=local)
    (path,) = folder.iterdir()
    path.write_text(json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "program"}))
    assert list(await meet(bridge, None, upstream_command=local, cache={"lazy": True})) == ["look"]
    assert starts(tmp_path) == 1
