"""Tests several settings files together, and upstreams that are disabled or left out, as commands show them."""

import json
import sys

import pytest
from test_commands import failures, run


def configs(folder, **files):
    """Write the files, and return the flags that name them."""
    flags = []
    for name, text in files.items():
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.toml").write_text(text, encoding="utf-8")
        flags += ["--config", folder / f"{name}.toml"]
    return flags


def shares(done, name):
    return [(row["value"], row["from"]) for row in json.loads(done.out)["settings"] if row["name"] == name]


async def test_files_add_up_and_a_variable_replaces(upstream, tmp_path):
    team = 'allowlist.deny = ["write"]\ntruncate.max_chars = 500\naudit.path = "log"\ncache.folder = "~/cache"'
    configs(tmp_path / "shared", team=team)
    flags = configs(
        tmp_path,
        first='include = ["shared/team.toml"]\ntruncate.max_chars = 900',
        second='include = ["~/shared/team.toml"]\nallowlist.deny = ["echo"]',
    )
    home = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    done = await run("check", "--json", upstream.url, *flags, env=home)
    team_file = str(tmp_path / "shared" / "team.toml")
    assert shares(done, "allowlist.deny") == [(["write"], team_file), (["echo"], str(flags[3]))]
    assert shares(done, "truncate.max_chars") == [(900, str(flags[1]))]
    assert shares(done, "audit.path") == [(str(tmp_path / "shared" / "log"), team_file)]
    assert shares(done, "cache.folder") == [(str(tmp_path / "cache"), team_file)]
    assert "sees 1 tool," in done.out  # It is truncate's read_more.
    done = await run("check", "--json", upstream.url, *flags, env={**home, "MCP_BRIDGE_ALLOWLIST_DENY": "echo"})
    assert shares(done, "allowlist.deny") == [(["echo"], "MCP_BRIDGE_ALLOWLIST_DENY")]


async def test_a_replaced_limit_is_not_dropped_quietly(upstream, tmp_path):
    flags = configs(tmp_path, team="allowlist.read_only = true", mine="allowlist.read_only = false")
    for command in ([], ["tools"]):
        done = await run(*command, upstream.url, *flags)
        assert f"[allowlist] read_only in {flags[3]} replaces the value in {flags[1]}" in done.err


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"a": 'include = ["b.toml"]', "b": 'include = ["a.toml"]'}, "in a cycle"),
        ({"a": 'include = ["gone.toml"]'}, "a.toml includes, cannot be read"),
        ({"a": 'include = "b.toml"'}, "must be a list of files"),
        ({"a": 'allowlist.deny = "x"', "b": 'allowlist.deny = ["y"]'}, "a.toml: Input should be a valid list"),
        ({"a": 'allowlist.deny = ["x"]', "b": "plugins = []"}, "would do nothing"),
        ({"a": '\ufeff {"mcpServers": {}}'}, "mcp-footbridge import"),
        ({"a": '// Mine\n{"servers": {},}'}, "mcp-footbridge import"),
        ({"a": 'model = "m"\n[mcp_servers.a]\ncommand = "a"'}, "mcp-footbridge import"),
        ({"a": 'upstreams.a = { command = ["a"], enabled = false }'}, "disabled by [upstreams.a] enabled in"),
    ],
)
async def test_a_mistake_is_explained(tmp_path, files, error):
    done = await run(*configs(tmp_path, **files))
    assert done.status == 2 and error in done.err


async def test_a_working_folder_starts_at_the_file_that_gives_it(tmp_path):
    command = [sys.executable, "-c", "open('ran', 'w').close()"]
    team = configs(tmp_path / "shared", team=f"upstreams.a.command = {json.dumps(command)}")
    await run("check", *team, *configs(tmp_path / "own", mine='upstreams.a.cwd = "."'))
    assert (tmp_path / "own" / "ran").exists()


async def test_commands_say_why_an_upstream_is_not_served(upstream, tmp_path):
    settings = f"""
        upstreams.good.url = "{upstream.url}"
        upstreams.off = {{ url = "{upstream.url}", enabled = false }}
        upstreams.short = {{ url = "{upstream.url}", secrets_env.headers.X-Key = "${{NOT_SET_ANYWHERE}}" }}
    """
    flags = configs(tmp_path, bridge=settings)
    done = await run("check", "--json", *flags)
    assert done.status == 1 and list(failures(done)) == ["left out"]
    assert done.out.count("refers to ${NOT_SET_ANYWHERE}") == 1 and "off is disabled by" in done.out
    for name, reason in (("off", "[upstreams.off] enabled in"), ("short", "NOT_SET_ANYWHERE")):
        done = await run("ttl", "--upstream", name, *flags)
        assert done.status == 2 and reason in done.err


async def test_a_hosts_entry_has_every_file(upstream, tmp_path):
    flags = configs(tmp_path, team='allowlist.deny = ["write"]', mine=f'upstream_url = "{upstream.url}"')
    (entry,) = json.loads((await run("host", "cursor", *flags)).out)["mcpServers"].values()
    assert entry["args"][-4:] == list(map(str, flags))


async def test_a_rules_folder_starts_at_the_file_that_gives_it(upstream, tmp_path):
    upstream.tools[0]["inputSchema"] = {"type": "object", "properties": {"text": {"type": "string"}}}
    team = configs(tmp_path / "shared", team='guard.rules.echo.text.within = ["."]')
    flags = [upstream.url, *team, *configs(tmp_path / "own", mine="guard.rules.echo.text.no_flags = true")]
    for folder, status in (("shared", 0), ("own", 1)):
        assert (await run("call", "echo", f"text={tmp_path / folder / 'a'}", *flags)).status == status
