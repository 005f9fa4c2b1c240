"""An operation that nobody sees is not expanded, and the others share their converted components."""

import asyncio
import json
import random
import sys

import pytest
from test_openapi import OBJECT, STRING, listed, param, rest

from mcp_footbridge import Plugin, hook
from mcp_footbridge.testing import FakeUpstream
from mcp_footbridge_allowlist import Allowlist
from mcp_footbridge_annotate import Annotate
from mcp_footbridge_facade import Facade
from mcp_footbridge_guard import Guard
from mcp_footbridge_openapi.document.parser import Document
from mcp_footbridge_openapi.operations import tool as operations
from mcp_footbridge_openapi.schemas import converter as schemas
from support import said

PLUGINS = {"allowlist": Allowlist, "annotate": Annotate, "facade": Facade, "guard": Guard}
# Each operation has one argument, which has the operation's name.
VERBS = {"a": "get", "b": "post", "c": "post"}
ITEMS = {name: {"operationId": name, "parameters": [param(name, schema=OBJECT)]} for name in VERBS}
DOCUMENT = {"paths": {f"/{name}": {verb: ITEMS[name]} for name, verb in VERBS.items()}}
ACTIONS = {"act": {"description": "Act.", "steps": [{"tool": "api__b"}]}}
ONLY_A = {"allowlist": {"allow": ["api__a"]}}


@pytest.fixture
def expanded(monkeypatch):
    names = []

    def convert(document, given, **options):
        names.extend(given)
        return schemas.convert(document, given, **options)

    monkeypatch.setattr(operations, "convert", convert)
    return names


@pytest.mark.parametrize(
    ("written", "table", "wanted"),
    [
        ({}, {}, "abc"),
        ({**ONLY_A, "guard": {}}, {}, "a"),
        ({"allowlist": {"deny": ["api__b"]}}, {}, "ac"),
        ({"allowlist": {"read_only": True}}, {}, "a"),
        ({"allowlist": {"read_only": True}}, {"annotate": {"read_only": ["c"]}}, "ac"),
        ({**ONLY_A, "guard": {"rules": {"api__c": {"c": {"no_flags": True}}}}}, {}, "ac"),
        ({"facade": {"actions": ACTIONS, "expose": ["api__c"]}, "allowlist": {"allow": ["*"]}}, {}, "bc"),
        ({"facade": {}}, {}, "abc"),
    ],
)
async def test_only_what_is_seen_is_expanded(expanded, written, table, wanted):
    async with rest(DOCUMENT, plugins=PLUGINS, written=written, **table) as (host, _):
        tools = await listed(host)
    assert "".join(expanded) == wanted
    assert all(name[-1] in tool["inputSchema"]["properties"] for name, tool in tools.items() if name != "act")


@pytest.mark.parametrize(
    ("place", "written"), [("describe", ONLY_A), ("guard", ONLY_A), ("compose", {"facade": {"actions": ACTIONS}})]
)
async def test_another_plugin_beneath_or_beside_gets_every_schema(place, written):
    seen = []

    class Reader(Plugin):
        stage, always = place, True

        @hook
        def on_list(self, tools):
            seen.extend(name for tool in tools for name in tool["inputSchema"].get("properties", ()))

    async with rest(DOCUMENT, plugins={**PLUGINS, "reader": Reader}, written=written) as (host, _):
        await listed(host)
    assert set(seen) == set(VERBS)


async def test_a_command_sees_every_schema(tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(DOCUMENT))
    async with FakeUpstream() as api:
        table = f'[upstreams.api]\nopenapi = "api.json"\nbase_url = "{api.url}"'
        (tmp_path / "bridge.toml").write_text(f'allowlist.allow = ["api__a"]\n{table}')
        words = ["-m", "mcp_footbridge", "tools", "--raw", "--json", "--config", str(tmp_path / "bridge.toml")]
        process = await asyncio.create_subprocess_exec(sys.executable, *words, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
    assert output.count(b'"additionalProperties"') == len(VERBS)


class Forgetful(dict):
    def __setitem__(self, *_):
        pass


@pytest.mark.parametrize("size", [3, 12, 60])
def test_sharing_components_changes_no_schema(size):
    dice = random.Random(size)

    def link():
        ref = {"$ref": f"#/s/{dice.randrange(size)}"}
        return dice.choice([ref, {**ref, "nullable": True}, {"items": ref}, {"oneOf": [ref, STRING]}, {"allOf": [ref]}])

    models = {str(n): {"properties": {"x": link(), "y": link(), "z": STRING}} for n in range(size)}
    document, shared = Document(json.dumps({"paths": {}, "s": models}).encode()), {}
    for name in list(models)[:12]:
        given = {"body": {"$ref": f"#/s/{name}"}}
        alone = schemas.convert(document, given, uploads=False, components=Forgetful())
        assert schemas.convert(document, given, uploads=False, components=shared) == alone
    assert shared


async def test_a_501_did_not_run():
    records = []

    class Listener(Plugin):
        always = True

        @hook
        def on_event(self, event):
            if event.kind == "end":
                records.append(event.call.record.effect)

    async with FakeUpstream() as api:
        statuses = iter([501, 200])
        api.script("POST", lambda x: x.respond(next(statuses), b"words"))
        async with rest(DOCUMENT, plugins={"listener": Listener}, base_url=api.url) as (host, _):
            await listed(host)
            assert (await host.call("api__b"))["isError"]
            await said(host.call("api__b"))
    assert records == ["none", "ran"]
