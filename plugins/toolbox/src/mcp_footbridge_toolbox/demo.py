"""`mcp-footbridge demo` starts the real bridge as a host would, and reports what each plugin did."""

import argparse
import asyncio
import json
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, TextIO

import httpx
from mcp import Client, StdioServerParameters, stdio_client
from mcp.shared.exceptions import MCPError
from mcp.types import CallToolResult, TextContent, Tool

from mcp_footbridge import SettingsError

from .demo_server import HANDBOOK, INVOICES, TOOLS, DemoServer

STANDARD = ["allowlist", "reinit", "secrets_env", "truncate"]
ALLOWED = ["save_note", "read_handbook", "whoami"]
PAGE = 20_000
QUERY = "which bills are not paid"
SELECTION = "invoices[?!paid].id"
_USER_ARGUMENTS = {"id": "{{ input.name }}"}
ACTION = {
    "description": "Set a new colleague up.",
    "input": {"required": ["name"], "properties": {"name": {"type": "string"}}},
    "steps": [
        {
            "id": "account",
            "tool": "create_user",
            "arguments": _USER_ARGUMENTS,
            "undo": {"tool": "delete_user", "arguments": _USER_ARGUMENTS},
        },
        {"id": "seat", "tool": "check_seats", "expect": "seat.free", "otherwise": "No seat is free."},
    ],
    "output": "{{ input.name }} is set up.",
}


@dataclass
class DemoContext:
    """What each check works with: the server, a host that reaches it through the bridge, and the bridge's log."""

    server: DemoServer
    host: Client
    token: str
    log: TextIO
    all_tools: list[Tool]


Outcome = tuple[bool, str]
"""Whether a check passed, and a sentence that says what it saw."""


def _texts(result: CallToolResult) -> list[str]:
    return [block.text for block in result.content if isinstance(block, TextContent)]


def _size(tools: list[Tool]) -> int:
    return sum(len(tool.model_dump_json(by_alias=True, exclude_none=True).encode()) for tool in tools)


def _cursor(texts: list[str]) -> str | None:
    """The demo plays the model, so it takes the cursor from the hint, as a model does."""
    found = re.search(r'cursor="([^"]+)"', texts[-1])
    return found[1] if found else None


async def _check_allowlist(context: DemoContext) -> Outcome:
    before, after = context.all_tools, (await context.host.list_tools()).tools
    try:
        await context.host.call_tool("delete_user", {"id": "7"})
        refused = False
    except MCPError:
        refused = True
    return (
        len(before) == TOOLS and {tool.name for tool in after} == {*ALLOWED, "read_more"} and refused,
        f"{len(before)} tools ({_size(before):,} bytes) became {len(after)} ({_size(after):,} bytes); "
        f"a hidden tool {'was refused' if refused else 'ran'}",
    )


async def _check_reinit(context: DemoContext) -> Outcome:
    server, before = context.server, len(context.server.sessions)
    async with httpx.AsyncClient(trust_env=False) as client:
        response = await client.delete(server.url, headers={b"mcp-session-id": server.sessions[-1]})
        response.raise_for_status()
    began = time.perf_counter()
    result = await context.host.call_tool("save_note", {"text": "still here"})
    elapsed = (time.perf_counter() - began) * 1000
    return (
        not result.is_error and server.notes == ["still here"] and len(server.sessions) == before + 1,
        f"the session was killed; the next write took {elapsed:.0f} ms and ran {len(server.notes)} time",
    )


async def _check_truncate(context: DemoContext) -> Outcome:
    texts = _texts(await context.host.call_tool("read_handbook", {}))
    read, sizes = "", [len("".join(texts))]
    while True:
        cursor = _cursor(texts)
        if not cursor:
            break
        read += "".join(texts[:-1])
        texts = _texts(await context.host.call_tool("read_more", {"cursor": cursor}))
        sizes.append(len("".join(texts)))
    whole = read + "".join(texts) == HANDBOOK
    return (
        whole and max(sizes) <= PAGE and context.server.handbook_reads == 1,
        f"{len(HANDBOOK):,} characters came in {len(sizes)} pages of at most {max(sizes):,}; "
        f"{'nothing' if whole else 'text'} was lost",
    )


async def _check_secrets_env(context: DemoContext) -> Outcome:
    result = await context.host.call_tool("whoami", {})
    context.log.seek(0)
    hidden = context.token not in result.model_dump_json() + context.log.read()
    answer = _texts(result)[0]
    return hidden and "Bearer" in answer, f'the server echoed its token; the model read "{answer}"'


async def _check_facade(context: DemoContext) -> Outcome:
    async with _host(
        context.server, context.log, PLUGINS="facade", FACADE_ACTIONS=json.dumps({"onboard": ACTION})
    ) as host:
        tools = (await host.list_tools()).tools
        first, second = [await host.call_tool("onboard", {"name": name}) for name in ("u1", "u2")]
    return (
        len(tools) == 1 and not first.is_error and second.is_error and context.server.users == {"u1"},
        f'{len(tools)} action stood for them all; when it failed half-way, the model read "{_texts(second)[0]}"',
    )


async def _check_search(context: DemoContext) -> Outcome:
    async with _host(context.server, context.log, PLUGINS="search") as host:
        tools = (await host.list_tools()).tools
        found = _texts(await host.call_tool("find_tools", {"query": QUERY}))[0]
        best = found.partition("(")[0]
        result = await host.call_tool("call_read_tool", {"name": best})
    return (
        len(tools) == 4 and result.structured_content == {"invoices": INVOICES},
        f'{len(tools)} tools ({_size(tools):,} bytes) stood for them all; "{QUERY}" found {best}',
    )


async def _check_select(context: DemoContext) -> Outcome:
    async with _host(context.server, context.log, PLUGINS="truncate", TRUNCATE_OUTLINE="true") as host:
        table = _texts(await host.call_tool("list_invoices", {}))
        selected = _texts(await host.call_tool("read_more", {"cursor": _cursor(table), "select": SELECTION}))[0]
    unpaid = [invoice["id"] for invoice in INVOICES if not invoice["paid"]]
    whole, shown = len(json.dumps(INVOICES)), len("".join(table))
    return (
        selected == json.dumps(unpaid, separators=(",", ":")) and shown < whole / 2,
        f"{len(INVOICES)} invoices came as a table of {shown:,} characters; {SELECTION} gave {selected}",
    )


CHECKS: dict[str, Callable[[DemoContext], Awaitable[Outcome]]] = {
    "allowlist": _check_allowlist,
    "reinit": _check_reinit,
    "truncate": _check_truncate,
    "secrets_env": _check_secrets_env,
    "facade": _check_facade,
    "search": _check_search,
    "select": _check_select,
}


def _host(server: DemoServer, log: TextIO, **settings: Any) -> Client:
    """Return a client that starts the bridge, with each of the settings as a variable."""
    env = {f"MCP_BRIDGE_{name}": str(value) for name, value in settings.items()}
    bridge = StdioServerParameters(
        command=sys.executable, args=["-m", "mcp_footbridge", server.url], env={**env, "NO_PROXY": "127.0.0.1"}
    )
    return Client(stdio_client(bridge, errlog=log), mode="legacy", read_timeout_seconds=30)


async def _run_checks(log: TextIO) -> bool:
    server, token = DemoServer(), "sk-demo-" + secrets.token_hex(12)
    settings = {
        "PLUGINS": ",".join(STANDARD),
        "ALLOWED_TOOLS": ",".join(ALLOWED),
        "TRUNCATE_MAX_CHARS": PAGE,
        "UPSTREAM_HEADERS": json.dumps({"Authorization": f"Bearer {token}"}),
    }
    passed = True
    async with server.running():
        print(f"An MCP server with {TOOLS} tools runs on loopback. A host starts the bridge in front of it.\n")
        async with _host(server, log, PLUGINS="") as bare:
            all_tools = (await bare.list_tools()).tools
        async with _host(server, log, **settings) as host:
            for name, check in CHECKS.items():
                try:
                    good, message = await check(DemoContext(server, host, token, log, all_tools))
                except MCPError as error:
                    good, message = False, str(error)
                label = "ok" if good else "FAILED"
                print(f"  {label:<6} {name:<12}{message}", flush=True)
                passed &= good
    return passed


def main(arguments: list[str]) -> int:
    description = "Start a server on loopback, put the bridge in front of it, and show what each plugin does."
    argparse.ArgumentParser(
        "mcp-footbridge demo", description=description, epilog="example: mcp-footbridge demo"
    ).parse_args(arguments)
    installed = entry_points(group="mcp_footbridge").names
    missing = [name for name in [*STANDARD, "facade", "search"] if name not in installed]
    if missing:
        raise SettingsError(f"The demo shows plugins that are not installed: {', '.join(missing)}.")
    with tempfile.TemporaryFile("a+", encoding="utf-8") as log:
        passed = False
        try:
            passed = asyncio.run(_run_checks(log))
        finally:
            log.seek(0)
            print("\nAll of it works." if passed else f"\nThe demo failed. The bridge's log:\n{log.read()}")
    return 0 if passed else 1
