"""The manual's examples work as they are printed."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest

from mcp_footbridge.commands import Parser, Setup
from mcp_footbridge.testing import connect
from mcp_footbridge_facade.recording.file import read_suite
from mcp_footbridge_script import Script
from support import ROOT, said

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")])


def examples(language):
    """Return the pages' blocks of code, each under its page's path and its number there."""
    pattern = re.compile(rf"^ *```{language}\n(.*?)^ *```", re.M | re.S)
    return {
        f"{page.relative_to(ROOT).as_posix()}:{number}": code
        for page in PAGES
        for number, code in enumerate(pattern.findall(page.read_text("utf-8")), 1)
    }


PYTHON, TOML = examples("python"), examples("toml")
QUOTA, TEST, COMMAND = (f"docs/writing-a-plugin.md:{number}" for number in (1, 2, 3))
ACTION, SCRIPT = "docs/facade.md:1", "docs/script.md:1"
ENTRY_POINT, FACADE_TESTS = "docs/writing-a-plugin.md:1", "docs/facade-tests.md:1"


def defined_by(*names):
    namespace = {"__name__": __name__}
    for name in names:
        exec(PYTHON[name], namespace)
    return namespace


def test_each_python_example_has_a_test_here():
    assert PYTHON.keys() == {QUOTA, COMMAND, TEST, ACTION, SCRIPT}


async def test_the_plugin_passes_its_test():
    await defined_by(QUOTA, TEST)["test_the_call_after_the_last_is_refused"]()


def test_the_plugin_is_that_of_the_example_package():
    assert (ROOT / "examples/quota/src/mcp_footbridge_quota/__init__.py").read_text("utf-8").endswith(PYTHON[QUOTA])


def test_the_command_counts_the_tools():
    program = f"{PYTHON[COMMAND]}\nimport sys\nsys.exit(main(sys.argv[1:]))"
    server = [sys.executable, str(ROOT / "tests/released/server.py")]
    assert subprocess.check_output([sys.executable, "-c", program, "--", *server], text=True) == "2\n"


async def test_the_action_in_python_waits_for_the_build(upstream):
    builds = defined_by(ACTION)["Builds"]
    builds.pause, states = 0, ["passed", "running", "queued"]
    upstream.add_tool("get_build", lambda id: json.dumps({"state": states.pop()}), read_only=True)
    async with connect(upstream, {"builds": builds}, {"builds": {}}) as host:
        assert await said(host.call("wait_for_build", id="7")) == "The build has passed."


async def test_the_script_finds_the_orders_without_credit(upstream):
    orders = [{"id": 41, "customer": 0}, {"id": 42, "customer": 9}]
    upstream.add_tool("list_orders", lambda status: json.dumps({"orders": orders}), read_only=True)
    upstream.add_tool("get_credit", lambda id: json.dumps({"left": id}), read_only=True)
    async with connect(upstream, {"script": Script}, {"script": {}}) as host:
        assert json.loads(await said(host.call("run_script", code=PYTHON[SCRIPT]))) == [41]


def test_the_entry_point_is_that_of_the_example_package():
    package = tomllib.loads((ROOT / "examples/quota/pyproject.toml").read_text("utf-8"))
    assert tomllib.loads(TOML[ENTRY_POINT])["project"]["entry-points"] == package["project"]["entry-points"]


def test_the_file_of_facade_tests_opens(tmp_path):
    (tmp_path / "tests.toml").write_text(TOML[FACADE_TESTS], "utf-8")
    assert read_suite(tmp_path / "tests.toml").tests


@pytest.mark.parametrize("name", sorted(TOML.keys() - {ENTRY_POINT, FACADE_TESTS}))
def test_the_settings_load(name, tmp_path, monkeypatch):
    for variable in [each for each in os.environ if each.upper().startswith("MCP_BRIDGE_")]:
        monkeypatch.delenv(variable)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    written, file = tomllib.loads(TOML[name]), tmp_path / "bridge.toml"
    file.write_text(TOML[name], "utf-8")
    for included in (tmp_path / each.removeprefix("~/") for each in written.get("include", [])):
        included.parent.mkdir(parents=True, exist_ok=True)
        included.touch()
    url = [] if written.keys() & {"upstream_url", "upstream_command"} else ["--url", "http://127.0.0.1:9/mcp"]
    setup = Setup(Parser("test", "Load the settings.", example="test").parse(["--config", str(file), *url]))
    assert written.keys() & Setup.installed().keys() <= setup.settings.keys()
