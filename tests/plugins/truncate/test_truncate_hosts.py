import base64
import json
import re

import pytest

from mcp_footbridge.testing import connect
from mcp_footbridge_truncate import Truncate
from support import text

DATA = base64.b64encode(bytes(range(256)) * 120).decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": DATA}
SOUND = {"type": "audio", "mimeType": "audio/wav", "data": DATA}
BLOB = {"type": "resource", "resource": {"uri": "file:///a.bin", "mimeType": "application/zip", "blob": DATA}}


async def read_all(upstream, answer, **settings):
    """Return the blocks of each page, the hint included."""
    upstream.add_tool("report", answer)
    async with connect(upstream, {"truncate": Truncate}, {"truncate": settings}) as host:
        assert (await host.tools())["read_more"]["_meta"] == {"anthropic/alwaysLoad": True}
        pages = [(await host.call("report"))["content"]]
        while True:
            cursor = re.search(r'cursor="([^"]+)"', pages[-1][-1].get("text", ""))
            if not cursor:
                return pages
            pages.append((await host.call("read_more", cursor=cursor[1]))["content"])


@pytest.mark.parametrize(
    "texts",
    [["ab\n" * 9000], ["汉字汉字\n" * 9000], ['"\\' * 9990], ['汉"\\"' * 9000], ["\x1b" * 19_000], ["a"] * 5000],
    ids=range(6),
)
async def test_default_pages_fit_every_host(upstream, texts):
    pages = await read_all(upstream, {"content": [{"type": "text", "text": one} for one in texts]})
    for page in pages:
        shown = "\n\n".join(block["text"] for block in page)
        assert len(shown.encode()) <= 36_002 and len(shown.split("\n")) < 2000
        assert len(json.dumps({"content": page}, ensure_ascii=False).encode()) < 39_000
    blocks = [block for page in pages[:-1] for block in page[:-1]] + pages[-1]
    assert "".join(block["text"] for block in blocks) == "".join(texts) and len(pages) < 9


@pytest.mark.parametrize(
    ("settings", "answer"),
    [
        ({"max_chars": 20_001}, "汉" * 15_000),
        ({"max_chars": 40_000}, "\n" * 40_000),
        ({"max_bytes": 45_000}, '"\n' * 10_000),
    ],
    ids=range(3),
)
async def test_a_raised_limit_lifts_the_defaults(upstream, settings, answer):
    assert await read_all(upstream, answer, **settings) == [text(answer)["content"]]


async def test_max_lines_counts_fences_and_the_hint(upstream):
    pages = await read_all(upstream, "```\n" + "x\n" * 100 + "```", max_lines=20, max_chars=50_000)
    shown = ["\n\n".join(block["text"] for block in page) for page in pages]
    assert max(len(page.split("\n")) for page in shown) == 20
    assert "".join(shown).split("\n").count("x") == 100


@pytest.mark.parametrize("block", [IMAGE, SOUND, BLOB], ids=range(3))
async def test_repeated_media_comes_once(upstream, block):
    assert await read_all(upstream, {"content": [block], "structuredContent": {"content": [block]}}) == [[block]]


@pytest.mark.parametrize("block", [IMAGE, SOUND, BLOB], ids=range(3))
@pytest.mark.parametrize(("words", "mirrored"), [(1, False), (1, True), (9000, False)])
async def test_media_in_structured_content_alone_becomes_a_block(upstream, block, words, mirrored):
    structured = {"caption": "word " * words, "files": [block]}
    pages = await read_all(
        upstream, text(json.dumps(structured) if mirrored else "Done.", structuredContent=structured)
    )
    shown = "".join(one.get("text", "") for page in pages for one in page)
    assert pages[0].count(block) == 1 and DATA[:60] not in shown and shown.count("word ") == words
