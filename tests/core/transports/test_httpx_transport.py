"""The transport that a plugin's own httpx client uses."""

import gzip
import ssl

import httpx
import pytest
import trustme

from mcp_footbridge import http_transport
from mcp_footbridge.testing import FakeUpstream
from support import needs_own_certificates


@pytest.fixture
async def client():
    async with httpx.AsyncClient(transport=http_transport(None)) as opened:
        yield opened


async def test_it_reaches_several_origins(upstream, client):
    headers = {"Content-Encoding": "gzip", "X-Name": "value"}
    async with FakeUpstream() as other:
        for server in (upstream, other):
            server.script("POST", lambda x: x.respond(201, gzip.compress(x.body), headers))
            response = await client.post(server.url + "?a=%2F#part", json={"grant": "é"}, auth=("a", "b"))
            assert (response.status_code, response.json(), response.headers["x-name"]) == (201, {"grant": "é"}, "value")
            assert [(x.path, x.headers["authorization"]) for x in server.exchanges] == [("/mcp?a=%2F", "Basic YTpi")]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda x: x.drop(), httpx.ReadError),
        (lambda x: (x.open_stream(), x.chunk(b"half"), x.drop()), httpx.ReadError),
        (lambda x: x.open_stream(), httpx.ReadTimeout),
    ],
)
async def test_a_failure_after_sending(upstream, client, fault, error):
    upstream.script("POST", fault)
    with pytest.raises(error):
        await client.post(upstream.url, json={}, timeout=1)
    assert len(upstream.exchanges) == 1


async def test_a_failure_before_sending(upstream, client):
    await upstream.stop()
    for url in (upstream.url, "ftp://127.0.0.1/"):
        with pytest.raises(httpx.ConnectError):
            await client.post(url)


@pytest.mark.parametrize("exempt", [True, False])
async def test_proxy_variables(upstream, client, monkeypatch, exempt):
    async with FakeUpstream() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/mcp"))
        monkeypatch.setenv("no_proxy", "*" if exempt else "example.invalid")
        await client.post(upstream.url, json={})
    assert (bool(upstream.exchanges), bool(proxy.exchanges)) == (exempt, not exempt)


@needs_own_certificates
async def test_a_private_ca(tmp_path, client):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with FakeUpstream(tls=context) as server:
        server.script("GET", lambda x: x.respond(200, b"trusted"))
        with pytest.raises(httpx.ConnectError) as refusal:
            await client.get(server.url)
        assert refusal.value.__cause__.untrusted_certificate
        async with httpx.AsyncClient(transport=http_transport(tmp_path / "ca.pem")) as trusting:
            assert (await trusting.get(server.url)).text == "trusted"
