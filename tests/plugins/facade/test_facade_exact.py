"""Text that looks like a number keeps its spelling, and a list that is not whole says so."""

import pytest

from support import said


def echo(id, answer):
    return {"id": id, "tool": "echo", "arguments": {"text": answer}}


@pytest.mark.parametrize("answer", ["3.10", "12345e6", "007", "1e16", "12e34567", "-0", "1E5"])
async def test_text_is_passed_on_as_it_is(facade, upstream, answer):
    arguments = {"alone": "{{ copy }}", "within": "v{{ v }}", "joined": "{{ 'v' ~ v }}"}
    async with facade(
        echo("v", answer), {"id": "copy", "value": "{{ v }}"}, {"tool": "stop", "arguments": arguments}
    ) as host:
        await said(host.call("act"))
    assert upstream.calls[-1][1] == {"alone": answer, "within": f"v{answer}", "joined": f"v{answer}"}


@pytest.mark.parametrize(
    "truth",
    [
        "v == 9.5 and v != 9 and v in [9.5] and v is number",
        "v == '9.50' and v != '9.5' and v.split('.') == ['9', '50'] and 'v' + v == 'v9.50'",
        "9 < v < 10 and v < ten and not zero",
        "v + 1 == 10.5 and 2 * v == 19 and 10 - v == 0.5 and v / 2 == 4.75 and -v == -9.5 and v + ten == 20",
        "v | int == 9 and v | float == 9.5 and v | round(1) == 9.5 and v | round(0, 'floor') == 9 and v | abs == 9.5",
        "[v, ten] | sum == 20 and [v, ten] | max == 10.5 and [ten, v] | sort | first == 9.5",
        "'%.1f' % v == '9.5' and '%s' | format(v) == '9.50' and '{:.1f} {}'.format(v, v) == '9.5 9.50'",
    ],
)
async def test_such_text_also_works_as_a_number(facade, truth):
    steps = echo("v", "9.50\n"), echo("ten", "10.50"), echo("zero", "0.00")
    async with facade(*steps, output="{{ " + truth + " }}") as host:
        assert await said(host.call("act")) == "true"


async def test_it_is_sent_as_a_number_where_the_schema_wants_one(facade, upstream):
    properties = {"amounts": {"items": {"anyOf": [{"type": "number"}, {"type": "null"}]}}, "note": {"type": "string"}}
    upstream.add_tool("pay", inputSchema={"type": "object", "properties": properties})
    pay = {"tool": "pay", "arguments": {"amounts": ["{{ input.amount }}"], "note": "{{ input.note }}"}}
    inner = {"input": {"properties": {"amount": {"type": "number"}, "note": {"type": "string"}}}, "steps": [pay]}
    steps = [
        {"action": "inner", "arguments": {"amount": "{{ v }}", "note": "{{ v }}"}},
        {"tool": "pay", "arguments": {"amounts": ["{{ v }}"], "note": "{{ v }}"}},
    ]
    async with facade(echo("v", "19.90"), *steps, others={"inner": inner}) as host:
        await said(host.call("act"))
    assert sum(b'{"amounts":[19.90],"note":"19.90"}' in seen.body for seen in upstream.seen("tools/call")) == 2


@pytest.fixture
def paged(upstream):
    """A step that reads two pages of three."""
    upstream.add_tool("list", lambda at=0: {"items": [at], "next": at + 1 if at < 2 else None}, read_only=True)
    following = {"when": "page.next", "arguments": {"at": "{{ page.next }}"}}
    return {"id": "e", "tool": "list", "pages": 2, "items": "page.items", "next": following}


@pytest.mark.parametrize(
    ("changes", "output", "is_told"),
    [
        ({}, None, True),
        ({}, "{{ e | length }}", True),
        ({"pages": 3}, None, False),
        ({}, "{{ e.more }}", False),
        ({}, "{{ e['more'] }}", False),
        ({"expect": "e.more"}, None, False),
    ],
)
async def test_a_limit_of_pages_is_told_unless_the_action_reads_it(facade, paged, changes, output, is_told):
    async with facade({**paged, **changes}, output=output) as host:
        assert ("there may be more" in await said(host.call("act"))) == is_told


@pytest.mark.parametrize(("output", "is_told"), [("{{ found }}", True), ("{{ found.more }}", False)])
async def test_an_outer_action_may_read_it(facade, paged, output, is_told):
    async with facade({"id": "found", "action": "inner"}, others={"inner": {"steps": [paged]}}, output=output) as host:
        assert ("there may be more" in await said(host.call("act"))) == is_told
