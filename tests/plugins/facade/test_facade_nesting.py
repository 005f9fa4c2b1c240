"""Actions as steps of other actions."""

import asyncio
import json

import pytest

from mcp_footbridge import Plugin, SettingsError, hook
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_audit import Audit
from mcp_footbridge_script import Script
from mcp_footbridge_search import Search
from support import LEGACY, MODERN, eventually, refused, said, text

FAIL = {"value": 1, "expect": "false"}
HOLD = {
    "listed": False,
    "input": {"required": ["id"], "properties": {"id": {"type": "string"}}},
    "steps": [
        {
            "id": "held",
            "tool": "start",
            "arguments": {"key": "{{ run.id }}"},
            "undo": {"tool": "stop", "arguments": {"id": "{{ input.id }}"}},
        }
    ],
}
EACH = {"id": "each", "tool": "hold", "for_each": "['north', 'south']", "arguments": {"id": "{{ item }}"}}


def sent(upstream, tool):
    return [arguments for name, arguments in upstream.calls if name == tool]


def in_python(*tools, read_only=False):
    """A plugin whose action `job` calls these tools, and gives the last result."""

    class Job(Plugin):
        stage = "compose"

        @hook
        def on_list(self, tools):
            return [
                *tools,
                {"name": "job", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": read_only}},
            ]

        @hook
        async def on_call(self, call):
            if call.name == "job":
                return [await self.layer.call(tool, {}, parent=call) for tool in tools][-1]

    return Job


async def test_a_later_failure_undoes_the_inner_steps(facade, upstream, tmp_path):
    audit = {"plugins": {"audit": Audit}, "settings": {"audit": {"path": str(tmp_path / "log")}}}
    async with facade(EACH, FAIL, others={"hold": HOLD}, **audit) as host:
        assert 'Undone: each (item "north")/held, each (item "south")/held.' in await refused(host.call("act"))
    assert sent(upstream, "stop") == [{"id": "south"}, {"id": "north"}]
    assert len({arguments["key"] for arguments in sent(upstream, "start")}) == 2
    steps = {json.loads(line).get("step") for line in (tmp_path / "log").read_text().splitlines()}
    assert steps == {None, "each (item 1)/held", "each (item 2)/held"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"email": "ann", "status": "on"}, {"email": "bob", "status": "on"}),
        ({"project_id": 1, "tag": "ann", "note": "hidden"}, {"project_id": 1, "tag": "bob", "note": "hidden"}),
        ({"id": 1, "name": "ann", "note": "hidden 1"}, {"id": 2, "name": "bob", "note": "hidden 2"}),
        ("/deep" * 50 + "/ann", "/deep" * 50 + "/bob"),
    ],
)
async def test_a_failed_undo_tells_its_item_from_the_others(facade, upstream, first, second):
    upstream.script("stop", lambda x: x.reply(text("locked", isError=True)), times=1)
    step = {"tool": "start", "for_each": json.dumps([first, second]), "undo": {"tool": "stop"}}
    async with facade(step, FAIL) as host:
        answer = await refused(host.call("act"))
    undone, _, standing = answer.partition("still in effect")
    assert "ann" in undone and "bob" in standing and "ann" not in standing and "hidden" not in answer


async def test_a_steps_own_undo_replaces_the_inner_ones_and_may_be_an_action(facade, upstream):
    step = {"id": "all", "tool": "hold", "arguments": {"id": "a"}, "undo": {"tool": "release"}}
    async with facade(step, FAIL, others={"hold": HOLD, "release": {"steps": [{"tool": "write"}] * 2}}) as host:
        assert "Undone: all." in await refused(host.call("act"))
        assert [name for name, _ in upstream.calls] == ["start", "write", "write"]
        results = [text("ok"), text("locked", isError=True)]
        upstream.script("write", lambda x: x.reply(results.pop(0)))
        assert "may or may not have been undone: all" in await refused(host.call("act"))


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_a_cancellation_in_an_inner_actions_last_write_runs_the_outer_undo(facade, upstream, protocol):
    answered = asyncio.Event()
    upstream.add_tool("slow", answered.wait)
    step = {"action": "inner", "undo": {"tool": "stop"}}
    async with facade(step, others={"inner": {"steps": [{"tool": "slow"}]}}, protocol=protocol) as host:
        host.send("tools/call", {"name": "act"}, "doomed")
        await eventually(lambda: sent(upstream, "slow"))
        host.notify("notifications/cancelled", {"requestId": "doomed"})
        await host.tools()
        answered.set()
        await eventually(lambda: sent(upstream, "stop"))


async def test_an_undo_makes_a_write_of_an_action_that_claims_to_read(facade, upstream):
    step = {"id": "all", "action": "inner", "undo": {"tool": "stop"}}
    async with facade(step, FAIL, others={"inner": {"steps": [{"tool": "echo"}]}}) as host:
        assert "Undone: all." in await refused(host.call("act"))
    assert sent(upstream, "stop") == [{}]


async def test_an_inner_action_gives_its_value_checks_its_input_and_sets_the_hints(facade, upstream):
    inner = {"input": {"properties": {"n": {"type": "integer"}}}, "output": {"twice": "{{ input.n * 2 }}"}}
    step = {"id": "got", "tool": "double", "arguments": {"n": "{{ input.n }}"}}
    others = {"double": inner, "hold": HOLD, "holding": {"steps": [EACH]}}
    async with facade(step, others=others, input={"properties": {"n": {}}}, output="{{ got.twice }}") as host:
        hints = {name: tool["annotations"]["readOnlyHint"] for name, tool in (await host.tools()).items()}
        assert hints == {"act": True, "double": True, "holding": False}
        assert await said(host.call("act", n=2)) == "4"
        assert "got failed: Invalid arguments: n" in await refused(host.call("act", n="x"))


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ({"b": {"steps": [{"tool": "c"}]}, "c": {"steps": [{"tool": "act"}]}}, "cycle: .*b -> c"),
        ({"b": {"steps": [{"tool": "write", "undo": {"tool": "act"}}]}}, "cycle"),
        ({"b": {"steps": [{"action": "b"}]}}, "cycle: b -> b"),
        ({"b": {"steps": [{"action": "akt"}]}}, "no action akt. Did you mean act"),
    ],
)
async def test_a_cycle_stops_the_start(facade, others, words):
    with pytest.raises(SettingsError, match=words):
        async with facade({"tool": "b"}, others=others):
            pass


@pytest.mark.parametrize("protocol", [LEGACY, MODERN])
async def test_actions_may_call_tools_of_each_others_names(facade, upstream, protocol):
    others = {"start": {"steps": [{"tool": "stop"}]}, "stop": {"steps": [{"tool": "start"}]}}
    async with facade({"value": 1}, others=others, protocol=protocol) as host:
        assert await said(host.call("start")) == "stopped"
    await upstream.stop()
    with pytest.raises(SettingsError, match=r"cycle.*could not be asked"):
        async with facade({"value": 1}, others=others):
            pass


async def test_a_tool_wins_over_an_action_of_its_name(facade, upstream):
    both = [{"tool": "echo", "arguments": {"text": "tool"}}, {"tool": "write"}]
    others = {"echo": {"steps": both, "output": "action"}, "write": {"steps": both}, "start": {"output": "action"}}
    steps = [{"id": "a", **both[0]}, {"id": "b", "action": "echo"}, {"id": "c", "tool": "start"}]
    async with facade(*steps, others=others, output="{{ a }} {{ b }} {{ c.id }}") as host:
        assert await said(host.call("act")) == "tool action job-41"


async def test_a_step_whose_tool_is_denied_or_gone_does_not_turn_to_the_action(facade, upstream):
    others = {"start": {"output": "action"}}
    denied = {"plugins": {"allowlist": Allowlist}, "settings": {"allowlist": {"deny": ["start"]}}}
    async with facade({"tool": "start"}, others=others, **denied) as host:
        assert "not available" in await refused(host.call("act"))
    async with facade({"tool": "start"}, others=others) as host:
        await host.tools()
        upstream.tools = [tool for tool in upstream.tools if tool["name"] != "start"]
        await host.tools()
        assert "not available" in await refused(host.call("act"))


async def test_an_unlisted_action_is_out_of_the_models_reach(facade, upstream):
    others = {"hold": {**HOLD, "deprecated_names": ["keep"]}}
    settings = {"facade": {"expose": ["*"]}}
    async with facade(EACH, others=others, settings=settings) as host:
        assert not {"hold", "keep"} & (await host.tools()).keys()
        assert all(["Unknown tool" in await refused(host.call(name, id="a")) for name in ("hold", "keep")])
    settings |= {"search": {"above": 0}, "script": {"writes": True}}
    async with facade(EACH, others=others, plugins={"search": Search, "script": Script}, settings=settings) as host:
        assert "hold" not in await said(host.call("find_tools", query="act keep"))
        await refused(host.call("call_write_tool", name="hold", arguments={"id": "a"}))
        await refused(host.call("run_write_script", code="await call('hold', {'id': 'a'})"))
    assert not upstream.calls


@pytest.mark.parametrize("name", ["before", "later"])  # than the facade, in the order of the layers
async def test_an_action_in_python_is_a_step(facade, upstream, caplog, name):
    async with facade({"tool": "job"}, plugins={name: in_python("echo", read_only=True)}) as host:
        assert (await host.tools())["act"]["annotations"]["readOnlyHint"] and "missing" not in caplog.text
        await said(host.call("act"))
        assert "Unknown tool" in await refused(host.call("echo"))
    step = {"id": "ran", "tool": "job", "undo": {"tool": "stop", "arguments": {"id": "{{ ran.id }}"}}}
    async with facade(step, FAIL, plugins={name: in_python("start")}) as host:
        assert "Undone: ran." in await refused(host.call("act"))
    assert upstream.calls == [("echo", {}), ("start", {}), ("stop", {"id": "job-41"})]


async def test_an_action_in_python_that_fails_half_way_is_to_be_checked(facade, upstream):
    upstream.add_tool("fail", text("no", isError=True), read_only=True)
    async with facade({"id": "ran", "tool": "job"}, plugins={"job": in_python("start", "fail")}) as host:
        assert "may have changed something: ran" in await refused(host.call("act"))


async def test_an_action_in_python_that_raises_is_to_be_checked(facade):
    async with facade({"id": "ran", "tool": "job"}, plugins={"job": in_python()}) as host:
        assert "may have changed something: ran" in await refused(host.call("act"))


async def test_the_write_of_an_action_in_python_that_claims_to_read_is_told(facade, upstream):
    plugins = {"job": in_python("start", read_only=True)}
    async with facade({"id": "ran", "tool": "job", "expect": "false"}, plugins=plugins) as host:
        assert "was not undone: ran" in await refused(host.call("act"))

    async def fail_beside_the_write(exchange):
        await eventually(lambda: len(sent(upstream, "start")) == 2)
        exchange.reply(text("no", isError=True))

    upstream.script("start", lambda x: None)
    upstream.script("echo", fail_beside_the_write)
    async with facade({"id": "ran", "tool": "job"}, {"tool": "echo"}, plugins=plugins) as host:
        assert "May or may not have taken effect: ran" in await refused(host.call("act"))


async def test_an_action_in_python_that_only_claims_to_read_cannot_write_in_a_poll(facade, upstream):
    async with facade({"tool": "job", "until": "false"}, plugins={"job": in_python("start", read_only=True)}) as host:
        assert "never polled" in await refused(host.call("act"))
    assert not upstream.calls


async def test_an_answer_that_is_a_steps_result_keeps_its_text_and_images(facade, upstream):
    blocks = [*text('{ "a":  1.50 }')["content"], {"type": "image", "mimeType": "image/png", "data": "AAAA"}]
    link = {"type": "resource_link", "uri": "file:///hidden", "name": "hidden"}
    upstream.add_tool("shot", {"content": [*blocks, link]}, read_only=True)
    others = {
        "named": {"steps": [{"id": "a", "tool": "act"}, {"tool": "echo"}], "output": "{{ a }}"},
        "twice": {"steps": [{"tool": "shot", "for_each": "[1, 2]"}]},
        "field": {"steps": [{"id": "a", "tool": "shot"}], "output": "{{ a.a }}"},
    }
    async with facade({"tool": "shot"}, others=others) as host:
        answers = [(await host.call(name))["content"] for name in ("act", "named", "twice")]
        assert json.loads(await said(host.call("field"))) == 1.5
    assert [answer[:-1] for answer in answers] == [blocks, blocks, blocks * 2]
    assert all("links to a resource" in answer[-1]["text"] for answer in answers)
