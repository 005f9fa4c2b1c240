import json

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge.testing import connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_audit import Audit
from mcp_footbridge_guard import Guard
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


FIELDS = {"q": {"type": "string"}, "debug": {"type": "boolean"}}
CHANGED = {"annotate": {"names": {"srch": "search"}, "hidden_arguments": {"srch": ["debug"]}}}
POLICIES = {"annotate": Annotate, "allowlist": Allowlist, "guard": Guard}


def add_search(upstream, **schema):
    upstream.add_tool("srch", lambda **_: "srch has debug", inputSchema={"type": "object", **schema})


async def test_the_old_name_and_a_hidden_argument_cannot_be_used(upstream):
    add_search(upstream, allOf=[{"$ref": "#/$defs/a"}], **{"$defs": {"a": {"properties": FIELDS}}})
    async with connect(upstream, {"annotate": Annotate}, CHANGED) as host:
        for name in ("srch", "SRCH", "Search"):
            assert "Unknown tool" in await refused(host.call(name, q="a"))
        for argument in ("debug", "DEBUG"):
            assert "has no argument" in await refused(host.call("search", **{argument: True}))
        assert not upstream.calls
        tools = await host.tools()
        assert list(tools) == ["echo", "write", "search"] and "debug" not in json.dumps(tools)
        assert await said(host.call("search", q="a")) == "srch has debug"


async def test_policies_and_the_audit_log_go_by_the_new_name(upstream, tmp_path):
    add_search(upstream, properties=FIELDS)
    log = tmp_path / "audit.jsonl"
    rules = {"search": {"q": {"enum": ["a"]}}}
    settings = {**CHANGED, "allowlist": {"allow": ["search"]}, "guard": {"rules": rules}, "audit": {"path": str(log)}}
    async with connect(upstream, {**POLICIES, "audit": Audit}, settings) as host:
        await refused(host.call("search", q="b"))
        await said(host.call("search", q="a"))
    assert len(upstream.calls) == 1
    assert {json.loads(line).get("tool") for line in log.read_text().splitlines()} - {None} == {"search"}


@pytest.mark.parametrize(
    ("settings", "report"),
    [
        ({"names": {"srch": "echo"}}, "already has a tool echo"),
        ({"hidden_arguments": {"srch": ["q"]}}, "srch requires 'q'"),
    ],
)
async def test_a_tool_that_cannot_be_changed_is_left_out(upstream, caplog, settings, report):
    add_search(upstream, properties=FIELDS, required=["q"])
    async with connect(upstream, {"annotate": Annotate}, {"annotate": settings}) as host:
        assert list(await host.tools()) == ["echo", "write"]
        await refused(host.call("srch"))
        assert await said(host.call("echo", text="own")) == "own"
    assert report in caplog.text


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"annotate": {"names": {"a": "c", "b": "c"}}}, "would both be named c"),
        ({"annotate": {"names": {"a": "b", "b": "a"}}}, "an old name"),
        ({"annotate": {"names": {"a": "two words"}}}, "1 to 64 letters"),
        ({**CHANGED, "allowlist": {"deny": ["sr*"]}}, r"'sr\*' of \[allowlist\] deny"),
        ({**CHANGED, "guard": {"confirm": ["srch"]}}, r"'srch' of \[guard\] confirm"),
        ({**CHANGED, "guard": {"rules": {"srch": {}, "sea*": {}}}}, r"'srch' of \[guard\] rules"),
    ],
)
async def test_a_name_that_collides_or_escapes_a_policy_stops_the_start(upstream, settings, error):
    with pytest.raises(SettingsError, match=error):
        async with connect(upstream, POLICIES, settings):
            pass


@pytest.mark.parametrize(
    ("name", "safe", "outcome", "sent"), [("echo", [], said, 2), ("write", ["new"], said, 2), ("write", [], refused, 1)]
)
async def test_retries_go_by_the_new_name(upstream, name, safe, outcome, sent):
    upstream.script(name, lambda x: x.drop(), times=1)
    settings = {"annotate": {"names": {name: "new"}}, "reinit": {"safe_tools": safe}}
    async with connect(upstream, {"annotate": Annotate, "reinit": Reinit}, settings) as host:
        await outcome(host.call("new"))
    assert len(upstream.calls) == sent
