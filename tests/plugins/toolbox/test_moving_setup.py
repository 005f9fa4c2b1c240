"""What `setup` makes of the hosts' servers, of projects, and of an earlier import."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from everyday import run, run_at_terminal, settings, tools_of, variables, write_files
from moving_home import (
    CRM,
    FILES,
    SECRET,
    URL,
    entries,
    give,
    leave,
    move_in,
    path_of,
    profile_of,
    set_up,
    snapshot,
    write,
)

from mcp_footbridge import default_variables_path
from mcp_footbridge_toolbox.importing.command import main as run_import
from mcp_footbridge_toolbox.importing.private_files import git_picks_up
from support import needs_git, posix_only

OTHER = {"type": "http", "url": URL + "/other", "headers": {"Authorization": "Bearer sk-other-77aa01c3d9e4f5b6"}}
RELEASED = """\
# Settings for mcp-footbridge, imported from ~/.claude.json.

[upstreams.crm]
url = "{url}"
# Ask Support before changing this.
secrets_env.headers.Authorization = "Bearer ${{CRM_AUTHORIZATION}}"

[search]
above = 25

[truncate]
outline = true
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return move_in(tmp_path, monkeypatch)


def served():
    return {name: profile["upstreams"] for name, profile in settings()["profiles"].items()}


def imported_by_the_release(more="", url=URL, **env):
    path = write(Path.home() / "footbridge-claude-code.toml", RELEASED.format(url=url) + more)
    launch = {"command": sys.executable, "args": ["-m", "mcp_footbridge", "--config", str(path)]}
    give("claude-code", bridge={"type": "stdio", **launch, "env": {"CRM_AUTHORIZATION": SECRET, **env}})


def deny_in_claude(*rules):
    write(Path.home() / ".claude/settings.json", {"permissions": {"deny": list(rules)}})


def test_one_server_in_several_spellings_is_one_upstream_and_each_host_passes_its_variable():
    give("claude-code", crm={"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${KEY}"}})
    give("cursor", sales={"url": URL, "headers": {"authorization": "Bearer ${env:KEY}"}})
    give("codex", crm={"url": URL, "bearer_token_env_var": "KEY", "tool_timeout_sec": 900})
    give("gemini", crm={"httpUrl": URL, "headers": {"Authorization": "Bearer $KEY"}, "timeout": 30000})
    set_up()
    assert list(settings()["upstreams"]) == ["crm"]
    assert settings()["upstreams"]["crm"]["request_timeout"] == 900
    assert entries("cursor")["bridge"]["env"] == {"KEY": "${env:KEY}"}
    assert "KEY" in entries("codex")["bridge"]["env_vars"]


def test_two_servers_of_one_name_stay_apart_with_their_own_secrets():
    give("claude-code", crm=CRM)
    give("cursor", crm=OTHER)
    set_up()
    assert served() == {"claude-code": ["crm"], "cursor": ["crm-cursor"]}
    header = settings()["upstreams"]["crm-cursor"]["secrets_env"]["headers"]["Authorization"]
    assert variables()[header.removeprefix("Bearer ${")[:-1]].startswith("sk-other")


async def test_one_hosts_rules_do_not_bind_another(upstream):
    give("claude-code", crm={"type": "http", "url": upstream.url})
    give("codex", crm={"url": upstream.url, "enabled_tools": ["write"]})
    give("cursor", crm={"url": upstream.url})
    deny_in_claude("mcp__crm__write")
    set_up()
    seen = [await tools_of(host) - {"read_more"} for host in ("claude-code", "codex", "cursor")]
    assert seen == [{"crm__echo"}, {"crm__write"}, {"crm__echo", "crm__write"}]


def test_a_server_that_one_host_has_disabled_is_off_only_there():
    give("codex", files=FILES | {"enabled": False}, crm={"url": URL})
    give("cursor", files=FILES)
    set_up()
    assert served() == {"codex": ["crm"], "cursor": ["files"]}


def test_a_secret_is_not_stored_under_a_name_that_a_real_variable_would_win(monkeypatch):
    monkeypatch.setenv("CRM_AUTHORIZATION", "something else")
    give("cursor", crm=CRM)
    set_up()
    assert variables() == {"CRM_AUTHORIZATION_2": SECRET}


def test_the_host_still_fills_in_its_references_and_a_secret_default_moves():
    server = FILES | {"env": {"API_TOKEN": f"${{MY_TOKEN:-{SECRET}}}", "MODE": "${MODE:-fast}"}}
    give("claude-code", files=server)
    set_up()
    assert sorted(entries("claude-code")["bridge"]["env"].values()) == ["${MODE:-fast}", "${MY_TOKEN:-}"]
    assert {path.name for path, content in snapshot().items() if SECRET.encode() in content} == {"variables.toml"}
    leave()
    assert entries("claude-code") == {"files": server}


def test_a_second_run_picks_up_a_new_server_and_keeps_the_entrys_keys():
    give("codex", crm={"url": URL, "enabled_tools": ["echo"]})
    set_up()
    give("codex", bridge=entries("codex")["bridge"] | {"required": True}, files=FILES | {"env_vars": ["REGION"]})
    set_up()
    assert list(entries("codex")) == ["bridge"]
    assert entries("codex")["bridge"]["required"] is True
    assert "REGION" in entries("codex")["bridge"]["env_vars"]
    assert settings()["profiles"]["codex"]["allowlist"]["allow"] == ["crm__echo", "files__*"]


def test_a_projects_servers_stay_that_projects(home, monkeypatch):
    project = home / "shop"
    give("cursor", project / ".cursor/mcp.json", files=FILES)
    give("cursor", crm=CRM)
    write(
        path_of("claude-code"), {"mcpServers": {"crm": CRM}, "projects": {str(project): {"mcpServers": {"f": FILES}}}}
    )
    monkeypatch.chdir(project)
    set_up("--trust")
    assert served() == {"claude-code": ["crm"], "claude-code-shop": ["f"], "cursor": ["crm"], "cursor-shop": ["f"]}
    assert list(entries("cursor", project / ".cursor/mcp.json")) == ["project"]
    assert list(entries("claude-code", project=project)) == ["local"]
    monkeypatch.chdir(home)
    leave()
    assert entries("cursor", project / ".cursor/mcp.json") == {"files": FILES}
    assert entries("claude-code", project=project) == {"f": FILES}


@needs_git
def test_a_file_that_a_team_commits_is_left_alone(home, monkeypatch, capsys):
    give("claude-code", home / "shop/.mcp.json", files=FILES)
    monkeypatch.chdir(home / "shop")
    subprocess.run(["git", "init", "-q"], check=True)
    before = snapshot()
    assert set_up() == 0
    assert snapshot() == before
    assert "files stays as it is: git picks up this file" in capsys.readouterr().out


@needs_git
def test_secrets_are_kept_out_of_a_home_folder_in_git():
    subprocess.run(["git", "init", "-q"], check=True)
    give("cursor", crm=CRM)
    set_up()
    assert "variables.toml" not in subprocess.check_output(["git", "status", "-uall", "--short"], text=True)


@pytest.mark.parametrize("command", [("secret", "set", "KEY"), ("add", "-")])
@needs_git
async def test_a_command_before_any_setup_keeps_secrets_out_of_git(command):
    await asyncio.to_thread(subprocess.run, ["git", "init", "-q"], check=True)
    await run(*command, stdin=json.dumps({"files": FILES | {"env": {"API_TOKEN": SECRET}}}))
    assert SECRET in str(variables())
    assert not git_picks_up(default_variables_path())


def test_a_host_without_servers_gets_an_entry_until_leave():
    give("cursor", crm=CRM)
    write(path_of("claude-code"), {"theme": "dark"})
    set_up()
    assert served() == {"cursor": ["crm"], "claude-code": []}
    before = snapshot()
    set_up()
    assert snapshot() == before
    leave()
    assert entries("claude-code") == {}


def test_a_new_server_joins_the_top_level_allow_list():
    write_files('allowlist.allow = ["old__get"]\n[profiles.mine]\nupstreams = []\n')
    give("cursor", crm=CRM)
    set_up()
    assert settings()["allowlist"]["allow"] == ["old__get", "crm__*"]


async def test_a_removed_server_leaves_no_record():
    give("cursor", crm=CRM, files=FILES)
    set_up()
    await run("remove", "crm")
    assert "crm" not in default_variables_path().with_name("hosts.json").read_text().lower()


@posix_only
def test_what_an_import_left_behind_is_made_private_and_named(home, capsys):
    imported_by_the_release()
    left = [home / "footbridge-claude-code.toml", write(home / ".claude.json.2.bak", SECRET)]
    for path in left:
        path.chmod(0o644)
    set_up()
    assert [path.stat().st_mode & 0o777 for path in left] == [0o600, 0o600]
    assert ".claude.json.2.bak is left from an import" in capsys.readouterr().out


def test_the_backup_of_an_import_is_named_when_it_is_taken_over(capsys):
    give("cursor", crm=CRM)
    run_import([str(path_of("cursor")), "--replace"])
    set_up()
    assert "-mcp.json is left from an import" in capsys.readouterr().out


def test_a_damaged_file_does_not_stop_the_other_hosts():
    write(path_of("cursor"), '{"mcpServers": {')
    give("claude-code", crm=CRM, own=CRM | {"headersHelper": "get-headers"})
    assert set_up() == 1
    assert set(entries("claude-code")) == {"bridge", "own"}


def test_a_server_that_was_added_before_goes_to_every_host():
    write_files(f'[upstreams.early]\nurl = "{URL}/early"\n')
    give("cursor", files=FILES)
    write(path_of("claude-code"), {"theme": "dark"})
    set_up()
    assert served() == {"cursor": ["files", "early"], "claude-code": ["early"]}
    assert profile_of("claude-code") == "claude-code"


def test_two_files_that_a_host_merges_get_entries_of_different_names():
    second = path_of("opencode").with_suffix(".jsonc")
    give("opencode", crm={"type": "remote", "url": URL})
    give("opencode", second, files={"type": "local", "command": ["files-server"]})
    set_up()
    assert [*entries("opencode"), *entries("opencode", second)] == ["bridge", "bridge-2"]


def test_a_second_run_from_another_shell_changes_nothing(monkeypatch):
    give("codex", files=FILES)
    set_up()
    before = snapshot()
    monkeypatch.setenv("SSL_CERT_FILE", "other.pem")
    set_up()
    assert snapshot() == before


def test_a_server_is_checked_only_with_its_own_hosts_variables(home, monkeypatch):
    for host in ("cursor", "vscode"):
        env_file = write(home / f"{host}.env", f"API_KEY=key-of-{host}\n")
        give(host, **{host: {"command": host, "envFile": str(env_file)}})
    seen = {}
    monkeypatch.setattr(
        "mcp_footbridge_toolbox.moving.setup.check_servers",
        lambda names: seen.update(dict.fromkeys(names, os.environ.get("API_KEY"))) or {},
    )
    set_up()
    assert seen == {"cursor": "key-of-cursor", "vscode": "key-of-vscode"}


def test_an_import_is_taken_over_with_its_edits_and_secrets(home):
    edits = '[allowlist]\ndeny = ["crm__drop"]\n[audit]\npath = "audit.jsonl"\n'
    imported_by_the_release(edits, HTTPS_PROXY="http://127.0.0.1:2")
    give("cursor", crm=CRM)
    set_up()
    profile = settings()["profiles"]["claude-code"]
    assert served() == {"claude-code": ["crm"], "cursor": ["crm"]}
    assert profile["allowlist"] == {"deny": ["crm__drop"]}
    assert profile["audit"] == {"path": str(home / "audit.jsonl")}
    assert entries("claude-code")["bridge"]["env"] == {"HTTPS_PROXY": "http://127.0.0.1:2"}
    assert variables() == {"CRM_AUTHORIZATION": SECRET}
    assert any(b"# Ask Support" in content for path, content in snapshot().items() if path.name == "settings.toml")


def test_a_denied_call_write_tool_is_not_bypassed_or_dropped():
    imported_by_the_release()
    deny_in_claude("mcp__bridge__call_write_tool")
    set_up()
    assert "search" not in settings()
    assert settings()["profiles"]["claude-code"]["search"] == {"above": 25}
    leave()
    assert profile_of("claude-code") == "claude-code"
    assert list(entries("claude-code")) == ["bridge"]


def test_rules_follow_an_imported_server_that_needs_another_name():
    imported_by_the_release()
    give("gemini", crm=OTHER | {"excludeTools": ["drop"]})
    run_import([str(path_of("gemini")), "--replace"])
    give("gemini", bridge=entries("gemini")["bridge"] | {"excludeTools": ["crm__wipe"]})
    set_up()
    assert settings()["profiles"]["gemini"]["allowlist"]["deny"] == ["crm-gemini__drop", "crm-gemini__wipe"]
    assert sorted(variables().values()) == [SECRET, "sk-other-77aa01c3d9e4f5b6"]
    leave()
    assert entries("gemini")["crm"]["excludeTools"] == ["drop", "wipe"]


def test_an_import_whose_variables_restrict_it_by_name_is_not_renamed(capsys):
    write_files(f'[upstreams.crm]\nurl = "{URL}/other"\n')
    imported_by_the_release(MCP_BRIDGE_DENIED_TOOLS="crm__drop")
    before = entries("claude-code")["bridge"]
    set_up()
    assert entries("claude-code")["bridge"] == before
    assert "another server is named crm too" in capsys.readouterr().out


def test_a_new_server_does_not_open_the_hosts_variables_to_an_imports_servers():
    imported_by_the_release('[upstreams.old]\ncommand = ["old-server"]\n')
    give("claude-code", files=FILES)
    set_up()
    assert served() == {"claude-code": ["crm", "old", "files"]}
    assert "secrets_env" not in settings()["profiles"]["claude-code"]


def test_an_entry_that_must_have_a_servers_name_gives_it_back():
    servers = {"files": FILES | {"env": {}}, "crm": {"httpUrl": URL}}
    write(path_of("gemini"), {"mcpServers": servers, "mcp": {"allowed": ["files", "crm"]}})
    set_up()
    assert list(entries("gemini")) == ["files"]
    assert settings()["history"] == {}
    leave()
    assert entries("gemini") == servers


def test_a_bridge_with_the_users_own_flags_stays(capsys):
    own = {"command": "mcp-footbridge", "args": [URL]}
    give("cursor", mine=own, files=FILES)
    set_up()
    assert entries("cursor")["mine"] == own
    assert "mine stays" in capsys.readouterr().out


async def test_without_a_terminal_nothing_changes():
    give("cursor", crm=CRM)
    before, done = snapshot(), await run("setup", stdin="y\n")
    assert done.status == 1
    assert snapshot() == before
    assert "setup --yes" in done.all
    assert "\x1b" not in done.all


@posix_only
async def test_at_a_terminal_it_asks_and_then_checks(upstream):
    give("cursor", crm={"url": upstream.url})
    before = snapshot()
    await run_at_terminal("setup", answers={"Go ahead?": ""})
    assert snapshot() == before
    done = await run_at_terminal("setup", answers={"Go ahead?": "y"})
    assert "2 tools" in done.all
    assert "Restart Cursor" in done.all
    assert list(json.loads(path_of("cursor").read_text())["mcpServers"]) == ["bridge"]
