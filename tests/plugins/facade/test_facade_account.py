"""What an action says of its writes is true, whatever cuts it short and however slow its templates are."""

import asyncio
import json
import threading

import pytest

from mcp_footbridge import Plugin, Refusal, hook, raise_if_cancelled
from mcp_footbridge.testing import connect, spawn
from mcp_footbridge_facade import Facade
from mcp_footbridge_facade.runs import rendering
from mcp_footbridge_facade.templates import template as templates
from mcp_footbridge_reinit import Reinit
from support import eventually, refused, said, text

DEBIT = {"id": "debit", "tool": "debit", "undo": {"tool": "refund"}}
SAVE = {"id": "save", "tool": "write"}
FAIL = {"value": 1, "expect": "false"}
ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.fixture
def bridge(upstream):
    def start(*steps, plugins=None, output="done"):
        settings = {
            "facade": {"actions": {"act": {"steps": list(steps), "output": output}}, "expose": ["echo"]},
            "reinit": {"safe_tools": ["write", "refund"], "budget": 1},
        }
        return connect(upstream, {"facade": Facade, "reinit": Reinit, **(plugins or {})}, settings)

    for name in ("debit", "refund"):
        upstream.add_tool(name, lambda **arguments: "done")
    return start


def http(status, **more):
    result = text("[1]", isError=status >= 400, _meta={"mcp-footbridge/http": {"status": status, **more}})
    return lambda x: x.reply(result)


def in_turn(upstream, tool, *answers):
    """Give each answer once, and repeat the last."""
    left = list(answers)
    upstream.script(tool, lambda x: (left.pop(0) if len(left) > 1 else left[0])(x))


@pytest.mark.parametrize("then", [lambda x: x.respond(429), http(409), lambda x: x.fail(-32602, "It exists.")])
async def test_a_later_attempt_does_not_settle_one_in_doubt(bridge, upstream, then):
    in_turn(upstream, "write", lambda x: x.drop(), then)
    async with bridge(DEBIT, SAVE) as host:
        assert "still in effect: debit. May or may not have taken effect: save." in await refused(host.call("act"))


async def test_an_accepted_status_after_an_attempt_in_doubt(bridge, upstream):
    in_turn(upstream, "write", lambda x: x.drop(), http(409))
    async with bridge({**SAVE, "accept": [409]}) as host:
        doubtful, clear = [await host.call("act") for _ in range(2)]
    assert "May or may not have taken effect: save." in json.dumps(doubtful)
    assert "isError" not in json.dumps(doubtful) and "May or" not in json.dumps(clear)


@pytest.mark.parametrize(
    "answers", [[lambda x: x.fail(-32603, "Internal error")], [http(500)], [lambda x: x.drop(), http(404)]]
)
async def test_an_undo_that_may_have_committed_is_in_doubt(bridge, upstream, answers):
    in_turn(upstream, "refund", *answers)
    async with bridge(DEBIT, FAIL) as host:
        answer = await refused(host.call("act"))
    assert "may or may not have been undone: debit." in answer and "still in effect" not in answer


async def test_a_page_that_fails_does_not_deny_the_write(bridge, upstream):
    in_turn(upstream, "write", http(200, next="2"), http(404))
    async with bridge({**SAVE, "pages": 2}) as host:
        assert "was not undone: save." in await refused(host.call("act"))


async def test_a_write_whose_result_is_withheld_has_run(bridge, upstream):
    class Withhold(Plugin):
        @hook
        def on_result(self, call, result):
            if call.name == "write":
                raise Refusal("It is confidential.")

    async with bridge(DEBIT, SAVE, plugins={"withhold": Withhold}) as host:
        answer = await refused(host.call("act"))
    assert "The step save ran" in answer and "still in effect: debit." in answer


async def test_a_refusal_after_a_write_is_not_the_actions_refusal(bridge):
    ends = []

    class Refuse(Plugin):
        @hook
        def on_call(self, call):
            if call.name == "write":
                raise Refusal("No.")

        @hook
        def on_event(self, event):
            if event.kind == "end":
                ends.append((event.call.name, event.call.record.effect, event.error))

    async with bridge(DEBIT, SAVE, plugins={"refuse": Refuse}) as host:
        assert "Undone: debit." in await refused(host.call("act"))
    assert ends[-1] == ("act", "ran", None)


@pytest.mark.parametrize(
    ("undo_arguments", "told"), [({}, b"may or may not have been undone: debit"), ({"a": ENDLESS}, b"in effect: debit")]
)
async def test_an_undo_that_the_exit_cuts_off(bridge, upstream, undo_arguments, told):
    upstream.script("refund", lambda x: None)
    steps = [{**DEBIT, "undo": {"tool": "refund", "arguments": undo_arguments}}, FAIL]
    async with spawn(upstream.url, env={"MCP_BRIDGE_FACADE_ACTIONS": json.dumps({"act": {"steps": steps}})}) as host:
        await host.handshake()
        host.send("tools/call", {"name": "act"})
        await eventually(lambda: ("debit" if undo_arguments else "refund") in dict(upstream.calls))
    assert told in host.stderr


@pytest.mark.parametrize(
    ("steps", "output", "is_stopped"),
    [
        ([DEBIT], "{{ b64encode(debit) }}", True),
        ([DEBIT, {**SAVE, "arguments": {"text": "{{ b64encode(debit) }}"}}], "done", True),
        ([DEBIT, {**SAVE, "for_each": "[1]", "when": "b64encode(item)"}], "done", True),
        ([DEBIT, {**FAIL, "otherwise": "{{ b64encode(debit) }}"}], "done", True),
        ([{**DEBIT, "expect": "b64encode(debit)"}, SAVE], "done", False),
        ([{**DEBIT, "undo": {"tool": "refund", "arguments": {"a": "{{ b64encode(debit) }}"}}}, FAIL], "done", False),
    ],
)
async def test_a_slow_template_holds_up_nothing_and_skips_no_undo(
    bridge, upstream, monkeypatch, steps, output, is_stopped
):
    threads, release = [], threading.Event()

    def slow(value):
        threads.append(threading.current_thread())
        while not release.wait(0.01):
            raise_if_cancelled()
        return "yes"

    monkeypatch.setitem(templates._JINJA.globals, "b64encode", slow)
    async with bridge(*steps, output=output) as host:
        host.send("tools/call", {"name": "act"}, "doomed")
        await eventually(lambda: threads)
        host.notify("notifications/cancelled", {"requestId": "doomed"})
        assert await said(host.call("echo", text="hi")) == "hi"
        if not is_stopped:
            await asyncio.sleep(0.05)
            assert threads[0].is_alive()
            release.set()
        await eventually(lambda: "refund" in dict(upstream.calls) and not threads[0].is_alive())
    assert "write" not in dict(upstream.calls)


async def test_a_constant_template_needs_no_thread(bridge, monkeypatch):
    monkeypatch.delattr(rendering, "run_in_thread")
    async with bridge({**SAVE, "arguments": {"text": '{"a": 1}'}}) as host:
        assert await said(host.call("act")) == "done"
