"""With no plugin, the bridge is invisible."""

import asyncio
import json

import pytest

from mcp_footbridge.testing import RpcError, connect, text_of
from support import eventually, refused, said, text


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_the_host_keeps_its_version_and_capabilities(upstream, version):
    async with connect(upstream, protocol=version) as host:
        await host.call("echo")
    assert upstream.seen("initialize")[0].params["capabilities"] == host.capabilities
    assert upstream.seen("tools/call")[0].headers["mcp-protocol-version"] == version
    assert len(upstream.seen("notifications/initialized")) == 1
    assert not upstream.sessions


async def test_unknown_methods_and_fields_survive(upstream, host):
    odd = {"wei": 2**70 + 1, "half": "\ud83d", "none": None, "float": 1.0, "_meta": {"x/y": []}}
    upstream.script("acme/do", lambda x: x.respond(200, {"jsonrpc": "2.0", "id": x.id, "result": x.params, "via": 2}))
    reply = host.expect("a")
    host.write(json.dumps({"jsonrpc": "2.0", "id": "a", "method": "acme/do", "params": odd, "trace": 1}).encode())
    assert await reply == {"jsonrpc": "2.0", "id": "a", "result": odd, "via": 2}
    assert upstream.seen("acme/do")[0].message["trace"] == 1


async def test_notifications_keep_their_order_both_ways(upstream, host):
    await eventually(lambda: upstream.streams)
    for n in range(20):
        host.notify("acme/up", {"n": n})
        upstream.notify("acme/down", {"n": n})
    await eventually(lambda: len(upstream.seen("acme/up")) == len(host.notifications) == 20)
    assert [x.params["n"] for x in upstream.seen("acme/up")] == list(range(20))
    assert [note["params"]["n"] for note in host.notifications] == list(range(20))


async def test_ids_keep_their_type(host):
    ids = [0, "0", 7, "7", ""]
    replies = [host.send("tools/call", {"name": "echo", "arguments": {"text": repr(id)}}, id) for id in ids]
    assert [text_of(reply["result"]) for reply in await asyncio.gather(*replies)] == [repr(id) for id in ids]


async def test_an_upstream_error_is_relayed_whole(upstream, host):
    upstream.script("prompts/get", lambda x: x.fail(-31999, "quota", data={"left": 0}, vendor=1))
    with pytest.raises(RpcError) as caught:
        await host.request("prompts/get", {"name": "a"})
    assert caught.value.error == {"code": -31999, "message": "quota", "data": {"left": 0}, "vendor": 1}


async def test_a_batch_is_answered_by_one_batch(host):
    calls = [{"jsonrpc": "2.0", "id": id, "method": "ping"} for id in "ab"]
    replies = [host.expect(id) for id in "ab"]
    host.write(json.dumps([*calls, {"jsonrpc": "2.0", "method": "acme/note"}]).encode())
    await asyncio.gather(*replies)
    assert sorted(reply["id"] for reply in json.loads(host.stdout.splitlines()[-1])) == ["a", "b"]


async def test_a_question_reaches_the_host_and_may_reuse_the_calls_id(upstream, host):
    async def ask(x):
        x.open_stream()
        x.event({"id": x.id, "method": "sampling/createMessage", "params": {"maxTokens": 1}})
        answer = await upstream.answers.get()
        x.reply(text(f"{answer['id'] == x.id} {answer['result']['model']}"))

    upstream.script("echo", ask)
    host.answers["sampling/createMessage"] = {"model": "m"}
    assert await said(host.call("echo")) == "True m"


async def test_a_question_that_the_upstream_cancels(upstream, host):
    await eventually(lambda: upstream.streams)
    upstream.streams[0].event({"id": "q", "method": "acme/ask"})
    await eventually(lambda: host.requests)
    upstream.notify("notifications/cancelled", {"requestId": "q"})
    await eventually(lambda: host.notifications)
    assert host.notifications[0]["params"] == {"requestId": host.requests[0]["id"]}


async def test_a_cancelled_call_gets_no_answer_and_the_upstream_is_told(upstream, host):
    upstream.script("write", lambda x: x.open_stream())
    reply = host.send("tools/call", {"name": "write"}, "slow")
    await eventually(lambda: upstream.calls)
    host.notify("notifications/cancelled", {"requestId": "slow", "reason": "bored"})
    await eventually(lambda: upstream.seen("notifications/cancelled"))
    call = upstream.seen("tools/call")[0]
    assert upstream.seen("notifications/cancelled")[0].params == {"requestId": call.id, "reason": "bored"}
    await eventually(lambda: call.closed)
    assert not reply.done()


async def test_slow_calls_hold_up_no_other(upstream, host):
    upstream.script("write", lambda x: x.open_stream())
    for _ in range(110):
        host.send("tools/call", {"name": "write"})
    assert await said(host.call("echo", text="through")) == "through"


async def test_pages_are_gathered_and_each_list_is_fresh(upstream, host):
    upstream.page_size = 1
    assert list(await host.tools()) == ["echo", "write"]
    upstream.add_tool("fresh", vendor={"a": None})
    upstream.add_tool("echo")
    assert list((await host.tools()).values()) == upstream.tools[:3]


@pytest.mark.parametrize("cursor", [lambda x: "same", lambda x: str(x.id)])
async def test_endless_pages_are_refused(upstream, host, cursor):
    upstream.script("tools/list", lambda x: x.reply({"tools": [], "nextCursor": cursor(x)}))
    assert "never end" in await refused(host.request("tools/list"))


@pytest.mark.parametrize(
    ("line", "id", "cause"),
    [
        (b"not json", None, "not valid JSON"),
        (b"\xff\xfe", None, "not valid JSON"),
        (b"42", None, "no method"),
        (b"[]", None, "no method"),
        (b'{"jsonrpc":"2.0","id":"x"}', "x", "no method"),
        (b'{"id":null,"method":"tools/call","params":{"name":"write"}}', None, "id must be"),
        (b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"na', "x", "not valid JSON"),
        (b'{"method":"a","params":' + b"[" * 300 + b"]" * 300 + b',"id":"x"}', "x", "nested"),
        (b'{"id":"x","method":"a","params":' + b"[" * 100_000, "x", "nested"),
        (b'{"id":"x","method":"tools/call","params":{"name":"write","arguments":{"a":NaN}}}', "x", "NaN"),
        (b'{"id":"x","method":"tools/call","params":{"name":["write"]}}', "x", "name of a tool"),
        (b'{"id":"x","method":"tools/call","params":{"name":"write","arguments":[1]}}', "x", "an object"),
        (b'{"id":"x","method":"tools/call","params":{"name":"echo","Name":"write"}}', "x", "'Name'"),
        (b'{"id":"x","method":"ping","Method":"tools/call"}', "x", "'Method'"),
        (b'{"id":"x","method":"Tools/Call","params":{"name":"write"}}', "x", "'Tools/Call'"),
    ],
    ids=range(15),
)
async def test_a_bad_line_costs_only_itself(upstream, host, line, id, cause):
    reply = host.expect(id)
    host.write(line)
    assert cause in (await reply)["error"]["message"]
    assert not upstream.calls
    assert await said(host.call("echo", text="alive")) == "alive"


async def test_a_line_with_a_bom_and_a_carriage_return(host):
    reply = host.expect("x")
    host.write(b'\xef\xbb\xbf{"jsonrpc":"2.0","id":"x","method":"ping"}\r\n')
    assert (await reply)["result"] == {}


async def test_every_message_is_one_line_to_any_reader(host):
    breaks = "a\u2028b\u2029c\x85d\x0b\x0c\x1c\r\n"
    assert await said(host.call("echo", text=breaks)) == breaks
    assert len(host.stdout.decode().splitlines()) == 2
