import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge import Plugin, hook
from mcp_footbridge.testing import connect, text_of
from mcp_footbridge_truncate import Truncate
from mcp_footbridge_truncate.budget import Budget
from mcp_footbridge_truncate.splitter import Splitter
from support import refused, said, text

LIMIT = 1000
PROSE = "".join(f"## Раздел {n}\n\n{'문장 하나. ' * 20}\n\n" for n in range(40))


@pytest.fixture
def bridge(upstream):
    def start(answer, **settings):
        upstream.add_tool("report", answer, outputSchema={"type": "object"})
        return connect(upstream, {"truncate": Truncate}, {"truncate": {"max_chars": LIMIT, **settings}})

    return start


def shown(block):
    return json.dumps(block) if block["type"] == "resource_link" else block.get("resource", block).get("text", "")


def cursor_in(hint):
    found = re.search(r'read_more with cursor="([^"]+)"', hint)
    return found and found[1]


async def pages(host, max_bytes=36_000):
    """Follow the hints as a model would. Each page is its blocks, without the hint."""
    found, result = [], await host.call("report")
    while True:
        whole = "".join(map(shown, result["content"]))
        assert len(whole) <= LIMIT and len(whole.encode("utf-8", "surrogatepass")) <= max_bytes
        cursor = cursor_in(result["content"][-1].get("text", ""))
        if not cursor:
            return [*found, result["content"]]
        found.append(result["content"][:-1])
        result = await host.call("read_more", cursor=cursor)


def joined(found):
    return "".join(shown(block) for page in found for block in page if "_meta" not in block)


async def test_an_answer_that_just_fits_is_untouched(bridge):
    result = text("x" * LIMIT, structuredContent={"a": 1}, _meta={"a": 2})
    async with bridge(result) as host:
        assert await host.call("report") == result


@pytest.mark.parametrize("source", [PROSE, "🙂x" * 3000, "\ud83d" * 2000, "a\r\n" * 2000], ids=range(4))
async def test_pages_fit_both_limits_and_join_up_exactly(upstream, bridge, source):
    async with bridge(source, max_bytes=1200) as host:
        assert joined(await pages(host, 1200)) == source
    assert len(upstream.calls) == 1


async def test_the_default_limits(upstream):
    upstream.add_tool("wide", "한" * 19_000)
    upstream.add_tool("long", "x" * 50_000)
    async with connect(upstream, {"truncate": Truncate}) as host:
        assert 35_000 < len((await said(host.call("wide"))).encode()) <= 36_000
        assert 19_000 < len(await said(host.call("long"))) <= 20_000
    async with connect(upstream, {"truncate": Truncate}, {"truncate": {"max_chars": 60_000}}) as host:
        assert await said(host.call("long")) == "x" * 50_000


async def test_blocks_of_every_kind_keep_their_form(bridge):
    image = {"type": "image", "mimeType": "image/png", "data": "QUJD" * 5000}
    resource = {"type": "resource", "resource": {"uri": "a://b", "text": PROSE}}
    links = [{"type": "resource_link", "uri": f"a://{n}", "name": "link"} for n in range(60)]
    async with bridge({"content": [*text("intro")["content"], image, resource, *links], "isError": True}) as host:
        assert (await host.call("report"))["isError"]
        found = await pages(host)
    blocks = [block for page in found for block in page]
    assert image in found[0] and blocks[-60:] == links
    assert joined([[block for block in blocks if block.get("resource", {}).get("uri") == "a://b"]]) == PROSE


DATA = {"items": [{"id": n, "name": f"item {n}"} for n in range(200)]}


@pytest.mark.parametrize("content", [[], text("A summary.")["content"], text(json.dumps(DATA, indent=2))["content"]])
async def test_structured_content_is_paged_once(bridge, content):
    async with bridge({"content": content, "structuredContent": DATA}) as host:
        assert "outputSchema" not in (await host.tools())["report"]
        assert "structuredContent" not in await host.call("report")
        assert json.loads(joined(await pages(host)).removeprefix("A summary.")) == DATA


async def test_short_structured_content_stays_and_leads_to_the_text(bridge):
    async with bridge(text(PROSE, structuredContent={"count": 40})) as host:
        structured = (await host.call("report"))["structuredContent"]
        assert structured["count"] == 40
        assert (await said(host.call("read_more", cursor=cursor_in(structured["read_more"])))).startswith("## Раздел 0")


async def test_search_covers_the_whole_answer_and_its_cursors_lead_there(bridge):
    async with bridge(PROSE) as host:
        cursor = cursor_in(await said(host.call("report")))
        found = await said(host.call("read_more", cursor=cursor, search="раздел  37"))
        assert "Раздел 37" in found and "Раздел 20" not in found
        assert "Раздел 37" in await said(host.call("read_more", cursor=re.search('cursor="(.+?)"', found)[1]))
        assert "Раздел 37" in await said(host.call("read_more", cursor=cursor, search="37 раздел"))
        assert "Nothing" in await said(host.call("read_more", cursor=cursor, search="(.*)+"))
        numbers = set()
        while cursor:
            found = await said(host.call("read_more", cursor=cursor, search="Раздел"))
            assert len(found) <= LIMIT
            numbers.update(map(int, re.findall(r"Раздел (\d+)\n", found + "\n")))
            cursor = cursor_in(found)
    assert numbers == set(range(40))


async def test_memory_is_bounded_and_a_lost_cursor_says_what_to_do(upstream, bridge):
    async with bridge("x" * 10_000, memory_bytes=25_000) as host:
        cursors = [cursor_in(await said(host.call("report"))) for _ in range(3)]
        for lost in (cursors[0], "nonsense", cursors[2] + "99999"):
            assert "call the original tool again" in await refused(host.call("read_more", cursor=lost))
        assert "cursor" in await refused(host.call("read_more"))
        assert await said(host.call("read_more", cursor=cursors[1])) == await said(
            host.call("read_more", cursor=cursors[1])
        )
    assert len(upstream.calls) == 3


async def test_an_upstreams_own_read_more_stays_its_own(upstream, bridge):
    upstream.add_tool("read_more", "theirs")
    async with bridge(PROSE) as host:
        assert "bridge_read_more" in await host.tools()
        assert await said(host.call("read_more")) == "theirs"
        assert "Call bridge_read_more" in await said(host.call("report"))


async def test_html_becomes_markdown_only_where_asked(bridge):
    page = "<html><script>go()</script><h1>Title</h1><p>See <a href='https://example.invalid/a'>this</a>.</p></html>"
    async with bridge(lambda body: text(body, structuredContent={"result": body}), markdown_tools=["rep*"]) as host:
        result = await host.call("report", body=page)
        assert (
            text_of(result)
            == result["structuredContent"]["result"]
            == "# Title\n\nSee [this](https://example.invalid/a)."
        )
        for other in ("a_b < c\n\n    *d*", json.dumps({"html": page})):
            assert await said(host.call("report", body=other)) == other
        assert await said(host.call("echo", text=page)) == page


def cut_up(source, budget):
    """Yield each piece with the note that goes before it."""
    splitter, start = Splitter(source), 0
    while start < len(source):
        end = splitter.cut(start, budget)
        assert end > start
        yield splitter.context(start) or "", source[start:end]
        start = end


budgets = st.builds(Budget, st.integers(100, 300), st.integers(100, 600))
scraps = st.sampled_from(
    [
        "```",
        "~~~~",
        "py",
        "\n",
        "\n",
        "\r\n",
        "|a|b|\n",
        "|-|-|\n",
        "# ",
        "> ",
        " ",
        "x" * 70,
        "한🙂",
        "e\u0301",
        "`" * 90,
    ]
)


@given(st.lists(scraps, min_size=20, max_size=150).map("".join), budgets)
def test_any_text_is_cut_into_pieces_that_fit(source, budget):
    pieces = list(cut_up(source, budget))
    assert all(budget.holds(body) for _, body in pieces)
    assert "".join(body for _, body in pieces) == source


SHAPES = {
    "prose": lambda n: "A sentence.\n" * (n % 3 + 1),
    "heading": lambda n: f"# Heading {n}\n",
    "fence": lambda n: "```python\n" + "code()\n\n# comment\n" * n + "```\n",
    "nested": lambda n: "~~~~\n" + "~~~\n|x|\n|-|\n" * n + "~~~~\n",
    "table": lambda n: "| id | name |\n|---|:-:|\n" + "| 1 | row |\n" * n,
}


@given(
    st.lists(st.tuples(st.sampled_from(list(SHAPES)), st.integers(1, 30)), max_size=8),
    budgets,
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_page_within_a_fence_or_a_table_has_its_head_in_a_note(parts, budget, newline):
    source = "\n".join(SHAPES[shape](n) for shape, n in parts).replace("\n", newline)
    for note, body in cut_up(source, budget):
        assert body.endswith("\n")
        lines = body.splitlines()
        assert lines[0] != "code()" or "```python]" in note
        assert lines[0] != "| 1 | row |" or "| id | name |]" in note
        assert lines[0] != "A sentence." or not note
        assert lines[-1] not in ("| id | name |", "|---|:-:|")


async def test_markdown_that_quotes_html_stays_and_mirrors_stay_mirrors(bridge):
    quoted = "**Use** it:\n\n```tsx\nreturn <div><Button /></div>\n```\n"
    data = {"page": "<ol start=3><li>a<p>b</p></li><li>c</li></ol>", "n": 1}
    async with bridge(lambda result: result, markdown_tools=["*"]) as host:
        assert await said(host.call("report", result=text(quoted))) == quoted
        result = await host.call("report", result=text(json.dumps(data), structuredContent=data))
    assert json.loads(text_of(result)) == result["structuredContent"] == {"page": "3. a\n\n   b\n\n4. c", "n": 1}


@pytest.mark.parametrize(
    ("answer", "paged"),
    [(PROSE, True), ("Short.", False), ("Call read_more with cursor=, says the server.", False)],
    ids=["long", "short", "like a hint"],
)
async def test_the_record_of_a_call_tells_whether_more_pages_follow(upstream, answer, paged):
    seen = []

    class Observer(Plugin):
        @hook
        def on_event(self, event):
            if event.kind == "end":
                seen.append(event.call.record.paged)

    upstream.add_tool("report", lambda: answer)
    settings = {"truncate": {"max_chars": LIMIT}, "observer": {}}
    async with connect(upstream, {"truncate": Truncate, "observer": Observer}, settings) as host:
        await said(host.call("report"))
    assert seen == [paged]


async def test_html_past_the_limit_is_paged_unconverted_and_can_be_searched(bridge):
    async with bridge("<p>words</p>" * 200_000 + "<p>needle</p>", markdown_tools=["*"]) as host:
        first = await said(host.call("report"))
        assert "not converted to Markdown" in first and "<p>words</p>" in first
        assert "<p>needle</p>" in await said(host.call("read_more", cursor=cursor_in(first), search="NEEDLE"))


@pytest.mark.parametrize(
    "page",
    ["<div>" * 5000 + "kept" + "</div>" * 5000, "<p>kept\ud800</p>", "<nav><p>kept</p></nav>"],
    ids=["deep", "surrogate", "navigation"],
)
async def test_conversion_loses_no_text(bridge, page):
    async with bridge(page, markdown_tools=["*"], max_chars=100_000) as host:
        assert "kept" in await said(host.call("report"))


@pytest.mark.parametrize("window", [1, 7, 30])
def test_cuts_do_not_depend_on_the_search_window(monkeypatch, window):
    source = ("```py\n" + "code\n" * 40 + "```\n\n| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 1100 + "\n") * 2
    whole = list(cut_up(source, Budget(100, 100)))
    monkeypatch.setattr("mcp_footbridge_truncate.splitter.WINDOW", window)
    assert list(cut_up(source, Budget(100, 100))) == whole
