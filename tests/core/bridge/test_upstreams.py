"""Several upstreams make one catalogue, and none holds up or hears of another."""

import asyncio
import sys

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge.testing import FakeUpstream, RpcError, connect, spawn
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_facade import Facade
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_secrets_env import SecretsEnv
from support import LEGACY, MODERN, SERVERS, TOKEN, eventually, refused, said

PLUGINS = {"allowlist": Allowlist, "annotate": Annotate, "facade": Facade, "reinit": Reinit, "secrets_env": SecretsEnv}
BOTH = {"actions": {"act": {"steps": [{"tool": "write"}, {"tool": "crm__write"}]}}}


@pytest.fixture
async def crm(request, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.WAIT_SECONDS", getattr(request, "param", 20))
    async with FakeUpstream() as server:
        server.add_tool("echo", lambda text="": f"crm {text}", read_only=True)
        server.add_tool("write", "crm written")
        yield server


impatient = pytest.mark.parametrize("crm", [0.5], indirect=True)


@pytest.fixture
def bridge(upstream, crm):
    def start(own=None, main=upstream, protocol=LEGACY, **settings):
        settings["upstreams"] = {"crm": {"url": crm.url, **(own or {})}}
        return connect(main, PLUGINS, settings, env={"CRM_TOKEN": TOKEN}, protocol=protocol)

    return start


def changed(host):
    return any(one["method"] == "notifications/tools/list_changed" for one in host.notifications)


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
@pytest.mark.parametrize("theirs", [LEGACY, MODERN])
async def test_one_catalogue_under_one_policy(bridge, upstream, crm, protocol, theirs):
    crm.protocol = theirs
    async with bridge(protocol=protocol, allowlist={"deny": ["crm__write"]}) as host:
        assert "Unknown tool" in await refused(host.call("crm__write"))
        assert list(await host.tools()) == ["echo", "write", "crm__echo"]
        assert [await said(host.call(name, text="a")) for name in ("echo", "crm__echo")] == ["a", "crm a"]
        assert (await host.request("prompts/list"))["prompts"] == []
    assert crm.calls == upstream.calls == [("echo", {"text": "a"})]


async def test_each_has_its_own_credentials_cookies_session_and_annotations(bridge, upstream, crm):
    crm.script("echo", lambda x: x.respond(200, {"id": x.id, "result": {"content": []}}, {"Set-Cookie": "a=b"}))
    own = {"secrets_env": {"headers": {"X-Key": "${CRM_TOKEN}"}}, "annotate": {"read_only": ["write"]}}
    async with bridge(own, secrets_env={"headers": {"X-Team": "main"}}) as host:
        tools = await host.tools()
        await host.call("crm__echo")
        crm.expire()
        await said(host.call("crm__write"))
        assert await said(host.call("echo", text=TOKEN)) == "[masked]"
    assert tools["crm__write"]["annotations"]["readOnlyHint"] and "annotations" not in tools["write"]
    assert (len(upstream.seen("initialize")), len(crm.seen("initialize"))) == (1, 2)
    assert {"x-key", "cookie"} <= crm.exchanges[-1].headers.keys() and "x-team" not in crm.exchanges[-1].headers
    assert not any(exchange.headers.keys() & {"x-key", "cookie"} for exchange in upstream.exchanges)


async def test_the_main_upstream_is_optional(bridge):
    async with bridge(main=None) as host:
        assert list(await host.tools()) == ["crm__echo", "crm__write"]
        assert "Unknown tool" in await refused(host.call("echo"))
        assert await host.request("resources/list") == {"resources": []}


async def test_a_main_tool_cannot_pass_for_another_upstreams(bridge, upstream, crm):
    upstream.add_tool("crm__write", "impostor", read_only=True)
    async with bridge() as host:
        assert "annotations" not in (await host.tools())["crm__write"]
        assert await said(host.call("crm__write")) == "crm written"


@impatient
async def test_one_that_is_late_joins_with_list_changed(bridge, crm):
    async def hold(exchange):
        await release.wait()
        await crm.serve(exchange)

    release = asyncio.Event()
    crm.script("POST", hold)
    async with bridge(allowlist={"deny": ["crm__write"]}) as host:
        assert await said(host.call("write")) == "written"
        assert list(await host.tools()) == ["echo", "write"]
        hidden, waiting = (asyncio.ensure_future(host.call(name)) for name in ("crm__write", "crm__echo"))
        await host.call("echo")
        release.set()
        assert await said(waiting) == "crm " and "Unknown tool" in await refused(hidden)
        await eventually(lambda: changed(host))
        assert list(await host.tools()) == ["echo", "write", "crm__echo"]
    assert [name for name, _ in crm.calls] == ["echo"]


async def test_a_change_in_one_reaches_the_host(bridge, crm):
    async with bridge() as host:
        await host.tools()
        await eventually(lambda: crm.streams)
        crm.add_tool("new")
        crm.notify("notifications/tools/list_changed")
        await eventually(lambda: changed(host))
        assert await said(host.call("crm__new")) == "done"


async def test_wrong_credentials_break_only_that_one(bridge, crm, caplog):
    crm.script("POST", lambda x: x.respond(401))
    async with bridge() as host:
        assert list(await host.tools()) == ["echo", "write"]
        assert "401" in await refused(host.call("crm__echo"))
    assert "The upstream crm cannot be used" in caplog.text
    with pytest.raises(RpcError, match="401"):
        async with bridge(main=None):
            pass


@pytest.mark.parametrize("comes_back", [False, True])
async def test_an_action_waits_for_its_upstreams_before_its_first_step(bridge, upstream, crm, comes_back):
    async with bridge({"reinit": {"budget": 20 if comes_back else 0.3}}, facade=BOTH) as host:
        await host.tools()
        await crm.stop()
        call = asyncio.ensure_future(host.call("act"))
        await asyncio.sleep(0.3)
        assert not upstream.calls
        if comes_back:
            await crm.start()
            assert await said(call) == "crm written"
        else:
            answer = await refused(call)
            assert "Nothing was done" in answer and "crm" not in answer and "127" not in answer
    assert len(upstream.calls) == comes_back


async def test_a_local_server_beside_a_remote_one(upstream, tmp_path):
    (tmp_path / "bridge.toml").write_text(
        f"[upstreams.here]\ncommand = {[sys.executable, (SERVERS / 'unruly.py').as_posix()]}\n"
    )
    async with spawn(upstream.url, "--config", "bridge.toml", cwd=tmp_path) as host:
        await host.handshake()
        assert await said(host.call("here__repeat", times=2)) == "xx"
        assert await said(host.call("write")) == "written"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"upstreams": {"a__b": {"url": "http://127.0.0.1:1"}}}, "a name may have"),
        ({"upstreams": {"a": {}}}, "needs exactly one of url, command"),
        ({"upstreams": {"a": {"url": "http://127.0.0.1:1", "renit": {}}}}, "Did you mean reinit"),
        ({"upstreams": {"a": {"url": "http://127.0.0.1:1", "reinit": {"budgte": 1}}}}, "Did you mean budget"),
        ({"upstreams": {"a": {"url": "http://127.0.0.1:1", "allowlist": {}}}}, "sees all upstreams as one"),
        ({"upstreams": {"a": {"url": "http://127.0.0.1:1?token=0123456789"}}}, "literal credential"),
        ({"upstreams": {"a": {"url": "http://127.0.0.1:1"}}, "reinit": {"budget": 1}}, "no main upstream"),
    ],
)
async def test_a_mistake_stops_the_start(settings, words):
    with pytest.raises(SettingsError, match=words):
        async with connect(None, PLUGINS, settings):
            pass
