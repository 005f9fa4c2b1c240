"""`setup` moves a project's servers only if the user has let the host run them, and checks them in that project."""

from pathlib import Path

import pytest
from everyday import settings
from moving_home import CRM, FILES, entries, give, move_in, path_of, set_up, snapshot, write

from mcp_footbridge_toolbox.hosts import HOSTS


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = move_in(tmp_path, monkeypatch) / "shop"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("host", [name for name, host in HOSTS.items() if host.tables and host.project_files])
def test_a_project_that_no_host_knows_stays_until_it_is_trusted(host, project, capsys):
    path = project / HOSTS[host].project_files[0]
    give(host, path, files={"type": "local", "command": ["files-server"]} if host == "opencode" else FILES)
    before = snapshot()
    set_up()
    assert snapshot() == before
    assert "setup --trust" in capsys.readouterr().out
    set_up("--trust")
    assert list(entries(host, path)) == ["project"]


@pytest.mark.parametrize(("is_trusted", "names"), [(False, ["files"]), (True, ["project"])])
def test_a_project_cannot_approve_its_own_servers(project, is_trusted, names):
    write(path_of("claude-code"), {"projects": {str(project): {"hasTrustDialogAccepted": is_trusted}}})
    write(project / ".claude/settings.json", {"enableAllProjectMcpServers": True})
    give("claude-code", project / ".mcp.json", files=FILES)
    set_up()
    assert list(entries("claude-code", project / ".mcp.json")) == names


def test_a_later_server_does_not_join_an_entry_that_may_be_approved(project):
    path = project / ".vscode/mcp.json"
    give("vscode", path, crm=CRM)
    set_up("--trust")
    give("vscode", path, files=FILES)
    set_up()
    assert list(entries("vscode", path)) == ["project", "files"]


def test_a_copy_of_the_users_entry_does_not_take_the_projects_servers(project):
    give("cursor", crm=CRM)
    set_up()
    give("cursor", project / ".cursor/mcp.json", files=FILES, **entries("cursor"))
    set_up("--trust")
    assert settings()["profiles"]["cursor"]["upstreams"] == ["crm"]
    assert settings()["profiles"]["cursor-shop"]["upstreams"] == ["files"]


def test_a_projects_server_is_checked_in_its_project(project, monkeypatch):
    write(path_of("claude-code"), {"projects": {str(project): {"mcpServers": {"files": FILES}}}})
    monkeypatch.chdir(project.parent)
    seen = {}
    monkeypatch.setattr(
        "mcp_footbridge_toolbox.moving.setup.check_servers",
        lambda names: seen.update(dict.fromkeys(names, Path.cwd())) or {},
    )
    set_up()
    assert seen == {"files": project}
