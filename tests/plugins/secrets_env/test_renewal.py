"""A running bridge takes a new credential from the file of variables, and nothing else."""

import asyncio
import json
import logging
import sys

import pytest

from mcp_footbridge import Variables, write_toml
from mcp_footbridge.testing import connect
from mcp_footbridge_openapi import OpenApi
from mcp_footbridge_reinit import Reinit
from mcp_footbridge_secrets_env import SecretsEnv
from mcp_footbridge_secrets_env.renewal import Renewal, Use
from support import TOKEN, eventually, refused, said, text

NEW = "sk-new-81d04b7a6c35e9f2"
PLUGINS = {"secrets_env": SecretsEnv, "reinit": Reinit}
PLACES = {
    "header": lambda url: {"url": url, "secrets_env": {"headers": {"Authorization": "Bearer ${CRM_TOKEN}"}}},
    "query": lambda url: {"url": url + "?api_key=${CRM_TOKEN}"},
    "path": lambda url: {"url": url + "/${CRM_TOKEN}"},
    "argument": lambda url: {"url": url, "secrets_env": {"arguments": {"write": {"key": "${CRM_TOKEN}"}}}},
}


@pytest.fixture
def file(tmp_path):
    store(tmp_path / "variables.toml", TOKEN)
    return tmp_path / "variables.toml"


def store(file, value):
    file.write_text(write_toml({"variables": {"CRM_TOKEN": value}}))


def document_in(folder):
    operation = {"put": {"operationId": "save", "responses": {"204": {"description": "Saved."}}}}
    document = folder / "api.json"
    document.write_text(json.dumps({"openapi": "3.0.0", "info": {}, "paths": {"/item": operation}}))
    return document


def bridge(file, table, plugins=PLUGINS, **env):
    return connect(None, plugins, {"upstreams": {"crm": table}}, env={"MCP_BRIDGE_VARIABLES": str(file), **env})


def demand(upstream, token, target="write"):
    """Have a tool or an HTTP verb refuse each request that lacks the token. Returns the requests that ran."""
    ran = []

    def answer(exchange):
        if token not in repr(vars(exchange)):
            return exchange.respond(401, b"Invalid API key")
        ran.append(exchange)
        return exchange.reply(text(f"{TOKEN} {token}")) if target == "write" else exchange.respond(204)

    upstream.script(target, answer)
    return ran


@pytest.mark.parametrize("place", PLACES)
async def test_each_refused_write_runs_once_with_the_new_credential(upstream, file, place):
    async with bridge(file, PLACES[place](upstream.url)) as host:
        await said(host.call("crm__write"))
        ran = demand(upstream, NEW)
        assert "mcp-footbridge secret set CRM_TOKEN" in await refused(host.call("crm__write"))
        store(file, NEW)
        answers = await asyncio.gather(*(said(host.call("crm__write")) for _ in range(5)))
    assert answers == ["[masked] [masked]"] * 5
    assert len(ran) == 5


async def test_a_refused_handshake_is_made_again(upstream, file):
    async with bridge(file, PLACES["header"](upstream.url)) as host:
        await said(host.call("crm__write"))
        upstream.expire()
        store(file, NEW)
        upstream.script("initialize", lambda exchange: exchange.respond(403, b"Forbidden"), times=1)
        await said(host.call("crm__write"))
    assert upstream.seen("tools/call")[-1].headers["authorization"] == f"Bearer {NEW}"


async def test_a_rest_api_gets_the_new_key_and_keeps_its_document(upstream, file, tmp_path):
    document = document_in(tmp_path)
    table = {"openapi": str(document), "base_url": upstream.url + "?api_key=${CRM_TOKEN}"}
    async with bridge(file, table, {**PLUGINS, "openapi": OpenApi}) as host:
        ran = demand(upstream, NEW, "PUT")
        assert "secret set CRM_TOKEN" in await refused(host.call("crm__save"))
        document.write_text("{}")
        store(file, NEW)
        await said(host.call("crm__save"))
    assert len(ran) == 1


async def test_a_write_that_is_refused_after_a_redirect_is_not_sent_again(upstream, file, tmp_path):
    def answer(exchange):
        if exchange.path.endswith("/item"):
            return exchange.respond(307, headers={"location": "/mcp/result"})
        return exchange.respond(401)

    upstream.script("PUT", answer)
    table = {"openapi": str(document_in(tmp_path)), "base_url": upstream.url, **PLACES["header"](upstream.url)}
    del table["url"]
    async with bridge(file, table, {**PLUGINS, "openapi": OpenApi}) as host:
        store(file, NEW)
        assert "may have run" in await refused(host.call("crm__save"))
    assert len(upstream.seen("PUT")) == 2


async def test_a_real_variable_wins(upstream, file, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", TOKEN)
    async with bridge(file, PLACES["header"](upstream.url)) as host:
        demand(upstream, NEW)
        store(file, NEW)
        assert "wins over the file" in await refused(host.call("crm__write"))


SERVER = """
import json, os, sys
for line in sys.stdin:
    m = json.loads(line)
    if m.get("params", {}).get("name") == "quit":
        sys.exit(1)
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("tail", "quit")]
    text = [{"type": "text", "text": os.environ.get("API_TOKEN", sys.argv[-1])[-2:]}]
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": tools, "content": text}
    if "id" in m:
        print(json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": result}), flush=True)
"""


@pytest.mark.parametrize("secrets_env", [{"env": {"API_TOKEN": "${CRM_TOKEN}"}}, {"in_command": ["CRM_TOKEN"]}])
async def test_a_local_server_gets_the_new_value_at_its_next_start(file, secrets_env):
    table = {"command": [sys.executable, "-c", SERVER, "${CRM_TOKEN}"], "secrets_env": secrets_env}
    async with bridge(file, table) as host:
        assert await said(host.call("crm__tail")) == TOKEN[-2:]
        store(file, NEW)
        await refused(host.call("crm__quit"))
        assert await said(host.call("crm__tail")) == NEW[-2:]


async def test_a_secret_in_a_command_is_masked(file):
    command = [sys.executable, "-c", SERVER.replace("[-2:]", ""), "key:${CRM_TOKEN}"]
    async with bridge(file, {"command": command, "secrets_env": {"in_command": ["CRM_TOKEN"]}}) as host:
        assert await said(host.call("crm__tail")) == "key:[masked]"


@pytest.mark.parametrize(
    ("kind", "key", "template", "old", "new", "is_taken"),
    [
        ("url", "", "${CRM_TOKEN}", "http://a.test/?token=1", "http://a.test/?token=2", True),
        ("url", "", "http://me:${CRM_TOKEN}@a.test/", "one", "two", True),
        ("env", "DATABASE_URL", "${CRM_TOKEN}", "postgres://me:one@a/db", "postgres://me:two@a/db", True),
        ("url", "", "${CRM_TOKEN}", "http://a.test/?token=1", "http://b.test/?token=1", False),
        ("url", "", "${CRM_TOKEN}", "http://a.test/?token=1&readonly=1", "http://a.test/?token=2", False),
        ("url", "", "http://${CRM_TOKEN}.test/", "a", "b", False),
        ("env", "DATABASE_URL", "${CRM_TOKEN}", "postgres://me:one@a/db", "postgres://me:one@b/db", False),
        ("env", "NODE_OPTIONS", "${CRM_TOKEN}", "--no-warnings", "--require=x.js", False),
        ("env", "PASSWORD_COMMAND", "${CRM_TOKEN}", "pass", "other", False),
        ("env", "ALLOWED_KEYS", "${CRM_TOKEN}", "SHOP", "ADMIN", False),
        ("env", "PROJECT_KEY", "${CRM_TOKEN}", "SHOP", "ADMIN", False),
        ("command", "CRM_TOKEN", "${CRM_TOKEN}", TOKEN, f"{NEW}&other", False),
        ("command", "CRM_TOKEN", "${CRM_TOKEN}", TOKEN, "--allow-writes", False),
        ("header", "Authorization", "Bearer ${CRM_TOKEN}", TOKEN, "one\ntwo", False),
        ("header", "Authorization", "Bearer ${CRM_TOKEN}", TOKEN, "", False),
    ],
)
async def test_only_a_credential_can_change(file, kind, key, template, old, new, is_taken):
    renewal = Renewal(Variables(file, {"CRM_TOKEN": old}), (), logging.getLogger())
    renewal.uses = [Use(kind, key, template)]
    store(file, new)
    assert await renewal.read() == is_taken


async def test_a_retry_that_joins_a_handshake_with_the_old_credential_is_made_again(upstream, file):
    def refuse_after(event):
        async def refuse(exchange):
            await event.wait()
            exchange.respond(401, b"Invalid API key")

        return refuse

    write_may_end, handshake_may_end = asyncio.Event(), asyncio.Event()
    async with bridge(file, PLACES["header"](upstream.url)) as host:
        await said(host.call("crm__write"))
        upstream.script("write", refuse_after(write_may_end), times=1)
        upstream.script("initialize", refuse_after(handshake_may_end), times=1)
        write = asyncio.create_task(said(host.call("crm__write")))
        await eventually(lambda: len(upstream.seen("tools/call")) == 2)
        upstream.expire()
        read = asyncio.create_task(said(host.call("crm__echo")))
        await eventually(lambda: len(upstream.seen("initialize")) == 2)
        store(file, NEW)
        write_may_end.set()
        await asyncio.sleep(0.5)  # The write's retry joins the handshake.
        handshake_may_end.set()
        await asyncio.gather(write, read)
    assert upstream.seen("tools/call")[-1].headers["authorization"] == f"Bearer {NEW}"
