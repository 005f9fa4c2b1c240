from mcp_footbridge.testing import FakeUpstream, connect, text_of
from mcp_footbridge_quota import Quota


async def test_the_call_after_the_last_is_refused():
    async with FakeUpstream() as upstream:
        upstream.add_tool("search", lambda query: f"Found {query}")
        async with connect(upstream, {"quota": Quota}, {"quota": {"calls": 1}}) as host:
            assert text_of(await host.call("search", query="a")) == "Found a"
            assert "quota" in text_of(await host.call("search", query="b"))
        assert upstream.calls == [("search", {"query": "a"})]
