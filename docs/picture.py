"""Draws the real output of `setup` and `status` as docs/setup.svg. Run it with the project's Python.

The commands run in a temporary home folder, whose hosts have three demo servers on loopback.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path
from typing import Any

from starlette.responses import Response

from mcp_footbridge_toolbox.demo_server import DemoServer

COLOURS = {r"^\$ .*": "#79c0ff", r"\bok\b": "#56d364", r"\b(FAIL|failed)\b": "#ff7b72"}


class RefusingServer(DemoServer):
    """Refuses every token, so that `status` has a failure to show."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await (Response(status_code=401) if scope["type"] == "http" else super().__call__)(scope, receive, send)


def write_hosts_files(home: Path, crm_url: str, shop_url: str, wiki_url: str) -> None:
    crm = {"url": crm_url, "headers": {"Authorization": "Bearer demo-7f3a9c1e5b2d8046"}}
    wiki = {"url": wiki_url, "headers": {"Authorization": "Bearer demo-0c4e8a6b2f1d9357"}}
    files = {
        ".claude.json": json.dumps({"mcpServers": {"crm": {"type": "http", **crm}}}),
        ".cursor/mcp.json": json.dumps({"mcpServers": {"crm": crm, "wiki": wiki}}),
        ".codex/config.toml": f'[mcp_servers.shop]\nurl = "{shop_url}"\n',
    }
    for name, text in files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")


def run(home: Path, command: str) -> list[str]:
    """Return the lines that a terminal would show. The command gets none of the user's variables."""
    variables = {"HOME": str(home), "PATH": os.defpath, "COLUMNS": "110", "PYTHONUNBUFFERED": "1"}
    program = [sys.executable, "-m", "mcp_footbridge", *command.split()]
    output = subprocess.check_output(
        program, cwd=home, env=variables, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    if home.name in output or sys.prefix in output:
        sys.exit(f"The output of {command} has a path of this machine:\n{output}")
    return [f"$ mcp-footbridge {command}", *output.splitlines()]


async def transcript(home: Path) -> list[str]:
    crm, shop, wiki = DemoServer(), DemoServer(), RefusingServer()
    async with crm.running(), shop.running(), wiki.running():
        write_hosts_files(home, crm.url, shop.url, wiki.url)
        return [*await asyncio.to_thread(run, home, "setup --yes"), "", *await asyncio.to_thread(run, home, "status")]


def coloured(line: str) -> str:
    text = escape(line)
    for pattern, colour in COLOURS.items():
        text = re.sub(pattern, rf'<tspan fill="{colour}">\g<0></tspan>', text)
    return text


def drawing(lines: list[str]) -> str:
    width, height = int(max(map(len, lines)) * 7.9) + 32, len(lines) * 20 + 24
    texts = [
        f'<text x="16" y="{28 + 20 * number}" xml:space="preserve">{coloured(line)}</text>'
        for number, line in enumerate(lines)
        if line
    ]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        '<rect width="100%" height="100%" rx="8" fill="#161b22"/>',
        '<g font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13" fill="#e6edf3">',
        *texts,
        "</g></svg>\n",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shown = asyncio.run(transcript(Path(folder).resolve()))
    Path(__file__).with_name("setup.svg").write_text(drawing(shown), encoding="utf-8")
