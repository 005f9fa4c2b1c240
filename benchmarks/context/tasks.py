"""The five tasks. Each returns its result, and what that should be according to a source other than the tools."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from .sides import Side
from .world import ASSIGNED, BUGS, PICNIC, World

Outcome = tuple[Any, Any]
REPOSITORY = {"owner": "team", "repo": "shop"}


async def unassigned_bugs(side: Side, world: World) -> Outcome:
    """Which open bugs has nobody taken?"""
    arguments = {**REPOSITORY, "state": "open", "labels": "bug"}
    query = "list the open issues of a repository"
    numbers = await side.use(query, "gitea__issueListIssues", arguments, "[?!assignees].number")
    return sorted(numbers), [number for number in BUGS if number not in ASSIGNED]


async def release_notes(side: Side, world: World) -> Outcome:
    """Write the subjects of the last ten commits to NOTES.md."""
    log = await side.use("show recent commits", "git__git_log", {"repo_path": str(world.clone), "max_count": 10})
    notes = "".join(f"- {subject}\n" for subject in re.findall(r"^Message: (.*)", log, re.MULTILINE))
    path = world.clone / "NOTES.md"
    await side.use("write a file", "filesystem__write_file", {"path": str(path), "content": notes})
    return path.read_text("utf-8"), world.git("log", "-10", "--format=- %s")


async def locked_version(side: Side, world: World) -> Outcome:
    """Which version of express does tests/servers/package-lock.json install?"""
    path = world.clone / "tests" / "servers" / "package-lock.json"
    select = 'packages."node_modules/express".version'
    version = await side.use("read a file", "filesystem__read_text_file", {"path": str(path)}, select, "express")
    return version, json.loads(path.read_text("utf-8"))["packages"]["node_modules/express"]["version"]


async def customer_note(side: Side, world: World) -> Outcome:
    """Who is our contact at Customer 42? Remember that they have renewed."""
    name, note = "Customer 42", "Has renewed."
    known = await side.use("search my memory", "memory__search_nodes", {"query": name}, "entities[0].observations")
    arguments = {"observations": [{"entityName": name, "contents": [note]}]}
    await side.use("add a fact to an entity in memory", "memory__add_observations", arguments)
    stored = map(json.loads, (world.folder / "memory.jsonl").read_text("utf-8").splitlines())
    return [[*known, note]], [entity["observations"] for entity in stored if entity["name"] == name]


async def weather_comment(side: Side, world: World) -> Outcome:
    """Post Chicago's weather in the issue about the picnic."""
    tool = "everything__get-structured-content"
    weather = await side.use("get the weather in a city", tool, {"location": "Chicago"}, "conditions")
    number = await side.use("search issues", "gitea__issueSearchIssues", {"q": "picnic"}, "[0].number")
    arguments = {**REPOSITORY, "index": number, "body": {"body": weather}}
    await side.use("comment on an issue", "gitea__issueCreateComment", arguments)
    comments = world.api.get(f"issues/{PICNIC}/comments").json()
    return [comment["body"] for comment in comments], ["Light rain / drizzle"]  # The server always says this.


TASKS: list[Callable[[Side, World], Awaitable[Outcome]]] = [
    unassigned_bugs,
    release_notes,
    locked_version,
    customer_note,
    weather_comment,
]
