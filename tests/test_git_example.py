"""examples/git, over the real mcp-server-git and a real repository."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from mcp_footbridge.testing import spawn
from support import ROOT, refused, require, said


@pytest.fixture
def git(tmp_path):
    def run(*arguments):
        return subprocess.check_output([program, "-C", tmp_path / "repo", *arguments], encoding="utf-8").strip()

    program = require(shutil.which("git"), "needs git")
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo" / "notes.txt").write_text("one\n")
    run("init", "--initial-branch", "main")
    for key, value in {"user.name": "test", "user.email": "test@example.com", "commit.gpgsign": "false"}.items():
        run("config", key, value)
    run("add", ".")
    run("commit", "-m", "Start")
    (tmp_path / "repo" / "notes.txt").write_text("one\ntwo\n")
    return run


@pytest.fixture
async def host(git, tmp_path):
    settings = shutil.copy(ROOT / "examples" / "git" / "bridge.toml", tmp_path)
    env = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    async with spawn("--config", settings, env=env, cwd=tmp_path / "repo") as spawned:
        await spawned.handshake()
        yield spawned
    assert b"matches no tool" not in spawned.stderr and b"binds nothing" not in spawned.stderr


async def test_a_change_is_seen_committed_and_recorded(host, git, tmp_path):
    assert list(await host.tools()) == ["what_changed", "show_commit", "commit_files"]
    assert "+two" in await said(host.call("what_changed"))
    answer = await said(host.call("commit_files", files=["notes.txt"], message="Счёт {{ 2 }}", branch="more"))
    assert answer == f"Committed {git('rev-parse', 'more')[:10]} on more."
    assert "Счёт {{ 2 }}" in await said(host.call("show_commit", revision="more"))
    records = [json.loads(line) for line in (tmp_path / "audit.jsonl").read_text().splitlines()]
    writes = [record for record in records if record["event"] == "write"]
    action = next(record for record in records if record["tool"] == "commit_files")
    assert [write["tool"] for write in writes] == ["git_add", "git_create_branch", "git_checkout", "git_commit"]
    assert {write["parent"] for write in writes} == {action["id"]}


async def test_what_is_refused_leaves_the_repository_as_it_was(host, git, tmp_path):
    before = git("status", "--porcelain", "--branch")
    assert "flag" in await refused(host.call("show_commit", revision=f"--output={tmp_path / 'leak'}"))
    assert "files" in await refused(host.call("commit_files", files=["."], message="All"))
    assert "Unknown tool" in await refused(host.call("git_reset", repo_path="."))
    answer = await refused(host.call("commit_files", files=["notes.txt"], message="More", branch="main"))
    assert "already exists" in answer and "Undone: stage_files." in answer and "git_" not in answer
    assert git("status", "--porcelain", "--branch") == before
