"""Bodies that come as text, forms with files and encodings, and schemas with a discriminator."""

import email
import json
from urllib.parse import parse_qsl

import pytest
from test_openapi import OBJECT, STRING, one, param, posting, refusal, rest, sent
from test_openapi_documents import body_schema, ref

from mcp_footbridge import Schema
from mcp_footbridge_guard import Guard
from support import refused, said

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
BINARY, FILE = {**STRING, "format": "binary"}, {"filename": "a.png", "text": "hello"}
UNTYPED = {"properties": {"a": {}}}


def parts(request):
    form = email.message_from_bytes(f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body)
    return form.get_payload()


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (OBJECT, '\ufeff {"a": 1}\r\n', {"a": 1}),
        ({"type": "array"}, "[1]", [1]),
        ({"oneOf": [OBJECT], "nullable": True}, "{}", {}),
        (UNTYPED, '{"a": 1}', {"a": 1}),
        ({"type": ["object", "string"]}, "{}", "{}"),
        ({}, "words", "words"),
    ],
)
async def test_json_text_is_read_as_the_schema_wants(schema, text, value):
    assert json.loads((await sent(posting(schema), body=text)).body) == value


@pytest.mark.parametrize(
    ("schema", "text"),
    [(OBJECT, "{'a': 1}"), (OBJECT, "[1]"), (OBJECT, '{"a": Infinity}'), (UNTYPED, "a"), ({}, '{"a": 1}')],
)
async def test_any_other_text_is_not_sent_in_place_of_an_object(schema, text):
    assert "must be an object" in await refusal(posting(schema), body=text)


async def test_a_form_and_a_parameter_may_come_as_text_too():
    assert (await sent(posting(OBJECT, FORM), body='{"a": 1}')).body == b"a=1"
    document = one(param("ids", schema={"type": "array"}), param("q", schema=STRING))
    assert (await sent(document, ids="[1, 2]", q="[1]")).path.endswith("?ids=1&ids=2&q=%5B1%5D")


@pytest.mark.parametrize("schema", [OBJECT, UNTYPED, {}])
@pytest.mark.parametrize("member", ["a", "undeclared"])
async def test_text_does_not_get_past_a_rule(schema, member):
    guard = {"guard": {"rules": {"api__*": {f"body.{member}": {"enum": [False]}}}}}
    async with rest(posting(schema), plugins={"guard": Guard}, written=guard) as (host, api):
        await refused(host.call("api__op", body=json.dumps({member: True})))
        assert not api.exchanges


LIST = {"type": "array", "items": OBJECT}
NESTED = {
    **OBJECT,
    "properties": {
        "rows": {"anyOf": [LIST, {"type": "null"}]},
        "map": {**OBJECT, "additionalProperties": OBJECT},
        "text": STRING,
        "any": {},
        "either": {"anyOf": [{**OBJECT, "properties": {"b": OBJECT}}, OBJECT]},
    },
}


async def test_nested_text_is_read_only_where_no_string_is_allowed():
    kept = {"text": "{}", "any": "{}", "either": {"b": "{}"}, "undeclared": "{}"}
    request = await sent(posting(NESTED), body={"rows": '["{}"]', "map": {"k": '{"a": 1}'}, **kept})
    assert request.message == {"rows": [{}], "map": {"k": {"a": 1}}, **kept}
    form = posting({"properties": {"scan": BINARY}}, MULTIPART)
    assert parts(await sent(form, body={"scan": json.dumps(FILE)}))[0].get_filename() == "a.png"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("rows", {"rows": '[{"a": true}]'}),
        ("rows", {"rows": ['{"a": true}']}),
        ("map.k", {"map": {"k": '{"a": true}'}}),
    ],
)
async def test_nested_text_does_not_get_past_a_rule(path, body):
    guard = {"guard": {"rules": {"api__*": {f"body.{path}.a": {"enum": [False]}}}}}
    async with rest(posting(NESTED), plugins={"guard": Guard}, written=guard) as (host, api):
        await refused(host.call("api__op", body=body))
        assert not api.exchanges


@pytest.mark.parametrize(("version", "part"), [("3.0.1", (JSON, '{"a":1}')), ("3.1.0", (None, "1"))])
async def test_a_style_overrides_a_parts_type_from_version_3_1(version, part):
    encoding = {"meta": {"style": "form", "contentType": JSON}}
    request = await sent(posting(OBJECT, MULTIPART, {"openapi": version}, encoding=encoding), body={"meta": {"a": 1}})
    assert [(one["content-type"], one.get_payload()) for one in parts(request)] == [part]


@pytest.mark.parametrize("field", [BINARY, {"contentMediaType": "image/png"}, {"type": "array", "items": ref("File")}])
@pytest.mark.parametrize("alike", [True, False])
async def test_a_call_is_multipart_if_it_has_a_file(field, alike):
    form = {**OBJECT, "properties": {"scan": field, "url": {}}}
    content = {JSON: {"schema": form if alike else {"required": ["url"]}}, MULTIPART: {"schema": form}}
    document = one(verb="post", requestBody={"content": content}, root={"components": {"schemas": {"File": BINARY}}})
    async with rest(document, plugins={"guard": Guard}) as (host, api):
        await said(host.call("api__op", body={"scan": [FILE] if "items" in field else FILE}))
        await said(host.call("api__op", body={"url": None}))
    assert [part.get_filename() for part in parts(api.exchanges[0])] == ["a.png"]
    assert api.exchanges[1].message == {"url": None}


async def test_encoding_gives_each_part_its_type_and_headers():
    encoding = {
        "photo": {"contentType": "image/jpeg, image/*", "headers": {"X-Kind": {"schema": {"default": "front"}}}},
        "scan": {"contentType": "application/pdf"},
        "meta": {"contentType": "application/vnd.a+json"},
        "name": {"contentType": JSON},
        "xml": {"contentType": "application/xml"},
        "tags": {"explode": False, "contentType": JSON},
    }
    document = posting({"properties": {"photo": {}, "scan": BINARY}}, MULTIPART, encoding=encoding)
    body = {"photo": FILE, "scan": FILE, "meta": {"a": 1}, "name": "x", "xml": "<a/>", "tags": [1, 2], "rows": [{}, {}]}
    async with rest(document) as (host, api):
        schema = (await host.tools())["api__op"]["inputSchema"]["properties"]["body"]
        assert schema["properties"]["photo"]["required"] == ["filename"]
        await said(host.call("api__op", body=body))
    found = parts(api.exchanges[0])
    assert found[0]["X-Kind"] == "front"
    assert [(part["content-type"], part.get_payload()) for part in found] == [
        ("image/png", "hello"),
        ("application/pdf", "hello"),
        ("application/vnd.a+json", '{"a":1}'),
        (JSON, '"x"'),
        ("application/xml", "<a/>"),
        (None, "1,2"),
        *[(JSON, "{}")] * 2,
    ]


async def test_encoding_applies_to_a_urlencoded_form():
    request = await sent(posting(OBJECT, FORM, encoding={"id": {"contentType": JSON}}), body={"id": "a"})
    assert parse_qsl(request.body.decode()) == [("id", '"a"')]


def family(discriminator, **base):
    def heir(parent, field):
        return {"allOf": [ref(parent), {"properties": {field: STRING}, "required": [field]}]}

    pet = {**OBJECT, "properties": {"kind": STRING}, "discriminator": discriminator, **base}
    return {"Pet": pet, "Cat": heir("Pet", "purr"), "Dog": heir("Pet", "bark"), "Puppy": heir("Dog", "age")}


MAPPED = {"propertyName": "kind", "mapping": {"cat": "Cat", "tom": ref("Cat")["$ref"]}}


@pytest.mark.parametrize(
    ("schemas", "values"),
    [
        (family("kind", additionalProperties=False), [["Cat"], ["Dog"], ["Puppy"], ["Pet"]]),
        (family(MAPPED), [["cat", "tom"], ["Dog"], ["Puppy"]]),
        (family(MAPPED, oneOf=[ref("Cat"), ref("Dog")]), [["cat", "tom"], ["Dog"]]),
    ],
)
async def test_a_discriminator_shows_its_values_and_subtypes(schemas, values):
    both = (await body_schema({"properties": {"pet": ref("Pet"), "cat": ref("Cat")}}, **schemas))["properties"]
    assert [branch["properties"]["kind"]["enum"] for branch in both["pet"]["anyOf"]] == values
    assert not Schema(both["pet"]).problems({"kind": "Dog", "bark": "a"})
    assert Schema(both["pet"]).problems({"kind": "Dog", "purr": "a"})
    assert both["cat"]["properties"] == {"kind": {**STRING, "examples": values[0][:1]}, "purr": STRING}
    assert "anyOf" not in both["cat"]


@pytest.mark.parametrize(
    ("kind", "discriminator", "value"),
    [
        ({"enum": ["feline"]}, "kind", "feline"),
        ({"type": "integer"}, {"propertyName": "kind", "mapping": {"1": "Cat"}}, 1),
        (STRING, {**MAPPED, "defaultMapping": "Cat"}, "lynx"),
    ],
)
async def test_a_discriminator_forbids_nothing_that_the_document_allows(kind, discriminator, value):
    schema = await body_schema(ref("Pet"), **family(discriminator, properties={"kind": kind}))
    assert not Schema(schema).problems({"kind": value, "purr": "a"})


async def test_a_discriminator_may_stand_in_a_part_of_the_base():
    schemas = family("kind")
    schemas["Pet"] = {"allOf": [{"properties": {"id": STRING}}, schemas["Pet"]]}
    both = (await body_schema({"properties": {"pet": ref("Pet"), "cat": ref("Cat")}}, **schemas))["properties"]
    assert [one["properties"]["kind"]["enum"][0] for one in both["pet"]["anyOf"]] == ["Cat", "Dog", "Puppy", "Pet"]
    assert list(both["cat"]["properties"]) == ["id", "kind", "purr"] and "anyOf" not in both["cat"]


async def test_a_large_family_leaves_the_base_its_fields():
    fields = {f"field{at}": {"description": "x" * 200} for at in range(20)}
    heirs = {f"Heir{at}": {"allOf": [ref("Pet")], "properties": fields} for at in range(60)}
    schema = await body_schema(ref("Pet"), **family("kind"), **heirs)
    assert "Heir59" in schema["properties"]["kind"]["enum"]


@pytest.mark.parametrize("field", [BINARY, {"anyOf": [{"type": "array", "items": BINARY}, {"type": "null"}]}])
@pytest.mark.parametrize("file", [{**FILE, "mimeType": "image/png"}, {"filename": "a", "content": "x"}, {"text": "x"}])
async def test_a_file_in_another_form_is_not_uploaded_as_json(field, file):
    document = posting({"properties": {"scan": field, "meta": OBJECT}}, MULTIPART)
    assert "A file in body.scan" in await refusal(document, body={"scan": file if field is BINARY else [FILE, file]})
    assert json.loads(parts(await sent(document, body={"meta": file}))[0].get_payload()) == file


@pytest.mark.parametrize("step", [1, -1])
async def test_a_list_of_files_may_be_defined_in_two_places(step):
    definitions = [{"properties": {"f": {"type": "array"}}}, {"properties": {"f": {"description": "The scans."}}}]
    encoding = {"f": {"contentType": "image/png"}}
    document = posting({"allOf": definitions[::step]}, MULTIPART, {"openapi": "3.1.0"}, encoding=encoding)
    async with rest(document) as (host, api):
        await said(host.call("api__op", body={"f": [FILE, FILE]}))
        schema = (await host.tools())["api__op"]["inputSchema"]
    assert schema["properties"]["body"]["properties"]["f"]["type"] == "array"
    assert [part.get_filename() for part in parts(api.exchanges[-1])] == ["a.png", "a.png"]


async def test_files_in_a_list_of_lists_make_the_form_a_choice():
    nested = {"properties": {"scans": {"type": "array", "items": {"type": "array", "items": BINARY}}}}
    content = {JSON: {"schema": UNTYPED}, MULTIPART: {"schema": nested}}
    async with rest(one(verb="post", requestBody={"content": content})) as (host, _):
        assert "scans" in json.dumps((await host.tools())["api__op"]["inputSchema"])
