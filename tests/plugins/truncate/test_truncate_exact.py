"""The pages join to the answer, and pages, search and select see the same text."""

import asyncio
import html
import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mcp_footbridge import Plugin, hook, result_text
from mcp_footbridge.testing import FakeUpstream, connect, text_of
from mcp_footbridge_truncate import Truncate
from mcp_footbridge_truncate.answer import Answer, Position
from mcp_footbridge_truncate.budget import Budget
from mcp_footbridge_truncate.search import passages
from support import text

SECRET = "swordfish12345"
LIMIT = 700


class Secrets(Plugin):
    @hook
    def on_start(self):
        self.layer.add_secret(SECRET)
        self.layer.add_secret("admin")


def bridge(upstream, answer, **more):
    upstream.add_tool("report", answer)
    plugins = {"truncate": Truncate, "secrets": Secrets}
    return connect(upstream, plugins, {"truncate": {"max_chars": LIMIT, "outline": True, **more}})


def cursor_of(page):
    found = re.search(r'read_more with cursor="([^"]+)"', page["content"][-1]["text"])
    return found and found[1]


async def joined_pages(host):
    page, joined = await host.call("report"), ""
    while True:
        assert len(text_of(page)) <= LIMIT
        cursor = cursor_of(page)
        joined += "".join(result_text({"content": [block]}) for block in page["content"][: -1 if cursor else None])
        if not cursor:
            return joined
        page = await host.call("read_more", cursor=cursor)


SCRAPS = [
    "\ufeff",
    "\r\n",
    "\r",
    "\n",
    "  \n",
    "\t",
    "\x00",
    "\u2028",
    "\ud83d ",
    "👩‍💻",
    "<p>a &amp; b</p>",
    "x" * 300,
]
SCRAPS += ["\n```py\n", "\n~~~\n", "code()\n" * 90, "\n| a | b |\n|---|---|\n" + "| 1 | 2 |\r\n" * 80]
prose = st.lists(st.sampled_from(SCRAPS) | st.text(max_size=9), max_size=30).map("".join)
documents = st.builds(
    lambda rows, indent, newline: json.dumps({"rows": rows * 20}, indent=indent).replace("\n", newline) + newline,
    st.lists(st.text(max_size=9) | st.integers(), min_size=3, max_size=9),
    st.sampled_from([None, 0, 1, 4, "\t"]),
    st.sampled_from(["\n", "\r\n"]),
)


@seed(19)
@settings(max_examples=40, deadline=None)
@given(st.lists(prose | documents, min_size=1, max_size=3))
def test_the_pages_join_to_any_answer(texts):
    async def read():
        answer = {"content": [{"type": "text", "text": one} for one in texts]}
        async with FakeUpstream() as upstream, bridge(upstream, answer) as host:
            return await joined_pages(host)

    assert asyncio.run(read()) == "".join(texts)


@pytest.mark.parametrize("repeats_text", [False, True])
async def test_facts_beside_a_file_do_not_become_part_of_it(upstream, repeats_text):
    file = "line\r\n" * 500
    structured = {"path": "a.txt", **({"content": file} if repeats_text else {})}
    async with bridge(upstream, text(file, structuredContent=structured)) as host:
        assert await joined_pages(host) == file
        found = await host.call("read_more", cursor=cursor_of(await host.call("report")), search="a.txt")
    assert '"path": "a.txt"' in text_of(found)


async def test_select_counts_what_the_pages_show(upstream):
    async with bridge(upstream, json.dumps([{"role": "admin"}] * 90)) as host:
        assert (await joined_pages(host)).count("admin") == 90
        cursor = cursor_of(await host.call("report"))
        assert text_of(await host.call("read_more", cursor=cursor, select="length([?role=='admin'])")) == "90"


@pytest.mark.parametrize("quoted", [False, True])
async def test_select_reads_the_text_that_structured_content_repeats(upstream, quoted):
    source = f'{{"balance": 1234567.123456789012345678, "notes": "{"x " * 900}"}}'
    structured = {"path": "a.json", "content": source} if quoted else json.loads(source)
    async with bridge(upstream, text(source, structuredContent=structured)) as host:
        cursor = cursor_of(await host.call("report"))
        assert text_of(await host.call("read_more", cursor=cursor, select="balance")) == "1234567.123456789012345678"


async def test_a_secret_that_converting_puts_together_is_not_cut_in_two(upstream):
    page = "<p>" + f"&#115;{SECRET[1:7]}<span>{SECRET[7:]}</span>x" * 500 + "</p>"
    async with bridge(upstream, page, markdown_tools=["*"]) as host:
        assert await joined_pages(host) == "[masked]x" * 500


def strict_json(value):
    """Escape as Go and PHP do."""
    return json.dumps(value).replace("&", "\\u0026").replace("/", "\\/")


def every_letter(value):
    return "".join(f"\\u{unit}" for unit in value.encode("utf-16-be").hex(" ", 2).upper().split())


def matches(source, query):
    return list(passages(Answer(text(source), Budget(1000, 1000)), query, Position(), 160))


@pytest.mark.parametrize("query", ["R&D", "src/app.py", 'say "hi"', "C:\\Über\\", "\\\\srv\\a", "MÜNCHEN 🙂", "a\nb"])
@pytest.mark.parametrize(
    "escapes",
    [[], [strict_json], [strict_json] * 2, [json.dumps] * 3, [every_letter], [html.escape, strict_json], [quote]],
)
def test_search_finds_what_is_escaped(query, escapes):
    source = query.lower()
    for escape in escapes:
        source = escape(source)
    assert len(matches(f"before {source} after", query)) == 1
    assert not matches(f"before {source} after", query + "z")


def test_search_ends_on_a_text_full_of_backslashes():
    assert not matches(("\\" * 7 + "/") * 300, "\\/" * 90 + "z")
