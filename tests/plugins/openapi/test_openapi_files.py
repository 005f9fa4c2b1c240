"""A document that is split into files, and what is left out if one of them cannot be read."""

import contextlib
import json
from urllib.parse import unquote

import pytest
from test_openapi import PLUGINS, STRING, listed, one, origin, param, posting
from test_openapi_documents import catalogue, served

from mcp_footbridge.testing import FakeUpstream, connect
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_openapi.document import files
from support import TOKEN, posix_only, refused, said

ID = param("id", required=True, schema=STRING)
SPLIT = {
    "api.json": {"paths": {"$ref": "paths/index.yaml"}, "components": {"schemas": {"$ref": "models.json"}}},
    "paths/index.yaml": {"/notes": {"$ref": "my%20notes.json"}},
    "paths/my notes.json": {
        "put": {
            "operationId": "op",
            "parameters": {"$ref": "#/x-list"},
            "requestBody": {"content": {"application/json": {"schema": {"$ref": "../api.json#/components/schemas/A"}}}},
            "responses": {"404": {"$ref": "unused.json"}},
        },
        "x-list": [{"$ref": "./id.json"}],
    },
    "paths/id.json": ID,
    "models.json": {
        "A": {"type": "object", "properties": {"self": {"$ref": "#/A"}, "b": {"$ref": "#/B"}}},
        "B": STRING,
    },
}
ARGUMENTS = {"id": STRING, "body": {"type": "object", "properties": {"self": {"type": "object"}, "b": STRING}}}


def removing(reference):
    document = one({"$ref": reference}, verb="delete")
    document["paths"]["/things"]["get"] = {"operationId": "kept"}
    return document


@contextlib.asynccontextmanager
async def from_folder(folder, written, **settings):
    for name, value in written.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(value))
    async with FakeUpstream() as api:
        api.script("DELETE", lambda exchange: exchange.respond(204))
        settings["upstreams"] = {"api": {"openapi": str(folder / "api.json"), "base_url": origin(api)}}
        async with connect(None, PLUGINS | {"allowlist": Allowlist}, settings) as host:
            yield host, api


def publish(server, written):
    def answer(exchange):
        value = written.get(unquote(exchange.path.partition("?")[0]).removeprefix("/docs/"))
        return exchange.respond(200, value) if value else exchange.respond(404)

    server.script("GET", answer)


async def test_each_reference_is_relative_to_its_own_file(tmp_path):
    async with from_folder(tmp_path / "a b#é", SPLIT) as (host, _):
        assert (await listed(host))["api__op"]["inputSchema"]["properties"] == ARGUMENTS


async def test_a_subtype_in_a_file_is_chosen_by_its_name_in_the_components(tmp_path):
    cat = {"$ref": "cat.json"}
    pet = {"oneOf": [cat], "discriminator": {"propertyName": "kind"}}
    written = {"api.json": posting(pet, root={"components": {"schemas": {"Cat": cat}}}), "cat.json": {"type": "object"}}
    async with from_folder(tmp_path, written) as (host, _):
        body = (await listed(host))["api__op"]["inputSchema"]["properties"]["body"]
    assert body["anyOf"][0]["properties"]["kind"] == {"enum": ["Cat"]}


async def test_needed_urls_are_fetched_once_with_the_apis_key(upstream):
    publish(upstream, SPLIT)
    async with served(f"{origin(upstream)}/docs/api.json", origin(upstream) + "?k=${K}") as host:
        assert (await listed(host))["api__op"]["inputSchema"]["properties"] == ARGUMENTS
    assert len(upstream.exchanges) == len(SPLIT) and all(TOKEN in each.path for each in upstream.exchanges)


@pytest.mark.parametrize("folder", ["my models", "схемы"])
async def test_a_file_is_the_same_however_its_address_is_escaped(upstream, folder):
    cat = {"$ref": f"{folder}/cat.json"}
    written = {
        "api.json": posting({"$ref": f"{folder}/pet.json"}, root={"components": {"schemas": {"Cat": cat}}}),
        f"{folder}/pet.json": {"type": "object", "discriminator": {"propertyName": "kind"}},
        f"{folder}/cat.json": {"allOf": [{"$ref": "pet.json"}], "properties": {"lives": STRING}},
    }
    publish(upstream, written)
    async with served(f"{origin(upstream)}/docs/api.json", origin(upstream)) as host:
        body = (await listed(host))["api__op"]["inputSchema"]["properties"]["body"]
    assert body["anyOf"][0]["properties"] == {"lives": STRING, "kind": {"enum": ["Cat"]}}
    assert len(upstream.exchanges) == len(written)


async def test_a_url_that_is_down_for_a_moment_loses_nothing(upstream):
    statuses = [200, 503]
    upstream.script(
        "GET", lambda x: x.respond(statuses.pop(), ID) if "id.json" in x.path else x.respond(200, removing("id.json"))
    )
    async with served(f"{origin(upstream)}/api.json", origin(upstream)) as host:
        assert "api__op" in await listed(host)


@pytest.mark.parametrize("reference", ["gone.json", "OTHER/docs/id.json", "FILE"])
async def test_a_url_reaches_only_its_own_origin(upstream, tmp_path, reference):
    (tmp_path / "id.json").write_text(json.dumps(ID))
    async with FakeUpstream() as other:
        reference = reference.replace("OTHER", origin(other)).replace("FILE", (tmp_path / "id.json").as_uri())
        publish(upstream, {"api.json": removing(reference)})
        async with served(f"{origin(upstream)}/docs/api.json", origin(other)) as host:
            assert list(await listed(host)) == ["api__kept"]
        assert not other.exchanges


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        *((way, "own folder") for way in ("../id.json", "%2e%2e/id.json", "..\\id.json", "a/..%2F..%2Fid.json", "ABS")),
        pytest.param("link.json", "own folder", marks=posix_only),
        ("gone.json", "names no file"),
        ("circle.json", "in a circle"),
        ("circle.json#/a/b", "leads nowhere"),
        ("text.json", "no object"),
        ("http://[", "no valid address"),
    ],
)
async def test_an_operation_that_has_lost_a_parameter_cannot_be_called(tmp_path, caplog, reference, words):
    folder = tmp_path / "docs"
    folder.mkdir()
    if reference == "link.json":
        (folder / reference).symlink_to(tmp_path / "id.json")
    written = {"../id.json": ID, "circle.json": {"$ref": "circle.json"}, "text.json": "words"}
    written["api.json"] = removing(reference.replace("ABS", (tmp_path / "id.json").as_posix()))
    async with from_folder(folder, written) as (host, api):
        assert list(await listed(host)) == ["api__kept"]
        assert "Unknown tool" in await refused(host.call("api__op"))
        assert not api.exchanges
    assert "'DELETE /things' (op) is left out" in caplog.text and words in caplog.text


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 1), ("MAX_BYTES", 30)])
async def test_the_files_are_bounded(tmp_path, monkeypatch, caplog, limit, value):
    monkeypatch.setattr(files, limit, value)
    written = {"api.json": removing("a.json"), "a.json": {"$ref": "id.json"}, "id.json": ID}
    async with from_folder(tmp_path, written) as (host, _):
        assert list(await listed(host)) == ["api__kept"]
    assert "beyond the limit" in caplog.text


async def test_whatever_may_hold_a_parameter_or_a_body_is_needed():
    gone = {"$ref": "gone.json"}
    paths = {
        "/item": {**gone, "delete": {}},
        "/shared": {"parameters": [gone], "delete": {}},
        "/list": {"delete": {"parameters": gone}},
        "/whole": {"delete": gone},
        "/body": {"delete": {"requestBody": gone}},
        "/placeless": {"delete": {"parameters": [{"name": "id"}]}},
        "/schema": {"delete": {"parameters": [param("id", required=True, schema=gone)]}},
    }
    tools = await catalogue({"paths": paths})
    assert list(tools) == ["delete_schema"] and tools["delete_schema"]["inputSchema"]["required"] == ["id"]


async def test_reading_more_changes_no_name_that_settings_may_hide(tmp_path):
    paths = {
        "/a": {"delete": {"operationId": "purge"}, "query": {"operationId": "list"}},
        "/b": {"delete": {"$ref": "wipe.json"}, "get": {"operationId": "list"}},
        "/c": {"$ref": "item.json"},
    }
    written = {"api.json": {"paths": paths}, "wipe.json": {"operationId": "wipe"}}
    written["item.json"] = {"delete": {"operationId": "purge", "summary": "Another."}}
    async with from_folder(tmp_path, written, allowlist={"deny": ["api__purge", "api__delete_b"]}) as (host, api):
        tools = {tool["description"]: name for name, tool in (await listed(host)).items()}
        assert set(tools) == {"QUERY /a", "GET /b", "Another."} and tools["GET /b"] == "api__list"
        await said(host.call(tools["Another."]))
        assert [each.path for each in api.exchanges] == ["/c"]
