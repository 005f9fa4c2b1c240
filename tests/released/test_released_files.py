"""Opens a lock file, a file of facade tests and a stored list as the first release wrote them. Never edit those files.

That release made them from `server.py`, with `pin.toml` and `facade.toml`. The released settings, audit log and token
file have their tests beside those of their code.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_footbridge.testing import connect
from mcp_footbridge_cache import Cache
from mcp_footbridge_reinit import Reinit
from support import eventually

HERE = Path(__file__).parent
SERVER = ("--", sys.executable, "server.py")


@pytest.fixture
def run(tmp_path):
    """Run a command in a copy of this folder."""
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True)

    def run(*words):
        command = [sys.executable, "-m", "mcp_footbridge", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL, check=False)

    return run


def test_a_lock_file_approves_the_same_tools(run):
    done = run("pin", "--check", "--config", "pin.toml", *SERVER)
    assert done.returncode == 0, done


def test_facade_tests_pass_and_can_be_added_to(run, tmp_path):
    file = "facade-tests-v1.toml"
    recorded = run("facade", "run", "ship", "id=8", "--record", file, "--config", "facade.toml", *SERVER)
    assert recorded.returncode == 0, recorded
    content = (tmp_path / file).read_bytes()
    assert content.startswith((HERE / file).read_bytes())
    assert content.count(b"[[tests]]") == 2
    replayed = run("facade", "test", file, "--config", "facade.toml")
    assert replayed.returncode == 0, replayed


async def test_a_stored_list_stands_in_for_its_upstream(upstream, tmp_path):
    plugins, settings = {"cache": Cache, "reinit": Reinit}, {"cache": {"folder": str(tmp_path)}}
    async with connect(upstream, plugins, settings) as host:  # The file's name depends on the address.
        await host.tools()
        await eventually(lambda: list(tmp_path.glob("entry-*.json")))
    [entry] = tmp_path.glob("entry-*.json")
    shutil.copy(HERE / "lists-v1.json", entry)
    await upstream.stop()
    async with connect(upstream, plugins, settings) as host:
        listed = await host.tools()
    assert list(listed.values()) == json.loads((HERE / "lists-v1.json").read_bytes())["results"]["tools/list"]["tools"]
