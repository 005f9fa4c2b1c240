"""Whatever kept a tool from running under a host still does so after `import`."""

import contextlib
import json
import sqlite3
from fnmatch import fnmatchcase

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge import SettingsError, matches
from mcp_footbridge_toolbox.hosts import read_file
from mcp_footbridge_toolbox.hosts.known import claude_code
from mcp_footbridge_toolbox.hosts.rules.patterns import remainders
from mcp_footbridge_toolbox.importing.upstreams import plan_import

SERVERS = {"db": {"command": "db"}, "other": {"command": "other"}}
CLAUDE, CODEX, CURSOR, GEMINI = ".claude.json", ".codex/config.toml", ".cursor/mcp.json", ".gemini/settings.json"
OPENCODE, VSCODE = ".config/opencode/opencode.json", ".config/Code/User/mcp.json"
KEYS = {CODEX: "mcp_servers", OPENCODE: "mcp", VSCODE: "servers"}


@pytest.fixture
def outcome(hosts_home):
    """Imports a host's file beside other files, and tells what became of db's tool drop_table, and of other's query."""
    home = hosts_home
    shop = home / "shop"
    known = {
        CLAUDE: {"projects": {"SHOP": {}}},
        CODEX: {"projects": {"SHOP": {"trust_level": "trusted"}}},
        ".gemini/projects.json": {"projects": {"SHOP": "shop"}},
        ".local/share/opencode/storage/project/1.json": {"worktree": "SHOP"},
        ".config/Code/User/workspaceStorage/1/workspace.json": {
            "folder": "file:" + shop.as_uri()[5:].replace(":", "%3A")
        },
        ".config/Cursor/User/workspaceStorage/1/workspace.json": {"folder": shop.as_uri()},
    }

    def save(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".vscdb" and isinstance(content, dict):
            with contextlib.closing(sqlite3.connect(path)) as database, database:
                database.execute("CREATE TABLE ItemTable (key, value)")
                database.executemany(
                    "INSERT INTO ItemTable VALUES (?, ?)", [(k, json.dumps(content[k])) for k in content]
                )
            return
        dump = tomlkit.dumps if path.suffix == ".toml" else json.dumps
        text = content if isinstance(content, str) else dump(content)
        path.write_text(text.replace('"SHOP"', "SHOP").replace("SHOP", json.dumps(str(shop))), "utf-8", newline="")

    def fate(plan, name, tool):
        if name in plan.left:
            return "stays"
        (server,) = [one.server for one in plan.upstreams if one.name == name]
        if not server.enabled or matches(tool, server.deny):
            return "hidden"
        return "asks" if matches(tool, server.confirm) else "runs"

    def outcome(imported, others):
        files = known | others
        files[imported] = files.get(imported, {}) | {KEYS.get(imported, "mcpServers"): SERVERS}
        for name, content in files.items():
            save(home / name, content)
        plan = plan_import(read_file(home / imported))
        return fate(plan, "db", "drop_table"), fate(plan, "other", "query")

    return outcome


def deny(*rules):
    return {"permissions": {"deny": list(rules)}}


def hook(matcher, event="PreToolUse"):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": "check"}]}]}}


def agent(line):
    return f"---\r\ndescription: Use it: often\r\n{line}\r\nmodel: small\r\n---\r\nText"


def plugin(is_on):
    return {"enabledPlugins": {"p@m": is_on}}


PLUGIN = ".claude/plugins/cache/m/p/1"
PLUGIN_HOOKS = f"{PLUGIN}/hooks/hooks.json"
SANDBOX = {"db": {"command": "sandbox"}}
SETTINGS, SHOP_SETTINGS = ".claude/settings.json", "shop/.claude/settings.local.json"
CODE_STATE, CURSOR_STATE = ".config/Code/User/{}/state.vscdb", ".config/Cursor/User/{}/state.vscdb"


@pytest.mark.parametrize(
    ("imported", "others", "expected"),
    [
        (CLAUDE, {SETTINGS: deny("mcp__*__drop_table")}, "hidden"),
        (CLAUDE, {SETTINGS: deny("*drop*")}, "hidden"),
        (CLAUDE, {SETTINGS: deny("mcp__d*")}, "hidden"),
        (CLAUDE, {SETTINGS: deny("mcp__db2", "Bash(rm *)", "mcp__*")}, "runs"),
        (CLAUDE, {SETTINGS: {"permissions": {"ask": ["mcp__*__drop*"]}}}, "asks"),
        (CLAUDE, {SETTINGS: {"deniedMcpServers": [{"serverCommand": ["db"]}]}}, "stays"),
        (CLAUDE, {SETTINGS: " // nothing yet\n"}, "runs"),
        (CLAUDE, {SHOP_SETTINGS: deny("mcp__db__drop_table")}, "stays"),
        (CLAUDE, {SHOP_SETTINGS: deny("mcp__db__drop_table"), SETTINGS: deny("mcp__db__drop_table")}, "hidden"),
        (CLAUDE, {"shop/.mcp.json": {"mcpServers": SANDBOX}}, "stays"),
        (CLAUDE, {"shop/.mcp.json": {"mcpServers": SERVERS}}, "runs"),
        (CLAUDE, {CLAUDE: {"projects": {"SHOP": {"mcpServers": SANDBOX}}}}, "stays"),
        (CLAUDE, {SETTINGS: hook("Bash|mcp__(db|mail)__.*")}, "stays"),
        (CLAUDE, {SETTINGS: hook("mcp__db__drop_table", "PostToolUse")}, "stays"),
        (CLAUDE, {SETTINGS: hook("^(Edit|Write)$")}, "runs"),
        (CLAUDE, {SETTINGS: hook("*", "PostToolUse")}, "runs"),
        (CLAUDE, {PLUGIN_HOOKS: hook("mcp__db__.*")}, "stays"),
        (CLAUDE, {PLUGIN_HOOKS: hook(""), SETTINGS: plugin(False)}, "runs"),
        (CLAUDE, {PLUGIN_HOOKS: hook("mcp__db__.*"), SETTINGS: plugin(False), SHOP_SETTINGS: plugin(True)}, "stays"),
        (CLAUDE, {SETTINGS: hook("bash|edit")}, "runs"),
        (CLAUDE, {SETTINGS: {"hooks": {"PreToolUse": [{"hooks": [{"if": "Bash(git *)", "command": "a"}]}]}}}, "runs"),
        (
            CLAUDE,
            {f"{PLUGIN}/.claude-plugin/plugin.json": {"hooks": "./own.json"}, f"{PLUGIN}/own.json": hook("mcp__db__a")},
            "stays",
        ),
        (CLAUDE, {".claude/agents/b.md": agent('tools: "Read", "mcp__db__query"')}, "stays"),
        (CLAUDE, {"shop/.claude/agents/a/b.md": agent("disallowedTools: Bash, mcp__db__drop_table")}, "stays"),
        (CLAUDE, {".claude/agents/b.md": agent("tools:\r\n  - Read")}, "runs"),
        (CLAUDE, {".claude/agents/b.md": agent("tools: *")}, "runs"),
        (CLAUDE, {".claude/agents/b.md": agent("tools: Bash(git: *), mcp__db__query")}, "stays"),
        ("shop/.mcp.json", {CLAUDE: {"mcpServers": SANDBOX}}, "stays"),
        ("shop/.mcp.json", {SHOP_SETTINGS: {"enabledMcpjsonServers": ["other"]}}, "stays"),
        ("shop/.mcp.json", {SHOP_SETTINGS: deny("mcp__db")}, "hidden"),
        ("blog/.mcp.json", {SHOP_SETTINGS: deny("mcp__db")}, "runs"),
        (".kiro/settings/mcp.json", {SETTINGS: deny("mcp__db")}, "runs"),
        ("claude_desktop_config.json", {SETTINGS: deny("mcp__db")}, "runs"),
        (CODEX, {"shop/.codex/config.toml": {"mcp_servers": {"db": {"enabled": False}}}}, "stays"),
        (CODEX, {".codex/safe.config.toml": {"mcp_servers": {"db": {"disabled_tools": ["a"]}}}}, "stays"),
        (CODEX, {".codex/hooks.json": hook("^mcp__db__")}, "stays"),
        (CURSOR, {".cursor/cli-config.json": deny("Mcp(*:drop*)")}, "hidden"),
        (CURSOR, {"shop/.cursor/mcp.json": {"mcpServers": SANDBOX}}, "stays"),
        (CURSOR, {".cursor/projects/shop/mcp-disabled.json": ["db"]}, "stays"),
        (CURSOR, {CURSOR_STATE.format("workspaceStorage/1"): {"cursor/disabledMcpServers": ["user-db"]}}, "stays"),
        (
            "shop/.cursor/mcp.json",
            {CURSOR_STATE.format("globalStorage"): {"cursor/approvedProjectMcpServers": ["project-0-shop-other:1f"]}},
            "stays",
        ),
        (GEMINI, {".gemini/mcp-server-enablement.json": {"db": {"enabled": False}}}, "hidden"),
        (GEMINI, {GEMINI: {"tools": {"confirmationRequired": ["mcp_db_drop_table"]}}}, "asks"),
        (GEMINI, {"shop/.gemini/settings.json": {"mcp": {"excluded": ["DB"]}}}, "stays"),
        ("shop/.gemini/settings.json", {GEMINI: {"tools": {"exclude": ["drop_table"]}}}, "hidden"),
        (GEMINI, {".gemini/policies/a.toml": {"rule": [{"mcpName": "db", "decision": "deny"}]}}, "stays"),
        (GEMINI, {".gemini/policies/a.toml": {"rule": [{"toolName": "write_file", "decision": "deny"}]}}, "runs"),
        (GEMINI, {GEMINI: hook("mcp_db_.*|write_file", "BeforeTool")}, "stays"),
        (OPENCODE, {OPENCODE: {"permission": {"*_drop_table": "deny"}}}, "hidden"),
        (OPENCODE, {OPENCODE: {"permission": {"*": "ask", "db_*": "allow"}}}, "runs"),
        (OPENCODE, {OPENCODE: {"permission": {"*": "deny", "db_*": "allow"}}}, "stays"),
        (OPENCODE, {OPENCODE: {"tools": {"db_*": False}}, "shop/opencode.json": {"tools": {"db_a": True}}}, "stays"),
        (GEMINI, {"shop/.gemini/settings.json": {"excludeTools": ["ShellTool"]}}, "runs"),
        (OPENCODE, {"shop/opencode.jsonc": {"tools": {"db*": False}}}, "stays"),
        (OPENCODE, {".config/opencode/agent/a.md": agent("tools:\r\n  db_*: false")}, "stays"),
        (
            VSCODE,
            {CODE_STATE.format("globalStorage"): {"mcp.enablement": [["mcp.config.usrlocal.db", False]]}},
            "hidden",
        ),
        (
            VSCODE,
            {
                CODE_STATE.format("globalStorage"): {
                    "chat/selectedTools": {"toolEntries": [["mcp_db_drop_table", False]]}
                }
            },
            "stays",
        ),
        (VSCODE, {".config/Code/User/settings.json": {"chat.tools.eligibleForAutoApproval": {"db/*": False}}}, "asks"),
        (VSCODE, {"shop/.github/agents/a.agent.md": agent("tools: ['db/query']")}, "stays"),
    ],
)
def test_a_restriction_holds_for_its_server_alone(outcome, imported, others, expected):
    assert outcome(imported, others) == (expected, "runs")


@pytest.mark.parametrize(
    ("imported", "others"),
    [
        (CLAUDE, {SETTINGS: hook("")}),
        (CLAUDE, {SETTINGS: hook("mcp__.*__drop.*")}),
        (CLAUDE, {SETTINGS: hook(".*drop.*")}),
        (CLAUDE, {SETTINGS: {"allowedMcpServers": [{"serverName": "other"}]}}),
        (CURSOR, {".cursor/hooks.json": {"hooks": {"beforeMCPExecution": [{"command": "check"}]}}}),
        (OPENCODE, {".config/opencode/plugins/a.ts": '"tool.execute.before": check'}),
        (VSCODE, {"shop/.github/hooks/a.json": hook("")}),
    ],
)
def test_a_restriction_that_may_concern_any_server_keeps_all(outcome, imported, others):
    assert outcome(imported, others) == ("stays", "stays")


@pytest.mark.parametrize(
    ("imported", "others"),
    [
        (CLAUDE, {SHOP_SETTINGS: '{"permissions": {"deny": ['}),
        (CLAUDE, {".claude/agents/a.md": agent("disallowedTools: [mcp__db")}),
        (CURSOR, {CURSOR_STATE.format("globalStorage"): "no database" * 100}),
    ],
)
def test_a_file_that_cannot_be_read_stops_the_import(outcome, imported, others):
    with pytest.raises(SettingsError, match="may restrict a server"):
        outcome(imported, others)


def test_an_administrators_rule_does_not_become_the_users(outcome, tmp_path, monkeypatch):
    monkeypatch.setattr(claude_code, "system_folder", lambda **folders: tmp_path / "home/etc")
    assert outcome(CLAUDE, {"etc/managed-settings.d/a.json": deny("mcp__db__drop_table")}) == ("stays", "runs")


def test_an_approval_does_not_pass_to_the_entry_with_a_servers_name(outcome):
    settings = {"mcp": {"allowed": ["db", "other"]}, "tools": {"allowed": ["mcp_db_*"]}}
    assert outcome(GEMINI, {GEMINI: settings}) == ("stays", "runs")


@given(st.text("ab_*?", max_size=7), st.text("ab_", max_size=4), st.text("ab_", min_size=1, max_size=4))
def test_the_remainders_of_a_glob_match_the_same_tools(glob, prefix, tool):
    assert any(fnmatchcase(tool, rest) for rest in remainders(glob, prefix)) == fnmatchcase(prefix + tool, glob)
