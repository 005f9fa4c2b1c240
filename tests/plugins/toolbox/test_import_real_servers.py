"""Four real servers are imported, and the official SDK's client finds them the same behind the new entry."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from support import node_server

LINKED = {"name": "a.gz", "data": "data:text/plain;base64,aGk=", "outputType": "resource"}
ENTITY = {"name": "Ада", "entityType": "person", "observations": ["counts"]}
RELATIONS = {"relations": [{"from": "Ада", "to": "Ада", "relationType": "knows"}]}


def arguments_by_name(folder):
    """A value for each argument that a tool or a prompt requires, and for those that keep a call short."""
    note = str(folder / "note.txt")
    return {
        "path": note,
        "paths": [note],
        "content": "new",
        "edits": [{"oldText": "new", "newText": "newer"}],
        "source": str(folder / "old.txt"),
        "destination": str(folder / "moved.txt"),
        "pattern": "*.txt",
        "entities": [ENTITY],
        "entityNames": ["nobody"],
        "names": ["Ада"],
        "query": "Ада",
        **RELATIONS,
        "observations": [{"entityName": "Ада", "contents": ["writes"]}],
        "deletions": [],
        "repo_path": str(folder),
        "target": "main",
        "revision": "main",
        "files": ["note.txt"],
        "message": "hi",
        "branch_name": "side",
        "branch_type": "local",
        "a": 2,
        "b": 3,
        "messageType": "success",
        "location": "Chicago",
        "duration": 0.1,
        "steps": 1,
        "topic": "x",
        "city": "Oslo",
        "department": "Sales",
        "name": "Eve",
        "resourceType": "Text",
        "resourceId": "1",
    }


def fresh_folder(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in ("note.txt", "old.txt"):
        (folder / name).write_text("Привет", encoding="utf-8")
    dates = {"GIT_AUTHOR_DATE": "2025-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2025-01-01T00:00:00Z"}
    for words in ("init -b main", "add .", "-c user.name=Test -c user.email=test@example.com commit -m first"):
        subprocess.run(["git", *words.split()], cwd=folder, env=os.environ | dates, check=True, capture_output=True)
    (folder / "staged.txt").write_text("for git_commit")
    subprocess.run(["git", "add", "staged.txt"], cwd=folder, check=True)


def client(entry):
    env = {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], **entry.get("env", {})}
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=env)
    return Client(stdio_client(server, errlog=sys.__stderr__), mode="legacy", read_timeout_seconds=60)


def comparable(result):
    """A result as text, without the times, the commits' hashes and the random ids that differ between two runs."""

    def readable(part):
        return part | {"blob": repr(base64.b64decode(part["blob"]))} if "blob" in part else part

    text = json.dumps(json.loads(result.model_dump_json(exclude_none=True), object_hook=readable), sort_keys=True)
    return re.sub(r"\d+:\d\d:\d\d(\s|\\u202f)?([AP]M)?|\b[0-9a-f]{40}\b|[0-9a-f-]{36}", "…", text)


async def call(host, prefix, tool, arguments):
    """Call a tool directly or, if it has a prefix, as a model does behind the search."""
    if not prefix:
        return await host.call_tool(tool.name, arguments)
    kind = "read" if tool.annotations and tool.annotations.read_only_hint else "write"
    result = await host.call_tool(prefix.removesuffix("_") + kind, {"name": tool.name, "arguments": arguments})
    result.content = [block for block in result.content if not (block.meta or {}).get("mcp-footbridge/note")]
    return result


async def browse(host, upstream):
    found = await host.call_tool("find_tools", {"upstream": upstream, "limit": 25})
    return set(re.findall(rf"^{upstream}__([\w-]+)\(", found.content[0].text, re.MULTILINE))


async def use_everything(host, prefix, folder, offered):
    """Call every tool, read every resource and get every prompt of one server."""
    values, results = arguments_by_name(folder), {}
    for resource in offered["resources"]:
        results[resource.uri] = await host.read_resource(resource.uri)
    for prompt in offered["prompts"]:
        arguments = {one.name: values[one.name] for one in prompt.arguments or [] if one.required}
        results[prompt.name] = await host.get_prompt(prefix + prompt.name, arguments)
    for tool in offered["tools"]:
        wanted = [
            *tool.input_schema.get("required", []),
            *{"duration", "steps"} & tool.input_schema["properties"].keys(),
        ]
        arguments = LINKED if tool.name == "gzip-file-as-resource" else {name: values[name] for name in wanted}
        if re.search("director|search_files", tool.name) and "path" in arguments:
            arguments["path"] = str(folder / "made")
        results[tool.name] = await call(host, prefix, tool, arguments)
    # Each process has an environment of its own, so only the configured variable is compared.
    environment = results.pop("get-env", None)
    compared = {name: comparable(result) for name, result in results.items()}
    return compared | {"get-env": environment and json.loads(environment.content[0].text)["REGION"]}


async def offers(host):
    capabilities, tools = host.server_capabilities, (await host.list_tools()).tools
    return {
        "tools": [tool for tool in tools if not (tool.execution and tool.execution.task_support == "required")],
        "resources": (await host.list_resources()).resources if capabilities.resources else [],
        "prompts": (await host.list_prompts()).prompts if capabilities.prompts else [],
    }


async def test_all_that_was_reached_directly_is_reached_through_the_new_entry(tmp_path):
    folder, path = tmp_path / "work", tmp_path / ".cursor" / "mcp.json"
    commands = {
        "filesystem": [*node_server("server-filesystem"), str(folder)],
        "memory": node_server("server-memory"),
        "git": [sys.executable, "-m", "mcp_server_git", "--repository", str(folder)],
        "everything": node_server("server-everything"),
    }
    servers = {name: {"command": words[0], "args": words[1:]} for name, words in commands.items()}
    servers["memory"]["env"] = {"MEMORY_FILE_PATH": str(folder / "memory.jsonl")}
    servers["everything"]["env"] = {"REGION": "eu-central-1"}
    path.parent.mkdir()
    path.write_text(json.dumps({"mcpServers": servers}))

    fresh_folder(folder)
    offered, direct = {}, {}
    for name, entry in servers.items():
        async with client(entry) as host:
            offered[name] = await offers(host)
            direct[name] = await use_everything(host, "", folder, offered[name])
    assert all(len(offered[name]["tools"]) > 8 for name in servers) and all(offered["everything"].values())
    assert not [key for results in direct.values() for key, text in results.items() if '"is_error": true' in str(text)]

    subprocess.run([sys.executable, "-m", "mcp_footbridge", "import", str(path), "--replace"], check=True)
    (entry,) = json.loads(path.read_text())["mcpServers"].values()
    fresh_folder(folder)
    async with client(entry) as host:
        listed = await offers(host)
        own_tools = {"find_tools", "describe_tool", "read_more"}
        callers = {f"{name}_{kind}" for name in servers for kind in ("read", "write")}
        assert {one.name for one in listed["tools"]} == own_tools | callers
        prompts = {f"{name}__{one.name}" for name in servers for one in offered[name]["prompts"]}
        assert {one.name for one in listed["prompts"]} == prompts
        assert {one.uri for one in listed["resources"]} == {
            one.uri for all_ in offered.values() for one in all_["resources"]
        }
        for name in servers:
            assert await browse(host, name) >= {one.name for one in offered[name]["tools"]}
            assert await use_everything(host, f"{name}__", folder, offered[name]) == direct[name]
