"""Tests `remove`, `enable`, `disable` and `secret set` as real processes."""

import asyncio
import shlex
import sys

import pytest
from everyday import run, run_at_terminal, settings, settings_text, tools_of, two_hosts, variables, write_files
from servers.authority import Authority

from mcp_footbridge import default_settings_path, default_variables_path
from mcp_footbridge.testing import FakeUpstream
from support import SERVERS, TOKEN, free_port, posix_only

BOTH = {"crm__echo", "crm__write"}
WITH_TOKEN = '[upstreams.crm]\nurl = "http://127.0.0.1:1"\nsecrets_env.headers.Authorization = "Bearer ${CRM_TOKEN}"\n'


async def test_a_server_is_disabled_and_enabled_and_the_file_is_as_before(upstream):
    two_hosts(upstream.url)
    before = "\ufeff" + settings_text().replace("\n", "\r\n")
    write_files(before)
    assert "Restart Cursor and Codex" in (await run("disable", "crm")).out
    assert settings()["upstreams"]["crm"]["enabled"] is False
    assert "Restart Cursor and Codex" in (await run("enable", "crm")).out
    assert settings_text() == before
    assert "Restart" not in (await run("enable", "crm")).out


async def test_enabling_for_one_host_leaves_the_server_off_for_the_others(upstream):
    two_hosts(upstream.url)
    await run("disable", "crm")
    await run("enable", "crm", "--host", "codex")
    assert settings()["profiles"] == {"cursor": {"upstreams": []}, "codex": {"upstreams": ["crm"]}}
    assert "--host cursor" in (await run("enable", "crm")).out


@pytest.mark.parametrize(
    ("words", "nearest"),
    [
        (["remove", "crn"], "crm"),
        (["disable", "crn__echo"], "crm"),
        (["disable", "crm__wrte"], "crm__write"),
        (["enable", "crm", "--host", "cursr"], "cursor"),
    ],
)
async def test_a_misspelt_name_gets_the_nearest(upstream, words, nearest):
    two_hosts(upstream.url)
    before, done = settings_text(), await run(*words)
    assert done.status == 2
    assert f"Did you mean {nearest}?" in done.all
    assert settings_text() == before


async def test_a_tool_that_is_off_for_all_can_be_enabled_for_one_host(upstream):
    two_hosts(upstream.url)
    assert (await run("disable", "crm__write")).status == 0
    assert await tools_of("cursor") == {"crm__echo"}
    assert (await run("enable", "crm__write", "--host", "cursor")).status == 0
    assert [await tools_of("cursor"), await tools_of("codex")] == [BOTH, {"crm__echo"}]


async def test_a_shared_allow_list_is_widened_only_for_the_named_host(upstream):
    two_hosts(upstream.url, '[allowlist]\nallow = ["crm__echo"]\n')
    assert (await run("enable", "crm__write", "--host", "codex")).status == 0
    assert [await tools_of("cursor"), await tools_of("codex")] == [{"crm__echo"}, BOTH]


@pytest.mark.parametrize(("rule", "cause"), [('deny = ["*__w*"]', "enable '*__w*'"), ("read_only = true", "read_only")])
async def test_enable_fails_while_another_rule_hides_the_tool(upstream, rule, cause):
    two_hosts(upstream.url, f'allowlist.{rule}\n[allowlist]\ndeny = ["crm__write"]\n')
    before, done = settings_text(), await run("enable", "crm__write")
    assert done.status == 1
    assert "would still be hidden from codex" in done.all
    assert cause in done.all
    assert ".tmp" not in done.all
    assert settings_text() == before


async def test_a_glob_is_lifted_by_its_own_spelling(upstream):
    two_hosts(upstream.url, 'allowlist.deny = ["*__w*"]\n')
    assert (await run("enable", "*__w*")).status == 0
    assert await tools_of("codex") == BOTH


async def test_a_tool_of_a_server_that_is_down_can_be_hidden_and_is_not_said_to_be_enabled():
    two_hosts(f"http://127.0.0.1:{free_port()}/mcp")
    assert "not known whether" in (await run("disable", "crm__write")).out
    assert (await run("enable", "crm__write")).status == 1
    assert settings()["allowlist"]["deny"] == ["crm__write"]


async def test_remove_drops_only_what_nothing_else_uses():
    write_files(
        'include = ["team.toml"]\n[upstreams.a]\ncommand = ["a"]\n'
        'secrets_env.env = { X = "${OWN}", Y = "${SHARED}", Z = "${TEAMS}" }\n\n'
        '# About b.\n[upstreams.b]\ncommand = ["b"]\nenabled = false\nsecrets_env.env.Y = "${SHARED}"\n'
        '[profiles.cursor]\nupstreams = ["a", "b"]\nallowlist = { allow = ["a__*"], deny = ["a__x", "*__y"] }\n'
        '[guard]\nconfirm = ["a__x", "b__x"]\nrules.a__x.n = { fixed = 1 }\n',
        **dict.fromkeys(["OWN", "SHARED", "TEAMS", "SPARE"], TOKEN),
    )
    team = default_settings_path().with_name("team.toml")
    team.write_text('[upstreams.c]\ncommand = ["c"]\nsecrets_env.env.Z = "${TEAMS}"\n')
    assert "Removed a, with 4 rules, the secret OWN." in (await run("remove", "a")).out
    assert set(variables()) == {"SHARED", "TEAMS", "SPARE"}
    assert settings()["profiles"]["cursor"] == {"upstreams": ["b"], "allowlist": {"allow": [], "deny": ["*__y"]}}
    assert settings()["guard"] == {"confirm": ["b__x"]}
    assert "# About b.\n[upstreams.b]" in settings_text()
    assert "mcp-footbridge disable c" in (await run("remove", "c")).all


async def test_remove_signs_out_once_no_other_server_shares_the_tokens(upstream, tmp_path):
    async with FakeUpstream() as site:
        Authority(site, upstream)
        table = f"url = '{upstream.url}'\noauth.folder = '{tmp_path}'\n"
        write_files(f"[upstreams.a]\n{table}[upstreams.b]\n{table}enabled = false\n")
        browser = shlex.join([sys.executable, str(SERVERS / "browser.py"), "%s"])
        assert (await run("login", env={"BROWSER": browser})).status == 0
        assert "b uses it too" in (await run("remove", "a")).out
        assert list(tmp_path.glob("*.json"))
        assert "revoked" in (await run("remove", "b")).out
        assert not list(tmp_path.glob("*.json"))


async def test_settings_that_would_not_load_are_not_saved(upstream):
    write_files(f'plugins = ["secrets_env"]\n[upstreams.crm]\nurl = "{upstream.url}"\n')
    before, done = settings_text(), await run("disable", "crm__write")
    assert "Nothing was changed" in done.all
    assert settings_text() == before


@pytest.mark.parametrize("given", [f"{TOKEN}\n".encode(), f"Bearer {TOKEN}\r\n".encode("utf-16")])
async def test_a_secret_is_read_from_stdin(given):
    write_files(WITH_TOKEN, CRM_TOKEN="old")
    done = await run("secret", "set", "CRM_TOKEN", stdin=given, env={"CRM_TOKEN": "real"})
    assert variables() == {"CRM_TOKEN": TOKEN}
    assert TOKEN not in done.all
    assert "No restart is needed" in done.out
    assert "wins over the stored value" in done.all


@posix_only
async def test_a_secret_is_not_shown_at_the_prompt_and_only_its_owner_can_read_it():
    write_files(WITH_TOKEN)
    done = await run_at_terminal("secret", "set", "CRM_TOKEN", answers={"CRM_TOKEN": TOKEN})
    assert variables() == {"CRM_TOKEN": TOKEN}
    assert TOKEN not in done.all
    assert default_variables_path().stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("words", "given"),
    [
        (["CRM_TOKEN", TOKEN], "x"),
        ([f"CRM_TOKEN={TOKEN}"], "x"),
        (["CRM_TOKN"], TOKEN),
        (["crm"], TOKEN),
        (["CRM_TOKEN"], "\n"),
    ],
)
async def test_a_wrong_use_of_secret_set_stores_and_prints_no_value(words, given):
    write_files(WITH_TOKEN)
    done = await run("secret", "set", *words, stdin=given)
    assert done.status == 2
    assert "CRM_TOKEN" in done.all
    assert TOKEN not in done.all
    assert variables() == {}


async def test_commands_that_run_at_once_lose_nothing():
    names = [f"KEY_{number}" for number in range(5)]
    await asyncio.gather(*(run("secret", "set", name, "--new", stdin=name) for name in names))
    assert variables() == {name: name for name in names}


async def test_check_points_to_add_once_the_last_server_is_removed():
    write_files('[upstreams.crm]\nurl = "http://127.0.0.1:1/mcp"\n')
    await run("remove", "crm")
    assert "mcp-footbridge add" in (await run("check")).out
