"""The official SDK's client, through the bridge, to real servers on loopback."""

import asyncio
import contextlib
import json
import os
import subprocess

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from support import TOKEN, free_port, listening, node_server, sdk_host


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
