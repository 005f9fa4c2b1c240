"""Skills reach the host from every upstream, and no extension is announced that the bridge cannot serve."""

import json

import pytest

from mcp_footbridge import Plugin, Snapshot, hook
from mcp_footbridge.testing import FakeUpstream, RpcError, connect
from mcp_footbridge_allowlist import Allowlist
from support import LEGACY, MODERN, eventually

SKILLS, APPS, OTHER = "io.modelcontextprotocol/skills", "io.modelcontextprotocol/ui", "com.example/other"
REFUNDS = "skill://refunds/SKILL.md"
NARROWED = {"deny": ["shop__edit"]}
eras = pytest.mark.parametrize("protocol", [LEGACY, MODERN])


def entry(folder):
    files = [{"uri": f"{folder}/{file}", "digest": "sha256:00", "size": 4} for file in ("SKILL.md", "notes.md")]
    return {"uri": files[0]["uri"], "frontmatter": {"name": folder.rpartition("/")[2]}, "resources": files}


def furnish(server, name, *folders):
    """Give a server skills on a page each, one that it does not list, and a method of its own."""
    served = {f"{folder}/SKILL.md": entry(folder) for folder in (*folders, f"skill://unlisted-{name}")}

    def page(exchange):
        number = int(exchange.params.get("cursor", 0))
        cursor = {"nextCursor": str(number + 1)} if number + 1 < len(folders) else {}
        exchange.reply({"skills": [entry(folders[number])], **cursor})

    def get(exchange):
        skill = served.get(exchange.params["uri"])
        exchange.reply({"skill": skill}) if skill else exchange.fail(-32602, "No such skill")

    server.capabilities["extensions"] = {SKILLS: {"directoryRead": True}}
    server.add_tool("find")
    server.add_tool("edit")
    server.script("skills/list", page)
    server.script("skills/get", get)
    server.script("resources/directory/read", lambda x: x.reply({"resources": entry(x.params["uri"])["resources"]}))
    server.script("resources/read", lambda x: x.reply({"contents": [{"uri": x.params["uri"], "text": name}]}))
    server.script("other/do", lambda x: x.reply({"by": name}))


@pytest.fixture
async def shop():
    async with FakeUpstream(protocol=MODERN) as server:
        furnish(server, "shop", "skill://refunds", "docs://billing", "skill://orders")
        yield server


@pytest.fixture
async def wiki():
    async with FakeUpstream() as server:
        furnish(server, "wiki", "skill://refunds", "docs://billing")
        yield server


@pytest.fixture
def bridge(shop, wiki, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAIT_SECONDS", 20)

    def start(protocol=MODERN, main=None, **settings):
        settings["upstreams"] = {"shop": {"url": shop.url}, "wiki": {"url": wiki.url}}
        return connect(main, {"allowlist": Allowlist}, settings, protocol=protocol)

    return start


async def skills(host):
    return (await host.request("skills/list"))["skills"]


async def read(host, uri):
    return (await host.request("resources/read", {"uri": uri}))["contents"][0]["text"]


async def error_code(host, method, **params):
    with pytest.raises(RpcError) as caught:
        await host.request(method, params)
    return caught.value.error["code"]


async def announced(host):
    return (await host.request("server/discover"))["capabilities"].get("extensions", {})


@eras
async def test_a_shared_skill_keeps_its_name_and_is_read_from_its_own_upstream(bridge, protocol):
    shared = ["skill://{}__~/refunds", "docs://{}__~/billing"]
    folders = {folder.format(name): name for name in ("shop", "wiki") for folder in shared} | {"skill://orders": "shop"}
    async with bridge(protocol) as host:
        assert {one["uri"]: one for one in await skills(host)} == {f"{one}/SKILL.md": entry(one) for one in folders}
        for folder, owner in folders.items():
            assert (await host.request("skills/get", {"uri": f"{folder}/SKILL.md"}))["skill"] == entry(folder)
            listing = await host.request("resources/directory/read", {"uri": folder})
            assert listing["resources"] == entry(folder)["resources"]
            assert await read(host, f"{folder}/in/no/manifest.md") == owner
        assert await error_code(host, "resources/read", uri=REFUNDS) == -32602


async def test_a_skill_is_found_without_a_list(bridge):
    async with bridge() as host:
        assert await read(host, "skill://orders/notes.md") == "shop"
        result = await host.request("skills/get", {"uri": "skill://unlisted-wiki/SKILL.md"})
        assert result["skill"] == entry("skill://unlisted-wiki")
        assert (result["ttlMs"], result["cacheScope"]) == (0, "private")
        assert await read(host, "skill://unlisted-wiki/notes.md") == "wiki"
        assert await error_code(host, "skills/get", uri="skill://nowhere/SKILL.md") == -32602


async def test_a_narrowed_upstreams_skills_leave_no_trace(bridge, shop):
    async with bridge(allowlist=NARROWED) as host:
        assert await skills(host) == [entry("skill://refunds"), entry("docs://billing")]
        assert await read(host, REFUNDS) == "wiki"
        for folder in ("skill://orders", "skill://shop__~/refunds", "skill://unlisted-shop"):
            assert await error_code(host, "skills/get", uri=f"{folder}/SKILL.md") == -32602
        assert await error_code(host, "resources/directory/read", uri="skill://orders") == -32602
    assert not shop.seen("skills/get") + shop.seen("resources/directory/read")


async def test_the_allowlist_hides_the_sole_upstreams_skills_and_files(shop):
    settings = {"allowlist": {"resources": ["skill://refunds/*"], "deny_resources": ["*/notes.md"]}}
    async with connect(shop, {"allowlist": Allowlist}, settings) as host:
        shown = [
            await host.request("skills/list"),
            await host.request("skills/get", {"uri": REFUNDS}),
            await host.request("resources/directory/read", {"uri": "skill://refunds"}),
        ]
        for result in map(json.dumps, shown):
            assert REFUNDS in result
            assert "notes.md" not in result
        assert (await host.request("skills/list", {"cursor": "2"}))["skills"] == []
        assert await error_code(host, "skills/get", uri="skill://orders/SKILL.md") == -32602
        assert await error_code(host, "skills/get", uri=REFUNDS, URI="skill://orders/SKILL.md") == -32602
        assert await error_code(host, "Skills/List") == -32600


async def test_an_upstream_that_fails_costs_only_its_own_skills(bridge, shop):
    shop.script("skills/list", lambda x: x.fail(-32603, "Broken"))
    async with bridge() as host:
        assert len(await skills(host)) == 2


@pytest.mark.parametrize("is_stored", [True, False])
async def test_a_lazy_upstream_is_started_only_for_a_list_that_is_not_stored(shop, is_stored):
    greeting = {"protocolVersion": MODERN, "capabilities": shop.capabilities}
    results = {"initialize": greeting, "tools/list": {"tools": []}}
    results |= {"skills/list": {"skills": [entry("skill://refunds")]}} if is_stored else {}

    class Lazy(Plugin):
        stage = "connect"

        @hook
        def on_recall(self):
            return Snapshot(results=results, wait=1, start_after=float("inf"))

    async with connect(None, {"lazy": Lazy}, {"upstreams": {"shop": {"url": shop.url, "lazy": {}}}}) as host:
        assert (await skills(host))[0] == entry("skill://refunds")
        assert bool(shop.exchanges) != is_stored


@pytest.mark.parametrize("settings", [{}, {"directoryRead": True}])
async def test_directory_reads_are_announced_only_if_all_have_them(bridge, wiki, settings):
    wiki.capabilities["extensions"][SKILLS] = settings
    async with bridge() as host:
        assert await announced(host) == {SKILLS: settings}


async def test_the_only_upstream_with_unknown_extensions_gets_unknown_methods(bridge, wiki):
    wiki.capabilities["extensions"][OTHER] = {}
    async with bridge() as host:
        assert OTHER in await announced(host)
        assert (await host.request("other/do"))["by"] == "wiki"
        host.notify("notifications/other/news")
        await eventually(lambda: wiki.seen("notifications/other/news"))


@pytest.mark.parametrize("obstacle", ["narrowed", "second", "main"])
async def test_unknown_extensions_are_otherwise_neither_announced_nor_served(bridge, shop, wiki, upstream, obstacle):
    shop.capabilities["extensions"] |= {OTHER: {}, APPS: {}}
    wiki.capabilities["extensions"] |= {"com.example/second": {}} if obstacle == "second" else {}
    options = {"narrowed": {"allowlist": NARROWED}, "second": {}, "main": {"main": upstream}}[obstacle]
    async with bridge(**options) as host:
        assert (await announced(host)).keys() == {SKILLS, APPS}
        assert await error_code(host, "other/do") == -32601
        assert await error_code(host, "other/do", taskId="shop__1") == -32601
