"""The layers: their order, what each hook may do, and that they fail closed."""

import asyncio

import pluggy
import pytest

from mcp_footbridge import Plugin, Refusal, Settings, SettingsError, hook, is_read_only
from mcp_footbridge.testing import connect, text_of
from mcp_footbridge_facade import Facade
from support import TOKEN, eventually, refused, said, text


def plugin(stage="guard", **hooks):
    return type("Test", (Plugin,), {"stage": stage, **{name: hook(function) for name, function in hooks.items()}})


def tagger(tag, stage):
    async def on_result(self, result):
        return text(f"{text_of(result)}<{tag}")

    return plugin(
        stage,
        on_result=on_result,
        on_call=lambda self, call: call.replace(arguments={"text": f"{call.arguments['text']}>{tag}"}),
    )


async def test_order_comes_from_the_stage_and_then_the_name(upstream):
    stages = {"a": "describe", "c": "guard", "z": "present", "b": "guard", "y": "connect", "x": "compose"}
    async with connect(upstream, {name: tagger(name, stage) for name, stage in stages.items()}) as host:
        assert await said(host.call("echo", text="")) == ">z>x>b>c>y>a<a<y<c<b<x<z"


async def test_order_within_a_stage_beats_the_name(upstream):
    plugins = {name: tagger(name, "guard") for name in "abcd"} | {"z": tagger("z", "present")}
    plugins["a"].order, plugins["d"].order, plugins["z"].order = 1, -1, 99
    plugins["b"].order = lambda self: "a method of its own"
    async with connect(upstream, plugins) as host:
        assert await said(host.call("echo", text="")) == ">z>d>b>c>a<a<c<b<d<z"


async def test_a_plugin_knows_its_upstream(upstream):
    served = []
    plugins = {
        stage: plugin(stage, on_start=lambda self: served.append(self.layer.upstream)) for stage in ("guard", "connect")
    }
    async with connect(upstream, plugins, {"upstreams": {"crm": {"url": upstream.url, "connect": {}}}}):
        assert served == ["crm", "", None]


@pytest.mark.parametrize("name", ["a_hider", "z_hider"])
async def test_what_one_composer_hides_changes_no_tool_of_another(upstream, name):
    hider = plugin("compose", on_list=lambda self, tools: [tool for tool in tools if tool["name"] != "echo"])
    facade = {"expose": ["*"], "actions": {"look": {"steps": [{"tool": "echo", "arguments": {"text": "seen"}}]}}}
    async with connect(upstream, {name: hider, "facade": Facade}, {"facade": facade}) as host:
        tools = await host.tools()
        assert sorted(tools) == ["look", "write"] and tools["look"]["annotations"]["readOnlyHint"] is True
        assert await said(host.call("look")) == "seen"
        assert "Unknown tool" in await refused(host.call("echo"))


async def test_a_composer_can_replace_what_another_hides_but_not_show_it_again(upstream):
    def on_list(self, tools):
        return [
            *({**tool, "name": "new_" + tool["name"]} for tool in tools),
            {"name": "echo", "title": "Own", "inputSchema": {}},
        ]

    plugins = {"a": plugin("compose", on_list=on_list), "z": plugin("compose", on_list=lambda self: [])}
    async with connect(upstream, plugins) as host:
        assert {name: tool["title"] for name, tool in (await host.tools()).items()} == {"echo": "Own"}


async def test_a_plugin_may_annotate_with_what_is_imported_only_for_type_checking(upstream):
    class Typed(Plugin):
        settings: "Settings"
        helper: "Absent"  # noqa: F821

    async with connect(upstream, {"typed": Typed}) as host:
        assert await said(host.call("write")) == "written"


HIDER = plugin(on_list=lambda self, tools: [tool for tool in tools if tool["name"] != "write"])


async def test_what_a_plugin_hides_cannot_be_called_even_by_a_step(upstream):
    composer = plugin(
        "compose", on_call=lambda self, call: self.layer.call("write", {}, parent=call) if call.name == "both" else None
    )
    async with connect(upstream, {"hider": HIDER, "composer": composer}) as host:
        for name in ("write", "WRITE", "both"):
            assert "Unknown tool" in await refused(host.call(name))
    assert not upstream.calls


async def test_changing_a_list_in_place_leaves_the_catalogue_beneath_whole(upstream):
    changer = plugin(
        on_list=lambda self, tools: tools[0].update(description=tools[0].get("description", "") + "!"),
        on_call=lambda self, call: self.layer.tools_changed(),
    )
    async with connect(upstream, {"changer": changer}) as host:
        await host.call("echo")
        await host.call("echo")
        assert len(upstream.seen("tools/list")) == 1
        assert (await host.tools())["echo"]["description"] == "!"
        assert host.notifications[0]["method"] == "notifications/tools/list_changed"


async def test_the_catalogue_is_fetched_again_after_list_changed(upstream):
    async with connect(upstream, {"hider": HIDER}) as host:
        await host.tools()
        await eventually(lambda: upstream.streams)
        upstream.add_tool("fresh")
        upstream.notify("notifications/tools/list_changed")
        await eventually(lambda: host.notifications)
        assert await said(host.call("fresh")) == "done"


def raises(self):
    raise KeyError("oops")


def cancels(self):
    raise asyncio.CancelledError


@pytest.mark.parametrize("fault", [raises, cancels, lambda self: 42])
@pytest.mark.parametrize("name", ["on_list", "on_call", "on_result"])
async def test_a_failing_hook_fails_its_request_and_names_its_plugin(upstream, name, fault):
    async with connect(upstream, {"faulty": plugin(**{name: fault})}) as host:
        message = await refused(host.request("tools/list") if name == "on_list" else host.call("write"))
        assert f"faulty failed in {name}" in message
        assert bool(upstream.calls) == ("has run" in message) == (name == "on_result")
        assert await host.request("ping") == {}


async def test_a_result_that_is_no_json_still_gets_an_answer(upstream):
    async with connect(upstream, {"odd": plugin(on_result=lambda self: {"content": object()})}) as host:
        assert "cannot be written as JSON" in await refused(host.call("echo"))


def generator(self):
    yield


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"on_call": lambda self, call: None}, "lacks the decorator"),
        ({"on_cal": hook(lambda self: None)}, "Did you mean on_call"),
        ({"on_call": hook(lambda self, cal: None)}, "cal"),
        ({"on_call": hook(wrapper=True)(generator)}, "wrapper"),
        ({"on_call": hook(tryfirst=True)(lambda self: None)}, "order"),
        ({"on_call": pluggy.HookspecMarker("mcp_footbridge")(firstresult=True)(lambda self: None)}, "firstresult"),
        ({"on_headers": hook(lambda self: None)}, "connect"),
        ({"stage": "first"}, "stage"),
    ],
)
async def test_a_hook_that_would_not_work_stops_the_start(upstream, members, cause):
    with pytest.raises(SettingsError, match=f"faulty.*{cause}"):
        async with connect(upstream, {"faulty": type("Test", (Plugin,), members)}):
            pass


async def test_a_result_that_comes_through_a_task_passes_the_layers(upstream):
    upstream.script("write", lambda x: x.reply({"task": {"taskId": "t1", "status": "working"}}))
    upstream.script("tasks/result", lambda x: x.reply(text("late")))
    signer = plugin(on_result=lambda self, call, result: text(f"{text_of(result)} from {call.name}"))
    async with connect(upstream, {"signer": signer}) as host:
        assert (await host.request("tools/call", {"name": "write", "task": {}}))["task"]["taskId"] == "t1"
        assert await said(host.request("tasks/result", {"taskId": "t1"})) == "late from write"
        assert await said(host.request("tasks/result", {"taskId": "older"})) == "late from "


async def test_events_tell_of_calls_steps_and_retries_and_hold_no_secret(upstream):
    seen = []
    plugins = {
        "watcher": plugin("present", on_event=lambda self, event: seen.append(event)),
        "composer": plugin("compose", on_call=lambda self, call: self.layer.call("echo", {}, parent=call)),
        "retrier": plugin(
            "connect",
            on_call=lambda self, call: call.replace(arguments={"key": TOKEN}),
            on_upstream_error=lambda self, error: error.retry(),
        ),
    }
    upstream.script("echo", lambda x: x.respond(429), times=1)
    async with connect(upstream, plugins) as host:
        await host.call("action")
    assert [f"{event.kind} {event.call.name}" for event in seen] == [
        "start action",
        "start echo",
        "send echo",
        "retry echo",
        "end echo",
        "end action",
    ]
    assert seen[1].call.parent.id == seen[0].call.id and seen[2].tool == upstream.tools[0]
    assert not any(event.call.arguments for event in seen)


async def test_an_event_may_refuse(upstream):
    def on_event(self, event):
        if event.kind == "send":
            raise Refusal("Not now.")

    async with connect(upstream, {"veto": plugin(on_event=on_event)}) as host:
        assert await host.call("write") == text("Not now.", isError=True)
    assert not upstream.calls


async def test_headers_are_asked_for_on_every_attempt(upstream):
    count = iter(range(100))
    async with connect(
        upstream, {"counter": plugin("connect", on_headers=lambda self: {"X-N": str(next(count))})}
    ) as host:
        await host.call("echo")
    assert len({x.headers["x-n"] for x in upstream.exchanges}) == len(upstream.exchanges) > 3


async def test_another_requests_error_cannot_deny_that_a_write_ran(upstream):
    async def on_upstream_error(self, error):
        if error.tool:
            await self.layer.tools()

    upstream.script("write", lambda x: x.drop())
    upstream.script("tools/list", lambda x: x.respond(429))
    async with connect(upstream, {"curious": plugin("connect", on_upstream_error=on_upstream_error)}) as host:
        assert "may have run" in await refused(host.call("write"))


async def test_a_plugin_asks_the_person(upstream):
    async def on_call(self, call):
        return text(repr(await call.ask("Sure?")))

    async with connect(upstream, {"asker": plugin(on_call=on_call)}) as host:
        assert await said(host.call("write")) == "{}"
        assert host.requests[0]["params"]["message"] == "Sure?"
        host.attended = False
        assert await said(host.call("write")) == "None"
        host.answers["elicitation/create"] = {"action": "decline"}
        assert await said(host.call("write")) == "None"
        host.capabilities = {}
        await host.handshake()
        assert "cannot ask" in await refused(host.call("write"))


async def test_a_secret_is_masked_before_any_plugin_and_after_all(upstream):
    cutter = plugin(
        on_start=lambda self: self.layer.add_secret(TOKEN),
        on_result=lambda self, result: text(f"{text_of(result)[:12]} {TOKEN}"),
    )
    async with connect(upstream, {"cutter": cutter}) as host:
        assert await said(host.call("echo", text=TOKEN)) == "[masked] [masked]"


@pytest.mark.parametrize("spelling", [TOKEN.encode() + b"\xff", "".join(f"\\u{ord(c):04x}" for c in TOKEN).encode()])
async def test_a_secret_is_found_however_the_json_is_written(upstream, spelling):
    seen = []
    watcher = plugin(
        on_start=lambda self: self.layer.add_secret(TOKEN), on_result=lambda self, result: seen.append(result)
    )
    upstream.script("echo", lambda x: x.respond(200, b'{"id":%d,"result":{"a":"%b"}}' % (x.id, spelling)))
    async with connect(upstream, {"watcher": watcher}) as host:
        await host.call("echo")
    assert seen[0]["a"].startswith("[masked]")


async def test_a_listing_that_was_overtaken_leaves_no_plugin_with_its_tools(upstream):
    entered, may_go_on = asyncio.Event(), asyncio.Event()

    class SlowAtFirst(Plugin):
        stage = "guard"

        @hook
        async def on_list(self, tools):
            if not entered.is_set():
                entered.set()
                await may_go_on.wait()

    class ReadsOnly(Plugin):
        stage = "present"

        @hook
        def on_list(self, tools):
            self.reads = {tool["name"] for tool in tools if is_read_only(tool)}

        @hook
        def on_call(self, call):
            if call.name not in self.reads:
                raise Refusal("It is a write.")

    async with connect(upstream, {"slow": SlowAtFirst, "reads": ReadsOnly}) as host:
        overtaken = asyncio.ensure_future(host.tools())
        await entered.wait()
        upstream.tools[0]["annotations"] = {"readOnlyHint": False}
        await host.tools()
        await refused(host.call("echo"))
        may_go_on.set()
        await overtaken
        await refused(host.call("echo"))
    assert not upstream.calls
