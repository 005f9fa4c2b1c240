"""The scenario in which a user runs `setup` and `leave`, and the host reads the files that they wrote."""

import json
import subprocess
from unittest.mock import patch

from hosts import write
from scenarios import scenario
from session import BRIDGE, PORT, SECRET

URL, HEADERS = f"http://127.0.0.1:{PORT}/mcp", {"Authorization": f"Bearer {SECRET}"}
ENTRIES = {
    "claude-code": json.dumps({"mcpServers": {"crm": {"type": "http", "url": URL, "headers": HEADERS}}}),
    "codex": f'[mcp_servers.crm]\nurl = "{URL}"\nhttp_headers.Authorization = "Bearer {SECRET}"',
    "gemini": json.dumps({"mcpServers": {"crm": {"httpUrl": URL, "headers": HEADERS}}}),
    "opencode": json.dumps({"mcp": {"crm": {"type": "remote", "url": URL, "headers": HEADERS}}}),
}


def prepare(s):
    """Gives the host the server in the user's own file. Returns that file, and the host's arguments and variables."""
    home, kind = s.folder / "home", s.host.entry_of
    launch = s.host.prepare(home, s.project, ENTRIES[kind], s.model.url)
    file, moved = {
        "claude-code": (home / ".claude.json", s.project / ".mcp.json"),
        "codex": (home / ".codex/config.toml", None),
        "gemini": (home / ".gemini/settings.json", None),
        "opencode": (home / ".config/opencode/opencode.json", s.project / "opencode.json"),
    }[kind]
    if moved:
        write(file, moved.read_text())
        moved.unlink()
    return file, launch


def approve_the_bridge(s, file):
    """Does what a person would do when the host asks about the new entry."""
    if s.host.entry_of == "claude-code":
        write(file.with_name(".claude") / "settings.json", {"permissions": {"allow": ["mcp__crm", "mcp__bridge"]}})
    elif s.host.entry_of == "codex":
        table = "[mcp_servers.bridge]\n"
        write(file, file.read_text().replace(table, f'{table}default_tools_approval_mode = "approve"\n'))
    elif s.host.entry_of == "gemini":
        settings = json.loads(file.read_text())
        settings["mcpServers"]["bridge"]["trust"] = True
        write(file, settings)


def run(s, command):
    done = subprocess.run([*BRIDGE, command, "--yes"], cwd=s.project, env=s.shell_env, capture_output=True, text=True)
    s.check(done.returncode == 0, f"{command} succeeds: {done.stdout + done.stderr!r}")


def call(s, launch, tool, where):
    s.request, earlier = None, len(s.upstream_calls())
    s.launch(*launch)
    s.wait_for(tool)
    seen = s.call(tool, word="hi")
    s.check("ran echo" in seen, f"a call works {where}: {seen[:100]!r}")
    tokens = [request["authorization"] for request in s.upstream_calls()[earlier:]]
    s.check(tokens == [f"Bearer {SECRET}"], "it reaches the server once, with the token")
    s.finish()


@scenario
def setup_and_leave(s):
    """The host calls a server through the entry that `setup` wrote, and directly after `leave`."""
    s.start_upstream()
    file, launch = prepare(s)
    run(s, "setup")
    s.check(SECRET not in file.read_text(), "the host's file holds no secret")
    approve_the_bridge(s, file)
    with patch.object(s.host, "prefix", s.host.prefix.replace("crm", "bridge")):
        call(s, launch, "crm__echo", "through the bridge")
    run(s, "leave")
    s.check("--profile" not in file.read_text(), "the bridge's entry is gone")
    call(s, launch, "echo", "without the bridge")
