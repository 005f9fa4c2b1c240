import json
import sys

import pytest

from mcp_footbridge import MissingVariable, SettingsError, expand_references
from mcp_footbridge.testing import connect
from mcp_footbridge_oauth.settings import OAuthSettings
from mcp_footbridge_secrets_env import SecretsEnv
from support import SERVERS

SPELLINGS = ["${env:%s}", "${input:%s}", "{env:%s}", "${%s:-}", "$%s", "%%%s%%", "{{%s}}", "${{secrets.%s}}", "$env:%s"]
MISSPELT = [spelling % "DB_TOKEN" for spelling in SPELLINGS]
REAL = [
    "$ecret99x",
    "$2b$10$abcdefgh",
    "pa$$WORD_X",
    "%AB%CD%EF%",
    "a{{b}}cdefg",
    "$A8F3K2J4H5",
    "{{a8f3k2j4h5g6d7s8}}",
]


async def start(upstream, url=None, env=None, **settings):
    written = {"secrets_env": settings, "upstream_url": url or upstream.url}
    async with connect(upstream, {"secrets_env": SecretsEnv}, written, env=env) as host:
        await host.tools()


@pytest.mark.parametrize("value", ["", "${CRM}", "$CRM", "Bearer ${DB_TOKEN}", "${X:-hunter2}", *MISSPELT])
def test_a_variable_that_holds_a_reference_is_missing(monkeypatch, value):
    monkeypatch.setenv("CRM", value)
    with pytest.raises(MissingVariable, match="CRM") as caught:
        expand_references("Bearer ${CRM}", "The header")
    assert caught.value.name == "CRM" and "hunter2" not in str(caught.value)


@pytest.mark.parametrize("typed", MISSPELT)
async def test_another_spelling_is_named_wherever_it_is_typed(upstream, typed):
    for place in (
        {"headers": {"Authorization": f"Bearer {typed}"}},
        {"headers": {"Cookie": f"a=b; sid={typed}"}},
        {"env": {"MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({"X-Key": typed})}},
        {"arguments": {"echo": {"key": typed}}},
        {"url": f"{upstream.url}?key={typed}"},
        {"url": f"{upstream.url}/{typed}"},
    ):
        with pytest.raises(SettingsError, match=r"Write \$\{DB_TOKEN\}"):
            await start(upstream, **place)
    with pytest.raises(SettingsError, match=r"Write \$\{DB_TOKEN\}"):
        OAuthSettings(client_id="a", client_secret=typed).secret()
    assert not upstream.exchanges


@pytest.mark.parametrize("secret", REAL)
async def test_a_real_secret_is_sent_and_never_quoted(upstream, monkeypatch, secret):
    monkeypatch.setenv("CRM", secret)
    await start(upstream, env={"MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({"X-Key": secret, "X-Auth": "${CRM}"})})
    assert {(x.headers["x-key"], x.headers["x-auth"]) for x in upstream.exchanges} == {(secret, secret)}
    with pytest.raises(SettingsError, match="literal") as caught:
        await start(upstream, headers={"X-Key": secret})
    assert secret.strip("${}%") not in str(caught.value)


def test_what_is_no_credential_may_look_like_a_reference(monkeypatch):
    monkeypatch.setenv("TITLE", "{{name}}")
    for template, value in (("${TITLE}", "{{name}}"), ("$LOG_DIR", "$LOG_DIR")):
        assert expand_references(template, "The variable", credential=False) == value


async def start_local(*arguments, **settings):
    server = (
        f"import runpy, sys; del sys.argv[1:]; runpy.run_path({str(SERVERS / 'sdk_server.py')!r}, None, '__main__')"
    )
    written = {"secrets_env": settings, "upstream_command": [sys.executable, "-c", server, *arguments]}
    async with connect(None, {"secrets_env": SecretsEnv}, written, env={"MODE": "read-only"}) as host:
        return await host.tools()


@pytest.mark.parametrize("typed", ["${DB_TOKEN}", *MISSPELT])
@pytest.mark.parametrize("line", ["--token @", "--api-key=@", "postgres://me:@@db/x", "--url=http://db/?token=@"])
async def test_a_reference_is_no_credential_for_a_command(line, typed):
    with pytest.raises(SettingsError, match=r"reference to DB_TOKEN.*with env"):
        await start_local(*line.replace("@", typed, 1).split())


async def test_a_command_keeps_the_references_that_it_fills_in_itself():
    scripts = ['server --token "${X}"', "psql postgres://me:${X}@db/x", "API_TOKEN=${X} server"]
    header = ["--header", "Authorization: Bearer ${X}"]
    assert await start_local(*scripts, *header, "--title", "{{name}}", "--token", "${MODE}", public=["MODE"])
