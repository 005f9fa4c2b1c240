"""Records come as a table that is honest, and what may be written back does not."""

import json
import re

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from mcp_footbridge import read_json, write_json
from mcp_footbridge.testing import connect, text_of
from mcp_footbridge_truncate import Truncate
from mcp_footbridge_truncate.budget import UNLIMITED, Budget
from mcp_footbridge_truncate.tables.layout import tabulate

ISSUES = [
    {
        "number": n,
        "url": f"https://forge.example/issues/{n}",
        "state": "open",
        "user": {"id": n % 3, "login": ["ana", "bo", "chidi"][n % 3], "bio": "Builds shops. " * 9},
        "labels": [{"name": ["bug", "idea"][n % 2], "color": "red"}],
    }
    for n in range(20)
]
TEXT = json.dumps(ISSUES)


def result(*texts, **more):
    return {"content": [{"type": "text", "text": text} for text in texts], **more}


def table(value, chars=UNLIMITED, is_long=False):
    return tabulate(value, Budget(chars, UNLIMITED), is_long=is_long)


async def answered(upstream, answer, name="issues", arguments=None):
    upstream.add_tool(name, lambda **_: answer)
    upstream.add_tool("update_workflow", "Done.")
    async with connect(upstream, {"truncate": Truncate}, {"truncate": {"outline": True}}) as host:
        return await host.call(name, **arguments or {})


PLACES = {
    "text": (result(TEXT), ""),
    "blocks": (result(*map(json.dumps, ISSUES)), ""),
    "lines": (result("\r\n".join(map(json.dumps, ISSUES))), ""),
    "heading": (result(f"Found these:\n```json\n{TEXT}\n```"), "Found these:"),
    "nested": (result(json.dumps({"data": [{"rows": ISSUES}], "next": "c2"})), '"next":"c2"'),
    "structured": (result("Page 1.", structuredContent={"items": ISSUES, "more": True}), '"more":true'),
    "aside": (result(TEXT, structuredContent={"next": "c2"}), '"next": "c2"'),
}


@pytest.mark.parametrize("place", PLACES)
async def test_records_are_found_wherever_they_are(upstream, place):
    answer, beside = PLACES[place]
    shown = await answered(upstream, answer)
    assert "structuredContent" not in shown
    assert 'number|user.login|labels[].name\n0|ana|["bug"]\n' in text_of(shown)
    assert "[Left out: the links url; the other fields of user, labels[]]" in text_of(shown)
    assert beside in text_of(shown)


@pytest.mark.parametrize(
    ("name", "arguments", "answer"),
    [
        ("getFileContents", {}, result(TEXT)),
        ("view", {"absolutePath": "a"}, result(TEXT)),
        ("run", {"command": "cat issues.json"}, result(TEXT)),
        ("read_log_file", {"path": "a"}, result(TEXT)),
        ("open", {"name": "issues.txt"}, result(TEXT)),
        ("get_workflow", {}, result(TEXT)),
        ("issues", {}, result(TEXT, isError=True)),
        ("issues", {}, {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": TEXT}}]}),
    ],
)
async def test_an_error_and_what_may_be_written_back_stay_whole(upstream, name, arguments, answer):
    assert await answered(upstream, answer, name, arguments) == answer


async def test_a_listing_of_a_path_is_no_file(upstream):
    assert "[20 rows]" in text_of(await answered(upstream, result(TEXT), "list_commits", {"path": "src"}))


AWKWARD = ["|", "\n", "\r", "\u2028", "\x85", '"', "\\", " ", "…", "null", "7", "-", "[", "a", "é", "\ud83d"]
TEXTS = st.lists(st.sampled_from(AWKWARD), max_size=3).map("".join)
VALUES = TEXTS | st.sampled_from([None, True, 1, 2**70, *read_json("[1.10, 1e400, -0]")]) | st.lists(TEXTS, max_size=2)


def read_cell(text):
    try:
        return read_json(text)
    except ValueError:
        return text


@seed(22)
@settings(max_examples=100, deadline=None, database=None, phases=[Phase.generate])
@given(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1), min_size=2, max_size=6))
def test_the_records_can_be_read_back_from_their_table(some):
    # The first two rows keep any column from being constant or the same as another.
    records = [{"a": 1, "b": 2, "c": 3}, {}, *some * 8]
    lines = table(records).splitlines()
    *notes, header = lines[: -len(records)]
    assert notes[0].startswith(f"[{len(records)} rows")
    assert header == "a|b|c"
    rows = [zip("abc", line.split("|"), strict=True) for line in lines[-len(records) :]]
    read = [{key: read_cell(text) for key, text in row if text} for row in rows]
    assert write_json(read, sort_keys=True) == write_json(records, sort_keys=True)


def test_a_key_forges_no_column():
    assert '\n"a\\u007cb\\n"\n0\n' in table([{"a|b\n": n} for n in range(20)])


def test_a_cell_is_cut_only_in_a_long_answer_and_is_marked():
    records = [{"id": n, "body": f"{n:02} " + "x" * 900} for n in range(20)]
    assert "…" not in table(records)
    assert f'\n0|"00 {"x" * 197}"…\n' in table(records, 10_000, is_long=True)


def test_two_objects_of_one_name_are_told_apart():
    assert "who.name" in (text := table([{"n": n, "who": {"id": n % 2, "name": "Jo"}} for n in range(20)]))
    assert "n|who.id\n" in text


def test_a_nested_list_that_is_most_of_the_record_keeps_its_fields():
    fields = [{"name": "id", "type": "INTEGER"}, {"name": "mail", "type": "TEXT"}]
    assert '["mail","TEXT"]' in table([{"name": f"t{n}", "columns": fields[: 1 + n % 2]} for n in range(20)])


@pytest.mark.parametrize(
    ("nested", "cell"),
    [
        (lambda n: {"name": "EUR", "amount": 100 + n}, "107"),
        (lambda n: [{"key": "env", "value": f"v{n}"}], '[["env","v7"]]'),
        (lambda n: {"id": n, "name": f"c{n}", "status": "failed" if n == 7 else "passed"}, "failed"),
    ],
)
def test_a_name_does_not_hide_what_it_cannot_stand_for(nested, cell):
    records = [{"a": n, "b": 1, "c": 2, "d": 3, "nested": nested(n)} for n in range(30)]
    assert f"|{cell}\n" in table(records)


def test_a_few_wrappers_of_records_are_not_a_table_themselves():
    results = [{"sql": key, "rows": [{key: n, "total_cents": n * 7} for n in range(6)]} for key in ("day", "shop")]
    assert "day|total_cents\n0|0\n" in table(results)


def test_a_single_record_keeps_its_own_fields_and_shortens_the_records_within():
    links = {f"{name}_url": f"https://forge.example/users/ana/{name}" for name in "abcdefghijklmnop"}
    issue = {
        "id": 7,
        "url": "https://forge.example/7",
        "due": None,
        "user": {"id": 1, "mail": "a@b", "bio": "", **links},
    }
    shown, note = table({"data": issue}).splitlines()
    assert json.loads(shown) == {"data": {**issue, "user": {"id": 1, "mail": "a@b"}}}
    assert note == "[Left out: the links and empty fields within data.user]"


@pytest.mark.parametrize("shape", [dict, lambda **row: list(row.values())], ids=["objects", "lists"])
def test_too_many_rows_show_the_rare_one(shape):
    rows = [shape(id=n, state="failed" if n == 2611 else f"ok{n % 30}") for n in range(5000)]
    text = table(rows, 20_000, is_long=True)
    assert re.match(r"\[5,000 rows, of which only", text)
    assert '"failed" (1)' in text
    assert "\n2611|failed\n" in text
