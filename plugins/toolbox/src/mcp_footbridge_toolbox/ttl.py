"""`mcp-footbridge ttl` measures how long the upstream keeps an idle session, and whether `reinit` recovers."""

import argparse
import asyncio
import re
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from mcp_footbridge import Json, SettingsError
from mcp_footbridge.commands import Connection, Parser, Setup

from .idle import STEPS, Bounds, Measurement
from .redact import load_setup
from .terminal import STDERR, clipped, note, one_line, print_json, wrapped

INTERRUPTED = 130
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def _parse_duration(text: str) -> float:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smh]?)", text)
    if not found or float(found[1]) == 0:
        raise argparse.ArgumentTypeError("write a time such as 90s, 15m or 1h")
    return float(found[1]) * _UNITS[found[2]]


def _format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"


def _why_no_session(connection: Connection) -> str | None:
    """Return the reason why this upstream has no session to measure, or None if it has one."""
    if connection.transport == "stdio":
        return "A local server's session lasts as long as its process."
    if connection.transport == "plugin":
        return "This upstream speaks no MCP, so it has no sessions."
    return None if connection.session else f"The upstream keeps no sessions (protocol {connection.protocol})."


def _as_json(bounds: Bounds) -> Json:
    error, answer = bounds.answer, None
    if error:
        answer = {"status": error.status, "body": error.body if error.status else str(error), "error": error.rpc}
    return {
        "sessions": True,
        "kept_seconds": round(bounds.kept, 2),
        "lost_seconds": None if bounds.lost is None else round(bounds.lost, 2),
        "answer": answer,
        "reinit_knows": bounds.renewed if bounds.lost else None,
    }


def _sentences(data: Json) -> Iterator[str]:
    kept, lost, answer = data["kept_seconds"], data["lost_seconds"], data["answer"]
    if lost is None:
        yield (
            f"No session ended: one lived after {_format_duration(kept)} of idling."
            if kept
            else "Nothing is known yet."
        )
        yield "A longer --limit may find the end. Some servers keep a session for as long as its stream is open."
        return
    span = f"between {_format_duration(kept)} and" if kept else "less than"
    yield f"The upstream keeps an idle session for {span} {_format_duration(lost)}."
    if answer:
        yield f"Then it answers HTTP {answer['status']}:" if answer["status"] else "Then this happens:"
        yield "  " + (clipped(one_line(answer["body"]), 1000) or "(no body)")
    if data["reinit_knows"]:
        yield "The bridge recovered: it opened a new session, and the request succeeded."
    else:
        yield "The bridge did not recover, so calls fail from then on."
        yield "If the setting plugins leaves out reinit, add it. Otherwise, please report this, with these lines."


async def _tick(bar: "tqdm[Any]", limit: float) -> None:
    began = time.monotonic()
    while True:
        await asyncio.sleep(0.25)
        bar.n = min(time.monotonic() - began, limit)
        bar.refresh()


async def _measure(setup: Setup, options: argparse.Namespace, upstream: str) -> tuple[Bounds, bool]:
    """Measure while showing progress. Return the bounds, and whether Ctrl-C cut the measurement short."""
    limit = tqdm.format_interval(options.limit)
    note(
        f"Up to {options.sessions} sessions idle for at most {_format_duration(options.limit)}. Ctrl-C ends it sooner."
    )
    layout = "{bar} {elapsed} of " + limit + "{postfix}"
    with tqdm(
        total=options.limit, file=STDERR, disable=None, leave=False, dynamic_ncols=True, bar_format=layout
    ) as bar:

        def show(bounds: Bounds) -> None:
            known = f"kept {_format_duration(bounds.kept)}"
            if bounds.lost:
                known += f", lost {_format_duration(bounds.lost)}"
            if bar.disable:
                note(known)
            bar.set_postfix_str(known)

        measurement = Measurement(setup, upstream, options.sessions, options.limit, show)
        ticking = asyncio.create_task(_tick(bar, options.limit))
        try:
            await measurement.run()
        except asyncio.CancelledError:
            return measurement.bounds, True
        finally:
            ticking.cancel()
    return measurement.bounds, False


async def _ttl(setup: Setup, options: argparse.Namespace, upstream: str | None) -> int:
    async with setup.open(upstream=upstream) as client:
        await client.connect()
        reason = _why_no_session(client.connections()[""])
    if reason:
        data, interrupted = {"sessions": False, "reason": reason}, False
        sentences = [f"{reason} There is nothing to measure."]
    else:
        bounds, interrupted = await _measure(setup, options, upstream or "")
        data = setup.mask(_as_json(bounds))
        sentences = list(_sentences(data))
    if options.json:
        print_json(data)
    else:
        for line in sentences:
            print(line if line.startswith(" ") else wrapped(line))  # An indented line is a quote, and stays whole.
    if interrupted:
        return INTERRUPTED
    return 1 if data.get("lost_seconds") and not data["reinit_knows"] else 0


def main(arguments: list[str]) -> int:
    description = (
        "Measure how long the upstream keeps an idle session. No tool is called.\n"
        "A restart of the server looks like the end of a session.\n"
        "Exits 1 if a session ends and the bridge does not recover."
    )
    parser = Parser("ttl", description, example="ttl https://example.com/mcp --limit 10m")
    parser.add_argument(
        "--limit", type=_parse_duration, default="15m", metavar="TIME", help="the time to take at most (15m)"
    )
    parser.add_argument("--sessions", type=int, default=STEPS, metavar="N", help=f"how many to open at once ({STEPS})")
    parser.add_argument("--upstream", metavar="NAME", help="which of several, if not the main one")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    if not 1 <= options.sessions <= STEPS:
        parser.error(f"--sessions must be from 1 to {STEPS}")
    setup = load_setup(options)
    if options.upstream is None and len(setup.upstreams) > 1 and setup.upstreams[0]:
        raise SettingsError(f"Say which upstream to measure with --upstream: {', '.join(setup.upstreams)}.")
    upstream = options.upstream or next(iter(setup.upstreams), None)
    return setup.run_alone(lambda: _ttl(setup, options, upstream))
