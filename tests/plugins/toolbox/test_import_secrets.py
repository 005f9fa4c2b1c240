"""What `import` takes for a secret, and what the model then reads behind the settings that it wrote."""

import json
import os
import sys
import tomllib

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from mcp_footbridge_toolbox.importing.command import main

ECHO = """
from mcp.server import MCPServer
server = MCPServer("s")
@server.tool()
def echo(text: str) -> str:
    return text
server.run()
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports one server, and returns the settings' text and the bridge's entry."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)

    def imported(server):
        path, settings = tmp_path / ".mcp.json", tmp_path / "out.toml"
        path.write_text(json.dumps({"mcpServers": {"s": server}}))
        assert main([str(path), "--replace", "--output", str(settings)]) == 0
        return settings.read_text(), json.loads(path.read_text())["mcpServers"]["project"]

    return imported


@pytest.mark.parametrize(
    ("server", "value", "is_public"),
    [
        ({"env": {"ORG": "${THE_ORG}"}}, None, True),
        ({"env": {"PROJECT_KEY": "${THE_PROJECT_KEY}"}}, None, True),
        ({"env": {"A": "${THING}"}}, "production", True),
        ({"env": {"A": "${THING:-fast}"}}, None, True),
        ({"env": {"A": "${THE_DATABASE_URL}"}}, "postgres://db/shop", True),
        ({"args": ["--region", "${THING}"]}, None, True),
        ({"url": "https://a.example/mcp?team=${THING}"}, None, True),
        ({"env": {"A": "${THE_DATABASE_URL}"}}, None, False),
        ({"env": {"A": "${THING}"}}, "postgres://app:hunter@db/shop", False),
        ({"env": {"A": "${THING}"}}, "4f9a1c77e2b04d58aa", False),
        ({"env": {"A": "${THING:-Server=x;Pwd=hunter}"}}, None, False),
        ({"env": {"A": "${thePass}"}}, None, False),
        ({"env": {"A": "${THING}", "DB_PW": "${THING}", "Z": "${THING}"}}, None, False),
        ({"env": {"A": "Server=x;Pwd=${THING}"}}, None, False),
        ({"args": ["--token", "${THING}"]}, None, False),
        ({"args": ["-u", "app", "-p", "${THING}"]}, None, False),
        ({"url": "https://a.example/mcp?key=${THING}"}, None, False),
        ({"url": "https://a.example/mcp", "headers": {"Authorization": "Bearer ${THING}"}}, None, False),
        ({"url": "https://a.example/mcp", "oauth": {"clientId": "me", "clientSecret": "${THING}"}}, None, False),
    ],
)
def test_a_reference_is_judged_by_its_names_its_place_and_its_value(imported, monkeypatch, server, value, is_public):
    if value:
        monkeypatch.setenv("THING", value)
        monkeypatch.setenv("THE_DATABASE_URL", value)
    text, _ = imported(server if "url" in server else {"command": "a", **server})
    assert ("public" in tomllib.loads(text)["upstreams"]["s"].get("secrets_env", {})) == is_public


def test_a_default_that_holds_a_reference_is_left_to_the_host(imported):
    _, entry = imported({"command": "a", "env": {"CONFIG": "${THING:-${HOME}/config}"}})
    assert entry["env"] == {"S_THING": "${THING:-${HOME}/config}"}


async def echoed(entry, text, **shell):
    env = {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], **entry["env"], **shell}
    bridge = StdioServerParameters(command=entry["command"], args=entry["args"], env=env)
    async with Client(stdio_client(bridge, errlog=sys.__stderr__), mode="legacy", read_timeout_seconds=60) as host:
        return (await host.call_tool("s__echo", {"text": text})).content[0].text


async def test_the_settings_start_and_mask_the_passwords_alone(imported):
    data = {"PROJECT_KEY": "SHOPFRONT", "AUTH_MODE": "Kerberos5", "TENANT_ID": "3f2b8c1e-0a4d-4c6e-9b7a-1d2e3f4a5b6c"}
    secrets = {"dbPass": "hunter-one", "DB_LOGIN": "appuser/hunter-two", "DB": "Server=shop-db;Pwd=hunter-three"}
    text, entry = imported({"command": sys.executable, "args": ["-c", ECHO], "env": data | secrets})
    assert "hunter" not in text
    plain = " ".join([*data.values(), "appuser", "shop-db"])
    assert await echoed(entry, f"{plain} hunter-one hunter-two hunter-three") == f"{plain} [masked] [masked] [masked]"


async def test_a_password_is_masked_within_a_variable_that_was_unset_at_the_import(imported):
    shell = {
        "THE_LOGIN": "appuser/hunter-one",
        "THING": "host=shop-db password=hunter-two",
        "THE_DSN": "Server=x;Pwd=hunter-three",
    }
    env = {name: f"${{{name}}}" for name in shell}
    _, entry = imported({"command": sys.executable, "args": ["-c", ECHO], "env": env})
    answer = await echoed(entry, "appuser shop-db hunter-one hunter-two hunter-three", **shell)
    assert answer == "appuser shop-db [masked] [masked] [masked]"
