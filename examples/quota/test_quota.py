import contextlib

import pytest

from mcp_footbridge.testing import FakeUpstream, RpcError, connect, text_of
from mcp_footbridge_quota import Quota, Retry


async def test_the_call_after_the_last_is_refused():
    async with FakeUpstream() as upstream:
        upstream.add_tool("search", lambda query: f"Found {query}")
        async with connect(upstream, {"quota": Quota}, {"quota": {"calls": 1}}) as host:
            assert text_of(await host.call("search", query="a")).endswith("Calls left in the quota: 0.")
            assert "is spent" in text_of(await host.call("search", query="b"))
        assert upstream.calls == [("search", {"query": "a"})]


async def test_the_tools_that_count_say_so():
    async with FakeUpstream() as upstream:
        upstream.add_tool("search", description="Searches.")
        async with connect(upstream, {"quota": Quota}, {"quota": {}}) as host:
            assert (await host.tools())["search"]["description"] == "Use sparingly. Searches."


@pytest.mark.parametrize("read_only", [True, False])
async def test_only_a_read_is_repeated(read_only):
    async with FakeUpstream() as upstream:
        upstream.add_tool("work", "done", read_only=read_only)
        upstream.script("work", lambda exchange: exchange.respond(500, b"Oops"), times=1)
        async with connect(upstream, {"retry": Retry}, {"retry": {}}) as host:
            with contextlib.suppress(RpcError):
                await host.call("work")
        assert len(upstream.seen("tools/call")) == (2 if read_only else 1)
