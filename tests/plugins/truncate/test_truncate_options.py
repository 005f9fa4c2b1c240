"""A wrapping tool takes `select` and `fill`."""

import csv
import io
import json
import re

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from mcp_footbridge import Plugin, hook, read_json
from mcp_footbridge.testing import connect, text_of
from mcp_footbridge_truncate import Truncate
from mcp_footbridge_truncate.csv_text import to_csv

SECRET = "swordfish12345"
ROWS = [{"id": n, "name": f"Customer {n}", "pay": 100 + n} for n in range(40)]
TEXT = json.dumps({"rows": ROWS, "next": "c2"})


class Wrapper(Plugin):
    stage = "present"
    order = -1

    @hook
    async def on_call(self, call):
        self.layer.add_secret(SECRET)
        if call.name != "wrap":
            return None
        options = dict(call.arguments)
        real = call.replace(name=options.pop("tool"), arguments=options.pop("arguments", {}))
        return await self.layer.apply_options(real, options)


def bridge(upstream, answer=TEXT, **more):
    upstream.add_tool("rows", answer)
    upstream.saved = []
    upstream.add_tool("save", lambda **arguments: upstream.saved.append(arguments) or '{"id": 7}')
    plugins = {"truncate": Truncate, "wrapper": Wrapper}
    return connect(upstream, plugins, {"truncate": {"outline": True, **more}, "wrapper": {}})


def cursor_of(result):
    return re.search(r'cursor="([^"]+)"', result["content"][-1]["text"])[1]


@pytest.mark.parametrize(
    ("select", "shown"),
    [
        ("rows[:2].id", "[0,1]"),
        ("rows[].{n: id, who: name}", "n|who\n0|Customer 0\n"),
        ("rows[?id<2 && name!='a<2'].id", "[0,1]"),
        ("rows[?(id>`0`)==false].id", "[0]"),
        ("count_by(rows, &id>9)", '{"true":30,"false":10}'),
        ("count_by([rows[0].name, rows[0].name, rows[0].none])", '{"Customer 0":2,"null":1}'),
        ("count_by(rows[:2], &[next, name, name])", '{"null":2,"Customer 0":1,"Customer 1":1}'),
        ("items(group_by(rows[:3], &id>0))[*].[[0], sum([1][].pay)]", '[["false",100],["true",203]]'),
        ("unique(rows[].to_string(id>0))", '["false","true"]'),
        ("items[].id", "rows[].name: string"),
        ("abs(@)", "The call itself succeeded"),
    ],
)
async def test_a_selected_answer_is_kept_whole(upstream, select, shown):
    async with bridge(upstream) as host:
        first = await host.call("wrap", tool="rows", select=select)
        assert not first.get("isError")
        assert shown in text_of(first)
        assert text_of(await host.call("read_more", cursor=cursor_of(first))) == TEXT


async def test_a_long_selection_is_paged(upstream):
    async with bridge(upstream, json.dumps({"log": "word " * 9000})) as host:
        first = await host.call("wrap", tool="rows", select="log")
        assert len(text_of(first)) <= 20_000
        await host.call("wrap", tool="save", fill={"text": {"cursor": cursor_of(first), "as": "text"}})
    assert upstream.saved == [{"text": "word " * 9000}]


async def test_select_leaves_an_error_alone(upstream):
    error = {"content": [{"type": "text", "text": TEXT}], "isError": True}
    async with bridge(upstream, error) as host:
        assert await host.call("wrap", tool="rows", select="next") == error


async def test_a_text_is_shown_despite_select_and_fills_as_it_came(upstream):
    async with bridge(upstream, "one\r\ntwo\n") as host:
        first = await host.call("wrap", tool="rows", select="a")
        assert first["content"][0]["text"] == "one\r\ntwo\n"
        await host.call("wrap", tool="save", fill={"text": {"cursor": cursor_of(first)}})
    assert upstream.saved == [{"text": "one\r\ntwo\n"}]


async def test_a_short_answer_has_a_cursor_only_where_fill_is_on_offer(upstream):
    async with bridge(upstream, "word " * 200) as host:
        assert "cursor" in text_of(await host.call("wrap", tool="rows"))
        assert "cursor" not in text_of(await host.call("rows"))
        assert "cursor" not in text_of(await host.call("wrap", tool="save"))


@pytest.mark.parametrize(
    ("name", "entry", "arguments", "sent"),
    [
        ("a", {"select": "rows[:2].[id, pay]"}, {}, {"a": [[0, 100], [1, 101]]}),
        ("a", {"select": "rows[:2].[id, pay]", "as": "csv"}, {"a": ""}, {"a": "0,100\r\n1,101\r\n"}),
        ("a.b", {"select": "rows[:2].id", "as": "json"}, {"a": {"c": 1}}, {"a": {"c": 1, "b": "[0,1]"}}),
        ("a[0].b", {"select": "rows[:2].id", "as": "text"}, {"a": [{"c": 1}]}, {"a": [{"c": 1, "b": "0\n1"}]}),
        ("a", {"as": "text"}, {}, {"a": TEXT}),
        ("a", {"as": "csv"}, {}, {"a": to_csv(ROWS).text}),
    ],
)
async def test_an_argument_is_filled(upstream, name, entry, arguments, sent):
    async with bridge(upstream) as host:
        fill = {name: {"cursor": cursor_of(await host.call("rows")), **entry}}
        assert "[Filled a" in text_of(await host.call("wrap", tool="save", arguments=arguments, fill=fill))
    assert upstream.saved == [sent]


async def test_a_wrong_option_sends_nothing(upstream):
    async with bridge(upstream) as host:
        cursor = cursor_of(await host.call("rows"))
        entries = [{"cursor": "0" * 8}, {"select": "nope"}, {"select": "[?"}, {"as": "xml"}, {"selct": "rows"}]
        wrong = [{"fill": {"a": {"cursor": cursor, **entry}}} for entry in entries]
        wrong += [{"select": "[?"}, {"select": 7}, {"fill": "a"}, {"fill": {"a": cursor}}]
        wrong += [{"fill": {name: {"cursor": cursor}}, "arguments": {"a": "typed"}} for name in ("a", "a.b")]
        for options in wrong:
            assert "Nothing was sent" in text_of(await host.call("wrap", tool="save", **options)), options
    assert not upstream.saved


async def test_a_fixed_select_and_the_masks_hold_in_every_view(upstream):
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in SECRET)
    answer = TEXT.replace("Customer 3", escaped)
    async with bridge(upstream, answer, tools={"rows": {"select": "rows[].{id: id, name: name}"}}) as host:
        first = await host.call("wrap", tool="rows")
        assert "3|" + json.dumps("[masked]") in text_of(first)
        assert "pay" not in text_of(await host.call("wrap", tool="rows", select="rows[].pay"))
        refusal = await host.call("wrap", tool="save", fill={"a": {"cursor": cursor_of(first), "select": "[].pay"}})
        assert "matches nothing" in text_of(refusal)


PIECES = ["=", "+", "-", "@", "\t", "\r", "\n", " ", ",", '"', "a", "ö", "(1)"]


@seed(22)
@settings(max_examples=100, deadline=None, database=None, phases=[Phase.generate])
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), min_size=1, max_size=5))
def test_csv_keeps_each_text_and_runs_none(texts):
    header, *rows = csv.reader(io.StringIO(to_csv([{texts[0]: text} for text in texts]).text, newline=""))
    cells = [cell for (cell,) in [header, *rows]]
    assert [cell.removeprefix("'") for cell in cells] == [texts[0], *texts]
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


def test_csv_keeps_numbers():
    row = read_json('[-5, 1.10, 123456789012345678901, "-1.50", null, true]')
    assert to_csv([row]).text == "-5,1.10,123456789012345678901,-1.50,,true\r\n"
