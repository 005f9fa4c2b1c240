"""A script's answer tells what its calls could not give it: further pages, and media."""

from mcp_footbridge.testing import connect
from mcp_footbridge_script import Script
from support import said, text


async def test_a_page_that_was_left_is_named_unless_the_script_read_on(upstream):
    def orders(page):
        return text("[1, 2]", _meta={"mcp-footbridge/http": {"status": 200, "more": page == 1}})

    upstream.add_tool("orders", orders, read_only=True)
    first = 'found = await call("orders", {"page": 1})\n'
    second = 'found += await call("orders", {"page": 2})\n'
    async with connect(upstream, {"script": Script}, {"script": {}}) as host:
        assert "orders was one page of several" in await said(host.call("run_script", code=first + "len(found)"))
        assert await said(host.call("run_script", code=first + second + "len(found)")) == "4"


async def test_an_image_that_a_script_cannot_read_is_named(upstream):
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    upstream.add_tool("shot", {"content": [*text("taken")["content"], image]}, read_only=True)
    async with connect(upstream, {"script": Script}, {"script": {}}) as host:
        assert "shot had an image" in await said(host.call("run_script", code='await call("shot", {})'))
        assert await said(host.call("run_script", code='await call("echo", {"text": "a"})')) == "a"
