import json
import sys

import pytest

from mcp_footbridge import Schema, SettingsError
from mcp_footbridge.testing import FakeUpstream, connect, spawn
from mcp_footbridge_facade import Facade
from mcp_footbridge_guard import Guard
from support import LEGACY, MODERN, posix_only, refused, said

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def holding(**fields):
    return {"type": "object", "properties": fields}


def list_of(item):
    return {"type": "array", "items": item}


@pytest.fixture
def bridge(upstream):
    """A guard with `rules` for one tool, `t`, that has this schema."""

    def start(schema, rules, glob="t"):
        upstream.add_tool("t", inputSchema=schema)
        return connect(upstream, {"guard": Guard}, {"guard": {"rules": {glob: rules}}})

    return start


async def listed(host):
    return (await host.tools())["t"]["inputSchema"]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


# The rule, what the refusal says, values that pass, and values that do not.
RULES = {
    "within": (
        {"within": ["/srv/app", "/data/"]},
        "within /srv/app or /data/",
        ["/srv/app", "/srv/app/a..b", "/srv/app/..a", "/srv/app/a/../b", "/data/100% ü.md", "/srv/app/[...slug]"],
        [
            *("/etc/passwd", "/srv", "/srv/app2/x", "/SRV/APP/x", "/srv/app/..", "/srv/app/a/../../b"),
            *("", "x", "../x", "srv/app/x", "~/x", "file:///srv/app/x", "/srv/app/x\0", "/srv/app/x\n/etc", 7, {}),
            *("/srv/app/..\\x", "/srv/app/%2e%2e/x", "/srv/app/%252e%252e/x", "/srv/app/．．/x"),
            *("/srv/app/.. /x", '/srv/app/.."', "/srv/app/..\u00a0", "/srv/app/..;/x", "/srv/app/..?x"),
        ],
    ),
    "within, on Windows": (
        {"within": ["C:\\app"]},
        "within C:\\app",
        ["C:\\app\\x", "c:/APP/x"],
        ["C:\\app\\..\\x", "C:\\app2", "D:\\app\\x", "C:app\\x", "\\app\\x", "\\\\host\\app", "C:\\app\\.. \\x"],
    ),
    "within, relative": (
        {"within": ["."]},
        "a path within .",
        ["a", "a/../b", "[draft] a"],
        ["..", "a/../../b", "..\\a", "/etc", " /etc", "'/etc'", "\\etc", "~/a", "$HOME/a", "C:\\a"],
    ),
    "no_flags": ({"no_flags": True}, "flag", ["v1-rc", "", "a -b", 3], ["-x", "--output=x", " -x", "\n-x", -1, {}]),
    "pattern": ({"pattern": r"^\d+$"}, "v: the value ", ["12"], ["12\n", "a12", "١٢", "", 12, {}]),
    "enum": ({"enum": ["a", 1]}, '["a",1]', ["a", 1], ["A", "a ", "1", True, {}]),
    "range": ({"minimum": 0, "maximum": 20}, "v: ", [0, 20, 0.5], [-1, 20.5, 10**30, "5", True, {}]),
    "hosts": (
        {"hosts": ["Docs.example.com", "*.example.org", "api.test:8443"]},
        "docs.example.com or *.example.org",
        ["HTTPS://DOCS.example.COM", "http://a.b.example.org:81/x?y=@z#f", "https://api.test:8443/"],
        [
            *("https://docs.example.com@evil.test", "https://docs.example.com:1@evil.test", "docs.example.com"),
            *("https://docs.example.com.evil.test", "https://docs.example.com\\@evil.test", "https://docsxexample.com"),
            *("https://evil.test/docs.example.com", "https://evil.test#.example.org", "https://evilexample.org"),
            *("https://example.org", "ftp://docs.example.com", "https://docs.example.com\n", "https://api.test", 7),
        ],
    ),
}


@pytest.mark.parametrize(("rule", "remedy", "good", "bad"), RULES.values(), ids=RULES)
async def test_only_what_keeps_the_rule_is_sent(upstream, bridge, rule, remedy, good, bad):
    async with bridge(holding(v={}), {"v": rule}) as host:
        for value in bad:
            assert remedy in await refused(host.call("t", v=value)), value
            await refused(host.call("t", v=[good[0], value]))
        for value in good:
            await said(host.call("t", v=value))
    assert upstream.calls == [("t", {"v": value}) for value in good]


@pytest.mark.parametrize("name", [name for name in RULES if "within" not in name])
async def test_the_listed_schema_judges_as_the_rule_does(bridge, name):
    rule, _, good, bad = RULES[name]
    kind, field = (int, INTEGER) if name == "range" else (str, STRING)
    async with bridge(holding(v=field), {"v": rule}) as host:
        schema = Schema(await listed(host))
    values = [value for value in good + bad if type(value) is kind]
    assert [value for value in values if not schema.problems({"v": value})] == [v for v in good if type(v) is kind]


@pytest.mark.parametrize(("rule", "value"), [({"no_flags": True}, '["a", "-x"]'), ({"within": ["."]}, ' ["/etc"]')])
async def test_a_list_cannot_hide_in_a_string(bridge, rule, value):
    async with bridge(holding(v={}), {"v": rule}) as host:
        assert "as a list" in await refused(host.call("t", v=value))


async def test_of_two_keys_the_refusal_names_the_one_that_was_broken(bridge):
    async with bridge(holding(v=STRING), {"v": {"hosts": ["a.test"], "pattern": "/docs/"}}) as host:
        assert "/docs/" in await refused(host.call("t", v="https://a.test/admin"))


DEFS = {"$defs": {"S": STRING, "O": holding(v={"$ref": "#/$defs/S"}, next={"$ref": "#/$defs/O"})}}
# A schema, the argument's name, and the arguments that put a value there.
SHAPES = {
    "nested": (holding(o=holding(v=STRING)), "o.v", lambda v: {"o": {"v": v}}),
    "a dot in the name": (holding(**{"o.v": STRING}), "o.v", lambda v: {"o.v": v}),
    "list": (holding(v=list_of(STRING)), "v", lambda v: {"v": ["a", v]}),
    "list without items": (holding(v={"type": "array"}), "v", lambda v: {"v": [v]}),
    "list of objects": (holding(o=list_of(holding(v=STRING))), "o.v", lambda v: {"o": [{"v": "a"}, {"v": v}]}),
    "one, or a list": (holding(v={"type": ["string", "array"]}), "v", lambda v: {"v": v}),
    "a list, or one": (holding(v={"type": ["string", "array"]}), "v", lambda v: {"v": [v]}),
    "optional": (holding(v={"anyOf": [STRING, {"type": "null"}]}), "v", lambda v: {"v": v}),
    "anything": (holding(v=True), "v", lambda v: {"v": v}),
    "branch": ({"oneOf": [holding(v=STRING)]}, "v", lambda v: {"v": v}),
    "$ref": (holding(o={"$ref": "#/$defs/O"}) | DEFS, "o.v", lambda v: {"o": {"v": v}}),
    "recursive $ref": (holding(o={"$ref": "#/$defs/O"}) | DEFS, "o.next.v", lambda v: {"o": {"next": {"v": v}}}),
    "$ref and more": (holding(o={"$ref": "#/$defs/O", **holding(w={})}) | DEFS, "o.v", lambda v: {"o": {"v": v}}),
}


@pytest.mark.parametrize(("schema", "name", "put"), SHAPES.values(), ids=SHAPES)
async def test_a_rule_finds_its_argument_in_the_call_and_in_the_schema(upstream, bridge, schema, name, put):
    async with bridge(schema, {name: {"enum": ["a", "b"]}}) as host:
        assert f"{name}: " in await refused(host.call("t", **put("c")))
        await said(host.call("t", **put("b")))
        shown = Schema(await listed(host))
    assert shown.problems(put("c")) and not shown.problems(put("b"))
    assert upstream.calls == [("t", put("b"))]


@pytest.mark.parametrize("rule", [{"enum": ["a"]}, {"fixed": "a"}])
@pytest.mark.parametrize("first", [STRING, {"$ref": "#/$defs/S"}])
async def test_a_field_that_shares_a_type_does_not_share_the_rule(bridge, rule, first):
    async with bridge(holding(v=first, w={"$ref": "#/properties/v"}) | DEFS, {"v": rule}) as host:
        await said(host.call("t", w="other"))
        assert "string" in await refused(host.call("t", w=7))


async def test_a_rule_never_loosens_the_schema(bridge):
    schema = holding(n={"minimum": 5, "maximum": 50}, e={"enum": ["a", "b"]}, p={"pattern": "^a"})
    rules = {"n": {"minimum": 1, "maximum": 20}, "e": {"enum": ["b", "c"]}, "p": {"pattern": "z$"}}
    async with bridge(schema, rules) as host:
        assert (await listed(host))["properties"] == {
            "n": {"minimum": 5, "maximum": 20, "description": "Must be from 5 to 20."},
            "e": {"enum": ["b"], "description": 'Must be "b".'},
            "p": {
                "pattern": "^a",
                "allOf": [{"pattern": "z$"}],
                "description": "Must match the regular expression `z$`.",
            },
        }


async def test_a_default_that_breaks_the_rule_cannot_be_had(upstream, bridge):
    options = holding(n={"type": ["integer", "null"], "default": 99}) | {"type": ["object", "null"]}
    async with bridge(holding(o=options), {"o": {"n": {"maximum": 20}}}) as host:  # as TOML reads o.n
        for arguments in ({}, {"o": None}, {"o": {}}, {"o": {"n": None}}):
            assert "required" in await refused(host.call("t", **arguments))
        assert "99" not in json.dumps(await listed(host))
        await said(host.call("t", o={"n": 20}))


@pytest.mark.parametrize(
    "arguments", [{"O": {"v": "-x"}}, {"o": {"V": "-x"}}, {"o": {"v ": "-x"}}, {"o": '{"v":"-x"}'}]
)
async def test_an_argument_cannot_pass_in_disguise(upstream, bridge, arguments):
    async with bridge(holding(o={"properties": {"v": STRING}}), {"o.v": {"no_flags": True}}) as host:
        assert "Nothing was sent" in await refused(host.call("t", **arguments))
    assert not upstream.calls


TENANT = holding(tenant=STRING) | {"required": ["tenant"], "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "name", "given", "sent"),
    [
        (TENANT, "tenant", {}, {"tenant": "acme"}),
        (TENANT, "tenant", {"tenant": "acme"}, {"tenant": "acme"}),
        (TENANT, "tenant", {"tenant": None}, {"tenant": "acme"}),
        ({"allOf": [holding(tenant=STRING), {"required": ["tenant"]}]}, "tenant", {}, {"tenant": "acme"}),
        (holding(o=TENANT), "o.tenant", {}, {"o": {"tenant": "acme"}}),
        (holding(o=list_of(TENANT)), "o.tenant", {"o": [{}, {}]}, {"o": [{"tenant": "acme"}] * 2}),
        (holding(o=list_of(TENANT)), "o.tenant", {}, {}),
        (holding(o={"$ref": "#/$defs/T"}) | {"$defs": {"T": TENANT}}, "o.tenant", {}, {"o": {"tenant": "acme"}}),
    ],
)
async def test_a_fixed_argument_is_hidden_and_supplied(upstream, bridge, schema, name, given, sent):
    async with bridge(schema, {name: {"fixed": "acme"}}) as host:
        assert "tenant" not in json.dumps(await listed(host))
        await said(host.call("t", **given))
    assert upstream.calls == [("t", sent)]


async def test_a_fixed_argument_cannot_be_replaced_and_the_tools_own_rule_wins(upstream):
    upstream.add_tool("t", inputSchema=holding(tenant={"default": "x"}))
    rules = {"t": {"tenant": {"fixed": "own"}}, "*": {"tenant": {"fixed": "acme"}}, "?": {"tenant": {"enum": ["own"]}}}
    async with connect(upstream, {"guard": Guard}, {"guard": {"rules": rules}}) as host:
        for name in ("t", "echo"):
            assert "leave it out" in await refused(host.call(name, tenant="rival"))
            await said(host.call(name, tenant=None))
    assert upstream.calls == [("t", {"tenant": "own"}), ("echo", {})]


async def test_a_glob_leaves_alone_the_tools_that_mean_something_else(upstream, bridge, caplog):
    upstream.add_tool("other", inputSchema=holding(o=list_of(STRING), O=STRING))
    async with bridge(holding(o=holding(n=INTEGER)), {"o.n": {"maximum": 1}}, "*") as host:
        await said(host.call("other", o=["a"], O="b"))
        await refused(host.call("t", o={"n": 2}))
        assert (await host.tools())["other"] == upstream.tools[2]
    assert not warnings(caplog)


@pytest.mark.parametrize(
    ("glob", "report", "outcome"),
    [("t", "t is refused", refused), ("t*", "binds nothing", said), ("tt", "matches no tool", said)],
)
async def test_a_rule_that_binds_nothing_is_reported(bridge, caplog, glob, report, outcome):
    async with bridge(holding(path=STRING), {"pth": {"no_flags": True}}, glob) as host:
        await outcome(host.call("t", path="-x"))
        await host.tools()
    (warning,) = warnings(caplog)
    assert report in warning


async def test_the_schema_binds_without_any_rule_and_follows_the_upstream(upstream):
    upstream.add_tool("t", inputSchema=holding(n={"type": "integer", "maximum": 5}))
    async with connect(upstream, {"guard": Guard}) as host:
        assert "n: the value is greater than the maximum of 5" in await refused(host.call("t", n=6))
        assert "Unknown tool" in await refused(host.call("T", n=6))
        upstream.tools[-1]["inputSchema"] = holding(n=INTEGER)
        await host.tools()
        await said(host.call("t", n=6))


async def test_a_sloppy_keyword_is_skipped_and_the_rest_still_binds(bridge):
    schema = holding(v={"type": "string", "pattern": r"^[\w-.]+\Z", "required": True}) | {"required": None}
    async with bridge(schema, {"v": {"no_flags": True}}) as host:
        await said(host.call("t", v="a"))
        assert "string" in await refused(host.call("t", v=1))
        await refused(host.call("t", v="-a"))


async def test_a_reference_is_never_fetched(upstream, bridge, caplog):
    async with FakeUpstream() as other, bridge(holding(v={"$ref": other.url}), {"v": {"no_flags": True}}) as host:
        assert "cannot be checked" in await refused(host.call("t", v="a"))
        await said(host.call("echo"))
    assert not other.exchanges and "t is refused" in warnings(caplog)[0]


async def test_the_steps_of_an_action_are_guarded(upstream):
    upstream.add_tool("t", inputSchema=holding(v=STRING))
    step = {"id": "one", "tool": "t", "arguments": {"v": "{{ input.v }}"}}
    action = {"description": "Do it.", "input": holding(v=STRING), "steps": [step], "output": "Done."}
    settings = {"facade": {"actions": {"act": action}}, "guard": {"rules": {"t": {"v": {"no_flags": True}}}}}
    async with connect(upstream, {"facade": Facade, "guard": Guard}, settings) as host:
        await refused(host.call("act", v="-x"))
        await said(host.call("act", v="x"))
    assert upstream.calls == [("t", {"v": "x"})]


@pytest.mark.parametrize(
    "rule",
    [
        *({}, {"no_flags": False}, {"whithin": ["/a"]}, {"within": []}, {"within": [" "]}, {"pattern": "("}),
        *({"hosts": ["https://a.test"]}, {"hosts": ["*"]}, {"hosts": None}, {"minimum": 2, "maximum": 1}),
        *({"fixed": 1, "minimum": 0}, {"within": ["/a"], "hosts": ["a.test"]}),
    ],
)
async def test_a_bad_rule_stops_the_start(bridge, rule):
    with pytest.raises(SettingsError, match=r"at t\.v"):
        async with bridge(holding(v=STRING), {"v": rule}):
            pass


LOCAL_SERVER = """
import json, sys
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "files"}},
    "tools/list": {"tools": [{"name": "read", "inputSchema": {"properties": {"path": {}}}}]},
    "tools/call": {"content": []},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results.get(message["method"], {})}))
"""


@posix_only
async def test_for_a_local_server_links_are_followed(tmp_path):
    app = tmp_path / "app"
    app.mkdir()
    (tmp_path / "private").mkdir()
    for name, target in {"out": "../private", "dangling": "../new", "in": ".", "loop": "loop"}.items():
        (app / name).symlink_to(target)
    config = tmp_path / "bridge.toml"
    config.write_text('[guard.rules.read]\npath = { within = ["app"] }')
    async with spawn("--config", str(config), "--", sys.executable, "-uc", LOCAL_SERVER) as host:
        await host.handshake()
        for path in ("out", "out ", "out/key", "out/../x", "dangling", "in/../x", "loop/../out/key", "no/../out"):
            assert str(app) in await refused(host.call("read", path=f"{app}/{path}")), path
        await refused(host.call("read", path="app/x"))
        await said(host.call("read", path=f"{app}/in/new/file"))


@pytest.fixture(params=[LEGACY, MODERN])
async def asking(upstream, request):
    settings = {"confirm": ["wr*"], "rules": {"*": {"text": {"no_flags": True}}}}
    async with connect(upstream, {"guard": Guard}, {"guard": settings}, protocol=request.param) as host:
        yield host


async def test_the_person_sees_the_arguments_and_is_asked_once(upstream, asking):
    await said(asking.call("echo"))
    await refused(asking.call("write", text="-x"))
    await said(asking.call("write", long="x" * 5000, text="gpj\u202e.exe\x9b"))
    (question,) = [request["params"] for request in asking.requests]
    ((name, field),) = question["requestedSchema"]["properties"].items()
    assert question["requestedSchema"]["required"] == [name] and field["type"] == "boolean" and "default" not in field
    assert all(part in question["message"] for part in ("write", "3,000 more characters", "gpj\\u202e.exe\\x9b"))
    assert [name for name, _ in upstream.calls] == ["echo", "write"]


@pytest.mark.parametrize("answer", [{"action": "decline"}, {"action": "cancel"}, {}])
async def test_without_a_yes_nothing_is_sent(upstream, asking, answer):
    asking.answers["elicitation/create"] = answer
    assert "did not allow" in await refused(asking.call("write"))
    assert not upstream.calls


@pytest.mark.parametrize(
    ("answer", "was_asked"),
    [
        ({"action": "decline"}, True),
        ({"action": "accept", "content": {"confirmed": False}}, True),
        ({"action": "cancel", "content": {"confirmed": True}}, False),
        ({"action": "accept"}, False),
        *(({"action": "accept", "content": {"confirmed": value}}, False) for value in ("true", 1, None)),
    ],
)
async def test_a_no_is_told_from_no_answer(upstream, asking, answer, was_asked):
    asking.attended, asking.answers["elicitation/create"] = False, answer
    assert ("Nobody could be asked" not in await refused(asking.call("write"))) == was_asked
    assert not upstream.calls


@pytest.mark.parametrize("capabilities", [{}, {"elicitation": {"url": {}}}])
async def test_a_host_that_cannot_ask_is_refused(upstream, asking, capabilities):
    asking.capabilities = capabilities
    await asking.handshake()
    assert "cannot ask" in await refused(asking.call("write"))
    assert not upstream.calls and not asking.requests
