"""What the tests of `setup` and `leave` share: a home folder with hosts' files, and both commands in this process."""

import json
import os
from pathlib import Path

from mcp_footbridge import write_toml
from mcp_footbridge_toolbox.hosts import HOSTS, bridge_entries, edited_content, read_file
from mcp_footbridge_toolbox.hosts.files import user_paths
from mcp_footbridge_toolbox.moving import leave as leave_command
from mcp_footbridge_toolbox.moving import setup as setup_command

SECRET = "sk-made-up-4b1f07c9e2a85d36"
URL = "http://127.0.0.1:1/mcp"
CRM = {"type": "http", "url": URL, "headers": {"Authorization": f"Bearer {SECRET}"}}
FILES = {"command": "files-server", "args": ["/data"]}
_OTHER_HOMES = ("CLAUDE_", "CODEX_", "CURSOR_", "GEMINI_", "OPENCODE_", "GOOSE_", "COPILOT_", "CLINE_", "KIRO_", "XDG_")


def move_in(folder, monkeypatch):
    """Make a new folder the user's home. No server is started to be checked."""
    for name in list(os.environ):
        if name.startswith(_OTHER_HOMES):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("COLUMNS", "500")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(setup_command, "check_servers", lambda names: {})
    return folder


def set_up(*flags):
    return setup_command.main(["--yes", *flags])


def leave():
    return leave_command.main(["--yes"])


def path_of(host):
    return user_paths(HOSTS[host])[0]


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_toml = path.suffix == ".toml"
    path.write_text(content if isinstance(content, str) else write_toml(content) if is_toml else json.dumps(content))
    return path


def give(host, path=None, **servers):
    """Add entries to a host's file, as the host's own command would."""
    path = path or path_of(host)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(edited_content(read_file(path, host, may_be_empty=True), [], servers))


def entries(host, path=None, project=None):
    return read_file(path or path_of(host), host, project, may_be_empty=True).entries


def profile_of(host, path=None, project=None):
    [bridge] = bridge_entries(entries(host, path, project)).values()
    return bridge.command[bridge.command.index("--profile") + 1]


def snapshot():
    return {path: path.read_bytes() for path in Path.home().rglob("*") if path.is_file() and path.suffix != ".lock"}
