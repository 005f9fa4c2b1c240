"""The data that the tasks work on, and the settings that lead to it."""

import contextlib
import importlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

from mcp_footbridge import Json

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "d6c825c"
"""The commit of this project that is cloned, so that the figures do not move with its history."""
BRIDGE = [sys.executable, "-m", "mcp_footbridge"]
GITEA_TABLE = """
[upstreams.gitea]
openapi = "{url}/swagger.v1.json"
base_url = "{url}/api/v1"
secrets_env.headers.Authorization = "token ${{GITEA_TOKEN}}"
"""
ISSUE_COUNT = 60
BUGS = range(3, ISSUE_COUNT + 1, 3)
ASSIGNED = range(2, ISSUE_COUNT + 1, 2)
PICNIC = 1
CUSTOMERS = [
    {"name": f"Customer {number}", "entityType": "customer", "observations": [f"Contact: c{number}@example.com"]}
    for number in range(10, 100)
]


@dataclass
class World:
    folder: Path
    api: httpx.Client
    """Reaches Gitea's repository without MCP, to check what a task did."""
    servers: dict[str, Json]
    gitea_table: str
    env: dict[str, str]

    @property
    def clone(self) -> Path:
        return self.folder / "project"

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", "-C", self.clone, *arguments], encoding="utf-8")

    def reset(self) -> None:
        """Undo what the tasks write, so that both sides begin alike."""
        self.git("clean", "--force", "--quiet")
        lines = [json.dumps({"type": "entity", **customer}) for customer in CUSTOMERS]
        (self.folder / "memory.jsonl").write_text("\n".join(lines), "utf-8")
        for comment in self.api.get(f"issues/{PICNIC}/comments").json():
            self.api.delete(f"issues/comments/{comment['id']}")

    def direct_entries(self) -> dict[str, Json]:
        """Return a host's entries without the search. For Gitea, a bridge only turns the operations into tools."""
        path = self.folder / "gitea.toml"
        path.write_text(self.gitea_table, "utf-8")
        return {**self.servers, "gitea": _entry([*BRIDGE, "--config", str(path)])}

    def imported_entry(self) -> Json:
        """Import the four servers from a host's file, add Gitea to the settings, and return the file's new entry."""
        host_file, settings = self.folder / ".cursor" / "mcp.json", self.folder / "imported.toml"
        host_file.parent.mkdir()
        host_file.write_text(json.dumps({"mcpServers": self.servers}), "utf-8")
        subprocess.run([*BRIDGE, "import", host_file, "--replace", "--output", settings], check=True)
        settings.write_text(settings.read_text("utf-8") + self.gitea_table, "utf-8")
        entries: dict[str, Json] = json.loads(host_file.read_text("utf-8"))["mcpServers"]
        (entry,) = entries.values()
        return entry


def _entry(command: list[str], **env: str) -> Json:
    return {"command": command[0], "args": command[1:], "env": env}


def _fill_gitea(api: httpx.Client) -> None:
    api.post("user/repos", json={"name": "shop"})
    api.base_url = api.base_url.join("repos/team/shop")
    bug = api.post("labels", json={"name": "bug", "color": "#ee0000"}).json()["id"]
    for number in range(1, ISSUE_COUNT + 1):
        issue = {
            "title": "Team picnic in Chicago" if number == PICNIC else f"The total of order {number} is unclear",
            "body": "The details will follow.",
            "labels": [bug] if number in BUGS else [],
            "assignees": ["team"] if number in ASSIGNED else [],
        }
        api.post("issues", json=issue)


@contextlib.contextmanager
def created() -> Iterator[World]:
    # The tests know how to start the real servers.
    sys.path.insert(0, str(ROOT / "tests"))
    gitea, node_server = importlib.import_module("servers.gitea"), importlib.import_module("support").node_server
    with (
        tempfile.TemporaryDirectory() as name,
        gitea.running("team") as (url, token),
        httpx.Client(base_url=f"{url}/api/v1", timeout=60, trust_env=False) as api,
    ):
        folder = Path(name).resolve()
        clone = str(folder / "project")
        api.headers["Authorization"] = f"token {token}"
        api.event_hooks = {"response": [httpx.Response.raise_for_status]}
        _fill_gitea(api)
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
        servers = {
            "filesystem": _entry([*node_server("server-filesystem"), clone]),
            "git": _entry([sys.executable, "-m", "mcp_server_git", "--repository", clone]),
            "memory": _entry(node_server("server-memory"), MEMORY_FILE_PATH=str(folder / "memory.jsonl")),
            "everything": _entry(node_server("server-everything")),
        }
        env = {"GITEA_TOKEN": token, "XDG_CACHE_HOME": str(folder / "cache")}
        world = World(folder, api, servers, GITEA_TABLE.format(url=url), env)
        world.git("checkout", "--quiet", RELEASE)
        yield world
