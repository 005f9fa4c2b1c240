"""The wire: streams, faults, limits, redirects, cookies, proxies and certificates."""

import asyncio
import base64
import gzip
import json
import ssl
import time
from urllib.parse import urlsplit

import pytest
import trustme

from mcp_footbridge._transports.sse import SseParser, StreamPosition
from mcp_footbridge.testing import FakeUpstream, connect, spawn
from mcp_footbridge_reinit import Reinit
from support import LEGACY, MODERN, eventually, needs_own_certificates, refused, rpc_error, said, text

JSON = {"Content-Type": "application/json"}


def answer(x, result):
    return json.dumps({"jsonrpc": "2.0", "id": x.id, "result": result}).encode()


def stream(x, *chunks, end=True):
    x.open_stream()
    for chunk in chunks:
        x.chunk(chunk)
    if end:
        x.end_stream()


FAULTS = {
    "HTTP 500: <html>Oops": lambda x: x.respond(500, b"<html>Oops</html>"),
    "Sign in": lambda x: x.respond(200, b"<html>Sign in</html>", {"Content-Type": "text/html"}),
    "not valid JSON": lambda x: x.respond(200, b'{"jsonrpc":"2.0","res', JSON),
    "cannot be read": lambda x: stream(x, b'data: {"jsonrpc":"2.0","res\n\n', end=False),
    "without an answer": stream,
    "Parse error": lambda x: x.respond(200, rpc_error(None, -32700, "Parse error")),
    "no answer": lambda x: x.respond(200, {"jsonrpc": "2.0", "id": "another", "result": {}}),
    "HTTP 204": lambda x: x.respond(204),
    "neither a result": lambda x: x.respond(200, {"jsonrpc": "2.0", "id": x.id, "result": 7}),
    "broke": lambda x: x.drop(),
    "nested": lambda x: x.respond(200, b'{"id":%d,"result":{"a":%b}}' % (x.id, b"[" * 300 + b"]" * 300), JSON),
    "decompressed": lambda x: x.respond(200, b"not gzip at all", {**JSON, "Content-Encoding": "gzip"}),
    "HTTP 303. That is a redirect": lambda x: x.respond(303, b"", {"Location": "/mcp"}),
}


@pytest.mark.parametrize("cause", FAULTS)
async def test_a_broken_answer_costs_one_call_and_names_its_cause(upstream, host, cause):
    upstream.script("write", FAULTS[cause])
    message = await refused(host.call("write"))
    assert cause in message and "may have run" in message
    assert len(upstream.calls) == 1
    assert await said(host.call("echo", text="alive")) == "alive"


async def test_what_no_host_could_parse_is_mended(upstream, host):
    upstream.script("echo", lambda x: x.respond(200, b'{"id":%d,"result":{"a":NaN,"b":"\xff"}}' % x.id, JSON))
    assert await host.call("echo") == {"a": None, "b": "\ufffd"}


async def test_progress_comes_before_the_result(upstream, host):
    async def work(x):
        x.open_stream()
        x.event({"method": "notifications/progress", "params": {"progressToken": "p", "progress": 1}})
        await eventually(lambda: host.notifications)
        x.reply(text("done"))

    upstream.script("echo", work)
    assert await said(host.request("tools/call", {"name": "echo", "_meta": {"progressToken": "p"}})) == "done"


async def test_connections_are_used_again(upstream, host):
    upstream.script("echo", lambda x: (x.open_stream(), x.reply(text("a"))))
    for _ in range(40):
        await host.call("echo")
    assert len({id(x._writer) for x in upstream.seen("tools/call")}) < 20


async def test_a_stream_is_resumed_after_its_last_whole_event(upstream, host):
    await eventually(lambda: upstream.streams)
    upstream.script("write", lambda x: stream(x, b"id: e1\nretry: 10\ndata:\n\nid: e2\ndata: {"))
    upstream.script("GET", lambda x: stream(x, b"data: %b\n\n" % answer(upstream.seen("tools/call")[0], text("late"))))
    upstream.script("GET", lambda x: x.respond(503), times=1)
    assert await said(host.call("write")) == "late"
    assert [x.headers.get("last-event-id") for x in upstream.seen("GET")] == [None, "e1", "e1"]


async def test_the_notification_stream_is_opened_again_where_it_ended(upstream, host):
    await eventually(lambda: upstream.streams)
    first = upstream.streams.pop()
    first.chunk(b"id: 5\ndata:\n\n")
    first.end_stream()
    await eventually(lambda: upstream.streams)
    assert upstream.streams[0].headers["last-event-id"] == "5"
    second = upstream.streams.pop()
    second.chunk("id: é\ndata:\n\n".encode())
    second.end_stream()
    await eventually(lambda: upstream.streams)
    assert "last-event-id" not in upstream.streams[0].headers


def test_delays_grow_to_fifteen_seconds_and_fall_back():
    position = StreamPosition()
    delays = [position.next_delay(healthy=False) for _ in range(2000)]
    assert delays == sorted(delays) and delays[0] < 1 and delays[-1] == 15
    assert position.next_delay(healthy=True) < 1
    assert StreamPosition(retry=2).next_delay(healthy=True) == 2


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (b"18000", 18),
        (b"9" * 5000, 3600),
        *((odd, 0.125) for odd in (b"0", b"-1", b"1e9", b"nan", b"", "٣٠٠".encode())),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_a_streams_retry_time_is_respected_within_reason(value, seconds):
    position = StreamPosition()
    SseParser(10_000, position).feed(b"retry: %b\n\n" % value)
    assert position.next_delay(healthy=True) == seconds
    assert min(position.next_delay(healthy=False) for _ in range(20)) >= seconds


async def test_a_long_retry_time_does_not_outlast_a_calls_time_limit(upstream):
    upstream.script("write", lambda x: stream(x, b"id: e1\nretry: 99999999999\ndata:\n\n"))
    async with connect(upstream, settings={"request_timeout": 1}) as host:
        message = await refused(host.call("write"))
        assert await said(host.call("echo", text="alive")) == "alive"
    assert "request_timeout" in message and "may have run" in message
    assert not [x for x in upstream.seen("GET") if "last-event-id" in x.headers]


@pytest.mark.parametrize(("protocol", "target"), [(LEGACY, "GET"), (MODERN, "subscriptions/listen")])
async def test_the_notification_stream_waits_for_its_retry_time(protocol, target):
    opened = []
    async with FakeUpstream(protocol=protocol) as upstream:
        upstream.script(target, lambda x: (opened.append(time.monotonic()), stream(x, b"retry: 1500\n\n")))
        async with connect(upstream):
            await eventually(lambda: len(opened) > 1)
    assert opened[1] - opened[0] > 1.4


async def test_a_subscription_that_ends_with_an_answer_waits_for_its_retry_time():
    opened = []

    def end_at_once(x):
        opened.append(time.monotonic())
        stream(x, b"retry: 1500\ndata: %b\n\n" % answer(x, {"resultType": "complete"}))

    async with FakeUpstream(protocol=MODERN) as upstream:
        upstream.script("subscriptions/listen", end_at_once)
        async with connect(upstream):
            await eventually(lambda: len(opened) > 1)
    assert opened[1] - opened[0] > 1.4


@pytest.mark.parametrize(("retry", "calls"), [(b"2000", False), (b"3600000", True)])
async def test_an_old_servers_retry_time_holds_up_a_subscriber_but_no_call(upstream, retry, calls):
    streams, opened = [], []

    def open_session(x):
        streams.append(x)
        opened.append(time.monotonic())
        stream(x, b"retry: %b\nevent: endpoint\ndata: /messages\n\n" % retry, end=False)

    def post(x):
        x.respond(202 if x.path == "/messages" else 405)
        if x.path == "/messages" and x.id is not None:
            greeting = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "old"}}
            streams[-1].chunk(b"data: %b\n\n" % answer(x, {**greeting, **text("ok"), "tools": upstream.tools}))

    upstream.script("GET", open_session)
    upstream.script("POST", post)
    async with connect(upstream, {"reinit": Reinit}) as host:
        await host.request("resources/subscribe", {"uri": "a"})
        closed = time.monotonic()
        streams[0].end_stream()
        if calls:
            assert await said(host.call("echo")) == "ok"
        await eventually(lambda: len(opened) == 2)
    assert calls or opened[1] - closed > 1.9


async def test_compression(upstream, host):
    gzipped = {**JSON, "Content-Encoding": "gzip"}
    upstream.script("echo", lambda x: x.respond(200, gzip.compress(answer(x, text("small"))), gzipped))
    assert await said(host.call("echo")) == "small"


TOO_LARGE = {
    "declared": lambda x: x.respond(200, b"{", {**JSON, "Content-Length": "999999999"}),
    "bomb": lambda x: x.respond(200, gzip.compress(b" " * 20_000_000), {**JSON, "Content-Encoding": "gzip"}),
    "endless event": lambda x: stream(x, b"data: " + b"x" * 20_000, end=False),
    "endless lines": lambda x: stream(x, b"data: xxxxxxxx\n" * 2_000, end=False),
    "whole event": lambda x: stream(x, b"data: %b\n\n" % answer(x, text("x" * 20_000)), end=False),
}


@pytest.mark.parametrize("kind", TOO_LARGE)
async def test_too_large_an_answer_is_refused_before_it_ends(upstream, kind):
    upstream.script("write", TOO_LARGE[kind])
    async with connect(upstream, settings={"max_message_bytes": 10_000}) as host:
        assert "max_message_bytes" in await refused(host.call("write"))
        assert await said(host.call("echo", text="alive")) == "alive"


async def test_silence_ends_a_request_but_progress_and_questions_do_not(upstream):
    async def busy(x):
        x.open_stream()
        for _ in range(8):
            upstream.notify("notifications/progress", {"progressToken": "p", "progress": 1})
            await asyncio.sleep(0.2)
        x.event({"id": "q", "method": "acme/ask"})
        await asyncio.sleep(1.5)
        x.reply(text("done"))

    upstream.script("echo", busy)
    upstream.script("write", lambda x: x.open_stream())
    async with connect(upstream, settings={"request_timeout": 1}) as host:
        await eventually(lambda: upstream.streams)
        call = host.request("tools/call", {"name": "echo", "_meta": {"progressToken": "p"}})
        done, silent = await asyncio.gather(said(call), refused(host.call("write")))
    assert done == "done" and "request_timeout" in silent and upstream.seen("notifications/cancelled")


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_within_the_origin_is_followed_and_remembered(upstream, status):
    upstream.script("POST", lambda x: x.respond(status, b"", {"Location": "/mcp/"}), times=1)
    async with connect(upstream) as host:
        assert await said(host.call("echo", text="ok")) == "ok"
    assert upstream.seen("tools/call")[0].path == "/mcp/"


async def test_nothing_goes_to_another_origin_or_round_in_circles(upstream, host):
    async with FakeUpstream() as other:
        upstream.script("write", lambda x: x.respond(307, b"", {"Location": other.url + "?ticket=abc"}))
        message = await refused(host.call("write"))
        assert "another origin" in message and "ticket" not in message and not other.exchanges
    upstream.script("write", lambda x: x.respond(307, b"", {"Location": "/mcp"}))
    assert "redirected more than" in await refused(host.call("write"))


async def test_a_cookie_is_returned_for_each_of_its_paths(upstream, host):
    for cookie in ("node=outer; Path=/", "node=inner; Path=/mcp"):
        headers = {**JSON, "Set-Cookie": cookie}
        upstream.script("write", lambda x, headers=headers: x.respond(200, answer(x, text("")), headers), times=1)
        await host.call("write")
    await host.call("write")
    assert upstream.seen("tools/call")[2].headers["cookie"] == "node=inner; node=outer"


async def test_cookies_are_returned(upstream, host):
    upstream.script("write", lambda x: x.respond(200, answer(x, text("")), {**JSON, "Set-Cookie": "node=7; Path=/"}))
    await host.call("write")
    await host.call("echo")
    assert upstream.seen("tools/call")[1].headers["cookie"] == "node=7"


async def test_a_urls_password_and_query_are_sent_and_never_repeated(upstream):
    url = upstream.url.replace("//", "//ada:hun%40ter2@") + "?ticket=abc"
    upstream.script("write", lambda x: x.respond(500, f"{x.path} hun@ter2 {x.headers['authorization']}".encode()))
    upstream.script("echo", lambda x: x.drop())
    async with spawn("--plugins=", "--log-level=debug", url) as host:
        await host.handshake()
        assert "HTTP 500" in await refused(host.call("write"))
        assert "broke" in await refused(host.call("echo"))
        await upstream.stop()
        await refused(host.call("echo"))
    basic = base64.b64encode(b"ada:hun@ter2")
    assert (upstream.exchanges[0].path, upstream.exchanges[0].headers["authorization"]) == (
        "/mcp?ticket=abc",
        f"Basic {basic.decode()}",
    )
    assert not [word for word in (b"ticket=abc", b"ter2", basic) if word in host.stdout + host.stderr]


@pytest.mark.parametrize("rule", ["example.invalid", "127.0.0.1", "*", "a.invalid, 127.0.0.1:{port}", "127.0.0.0/8"])
async def test_proxy_variables(upstream, rule):
    exempt = rule != "example.invalid"
    async with FakeUpstream() as proxy:
        env = {"http_proxy": proxy.url.removesuffix("/mcp"), "no_proxy": rule.format(port=urlsplit(upstream.url).port)}
        async with spawn(upstream.url, env=env) as host:
            await host.handshake()
    assert bool(upstream.exchanges) == exempt
    assert {x.path for x in proxy.exchanges} == (set() if exempt else {upstream.url})


@pytest.mark.parametrize("variable", ["MCP_BRIDGE_CA_FILE", "SSL_CERT_FILE", "NEITHER"])
@needs_own_certificates
async def test_a_private_ca(tmp_path, variable):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (tmp_path / "ca.pem").write_bytes(b"\xef\xbb\xbf" + authority.cert_pem.bytes().replace(b"\n", b"\r\n"))
    async with (
        FakeUpstream(tls=context) as upstream,
        spawn(upstream.url, env={variable: str(tmp_path / "ca.pem")}) as host,
    ):
        if variable == "NEITHER":
            assert "ca_file" in await refused(host.handshake())
        else:
            assert (await host.handshake())["serverInfo"]["name"] == "fake-upstream"


async def test_a_wrong_url_says_so(upstream):
    for verb in ("POST", "GET"):
        upstream.script(verb, lambda x: x.respond(404, b"Not here"))
    async with spawn(upstream.url) as host:
        message = await refused(host.handshake())
    assert "404" in message and "Check the URL" in message


async def test_an_old_servers_endpoint_must_be_on_its_origin(upstream):
    async with FakeUpstream() as other:
        upstream.script("POST", lambda x: x.respond(405))
        upstream.script("GET", lambda x: stream(x, f"event: endpoint\ndata: {other.url}\n\n".encode(), end=False))
        async with spawn(upstream.url) as host:
            assert "another origin" in await refused(host.handshake())
        assert not other.exchanges


async def test_an_old_question_keeps_no_later_request_waiting(upstream):
    upstream.script("write", lambda x: x.open_stream())
    async with connect(upstream, settings={"request_timeout": 1}) as host:
        await eventually(lambda: upstream.streams)
        upstream.streams[0].event({"id": "q", "method": "acme/ask"})
        await eventually(lambda: host.requests)
        assert "request_timeout" in await refused(host.call("write"))


async def test_a_server_may_ask_before_it_greets(upstream):
    async def greet(x):
        upstream.sessions.add("s")
        x.open_stream({"Mcp-Session-Id": "s"})
        x.event({"id": "q", "method": "roots/list"})
        x.reply({"protocolVersion": "2025-11-25", "capabilities": (await upstream.answers.get())["result"]})

    upstream.script("initialize", greet)
    async with connect(upstream) as host:
        assert await said(host.call("write")) == "written"
