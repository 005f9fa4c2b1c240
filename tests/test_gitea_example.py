"""examples/gitea, over a real Gitea and the real mcp-server-git. With -s it prints the manual's figures."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys

import httpx
import pytest
from servers.gitea import running

from mcp_footbridge.testing import spawn
from mcp_footbridge_toolbox.cost import size
from support import ROOT, refused, said

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Gitea is set up for Linux alone")


@pytest.fixture
def gitea(tmp_path):
    """A client for a repository with a label and 60 open issues, which make two pages. `clone` holds a clone."""
    with running("team") as (url, token):
        api = httpx.Client(base_url=f"{url}/api/v1", headers={"Authorization": f"token {token}"}, trust_env=False)
        api.timeout, api.event_hooks = 60, {"response": [httpx.Response.raise_for_status]}
        api.post("user/repos", json={"name": "shop", "auto_init": True, "readme": "Default", "default_branch": "main"})
        api.base_url = f"{url}/api/v1/repos/team/shop"
        api.post("labels", json={"name": "bug", "color": "#ee0000"})
        for number in range(1, 61):
            api.post("issues", json={"title": f"Crash number {number}", "body": "It crashed."})
        subprocess.run(["git", "clone", "--quiet", f"{url}/team/shop.git", tmp_path / "clone"], check=True)
        example = (ROOT / "examples" / "gitea" / "bridge.toml").read_text("utf-8").replace("http://127.0.0.1:3000", url)
        (tmp_path / "bridge.toml").write_text(example, "utf-8")
        (tmp_path / "export.toml").write_text(example.partition("[upstreams.git]")[0], "utf-8")
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        with contextlib.closing(api):
            yield api, {"GITEA_TOKEN": token, "PATH": path}


async def test_the_tasks_of_a_day(gitea, tmp_path):
    api, env = gitea
    audit, clone = tmp_path / "audit.jsonl", tmp_path / "clone"

    async with spawn("--config", "export.toml", env=env, cwd=tmp_path) as host:
        await host.handshake()
        await said(host.call("gitea__getVersion"))
        export = (await host.tools()).values()
    assert len(export) > 400 and b"facade" in host.stderr

    env["MCP_BRIDGE_AUDIT_PATH"] = str(audit)
    async with spawn("--config", "../bridge.toml", env=env, cwd=clone) as host:
        await host.handshake()
        assert await said(host.call("where_is_my_work")) == "main: committed, pushed, not proposed."
        actions = (await host.tools()).values()
        assert "Unknown tool" in await refused(host.call("gitea__repoDelete"))

        bug = {"title": "Счёт {{ 2 }} & more", "details": "It is wrong."}
        assert "There are: bug." in await refused(host.call("report_bug", **bug, label="nope"))
        assert await said(host.call("report_bug", **bug)) == "Filed as #61."
        assert await said(host.call("report_bug", title="crash NUMBER 1", details="")) == "Already known as #1."
        assert await said(host.call("close_issue", number=1, why="Mended.")) == "Closed #1."
        thread = await said(host.call("read_thread", number=1))
        assert thread == "#1 Crash number 1 (closed)\nteam: It crashed.\nteam: Mended."

        repository = str(api.base_url).rstrip("/")
        api.patch(repository, json={"has_pull_requests": False})
        answer = await refused(host.call("propose_change", path="README.md", content="x", title="Impossible"))
        api.patch(repository, json={"has_pull_requests": True, "allow_merge_commits": True})
        assert "Undone: branch_and_commit." in answer and "gitea" not in answer and "127.0.0.1" not in answer
        assert [branch["name"] for branch in api.get("branches").json()] == ["main"]
        for number, path in ((62, "docs/a b.md"), (63, "README.md")):
            proposal = await said(host.call("propose_change", path=path, content="Привет\n", title=f"Write {path}"))
            assert proposal.startswith(f"Proposed as #{number}")

        attention = await said(host.call("what_needs_attention"))
        assert "taken: 60, the newest" in attention and "#61 Счёт {{ 2 }} & more [bug]\n" in attention
        assert "#62 Write docs/a b.md, by team" in attention

        head = api.get("pulls/63").json()["head"]
        subprocess.run(["git", "fetch", "--quiet"], cwd=clone, check=True)
        subprocess.run(["git", "switch", "--quiet", head["ref"]], cwd=clone, check=True)
        (clone / "README.md").write_text("More")
        assert (await said(host.call("where_is_my_work"))).endswith("uncommitted changes, pushed, proposed as #63.")

        api.post(f"statuses/{head['sha']}", json={"context": "tests", "state": "failure"})
        assert "have not passed: tests" in await refused(host.call("merge_if_ready", number=63))
        for _ in range(100):  # Gitea looks for conflicts in the background
            if not (merged := await host.call("merge_if_ready", number=62)).get("isError"):
                break
            await asyncio.sleep(0.2)
        assert merged["content"][0]["text"] == "Merged #62 into main."
        assert api.get("raw/docs/a b.md").text == "Привет\n"
    assert b"matches no tool" not in host.stderr and env["GITEA_TOKEN"].encode() not in host.stdout + host.stderr

    print(f"\n{len(export)} operations, {size(export):,} bytes; {len(actions)} actions, {size(actions):,} bytes")
    assert size(actions) <= 0.02 * size(export)
    calls = [record for record in map(json.loads, audit.read_text("utf-8").splitlines()) if record["event"] == "call"]
    done = [call for call in calls if "parent" not in call and call["outcome"] == "ok"]
    assert {call["tool"] for call in done} == {action["name"] for action in actions}
    for call in done:
        steps = [step["result_bytes"] for step in calls if step.get("parent") == call["id"]]
        print(f"{call['tool']}: {len(steps)} calls, {sum(steps):,} bytes; its answer {call['result_bytes']:,}")
        assert call["result_bytes"] <= 0.1 * sum(steps)
