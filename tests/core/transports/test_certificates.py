"""Self-signed certificates, which take a path of their own, and the advice on a refused certificate."""

import asyncio
import base64
import gzip
import ipaddress
import json
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from mcp_footbridge import SettingsError, http_transport
from mcp_footbridge.testing import FakeUpstream, connect, spawn
from mcp_footbridge_reinit import Reinit
from support import LEGACY, MODERN, eventually, needs_own_certificates, refused, said, text

pytestmark = needs_own_certificates
GZIP = {"Content-Type": "application/json", "Content-Encoding": "gzip"}


class Certificate:
    """A certificate as `openssl req -x509` makes it: its own CA. With `address=None`, only its subject has a name."""

    def __init__(
        self, path, *, address="127.0.0.1", subject="localhost", days=(-1, 1), is_ca=True, issuer=None, usage=None
    ):
        self.path, self.key = path, ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)])
        issuer = issuer or self
        start, end = (datetime.now(UTC) + timedelta(days=day) for day in days)
        serial, public = x509.random_serial_number(), self.key.public_key()
        builder = x509.CertificateBuilder(issuer.name, self.name, public, serial, start, end)
        builder = builder.add_extension(x509.BasicConstraints(is_ca, None), critical=True)
        if address:
            names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
            builder = builder.add_extension(names, critical=False)
        if usage:
            builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        pem = serialization.Encoding.PEM
        path.write_bytes(builder.sign(issuer.key, hashes.SHA256()).public_bytes(pem))
        key = self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        path.with_suffix(".key").write_bytes(key)

    def serve(self, context=None):
        context = context or ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.path.with_suffix(".key"))
        return context


@pytest.fixture
def certificate(tmp_path):
    return Certificate(tmp_path / "server.pem")


@pytest.fixture
async def secure(certificate):
    async with FakeUpstream(tls=certificate.serve()) as server:
        server.add_tool("write", "written")
        yield server


@pytest.fixture
async def host(secure, certificate):
    """With retries on, so that a write wrongly taken for unsent would run twice."""
    settings = {"ca_file": str(certificate.path), "max_message_bytes": 100_000}
    async with connect(secure, {"reinit": Reinit}, settings) as connected:
        yield connected


async def refusal(url, ca_file):
    async with httpx.AsyncClient(transport=http_transport(ca_file)) as client:
        with pytest.raises(httpx.ConnectError) as error:
            await client.post(url, json={})
    assert error.value.__cause__.untrusted_certificate
    return str(error.value)


@pytest.mark.parametrize("variable", ["MCP_BRIDGE_CA_FILE", "SSL_CERT_FILE"])
async def test_it_is_trusted_from_a_file_as_users_save_it(secure, certificate, tmp_path, variable):
    bundle = b"\xef\xbb\xbf" + trustme.CA().cert_pem.bytes() + "# Büro\n".encode() + certificate.path.read_bytes()
    (tmp_path / "bundle.pem").write_bytes(bundle.replace(b"\n", b"\r\n"))
    async with spawn(secure.url, env={variable: str(tmp_path / "bundle.pem")}) as host:
        await host.handshake()
        assert await said(host.call("write")) == "written"
    assert len(secure.calls) == 1 and secure.seen("DELETE") and b"Traceback" not in host.stderr


async def test_the_variable_counts_beside_ca_file(secure, certificate, tmp_path):
    settings = {"ca_file": str(Certificate(tmp_path / "other.pem", subject="other").path)}
    async with connect(secure, settings=settings, env={"SSL_CERT_FILE": str(certificate.path)}) as host:
        assert await said(host.call("write")) == "written"


@pytest.mark.parametrize("is_ca", [True, False])
async def test_a_name_in_the_subject_alone_is_enough(tmp_path, is_ca):
    certificate = Certificate(tmp_path / "server.pem", address=None, is_ca=is_ca)
    async with FakeUpstream(tls=certificate.serve()) as server:
        settings = {"upstream_url": server.url.replace("127.0.0.1", "localhost"), "ca_file": str(certificate.path)}
        async with connect(None, settings=settings):
            assert server.seen("initialize")


@pytest.mark.parametrize("is_ca", [True, False])
@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ({"address": "127.0.0.2"}, "127.0.0.1 added to its subjectAltName"),
        ({"address": None}, "127.0.0.1 added to its subjectAltName"),
        ({"days": (-2, -1)}, "renewed"),
        ({"days": (1, 2)}, "clock"),
        ({"usage": x509.ExtendedKeyUsageOID.CLIENT_AUTH}, "serverAuth"),
    ],
)
async def test_its_name_dates_and_usage_are_checked(tmp_path, fault, advice, is_ca):
    certificate = Certificate(tmp_path / "server.pem", is_ca=is_ca, **fault)
    async with FakeUpstream(tls=certificate.serve()) as server:
        message = await refusal(server.url, certificate.path)
    assert advice in message and "ca_file" not in message and not server.exchanges


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("ca_file", "Check that ca_file holds"),
        ("variable", "add it to SSL_CERT_FILE"),
        (None, "certificate, set ca_file"),
    ],
)
async def test_another_one_of_the_same_name_is_refused(secure, tmp_path, monkeypatch, given, advice):
    other = Certificate(tmp_path / "other.pem")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    if given == "variable":
        monkeypatch.setenv("SSL_CERT_FILE", str(other.path))
    assert advice in await refusal(secure.url, other.path if given == "ca_file" else None)
    assert not secure.exchanges


async def test_the_allowance_does_not_extend_to_what_it_has_issued(certificate, tmp_path):
    issued = Certificate(tmp_path / "issued.pem", subject="issued", issuer=certificate)
    async with FakeUpstream(tls=issued.serve()) as server:
        assert "CA:FALSE, or add the server's own certificate to ca_file" in await refusal(server.url, certificate.path)
    assert not server.exchanges


@pytest.mark.parametrize("is_issued", [True, False])
async def test_a_given_certificate_is_trusted_without_its_ca_and_beside_a_namesake(certificate, tmp_path, is_issued):
    issuer = Certificate(tmp_path / "ca.pem", subject="ca") if is_issued else None
    own = Certificate(tmp_path / "own.pem", is_ca=not is_issued, issuer=issuer)
    (tmp_path / "both.pem").write_bytes(certificate.path.read_bytes() + own.path.read_bytes())
    async with (
        FakeUpstream(tls=own.serve()) as server,
        connect(server, settings={"ca_file": str(tmp_path / "both.pem")}),
    ):
        assert server.seen("initialize")


async def test_each_new_connection_is_verified(certificate, tmp_path):
    context = certificate.serve()
    async with (
        FakeUpstream(tls=context) as server,
        httpx.AsyncClient(transport=http_transport(certificate.path)) as client,
    ):
        server.script("POST", lambda x: x.respond(200, b"ok", {"Connection": "close"}))
        await client.post(server.url, json={})
        Certificate(tmp_path / "other.pem").serve(context)
        with pytest.raises(httpx.ConnectError):
            await client.post(server.url, json={})
        Certificate(tmp_path / "issued.pem", subject="issued", is_ca=False, issuer=certificate).serve(context)
        await client.post(server.url, json={})
    assert len(server.exchanges) == 2


async def test_a_file_without_certificates_is_named(upstream, certificate):
    with pytest.raises(SettingsError, match="in ca_file cannot be used"):
        async with connect(upstream, settings={"ca_file": str(certificate.path.with_suffix(".key"))}):
            pass


FAULTS = {
    "cut before the head": ("broke", lambda x: x.drop()),
    "closed before the head": ("broke", lambda x: x._writer.close()),
    "cut in the body": ("broke", lambda x: (x.open_stream(), x.chunk(b"data: {"), x.drop())),
    "no HTTP": ("broke", lambda x: x._write(b"nonsense\r\n\r\n")),
    "no gzip": ("decompressed", lambda x: x.respond(200, b"not gzip at all", GZIP)),
    "half a gzip": ("decompressed", lambda x: x.respond(200, gzip.compress(b"{}")[:-4], GZIP)),
    "bomb": ("max_message_bytes", lambda x: x.respond(200, gzip.compress(b" " * 20_000_000), GZIP)),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_write_that_fails_after_sending_runs_once(secure, host, fault):
    cause, handler = FAULTS[fault]
    await said(host.call("write"))  # The next request then meets a connection that has been used.
    secure.script("write", handler, times=1)
    message = await refused(host.call("write"))
    assert cause in message and "may have run" in message
    assert len(secure.calls) == 2
    assert await said(host.call("write")) == "written"


async def test_the_very_first_request_is_not_repeated_either(secure, certificate):
    secure.script("POST", lambda x: x.drop())
    async with httpx.AsyncClient(transport=http_transport(certificate.path)) as client:
        with pytest.raises(httpx.ReadError):
            await client.post(secure.url, json={})
    assert len(secure.exchanges) == 1


async def test_connections_are_kept_and_one_that_the_server_has_closed_is_replaced(secure, host):
    for _ in range(10):
        await said(host.call("write"))
    assert len({id(x._writer) for x in secure.seen("tools/call")}) < 5
    for exchange in secure.exchanges:
        exchange.drop()
    await asyncio.sleep(0.05)
    assert await said(host.call("write")) == "written"
    assert len(secure.calls) == 11


async def test_a_write_to_a_server_that_is_down_waits_for_it(secure, host):
    await secure.stop()
    call = asyncio.ensure_future(said(host.call("write")))
    await asyncio.sleep(0.3)
    await secure.start()
    assert await call == "written" and len(secure.calls) == 1


async def test_streams_cookies_and_compression(secure, host):
    async def work(x):
        x.open_stream({"Set-Cookie": "node=7"})
        x.event({"method": "notifications/progress", "params": {"progressToken": "p", "progress": 1}})
        await eventually(lambda: host.notifications)
        x.reply(text("done"))

    def compressed(x):
        x.respond(200, gzip.compress(json.dumps({"id": x.id, "result": text("x" * 90_000)}).encode()), GZIP)

    secure.script("write", compressed)
    secure.script("write", work, times=1)
    assert await said(host.request("tools/call", {"name": "write", "_meta": {"progressToken": "p"}})) == "done"
    assert await said(host.call("write")) == "x" * 90_000
    assert secure.seen("tools/call")[1].headers["cookie"] == "node=7"
    await eventually(lambda: secure.streams)
    secure.notify("notifications/message", {"level": "info", "data": "news"})
    await eventually(lambda: len(host.notifications) == 2)


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
@pytest.mark.parametrize("handler", [lambda x: x.open_stream(), lambda x: None])
async def test_a_call_that_is_given_up_closes_its_connection(certificate, protocol, handler):
    async with FakeUpstream(tls=certificate.serve(), protocol=protocol) as server:
        server.add_tool("write")
        server.script("write", handler)
        async with connect(server, settings={"ca_file": str(certificate.path), "request_timeout": 1}) as host:
            assert "may have run" in await refused(host.call("write"))
            await eventually(lambda: server.seen("tools/call")[0].closed)
    assert len(server.calls) == 1


async def test_a_rest_api(secure, certificate, tmp_path):
    paths = {"/notes": {"post": {"operationId": "add", "responses": {"201": {"description": "Added"}}}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "info": {"title": "a"}, "paths": paths}))
    api = f'[upstreams.api]\nopenapi = "api.json"\nbase_url = "{secure.url}"\n'
    (tmp_path / "bridge.toml").write_text(f'version = 1\nca_file = "server.pem"\n{api}')
    secure.script("POST", lambda x: x.drop())
    secure.script("POST", lambda x: x.respond(201, {"id": 41}), times=1)
    async with spawn("--config", str(tmp_path / "bridge.toml")) as host:
        await host.handshake()
        assert "41" in await said(host.call("api__add"))
        assert "may have run" in await refused(host.call("api__add"))
    assert [(x.path, x.headers["content-length"]) for x in secure.seen("POST")] == [("/mcp/notes", "0")] * 2


@asynccontextmanager
async def proxy_to(server, scheme, tls=None):
    """Yield the URL of a proxy that reaches this server alone, and a list of what each client said to it."""
    greetings, writers = [], []

    async def copy(reader, writer):
        with suppress(OSError):
            while not reader.at_eof():
                writer.write(await reader.read(65536))
        writer.close()

    async def tunnel(reader, writer):
        if scheme.startswith("socks"):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\x05\x02")
            greetings.append(await reader.read(100))
            writer.write(b"\x01\x00")
            await reader.read(100)
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
        else:
            greetings.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port)
        writers.extend([writer, far_writer])
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    listener = await asyncio.start_server(tunnel, "127.0.0.1", 0, ssl=tls)
    try:
        yield f"{scheme}://ada:p%40ss@127.0.0.1:{listener.sockets[0].getsockname()[1]}", greetings
    finally:
        listener.close()
        for writer in writers:
            writer.transport.abort()


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("https_proxy", "http"), ("HTTPS_PROXY", "https"), ("ALL_PROXY", "socks5"), ("all_proxy", "socks5h")],
)
async def test_through_a_proxy(secure, certificate, tmp_path, variable, scheme):
    own = Certificate(tmp_path / "proxy.pem", subject="proxy", is_ca=False)
    (tmp_path / "both.pem").write_bytes(own.path.read_bytes() + certificate.path.read_bytes())
    async with (
        proxy_to(secure, scheme, own.serve() if scheme == "https" else None) as (url, greetings),
        spawn(secure.url, env={variable: url, "MCP_BRIDGE_CA_FILE": str(tmp_path / "both.pem")}) as host,
    ):
        await host.handshake()
        assert await said(host.call("write")) == "written"
        secure.script("write", lambda x: x.drop())
        assert "may have run" in await refused(host.call("write"))
    assert len(secure.calls) == 2
    assert len(greetings) > len({id(x._writer) for x in secure.exchanges})  # One more met the refused certificate.
    assert all(b"p@ss" in greeting or base64.b64encode(b"ada:p@ss") in greeting for greeting in greetings)
    assert not [x for x in secure.exchanges if "proxy-authorization" in x.headers]


@pytest.mark.parametrize("rule", ["127.0.0.1", "*", "a.invalid, 127.0.0.0/8"])
async def test_past_a_proxy(secure, certificate, rule):
    async with proxy_to(secure, "http") as (url, greetings):
        env = {"https_proxy": url, "NO_PROXY": rule, "MCP_BRIDGE_CA_FILE": str(certificate.path)}
        async with spawn(secure.url, env=env) as host:
            await host.handshake()
    assert secure.seen("initialize") and not greetings
