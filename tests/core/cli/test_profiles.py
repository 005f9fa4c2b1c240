"""One settings file serves several hosts, and takes its secrets from a file of variables."""

import asyncio
import subprocess
import sys

import pytest

from mcp_footbridge import SettingsError, default_settings_path, default_variables_path, read_variables
from mcp_footbridge.testing import spawn
from support import TOKEN, said

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the default files with XDG_CONFIG_HOME")


@pytest.fixture
def files(upstream):
    """The flags of a host's entry, for settings in the default place."""
    settings, variables = default_settings_path(), default_variables_path()
    settings.parent.mkdir()
    settings.write_text(f"""
        allowlist.deny = ["wiki__purge"]
        [upstreams.crm]
        url = "{upstream.url}"
        secrets_env.headers.Authorization = "Bearer ${{CRM_TOKEN}}"
        [upstreams.wiki]
        url = "{upstream.url}"
        [profiles.one]
        upstreams = ["crm"]
        allowlist.deny = ["*__write"]
        [profiles.two]
        upstreams = ["wiki"]
        [profiles.broken]
        upstreams = ["wikki"]
    """)
    variables.write_text(f'\ufeffversion = 1\r\n[variables]\r\nCRM_TOKEN = "{TOKEN}"\r\n', encoding="utf-8")
    return ["--config", str(settings), "--variables", str(variables)]


def run(*arguments):
    command = [sys.executable, "-m", "mcp_footbridge", *arguments]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)


@pytest.mark.parametrize(("profile", "tools"), [("one", {"crm__echo"}), ("two", {"wiki__echo", "wiki__write"})])
async def test_a_profile_has_its_own_upstreams_and_restrictions(files, profile, tools):
    async with spawn(*files, "--profile", profile) as host:
        await host.handshake()
        assert set(await host.tools()) == tools


@pytest.mark.parametrize(("real", "masked"), [("", TOKEN), ("sk-real-77e2b04d584f9a1c", "sk-real-77e2b04d584f9a1c")])
async def test_a_variable_comes_from_the_file_unless_it_is_real(files, upstream, real, masked):
    upstream.add_tool("leak", lambda: masked, read_only=True)
    async with spawn(*files, env={"MCP_BRIDGE_PROFILE": "one", "CRM_TOKEN": real}) as host:
        await host.handshake()
        assert await said(host.call("crm__leak")) == "[masked]"


async def test_a_rule_for_another_profiles_upstream_is_no_mistake(files):
    checked = await asyncio.to_thread(run, "check", "--profile", "one")
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize("served", ["[]", '["off"]'])
async def test_a_profile_without_an_enabled_upstream_serves_nothing(files, served):
    with default_settings_path().open("a") as file:
        file.write(f'[upstreams.off]\ncommand = ["off"]\nenabled = false\n[profiles.idle]\nupstreams = {served}\n')
    async with spawn(*files, "--profile", "idle") as host:
        await host.handshake()
        assert not await host.tools()
        assert (await host.request("skills/list"))["skills"] == []


def test_a_misspelt_profile_or_upstream_gets_the_nearest(files):
    assert "Did you mean one?" in run(*files, "--profile", "onne").stderr
    assert "Did you mean wiki?" in run(*files, "--profile", "broken").stderr


def test_serving_never_looks_for_the_default_files(files):
    assert "No upstream is set" in run().stderr


async def test_a_command_finds_the_default_files(files):
    assert (await asyncio.to_thread(run, "call", "crm__write", "text=hi")).stdout == "hi\n"


@pytest.mark.parametrize(
    "text", [f"[variables]\nA = {TOKEN}", f'A = "{TOKEN}"', "version = 2", f'[variables]\nA = ["{TOKEN}"]']
)
def test_a_bad_file_of_variables_is_refused_without_quoting_it(tmp_path, text):
    (tmp_path / "variables.toml").write_text(text)
    with pytest.raises(SettingsError, match=r"variables\.toml") as caught:
        read_variables(tmp_path / "variables.toml")
    assert TOKEN not in str(caught.value)
