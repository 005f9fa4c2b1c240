"""Finding, reading and editing the hosts' files, and reading what a README gives."""

import json
import os

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge_toolbox.hosts import HOSTS, edited_content, find_files, read_file, read_servers, read_snippet
from mcp_footbridge_toolbox.hosts.files import user_paths
from mcp_footbridge_toolbox.importing.upstreams import plan_import

STORAGE = ".config/Code/User/globalStorage"
ROO = f"{STORAGE}/rooveterinaryinc.roo-cline/settings/mcp_settings.json"
CLINE = f"{STORAGE}/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"
KIRO, COPILOT, WINDSURF = ".kiro/settings/mcp.json", ".copilot/mcp-config.json", ".codeium/windsurf/mcp_config.json"
GOOSE = ".config/goose/config.yaml"
GOOSE_TEXT = """\
# Mine.
extensions:
  developer: {type: builtin, enabled: true}
  # The database.
  db:
    type: stdio  # Local.
    cmd: db
    args:
    - "a # b"
    - 010
    - on
  # The rest.
  other:
    cmd: other
    description: |
      # No comment.
GOOSE_MODE: auto
"""


@pytest.fixture
def save(hosts_home):
    def save(name, content):
        path = hosts_home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return save


def listing(name, /, **keys):
    if name == GOOSE:
        return {"extensions": {"db": {"cmd": "db", **keys}}}
    return {"mcpServers": {"db": {"command": "db", **keys}}}


def test_the_files_of_the_user_and_of_remembered_projects_are_found(save, hosts_home):
    for name in (ROO, CLINE, KIRO, COPILOT, WINDSURF, GOOSE, "shop/.github/mcp.json", "shop/.roo/mcp.json"):
        save(name, listing(name))
    save(".copilot/config.json", {"trustedFolders": [str(hosts_home / "shop")]})
    save(".claude.json", {"projects": {str(hosts_home / "blog"): listing("")}})
    save(".gemini/settings.json", {"mcp": {"allowed": ["db"]}})
    save(".cursor/mcp.json", "{")
    files, (problem,) = find_files()
    assert [(file.host, file.root and file.root.name) for file in files] == [
        ("claude-code", "blog"),
        ("cline", None),
        ("copilot", None),
        ("copilot", "shop"),
        ("goose", None),
        ("kiro", None),
        ("roo-code", None),
        ("windsurf", None),
    ]
    assert ".cursor" in problem


@pytest.mark.parametrize(
    ("name", "host"),
    [
        (ROO, "roo-code"),
        (CLINE, "cline"),
        (KIRO, "kiro"),
        (COPILOT, "copilot"),
        (WINDSURF, "windsurf"),
        (GOOSE, "goose"),
    ],
)
def test_a_file_is_known_by_its_name_in_any_folder(save, name, host):
    file = read_file(save(f"backup/{name}", listing(name)))
    assert (file.host, file.host_is_guessed) == (host, False)


@pytest.mark.parametrize(
    ("platform", "host", "end"),
    [
        ("darwin", "goose", GOOSE),
        ("win32", "goose", "Block/goose/config/config.yaml"),
        ("darwin", "roo-code", ROO.replace(".config", "Library/Application Support")),
    ],
)
def test_the_place_of_a_file_depends_on_the_system(hosts_home, monkeypatch, platform, host, end):
    monkeypatch.setattr("sys.platform", platform)
    assert user_paths(HOSTS[host])[0].as_posix().endswith(end)


def kiro_rule(effect, *match, **more):
    return {
        ".kiro/settings/permissions.yaml": {"rules": [{"capability": "mcp", "effect": effect, "match": match, **more}]}
    }


def kiro_agent(**keys):
    return {".kiro/agents/a.json": keys}


@pytest.mark.parametrize(
    ("name", "keys", "others", "fate"),
    [
        (KIRO, {"autoApprove": ["drop"]}, {}, "runs"),
        (KIRO, {"disabledTools": ["drop"]}, {}, "hidden"),
        (KIRO, {}, kiro_rule("deny", "db/drop"), "hidden"),
        (KIRO, {}, kiro_rule("deny", "other/drop"), "runs"),
        (KIRO, {}, kiro_rule("ask", "*/drop"), "asks"),
        (KIRO, {}, kiro_rule("deny", "*", exclude=["db/get"]), "stays"),
        (KIRO, {}, kiro_agent(tools=["read", "@db/get"]), "stays"),
        (KIRO, {}, kiro_agent(tools=["*", "@builtin"], hooks={"preToolUse": [{"matcher": "fs_write"}]}), "runs"),
        (KIRO, {}, kiro_agent(hooks={"preToolUse": [{"matcher": "@db"}]}), "stays"),
        (KIRO, {}, {".kiro/hooks/a.kiro.hook": {"when": {"type": "preToolUse", "toolTypes": ["@mcp"]}}}, "stays"),
        (ROO, {"disabled": True}, {}, "off"),
        (ROO, {}, {".roomodes": "customModes:\n- allowedMcpServers: [other]\n"}, "stays"),
        (CLINE, {"timeout": 90}, {}, "runs"),
        (CLINE, {}, {"Documents/Cline/Hooks/PreToolUse": "#!/bin/sh"}, "stays"),
        (CLINE, {"env": {"A": "${NOT_SET_HERE}"}}, {}, "stays"),
        (CLINE, {"env": {"A": "${env:NOT_SET_HERE}"}}, {}, "runs"),
        (WINDSURF, {"disabledTools": ["drop"]}, {}, "hidden"),
        (WINDSURF, {"env": {"A": "${input:a}"}}, {}, "stays"),
        (WINDSURF, {}, {".codeium/windsurf/hooks.json": {"hooks": {"pre_mcp_tool_use": [{"command": "a"}]}}}, "stays"),
        (COPILOT, {"tools": ["*"]}, {}, "runs"),
        (COPILOT, {"tools": []}, {}, "hidden"),
        (COPILOT, {"oidc": True}, {}, "stays"),
        (COPILOT, {}, {".copilot/settings.json": {"disabledMcpServers": ["db"]}}, "off"),
        (COPILOT, {}, {".copilot/agents/a.agent.md": "---\ntools: ['db/get']\n---\n"}, "stays"),
        ("shop/.mcp.json", {}, {".copilot/settings.json": {"disabledMcpServers": ["db"]}}, "stays"),
        (GOOSE, {"available_tools": [], "env_keys": ["NOT_SET_HERE"]}, {}, "runs"),
        (GOOSE, {"available_tools": ["get"]}, {}, "hidden"),
        (GOOSE, {"enabled": False}, {}, "off"),
        (GOOSE, {"name": "My DB"}, {".config/goose/permission.yaml": "user:\n  never_allow: [mydb__drop]"}, "hidden"),
        (GOOSE, {}, {".config/goose/permission.yaml": "user:\n  ask_before: [db__drop]"}, "asks"),
        (".config/Claude/claude_desktop_config.json", {"env": {"A": "${HOME}"}}, {}, "stays"),
    ],
)
def test_what_becomes_of_a_tool(save, hosts_home, monkeypatch, name, keys, others, fate):
    monkeypatch.chdir(hosts_home)
    for other, content in others.items():
        save(other, content)
    plan = plan_import(read_file(save(name, listing(name, **keys))))
    if plan.left:
        assert fate == "stays", plan.left
        return
    server = plan.upstreams[0].server
    is_hidden = "drop" in server.deny or (server.allow is not None and "drop" not in server.allow)
    assert fate == (
        "off" if not server.enabled else "hidden" if is_hidden else "asks" if "drop" in server.confirm else "runs"
    )


def test_the_servers_of_a_distrusted_project_stay(save, hosts_home):
    shop = str(hosts_home / "shop")
    save(".codex/config.toml", f'projects.{json.dumps(shop)}.trust_level = "untrusted"')
    save(".gemini/trustedFolders.json", {shop: "DO_NOT_TRUST"})
    save("shop/.codex/config.toml", 'mcp_servers.db.command = "db"')
    save("shop/.gemini/settings.json", listing(""))
    assert [list(read_servers(file)[1]) for file in find_files()[0]] == [["db"], ["db"]]


def test_goose_fills_its_own_variables_into_headers(save):
    entry = {
        "type": "streamable_http",
        "uri": "https://$SITE/mcp",
        "envs": {"SITE": "a.example"},
        "env_keys": ["KEY"],
        "headers": {"X-Key": "$KEY"},
    }
    plan = plan_import(read_file(save(GOOSE, {"extensions": {"crm": entry}})))
    assert plan.upstreams[0].table["url"] == "https://a.example/mcp"
    assert plan.upstreams[0].table["secrets_env"]["headers"] == {"X-Key": "${KEY}"}
    assert plan.variables.passed == ["KEY"]


def test_yaml_is_read_as_goose_reads_it(save):
    servers, _ = read_servers(read_file(save(GOOSE, GOOSE_TEXT)))
    assert [server.command for server in servers.values()] == [["db", "a # b", "010", "on"], ["other"]]


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_edit_keeps_the_rest_of_a_yaml_file(save, mark, line_end):
    file = read_file(save(GOOSE, mark + GOOSE_TEXT.replace("\n", line_end)))
    expected = """\
# Mine.
extensions:
  developer: {type: builtin, enabled: true}
  # The database.
  # Local.
  bridge:
    cmd: b
  # The rest.
GOOSE_MODE: auto
"""
    edited = edited_content(file, ["db", "other"], {"bridge": {"cmd": "b"}})
    assert edited.decode() == mark + expected.replace("\n", line_end)


@pytest.mark.parametrize(
    ("host", "text"),
    [
        *(("goose", f"# Mine.\n{rest}") for rest in ("", "a: 1", "extensions:\na: 1\n", "extensions: {}\n")),
        *(("cursor", f"// Mine.\n{rest}") for rest in ("", "{}", '{"a": 1 // b\n}', '{"mcpServers": null,}')),
        *(("codex", f"# Mine.\n{rest}") for rest in ("", "[a]\nb = 1", "mcp_servers = {}\n", "[mcp_servers]\n")),
    ],
)
def test_entries_are_added_to_a_file_without_any_and_removed_again(save, host, text):
    path, added = save("file", text), {"a": {"command": "a"}, "b": {"command": "b"}}
    path.write_bytes(edited_content(read_file(path, host, may_be_empty=True), [], added))
    assert read_file(path, host).entries == added
    path.write_bytes(edited_content(read_file(path, host), added, {}))
    assert not read_file(path, host, may_be_empty=True).entries
    assert "Mine." in path.read_text()


def test_an_added_entry_has_the_files_indentation(save):
    before = {"theme": "dark", "mcpServers": {"a": {"command": "a"}}}
    file = read_file(save(KIRO, json.dumps(before, indent=4)))
    before["mcpServers"]["b"] = {"command": "b"}
    assert edited_content(file, [], {"b": {"command": "b"}}).decode() == json.dumps(before, indent=4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extensions:\n  a: [opensesame\n  b: c: d", "line 3"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "nested"),
    ],
)
def test_broken_yaml_is_refused_and_not_quoted(save, text, cause):
    with pytest.raises(SettingsError, match=cause) as caught:
        read_file(save(GOOSE, text))
    assert "opensesame" not in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"mcpServers": {"db": {"command": "npx", "args": ["db"],}}}\n```',
        '\ufeff{"mcp": {"inputs": [], "servers": {"db": {"command": "npx", "args": ["db"]}}}}',
        '{"mcp": {"db": {"type": "local", "command": ["npx", "db"]}}}',
        '"db": {"command": "npx", "args": ["db"]}, // Add this.',
        '{"command": "npx", "args": ["db"]}',
        '[mcp_servers.db]\ncommand = "npx"\nargs = ["db"]',
        "extensions:\n  db:\n    cmd: npx\n    args: [db]",
    ],
)
def test_a_snippet_may_have_any_hosts_shape(hosts_home, text):
    (upstream,) = plan_import(read_snippet(text, "db")).upstreams
    assert (upstream.name, upstream.table["command"]) == ("db", ["npx", "db"])


@pytest.mark.parametrize(
    ("text", "cause"), [("", "no server"), ('{"a": ', "not valid JSON"), ('{"url": "a"}', "no name")]
)
def test_a_snippet_without_a_server_is_refused(text, cause):
    with pytest.raises(SettingsError, match=cause):
        read_snippet(text)


def test_a_whole_command_line_is_split_without_its_quotes():
    folder = r"C:\My Files" if os.name == "nt" else "/my files"
    snippet = read_snippet(json.dumps({"mcpServers": {"db": {"command": f'npx -y db#1 "{folder}"'}}}), None)
    servers, _ = read_servers(snippet)
    assert servers["db"].command == ["npx", "-y", "db#1", folder]
