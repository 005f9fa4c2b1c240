import pytest

from mcp_footbridge import Plugin, hook
from mcp_footbridge.testing import connect, text_of
from mcp_footbridge_truncate import Truncate

APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
SCHEMA = {"type": "object", "required": ["points"]}
RESULT = {
    "content": [{"type": "text", "text": "A long summary. " * 3000}],
    "structuredContent": {"points": list(range(20_000))},
    "_meta": {"view": "x" * 50_000},
}
VIEWS = [{"ui": {"resourceUri": "ui://chart"}}, {"ui/resourceUri": "ui://chart"}]
VIEW_ONLY = {"ui": {"visibility": ["app"]}}


async def call_chart(upstream, meta, capabilities, protocol="2025-11-25"):
    """Return the tool's result, and its definition after the call."""
    upstream.add_tool("chart", RESULT, outputSchema=SCHEMA, _meta=meta)
    async with connect(upstream, {"truncate": Truncate}, protocol=protocol) as host:
        host.capabilities = capabilities
        await host.handshake()
        await host.tools()
        return await host.call("chart"), (await host.tools())["chart"]


@pytest.mark.parametrize("protocol", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize("meta", VIEWS)
async def test_a_view_gets_its_data_and_the_model_gets_pages(upstream, meta, protocol):
    result, tool = await call_chart(upstream, meta, APPS, protocol)
    assert result["structuredContent"] == RESULT["structuredContent"]
    assert result["_meta"]["view"] == RESULT["_meta"]["view"]
    assert len(text_of(result)) <= 20_000 and "of 48,000 characters" in text_of(result)
    assert tool["outputSchema"] == SCHEMA


async def test_a_tool_that_only_views_call_is_not_paged(upstream):
    result, tool = await call_chart(upstream, VIEW_ONLY, APPS)
    assert result == RESULT and tool["outputSchema"] == SCHEMA


@pytest.mark.parametrize(("meta", "capabilities"), [(VIEWS[0], {}), (VIEW_ONLY, {}), ({"ui": "odd"}, APPS)])
async def test_data_that_no_view_gets_is_paged(upstream, meta, capabilities):
    result, tool = await call_chart(upstream, meta, capabilities)
    assert "structuredContent" not in result and "outputSchema" not in tool
    assert len(text_of(result)) <= 20_000


async def test_a_step_gets_the_whole_result(upstream):
    class Above(Plugin):
        stage, order = "present", -1

        @hook
        async def on_call(self, call):
            return await self.layer.call(call.name, {}, parent=call)

    upstream.add_tool("chart", RESULT)
    async with connect(upstream, {"truncate": Truncate, "above": Above}) as host:
        assert await host.call("chart") == RESULT


@pytest.mark.parametrize("protocol", ["2025-11-25", "2026-07-28"])
async def test_the_first_list_has_the_schema_of_a_view(upstream, protocol):
    upstream.add_tool("chart", RESULT, outputSchema=SCHEMA, _meta=VIEWS[0])
    async with connect(upstream, {"truncate": Truncate}, protocol=protocol) as host:
        host.capabilities = APPS
        await host.handshake()
        assert (await host.tools())["chart"]["outputSchema"] == SCHEMA


async def test_a_modern_hosts_latest_request_decides(upstream):
    upstream.add_tool("chart", RESULT, outputSchema=SCHEMA, _meta=VIEWS[0])
    async with connect(upstream, {"truncate": Truncate}, protocol="2026-07-28") as host:
        for capabilities in (APPS, {}, APPS):
            host.capabilities = capabilities
            assert ("outputSchema" in (await host.tools())["chart"]) == bool(capabilities)
