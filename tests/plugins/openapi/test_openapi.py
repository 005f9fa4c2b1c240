"""From a call's arguments to an HTTP request. The other tests of the plugin share the helpers here."""

import asyncio
import contextlib
import email
import json
import tempfile
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_guard import Guard
from mcp_footbridge_openapi import OpenApi
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_secrets_env import SecretsEnv
from support import TOKEN, refused, said

PLUGINS = {"openapi": OpenApi, "reinit": Reinit, "secrets_env": SecretsEnv}
STRING, OBJECT = {"type": "string"}, {"type": "object"}


def param(name, place="query", **more):
    return {"name": name, "in": place, **more}


def one(*parameters, path="/things", verb="get", root=None, **more):
    """A document whose only tool is api__op."""
    operation = {"operationId": "op", "parameters": list(parameters), **more}
    return {**(root or {"openapi": "3.0.3"}), "paths": {path: {verb: operation}}}


def swagger(*parameters, **more):
    return one(*parameters, root={"swagger": "2.0"}, **more)


def posting(schema, media="application/json", root=None, **more):
    return one(verb="post", root=root, requestBody={"required": True, "content": {media: {"schema": schema, **more}}})


def origin(server):
    return server.url.removesuffix("/mcp")


@contextlib.asynccontextmanager
async def rest(document, base="/v1", plugins=None, written=None, **table):
    """A host, and the API behind its bridge, which answers everything with 200."""
    async with FakeUpstream() as api:
        for verb in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
            api.script(verb, lambda exchange: exchange.respond(200, b"" if exchange.verb == "HEAD" else b"ok"))
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "document")
            file.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
            table = {"openapi": str(file), "base_url": origin(api) + base, **table}
            written = {"upstreams": {"api": table}, **(written or {})}
            async with connect(None, PLUGINS | (plugins or {}), written, env={"KEY": TOKEN}) as host:
                yield host, api


async def sent(document, **arguments):
    async with rest(document) as (host, api):
        await said(host.call("api__op", **arguments))
        return api.exchanges[0]


async def refusal(document, **arguments):
    async with rest(document) as (host, api):
        words = await refused(host.call("api__op", **arguments))
        assert not api.exchanges
        return words


async def listed(host):
    """A first list does not wait for ever on a busy machine."""
    async with asyncio.timeout(20):
        while not (tools := await host.tools()):
            await asyncio.sleep(0.05)
    return tools


@pytest.mark.parametrize(
    ("form", "value", "query"),
    [
        ({}, False, "q=false"),
        ({}, 5.0, "q=5"),
        ({}, "", "q="),
        ({}, "a&b=c #+é", "q=a%26b%3Dc%20%23%2B%C3%A9"),
        ({}, ["a", "b"], "q=a&q=b"),
        ({}, {"x": 1, "y": None}, "x=1"),
        ({}, None, ""),
        ({"explode": False}, ["a,b", "c"], "q=a%2Cb,c"),
        ({"explode": False}, {"x": 1, "y": 2}, "q=x,1,y,2"),
        ({"explode": False}, [], ""),
        ({"style": "spaceDelimited"}, [1, 2], "q=1%202"),
        ({"style": "pipeDelimited"}, [1, 2], "q=1%7C2"),
        ({"style": "deepObject"}, {"a": {"b": 1}, "c": [2]}, "q%5Ba%5D%5Bb%5D=1&q%5Bc%5D%5B%5D=2"),
        ({"content": {"application/json": {}}}, {"a": [1]}, "q=%7B%22a%22%3A%5B1%5D%7D"),
    ],
)
async def test_a_query_is_written_in_its_style(form, value, query):
    assert (await sent(one(param("q", **form)), q=value)).path.partition("?")[2] == query


@pytest.mark.parametrize(("form", "query"), [(None, "1,2"), ("multi", "1&q=2"), ("tsv", "1%092"), ("pipes", "1%7C2")])
async def test_swagger_has_collection_formats(form, query):
    document = swagger(param("q", type="array", collectionFormat=form))
    assert (await sent(document, q=[1, 2])).path == f"/v1/things?q={query}"


@pytest.mark.parametrize(
    ("form", "value", "segment"),
    [
        ({}, "../a b%2e?#", "..%2Fa%20b%252e%3F%23"),
        ({}, 0, "0"),
        ({}, [1, 2], "1,2"),
        ({"explode": True}, {"a": 1, "b": 2}, "a=1,b=2"),
        ({"style": "label", "explode": True}, [1, 2], ".1.2"),
        ({"style": "matrix"}, [1, 2], ";id=1,2"),
        ({"style": "matrix", "explode": True}, [1, 2], ";id=1;id=2"),
    ],
)
async def test_a_path_is_written_in_its_style(form, value, segment):
    assert (await sent(one(param("id", "path", **form), path="/{id}/x"), id=value)).path == f"/v1/{segment}/x"


@settings(max_examples=30)
@given(st.lists(st.text() | st.text("./\\%2e?#&=; \r\n", max_size=6), min_size=10, max_size=10))
def test_any_text_arrives_as_itself_or_is_refused(values):
    async def check():
        async with rest(one(param("q"), path="/a/{id}/b")) as (host, api):
            for value in values:
                result = await host.call("api__op", id=value, q=value)
                assert bool(result.get("isError")) == (value in ("", ".", ".."))
                if not result.get("isError"):
                    path, query = api.exchanges[-1].path.split("?")
                    assert [unquote(segment) for segment in path.split("/")] == ["", "v1", "a", value, "b"]
                    assert parse_qsl(query) == [("q", value)]

    asyncio.run(check())


@pytest.mark.parametrize(("path", "value"), [("/{id}", []), ("/{id}", [".."]), ("/../{id}", "a"), ("/{id}", "\ud800")])
async def test_other_ways_to_a_bad_path_are_refused(path, value):
    assert "Nothing was sent" in await refusal(one(path=path), id=value)


@pytest.mark.parametrize(
    ("template", "path"),
    [
        ("/a/{id}?beta=true#x", "/v1/a/1?beta=true"),
        ("a b/{+id}{?q}", "/v1/a%20b/1"),
        ("/a?id={id}", "/v1/a?id=1"),
        ("/{id}.{id}/", "/v1/1.1/"),
    ],
)
async def test_an_odd_template_is_understood(template, path):
    assert (await sent(one(param("stale", "path"), path=template), id=1)).path == path


async def test_every_parameter_is_reachable_under_a_plain_name():
    names = [param("id", "header"), param("id"), param("id", "path"), param("body"), param("$top"), param("top")]
    arguments = {"id": 1, "query_id": 2, "header_id": [3, True], "query_body": 4, "top": 5, "query_top": 6}
    request = await sent(one(*names, path="/{id}"), **arguments)
    assert (request.path, request.headers["id"]) == ("/v1/1?id=2&body=4&top=5&%24top=6", "3,true")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"q": 1, "Q": 1}, "Unknown arguments: 'Q'. The arguments are: q, all, note."),
        ({"q": None}, "missing: q."),
        ({"q": 1, "note": "a\r\nX-Admin: 1"}, "note is sent as a header"),
        ({"q": 1, "note": "é"}, "note is sent as a header"),
        ({"q": "x" * 70_000}, "too long"),
        ({"q": {"undeclared": 1}}, "q cannot be an object"),
        ({"q": 1, "all": {"Q": 2}}, "Give q as an argument of its own"),
        ({"q": 1, "all": {"access_token": "x"}}, "Leave 'access_token' out"),
    ],
)
async def test_bad_arguments_are_refused_with_the_remedy(arguments, words):
    headers = [param("note", "header"), param("Host", "header")]
    document = one(param("q", required=True, schema=STRING), param("all"), *headers)
    assert words in await refusal(document, **arguments)


async def test_credentials_come_from_the_settings_alone():
    hidden = [param(name) for name in ("sudo", "api_key", "token", "accessToken", "k")]
    hidden += [param(name, "header") for name in ("Authorization", "Private-Token", "X-Tenant")]
    hidden += [param("sid", "cookie")]
    shown = [param(name) for name in ("pageToken", "next_token", "key", "author")] + [param("X-Next-Token", "header")]
    root = {"components": {"securitySchemes": {"s": {"type": "apiKey", "in": "query", "name": "Sudo"}}}}
    document = one(*hidden, *shown, path="/{api_token}", root=root)
    async with rest(document, "/v1/?k=${KEY}", secrets_env={"headers": {"X-Tenant": "acme"}}) as (host, api):
        properties = (await listed(host))["api__op"]["inputSchema"]["properties"]
        assert set(properties) == {"api_token", *(each["name"] for each in shown)}
        for each in hidden:
            assert "settings supply it" in await refused(host.call("api__op", api_token="a", **{each["name"]: "x"}))
        await said(host.call("api__op", api_token="a", key="b"))
        assert [(x.path, x.headers["x-tenant"]) for x in api.exchanges] == [(f"/v1/a?k={TOKEN}&key=b", "acme")]


async def test_a_token_that_is_described_as_a_page_is_an_argument():
    assert (await sent(one(param("token", description="The next page.")), token="2")).path.endswith("?token=2")


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [
        (["application/xml", "multipart/form-data", "application/json"], "application/json"),
        (["application/json-patch+json", "application/merge-patch+json"], "application/merge-patch+json"),
        (["*/*"], "application/json"),
        ([], "application/json"),
    ],
)
async def test_a_body_is_json_where_it_can_be(offered, chosen):
    body = {"é": None}
    three = one(verb="patch", requestBody={"content": {media: {} for media in offered}})
    for document in (three, swagger(param("patch", "body", schema=OBJECT), verb="patch", consumes=offered)):
        request = await sent(document, body=body)
        assert (request.headers["content-type"], request.message) == (chosen, body)


async def test_a_write_without_a_body_says_so():
    assert (await sent(one(verb="post"))).headers["content-length"] == "0"


async def test_another_media_type_takes_a_text():
    request = await sent(posting(OBJECT, "text/xml"), body="<é/>")
    assert (request.headers["content-type"], request.body.decode()) == ("text/xml", "<é/>")
    assert "must be a text" in await refusal(posting(OBJECT, "text/xml"), body={})


async def test_a_form_is_urlencoded():
    document = posting(OBJECT, "application/x-www-form-urlencoded", encoding={"deep": {"style": "deepObject"}})
    request = await sent(document, body={"a": "x&y", "b": [1, True], "c": {"d": 1}, "deep": [{"e": 2}], "f": None})
    expected = [("a", "x&y"), ("b", "1"), ("b", "true"), ("c", '{"d":1}'), ("deep[0][e]", "2")]
    assert parse_qsl(request.body.decode()) == expected
    assert "must be an object" in await refusal(document, body="a=1")


async def test_swaggers_form_data_is_the_body():
    document = swagger(param("tags", "formData", type="array"), param("token", "formData"), verb="post")
    request = await sent(document, body={"tags": ["a", "b"]})
    assert (request.headers["content-type"], request.body) == ("application/x-www-form-urlencoded", b"tags=a,b")
    assert "settings supply it" in await refusal(document, body={"token": "x"})


@pytest.mark.parametrize(
    "document",
    [
        posting({"properties": {"file": {"type": "string", "format": "binary"}, "n": {}}}, "multipart/form-data"),
        swagger(param("file", "formData", type="file"), param("n", "formData"), verb="post"),
    ],
)
async def test_a_multipart_form_carries_files(document):
    async with rest(document, plugins={"guard": Guard}) as (host, api):
        await said(host.call("api__op", body={"file": {"filename": 'a"\r\n.png', "base64": "AP8="}, "n": 1}))
        assert "valid base64" in await refused(host.call("api__op", body={"file": {"filename": "a", "base64": "?"}}))
        assert "body.file" in await refused(host.call("api__op", body={"file": "text"}))
    (request,) = api.exchanges
    form = email.message_from_bytes(f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body)
    parts = [(part.get_filename(), part.get_content_type(), part.get_payload(decode=True)) for part in form.walk()]
    assert parts[1:] == [("a%22%0D%0A.png", "image/png", b"\0\xff"), (None, "text/plain", b"1")]


async def test_json_is_asked_for_where_it_is_offered():
    offer = {"200": {"content": {"text/csv": {}, "application/vnd.api+json": {}}}}
    assert (await sent(one(responses=offer))).headers["accept"] == "application/vnd.api+json"
    assert (await sent(swagger(produces=["text/plain"]))).headers["accept"] == "*/*"


async def test_the_guard_can_fix_an_argument():
    guard = {"guard": {"rules": {"api__op": {"owner": {"fixed": "acme"}}}}}
    async with rest(one(path="/{owner}"), plugins={"guard": Guard}, written=guard) as (host, api):
        assert not (await listed(host))["api__op"]["inputSchema"]["properties"]
        await said(host.call("api__op"))
        assert api.exchanges[0].path == "/v1/acme"


async def test_a_name_in_another_script_is_told_in_the_description():
    async with rest(one(param("城"), param("größe", description="In cm."), param("$top"))) as (host, _):
        assert (await listed(host))["api__op"]["inputSchema"]["properties"] == {
            "query_": {"description": "The API calls this '城'."},
            "gr_e": {"description": "The API calls this 'größe'. In cm."},
            "top": {},
        }
