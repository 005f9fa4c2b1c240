"""Tests `via`, and that an import loses nothing without saying so."""

import asyncio
import json
import shlex
import tomllib

import pytest
from test_commands import failures, run

from support import TOKEN, posix_only


async def imported(folder, name, content):
    """Import a new file with --replace. Return what was said, the settings, and the file's path."""
    path, output = folder / name, folder / "out.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    done = await run("import", path, "--replace", "--output", output)
    assert done.status == 0, done.all
    return done.err, tomllib.loads(output.read_text()), path


@posix_only
async def test_the_command_that_import_prints_checks_with_the_secrets_that_moved(upstream, tmp_path):
    server = {"url": upstream.url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    said, _, path = await imported(tmp_path, "my folder/.mcp.json", {"mcpServers": {"a": server}})
    checked, called, bare = await asyncio.gather(
        run(*shlex.split(said.splitlines()[-1])[1:]),
        run("via", path, "call", "a__echo", f"text={TOKEN}"),
        run("check", "--json", "--config", tmp_path / "out.toml"),
    )
    assert checked.status == 0 and "All is well" in checked.out and TOKEN not in said + checked.all
    assert called.out == "[masked]\n" and upstream.seen("tools/call")[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert bare.status == 2 and "via FILE check" in failures(bare)["settings"]["remedy"]


async def test_via_fills_in_references_and_names_what_only_the_host_has(upstream, tmp_path):
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".env").write_text("FILED=from-the-file\n")
    headers = 'X-A = "${FILED}", X-B = "${PASSED}", X-C = "${ASKED}"'
    (tmp_path / "b.toml").write_text(f'upstream_url = "{upstream.url}"\nsecrets_env.headers = {{ {headers} }}')
    entry = {
        "command": "uvx",
        "args": ["--from", "mcp-footbridge", "mcp-footbridge", "--config", "${workspaceFolder}/b.toml"],
        "env": {"PASSED": "${env:OUTER}", "ASKED": "${input:key}"},
        "envFile": "${workspaceFolder}/.env",
    }
    path = tmp_path / ".vscode" / "mcp.json"
    path.write_text(json.dumps({"servers": {"one": entry, "two": entry, "other": {"command": "x"}}}))
    env = {"OUTER": "from-the-shell"}
    unchosen, lacking, whole = await asyncio.gather(
        run("via", path, "tools"),
        run("via", "--name", "two", path, "tools", env=env),
        run("via", "--name", "two", path, "tools", env=env | {"ASKED": "typed-by-hand"}),
    )
    assert unchosen.status == 2 and unchosen.err.endswith(": one, two.\n")
    assert lacking.status == 2 and "VS Code fills in ASKED" in lacking.err
    sent = [upstream.exchanges[0].headers[name] for name in ("x-a", "x-b", "x-c")]
    assert whole.status == 0 and sent == ["from-the-file", "from-the-shell", "typed-by-hand"]


@pytest.mark.parametrize("limit", ["NaN", "Infinity", "-5", "1" + "0" * 400])
async def test_a_time_limit_that_cannot_be_used_is_named(tmp_path, limit):
    text = f'{{"mcpServers": {{"a": {{"command": "a", "timeout": {limit}}}}}}}'
    said, settings, _ = await imported(tmp_path, ".gemini/settings.json", text)
    assert "a: Not carried over: timeout" in said and "request_timeout" not in settings["upstreams"]["a"]


async def test_a_short_secret_moves_and_the_values_that_stay_are_named(tmp_path):
    servers = {
        "a": {"command": "a", "env": {"PIN": "4711", "OTP_SEED": "JBSWY3DP", "LED_PIN": "17", "WORD": "opal"}},
        "b": {"url": "https://mcp.example/?pin=4712", "headers": {"X-Passcode": "4713"}},
    }
    said, settings, path = await imported(tmp_path, ".mcp.json", {"mcpServers": servers})
    moved = json.loads(path.read_text())["mcpServers"]["project"]["env"]
    assert sorted(moved.values()) == ["4711", "4712", "4713", "JBSWY3DP"]
    assert not [secret for secret in moved.values() if secret in json.dumps(settings)]
    assert "in the settings: LED_PIN of a, WORD of a." in said and "opal" not in said


async def test_codexs_questions_are_kept_and_its_approvals_are_named(tmp_path):
    text = """
[mcp_servers.a]
command = "a"
tools.drop.approval_mode = "prompt"
tools.get.approval_mode = "approve"
tools.off = { enabled = false, odd = 1 }
[mcp_servers.b]
command = "b"
default_tools_approval_mode = "prompt"
[mcp_servers.c]
command = "c"
default_tools_approval_mode = "writes"
[mcp_servers.d]
command = "d"
default_tools_approval_mode = "newer"
"""
    said, settings, path = await imported(tmp_path, ".codex/config.toml", text)
    entries = tomllib.loads(path.read_text())["mcp_servers"]
    assert (settings["guard"]["confirm"], settings["allowlist"]["deny"]) == (["a__drop", "b__*"], ["a__off"])
    assert list(entries) == ["d", "project"] and entries["project"]["default_tools_approval_mode"] == "writes"
    assert "not carried over for get." in said and "Not carried over: tools.off.odd." in said


async def test_advice_says_how_to_get_the_same_settings(upstream, tmp_path):
    _, _, path = await imported(tmp_path, ".mcp.json", {"mcpServers": {"a": {"url": upstream.url}}})
    with (tmp_path / "out.toml").open("a") as file:
        file.write('[pin]\npath = "a.lock"\n')
    checked, demo = await asyncio.gather(run("via", path, "check"), run("via", path, "demo", "--unknown"))
    assert "via HOSTFILE pin" in " ".join(checked.out.split())
    assert f"mcp-footbridge via {shlex.quote(str(path))} COMMAND" in " ".join(checked.err.split())
    assert demo.err.endswith("unrecognized arguments: --unknown\n")


async def test_the_audit_log_is_off_until_it_is_uncommented(tmp_path):
    _, settings, _ = await imported(tmp_path, ".mcp.json", {"mcpServers": {"a": {"command": "a"}}})
    text = (tmp_path / "out.toml").read_text()
    for line in ("[audit]", "path =", "flow ="):
        text = text.replace(f"# {line}", line)
    assert "audit" not in settings
    assert tomllib.loads(text) == settings | {"audit": {"path": "audit.jsonl", "flow": True}}


@pytest.mark.parametrize("names", ["a", "ab"])
async def test_rules_for_any_server_are_written_once_and_pass_check(upstream, tmp_path, names):
    (tmp_path / ".claude").mkdir()
    rules = {"deny": ["mcp__*__drop_table", "mcp__*__gone"], "ask": ["mcp__*__write"]}
    (tmp_path / ".claude/settings.json").write_text(json.dumps({"permissions": rules}))
    upstream.add_tool("drop.table")
    _, settings, path = await imported(tmp_path, ".mcp.json", {"mcpServers": {n: {"url": upstream.url} for n in names}})
    assert settings["allowlist"]["deny"] == ["*__drop?table", "*__gone"]
    assert settings["guard"]["confirm"] == ["*__write"]
    checked, listed = await asyncio.gather(run("via", path, "check"), run("via", path, "tools"))
    assert checked.status == 0, checked.all
    assert "a__echo" in listed.out
    assert "drop" not in listed.out


async def test_a_dollar_in_a_secret_of_gemini_clis_arrives_unchanged(upstream, tmp_path):
    server = {"httpUrl": upstream.url + "?key=x9$Kq2z", "headers": {"X-Api-Key": "pa\\$word1"}}
    _, _, path = await imported(tmp_path, ".gemini/settings.json", {"mcpServers": {"a": server}})
    (entry,) = json.loads(path.read_text())["mcpServers"].values()
    assert entry["env"] == {"A_KEY": "x9\\$Kq2z", "A_X_API_KEY": "pa\\$word1"}
    await run("via", path, "call", "a__echo", "text=hi")
    (call,) = upstream.seen("tools/call")
    assert call.headers["x-api-key"] == "pa$word1"
    assert call.path.endswith("?key=x9%24Kq2z")


async def test_a_variable_that_gemini_cli_would_expand_is_refused(tmp_path):
    path, env = tmp_path / "settings.json", {"DB_PASSWORD": "x9$Kq2z"}
    path.write_text(json.dumps({"mcpServers": {"a": {"command": "a", "args": ["--password", "$DB_PASSWORD"]}}}))
    runs = await asyncio.gather(
        run("import", path, env=env),
        run("host", "gemini", "https://a.example/mcp?key=${DB_PASSWORD}", env=env),
        run("host", "gemini", "https://a.example/mcp?key=x9$Kq2z"),
    )
    for done in runs:
        assert "would expand" in " ".join(done.err.split())
        assert not done.out
        assert "Kq2z" not in done.all
