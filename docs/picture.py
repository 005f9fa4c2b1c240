"""Draws the demo's real output as docs/demo.svg. Run it with the project's Python."""

import subprocess
import sys
from html import escape
from pathlib import Path

output = subprocess.check_output([sys.executable, "-m", "mcp_footbridge", "demo"], encoding="utf-8")
lines = ["$ mcp-footbridge demo", *output.splitlines()]
width, height = int(max(map(len, lines)) * 7.9) + 32, len(lines) * 20 + 24
texts = [
    f'<text x="16" y="{28 + 20 * number}" xml:space="preserve">{escape(line)}</text>'.replace(
        "  ok  ", '  <tspan fill="#56d364">ok</tspan>  '
    )
    for number, line in enumerate(lines)
    if line
]
drawing = [
    f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
    '<rect width="100%" height="100%" rx="8" fill="#161b22"/>',
    '<g font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13" fill="#e6edf3">',
    *texts,
    "</g></svg>\n",
]
Path(__file__).with_name("demo.svg").write_text("\n".join(drawing), encoding="utf-8")
