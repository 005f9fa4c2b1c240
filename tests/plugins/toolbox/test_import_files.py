"""The files that `import` writes spread no secret, and a damaged host's file is refused."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge_toolbox import via
from mcp_footbridge_toolbox.importing.command import main
from support import needs_git

CONTENT = json.dumps({"mcpServers": {"db": {"command": "db", "args": ["unrecognised"]}}})
posix = pytest.mark.skipif(os.name == "nt", reason="needs file modes")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    Path(".mcp.json").write_text(CONTENT)
    return tmp_path / ".mcp.json"


def staged():
    subprocess.run(["git", "add", "-A"], check=True)
    return subprocess.run(["git", "ls-files"], check=True, capture_output=True, text=True).stdout.splitlines()


@posix
def test_the_settings_are_private_also_if_they_were_there_already(path):
    main([str(path), "--output", "out.toml"])
    assert stat.S_IMODE(os.stat("out.toml").st_mode) == 0o600
    os.chmod("out.toml", 0o644)
    main([str(path), "--output", "out.toml", "--replace"])
    assert stat.S_IMODE(os.stat("out.toml").st_mode) == 0o600


@posix
def test_a_file_that_takes_the_printed_settings_becomes_private(path):
    with open("out.toml", "wb") as output:
        subprocess.run([sys.executable, "-m", "mcp_footbridge", "import", path], stdout=output, check=True)
    assert stat.S_IMODE(os.stat("out.toml").st_mode) == 0o600


@posix
def test_nothing_is_written_through_a_dangling_link(path):
    os.symlink("elsewhere.toml", "out.toml")
    with pytest.raises(SettingsError, match="not overwritten"):
        main([str(path), "--output", "out.toml"])
    assert not os.path.exists("elsewhere.toml")


@posix
@pytest.mark.parametrize(
    ("ignored", "flags", "expected"),
    [
        (".mcp.json", [], [".gitignore"]),
        (".mcp.json", ["--output", "new folder/[a].toml"], [".gitignore"]),
        ("", [], [".gitignore", ".mcp.json", "footbridge-claude-code.toml"]),
    ],
)
def test_git_picks_up_the_settings_only_with_the_hosts_file_and_never_the_backup(path, ignored, flags, expected):
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".gitignore").write_text(ignored)
    main([str(path), "--replace", *flags])
    assert staged() == expected


@needs_git
def test_settings_that_git_insists_on_are_not_written(path):
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".gitignore").write_text(".mcp.json\n!*.toml\n")
    with pytest.raises(SettingsError, match="git would pick up"):
        main([str(path), "--replace"])
    assert staged() == [".gitignore"]


@posix
def test_each_import_has_a_backup_of_its_own(path, tmp_path):
    for _ in range(2):
        path.write_text(CONTENT)
        main([str(path), "--replace"])
    assert [backup.read_text() for backup in tmp_path.glob("state/*/backups/*.json")] == [CONTENT, CONTENT]


@pytest.mark.parametrize("command", [main, lambda arguments: via.main([*arguments, "check"])], ids=["import", "via"])
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"a": ' + "[" * 700 + "]" * 700 + "}", "nested"),
        ("a.json", "// deep\n" + "[" * 100_000, "nested"),
        ("a.toml", "a = " + "[" * 100_000, "nested"),
        ("a.toml", "a." * 100_000 + "a = 1", "nested"),
        ("a.json", '{"a": "' + '\\"' * 100_000, "cut off"),
        ("a.json", '{"a": [' + "/* " * 100_000, "cut off"),
        ("a.toml", '[mcp_servers.a]\nargs = ["a", ', "cut off"),
    ],
    ids=range(7),
)
def test_a_damaged_file_is_refused(path, command, name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(SettingsError, match=cause):
        command([name])
