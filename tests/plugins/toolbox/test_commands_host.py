"""Tests `host`. Each entry is read as its host would read it, and then started."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
import tomllib

import pytest
import yaml
from test_commands import finish, run, start, written

from mcp_footbridge.testing import spawn
from mcp_footbridge_toolbox.redact import redact_command, redact_setting
from support import TOKEN, node_server, posix_only, said

HOSTS = [
    "claude-code",
    "cursor",
    "vscode",
    "codex",
    "dsh",
    "gemini",
    "opencode",
    "claude-desktop",
    "goose",
    "copilot",
    "windsurf",
]


def as_started(host, printed, environ, program=None):
    """Return the command and the variables that the host makes of its entry."""

    def filled(pattern):
        return json.loads(re.sub(pattern, lambda found: environ[found[1]], printed))

    def evaluated(loader, node):
        terms = node.value.split(" + ")
        return "".join(json.loads(one) if one[0] == '"' else environ[one.removeprefix("process.env.")] for one in terms)

    if host == "codex":
        (server,) = tomllib.loads(printed)["mcp_servers"].values()
        server["env"] = server.get("env", {}) | {
            one: environ[one] for one in server.get("env_vars", ()) if one in environ
        }
    elif host == "dsh":
        loader = type("Loader", (yaml.SafeLoader,), {})
        loader.add_constructor("tag:yaml.org,2002:js", evaluated)
        ((plugin,),) = (patch["insert"] for patch in yaml.load(printed, loader))
        server = plugin["config"]
        assert (plugin["name"], server["transport"]) == ("@deepseek-ai/dsh-mcp-client", "stdio")
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,32}", server["serverName"])
    elif host == "goose":
        (extension,) = yaml.safe_load(printed)["extensions"].values()
        env = extension.get("envs", {}) | {one: environ[one] for one in extension.get("env_keys", ())}
        server = {"command": extension["cmd"], "args": extension["args"], "env": env}
    elif host == "opencode":
        (local,) = filled(r"\{env:(\w+)\}")["mcp"].values()
        assert local["type"] == "local" and "${" not in printed
        server = {"command": local["command"][0], "args": local["command"][1:], "env": local.get("environment", {})}
    elif host == "claude-desktop":  # The user writes in the values that were left empty.
        (server,) = json.loads(printed)["mcpServers"].values()
        server["env"] = {name: value or environ[name] for name, value in server.get("env", {}).items()}
    elif host == "vscode":
        inputs = json.loads(printed).get("inputs", ())
        assert {one["id"] for one in inputs if one["password"]} == set(re.findall(r"\$\{input:(.*?)\}", printed))
        (server,) = filled(r"\$\{input:[\w-]+-(\w+)\}")["servers"].values()
    else:
        (server,) = filled(r"\$\{env:(\w+)\}" if host in ("cursor", "windsurf") else r"\$\{(\w+)\}")[
            "mcpServers"
        ].values()
    assert server["command"] == program if program else os.path.isabs(server["command"])
    return [server["command"], *server["args"]], server.get("env", {})


@pytest.mark.parametrize("host", HOSTS)
async def test_a_file_whose_secrets_are_not_set_yet(upstream, tmp_path, host):
    folder = tmp_path / "my 'файлы' #1"
    folder.mkdir()
    written(folder, f'upstream_url = "{upstream.url}"\nsecrets_env.headers.Authorization = "Bearer ${{CRM_TOKEN}}"')
    env = {"MCP_BRIDGE_ALLOWED_TOOLS": 'echo,"a\\b": 1e3', "MCP_BRIDGE_AUDIT_PATH": "log", "PYTHONIOENCODING": "ascii"}
    done = await run("host", host, "--config", "bridge.toml", env=env, cwd=folder)
    assert done.status == 0 and "Merge this into" in done.err and "CRM_TOKEN" in done.err and not upstream.exchanges
    command, variables = as_started(host, done.out, {"CRM_TOKEN": TOKEN})
    assert variables["MCP_BRIDGE_ALLOWED_TOOLS"] == env["MCP_BRIDGE_ALLOWED_TOOLS"]
    async with spawn(command=command, env=variables, cwd=tmp_path) as bridge:
        await bridge.handshake()
        assert list(await bridge.tools()) == ["echo"]
    assert upstream.exchanges[0].headers["authorization"] == f"Bearer {TOKEN}" and (folder / "log").exists()


@pytest.mark.parametrize("host", HOSTS)
async def test_secrets_that_were_written_out_become_references(upstream, host):
    headers = {"Authorization": f"Bearer {TOKEN}", "X-Odd": "opensesame", "X-Forwarded-For": "127.0.0.1"}
    env = {"MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps(headers)}
    done = await run("host", host, upstream.url + "?key=querysecret", "--name", "crm", env=env)
    secrets = {"CRM_AUTHORIZATION": TOKEN, "CRM_X_ODD": "opensesame", "CRM_KEY": "querysecret"}
    assert all(name in done.err and value not in done.all for name, value in secrets.items())
    command, variables = as_started(host, done.out, secrets)
    async with spawn(command=command, env=variables) as bridge:
        await bridge.handshake()
    assert upstream.exchanges[0].path == "/mcp?key=querysecret" and "querysecret" not in str(command)
    assert all(upstream.exchanges[0].headers[name.lower()] == value for name, value in headers.items())


async def test_a_local_server_starts_from_any_folder(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text("found")
    done = await run("host", "codex", "--json", "--", *node_server("server-filesystem"), "./docs", cwd=tmp_path)
    data = json.loads(done.out)
    async with spawn(command=as_started("codex", data["entry"], {})[0]) as bridge:
        await bridge.handshake()
        assert await said(bridge.call("read_text_file", path=str(tmp_path / "docs" / "a.txt"))) == "found"
    assert data["file"] == "~/.codex/config.toml"


@pytest.mark.parametrize("host", HOSTS)
async def test_a_secret_among_a_servers_arguments(host):
    done = await run("host", host, "--name", "db", "--", sys.executable, "postgres://me:opensesame@localhost/db")
    assert "opensesame" not in done.all
    if host in ("codex", "claude-desktop", "goose"):
        assert done.status == 2 and "[secrets_env.env]" in done.err
    else:
        assert as_started(host, done.out, {"DB_PASSWORD": "pw"})[0][-1] == "postgres://me:pw@localhost/db"


@posix_only
@pytest.mark.parametrize("key", [None, "upstream_command", "upstreams.files.command"])
async def test_a_local_server_and_its_interpreter_are_found_without_the_shells_path(tmp_path, key):
    server = shlex.join(map(str, node_server("server-filesystem")))
    programs = {
        tmp_path / "a" / "my-npx": "#!/usr/bin/env my-node\n",
        tmp_path / "b" / "my-node": f"#!/bin/sh\nexec {server} {shlex.quote(str(tmp_path))}\n",
    }
    for path, script in programs.items():
        path.parent.mkdir()
        path.write_text(script)
        path.chmod(0o755)
    shell = {"PATH": f"{tmp_path}/a:.:{tmp_path}/gone:{tmp_path}/b:{os.environ['PATH']}"}
    words = written(tmp_path, f'{key} = ["my-npx"]') if key else ["--", "my-npx"]
    done = await run("host", "claude-desktop", *words, env=shell)
    command, variables = as_started("claude-desktop", done.out, {})
    assert variables["PATH"].startswith(f"{tmp_path}/a:{tmp_path}/b:")
    async with spawn(command=command, env={"PATH": "/usr/bin:/bin"} | variables) as bridge:
        await bridge.handshake()
        assert any(name.endswith("read_text_file") for name in await bridge.tools())


@pytest.mark.parametrize("host", [host for host in HOSTS if host not in ("dsh", "claude-desktop", "goose", "windsurf")])
async def test_a_portable_entry_works_in_another_checkout(upstream, tmp_path, host):
    mine, theirs = tmp_path / "mine", tmp_path / "theirs"
    mine.mkdir()
    words = written(mine, f'upstream_url = "{upstream.url}"')
    done = await run("host", host, "--portable", "--json", *words, env={"MCP_BRIDGE_AUDIT_PATH": "log"}, cwd=mine)
    data = json.loads(done.out)
    assert tmp_path.name not in done.out and not data["file"].startswith("~")
    mine.rename(theirs)
    printed = data["entry"].replace("${workspaceFolder}", theirs.as_posix())
    command, variables = as_started(host, printed, {}, "mcp-footbridge")
    command[0] = shutil.which(command[0], path=sysconfig.get_path("scripts"))
    async with spawn(
        command=command, env=variables, cwd=tmp_path if host in ("cursor", "vscode") else theirs
    ) as bridge:
        await bridge.handshake()
        assert "echo" in await bridge.tools()
    assert (theirs / "log").exists()


@posix_only
async def test_a_portable_entry_holds_no_path_from_the_home_folder(tmp_path):
    project = tmp_path / "project"
    (project / "docs").mkdir(parents=True)
    env = {"HOME": str(tmp_path), "PATH": os.path.dirname(sys.executable)}
    words = ["host", "gemini", "--portable", "--", sys.executable]
    done = await run(*words, project / "docs", env=env, cwd=project)
    arguments = ["--", os.path.basename(sys.executable), "./docs"]
    assert as_started("gemini", done.out, {}, "mcp-footbridge") == (["mcp-footbridge", *arguments], {})
    for personal in ("..", f"--root={tmp_path}/notes"):
        done = await run(*words, personal, env=env, cwd=project)
        assert (done.status, done.out) == (2, "") and "home folder" in done.err


async def test_codex_waits_for_the_tools_but_does_not_require_them():
    settings = tomllib.loads((await run("host", "codex", "--name", "crm", "http://127.0.0.1:9/mcp")).out)
    server = settings["mcp_servers"]["crm"]
    assert settings["mcp_optional_startup_grace_ms"] == server["startup_timeout_sec"] * 1000
    assert server["omit_tools_from"] == ["deferred"]
    assert "required" not in server


async def test_an_entry_that_is_appended_leaves_the_last_table_of_codex_alone(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("[features]\napps = false")
    with path.open("a") as file:
        done = await finish(await start("host", "codex", "--name", "crm", "http://127.0.0.1:9/mcp", stdout=file))
    settings = tomllib.loads(path.read_text())
    assert settings["features"] == {"apps": False} and "crm" in settings["mcp_servers"]
    assert "mcp_optional_startup_grace_ms" in done.err


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["claude"], "claude-code?"),
        (["dsh", "--portable"], "no file from a project"),
        (["dsh"], "No upstream"),
        (["dsh", "--name", "a b"], "--name"),
    ],
)
async def test_a_mistake_is_explained(words, why):
    done = await run("host", *words)
    assert (done.status, done.out) == (2, "") and why in done.err


@pytest.mark.parametrize(
    "shown",
    [
        "--token|@",
        "--api-key=@",
        "-e|GITHUB_PAT=@",
        "--header|Authorization: Bearer @",
        "-c|server --password @ --port 80",
        '--config|{"apiKey": "@", "port": 80}',
        "Server=db;Password=@;Port=1",
        "--url=https://example.com/mcp?t=@",
        "-y|@modelcontextprotocol/server-filesystem|/srv/keys|--port|8080|--no-auth|--key-file|key.pem|--max-tokens|9",
    ],
)
def test_secret_arguments_are_told_from_others(shown):
    words = ["server", *shown.split("|")]
    assert redact_command([re.sub(r"@(?!\w)", "opensesame", word) for word in words], lambda *_: "@") == words


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("upstream_url", "https://token@a.example/v1/mcp#frag", "https://*@a.example/v1/mcp#*"),
        ("upstream_url", "https://me:pass/word@a.example/mcp", "*"),
        ("upstream_url", "a.example/mcp?key=opensesame", "*"),
        ("upstream_url", "https://a.example/3f2b8c1e-0a4d-4c6e-9b7a-1d2e3f4a5b6c/sse", "https://a.example/*/sse"),
        ("upstream_url", "${BASE}/mcp?key=${KEY}&v=2", "${BASE}/mcp?key=${KEY}&v=2"),
        ("headers", {"Cookie": "id=${ID}; sid=opensesame"}, {"Cookie": "id=${ID}; sid=*"}),
        ("headers", {"Authorization: Bearer opensesame": ""}, {"*": ""}),
        ("env", {"DB": "postgres://me:${PW}@db/main", "X": "y"}, {"DB": "postgres://me:${PW}@db/main", "X": "*"}),
        (
            "upstreams",
            {"a": {"url": "http://a/?k=v", "secrets_env": {"env": {"X": "y"}}, "annotate": {"read_only": ["z"]}}},
            {"a": {"url": "http://a/?k=*", "secrets_env": {"env": {"X": "*"}}, "annotate": {"read_only": ["z"]}}},
        ),
    ],
)
def test_secrets_in_settings(key, value, shown):
    assert redact_setting([key], value, lambda *_: "*", private=True) == shown


@pytest.mark.parametrize("flag", ["--max-tokens", "--country-code", "--key-file", "--keyFile", "--sessionTimeout"])
def test_a_flag_that_only_resembles_a_credentials_keeps_its_value(flag):
    assert redact_command(["server", flag, "4096"], lambda *_: "*") == ["server", flag, "4096"]


@pytest.mark.parametrize(
    ("word", "is_secret"),
    [
        ("123e4567-e89b-12d3-a456-426614174000", True),
        ("glpat-abcdefghijklmn", True),
        ("Key0123456789abcdefg", True),
        ("mcp-server-git-2025.1.14", False),
        ("getUserProfileById", False),
    ],
)
def test_an_argument_without_a_flag_is_judged_by_its_form(word, is_secret):
    assert redact_command(["server", word], lambda *_: "*") == ["server", "*" if is_secret else word]


async def test_codex_passes_on_the_cache_folder_and_the_public_variables_of_a_command(tmp_path):
    path = tmp_path / "bridge.toml"
    path.write_text(
        'upstream_command = ["server", "${ROOT}", "${OWN}"]\nsecrets_env.public = ["ROOT"]\n'
        '[upstreams.notes]\ncommand = ["notes", "${NOTES}", "${OWN}"]\nsecrets_env.public = ["NOTES"]\n'
    )
    env = {"XDG_CACHE_HOME": str(tmp_path), "ROOT": "a", "NOTES": "b"}
    done = await run("host", "codex", "--name", "crm", "--config", str(path), env=env)
    passed = set(tomllib.loads(done.out)["mcp_servers"]["crm"]["env_vars"])
    assert passed >= set(env) and "OWN" not in passed
