"""A host may keep its list across a restart of the bridge, and call at once."""

from mcp_footbridge.testing import connect
from mcp_footbridge_search import Search
from support import said


async def test_the_search_finds_a_named_upstreams_tools_before_any_list(upstream):
    async with connect(None, {"search": Search}, {"search": {}, "upstreams": {"crm": {"url": upstream.url}}}) as host:
        assert (await said(host.call("find_tools", query="echo"))).startswith("crm__echo(")
