"""`leave` gives back the servers as they are now, and drops no restriction and spreads no secret for it."""

import stat
import subprocess

import pytest
from everyday import settings, variables
from moving_home import CRM, FILES, SECRET, URL, entries, give, leave, move_in, path_of, set_up, write

from mcp_footbridge_toolbox.editing.files import editing
from support import needs_git, posix_only

CODEX_CRM = {"url": URL, "http_headers": CRM["headers"]}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    move_in(tmp_path, monkeypatch)
    write(path_of("codex"), "# Mine.\n")
    give("codex", crm=CODEX_CRM, files=FILES)
    give("claude-code", crm=CRM, files=FILES)
    set_up()
    return tmp_path


def change(*keys, to):
    with editing() as files:
        files.settings.set(keys, to)
        files.save()


def test_a_new_token_and_a_new_url_go_back_and_the_rest_of_the_file_stays():
    with editing() as files:
        files.variables["CRM_AUTHORIZATION"] = "sk-new-0a1b2c3d4e5f6a7b"
        files.save()
    change("upstreams", "crm", "url", to=URL + "/v2")
    path_of("codex").write_text('model = "new"\n' + path_of("codex").read_text())
    assert leave() == 0
    headers = {"Authorization": "Bearer sk-new-0a1b2c3d4e5f6a7b"}
    assert entries("codex")["crm"] == {"url": URL + "/v2", "http_headers": headers}
    assert path_of("codex").read_text().startswith('model = "new"\n# Mine.\n')


def test_a_hidden_tool_keeps_its_server_only_where_the_host_cannot_hide_it(capsys):
    change("allowlist", "deny", to=["crm__drop"])
    assert leave() == 0
    assert entries("codex") == {"crm": CODEX_CRM | {"disabled_tools": ["drop"]}, "files": FILES}
    assert set(entries("claude-code")) == {"bridge", "files"}
    assert settings()["profiles"]["claude-code"]["upstreams"] == ["crm"]
    assert list(variables().values()) == [SECRET]
    assert "crm stays behind the bridge: Claude Code cannot hide the tools drop" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("allowlist", "read_only"), True),
        (("allowlist", "deny"), ["crm__drop_*"]),
        (("allowlist", "deny_resources"), ["file:*"]),
        (("profiles", "codex", "guard", "rules"), {"crm__*": {"limit": {"maximum": 5}}}),
        (("pin", "path"), "lock.json"),
        (("upstreams", "crm", "secrets_env", "arguments"), {"echo": {"key": "${CRM_AUTHORIZATION}"}}),
    ],
)
def test_a_restriction_that_only_the_bridge_has_keeps_the_server(keys, value):
    change(*keys, to=value)
    leave()
    assert "crm" not in entries("codex")
    assert "bridge" in entries("codex")


def test_the_hosts_rule_for_the_entry_is_not_dropped(home):
    write(home / ".claude/settings.json", {"permissions": {"deny": ["mcp__bridge__crm__drop"]}})
    leave()
    assert set(entries("claude-code")) == {"bridge", "files"}


def test_a_hook_for_all_tools_keeps_nothing(home):
    write(home / ".claude/settings.json", {"hooks": {"PreToolUse": [{"matcher": "*", "hooks": []}]}})
    leave()
    assert entries("claude-code") == {"crm": CRM, "files": FILES}


def test_a_disabled_server_is_not_turned_on():
    change("upstreams", "files", "enabled", to=False)
    leave()
    assert entries("codex")["files"]["enabled"] is False
    assert "files" not in entries("claude-code")


def test_a_newer_server_of_the_same_name_is_not_overwritten():
    give("claude-code", files={"command": "newer"})
    leave()
    assert entries("claude-code")["files"] == {"command": "newer"}
    assert entries("claude-code")["files-2"]["command"] == "files-server"


def test_a_variable_that_a_server_inherited_from_the_entry_goes_with_it():
    give("claude-code", bridge=entries("claude-code")["bridge"] | {"env": {"PATH": "/opt/bin"}})
    leave()
    assert entries("claude-code") == {"crm": CRM, "files": FILES | {"env": {"PATH": "/opt/bin"}}}


@posix_only
def test_a_file_that_gets_a_secret_becomes_private_and_a_link_stays_one(home):
    target = path_of("codex").rename(home / "real.toml")
    target.chmod(0o644)
    path_of("codex").symlink_to(target)
    leave()
    assert path_of("codex").is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


@needs_git
def test_no_secret_goes_into_a_file_that_git_would_pick_up():
    subprocess.run(["git", "init", "-q", str(path_of("codex").parent)], check=True)
    leave()
    assert set(entries("codex")) == {"bridge", "files"}
    assert entries("claude-code")["crm"] == CRM
