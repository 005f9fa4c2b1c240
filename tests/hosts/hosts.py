"""How each host is set up and started: its files, its variables and its command line."""

import json

import model

KEY = "made-up-key"
PROMPT = "Use the crm tools."


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))


class Host:
    """`prepare` writes the host's files from the entry of `entry_of`, and gives its arguments and variables."""

    entry_of = "claude-code"
    lists_again = True
    withheld = ()  # Names that the host never shows, whoever serves them.

    def catalogue(self, session):
        """Return the bridge's tools that the model can reach, after a turn in which the host can refresh them."""
        session.turn(*self.idle)
        return self.listed(session)

    def listed(self, session):
        return {name: tool for name, tool in session.tools.items() if name.startswith(self.prefix)}

    def name(self, tool):
        return self.prefix + tool

    def call(self, session, name, arguments):
        return session.turn(name, arguments)


class Claude(Host):
    """It speaks 2026-07-28, but falls back to 2025-11-25 if the bridge takes 3 s to answer, as on a busy machine."""

    program, dialect, prefix = "claude", model.Messages(), "mcp__crm__"

    def prepare(self, home, project, entry, url):
        write(project / ".mcp.json", entry)
        write(
            home / ".claude/settings.json", {"enabledMcpjsonServers": ["crm"], "permissions": {"allow": ["mcp__crm"]}}
        )
        off = [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        ]
        return ["-p", PROMPT], {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url, **dict.fromkeys(off, "1")}

    def catalogue(self, session):
        session.turn("ToolSearch", {"query": "+crm", "max_results": 500})
        return self.listed(session)


class Codex(Host):
    """With its default model, which calls tools only from JavaScript and is shown their schemas as TypeScript."""

    program, dialect, prefix, entry_of = "codex", model.Responses(), "mcp__crm__", "codex"
    flags, lists_again = (), False

    def prepare(self, home, project, entry, url):
        write(
            home / ".codex/config.toml",
            f"""\
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = {{ apps = false, plugins = false, daemon_auto_start = false, daemon_updates = false }}
model_providers.mock = {{ name = "mock", base_url = "{url}/v1", env_key = "MOCK_KEY", wire_api = "responses" }}

{entry}
default_tools_approval_mode = "approve"
""",
        )
        return ["exec", "--skip-git-repo-check", *self.flags, PROMPT], {"MOCK_KEY": KEY}

    def catalogue(self, session):
        tools = []
        while True:  # In parts, since Codex cuts a long output.
            part = f"ALL_TOOLS.filter(t => t.name.startsWith('{self.prefix}')).slice({len(tools)}, {len(tools) + 15})"
            found = json.loads(session.turn("functions.exec", f"text({part})").splitlines()[-1])
            tools += found
            if len(found) < 15:
                return {tool["name"]: tool for tool in tools}

    def name(self, tool):
        return self.prefix + tool.replace("-", "_")

    def call(self, session, name, arguments):
        return session.turn("functions.exec", f"text(await tools.{name}({json.dumps(arguments)}))")


class CodexDirect(Codex):
    """With the one bundled model that calls tools directly, after a tool search."""

    prefix, flags = "mcp__crm.", ("--model", "gpt-5.5")
    call = Host.call

    def catalogue(self, session):
        session.turn("tool_search", {"query": "crm", "limit": 500})
        return self.listed(session)


class CodexFullAccess(Codex):
    """As people run it unattended. The mock model still calls nothing but the bridge's tools."""

    flags = "--sandbox", "danger-full-access", "--config", 'approval_policy="never"'


class Gemini(Host):
    """Without a terminal it asks for no approval, so the entry is marked as trusted."""

    program, dialect, prefix, entry_of = "gemini", model.Gemini(), "mcp_crm_", "gemini"
    idle = "list_directory", {"dir_path": "."}
    withheld = "write_file", "replace", "web_fetch"

    def prepare(self, home, project, entry, url):
        server = json.loads(entry)["mcpServers"]["crm"]
        write(
            home / ".gemini/settings.json",
            {
                "mcpServers": {"crm": server | {"trust": True}},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
                "privacy": {"usageStatisticsEnabled": False},
                "telemetry": {"enabled": False},
                "model": {"disableLoopDetection": True},  # The scenarios poll.
                "security": {"auth": {"selectedType": "gemini-api-key"}},
            },
        )
        write(home / ".gemini/trustedFolders.json", {str(project): "TRUST_FOLDER"})
        return ["-m", "gemini-2.5-pro", "-p", PROMPT], {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url}


class Opencode(Host):
    """With the mock model as an OpenAI-compatible provider."""

    program, dialect, prefix, entry_of = "opencode", model.Chat(), "crm_", "opencode"
    idle = "todowrite", {"todos": []}

    def prepare(self, home, project, entry, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
            "models": {"mock": {}},
        }
        write(
            project / "opencode.json",
            {
                **json.loads(entry),
                "provider": {"mock": provider},
                "enabled_providers": ["mock"],
                "model": "mock/mock",
                "autoupdate": False,
                "share": "disabled",
            },
        )
        off = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"]
        return ["run", "--pure", "--title", "test", PROMPT], {f"OPENCODE_DISABLE_{name}": "1" for name in off}


HOSTS = {
    "claude-code": Claude(),
    "gemini": Gemini(),
    "opencode": Opencode(),
    "codex": Codex(),
    "codex-direct": CodexDirect(),
    "codex-full-access": CodexFullAccess(),
}
