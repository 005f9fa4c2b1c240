"""Any host reaches any upstream, with the handshake or without."""

import base64

import pytest

from mcp_footbridge import Plugin, hook
from mcp_footbridge.testing import RpcError, connect, text_of
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_secrets_env import SecretsEnv
from mcp_footbridge_truncate import Truncate
from support import LEGACY, META, MODERN, TOKEN, eventually, refused, said, text

QUESTION = {"method": "elicitation/create", "params": {"message": "Colour?", "requestedSchema": {"type": "object"}}}
GREEN = {"action": "accept", "content": {"colour": "green"}}


@pytest.fixture(params=[(host, server) for host in (LEGACY, MODERN) for server in (LEGACY, MODERN)], ids="->".join)
def pairing(request, upstream):
    protocol, upstream.protocol = request.param
    return lambda *arguments, **options: connect(upstream, *arguments, **options, protocol=protocol)


def asks_for_a_colour(upstream):
    async def legacy(x):
        x.open_stream()
        x.event({"id": "q", **QUESTION})
        x.reply(text((await upstream.answers.get())["result"]["content"]["colour"]))

    def modern(x):
        if x.params.get("requestState") == f"state {TOKEN}":
            return x.reply(text(x.params["inputResponses"]["q"]["content"]["colour"]))
        x.reply({"resultType": "input_required", "inputRequests": {"q": QUESTION}, "requestState": f"state {TOKEN}"})

    upstream.add_tool("paint")
    upstream.script("paint", modern if upstream.protocol == MODERN else legacy)


class Action(Plugin):
    """A write, a question of its own, and a step that asks too."""

    stage = "compose"

    @hook
    def on_start(self):
        self.layer.add_secret(TOKEN)

    @hook
    async def on_call(self, call):
        assert call.params == {"name": "action", "arguments": {}}
        assert await self.layer.call("write", {}, parent=call) == text("written")
        await call.ask("Go on?")
        return await self.layer.call("paint", {}, parent=call)


async def test_questions_between_writes_run_nothing_twice(upstream, pairing):
    asks_for_a_colour(upstream)
    async with pairing({"action": Action}) as host:
        host.answers["elicitation/create"] = GREEN
        assert await said(host.call("action")) == "green"
    assert [name for name, _ in upstream.calls] == ["write", "paint", *["paint"] * (upstream.protocol == MODERN)]
    assert [question["params"]["message"] for question in host.requests] == ["Go on?", "Colour?"]
    assert all(("id" in question) == (host.protocol == LEGACY) for question in host.requests)


async def test_every_policy_holds(upstream, pairing):
    plugins = {"allowlist": Allowlist, "secrets_env": SecretsEnv, "truncate": Truncate}
    settings = {"allowlist": {"allow": ["echo"]}, "secrets_env": {"headers": {"X-Key": "${KEY}"}}}
    async with pairing(plugins, settings, env={"KEY": TOKEN}) as host:
        listing = await host.request("tools/list")
        await refused(host.call("write"))
        results = [await host.call("echo", text=TOKEN * 9000), await host.call("read_more", cursor="lost"), listing]
    assert text_of(results[0]).startswith("[masked]") and len(text_of(results[0])) <= 20_000
    assert {result.get("resultType") for result in results} == {"complete" if host.protocol == MODERN else None}
    assert listing.get("cacheScope") == ("private" if host.protocol == MODERN else None)
    assert len(upstream.calls) == 1


async def test_subscriptions(upstream, pairing):
    async with pairing() as host:
        if host.protocol == MODERN:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": ["a://b"]}
            host.send("subscriptions/listen", {"notifications": wanted}, "sub")
            await eventually(lambda: host.notifications)
            assert host.notifications.pop()["params"]["notifications"] == wanted
        else:
            await host.request("resources/subscribe", {"uri": "a://b"})

        def subscribed():
            if upstream.protocol == LEGACY:
                return len(upstream.seen("resources/subscribe")) > len(upstream.seen("resources/unsubscribe"))
            asked = [stream.params["notifications"] for stream in upstream.streams if not stream.closed]
            return any(one.get("resourceSubscriptions") == ["a://b"] for one in asked)

        await eventually(lambda: sum(not stream.closed for stream in upstream.streams) == 1 and subscribed())
        for kind in ("prompts/list_changed", "tools/list_changed", "resources/updated"):
            upstream.notify(f"notifications/{kind}", {"uri": "a://b"})
        await eventually(lambda: host.notifications and host.notifications[-1]["method"].endswith("updated"))
        tag = {"_meta": {META + "subscriptionId": "sub"}} if host.protocol == MODERN else {}
        assert [note["params"] for note in host.notifications] == [{"uri": "a://b", **tag}] * (2 if tag else 3)
        if tag:
            host.notify("notifications/cancelled", {"requestId": "sub"})
        else:
            await host.request("resources/unsubscribe", {"uri": "a://b"})
        await eventually(lambda: not subscribed())


async def test_the_log_level_reaches_the_upstream(upstream, pairing):
    def chatty(x):
        x.open_stream()
        x.event({"method": "notifications/message", "params": {"level": "error", "data": "loud"}})
        x.reply(text(""))

    upstream.script("echo", chatty)
    async with pairing() as host:
        if host.protocol == LEGACY:
            await host.request("logging/setLevel", {"level": "warning"})
        meta = {META + "logLevel": "warning"} if host.protocol == MODERN else {}
        await host.request("tools/call", {"name": "echo", "_meta": meta})
        await host.call("echo")
    assert len(host.notifications) == (1 if meta else 2)
    if upstream.protocol == MODERN:
        assert upstream.seen("tools/call")[0].params["_meta"][META + "logLevel"] == "warning"
    else:
        assert [x.params for x in upstream.seen("logging/setLevel")] == [{"level": "warning"}]


async def test_cancellation(upstream, pairing):
    upstream.script("write", lambda x: x.open_stream())
    async with pairing() as host:
        reply = host.send("tools/call", {"name": "write"}, "slow")
        await eventually(lambda: upstream.calls)
        host.notify("notifications/cancelled", {"requestId": "slow"})
        await eventually(lambda: upstream.seen("tools/call")[0].closed)
        await eventually(lambda: bool(upstream.seen("notifications/cancelled")) == (upstream.protocol == LEGACY))
    assert not reply.done()


async def test_a_state_works_once_and_for_its_own_call_alone(upstream, monkeypatch):
    asks_for_a_colour(upstream)
    async with connect(upstream, protocol=MODERN) as host:
        asked = (await host.send("tools/call", {"name": "paint"}))["result"]
        again = {"name": "paint", "requestState": asked["requestState"]}
        assert "requestState" in await refused(host.request("tools/call", {**again, "name": "write"}))
        asked = (await host.send("tools/call", again))["result"]  # no answer, so it asks once more
        again = {
            **again,
            "requestState": asked["requestState"],
            "inputResponses": dict.fromkeys(asked["inputRequests"], GREEN),
        }
        assert await said(host.request("tools/call", again)) == "green"
        assert "requestState" in await refused(host.request("tools/call", again))
        assert len(upstream.calls) == 1
        monkeypatch.setattr("mcp_footbridge._host.modern_request.SUSPENDED_SECONDS", 0.05)
        await host.send("tools/call", {"name": "paint"})
        await eventually(lambda: upstream.seen("notifications/cancelled"))


async def test_a_round_that_is_sent_again_is_that_round_alone(upstream):
    class Retry(Plugin):
        stage = "connect"
        on_upstream_error = hook(lambda self, error: error.retry())

    upstream.protocol = MODERN
    upstream.script("write", lambda x: x.respond(429), times=1)
    upstream.script("write", lambda x: x.reply({"resultType": "input_required", "requestState": "s"}), times=1)
    async with connect(upstream, {"retry": Retry}) as host:
        await host.call("write")
    assert [x.params.get("requestState") for x in upstream.seen("tools/call")] == [None, "s", "s"]


async def test_a_modern_hosts_new_capability_reaches_a_legacy_upstream(upstream):
    async with connect(upstream, protocol=MODERN) as host:
        host.capabilities = {"experimental": {}}
        await host.call("echo")
        await eventually(lambda: len(upstream.sessions) == 1)
    assert {"experimental", "roots"} <= upstream.seen("initialize")[-1].params["capabilities"].keys()


@pytest.mark.parametrize(
    "answer",
    [lambda x: None, lambda x: x.drop(), lambda x: x.respond(500), lambda x: x.respond(202), lambda x: x.reply({})],
    ids=["ignores", "drops", "500", "202", "empty"],
)
async def test_a_legacy_upstream_is_reached_whatever_it_makes_of_the_probe(upstream, answer, monkeypatch):
    monkeypatch.setattr("mcp_footbridge._upstream.connector.PROBE_SECONDS", 0.3)
    upstream.script("POST", lambda x: answer(x) if x.method == "server/discover" else upstream.serve(x))
    async with connect(upstream, protocol=MODERN) as host:
        assert await said(host.call("write")) == "written"


async def test_an_unknown_version_is_told_the_known_ones(upstream):
    async with connect(upstream, protocol=MODERN) as host:
        host.protocol = LEGACY
        meta = {META + "protocolVersion": "2099-01-01", META + "clientCapabilities": {}}
        with pytest.raises(RpcError) as caught:
            await host.request("tools/list", {"_meta": meta})
    assert caught.value.error["code"] == -32022 and MODERN in caught.value.error["data"]["supported"]


def marked(name, kind="string"):
    return {"type": kind, "x-mcp-header": name}


async def test_arguments_are_mirrored_in_headers_and_stay_text(upstream):
    fields = {"a": marked("A"), "n": {"properties": {"b": marked("B", "boolean")}}, "c": marked("C"), "d": marked("D")}
    upstream.protocol = MODERN
    upstream.add_tool("счёт", lambda **_: "", inputSchema={"properties": fields})
    for number, flawed in enumerate([marked("A B"), marked("A", "number"), {"items": marked("A")}]):
        upstream.add_tool(f"flawed{number}", inputSchema={"properties": {"a": flawed}})
    async with connect(upstream) as host:
        await host.call("счёт", a="x\r\nX-Admin: 1", n={"b": True}, c=None, d="=?base64?eA==?=")
        assert list(await host.tools()) == ["echo", "write", "счёт"]

    def encoded(value):
        return f"=?base64?{base64.b64encode(value.encode()).decode()}?="

    sent = {name: value for name, value in upstream.seen("tools/call")[0].headers.items() if name.startswith("mcp-")}
    assert sent == {
        "mcp-protocol-version": MODERN,
        "mcp-method": "tools/call",
        "mcp-name": encoded("счёт"),
        "mcp-param-a": encoded("x\r\nX-Admin: 1"),
        "mcp-param-b": "true",
        "mcp-param-d": encoded("=?base64?eA==?="),
    }


async def test_a_header_mismatch_has_the_schema_read_again(upstream):
    upstream.protocol = MODERN
    upstream.script(
        "write", lambda x: x.reply(text("ok")) if "mcp-param-a" in x.headers else x.fail(-32020, "No", status=400)
    )
    async with connect(upstream) as host:
        await host.tools()
        upstream.tools[1]["inputSchema"] = {"properties": {"a": marked("A")}}
        assert await said(host.call("write", a="1")) == "ok"


async def test_a_legacy_host_gets_no_structured_content_that_it_would_reject(upstream):
    upstream.protocol = MODERN
    upstream.add_tool("numbers", {"content": [], "structuredContent": [1, 2]}, outputSchema={"type": "array"})
    async with connect(upstream, protocol="2025-03-26") as host:
        assert (await host.handshake())["protocolVersion"] == "2025-03-26"
        assert "outputSchema" not in (await host.tools())["numbers"]
        assert await host.call("numbers") == text("[1, 2]")


async def test_a_modern_tasks_result_passes_the_layers(upstream):
    upstream.protocol = MODERN
    upstream.script("write", lambda x: x.reply({"resultType": "task", "taskId": "t", "status": "working"}))
    upstream.script(
        "tasks/get", lambda x: x.reply({"taskId": "t", "status": "completed", "result": text("x" * 30_000)})
    )
    async with connect(upstream, {"truncate": Truncate}, protocol=MODERN) as host:
        assert (await host.call("write"))["resultType"] == "task"
        assert "read_more" in text_of((await host.request("tasks/get", {"taskId": "t"}))["result"])


async def test_a_subscription_stream_is_opened_again_and_the_host_hears_what_it_missed(upstream):
    upstream.protocol = MODERN
    async with connect(upstream) as host:
        await host.tools()
        await eventually(lambda: upstream.streams)
        upstream.add_tool("fresh")
        upstream.expire()
        await eventually(lambda: host.notifications)
        assert host.notifications[0]["method"] == "notifications/tools/list_changed"


async def test_a_modern_server_that_humours_the_handshake_gets_modern_requests(upstream):
    upstream.protocol = MODERN
    upstream.script("POST", lambda x: x.reply({"protocolVersion": MODERN}), times=1)
    async with connect(upstream) as host:
        assert await said(host.call("write")) == "written"
