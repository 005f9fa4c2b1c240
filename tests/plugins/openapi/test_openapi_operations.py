"""Unusual operations and characters are supported, or are named with a way round."""

import pytest
from test_openapi import OBJECT, listed, one, origin, param, refusal, rest, sent
from test_openapi_documents import catalogue

from support import TOKEN, refused, said

MAIN = "https://api.example/v1"


def with_server(own, main=MAIN):
    document = one(servers=[{"url": own, "variables": {"v": {"default": "v3"}}}])
    document["paths"]["/other"] = {"get": {}}
    return {**document, "servers": [{"url": main}] if main else []}


@pytest.mark.parametrize(
    ("own", "base", "path"),
    [
        (MAIN + "/", "/mock", "/mock/things"),
        ("https://api.example:443/v2", "/v1", "/v2/things"),
        ("https://api.example/{v}", "/proxy/v1", "/proxy/v3/things"),
        ("/v2", "/v1?k=${KEY}", f"/v2/things?k={TOKEN}"),
        ("http://127.0.0.1:{port}/up", "/up", "/up/things"),
    ],
)
async def test_an_operations_server_is_found_at_the_apis_origin(own, base, path):
    async with rest(with_server(own), base) as (host, api):
        await said(host.call("api__op"))
        assert api.exchanges[0].path == path


async def test_the_real_api_does_not_get_what_belongs_to_another_server(upstream, caplog):
    document = with_server(origin(upstream), "http://127.0.0.1:{port}/v1")
    async with rest(document) as (host, api):
        assert "Unknown tool" in await refused(host.call("api__op"))
    async with rest(document, ignore_servers=True) as (host, api):
        await said(host.call("api__op"))
        assert api.exchanges[0].path == "/v1/things"
    assert not upstream.exchanges and "set ignore_servers" in caplog.text


@pytest.mark.parametrize(("own", "main"), [("OTHER", MAIN), ("OTHER", None), ("/v2", MAIN), (MAIN + "/beta", MAIN)])
@pytest.mark.parametrize("ignore", [False, True])
async def test_a_gateway_gets_every_operation_under_its_prefix(upstream, caplog, own, main, ignore):
    document = with_server(own.replace("OTHER", origin(upstream)), main)
    async with rest(document, "/gateway", ignore_servers=ignore) as (host, api):
        await said(host.call("api__op"))
        assert api.exchanges[0].path == "/gateway/things"
    assert not upstream.exchanges and ("own server for op" in caplog.text) != ignore


async def test_a_server_that_all_operations_share_is_the_main_one():
    assert (await sent(one(servers=[{"url": MAIN}]))).path == "/v1/things"


async def test_query_is_a_read_and_other_methods_are_writes(caplog):
    more = {"PURGE": {}, "TRACE": {}, "CONNECT": {}, "a b": {}}
    item = {"query": {"requestBody": {"content": {}}}, "additionalOperations": more}
    async with rest({"paths": {"/a": item}}) as (host, api):
        hints = {name: tool["annotations"]["readOnlyHint"] for name, tool in (await listed(host)).items()}
        assert hints == {"api__query_a": True, "api__purge_a": False}
        api.script("QUERY", lambda exchange: exchange.respond(200, b"ok"))
        for verb in ("QUERY", "PURGE"):
            api.script(verb, lambda exchange: exchange.drop(), times=1)
        await said(host.call("api__query_a", body={"a": 1}))
        assert "may have run" in await refused(host.call("api__purge_a"))
    assert [(x.verb, x.body) for x in api.exchanges] == [*[("QUERY", b'{"a":1}')] * 2, ("PURGE", b"")]
    assert all(f"'{method} /a' is left out" in caplog.text for method in list(more)[1:])


async def test_a_querystring_is_a_form():
    document = one(param("all", "querystring", content={"application/x-www-form-urlencoded": {"schema": OBJECT}}))
    assert (await sent(document, all={"a": "b c", "d": 1})).path.endswith("?a=b%20c&d=1")
    assert "must be an object" in await refusal(document, all="a=1")
    assert "settings supply it" in await refusal(document, all={"api_key": "a"})


@pytest.mark.parametrize("place", ["query", "header", "cookie", "formData"])
async def test_a_required_parameter_that_only_looks_like_a_credential_is_the_models_to_give(place):
    document = one(param("token", place, required=True), verb="post")
    assert "token" in await refusal(document, **({"body": {}} if place == "formData" else {}))
    given = {"token": "device-7"}
    request = await sent(document, **({"body": given} if place == "formData" else given))
    assert "device-7" in f"{request.path} {request.headers} {request.body}"


async def test_a_read_may_go_without_such_a_parameter():
    assert (await sent(one(param("token", required=True)))).path == "/v1/things"


async def test_an_optional_parameter_that_looks_like_a_credential_has_a_way_round():
    document = one(param("token"), verb="delete")
    assert "add 'token' to not_credentials" in await refusal(document, token="a")
    async with rest(document, not_credentials=["token"]) as (host, api):
        await said(host.call("api__op", token="a"))
        assert api.exchanges[0].path.endswith("?token=a")


async def test_a_write_needs_the_settings_to_supply_a_required_credential():
    root = {"components": {"securitySchemes": {"s": {"type": "apiKey", "in": "query", "name": "key"}}}}
    document = one(param("key", required=True), verb="post", root=root)
    assert "the query of base_url" in await refusal(document)
    async with rest(document, "/v1?key=${KEY}") as (host, api):
        assert not (await listed(host))["api__op"]["inputSchema"]["properties"]
        await said(host.call("api__op"))
        assert api.exchanges[0].path.endswith(TOKEN)


@pytest.mark.parametrize("value", [[], {}])
async def test_an_empty_value_does_not_stand_for_a_required_parameter(value):
    assert "cannot be empty" in await refusal(one(param("ids", required=True), verb="delete"), ids=value)


async def test_a_write_may_depend_on_a_cookie_that_the_api_sets():
    document = one(param("session", "cookie", required=True), verb="delete")
    document["paths"]["/things"]["get"] = {}
    assert "sent as a cookie" in await refusal(document, session="a; admin=1")
    async with rest(document) as (host, api):
        api.script("GET", lambda exchange: exchange.respond(200, b"", {"Set-Cookie": "session=7"}))
        await said(host.call("api__get_things"))
        assert "Leave session out" in await refused(host.call("api__op", session="8"))
        await said(host.call("api__op"))
        assert api.exchanges[-1].headers["cookie"] == "session=7"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        *((f"a{odd}b".encode(), "a b") for odd in "\x00\x1b\x7f\x85\x92\u2028\uffff"),
        ("|\n        a\u2028b".encode(), "a b"),
        (b"|\n        \ta", "a"),
        (rb'"\ud83d\ude00 \d"', "😀 \\d"),
        (r'"C:\Users\xy\u \é \x41"'.encode(), r"C:\Users\xy\u \é A"),
        *((text.encode(), text) for text in ("`a` b", "@me", "Note: b", "*a* b")),
        (b"'it's'", "it's"),
        (b"a\rb", "a b"),
        (b"|\n        a\n\t\n        b", "a\n\nb"),
        (b'"a\n        b"\n      x-other:\n        title: @', "a b"),
        (b"it\x92s", "it\ufffds"),
    ],
)
async def test_an_odd_character_costs_no_document(caplog, written, read):
    tools = await catalogue(b"paths:\n  /a:\n    get:\n      description: " + written + b"\n")
    assert tools["get_a"]["description"] == read
    assert ("Save it as UTF-8" in caplog.text) == ("\ufffd" in read)


async def test_a_parameters_place_is_read_in_any_case():
    assert (await sent(one(param("q", "Query ")), q=1)).path.endswith("?q=1")
