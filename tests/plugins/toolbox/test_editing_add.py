"""Tests `add` as a real process, and which of a README's values it takes for placeholders."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from everyday import run, run_at_terminal, settings, settings_text, tools_of, two_hosts, variables, write_files
from servers.authority import Authority

from mcp_footbridge.testing import FakeUpstream
from mcp_footbridge_toolbox.editing.files import UserFiles
from mcp_footbridge_toolbox.editing.new_servers import new_servers
from mcp_footbridge_toolbox.hosts import read_snippet
from support import TOKEN, posix_only

FAILS = [sys.executable, "-c", "import os, sys; sys.exit('refused ' + os.environ['API_TOKEN'])"]


async def test_a_remote_server_goes_to_each_host_with_its_secret_apart(upstream):
    two_hosts(upstream.url, 'allowlist.allow = ["crm__echo"]\n[profiles.cursor-shop]\nupstreams = []\n')
    flags = ["--transport", "http", "--scope", "user", "-H", f"Authorization: Bearer {TOKEN}", "X-Team: blue"]
    done = await run("add", *flags, "notes", upstream.url)
    assert done.status == 0, done.all
    assert "2 tools" in done.out
    assert "Restart Cursor and Codex " in done.out
    assert TOKEN not in done.all + settings_text()
    assert "\x1b" not in done.all
    assert variables() == {"NOTES_AUTHORIZATION": TOKEN}
    assert settings()["upstreams"]["notes"]["secrets_env"]["headers"]["X-Team"] == "blue"
    assert settings()["profiles"]["cursor-shop"]["upstreams"] == []
    assert await tools_of("codex") == {"crm__echo", "notes__echo", "notes__write"}


async def test_a_server_that_fails_is_reported_without_its_secret(upstream):
    two_hosts(upstream.url)
    done = await run("add", "notes", "--host", "codex", "-e", f"API_TOKEN={TOKEN}", "--", *FAILS)
    assert done.status == 1
    assert "refused [masked]" in done.out
    assert TOKEN not in done.all
    assert [profile["upstreams"] for profile in settings()["profiles"].values()] == [["crm"], ["crm", "notes"]]


async def test_before_any_setup_it_says_what_comes_next_and_where_to_sign_in(upstream):
    async with FakeUpstream() as site:
        Authority(site, upstream)
        done = await run("add", "notes", upstream.url)
    assert done.status == 0, done.all
    assert "mcp-footbridge login --upstream notes" in done.out
    assert "mcp-footbridge setup" in done.out


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["CRM", "http://127.0.0.1:1", "-H", f"X-Key: {TOKEN}"], "already a server crm"),
        (["a", "http://127.0.0.1:1", "-H", TOKEN], "Write each header"),
        (["a", "http://127.0.0.1:1", "-e", f"KEY={TOKEN}"], "-e would do nothing"),
        (["a", "tool", f"--key={TOKEN}"], "flags go after --"),
        (["a", "http://127.0.0.1:1", "--scope", "project"], "Leave out --scope"),
        (["-"], "not valid JSON"),
    ],
)
async def test_what_is_refused_changes_nothing_and_is_not_quoted(words, error):
    two_hosts("http://127.0.0.1:1")
    before, done = settings_text(), await run("add", *words, stdin=f'{{"a": {{"url": "{TOKEN}')
    assert done.status == 2
    assert error in done.all
    assert TOKEN not in done.all
    assert (settings_text(), variables()) == (before, {})


async def test_a_projects_scope_goes_to_the_entry_of_the_working_folder(upstream, tmp_path):
    two_hosts(upstream.url, "[profiles.cursor-shop]\nupstreams = []\n")
    entry = {"command": "mcp-footbridge", "args": ["--profile", "cursor-shop"]}
    (tmp_path / "shop" / ".cursor").mkdir(parents=True)
    (tmp_path / "shop" / ".cursor" / "mcp.json").write_text(json.dumps({"mcpServers": {"project": entry}}))
    home = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    done = await run("add", "-s", "project", "notes", upstream.url, cwd=tmp_path / "shop", env=home)
    assert "Added notes for cursor-shop." in done.out


async def test_a_readmes_restrictions_hold_and_the_other_servers_keep_their_tools(upstream):
    two_hosts(upstream.url)
    text = f'```json\n// Add this.\n"my notes": {{"httpUrl": "{upstream.url}", "includeTools": ["echo"]}},\n```\n'
    assert (await run("add", "-", stdin=text)).status == 0
    assert await tools_of("cursor") == {"crm__echo", "crm__write", "my-notes__echo"}


async def test_a_restriction_from_before_the_setup_holds_after_it(upstream, tmp_path):
    await run("add", "notes", "-", stdin=json.dumps({"url": upstream.url + "?a", "includeTools": ["echo"]}))
    (tmp_path / ".cursor").mkdir()
    (tmp_path / ".cursor" / "mcp.json").write_text(json.dumps({"mcpServers": {"crm": {"url": upstream.url}}}))
    home = dict.fromkeys(["HOME", "USERPROFILE", "APPDATA", "CODEX_HOME", "CLAUDE_CONFIG_DIR"], str(tmp_path))
    await run("setup", "--yes", cwd=tmp_path, env=home)
    assert await tools_of("cursor") - {"read_more"} == {"crm__echo", "crm__write", "notes__echo"}


async def test_without_a_terminal_it_says_how_to_set_a_placeholder(upstream):
    entry = {"url": upstream.url, "headers": {"Authorization": "Bearer <YOUR_TOKEN>"}}
    done = await run("add", "notes", "-", stdin=json.dumps(entry))
    assert done.status == 1
    assert "mcp-footbridge secret set NOTES_AUTHORIZATION" in done.out
    assert "YOUR_TOKEN" not in settings_text()
    await run("secret", "set", "NOTES_AUTHORIZATION", stdin=TOKEN)
    assert (await run("check")).status == 0


@posix_only
async def test_it_asks_at_the_terminal_while_the_json_comes_through_a_pipe(upstream):
    entry = {"type": "http", "url": upstream.url, "headers": {"X-A": "${input:pat}", "X-Team": "<your team>"}}
    inputs = [{"id": "pat", "description": "Personal pass", "password": True}]
    text = json.dumps({"inputs": inputs, "servers": {"notes": entry}})
    done = await run_at_terminal("add", "-", stdin=text, answers={"Personal pass": "plainword", "X-Team": "blue"})
    assert done.status == 0, done.all
    assert "plainword" not in done.all
    assert "\x1b[32mok" in done.all
    assert variables() == {"NOTES_X_A": "plainword"}
    assert settings()["upstreams"]["notes"]["secrets_env"] == {"headers": {"X-A": "${NOTES_X_A}", "X-Team": "blue"}}


def added(entry, answer="ANSWER"):
    """Return the entry's table, the variables, and for each question whether its answer is hidden."""
    files, file, hidden = UserFiles(), read_snippet(json.dumps(entry), "s"), []
    [new] = new_servers(files, file, file.entries, lambda question: hidden.append(question.hidden) or answer)
    return new.table, files.variables, hidden


@pytest.mark.parametrize(
    "value",
    [
        *("<YOUR_TOKEN>", "<token>", "YOUR_API_KEY", "your-api-key-here", "yourApiKey", "Your API key", "[YOUR_KEY]"),
        *("xoxb-your-bot-token", "ghp_xxxxxxxxxxxx", "sk-...", "API_KEY_HERE", "{{API_KEY}}", "${input:key}"),
        *("REPLACE_ME", "${user_config.key}"),
    ],
)
def test_a_secrets_placeholder_is_replaced_whole(value):
    table, stored, hidden = added({"command": "x", "env": {"API_KEY": value}})
    assert table["secrets_env"] == {"env": {"API_KEY": "${S_API_KEY}"}}
    assert stored == {"S_API_KEY": "ANSWER"}
    assert hidden == [True]


@pytest.mark.parametrize(
    ("word", "filled"),
    [
        ("/path/to/other/dir", "ANSWER"),
        ("--root=/absolute/path/to/dir", "--root=ANSWER"),
        ("https://your-company.example.com/wiki", "https://ANSWER.example.com/wiki"),
        ("your.email@example.com", "ANSWER"),
        ("${UNSET_REGION:-eu}", "eu"),
        *(
            (word, word)
            for word in ("@scope/server@latest", "print('<b>'); x = 1", "yourself", "./...", "a<b>c", "{{title}}")
        ),
    ],
)
def test_only_a_placeholder_among_the_arguments_is_asked_for(word, filled):
    assert added({"command": "x", "args": [word]})[0]["command"] == ["x", filled]


def test_a_password_in_a_url_is_not_named_after_the_user():
    assert added({"command": "x", "args": ["postgresql://me:<password>@db/app"]})[1] == {"S_PASSWORD": "ANSWER"}


@pytest.mark.parametrize(("start", "end"), [(0, -1), (1, None), (1, -2), (16, None), (16, -1)])
def test_the_outer_braces_may_be_cut_off(start, end):
    assert read_snippet('{"mcpServers": {"a": {"command": "x"}}}'[start:end]).entries == {"a": {"command": "x"}}


def test_a_new_secret_takes_no_name_that_is_in_use(monkeypatch):
    write_files("", S_API_KEY="another's")
    monkeypatch.setenv("S_API_KEY_2", "a real one")
    assert added({"command": "x", "env": {"API_KEY": TOKEN}})[1] == {"S_API_KEY": "another's", "S_API_KEY_3": TOKEN}


def test_a_reference_to_a_stored_variable_stays_a_secret():
    write_files("", SHARED=TOKEN)
    table, _, hidden = added({"command": "x", "env": {"A": "${env:SHARED}"}})
    assert (table["secrets_env"], hidden) == ({"env": {"A": "${SHARED}"}}, [])


async def test_a_refused_key_is_a_failure_and_no_reason_to_sign_in():
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(401)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        done = await run("add", "crm", url, "--header", "X-Api-Key: sk-wrong-5d1e07c9e2a85d36")
        server.shutdown()
    assert "FAIL" in done.all
    assert done.status == 1
