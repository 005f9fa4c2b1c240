import pytest

from mcp_footbridge.testing import connect
from mcp_footbridge_guard import Guard


@pytest.mark.parametrize(
    ("field", "rule", "words"),
    [
        ({}, {"minimum": 0}, "Must be at least 0."),
        ({}, {"maximum": 0}, "Must be at most 0."),
        ({}, {"minimum": 1, "maximum": 20}, "Must be from 1 to 20."),
        ({}, {"enum": ["да", 2]}, 'Must be "да" or 2.'),
        ({}, {"pattern": "^a$"}, "Must match the regular expression `^a$`."),
        ({"type": "array"}, {"no_flags": True}, "Each item: Must not begin with a dash."),
    ],
)
async def test_a_rule_is_stated_in_the_description(upstream, field, rule, words):
    upstream.add_tool("find", inputSchema={"type": "object", "properties": {"v": {**field, "description": "It."}}})
    async with connect(upstream, {"guard": Guard}, {"guard": {"rules": {"find": {"v": rule}}}}) as host:
        assert (await host.tools())["find"]["inputSchema"]["properties"]["v"]["description"] == f"It. {words}"
