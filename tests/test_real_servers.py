"""The official SDK's client, through the bridge, to real servers on loopback."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from support import LEGACY, MODERN, SERVERS, TOKEN, free_port, listening, node_server, sdk_host


@contextlib.asynccontextmanager
async def everything(transport, port):
    env = {**os.environ, "PORT": str(port)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = await asyncio.create_subprocess_exec(*node_server("server-everything"), transport, env=env, **quiet)
    try:
        await listening(port)
        yield
    finally:
        process.kill()
        await process.wait()


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
async def test_all_four_plugins_and_a_server_that_is_killed_between_two_calls(transport, path):
    port = free_port()
    env = {
        "MCP_BRIDGE_UPSTREAM_URL": f"http://127.0.0.1:{port}/{path}",
        "MCP_BRIDGE_PLUGINS": "allowlist,reinit,secrets_env,truncate",
        "MCP_BRIDGE_ALLOWED_TOOLS": "echo,get-sum",
        "MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({"Authorization": f"Bearer {TOKEN}"}),
    }
    async with contextlib.AsyncExitStack() as stack:
        async with everything(transport, port):
            host = await stack.enter_async_context(sdk_host(env=env))
            assert {tool.name for tool in (await host.list_tools()).tools} == {"echo", "get-sum", "read_more"}
            assert (await host.call_tool("echo", {"message": TOKEN})).content[0].text == "Echo: [masked]"
            with pytest.raises(MCPError, match="Unknown tool"):
                await host.call_tool("get-env", {})
        async with everything(transport, port):
            assert "5" in (await host.call_tool("get-sum", {"a": 2, "b": 3})).content[0].text
            assert "read_more" in (await host.call_tool("echo", {"message": "long " * 9000})).content[-1].text


async def test_sampling_progress_resources_prompts_and_completion():
    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(text="sampled"))

    async def on_progress(progress, total, message):
        steps.append(progress)

    port, steps = free_port(), []
    async with (
        everything("streamableHttp", port),
        sdk_host(f"http://127.0.0.1:{port}/mcp", sampling_callback=sample) as host,
    ):
        assert "sampled" in (await host.call_tool("trigger-sampling-request", {"prompt": "?"})).content[0].text
        await host.call_tool(
            "trigger-long-running-operation", {"duration": 0.3, "steps": 3}, progress_callback=on_progress
        )
        assert steps[:2] == [1, 2]
        assert (await host.read_resource((await host.list_resources()).resources[0].uri)).contents
        assert (await host.get_prompt("simple-prompt")).messages
        reference = types.PromptReference(name="completable-prompt")
        assert (await host.complete(reference, {"name": "department", "value": "E"})).completion.values == [
            "Engineering"
        ]


@contextlib.asynccontextmanager
async def sdk_server(era):
    """Its arguments for the bridge. The SDK's server speaks both eras, so this one turns the other away."""
    port = free_port()
    process = await asyncio.create_subprocess_exec(sys.executable, SERVERS / "sdk_server.py", era, str(port))
    try:
        await listening(port)
        yield [f"http://127.0.0.1:{port}/mcp"]
    finally:
        process.kill()
        await process.wait()


async def accept(context, params):
    return types.ElicitResult(action="accept", content={"colour": "green"})


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("era", [LEGACY, MODERN, "stdio"])
async def test_the_sdks_client_and_server_in_every_pairing(mode, era):
    async def on_log(params):
        logged.append(params.data)

    logged = []
    local = contextlib.nullcontext(["--", sys.executable, str(SERVERS / "sdk_server.py")])
    options = {"elicitation_callback": accept, "logging_callback": on_log, "log_level": "warning"}
    async with (
        local if era == "stdio" else sdk_server(era) as arguments,
        sdk_host(*arguments, env={"MCP_BRIDGE_DENIED_TOOLS": "hidden"}, mode=mode, **options) as host,
    ):
        assert host.protocol_version == (LEGACY if mode == "legacy" else MODERN)
        assert host.server_info.name == "sdk-server"
        assert {tool.name for tool in (await host.list_tools()).tools} == {"version", "paint", "route"}
        spoken = host.protocol_version if era == "stdio" else era
        assert (await host.call_tool("version", {})).structured_content == {"result": spoken}
        assert (await host.call_tool("paint", {})).content[0].text == "green"
        assert (await host.call_tool("route", {"region": " 서울"})).content[0].text == " 서울"
        assert (await host.read_resource("note://one")).contents[0].text == "a note"
        with pytest.raises(MCPError, match="Unknown tool"):
            await host.call_tool("hidden", {})
    assert mode == "legacy" or logged == ["loud"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_filesystem_server_as_a_local_server(tmp_path, mode):
    (tmp_path / "note.txt").write_text("Привет", encoding="utf-8")
    env = {"MCP_BRIDGE_ALLOWLIST_READ_ONLY": "true"}
    async with sdk_host("--", *node_server("server-filesystem"), str(tmp_path), env=env, mode=mode) as host:
        assert "write_file" not in {tool.name for tool in (await host.list_tools()).tools}
        result = await host.call_tool("read_text_file", {"path": str(tmp_path / "note.txt")})
        assert result.content[0].text == "Привет"
