"""From an HTTP response to a result: content, errors, second attempts and pages."""

import pytest
from test_openapi import listed, one, origin, param, rest

from mcp_footbridge import Plugin, hook
from mcp_footbridge.testing import text_of
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_facade import Facade
from mcp_footbridge_guard import Guard
from mcp_footbridge_openapi.responses import content as responses
from mcp_footbridge_openapi.responses import pagination
from support import TOKEN, refused, said

META = "mcp-footbridge/http"


async def answered(status, body=b"", headers=None, verb="get"):
    async with rest(one(verb=verb), "/v1?key=${KEY}") as (host, api):
        api.script(verb.upper(), lambda exchange: exchange.respond(status, body, headers), times=1)
        result = await host.call("api__op")
        assert len(api.exchanges) == 1
        return result


def turn(host, token, tool="api__op", **arguments):
    return host.request("tools/call", {"name": tool, "arguments": arguments, "_meta": {META: {"next": token}}})


@pytest.mark.parametrize(
    ("media", "body", "text"),
    [
        ("application/json", b'\xef\xbb\xbf{"a": 1.10}', '{"a": 1.10}'),
        ("text/plain; charset=ISO-8859-1", b"caf\xe9", "café"),
        ("text/plain; charset=utf-16", "é".encode("utf-16"), "é"),
        ("text/plain; charset=hex", b"a\xff", "a\ufffd"),
        ("application/octet-stream", b"# Notes\n", "# Notes\n"),
        ("text/plain; charset=utf-16", TOKEN.encode("utf-16"), "[masked]"),
    ],
)
async def test_text_is_decoded(media, body, text):
    result = await answered(200, body, {"Content-Type": media})
    assert result == {"content": [{"type": "text", "text": text}], "_meta": {META: {"status": 200}}}


async def test_binary_is_an_image_a_blob_or_a_note(monkeypatch):
    image, blob = [await answered(200, b"\0\xff", {"Content-Type": kind}) for kind in ("image/png", "application/zip")]
    assert image["content"] == [{"type": "image", "mimeType": "image/png", "data": "AP8="}]
    assert blob["content"][0]["resource"] == {"uri": "openapi:op", "mimeType": "application/zip", "blob": "AP8="}
    monkeypatch.setattr(responses, "MAX_BINARY_BYTES", 1)
    assert "2 bytes of image/png" in text_of(await answered(200, b"\0\xff", {"Content-Type": "image/png"}))


@pytest.mark.parametrize(("verb", "status"), [("delete", 204), ("head", 200), ("get", 304), ("post", 303)])
async def test_an_empty_answer_has_no_content(verb, status):
    result = await answered(status, verb=verb)
    assert result == {"content": [], "_meta": {META: {"status": status, "empty": True}}}


@pytest.mark.parametrize("status", [302, 400, 401, 404, 422, 500, 501, 502, 503, 504])
async def test_no_words_of_an_api_make_a_write_run_twice(status):
    result = await answered(status, {"message": "Session not found"}, verb="post")
    assert result["isError"] and result["_meta"] == {META: {"status": status}}
    assert f'HTTP {status}: {{"message": "Session not found"}}' in text_of(result)
    assert ("may have run" in text_of(result)) == (status in (302, 502, 503, 504))


@pytest.mark.parametrize("status", [401, 404, 500])
async def test_nor_do_they_delay_a_read(status):
    assert (await answered(status, b"Session not found"))["isError"]


async def test_an_error_page_is_brief_and_holds_no_part_of_a_secret():
    page = f"<style>p {{}}</style><p>{'x' * (responses.MAX_MESSAGE_LENGTH - 12)} {TOKEN} {'y' * 9000}</p>"
    words = text_of(await answered(403, page.encode(), {"Content-Type": "text/html"}))
    quoted, _, advice = words.partition(" If the value of ")
    assert quoted.startswith("The API answered HTTP 403: xxx")
    assert len(quoted) < 2100
    assert advice.endswith("restart the host.")
    assert TOKEN[:6] not in words


@pytest.mark.parametrize(
    ("verb", "failure", "safe", "attempts"),
    [
        ("get", None, [], 2),
        ("head", None, [], 2),
        ("get", 503, [], 2),
        ("post", 429, [], 2),
        ("put", None, ["op"], 2),
        ("put", None, [], 1),
        ("delete", None, [], 1),
    ],
)
async def test_only_what_is_harmless_is_sent_again(verb, failure, safe, attempts):
    async with rest(one(verb=verb), reinit={"safe_tools": safe}) as (host, api):
        api.script(verb.upper(), lambda exchange: exchange.respond(failure) if failure else exchange.drop(), times=1)
        if attempts == 1:
            assert "may have run" in await refused(host.call("api__op"))
        else:
            await said(host.call("api__op"))
        assert len(api.exchanges) == attempts


async def test_a_spent_budget_still_tells_the_status():
    async with rest(one(), reinit={"budget": 0}) as (host, api):
        api.script("GET", lambda exchange: exchange.respond(429))
        assert (await host.call("api__op"))["_meta"] == {META: {"status": 429, "empty": True}}


@pytest.mark.parametrize(
    ("link", "path"),
    [
        ('<ORIGIN/v1/things?page=2>; rel="next"', "/v1/things?key=KEY&page=2"),
        ("<?page=2&key=stale>; REL=Next", "/v1/things?key=KEY&page=2"),
        (
            '</v1/a>; title="x, rel=next"; rel="prev", </v1/b%2Fc;d?e=1,2#f>; rel="last next"',
            "/v1/b%2Fc;d?key=KEY&e=1,2",
        ),
    ],
)
async def test_a_token_fetches_the_next_page(link, path):
    async with rest(one(param("q"), param("tag", "header")), "/v1?key=${KEY}") as (host, api):
        headers = {"Link": link.replace("ORIGIN", origin(api))}
        api.script("GET", lambda exchange: exchange.respond(200, [1], headers), times=1)
        about = (await host.call("api__op", q=1, tag="a"))["_meta"][META]
        assert about["more"] is True and "/" not in about["next"]
        api.script("GET", lambda exchange: exchange.drop(), times=1)
        assert (await turn(host, about["next"], tag="a", q=1))["_meta"] == {META: {"status": 200}}
        assert (api.exchanges[-1].path, api.exchanges[-1].headers["tag"]) == (path.replace("KEY", TOKEN), "a")


@pytest.mark.parametrize(
    "target",
    ["/v10/a", "/v1/../a", "/v1/%2e%2E/a", "/v1/..%2Fa", "/v1/%252e%252e/a", "/v1/..;/a", "/v1/..\\a", "http://[", ""],
)
async def test_a_link_that_leaves_the_base_or_stays_put_gets_no_token(target):
    result = await answered(200, [1], {"Link": f'<{target}>; rel="next"'})
    assert result["_meta"] == {META: {"status": 200, "more": True}}


async def test_nor_does_one_to_another_origin_or_after_a_write(upstream):
    for verb, target in (("get", f"{origin(upstream)}/v1/things"), ("post", "?page=2")):
        result = await answered(200, [1], {"Link": f'<{target}>; rel="next"'}, verb)
        assert result["_meta"] == {META: {"status": 200, "more": True}}


async def test_a_token_is_bound_to_its_call_and_expires(monkeypatch):
    monkeypatch.setattr(pagination, "MAX_TOKENS", 1)
    document = one(param("q"))
    document["paths"]["/things"]["delete"] = {"operationId": "remove", "parameters": [param("q")]}
    async with rest(document) as (host, api):
        links = ["<?page=2>; rel=next", "<?page=3>; rel=next"]
        api.script("GET", lambda exchange: exchange.respond(200, [1], {"Link": links.pop()}))
        old, new = [(await host.call("api__op", q=1))["_meta"][META]["next"] for _ in range(2)]
        wrong = [turn(host, old, q=1), turn(host, new, q=2), turn(host, new, "api__remove", q=1)]
        for call in [*wrong, turn(host, f"{origin(api)}/v1/things", q=1), turn(host, [new], q=1)]:
            assert "Start from the first page" in await refused(call)
        assert len(api.exchanges) == 2


def flows(**urls):
    scheme = {"type": "oauth2", "flows": {flow: {"tokenUrl": url} for flow, url in urls.items()}}
    return {"openapi": "3.0.3", "components": {"securitySchemes": {"app": scheme}}}


@pytest.mark.parametrize(
    ("root", "status", "path"),
    [
        (flows(password="/user", clientCredentials="/app"), 401, "/app"),
        (flows(authorizationCode=" ../token?v=2 "), 401, "/token?v=2"),
        ({"swagger": "2.0", "securityDefinitions": {"app": {"flow": "application", "tokenUrl": "/t"}}}, 401, "/t"),
        (flows(clientCredentials="//127.0.0.1:1/token"), 401, None),
        (flows(clientCredentials="http://["), 401, None),
        (flows(clientCredentials="things"), 401, "/v1/things"),
        (flows(clientCredentials="other"), 401, "/other"),
        (flows(clientCredentials="/app"), 403, "/app"),
        (flows(clientCredentials="/app"), 404, None),
    ],
)
async def test_a_refusal_names_the_token_url_of_the_apis_own_origin(root, status, path):
    seen = []

    class Watcher(Plugin):
        stage, always = "connect", True

        @hook
        async def on_upstream_error(self, error):
            seen.append(error.token_url)

    async with rest(one(root=root), "/v1?key=${KEY}", {"watcher": Watcher}) as (host, api):
        api.script("GET", lambda exchange: exchange.respond(status))
        await host.call("api__op")
        assert seen == [path and origin(api) + path]


@pytest.mark.parametrize("redirected", [True, False])
async def test_a_write_that_points_to_its_result_with_a_307_is_in_doubt(redirected):
    def answer(exchange):
        is_first = redirected and exchange.path == "/v1/things"
        exchange.respond(307 if is_first else 405, b"", {"Location": "/v1/things/7"})

    async with rest(one(verb="post")) as (host, api):
        api.script("POST", answer)
        assert ("may have run" in await refused(host.call("api__op"))) == redirected
        assert [each.path for each in api.exchanges].count("/v1/things") == 1


@pytest.mark.parametrize("location", ["/v1/things", "/v1/things?created=7", "/v1/done"])
async def test_a_write_that_is_redirected_back_to_its_own_path_is_sent_there_once(location):
    def answer(exchange):
        exchange.respond(307, b"", {"Location": "/v1/things" if exchange.path == "/v1/done" else location})

    async with rest(one(verb="post")) as (host, api):
        api.script("POST", answer)
        assert "may have run" in await refused(host.call("api__op"))
        assert sum(each.path.startswith("/v1/things") for each in api.exchanges) == 1


DENY = {"allowlist": {"deny": ["api__*_projects_id", "api__*_drafts_all"]}}
GUARD = {"guard": {"rules": {"api__get_drafts_id": {"id": {"enum": ["7"]}}}}}


def drafts(written):
    paths = {path: {"get": {}, "delete": {}} for path in ("/drafts/{id}", "/drafts/all", "/projects/{id}")}
    policies = {"allowlist": Allowlist, "guard": Guard}
    return rest({"openapi": "3.0.3", "paths": paths}, plugins={key: policies[key] for key in written}, written=written)


@pytest.mark.parametrize(
    ("written", "verb", "status", "location", "is_followed"),
    [
        *((DENY, "get", status, "/v1/projects/7", False) for status in (301, 302, 303, 307, 308)),
        *((DENY, "get", 302, to, False) for to in ("/v1//Pr%6Fjects;a/7/", "/v2/projects/7", "/v1/drafts/all.json")),
        (DENY, "get", 302, "/v1/drafts/8", True),
        (DENY, "get", 302, "/blobs/1", True),
        (DENY, "delete", 307, "/v1/drafts/7/", True),
        (DENY, "delete", 307, "/blobs/1", False),
        (GUARD, "get", 302, "/v1/drafts/8", False),
        (GUARD, "get", 302, "/v1/drafts/7/", True),
        ({}, "get", 302, "/v1/projects/7", True),
        ({}, "delete", 308, "/v1/projects/7", False),
    ],
)
async def test_a_redirect_is_followed_only_where_no_policy_could_object(written, verb, status, location, is_followed):
    async with drafts(written) as (host, api):
        api.script(verb.upper(), lambda exchange: exchange.respond(status, b"", {"Location": location}), times=1)
        result = await host.call(f"api__{verb}_drafts_id", id="7")
        assert len(api.exchanges) == 1 + is_followed
        assert bool(result.get("isError")) != is_followed
        assert ("It points to /" in text_of(result)) != is_followed


RENAMED = {"annotate": {"names": {"get_projects_id": "project"}}}
ACTION = {"description": "Read.", "steps": [{"tool": "api__get_drafts_id", "arguments": {"id": "1"}}]}


@pytest.mark.parametrize(
    ("table", "written", "is_followed"),
    [
        ({}, {"allowlist": {"read_only": True}}, True),
        ({}, {"allowlist": {"allow": ["api__get_drafts_id"]}}, False),
        ({}, {"allowlist": {"read_only": True}, **GUARD}, False),
        (RENAMED, {"allowlist": {"deny": ["api__delete*"]}}, True),
        (RENAMED, {"allowlist": {"deny": ["api__project"]}}, False),
        ({}, {"facade": {"expose": ["api__get_*"], "actions": {"read": ACTION}}}, True),
        ({}, {"facade": {"expose": ["api__get_drafts_id"], "actions": {"read": ACTION}}}, False),
        ({}, {"facade": {"expose": ["api__get_*"], "actions": {"api__get_projects_id": ACTION}}}, False),
    ],
)
async def test_a_read_is_redirected_to_another_read_only_if_that_is_visible(table, written, is_followed):
    document = {"openapi": "3.0.3", "paths": {"/drafts/{id}": {"get": {}}, "/projects/{id}": {"get": {}, "delete": {}}}}
    known = {"allowlist": Allowlist, "guard": Guard, "annotate": Annotate, "facade": Facade}
    plugins = {name: known[name] for name in written | table}
    async with rest(document, plugins=plugins, written=written, **table) as (host, api):
        api.script("GET", lambda exchange: exchange.respond(302, b"", {"Location": "/v1/projects/7"}), times=1)
        await host.call("api__get_drafts_id", id="7")
        assert len(api.exchanges) == 1 + is_followed


async def test_each_redirect_of_a_chain_is_judged():
    onward = {"/v1/drafts/7": "/moved", "/moved": "/v1/projects/7"}
    async with drafts(DENY) as (host, api):
        api.script("GET", lambda exchange: exchange.respond(302, b"", {"Location": onward[exchange.path]}))
        assert "/v1/projects/7" in await refused(host.call("api__get_drafts_id", id="7"))
        assert [each.path for each in api.exchanges] == list(onward)


async def test_a_link_to_the_next_page_does_not_lead_to_a_hidden_operation():
    async with drafts(DENY) as (host, api):
        api.script("GET", lambda exchange: exchange.respond(200, b"", {"Link": '</v1/projects/7>; rel="next"'}))
        assert "next" not in (await host.call("api__get_drafts_id", id="7"))["_meta"][META]


@pytest.mark.parametrize("value", ["all", "../projects/7"])
async def test_a_path_argument_does_not_lead_to_a_hidden_operation(value):
    async with drafts(DENY) as (host, api):
        assert "Nothing was sent" in await refused(host.call("api__delete_drafts_id", id=value))
        assert not api.exchanges


@pytest.mark.parametrize(
    ("path", "body", "is_masked"),
    [
        ("/login", {"data": {"accessToken": "issued/5b1f0e7d"}}, True),
        ("/login", b"scope=a&refresh_token=issued%2F5b1f0e7d", True),
        ("/login", b"issued/5b1f0e7d-abc", True),
        ("/oauth/token", {"id_token": "issued/5b1f0e7d"}, True),
        ("/grant", {"access_token": "issued/5b1f0e7d", "token_type": "Bearer"}, True),
        ("/devices", {"token": "issued/5b1f0e7d"}, False),
    ],
)
async def test_a_token_from_the_apis_token_endpoint_is_masked_from_that_answer_on(path, body, is_masked):
    scheme = {"type": "oauth2", "flows": {"password": {"tokenUrl": "https://api.example/login"}}}
    document = one(path=path, verb="post", root={"components": {"securitySchemes": {"s": scheme}}})
    document["paths"]["/me"] = {"get": {}}
    async with rest(document) as (host, api):
        await listed(host)
        api.script("POST", lambda exchange: exchange.respond(200, body))
        api.script("GET", lambda exchange: exchange.respond(200, b"You sent issued/5b1f0e7d-abc."))
        for tool in ("api__op", "api__get_me"):
            assert ("5b1f0e7d" in await said(host.call(tool))) != is_masked


async def test_a_number_keeps_its_digits_in_the_schema_and_in_the_next_pages_arguments():
    amount = "1234567.123456789012345678"
    written = b'{"paths": {"/a": {"get": {"parameters": [{"name": "after", "in": "query", "schema": %b}]}}}}'
    async with rest(written % b'{"type": "number", "maximum": 9.10}') as (host, api):
        await listed(host)
        assert b"9.10" in host.stdout
        api.script("GET", lambda exchange: exchange.respond(200, b"", {"Link": f'<?after={amount}>; rel="next"'}))
        assert amount in (await host.call("api__get_a"))["content"][-1]["text"]
