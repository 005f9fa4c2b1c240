import asyncio
import json
import re
import threading

import pytest

from mcp_footbridge import Plugin, SettingsError, hook
from mcp_footbridge.testing import connect, text_of
from mcp_footbridge_truncate import Truncate

ROWS = [{"id": 2**70 + n, "who": {"name": f"Иван {n}"}, "notes": "Ring twice. " * 9} for n in range(900)]
TEXT = json.dumps(ROWS, indent=1)
SECRET = "swordfish12345"
IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}


class Secret(Plugin):
    @hook
    def on_start(self):
        self.layer.add_secret(SECRET)


def result(*texts, **more):
    return {"content": [{"type": "text", "text": text} for text in texts], **more}


def bridge(upstream, answer, **settings):
    upstream.add_tool("report", answer)
    return connect(upstream, {"truncate": Truncate, "secret": Secret}, {"truncate": settings})


def cursor_of(page):
    return re.search(r'cursor="([^"]+)"', page["content"][-1]["text"])[1]


async def read_on(host, page):
    text = ""
    while len(page["content"]) > 1:
        text += page["content"][0]["text"]
        page = await host.call("read_more", cursor=cursor_of(page))
    return text + text_of(page)


PLACES = {
    "text": result(TEXT),
    "bom": result("\ufeff" + TEXT),
    "remark": result("Found these:", TEXT),
    "blocks": result(*map(json.dumps, ROWS)),
    "spread": result(TEXT[:999], TEXT[999:]),
    "filesystem": result(TEXT, structuredContent={"content": TEXT}),
    "wrapped text": result(structuredContent={"result": TEXT}),
    "wrapped list": result(*map(json.dumps, ROWS), structuredContent={"result": ROWS}),
}


@pytest.mark.parametrize("place", PLACES)
async def test_json_is_found_wherever_it_is(upstream, place):
    async with bridge(upstream, PLACES[place]) as host:
        first = await host.call("report")
        assert "select=" in first["content"][-1]["text"]
        picked = await host.call("read_more", cursor=cursor_of(first), select="[-1].[id, who.name, to_string(who)]")
        assert text_of(picked) == f'[{2**70 + 899},"Иван 899","{{\\"name\\":\\"Иван 899\\"}}"]'


async def test_plain_text_offers_no_selection(upstream):
    async with bridge(upstream, result("word " * 9000, structuredContent={"content": "word " * 9000})) as host:
        first = await host.call("report")
        assert "select" not in text_of(first)
        assert "not JSON" in text_of(await host.call("read_more", cursor=cursor_of(first), select="@"))


async def test_a_summary_loses_nothing_and_a_long_selection_is_paged(upstream):
    async with bridge(upstream, TEXT, outline=True) as host:
        first = await host.call("report")
        assert "900 rows" in text_of(first)
        assert await read_on(host, await host.call("read_more", cursor=cursor_of(first))) == TEXT
        page = await host.call("read_more", cursor=cursor_of(first), select="sort_by(@, &id)[?id > `0`]")
        assert len(text_of(page)) <= 20_000 and json.loads(await read_on(host, page)) == ROWS


@pytest.mark.parametrize(
    ("value", "line"),
    [
        ({f"id-{n}": row for n, row in enumerate(ROWS)}, "*.who.name: string"),
        ({f"key {n}": "x" * 999 if n % 2 else n for n in range(999)}, '"key 2": number, 2'),
        ({"rows": [*ROWS, {"id": None}, 7]}, "rows[].who: object (in 900 of 901)"),
    ],
    ids=["table", "wide", "uneven"],
)
async def test_an_outline_is_short(upstream, value, line):
    async with bridge(upstream, result("Done.", structuredContent=value), outline=True) as host:
        shown = text_of(await host.call("report"))
        assert len(shown) < 3000 and line in shown and shown.startswith("Done.")


DOUBLED = " | ".join(["[@, @]"] * 60)
BAD = {
    "[?": "not valid",
    "(" * 999 + "a" + ")" * 999: "not valid",
    "a" * 2001: "at most",
    "nope(@)": "nope",
    "abs(@)": "abs() takes number",
    "[::0]": "does not work",
    "[?id > 'a']": "does not work",
    "to_number('nan')": "does not work",
    DOUBLED: "too much",
    f"({DOUBLED}) == ({DOUBLED})": "too much",
    " | ".join(["[@, @][]"] * 60): "too much",
    " | ".join(["to_string([@])"] * 60): "too much",
    "join(to_string(@), [].notes)": "too much",
    "[].id | " + "[@, @][] | " * 5 + "[].abs(@) | " * 99 + "length(@)": "too much",
}


async def test_a_wrong_or_exploding_expression_is_refused(upstream):
    async with bridge(upstream, TEXT) as host:
        cursor = cursor_of(await host.call("report"))
        for expression, reason in BAD.items():
            refusal = await host.call("read_more", cursor=cursor, select=expression)
            assert refusal["isError"] and reason in text_of(refusal) and len(text_of(refusal)) < 400, expression


async def test_a_busy_selection_holds_up_no_call_and_stops_when_cancelled(upstream, monkeypatch):
    monkeypatch.setattr("mcp_footbridge_truncate.selection.STEPS", 10**12)
    monkeypatch.setattr("mcp_footbridge_truncate.selection.MEMORY_BYTES", 10**12)
    async with bridge(upstream, json.dumps([1] * 500_000)) as host:
        cursor = cursor_of(await host.call("report"))
        before = set(threading.enumerate())
        arguments = {"cursor": cursor, "select": "[?" + " && ".join(["@"] * 150) + "]"}
        busy = host.send("tools/call", {"name": "read_more", "arguments": arguments}, id="busy")
        assert "1, 1" in text_of(await host.call("read_more", cursor=cursor))
        while not set(threading.enumerate()) - before:
            await asyncio.sleep(0.01)
        (worker,) = set(threading.enumerate()) - before
        assert not busy.done()
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "busy"}}
        host.write(json.dumps(cancel).encode() + b"\n")
        await asyncio.to_thread(worker.join, 10)
        assert not worker.is_alive()


async def test_a_selection_reveals_no_secret(upstream):
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in SECRET)
    answer = f'{{"key": "{escaped}", "halves": ["{SECRET[:7]}", "{SECRET[7:]}"], "rows": {TEXT}}}'
    async with bridge(upstream, answer, outline=True) as host:
        first = await host.call("report")
        assert SECRET not in text_of(first)
        expression = "[key, reverse(key), starts_with(key, 's'), join('', halves)]"
        picked = await host.call("read_more", cursor=cursor_of(first), select=expression)
        assert json.loads(text_of(picked)) == ["[masked]", "]deksam[", False, "[masked]"]


async def test_a_fixed_selection_keeps_what_is_not_json(upstream):
    answer = {"content": [*result("Page 1 of 2.")["content"], IMAGE], "structuredContent": {"rows": ROWS}}
    tools = {"report": {"select": "rows[0].who"}, "*": {"select": "rows"}}
    async with bridge(upstream, answer, tools=tools) as host:
        assert await host.call("report") == {"content": result('{"name":"Иван 0"}')["content"] + answer["content"]}


@pytest.mark.parametrize(
    "answer",
    [result("No rows."), result('{"a": {"b": 1}}', isError=True), result('{"a": 1}'), result('{"a": {"c": 1}}')],
)
async def test_a_fixed_selection_that_fails_loses_nothing(upstream, answer):
    async with bridge(upstream, answer, tools={"report": {"select": "merge(a).b"}}) as host:
        assert await host.call("report") == answer


async def test_a_tool_keeps_its_own_limit_on_later_pages(upstream):
    async with bridge(upstream, TEXT, tools={"rep*": {"max_chars": 300}}) as host:
        first = await host.call("report")
        second = await host.call("read_more", cursor=cursor_of(first))
        assert len(text_of(first)) <= 300 and len(text_of(second)) <= 300


@pytest.mark.parametrize("table", [{"select": "[?"}, {"selct": "a"}, {"max_chars": 1}])
async def test_a_mistake_in_a_table_stops_the_start(upstream, table):
    with pytest.raises(SettingsError, match=next(iter(table))):
        async with bridge(upstream, TEXT, tools={"report": table}):
            pass
