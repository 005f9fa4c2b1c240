"""A local server inherits the host's variables, but not those of the bridge or of another upstream."""

import json
import os
import sys

from mcp_footbridge.testing import spawn
from support import TOKEN, said, windows_only

SERVER = """
import json, os, sys
json.dump(dict(os.environ), open("env.json", "w"))
print(dict(os.environ), file=sys.stderr)
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "env", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": str(dict(os.environ))}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}), flush=True)
"""
OTHERS = """
[upstreams.off]
command = ["off"]
enabled = false
secrets_env.env = { A = "${OFF_DIR}", B = "${PATH}", C = "${SHARED}", D = "${UNFILLED}" }
secrets_env.public = ["OFF_DIR"]

[upstreams.left-out]
url = "http://127.0.0.1:1/${MISSING}"
oauth = { client_id = "a", client_secret = "${CLIENT}" }
"""


async def inherit(folder, globs, env):
    """Return the variables that the server got, and all that the host and the log were shown."""
    (folder / "server.py").write_text(SERVER)
    local = f"[upstreams.local]\ncommand = {json.dumps([sys.executable, 'server.py'])}\n"
    (folder / "bridge.toml").write_text(f"secrets_env.inherit = {json.dumps(globs)}\n{local}{OTHERS}")
    async with spawn(cwd=folder, env={"MCP_BRIDGE_CONFIG": "bridge.toml", **env}) as host:
        await host.handshake()
        await said(host.call("local__env"))
    return json.loads((folder / "env.json").read_text()), (host.stdout + host.stderr).decode()


async def test_only_what_belongs_to_nobody_else_is_inherited(tmp_path):
    env = {"DISPLAY": ":7", "OFF_DIR": "/srv/off", "CLIENT": TOKEN, "SHARED": "ours", "UNFILLED": "${UNFILLED}"}
    given, _ = await inherit(tmp_path, ["*", "SHARED", "UNFILLED", "MCP_BRIDGE_CONFIG"], env)
    watched = {*env, "PATH", "MCP_BRIDGE_CONFIG", *{"TOKIO_WORKER_THREADS"} - os.environ.keys()}
    assert given.keys() & watched == {"DISPLAY", "SHARED", "PATH"}


async def test_commits_and_the_names_of_sessions_are_not_masked(tmp_path):
    data = {"BUILD_SOURCEVERSION": "3e" * 20, "GIT_REV": "4f" * 20, "TMUX_SESSION": "frontend"}
    data |= {"GIT_CONFIG_KEY_0": "safe.directory", "OPENAI_API_KEY": "not-needed"}
    secrets = {"CIRCLECI": "5a" * 20, "PREVIEW_TOKEN": "6b" * 20, "BW_SESSION": "bWFkZXVwMTIzNDU2Nzg5MA=="}
    _, shown = await inherit(tmp_path, ["*"], data | secrets)
    assert [name for name, value in (data | secrets).items() if value in shown] == list(data)


async def test_inherited_secrets_are_masked_and_other_values_are_not(tmp_path):
    env = {"SHOP_TOKEN": TOKEN, "DATABASE_URL": "postgres://app:hunter2hunter@db/shop", "DESKTOP_SESSION": "cinnamon"}
    if os.name != "nt":
        env["ODD_TOKEN"] = "not-utf8-\udcff-12345"
    given, shown = await inherit(tmp_path, ["*"], env)
    assert env.items() <= given.items()
    assert TOKEN not in shown
    assert "postgres://app:[masked]@db/shop" in shown
    assert "cinnamon" in shown


@windows_only
async def test_the_case_of_a_name_does_not_matter_on_windows(tmp_path):
    given, _ = await inherit(tmp_path, ["npm_config_*"], {"npm_config_cache": "cache"})
    assert given["NPM_CONFIG_CACHE"] == "cache"
