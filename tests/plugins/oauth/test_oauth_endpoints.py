"""Which authorization server is trusted, and how it is reached."""

import asyncio
import contextlib
import datetime
import ipaddress
import json
import re
import ssl
import tomllib
from urllib.parse import urlsplit

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from servers.authority import Authority
from test_oauth import CLIENT, authority, bridge, command, env, expire  # noqa: F401

from mcp_footbridge import SettingsError
from mcp_footbridge.testing import FakeUpstream, RpcError, spawn
from mcp_footbridge_oauth.settings import OAuthSettings
from support import free_port, needs_own_certificates, refused, said

# ruff: noqa: F811

AS_ITSELF = {**CLIENT, "grant": "client_credentials"}


async def failure(starting):
    with pytest.raises(RpcError) as raised:
        async with starting:
            pass
    return str(raised.value)


@pytest.mark.parametrize("path", ["/other", "/{tenantid}/v2.0"])
async def test_another_name_is_refused_until_the_suggestion_is_pasted(bridge, authority, caplog, path):
    authority.iss = authority.url + path
    authority.metadata = {"issuer": authority.iss, "authorization_response_iss_parameter_supported": True}
    for wrong in ({}, {"accept_issuer": authority.iss + "/"}, {"accept_issuer": authority.iss[:-1]}):
        suggestion = re.search(r'accept_issuer = "\S*"', await failure(bridge(**wrong)))[0]
    assert not authority.tabs
    async with bridge(**tomllib.loads(suggestion)) as host:
        authority.access.clear()
        await said(host.call("write"))
    assert authority.grants == ["authorization_code", "refresh_token"]
    assert not [record for record in caplog.records if record.name.startswith("mcp.")]


@pytest.mark.parametrize("end", ['"\nallow_http = "true', "$(id)", "${SECRET}", "`id`", "\\", "\u202e", "a" * 300])
async def test_a_name_that_is_unsafe_to_paste_is_not_suggested(bridge, authority, end):
    authority.metadata = {"issuer": f"{authority.url}/{end}"}
    message = await failure(bridge())
    assert "no plain URL" in message and "accept_issuer" not in message


async def test_a_third_name_in_the_redirect_is_refused(bridge, authority):
    authority.metadata, authority.iss = {"issuer": f"{authority.url}/other"}, f"{authority.url}/third"
    async with bridge(accept_issuer=f"{authority.url}/other") as host:
        assert "iss is not" in await refused(host.call("write"))
    assert not authority.grants


async def test_named_endpoints_still_check_a_named_issuer(bridge, authority):
    authority.metadata, authority.iss = None, f"{authority.url}/third"
    endpoints = {f"{one}_endpoint": f"{authority.url}/{one}" for one in ("token", "authorization")}
    uri = f"http://127.0.0.1:{free_port()}/"
    async with bridge(**CLIENT, **endpoints, issuer=authority.url, redirect_uri=uri) as host:
        assert "iss is not" in await refused(host.call("write"))


async def test_a_token_endpoint_needs_no_metadata(bridge, upstream, authority):
    authority.metadata = None
    async with bridge(**AS_ITSELF, token_endpoint=f"{authority.url}/token", parameters={"audience": "shop"}) as host:
        await said(host.call("write"))
    assert [(name, given["audience"]) for name, given in authority.requests] == [("token", "shop")]
    assert not any("well-known" in x.path for x in upstream.exchanges)


@pytest.mark.parametrize("name", ["token_endpoint", "authorization_endpoint", "device_authorization_endpoint"])
def test_an_endpoint_in_clear_text_needs_allow_http(name):
    for url in (
        "http://example.invalid/token",
        "http://localhost.example.invalid/",
        "http://127.0.0.1@example.invalid/",
    ):
        with pytest.raises((SettingsError, ValueError), match=name):
            OAuthSettings(**{name: url})
    assert OAuthSettings(**{name: "http://example.invalid/token"}, allow_http=True).endpoints()


@pytest.mark.parametrize("own_origin", [True, False])
async def test_a_rest_apis_token_url(upstream, authority, env, tmp_path, own_origin):
    granted = []

    def api(x):
        if x.path == "/grant":
            granted.append(f"granted-token-{len(granted)}")
            x.respond(200, {"access_token": granted[-1], "expires_in": 3600})
        else:
            x.respond(200 if granted and x.headers.get("authorization") == f"Bearer {granted[-1]}" else 401, {})

    flows = {"clientCredentials": {"tokenUrl": "/grant" if own_origin else f"{authority.url}/token", "scopes": {}}}
    document = {
        "openapi": "3.1.0",
        "paths": {"/me": {"get": {"operationId": "me"}}},
        "components": {"securitySchemes": {"app": {"type": "oauth2", "flows": flows}}},
    }
    (folder := tmp_path / "settings").mkdir()
    (folder / "api.json").write_text(json.dumps(document))
    for verb in ("GET", "POST"):
        upstream.script(verb, api)
    (folder / "bridge.toml").write_text(
        f'[upstreams.api]\nopenapi = "api.json"\nbase_url = "{upstream.url.removesuffix("/mcp")}"\n'
        f"[upstreams.api.oauth]\nfolder = '{tmp_path}'\n"
        'grant = "client_credentials"\nclient_id = "known"\nclient_secret = "${SECRET}"\n'
    )
    for _ in range(2):
        upstream.exchanges.clear()
        async with spawn("--config", str(folder / "bridge.toml"), env={"SECRET": "the-clients-secret"}) as host:
            await host.handshake()
            if not own_origin:
                assert "token_endpoint" in await refused(host.call("api__me"))
                assert not authority.requests
                return
            await said(host.call("api__me"))
        expire(tmp_path, authority)
    assert [x.path for x in upstream.exchanges] == ["/grant", "/me"]


@pytest.mark.parametrize("way", ["ca_file", "SSL_CERT_FILE", None])
@needs_own_certificates
async def test_a_private_ca(upstream, tmp_path, way):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with FakeUpstream(tls=context) as site:
        authority = Authority(site, upstream)
        settings = {"folder": str(tmp_path), **AS_ITSELF, "client_secret": authority.clients["known"]}
        env = {f"MCP_BRIDGE_OAUTH_{name.upper()}": value for name, value in settings.items()}
        if way:
            env[way.replace("ca_file", "MCP_BRIDGE_CA_FILE")] = str(tmp_path / "ca.pem")
        status, output = await command("login", upstream.url, env=env)
    assert (status == 0, "not trusted" in output) == (bool(way), not way)


def self_signed(path):
    """Write a certificate that is its own CA, as `openssl req -x509` makes it, and return a server's context."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=issuer"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    path.write_bytes(certificate.public_bytes(Encoding.PEM))
    path.with_suffix(".key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(path, path.with_suffix(".key"))
    return context


@contextlib.asynccontextmanager
async def proxy_to(site, scheme):
    """Run a SOCKS5 or CONNECT proxy that leads only to this site. Yield its URL and the connections that it carries."""
    carried = []

    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while not reader.at_eof():
                writer.write(await reader.read(65536))

    async def tunnel(reader, writer):
        await reader.read(1000)
        if scheme == "socks5":
            writer.write(b"\x05\x00")
            await reader.read(1000)
        writer.write(b"\x05\x00\x00\x01" + bytes(6) if scheme == "socks5" else b"HTTP/1.1 200 OK\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(site.url).port)
        carried.append(far_writer.get_extra_info("sockname"))
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(tunnel, "127.0.0.1", 0)) as listener:
        yield f"{scheme}://127.0.0.1:{listener.sockets[0].getsockname()[1]}", carried


@pytest.mark.parametrize(("variable", "scheme"), [("ALL_PROXY", "socks5"), ("https_proxy", "http")])
@pytest.mark.parametrize("trust", ["MCP_BRIDGE_CA_FILE", "SSL_CERT_FILE"])
@needs_own_certificates
async def test_a_self_signed_issuer_behind_a_proxy(upstream, env, tmp_path, variable, scheme, trust):
    async with FakeUpstream(tls=self_signed(tmp_path / "issuer.pem")) as site, proxy_to(site, scheme) as (url, carried):
        authority = Authority(site, upstream)
        authority.paths["device_authorization"] = "/device"
        peers = set()
        authority.interfere = lambda x, *_: peers.add(x._writer.get_extra_info("peername"))
        env |= {variable: url, trust: str(tmp_path / "issuer.pem"), "no_proxy": upstream.url.split("/")[2]}
        status, output = await command("login", upstream.url, "--device-code", env=env)
        assert status == 0, output
        expire(tmp_path, authority)
        assert "written" in (await command("call", "write", upstream.url, env=env))[1]
        assert "has revoked" in (await command("logout", upstream.url, env=env))[1]
    assert peers and peers <= set(carried)


async def test_the_proxy_is_used(bridge, upstream, authority, monkeypatch):
    async with FakeUpstream() as proxy:
        proxy.script("POST", lambda x: x.respond(400, {"error": "invalid_scope"}))
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/mcp"))
        monkeypatch.setenv("no_proxy", upstream.url.split("/")[2])
        assert "invalid_scope" in await failure(bridge(**AS_ITSELF, token_endpoint=f"{authority.url}/token"))
    assert not authority.requests
