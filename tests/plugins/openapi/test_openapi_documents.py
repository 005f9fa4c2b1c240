"""From a document, however imperfect, to a catalogue."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_openapi import OBJECT, PLUGINS, STRING, listed, one, origin, param, posting, rest

from mcp_footbridge import Schema, SettingsError
from mcp_footbridge.testing import FakeUpstream, RpcError, connect, spawn
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_openapi.document.parser import Document
from mcp_footbridge_openapi.schemas.converter import convert
from support import TOKEN, refused


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


async def catalogue(document):
    async with rest(document) as (host, _):
        return {name.removeprefix("api__"): tool for name, tool in (await listed(host)).items()}


async def body_schema(schema, **schemas):
    tool = (await catalogue(posting(schema, root={"components": {"schemas": schemas}})))["op"]
    Schema(tool["inputSchema"])
    return tool["inputSchema"]["properties"]["body"]


def served(url, base, **table):
    return connect(None, PLUGINS, {"upstreams": {"api": {"openapi": url, "base_url": base, **table}}}, env={"K": TOKEN})


async def test_an_operation_is_described_and_annotated():
    item = {verb: {} for verb in ("head", "post", "delete", "trace")}
    item["get"] = {"summary": "List.", "description": "All of them.", "deprecated": True}
    tools = await catalogue({"paths": {"/a/{id}": item, "x-note": {"get": {}}}})
    assert {name: tool["annotations"] for name, tool in tools.items()} == {
        "get_a_id": {"readOnlyHint": True},
        "head_a_id": {"readOnlyHint": True},
        "post_a_id": {"readOnlyHint": False},
        "delete_a_id": {"readOnlyHint": False, "destructiveHint": True},
    }
    assert tools["get_a_id"]["description"] == "Deprecated. List.\n\nAll of them."
    assert tools["post_a_id"]["description"] == "POST /a/{id}"


async def test_names_are_safe_distinct_and_independent_of_order():
    ids = ["issues/list", "a_b", "a.b", "twin", "twin", "x" * 70 + "1", "x" * 70 + "2", "一覧", None, 7]
    paths = [(f"/{at}", {"get": {"operationId": id}}) for at, id in enumerate(ids)]
    tools = await catalogue({"paths": dict(paths)})
    assert tools == await catalogue({"paths": dict(reversed(paths))})
    assert len(tools) == len(ids) and all(re.fullmatch("[A-Za-z0-9_-]{1,56}", name) for name in tools)
    assert {"issues_list", "get_7", "get_8", "7"} < set(tools) and tools["a_b"]["description"] == "GET /1"


async def test_references_are_followed_everywhere():
    shared = [{"$ref": "#/c/a~1b~0%20c"}, param("n", description="Shared.")]
    operation = {"operationId": "op", "parameters": [{"$ref": "#/c/list/0"}], "requestBody": {"$ref": "#/c/body"}}
    components = {
        "item": {"parameters": shared, "put": operation},
        "a/b~ c": param("q", schema={"$ref": "#/c/text"}),
        "list": [param("n", required=True, schema={"type": "integer"})],
        "body": {"content": {"application/json": {"schema": {"$ref": "#/c/text", "description": "Own."}}}},
        "text": STRING,
    }
    assert (await catalogue({"paths": {"/": {"$ref": "#/c/item"}}, "c": components}))["op"]["inputSchema"] == {
        "type": "object",
        "properties": {"q": STRING, "n": {"type": "integer"}, "body": {**STRING, "description": "Own."}},
        "required": ["n"],
        "additionalProperties": False,
    }


async def test_flaws_stop_nothing_and_are_logged_briefly(caplog, upstream):
    paths = {
        f"/{at}": {
            "get": {
                "parameters": [
                    {"$ref": f"#/gone/{at}"},
                ]
            }
        }
        for at in range(50)
    }
    paths["/nameless"] = {"get": {"parameters": [None, {"in": "query"}]}}
    paths["/far"] = {"post": {"requestBody": {"$ref": f"{upstream.url}#/a"}}, "get": None}
    paths["/round"] = {"$ref": "#/paths/~1round"}
    paths["/odd"] = {"get": {"parameters": 3, "responses": [], "summary": {}, "requestBody": "x"}}
    async with rest({"paths": paths}) as (host, api):
        assert set(await listed(host)) == {"api__get_odd", "api__get_nameless"}
        for name in ("get_0", "get_far", "post_far"):
            assert "Unknown tool" in await refused(host.call(f"api__{name}"))
        assert not api.exchanges and not upstream.exchanges
    (warning,) = [message for message in caplog.messages if "flaws" in message]
    assert "for all 54" in warning and len(warning) < 500


@pytest.mark.parametrize(
    ("written", "converted"),
    [
        ({**STRING, "nullable": True, "enum": ["a"]}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"oneOf": [STRING], "x-nullable": True}, {"anyOf": [STRING, {"type": "null"}]}),
        (
            {"minimum": 1, "exclusiveMinimum": True, "maximum": 2, "exclusiveMaximum": False},
            {"exclusiveMinimum": 1, "maximum": 2},
        ),
        ({"type": "array", "items": [STRING]}, {"type": "array", "prefixItems": [STRING], "items": {}}),
        ({"type": "file"}, STRING),
        ({"type": "Int32", "minLength": "1", "description": None, "x-go": 1, "example": {"a": 1}, "not": {}}, {}),
        ({"properties": {"a": {"required": True}, "b": None}}, {"properties": {"a": {}, "b": {}}, "required": ["a"]}),
        ({**STRING, "enum": [1, True, "a", "a"]}, {**STRING, "enum": ["1", "true", "a"]}),
        ({"type": "integer", "enum": ["a"]}, {"enum": ["a"]}),
        ({"patternProperties": {"(": {}}, "additionalProperties": False}, {}),
        *(({"pattern": bad}, {}) for bad in ("(", "/^a$/", "(?i)a", r"\Aa\z", "a++", r"a\-b", "[[:alpha:]]")),
        *(({"pattern": good},) * 2 for good in (r"^[a\-z]\++\d{2}$", r"^(?!\\A)\p{L}")),
    ],
)
async def test_a_schema_becomes_2020_12(written, converted):
    assert await body_schema(written) == converted


async def test_all_of_is_flattened_and_what_is_read_only_is_not_required():
    base = {"properties": {"id": {"readOnly": True}, "a": STRING}, "additionalProperties": False}
    heir = {"properties": {"a": {"maxLength": 1}, "b": STRING}, "required": ["id", "b"]}
    assert await body_schema({"allOf": [ref("Base"), heir]}, Base=base) == {
        "properties": {"id": {"readOnly": True}, "a": {**STRING, "maxLength": 1}, "b": STRING},
        "additionalProperties": False,
        "required": ["b"],
    }


async def test_a_cycle_ends_with_its_type():
    node = {**OBJECT, "properties": {"next": ref("Node"), "loop": ref("Loop")}}
    schema = await body_schema(ref("Node"), Node=node, Loop=ref("Loop"))
    assert schema == {**OBJECT, "properties": {"next": OBJECT, "loop": {}}}


@pytest.mark.parametrize("width", [1, 10])
async def test_a_huge_schema_is_cut_evenly_and_still_accepts_deep_values(width):
    names = [f"p{at}" for at in range(width)]
    levels = {
        f"L{at}": {**OBJECT, "properties": dict.fromkeys(names, ref(f"L{at + 1}")), "additionalProperties": False}
        for at in range(300)
    }
    schema = await body_schema(ref("L0"), **levels)
    assert len(json.dumps(schema)) < 40_000 and list(schema["properties"][names[-1]]["properties"]) == names
    assert not Schema(schema).problems(json.loads('{"p0":' * 30 + "{}" + "}" * 30))


KEYWORDS = st.sampled_from(
    re.split(
        " ",
        "type enum const default example examples format pattern minimum exclusiveMinimum multipleOf maxLength items "
        "prefixItems properties patternProperties additionalProperties required allOf anyOf oneOf nullable readOnly "
        "description $ref",
    )
)
WORDS = st.sampled_from(["string", "array", "null", "file", "binary", "#/s", "#/s/items", "[", "\ud800", 10**400])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=6),
    max_leaves=30,
)


@given(st.dictionaries(KEYWORDS, JUNK, max_size=8), st.booleans())
def test_any_junk_becomes_a_schema_that_compiles(junk, uploads):
    document = Document(json.dumps({"paths": {}, "s": junk}).encode())
    schema = convert(document, {"body": document.root["s"]}, uploads=uploads)["body"]
    Schema(schema)
    assert json.loads(json.dumps(schema, allow_nan=False)) == schema


async def test_yaml_is_read_as_version_1_2():
    bomb = "".join(f"b{at + 1}: &b{at + 1} {{<<: [*b{at}, *b{at}], allOf: [*b{at}, *b{at}]}}\n" for at in range(60))
    document = f"""\ufeffopenapi: 3.1.0
b0: &b0 {{type: object}}
{bomb}
first: &query {{in: header}}
again: &query {{in: query, name: overridden}}
paths:
  /a:
    get:
      operationId: op
      parameters:
        - name: on
          <<: *query
          schema: {{enum: [no, 2024-01-01, 1_000, 1:30, 007, =, "1", 2, 1e3, true, ~]}}
        - {{<<: *query, name: 404, schema: {{type: [object, null], properties: {{200: {{}}}}, default: *b60}}}}
    post: {{requestBody: {{content: {{application/json: {{schema: *b60}}}}}}}}
"""
    tools = await catalogue(document.replace("\n", "\r\n").encode())
    assert tools["op"]["inputSchema"]["properties"] == {
        "on": {"enum": ["no", "2024-01-01", "1_000", "1:30", "007", "=", "1", 2, 1000.0, True, None]},
        "404": {"type": ["object", "null"], "properties": {"200": {}}},
    }
    assert list(tools["post_a"]["inputSchema"]["properties"]) == ["body"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no paths"),
        (b"<html>Sign in</html>", "no paths"),
        (b'{\n"paths": {', "neither JSON nor YAML .* line 3"),
        (b"paths: *gone", "no anchor"),
        (b"- " * 600, "nested"),
    ],
    ids=range(5),
)
async def test_what_is_no_document_is_named(data, words):
    with pytest.raises(RpcError, match=rf"\[upstreams.api\] openapi.* cannot be used: .*{words}"):
        async with rest(data):
            pass


@pytest.mark.parametrize(
    ("place", "words"),
    [("gone.json", "no file"), ("ftp://127.0.0.1/a", "not a valid URL"), ("http://127.0.0.1/?k=${K}", "no password")],
)
async def test_a_bad_place_stops_the_start(upstream, place, words):
    with pytest.raises(SettingsError, match=words):
        async with served(place, upstream.url):
            pass


async def test_a_file_is_relative_to_the_settings(tmp_path, upstream):
    (tmp_path / "api.json").write_text(json.dumps(one()), encoding="utf-8-sig")
    (tmp_path / "bridge.toml").write_text(f'[upstreams.api]\nopenapi = "api.json"\nbase_url = "{upstream.url}"\n')
    async with spawn("--config", str(tmp_path / "bridge.toml")) as host:
        await host.handshake()
        assert list(await listed(host)) == ["api__op"]


@pytest.mark.parametrize("own", [True, False])
async def test_a_document_is_fetched_once_it_is_up_with_credentials_for_its_own_origin_alone(upstream, own):
    upstream.script("GET", lambda exchange: exchange.respond(200, one()))
    upstream.script("GET", lambda exchange: exchange.respond(503), times=1)
    upstream.script("GET", lambda exchange: exchange.drop(), times=1)
    async with FakeUpstream() as other:
        base, secrets = origin(upstream if own else other) + "?k=${K}", {"headers": {"Authorization": "Bearer ${K}"}}
        async with served(upstream.url, base, secrets_env=secrets) as host:
            assert await listed(host) == await host.tools()
    assert [(TOKEN in x.path, "authorization" in x.headers) for x in upstream.exchanges] == [(own, own)] * 3


async def test_a_missing_document_is_not_asked_for_again(upstream):
    upstream.script("GET", lambda exchange: exchange.respond(404, b"Session not found"))
    with pytest.raises(RpcError, match=r"openapi.* cannot be fetched.*HTTP 404"):
        async with served(upstream.url, upstream.url):
            pass
    assert len(upstream.exchanges) == 1


@pytest.mark.parametrize("narrowed", [False, True])
async def test_a_bare_catalogue_is_warned_of_once(caplog, narrowed):
    more = {"plugins": {"allowlist": Allowlist}, "written": {"allowlist": {"allow": ["api__op"]}}} if narrowed else {}
    async with rest(one(), **more) as (host, _):
        assert await listed(host) == await host.tools()
    assert len(re.findall(r"1 in all, in \d+ bytes.*facade.*allowlist", caplog.text)) == (not narrowed)
