"""`mcp-footbridge import`, on files as each host's users write them."""

import json
import os
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from mcp_footbridge import SettingsError, matches
from mcp_footbridge.testing import RpcError, connect
from mcp_footbridge_secrets_env import SecretsEnv
from mcp_footbridge_toolbox.hosts import jsonc
from mcp_footbridge_toolbox.importing.command import main

SECRET = "s3cr3t-5b1f0e7d9a2c4468"
posix = pytest.mark.skipif(os.name == "nt", reason="needs sh, file modes or symbolic links")


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file in a project, which is the working folder."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=2)).encode())
        return path

    return save


def replaced(path, *flags):
    """Import with --replace. Return the settings, and the host's file as it is afterwards."""
    assert main([str(path), "--replace", "--output", "out.toml", *flags]) == 0
    with open("out.toml", encoding="utf-8") as file:
        text = file.read()
    assert SECRET not in text
    parse = tomllib.loads if path.suffix == ".toml" else json5.loads
    return tomllib.loads(text), parse(path.read_text("utf-8-sig"))


def client(entry):
    env = {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], **entry.get("env", {})}
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=env)
    return Client(stdio_client(server, errlog=sys.__stderr__), mode="legacy", read_timeout_seconds=60)


def run(*arguments):
    command = [sys.executable, "-m", "mcp_footbridge", "import", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_no_secret_is_printed_wherever_it_stands(save):
    servers = {
        "env": {"command": "a", "env": {"API_TOKEN": SECRET, "ODD": SECRET + "a", "REGION": "eu-central-1"}},
        "json": {"command": "a", "env": {"HEADERS": json.dumps({"Authorization": f"Bearer {SECRET}b"})}},
        "flag": {"command": "a", "args": ["--api-key", "hunter2!", f"postgres://me:{SECRET}c@db/x?sslmode=require"]},
        "url": {"url": f"https://mcp.example/{SECRET}d/sse?key={SECRET}e&tools=all", "type": "sse"},
        "header": {"url": "https://mcp.example", "headers": {"X-Api-Key": "hunter2!", "X-Team": "blue"}},
        "oauth": {"url": "https://mcp.example", "auth": {"CLIENT_ID": "me", "CLIENT_SECRET": "hunter2!"}},
    }
    path = save(".cursor/mcp.json", {"mcpServers": servers})
    before = path.read_bytes()
    done = run(path)
    assert not [secret for secret in (SECRET, "hunter2") if secret in done.stdout + done.stderr]
    assert all(plain in done.stdout for plain in ("eu-central-1", "tools=all", '"blue"', "[truncate]"))
    printed = tomllib.loads(done.stdout)
    assert (printed["search"], printed["truncate"]) == ({"above": 25, "signatures": True}, {"outline": True})
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "secret"),
    [
        (["--config", json.dumps(json.dumps({"braveApiKey": "hunter2", "n": 1}))], "hunter2"),
        (["--config", "{'token': 'hunter2'}"], "hunter2"),
        (["-c", "export API_TOKEN=hunter2 && serve"], "hunter2"),
        (["-c", "cd /srv; PGPASSWORD='hunter2 and more' serve"], "hunter2 and more"),
        (["-c", "serve --header 'Authorization: Basic hunter2'"], "hunter2"),
        (["-H", "X-Key", "hunter2"], "hunter2"),
        (["-u", "root", "-p", "hunter2"], "hunter2"),
        (["DB_PW=hunter"], "hunter"),
        (["--dsn", "root:hunter2@tcp(localhost:3306)/db"], "hunter2"),
        (["jdbc:oracle:thin:scott/hunter2@db:1521/x"], "hunter2"),
        ([f"AC{'01' * 16}/SK{'23' * 16}:{'hunter2' * 4}"], "hunter2" * 4),
    ],
)
async def test_a_secret_within_an_argument_moves_whole_and_the_server_gets_it(save, arguments, secret):
    echo = save("echo.py", "import json, sys; json.dump(sys.argv[1:], open(__file__ + '.seen', 'w'))")
    server = {"command": sys.executable, "args": [str(echo), *arguments]}
    settings, after = replaced(save(".cursor/mcp.json", {"mcpServers": {"a": server}}))
    env = after["mcpServers"]["project"]["env"]
    assert list(env.values()) == [secret]
    assert "hunter" not in json.dumps(settings)
    table = settings["upstreams"]["a"]
    written = {"upstream_command": table["command"], "secrets_env": table["secrets_env"]}
    with pytest.raises(RpcError, match="exited"):
        async with connect(None, {"secrets_env": SecretsEnv}, written, env=env):
            pass
    assert json.loads(echo.with_suffix(".py.seen").read_text()) == arguments


@posix
def test_claude_codes_other_files_keep_servers_and_tools_hidden(save, tmp_path):
    save("home/.claude/settings.json", {"permissions": {"deny": ["mcp__my_db__drop_table", "mcp__denied"]}})
    save("home/.claude.json", {"projects": {str(tmp_path.resolve()): {"disabledMcpServers": ["off"]}}})
    save(".claude/settings.local.json", {"disabledMcpjsonServers": ["rejected"]})
    servers = {name: {"command": "a"} for name in ("my.db", "denied", "denied2", "off", "rejected")}
    settings, _ = replaced(save(".mcp.json", {"mcpServers": servers}))
    assert [name for name, table in settings["upstreams"].items() if table.get("enabled", True)] == ["my-db", "denied2"]
    assert matches("my-db__drop_table", settings["allowlist"]["deny"])
    assert not matches("my-db__query", settings["allowlist"]["deny"])


def test_docker_and_mcp_remote_need_no_secret_in_their_arguments(save):
    remote = ["-y", "mcp-remote@latest", "https://mcp.example/sse", "--header", "Authorization:${AUTH}"]
    servers = {
        "GitHub / work": {"command": "docker", "args": ["run", "-e", f"GH_TOKEN={SECRET}", "-e", "MODE=ro", "image"]},
        "crm": {"command": "npx", "args": remote, "env": {"AUTH": "Bearer hunter2!"}},
    }
    settings, now = replaced(save("claude_desktop_config.json", {"mcpServers": servers}))
    github, crm = settings["upstreams"]["GitHub-work"], settings["upstreams"]["crm"]
    assert github["command"] == ["docker", "run", "-e", "GH_TOKEN", "-e", "MODE=ro", "image"]
    assert github["cache"] == {"lazy": True}
    assert crm == {"url": remote[2], "secrets_env": {"headers": {"Authorization": "Bearer ${CRM_AUTHORIZATION}"}}}
    env = now["mcpServers"]["bridge"]["env"]
    assert (env[github["secrets_env"]["env"]["GH_TOKEN"][2:-1]], env["CRM_AUTHORIZATION"]) == (SECRET, "hunter2!")


def test_vs_code_keeps_its_inputs_comments_and_env_file(save, tmp_path):
    save(".env", f"\ufeffexport DB_PASSWORD='{SECRET}'\r\nDB_NAME=shop # the name\r\n")
    text = """\ufeff// Mine
{"inputs": [{"id": "api-key", "type": "promptString", "password": true},],
  "servers": {
    /* first */
    "db": {"command": "db", "args": ["${workspaceFolder}/x", "${env:DATA_DIR}"], // inside
      "envFile": "${workspaceFolder}/.env", "env": {"KEY": "${input:api-key}",},},
    "odd": {"type": "ws", "url": "ws://localhost"}, // last
  },
}
""".replace("\n", "\r\n")
    path = save(".vscode/mcp.json", text)
    settings, now = replaced(path)
    db, entry = settings["upstreams"]["db"], now["servers"]["project"]
    assert db["command"] == ["db", f"{tmp_path}/x", "${DATA_DIR}"]
    assert db["secrets_env"]["public"] == ["DATA_DIR", "DB_NAME"]
    assert db["secrets_env"]["env"]["DB_PASSWORD"] == "${DB_PASSWORD}"
    assert entry["env"] == {"DATA_DIR": "${env:DATA_DIR}", "DB_API_KEY": "${input:api-key}"}
    assert entry["envFile"] == "${workspaceFolder}/.env" and list(now["servers"]) == ["project", "odd"]
    written = path.read_bytes().decode()
    assert written.startswith(text[: text.index('"db"')]) and written.endswith(text[text.index('"odd"') :])
    assert "// inside" in written and "\n" not in written.replace("\r\n", "")


def test_codex_keeps_its_comments_and_its_filters(save):
    text = f"""model = "x"  # mine
[mcp_servers.a]
command = "a"
env_vars = ["A_TOKEN"]
enabled_tools = ["get[1]", "put"]
disabled_tools = ["put"]
tool_timeout_sec = 900
[mcp_servers.a.env]
API_KEY = "{SECRET}"

# About profiles
[profiles.p]
model = "y"

[mcp_servers."b c"]
url = "https://mcp.example"
bearer_token_env_var = "B_TOKEN"
"""
    path = save(".codex/config.toml", text)
    settings, now = replaced(path)
    filters, entry = settings["allowlist"], now["mcp_servers"]["project"]
    names = ["a__get[1]", "a__get1", "a__put", "a__other", "b-c__any"]
    shown = [name for name in names if matches(name, filters["allow"]) and not matches(name, filters["deny"])]
    assert shown == ["a__get[1]", "b-c__any"]
    assert (filters["resources"], filters["prompts"], filters["instructions"]) == (["*"], ["*"], True)
    assert (entry["env_vars"][:2], entry["env"]) == (["A_TOKEN", "B_TOKEN"], {"A_API_KEY": SECRET})
    assert settings["upstreams"]["a"]["request_timeout"] == entry["tool_timeout_sec"] == 900
    assert '# About profiles\n[profiles.p]\nmodel = "y"' in path.read_text() and "# mine" in path.read_text()


def test_gemini_keeps_what_it_excluded_off(save):
    servers = {
        "a": {"httpUrl": "https://mcp.example", "headers": {"X-Key": "$A_KEY"}, "excludeTools": ["drop"]},
        "b": {"command": "b"},
    }
    settings, now = replaced(save(".gemini/settings.json", {"mcp": {"allowed": ["a"]}, "mcpServers": servers}))
    assert settings["upstreams"]["a"]["secrets_env"]["headers"] == {"X-Key": "${A_KEY}"}
    assert settings["upstreams"]["b"]["enabled"] is False and settings["allowlist"]["deny"] == ["a__drop"]
    assert list(now["mcpServers"]) == ["a"]


def test_opencode_keeps_a_server_whose_rule_cannot_be_carried_over(save):
    servers = {name: {"type": "local", "command": [name], "environment": {"KEY": "{env:MY_KEY}"}} for name in "ab"}
    rules = {"tools": {"a_drop*": False, "write": False}, "permission": {"b_*": "ask"}}
    settings, now = replaced(save("opencode.json", {"mcp": servers, **rules}))
    assert list(settings["upstreams"]) == ["a"] and settings["allowlist"]["deny"] == ["a__drop*"]
    assert now["mcp"]["b"] == servers["b"] and now["mcp"]["project"]["environment"] == {"MY_KEY": "{env:MY_KEY}"}


def test_claude_codes_projects_stay_apart(save, tmp_path):
    own = {"mcpServers": {"p": {"command": "./p", "env": {"MODE": "${MODE:-fast}"}}}, "disabledMcpServers": ["off"]}
    servers = {"u": {"command": "u"}, "off": {"command": "off"}}
    path = save("home/.claude.json", {"mcpServers": servers, "projects": {str(tmp_path): own}})
    assert f"--project {tmp_path}" in run().stdout
    settings, now = replaced(path)
    assert list(settings["upstreams"]) == ["u"] and list(now["mcpServers"]) == ["bridge", "off"]
    assert now["projects"] == {str(tmp_path): own}
    os.remove("out.toml")
    settings, now = replaced(path, "--project", ".")
    assert settings["upstreams"]["p"]["cwd"] == str(tmp_path)
    assert now["projects"][str(tmp_path)]["mcpServers"]["local"]["env"] == {"P_MODE": "${MODE:-fast}"}


@posix
def test_replacing_keeps_the_link_and_the_mode_and_does_no_harm_twice(save, tmp_path):
    target = save("dotfiles/mcp.json", {"mcpServers": {"a": {"command": "a"}}})
    target.chmod(0o640)
    link, original = tmp_path / "mcp.json", target.read_bytes()
    link.symlink_to(target)
    save("taken.toml", "mine")
    with pytest.raises(SettingsError, match="not overwritten"):
        main([str(link), "--replace", "--output", "taken.toml"])
    assert (target.read_bytes(), (tmp_path / "taken.toml").read_text()) == (original, "mine")
    main([str(link), "--replace"])
    (backup,) = Path(os.environ["XDG_STATE_HOME"]).rglob("backups/*-mcp.json")
    assert link.is_symlink() and backup.read_bytes() == original != target.read_bytes()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (target, backup)] == [0o640, 0o600]
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert main([str(link), "--replace"]) == 0
    assert files == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_a_broken_file_is_refused_by_line_and_not_quoted(save):
    with pytest.raises(SettingsError, match="line 2") as caught:
        main([str(save("mcp.json", f'{{"mcpServers":\n {{"a": {SECRET}}}}}'))])
    assert SECRET not in str(caught.value)


@given(
    st.lists(st.booleans(), min_size=1, max_size=4).filter(any),
    st.sampled_from(["", "\n  ", " // ,}\n"]),
    st.booleans(),
)
def test_any_members_can_be_replaced(chosen, gap, trailing):
    members = f",{gap}".join(f'"{index}": ["//",{gap}1]{gap}' for index in range(len(chosen)))
    text = f'{{"s": {{{gap}{members}{"," * trailing}{gap}}}}}'
    edited = jsonc.replace_members(
        text, ["s"], [str(index) for index, one in enumerate(chosen) if one], {"new": {"a": 1}}
    )
    kept = {str(index): ["//", 1] for index, one in enumerate(chosen) if not one}
    assert json5.loads(edited) == {"s": {**kept, "new": {"a": 1}}}
    assert edited.count("// ,}") == text.count("// ,}")
    assert trailing or "//" in gap or json.loads(edited.replace("s:", '"s":'))


@posix
async def test_a_secret_argument_reaches_the_server_and_not_the_model(save):
    script = save(
        "server.py",
        "import os, sys\nfrom mcp.server import MCPServer\nserver = MCPServer('s')\n"
        "@server.tool()\ndef seen() -> str:\n"
        "    return repr([len(sys.argv[2]), *sys.argv[1:], os.environ['AUTH_PROVIDER']])\nserver.run()\n",
    )
    arguments = [str(script), "--token", SECRET + "$(x) ;", "it's $HOME", ""]
    server = {"command": sys.executable, "args": arguments, "env": {"AUTH_PROVIDER": "corporate-login"}}
    _, now = replaced(save(".cursor/mcp.json", {"mcpServers": {"s": server}}))
    async with client(now["mcpServers"]["project"]) as host:
        seen = (await host.call_tool("s__seen", {})).content[0].text
    assert seen == repr([len(arguments[2]), "--token", "[masked]", "it's $HOME", "", "corporate-login"])


@posix
def test_what_claude_code_always_asked_about_is_confirmed(save):
    save("home/.claude/settings.json", {"permissions": {"ask": ["mcp__db__drop_table", "mcp__mail"]}})
    settings, _ = replaced(save(".mcp.json", {"mcpServers": {name: {"command": "a"} for name in ("db", "mail")}}))
    asked = [
        name for name in ("db__drop_table", "db__query", "mail__send") if matches(name, settings["guard"]["confirm"])
    ]
    assert asked == ["db__drop_table", "mail__send"]


def unwrapped(text):
    return " ".join(text.split())


@pytest.mark.parametrize("flags", [[], ["--output", "out.toml"]])
def test_only_replacing_is_called_an_import(save, flags):
    path = save(".cursor/mcp.json", {"mcpServers": {"a": {"command": "a"}}})
    said = unwrapped(run(path, *flags).stderr)
    assert "Imported" not in said and "mcp.json was not changed. Add --replace" in said
    said = unwrapped(run(path, *flags, "--replace").stderr)
    assert "Imported 1 server: a." in said and "not changed" not in said


@posix
@pytest.mark.parametrize(("folder", "warned"), [("uv/archive-v0/Vjl9", True), ("uv/tools/mcp-footbridge", False)])
def test_an_entry_that_starts_the_bridge_from_uvs_cache_gets_a_warning(save, folder, warned):
    program = save(f"{folder}/bin/mcp-footbridge", "from mcp_footbridge.__main__ import main; main()")
    program.chmod(0o755)
    path = save(".cursor/mcp.json", {"mcpServers": {"a": {"command": "a"}}})
    command = [sys.executable, program, "import", path, "--replace"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(path.read_text())["mcpServers"]["project"]["command"] == str(program)
    assert ("uv's cache" in unwrapped(done.stderr)) == warned


@posix
def test_after_an_import_only_the_servers_that_were_added_since_are_offered(save):
    path = save("home/.cursor/mcp.json", {"mcpServers": {"a": {"command": "a"}}})
    main([str(path), "--replace"])
    listed = run()
    assert str(path) not in listed.stdout
    assert f"{path} are behind the bridge already" in unwrapped(listed.stderr)

    servers = json.loads(path.read_text())["mcpServers"] | {"b": {"command": "b"}}
    path.write_text(json.dumps({"mcpServers": servers}))
    assert f"Cursor 1 {path}" in unwrapped(run().stdout)
    with pytest.raises(SettingsError, match="To add servers to the bridge that the host already starts"):
        main([str(path), "--replace"])
    printed = run(path)
    assert list(tomllib.loads(printed.stdout)["upstreams"]) == ["b"]
    assert "Merge these settings into that bridge's" in unwrapped(printed.stderr)


def test_the_hosts_own_variables_stay_with_every_server(save):
    env = {name: f"${{{name}}}" for name in ("KUBECONFIG", "GITHUB_TOKEN", "CRM_TOKEN")} | {"DIR": "${DIR:-/srv}"}
    settings, _ = replaced(save(".mcp.json", {"mcpServers": {"a": {"command": "a", "env": env}}}))
    assert settings["secrets_env"] == {"inherit": ["*", "GITHUB_TOKEN", "KUBECONFIG"]}


@pytest.mark.parametrize(
    ("name", "content", "seconds"),
    [
        (".codex/config.toml", '[mcp_servers.a]\ncommand = "a"\nstartup_timeout_sec = 120', 120),
        (".codex/config.toml", '[mcp_servers.a]\ncommand = "a"\nstartup_timeout_ms = 90500', 90.5),
        (".codex/config.toml", '[mcp_servers.a]\ncommand = "a"\nstartup_timeout_sec = 20', None),
        (".mcp.json", {"mcpServers": {"a": {"command": "a"}}}, 200),
        (".gemini/settings.json", {"mcpServers": {"a": {"command": "a"}}}, 600),
        (".gemini/settings.json", {"mcpServers": {"a": {"command": "a", "timeout": 5000}}}, None),
        ("opencode.json", {"mcp": {"a": {"type": "local", "command": ["a"], "timeout": 70000}}}, 70),
    ],
)
def test_a_long_time_to_start_is_carried_over(save, monkeypatch, name, content, seconds):
    monkeypatch.setenv("MCP_TIMEOUT", "200000")
    settings, _ = replaced(save(name, content))
    assert settings["upstreams"]["a"].get("start_timeout") == seconds
