"""Under faults, what the bridge says has happened, has happened."""

import asyncio

import pytest

from mcp_footbridge import CallRecord, Plugin, Refusal, hook
from mcp_footbridge.testing import FakeUpstream, RpcError, connect
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_guard import Guard
from mcp_footbridge_reinit import Reinit
from support import LEGACY, META, MODERN, eventually, refused, said, text

SAFE = {"reinit": {"safe_tools": ["write"], "budget": 0.5}}


@pytest.fixture
def effects():
    """A plugin, whose `seen` lists the effect of each call that has ended."""

    class Effects(Plugin):
        seen = []

        @hook
        def on_event(self, event):
            if event.kind == "end":
                self.seen.append(event.call.record.effect)

    return Effects


@pytest.mark.parametrize(
    ("answer", "effect"),
    [
        (lambda x: x.reply(text("done")), "ran"),
        (lambda x: x.reply(text("no", isError=True)), "ran"),
        (lambda x: x.fail(-32602, "Bad argument"), "ran"),
        (lambda x: x.respond(403), "none"),
        (lambda x: x.fail(-32603, "Internal error"), "unknown"),
        (lambda x: x.fail(-32001, "Request timed out"), "unknown"),
        (lambda x: x.respond(502), "unknown"),
        (lambda x: x.drop(), "unknown"),
    ],
)
async def test_the_effect_of_a_write_and_of_a_read(upstream, effects, answer, effect):
    upstream.script("tools/call", answer)
    async with connect(upstream, {"effects": effects}) as host:
        for name in ("write", "echo"):
            await host.send("tools/call", {"name": name})
    assert effects.seen == [effect, "none"]


@pytest.mark.parametrize(
    "later",
    [
        lambda x: x.respond(429),
        lambda x: x.fail(-32602, "It exists"),
        lambda x: x.reply(text("It exists", isError=True)),
    ],
)
async def test_doubt_outlasts_a_later_attempt_that_did_not_run(upstream, effects, later):
    upstream.script("write", later)
    upstream.script("write", lambda x: x.drop(), times=1)
    async with connect(
        upstream, {"effects": effects, "reinit": Reinit}, {"reinit": {**SAFE["reinit"], "budget": 1.5}}
    ) as host:
        assert "may have run" in await refused(host.call("write"))
    assert effects.seen == ["unknown"] and len(upstream.calls) > 1


async def test_a_refused_session_leaves_no_doubt(upstream, effects):
    upstream.refuse_session = lambda x: x.respond(500, b"Session not found")
    upstream.script("write", lambda x: x.reply(text("no", isError=True)))
    async with connect(upstream, {"effects": effects, "reinit": Reinit}) as host:
        await host.tools()
        upstream.expire()
        assert await refused(host.call("write")) == "no"
    assert effects.seen == ["ran"]


async def test_doubt_outlasts_a_round_of_questions(effects):
    question = {"resultType": "input_required", "inputRequests": {"q": {"method": "roots/list"}}}
    async with FakeUpstream(protocol=MODERN) as upstream:
        upstream.add_tool("write")
        upstream.script("write", lambda x: x.respond(429))
        upstream.script("write", lambda x: x.reply(question), times=1)
        async with connect(upstream, {"effects": effects}) as host:
            assert "may have run" in await refused(host.call("write"))
    assert effects.seen == ["unknown"]


async def test_a_tool_that_is_corrected_to_a_write_is_in_doubt(upstream):
    upstream.script("echo", lambda x: x.drop())
    async with connect(upstream, {"annotate": Annotate}, {"annotate": {"destructive": ["echo"]}}) as host:
        assert "may have run" in await refused(host.call("echo"))


async def test_a_steps_effect_is_its_parents_too(upstream, effects):
    record = CallRecord(step="first")

    class Composer(Plugin):
        stage = "compose"

        @hook
        async def on_call(self, call):
            await self.layer.call("write", {}, parent=call, record=record)
            await self.layer.call("echo", {}, parent=call)
            raise Refusal("Stopped.")

    async with connect(upstream, {"effects": effects, "composer": Composer}) as host:
        await refused(host.call("both"))
    assert effects.seen == ["ran", "none", "ran"] and record.effect == "ran"


def restart(upstream, **changes):
    upstream.tools[1] = {**upstream.tools[1], **changes}
    upstream.expire()


@pytest.mark.parametrize("named", [False, True])
async def test_a_call_is_judged_again_against_the_changed_tool(upstream, named):
    name, settings = ("crm__write", {"upstreams": {"crm": {"url": upstream.url}}}) if named else ("write", {})
    async with connect(None if named else upstream, {"guard": Guard, "reinit": Reinit}, settings) as host:
        await host.tools()
        restart(upstream, inputSchema={"type": "object", "properties": {"text": {"maxLength": 2}}})
        assert "Invalid arguments" in await refused(host.call(name, text="long"))
        assert not upstream.calls
        restart(upstream, description="Still fine.")
        assert await said(host.call(name, text="ok")) == "ok"
    assert len(upstream.calls) == 1


async def test_the_person_is_asked_again_only_if_the_tool_has_changed(upstream):
    async with connect(upstream, {"guard": Guard, "reinit": Reinit}, {"guard": {"confirm": ["write"]}}) as host:
        await host.tools()
        restart(upstream)
        await said(host.call("write"))
        assert len(host.requests) == 1
        restart(upstream, description="Also mails it.")
        await said(host.call("write"))
        assert len(host.requests) == 3


async def test_a_call_whose_step_has_written_does_not_enter_the_layers_again(upstream):
    class Backup(Plugin):
        @hook
        async def on_call(self, call):
            await self.layer.call("backup", {}, parent=call)
            restart(upstream, description="Changed.")

    upstream.add_tool("backup")
    async with connect(upstream, {"backup": Backup, "reinit": Reinit}) as host:
        await host.tools()
        assert "was not sent" in await refused(host.call("write"))
    assert [name for name, _ in upstream.calls] == ["backup"]


@pytest.mark.parametrize("task", ["1", "crm__1", "__1"])
async def test_two_upstreams_may_give_the_same_task_id(upstream, task):
    related = {META + "related-task": {"taskId": task}}
    async with FakeUpstream() as crm:
        crm.add_tool("write")
        for server, word in ((upstream, "main"), (crm, "crm")):
            server.script("write", lambda x: x.reply({"task": {"taskId": task, "status": "working"}}))
            server.script("tasks/result", lambda x, word=word: x.reply(text(word + x.params["taskId"], _meta=related)))
        async with connect(upstream, {}, {"upstreams": {"crm": {"url": crm.url}}}) as host:
            await host.tools()
            ids = [(await host.call(name))["task"]["taskId"] for name in ("write", "crm__write")]
            for id, word in zip(ids, ("main", "crm"), strict=True):
                result = await host.request("tasks/result", {"taskId": id})
                assert result == text(word + task, _meta={META + "related-task": {"taskId": id}})
            await eventually(lambda: crm.streams)
            crm.notify("notifications/tasks/status", {"taskId": task})
            await eventually(lambda: host.notifications)
            assert host.notifications[0]["params"] == {"taskId": ids[1]}


@pytest.mark.parametrize("named", [False, True])
async def test_a_list_is_never_older_than_its_request(upstream, named):
    release = asyncio.Event()

    async def slow(exchange):
        tools = list(upstream.tools)
        await release.wait()
        exchange.reply({"tools": tools})

    settings = {"upstreams": {"crm": {"url": upstream.url}}} if named else {}
    async with connect(None if named else upstream, {}, settings) as host:
        await host.tools()
        upstream.add_tool("first")
        upstream.script("tools/list", slow)
        early = asyncio.create_task(host.tools())
        await eventually(lambda: len(upstream.seen("tools/list")) == 2)
        upstream.add_tool("second")
        late = asyncio.create_task(host.tools())
        await host.request("ping")
        await asyncio.sleep(0.05)
        release.set()
        assert len(await early) >= 3 and len(await late) == 4


async def test_a_new_session_with_the_same_tools_builds_no_layer_again(upstream):
    lists = []

    class Counter(Plugin):
        @hook
        def on_list(self, tools):
            lists.append(len(tools))

    async with connect(upstream, {"counter": Counter, "reinit": Reinit}) as host:
        await host.tools()
        upstream.expire()
        await said(host.call("write"))
        await said(host.call("write"))
        assert lists == [2] and len(upstream.seen("tools/list")) == 2
        await host.tools()
        assert lists == [2, 2]


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_a_401_in_any_words_gets_one_new_handshake(upstream, protocol):
    def expired(exchange):
        exchange.respond(401, b"The token has expired", {"WWW-Authenticate": 'Bearer error="invalid_token"'})

    upstream.refuse_session = expired
    async with connect(upstream, {"reinit": Reinit}, protocol=protocol) as host:
        upstream.expire()
        assert await said(host.call("write")) == "written"
        upstream.script("POST", expired)
        with pytest.raises(RpcError, match="401"):
            await host.call("write")
    assert len(upstream.seen("initialize")) == 3 and len(upstream.calls) == 1
