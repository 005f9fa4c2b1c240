"""Signing in, against an authorization server that rotates its refresh tokens."""

import asyncio
import contextlib
import json
import re
import shlex
import stat
import sys

import httpx
import pytest
from servers.authority import Authority

from mcp_footbridge import SettingsError
from mcp_footbridge.testing import FakeUpstream, RpcError, connect, spawn
from mcp_footbridge_oauth import OAuth, browser, sign_in
from mcp_footbridge_oauth.paths import sign_in_name
from mcp_footbridge_oauth.settings import OAuthSettings
from mcp_footbridge_oauth.store import TokenStore
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_secrets_env import SecretsEnv
from support import LEGACY, MODERN, SERVERS, TOKEN, eventually, free_port, posix_only, refused, said

PLUGINS = {"oauth": OAuth, "reinit": Reinit, "secrets_env": SecretsEnv}
CLIENT = {"client_id": "known", "client_secret": "${SECRET}"}


@pytest.fixture
async def authority(upstream):
    async with FakeUpstream() as site:
        yield Authority(site, upstream)


@pytest.fixture
def bridge(upstream, authority, tmp_path, monkeypatch):
    def start(protocol=LEGACY, secret=authority.clients["known"], more=None, **oauth):
        settings = {"oauth": {"folder": str(tmp_path), **oauth}, **(more or {})}
        return connect(upstream, PLUGINS, settings, env={"SECRET": secret}, protocol=protocol)

    def visit(url):
        return httpx.get(url, follow_redirects=True, trust_env=False).is_success

    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr(browser.webbrowser, "open", visit)
    monkeypatch.setattr(sign_in, "START_WAIT_SECONDS", 25)
    return start


@pytest.fixture
def env(tmp_path):
    opener = shlex.join([sys.executable, str(SERVERS / "browser.py"), "%s"])
    return {"MCP_BRIDGE_OAUTH_FOLDER": str(tmp_path), "BROWSER": opener}


def announced(host):
    return any(one["method"] == "notifications/tools/list_changed" for one in host.notifications)


def expire(folder, authority):
    authority.access.clear()
    (file,) = folder.glob("*.json")
    stored = json.loads(file.read_text())
    stored["tokens"].update(issued_at=1, expires_at=2)
    file.write_text(json.dumps(stored))


async def command(*words, env, pasting=False):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "mcp_footbridge", *words, env=env, stdin=pipe, stdout=pipe, stderr=pipe
    )
    if pasting:
        cue = "If the browser" if pasting is True else pasting
        url = re.search(rb"http\S+", await process.stderr.readuntil(cue.encode()))[0].decode()
        async with httpx.AsyncClient(trust_env=False) as elsewhere:
            process.stdin.write(f"nonsense\n {(await elsewhere.get(url)).headers['location']} \r\n".encode())
    out, err = await asyncio.gather(process.stdout.read(), process.stderr.read())
    return await process.wait(), (out + err).decode()


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
@pytest.mark.parametrize("theirs", [LEGACY, MODERN])
async def test_one_sign_in_serves_the_next_process_and_is_masked(bridge, upstream, authority, protocol, theirs):
    upstream.protocol = theirs
    for _ in range(2):
        async with bridge(protocol) as host:
            assert await said(host.call("echo", text=" ".join(authority.issued))) == "[masked] [masked]"
    assert authority.grants == ["authorization_code"] and authority.tabs[0]["resource"] == upstream.url


@posix_only
async def test_only_the_owner_can_read_the_tokens(bridge, tmp_path):
    async with bridge(folder=str(tmp_path / "new")):
        paths = [tmp_path / "new", *(tmp_path / "new").iterdir()]
    assert len(paths) > 1 and not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)


async def test_a_file_of_version_1_is_refreshed_without_discovery(bridge, upstream, authority, tmp_path):
    async with bridge():
        (file,) = tmp_path.glob("*.json")
    authority.refresh["kept"], authority.clients["old"] = ["read"], None
    tokens = {
        "access_token": "gone",
        "refresh_token": "kept",
        "issued_at": 1,
        "expires_at": 2,
        "resource": upstream.url,
        "scopes": ["read"],
        "requested_scopes": ["read"],
        "authorization_server": {"issuer": authority.url, "token_endpoint": f"{authority.url}/token"},
        "client": {"issuer": authority.url, "client_id": "old", "token_endpoint_auth_method": "none"},
    }
    file.write_text(json.dumps({"version": 1, "tokens": tokens}))
    upstream.exchanges.clear()
    async with bridge() as host:
        await said(host.call("write"))
    assert authority.grants[1:] == ["refresh_token"] and not any("well-known" in x.path for x in upstream.exchanges)


@pytest.mark.parametrize(("content", "words"), [("{", "damaged"), ('{"version": 2}', "later release")])
async def test_a_file_that_cannot_be_read_is_left_alone(bridge, tmp_path, content, words):
    async with bridge():
        (file,) = tmp_path.glob("*.json")
    file.write_text(content)
    with pytest.raises(RpcError, match=words):
        async with bridge():
            pass
    assert file.read_text() == content


@pytest.mark.parametrize("refusal", [None, lambda x: x.respond(401, b"Token expired")])
async def test_an_expired_token_is_renewed_once_and_the_session_kept(bridge, upstream, authority, refusal):
    async with bridge() as host:
        authority.access.clear()
        authority.refuse = refusal or authority.refuse
        await asyncio.gather(*(said(host.call("write", text=str(number))) for number in range(8)))
    assert authority.grants[1:] == ["refresh_token"] and len(upstream.calls) == 8
    assert len({x.headers.get("mcp-session-id") for x in upstream.seen("tools/call")}) == 1


async def test_a_dead_session_costs_no_token(bridge, upstream, authority):
    upstream.refuse_session = lambda x: x.respond(401, b"Unauthorized: Session not found")
    async with bridge() as host:
        upstream.expire()
        await said(host.call("write"))
        upstream.expire()
        authority.access.clear()
        await said(host.call("write"))
    assert authority.grants[1:] == ["refresh_token"] and len(upstream.calls) == 2


async def test_a_token_is_renewed_before_it_expires(bridge, upstream, authority):
    authority.lifetime = 1
    async with bridge() as host:
        await asyncio.sleep(0.6)
        authority.access.clear()
        await said(host.call("write"))
    assert len(upstream.seen("tools/call")) == 1


async def test_a_revoked_sign_in_is_asked_for_again(bridge, upstream, authority):
    async with bridge() as host:
        authority.access.clear()
        authority.refresh.clear()
        await said(host.call("write"))
    assert (len(authority.tabs), authority.reused, len(upstream.calls)) == (2, 1, 1)


async def test_an_outage_of_the_authority_loses_no_sign_in(bridge, authority, tmp_path, monkeypatch):
    monkeypatch.setattr(sign_in, "OUTAGE_SECONDS", 0.1)
    async with bridge():
        expire(tmp_path, authority)
    authority.down = True
    async with bridge() as host:
        assert not await host.tools()
        authority.down = False
        await eventually(lambda: announced(host))
        await said(host.call("write"))
    assert len(authority.tabs) == 1


async def test_a_step_up_keeps_the_scopes_and_is_asked_once(bridge, upstream, authority):
    authority.demands["write"] = "change"
    async with bridge() as host:
        await said(host.call("write"))
        authority.access[authority.issued[-2]] = ["read"]
        assert "not granted" in await refused(host.call("write"))
    assert [tab["scope"] for tab in authority.tabs] == ["read", "read change"] and len(upstream.calls) == 1


async def test_a_server_that_refuses_every_token_gets_one_tab(bridge, authority):
    class Forgetful(dict):
        def __setitem__(self, *_):
            pass

    authority.demands = dict.fromkeys(["initialize", "notifications/initialized"], "nothing")
    authority.access = Forgetful()
    async with bridge() as host:
        for _ in range(3):
            assert "even a new token" in await refused(host.call("write"))
    assert len(authority.tabs) == 1


async def test_a_refusal_in_the_browser_is_told(bridge, authority):
    authority.agrees = False
    async with bridge() as host:
        assert not await host.tools()
        assert re.search("access_denied.*mcp-footbridge login", await refused(host.call("write")))


async def test_a_registered_client(bridge, authority, tmp_path):
    async with bridge(**CLIENT, redirect_uri=(uri := f"http://localhost:{free_port()}/back")) as host:
        authority.access.clear()
        await said(host.call("write"))
    assert (authority.tabs[0]["redirect_uri"], len(authority.clients)) == (uri, 1)
    assert authority.clients["known"] not in next(tmp_path.glob("*.json")).read_text()


async def test_a_sign_in_has_its_own_name_which_outlasts_renewals(bridge, authority, tmp_path):
    names = []
    for _ in range(2):
        async with bridge(**CLIENT) as host:
            await said(host.call("write"))
            (file,) = tmp_path.glob("*.json")
            names.append(sign_in_name(file))
            for _ in range(2):
                before = file.read_bytes()
                authority.access.clear()
                await said(host.call("write"))
                assert file.read_bytes() != before and sign_in_name(file) == names[-1]
        file.unlink()
    assert all(names) and names[0] != names[1]


async def test_other_parameters_make_another_sign_in(bridge, authority):
    for audience in ("a", "b", "a"):
        async with bridge(parameters={"audience": audience}, send_resource=False):
            pass
    assert [(tab["audience"], tab.get("resource")) for tab in authority.tabs] == [("a", None), ("b", None)]


def test_a_files_name_stays_the_same_in_every_release(tmp_path):
    store = TokenStore("https://example.com/mcp", OAuthSettings(folder=tmp_path))
    assert store.path.name == "fe7edad459c091e1597694d1e6a59b3a.json"


@pytest.mark.parametrize("grant", ["client_credentials", "authorization_code", "device_code"])
@pytest.mark.parametrize("kept", ["*.issuer", "*.json"], ids=["after a logout", "released token file"])
async def test_the_secret_stays_with_its_first_issuer(bridge, authority, upstream, tmp_path, grant, kept):
    async with bridge(**CLIENT, grant="client_credentials") as host:
        await said(host.call("write"))
    for file in set(tmp_path.iterdir()) - set(tmp_path.glob(kept)):
        file.unlink()
    async with FakeUpstream() as site:
        other = Authority(site, upstream)
        with pytest.raises(RpcError, match=f'issuer = "{other.url}"'):
            async with bridge(**CLIENT, grant=grant):
                pass
        assert {exchange.verb for exchange in site.exchanges} == {"GET"}
        async with bridge(**CLIENT, grant="client_credentials", issuer=other.url) as host:
            await said(host.call("write"))


async def test_the_secret_does_not_follow_a_token_endpoint_to_another_origin(bridge, authority):
    async with bridge(**CLIENT, grant="client_credentials") as host, FakeUpstream() as site:
        authority.paths["token"] = "/moved"
        authority.access.clear()
        await said(host.call("write"))
        authority.metadata = {"token_endpoint": site.url}
        authority.access.clear()
        assert f'token_endpoint = "{site.url}"' in await refused(host.call("write"))
        assert not site.exchanges


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ('{"version": 1, "issuer": "https://a.test", "token_endpoint": "https://a.test/t"}', "than 'https://a.test'"),
        ('{"version": 2}', "later release"),
        ("{", "is damaged"),
    ],
)
async def test_a_record_of_the_first_use_is_found_and_read(bridge, authority, tmp_path, record, words):
    (tmp_path / "d425a462d8170469e3559c97002a6bc9.issuer").write_text(record)
    with pytest.raises(RpcError, match=words):
        async with bridge(**CLIENT, grant="client_credentials"):
            pass
    assert not authority.grants


async def test_client_credentials(bridge, authority):
    async with bridge(**CLIENT, grant="client_credentials") as host:
        authority.access.clear()
        await said(host.call("write"))
    assert authority.grants == ["client_credentials"] * 2 and not authority.tabs
    with pytest.raises(RpcError, match=r"masked\] is wrong.*Check \[oauth\] client_id"):
        async with bridge(**CLIENT, grant="client_credentials", scopes=["other"], secret=TOKEN):
            pass


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({**CLIENT, "client_secret": TOKEN}, "literal credential"),
        ({**CLIENT, "client_secret": "${UNSET}"}, "not set"),
        ({"grant": "client_credentials"}, "needs client_id"),
        ({"redirect_uri": "https://example.com/back"}, "redirect_uri"),
    ],
)
async def test_a_mistake_stops_the_start(bridge, settings, words):
    with pytest.raises(SettingsError, match=words):
        async with bridge(**settings):
            pass


async def test_it_is_idle_beside_an_authorization_header(bridge, upstream, tmp_path):
    with pytest.raises(RpcError, match="401"):
        async with bridge(more={"secrets_env": {"headers": {"Authorization": "Bearer ${SECRET}"}}}):
            pass
    assert len(upstream.exchanges) == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("in_browser", [False, True])
async def test_a_wrong_key_still_fails_the_start(bridge, upstream, in_browser):
    for verb in ("GET", "POST"):
        upstream.script(verb, lambda x: x.respond(401, b"bad key"))
    with pytest.raises(RpcError, match=r"bad key.*If the server takes a key"):
        async with bridge(browser=in_browser):
            pass


async def test_a_server_that_was_down_at_the_start_gets_its_token(bridge, upstream, monkeypatch):
    monkeypatch.setattr("mcp_footbridge_reinit.RECONNECT_DELAY", 0.1)
    await upstream.stop()
    async with bridge(more={"reinit": {"budget": 0}}) as host:
        await upstream.start()
        await eventually(lambda: announced(host))
        assert "write" in await host.tools()


@pytest.mark.parametrize("open_handshake", [False, True])
async def test_without_a_browser_the_tools_appear_after_login(upstream, authority, env, open_handshake):
    if open_handshake:
        authority.demands = dict.fromkeys(["initialize", "notifications/initialized"], "nothing")
    env["MCP_BRIDGE_OAUTH_BROWSER"] = "false"
    async with spawn(upstream.url, "--log-level", "debug", env=env) as host:
        assert open_handshake != ("mcp-footbridge login" in (await host.handshake()).get("instructions", ""))
        assert not await host.tools()
        assert "mcp-footbridge login" in await refused(host.call("write"))
        status, output = await command("login", upstream.url, env=env, pasting=True)
        assert status == 0 and "You are signed in" in output and "Paste all of it" in output
        await eventually(lambda: announced(host))
        assert "write" in await host.tools()
    assert not upstream.calls and not any(token in output + host.stderr.decode() for token in authority.issued)


async def test_login_and_logout(upstream, authority, env, tmp_path):
    assert (await command("login", upstream.url, "--scope", "change", env=env))[0] == 0
    assert "already signed in" in (await command("login", upstream.url, env=env))[1]
    assert "has revoked" in (await command("logout", upstream.url, env=env))[1]
    assert [tab["scope"] for tab in authority.tabs] == ["read change"]
    assert not authority.refresh and not list(tmp_path.glob("*.json"))


async def test_five_bridges_share_one_tab_and_one_refresh(upstream, authority, env, tmp_path):
    async def work(host):
        host.patience = 90
        await host.handshake()
        return await said(host.call("write"))

    for expired in (False, True):
        if expired:
            expire(tmp_path, authority)
        async with contextlib.AsyncExitStack() as stack:
            hosts = [await stack.enter_async_context(spawn(upstream.url, env=env)) for _ in range(5)]
            assert await asyncio.gather(*map(work, hosts)) == ["written"] * 5
    assert authority.grants == ["authorization_code", "refresh_token"] and not authority.reused
    assert (len(authority.tabs), len(upstream.calls)) == (1, 10)
