"""A command's first word starts the program that the user means."""

from pathlib import Path

from mcp_footbridge import find_program
from support import windows_only

pytestmark = windows_only


def create(*paths):
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()


def test_the_installed_program_comes_before_a_namesake_in_the_working_folder(tmp_path, monkeypatch):
    create(tmp_path / "npx.cmd", tmp_path / "own.exe", tmp_path / "node" / "npx.cmd")
    monkeypatch.chdir(tmp_path)
    path = f';"{tmp_path / "node"}"'
    assert Path(find_program("npx", path)).samefile("node/npx.cmd")
    assert Path(find_program("own", path)).samefile("own.exe")
    assert find_program("absent", path) is None


def test_a_name_with_a_folder_gets_its_extension(tmp_path):
    create(tmp_path / "npx", tmp_path / "npx.cmd")
    assert Path(find_program(str(tmp_path / "npx"))) == tmp_path / "npx.cmd"
    assert Path(find_program(str(tmp_path / "npx.cmd"))) == tmp_path / "npx.cmd"
