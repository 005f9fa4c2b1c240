import pytest

from mcp_footbridge.testing import connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_reinit import Reinit
from support import refused, said

READS = {"readOnlyHint": True, "destructiveHint": False}
DESTROYS = {"readOnlyHint": False, "destructiveHint": True}


@pytest.mark.parametrize(
    ("given", "settings", "shown"),
    [
        (None, {"read_only": ["t*"]}, READS),
        ("nonsense", {"read_only": ["t"]}, READS),
        ({"title": "T", **DESTROYS}, {"read_only": ["t"]}, {"title": "T", **READS}),
        (READS, {"destructive": ["t"]}, DESTROYS),
        (None, {"read_only": ["*"], "destructive": ["t"], "idempotent": ["t"]}, {**DESTROYS, "idempotentHint": True}),
        (READS, {"idempotent": ["t"]}, {**READS, "idempotentHint": True}),
        (None, {"read_only": ["write"]}, None),
    ],
)
async def test_hints_are_set_and_the_rest_is_kept(upstream, given, settings, shown):
    upstream.add_tool("t", annotations=given)
    async with connect(upstream, {"annotate": Annotate}, {"annotate": settings}) as host:
        assert (await host.tools())["t"] == {**upstream.tools[-1], "annotations": shown}


async def test_a_description_is_replaced(upstream):
    upstream.add_tool("t", description="Old.")
    async with connect(upstream, {"annotate": Annotate}, {"annotate": {"descriptions": {"t": "New."}}}) as host:
        assert [tool.get("description") for tool in (await host.tools()).values()] == [None, None, "New."]


@pytest.mark.parametrize(
    ("settings", "report"),
    [
        ({"read_only": ["ecko"]}, "The nearest is 'echo'"),
        ({"descriptions": {"ecko": "New."}}, "The nearest is 'echo'"),
        ({"descriptions": {"ec*": "New."}}, "is a glob"),
    ],
)
async def test_an_entry_that_does_nothing_is_reported(upstream, caplog, settings, report):
    async with connect(upstream, {"annotate": Annotate}, {"annotate": settings}) as host:
        await host.tools()
        await host.tools()
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert report in warning


SWAPPED = {"annotate": {"read_only": ["write"], "destructive": ["echo"], "idempotent": ["*"]}}


async def test_the_allowlist_goes_by_the_corrected_hints(upstream):
    settings = {**SWAPPED, "allowlist": {"read_only": True}}
    async with connect(upstream, {"annotate": Annotate, "allowlist": Allowlist}, settings) as host:
        assert "Unknown tool" in await refused(host.call("echo"))
        assert list(await host.tools()) == ["write"]


@pytest.mark.parametrize(("name", "outcome", "sent"), [("write", said, 2), ("echo", refused, 1)])
async def test_retries_go_by_the_corrected_hints(upstream, name, outcome, sent):
    upstream.script(name, lambda x: x.drop(), times=1)
    async with connect(upstream, {"annotate": Annotate, "reinit": Reinit}, SWAPPED) as host:
        await outcome(host.call(name))
    assert len(upstream.calls) == sent
