"""`mcp-footbridge logs` shows what the bridges have stored of themselves and of their servers."""

from datetime import datetime

from mcp_footbridge import SettingsError, did_you_mean
from mcp_footbridge.commands import Parser

from ..terminal import coloured, note, one_line, print_json
from .reading import open_setup, stored, timestamp
from .store import Entry

_COLOURS = {"failed": 31, "warning": 33}


def _format(line: Entry) -> str:
    origin = " ".join(filter(None, [line.profile and f"[{line.profile}]", line.upstream]))
    label = line.kind if line.kind in ("failed", "warning", "output") else ""
    head = " ".join(filter(None, [one_line(origin), coloured(label, _COLOURS[label]) if label in _COLOURS else label]))
    return f"{datetime.fromtimestamp(line.time):%Y-%m-%d %H:%M:%S} {head or 'bridge'}: {one_line(line.text)}"


def main(arguments: list[str]) -> int:
    description = (
        "Show the recent log of the bridges, or of one server, also after the host has ended.\n"
        "It has a local server's own output only up to its first call, as later lines may quote arguments or answers."
    )
    parser = Parser("logs", description, example="logs github")
    parser.add_argument("name", metavar="NAME", nargs="?", help="one server")
    parser.add_argument("-n", "--lines", metavar="N", type=int, default=50, help="how many lines; 50 by default")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    if options.lines < 1:
        parser.error("--lines must be 1 or more")
    setup = open_setup(options)
    history = stored(setup, "lines")
    lines = history or []
    if options.name is not None:
        known = {*setup.upstreams, *setup.disabled, *(line.upstream for line in lines if line.upstream)}
        if options.name not in known:
            offer = did_you_mean(options.name, sorted(filter(None, known)), or_list=True)
            raise SettingsError(f"There is no server {one_line(options.name)}.{offer}")
        lines = [line for line in lines if line.upstream == options.name]
    lines = [line for line in lines if setup.profile in (None, line.profile)][-options.lines :]
    if options.json:
        rows = [
            {
                "time": timestamp(one.time),
                "host": one.profile,
                "server": one.upstream,
                "kind": one.kind,
                "text": one.text,
            }
            for one in lines
        ]
        print_json({"lines": rows})
    elif lines:
        print("\n".join(map(_format, lines)))
    elif history is not None:
        note("Nothing has been logged yet.")
    return 0
