"""What a user gets from the built wheels, outside the checkout."""

import os
import subprocess
import sys

import pytest

from mcp_footbridge.testing import spawn
from support import ROOT, refused, said


def run(*arguments, **options):
    done = subprocess.run([*map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *projects):
    """A new environment with these projects alone. Third-party packages are borrowed, so no index is needed."""
    for project in projects:
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder / "wheels", cwd=ROOT / project)
    uv = (sys.executable, "-m", "uv", "--no-config", "--offline", "--no-cache")
    run(*uv, "venv", "--python", sys.executable, folder / "venv")
    python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    run(*uv, "pip", "install", "--python", python, "--no-deps", *(folder / "wheels").iterdir())
    site = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'), end='')")
    with open(os.path.join(site, "sitecustomize.py"), "w", encoding="utf-8") as file:
        file.write(BORROW.format(path=os.path.dirname(os.path.dirname(pytest.__file__))))
    return [str(python.with_name("mcp-footbridge"))]


BORROW = """
import sys
from importlib.machinery import PathFinder

class Borrowed:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return None if path or name.startswith("mcp_footbridge") else PathFinder.find_spec(name, [{path!r}])

sys.meta_path.append(Borrowed)
"""


async def test_the_core_alone_relays_and_takes_no_plugins_setting(upstream, tmp_path):
    command = install(tmp_path, "core")
    async with spawn(upstream.url, command=command, cwd=tmp_path) as host:
        await host.handshake()
        assert await said(host.call("write")) == "written"
    assert b"with no plugin" in host.stderr
    async with spawn(upstream.url, command=command, cwd=tmp_path, env={"MCP_BRIDGE_ALLOWED_TOOLS": "echo"}) as host:
        assert await host.process.wait() == 2
    assert b"not installed" in host.stderr


async def test_the_core_with_the_allowlist_and_an_outside_plugin(upstream, tmp_path):
    command = install(tmp_path, "core", "plugins/allowlist", "examples/quota")
    env = {"MCP_BRIDGE_ALLOWED_TOOLS": "echo", "MCP_BRIDGE_QUOTA_CALLS": "1"}
    async with spawn(upstream.url, command=command, cwd=tmp_path, env=env) as host:
        await host.handshake()
        assert list(await host.tools()) == ["echo"]
        assert (await said(host.call("echo", text="once"))).startswith("once")
        assert "quota" in await refused(host.call("echo"))


def test_the_demo_passes():
    assert run(sys.executable, "-m", "mcp_footbridge", "demo").count("  ok ") == 7


def test_the_demo_fails_if_a_plugin_does_not_do_its_job():
    changes = "demo.ALLOWED.append('delete_user'); demo.QUERY = 'handbook'; demo.SELECTION = 'invoices[0].id'"
    sabotage = f"from mcp_footbridge_toolbox import demo; {changes}; exit(demo.main([]))"
    done = subprocess.run([sys.executable, "-c", sabotage], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert all(f"FAILED {name}" in done.stdout for name in ("allowlist", "search", "select"))
