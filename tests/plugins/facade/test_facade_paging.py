"""Steps that page, and what templates learn of a REST answer."""

import asyncio
import json

import pytest

from mcp_footbridge.testing import connect
from mcp_footbridge_facade import Facade
from mcp_footbridge_openapi import OpenApi
from support import refused, said, text

OUTPUT = "{{ [found, found.more] }}"
CURSOR = {"when": "page.cursor", "arguments": {"cursor": "{{ page.cursor }}"}}
NOTE = {"type": "text", "text": "There is more.", "_meta": {"mcp-footbridge/note": True}}


def paged(**keys):
    return {"id": "found", "tool": "list", "pages": 9, **keys}


def rest(body, **http):
    result = text(json.dumps(body), _meta={"mcp-footbridge/http": {"status": 200, **http}})
    return {**result, "content": [NOTE] if http.get("empty") else [*result["content"], NOTE]}


@pytest.mark.parametrize(
    ("pages", "answer"), [(9, "[[1, 2, 3], false]"), (3, "[[1, 2, 3], false]"), (2, "[[1, 2], true]")]
)
async def test_a_cursor_that_the_last_page_lacks(facade, upstream, pages, answer):
    given = {"": {"items": [1], "cursor": "b"}, "b": {"items": [2], "cursor": "c"}, "c": {"items": [3]}}
    upstream.add_tool("list", lambda kind, cursor="": given[cursor], read_only=True)
    step = paged(pages=pages, arguments={"kind": "a"}, items="page.items", next=CURSOR)
    async with facade(step, output=OUTPUT) as host:
        assert await said(host.call("act")) == answer


async def test_offsets_keep_the_rest_of_the_body(facade, upstream):
    upstream.add_tool(
        "list", lambda body: json.dumps([*range(5)][body.get("offset", 0) :][: body["limit"]]), read_only=True
    )
    step = paged(arguments={"body": {"limit": 2}}, next={"arguments": {"body": {"offset": "{{ found | length }}"}}})
    async with facade(step, output=OUTPUT) as host:
        assert await said(host.call("act")) == "[[0, 1, 2, 3, 4], false]"


async def test_another_tool_gets_only_its_own_arguments(facade, upstream):
    first = {"events": [1], "next_page": "http://127.0.0.1/events/next?page-token=a%2Bb%3D"}
    upstream.add_tool("list", lambda body: first, read_only=True)
    upstream.add_tool("more", lambda token: {"events": [token], "next_page": None}, read_only=True)
    token = "{{ parse_url(page.next_page).query['page-token'] }}"
    following = {"when": "page.next_page", "tool": "more", "arguments": {"token": token}}
    async with facade(paged(arguments={"body": {}}, items="page.events", next=following), output=OUTPUT) as host:
        assert await said(host.call("act")) == '[[1, "a+b="], false]'


async def test_a_cursor_that_repeats_is_an_error(facade, upstream):
    upstream.add_tool("list", lambda cursor="": {"cursor": "b" if cursor == "a" else "a"}, read_only=True)
    async with facade(paged(next=CURSOR, otherwise="There are none.")) as host:
        assert "the cursor repeats" in await refused(host.call("act"))
    assert len(upstream.calls) == 3


@pytest.mark.parametrize(
    ("result", "keys", "more", "is_remarked"),
    [
        (text("[1]"), {}, "true", True),
        (text('{"items": [1], "cursr": "b"}'), {"next": CURSOR}, "null", True),
        (text('{"items": [1]}'), {"next": CURSOR}, "false", False),
        (text("[1]"), {"next": CURSOR}, "null", True),
        (text('{"items": [{"id": 1}]}'), {"next": {"when": "page.items[-1].idd"}}, "null", True),
        (rest([1]), {}, "false", False),
        (rest({"ok": True, "data": [1], "total_count": 1, "cursor": None}), {}, "false", False),
        (rest({"data": [1], "cursor": "b"}), {}, "null", True),
        (rest({"data": [1], "cursor": 1}), {}, "null", True),
        (rest({"data": [1], "total_count": 2}), {}, "null", True),
        (rest({"data": [1, 2], "total_pages": 2}), {}, "null", True),
        (rest({"data": [1], "meta": {"next": "b"}}), {}, "null", True),
        (rest([1]), {"arguments": {"per_page": 2}}, "false", False),
        (rest([1, 2]), {"arguments": {"per_page": 2}}, "null", True),
        (rest([1], total=5), {}, "true", True),
        (rest([1], total=1), {}, "false", False),
        (rest([1]), {"link_header": True}, "false", False),
        (rest([]), {}, "false", False),
        (rest([1], more=True), {}, "true", False),
    ],
)
async def test_one_page_is_never_silently_taken_for_all(facade, upstream, caplog, result, keys, more, is_remarked):
    upstream.add_tool("list", result, read_only=True)
    async with facade(paged(**keys), output="{{ found.more | tojson }}") as host:
        answer = await said(host.call("act"))
    assert answer.startswith(more) and ("there may be more" in answer) == is_remarked == ("got one page" in caplog.text)


@pytest.mark.parametrize(
    ("properties", "is_whole"),
    [
        ({"page": {}, "per_page": {"default": 30}}, True),
        ({"page": {}, "per_page": {"default": 2}}, False),
        ({"page": {}}, False),
        ({"pageNo": {"type": "string"}, "per_page": {}}, False),
        ({"seite": {"type": "integer", "default": 1}}, False),
        ({"state": {"type": "string"}, "limit": {"type": "integer"}}, True),
        ({"pageToken": {}}, False),
        ({"body": {"$ref": "#/$defs/Filter"}}, False),
    ],
)
async def test_a_rest_tools_arguments_tell_whether_it_may_page_without_a_link(facade, upstream, properties, is_whole):
    schema = {"type": "object", "properties": properties, "$defs": {"Filter": {"properties": {"offset": {}}}}}
    upstream.add_tool("list", rest([1, 2]), read_only=True, inputSchema=schema)
    async with facade(paged(), output=OUTPUT) as host:
        answer = await said(host.call("act"))
    assert answer == "[[1, 2], false]" if is_whole else "there may be more" in answer


@pytest.mark.parametrize(
    ("body", "more"), [([1, 2, 3], "null"), ([1, 2], "false"), ({"items": [1, 2, 3], "total_count": 3}, "false")]
)
async def test_a_numbered_page_that_is_shorter_than_asked_may_have_been_capped(facade, upstream, body, more):
    schema = {"type": "object", "properties": {"page": {}, "per_page": {"default": 3}}}
    upstream.add_tool("list", rest(body), read_only=True, inputSchema=schema)
    async with facade(paged(arguments={"per_page": 100}), output="{{ found.more | tojson }}") as host:
        answer = await said(host.call("act"))
    assert answer.startswith(more) and ("there may be more" in answer) == (more == "null")


@pytest.mark.parametrize("when", [{}, {"when": "page.number < 3"}])
async def test_items_within_an_envelope_are_counted_and_joined(facade, upstream, when):
    upstream.add_tool("list", lambda n=1: {"data": {"rows": [n] if n < 4 else []}, "number": n}, read_only=True)
    step = paged(next={"arguments": {"n": "{{ page.number + 1 }}"}, **when})
    async with facade(step, output="{{ [found.data.rows, found.more] }}") as host:
        assert await said(host.call("act")) == "[[1, 2, 3], false]"


async def test_a_write_does_not_follow_its_link(facade, upstream):
    upstream.add_tool("list", rest([1], more=True, next="token"))
    async with facade(paged()) as host:
        assert "a write is never paged" in await refused(host.call("act"))
    assert len(upstream.calls) == 1


async def test_the_facts_of_an_empty_rest_answer_reach_expect_undo_and_later_steps(facade, upstream):
    upstream.add_tool("create", rest(None, status=201, empty=True, location="/jobs/7"))
    undo = {"tool": "stop", "arguments": {"id": "{{ parse_url(http.made.location).segments[-1] }}"}}
    made = {"id": "made", "tool": "create", "expect": "http.made.status == 201 and made is none", "undo": undo}
    async with facade(made, {"value": 1, "expect": "false", "otherwise": "{{ http.made.location }}"}) as host:
        assert await refused(host.call("act")) == "/jobs/7. Undone: made."
    assert upstream.calls[-1] == ("stop", {"id": "7"})


async def test_a_note_is_no_part_of_a_value_or_an_answer(facade, upstream):
    upstream.add_tool("list", rest([1], total=3, more=True), read_only=True)
    others = {"facts": {"steps": [{"id": "a", "tool": "list"}, {"value": "{{ [a, http.a.total, http.a.more] }}"}]}}
    async with facade({"tool": "list"}, others=others) as host:
        assert await said(host.call("act")) == "[1]The system gave one page of several, so there is more."
        assert await said(host.call("facts")) == "[[1], 3, true]"


@pytest.mark.parametrize("keys", [{}, {"for_each": "[1]"}])
async def test_an_answer_that_is_worked_out_from_one_page_of_several_says_so(facade, upstream, keys):
    upstream.add_tool("list", rest([7], more=True), read_only=True)
    async with facade({"id": "found", "tool": "list", **keys}, {"value": "{{ found | length }}"}) as host:
        assert (await said(host.call("act"))).startswith("1The step found got only one page")


async def test_an_action_that_fetches_the_further_pages_itself_reports_none(facade, upstream):
    upstream.add_tool("list", lambda page=1: rest([page], more=page == 1), read_only=True)
    second = {"id": "b", "tool": "list", "when": "http.a.more", "arguments": {"page": 2}}
    one_page = {
        "input": {"type": "object", "properties": {"page": {"type": "integer", "default": 1}}},
        "steps": [{"id": "a", "tool": "list", "arguments": {"page": "{{ input.page }}"}}],
        "output": "{{ a + [] }}",
    }
    paging = {"action": "one_page", "pages": 9, "next": {"when": "page == [1]", "arguments": {"page": 2}}}
    others = {"one_page": one_page, "outer": {"steps": [paging]}}
    async with facade({"id": "a", "tool": "list"}, second, {"value": "{{ a + b }}"}, others=others) as host:
        assert await said(host.call("act")) == "[1, 2]"
        assert await said(host.call("outer")) == "[1, 2]"


async def test_steps_and_variables_keep_the_names_that_functions_have(facade, upstream):
    upstream.add_tool("list", lambda: {"items": [1], "cursor": None}, read_only=True)
    steps = [{"id": name, "tool": "echo", "arguments": {"text": name}} for name in ("page", "now", "http")]
    steps += [paged(items="page.items", next=CURSOR), {"value": "{{ [page, now, http, ago, found] }}"}]
    async with facade(*steps, settings={"facade": {"vars": {"ago": 5}}}) as host:
        assert await said(host.call("act")) == '["page", "now", "http", 5, [1]]'


async def test_links_that_lead_in_a_circle_are_an_error(tmp_path):
    async def answer(reader, writer):
        following = 3 if b"page=2" in await reader.readuntil(b"\r\n\r\n") else 2
        head = f'HTTP/1.1 200 OK\r\nLink: </list?page={following}>; rel="next"\r\nConnection: close\r\n'
        writer.write(f"{head}Content-Type: application/json\r\nContent-Length: 3\r\n\r\n[1]".encode())
        writer.close()

    document = tmp_path / "api.json"
    document.write_text(json.dumps({"openapi": "3.0.0", "paths": {"/list": {"get": {"operationId": "list"}}}}))
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        api = {"openapi": str(document), "base_url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        settings = {"upstreams": {"api": api}, "facade": {"actions": {"act": {"steps": [paged(tool="api__list")]}}}}
        async with connect(None, {"facade": Facade, "openapi": OpenApi}, settings) as host:
            assert "after page 3, the cursor repeats" in await refused(host.call("act"))
