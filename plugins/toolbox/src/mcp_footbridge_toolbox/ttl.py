"""`mcp-footbridge ttl`: how long the upstream keeps an idle session, and whether `reinit` copes with its end."""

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
from .redact import careful_setup
from .terminal import STDERR, clipped, note, one_line, print_json, wrapped

INTERRUPTED = 130
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def _duration(text: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smh]?)", text)) or not float(found[1]):
        raise argparse.ArgumentTypeError("write a time such as 90s, 15m or 1h")
    return float(found[1]) * _UNITS[found[2]]


def _in_words(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    return "{} min {} s".format(*divmod(round(seconds), 60)).removesuffix(" 0 s")


def _without_sessions(connection: Connection) -> str | None:
    if connection.transport == "stdio":
        return "A local server's session lasts as long as its process."
    if connection.transport == "plugin":
        return "This upstream speaks no MCP, so it has no sessions."
    return None if connection.session else f"The upstream keeps no sessions (protocol {connection.protocol})."


def _data(bounds: Bounds, has_reinit: bool) -> Json:
    error = bounds.answer
    return {
        "sessions": True,
        "kept_seconds": round(bounds.kept, 2),
        "lost_seconds": bounds.lost and round(bounds.lost, 2),
        "answer": error
        and {"status": error.status, "body": error.body if error.status else str(error), "error": error.rpc},
        "reinit_knows": bounds.renewed if bounds.lost and has_reinit else None,
    }


def _sentences(data: Json) -> Iterator[str]:
    kept, lost, answer = data["kept_seconds"], data["lost_seconds"], data["answer"]
    if lost is None:
        yield f"No session ended: one lived after {_in_words(kept)} of idling." if kept else "Nothing is known yet."
        yield "A longer --limit may find the end. Some servers keep a session for as long as its stream is open."
        return
    span = f"between {_in_words(kept)} and" if kept else "less than"
    yield f"The upstream keeps an idle session for {span} {_in_words(lost)}."
    if answer:
        yield f"Then it answers HTTP {answer['status']}:" if answer["status"] else "Then this happens:"
        yield "  " + (clipped(one_line(answer["body"]), 1000) or "(no body)")
    yield {
        True: "reinit knows that answer: it opened a new session, and the request succeeded.",
        False: "reinit does not know that answer, so calls fail from then on. Please report it, with these lines.",
        None: "reinit is not running, so calls fail from then on. Add it to the setting plugins.",
    }[data["reinit_knows"]]


async def _tick(bar: "tqdm[Any]", limit: float) -> None:
    began = time.monotonic()
    while True:
        await asyncio.sleep(0.25)
        bar.n = min(time.monotonic() - began, limit)
        bar.refresh()


async def _measure(setup: Setup, options: argparse.Namespace, upstream: str) -> tuple[Bounds, bool]:
    """The bounds, and whether Ctrl-C cut the measurement short."""
    limit = tqdm.format_interval(options.limit)
    note(f"Up to {options.sessions} sessions idle for at most {_in_words(options.limit)}. Ctrl-C ends it sooner.")
    layout = "{bar} {elapsed} of " + limit + "{postfix}"
    with tqdm(
        total=options.limit, file=STDERR, disable=None, leave=False, dynamic_ncols=True, bar_format=layout
    ) as bar:

        def show(bounds: Bounds) -> None:
            known = f"kept {_in_words(bounds.kept)}" + (f", lost {_in_words(bounds.lost)}" if bounds.lost else "")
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
        reason, has_reinit = _without_sessions(client.connections()[""]), "reinit" in client.plugins
    if reason:
        data, interrupted = {"sessions": False, "reason": reason}, False
        sentences = [f"{reason} There is nothing to measure."]
    else:
        bounds, interrupted = await _measure(setup, options, upstream or "")
        sentences = list(_sentences(data := setup.mask(_data(bounds, has_reinit))))
    if options.json:
        print_json(data)
    else:
        print(*(line if line.startswith(" ") else wrapped(line) for line in sentences), sep="\n")  # a quote stays whole
    return INTERRUPTED if interrupted else int(bool(data.get("lost_seconds") and not data["reinit_knows"]))


def main(arguments: list[str]) -> int:
    description = (
        "Measure how long the upstream keeps an idle session. No tool is called.\n"
        "Exits 1 if a session ends and the bridge does not recover."
    )
    parser = Parser("ttl", description, example="ttl https://example.com/mcp --limit 10m")
    parser.add_argument("--limit", type=_duration, default="15m", metavar="TIME", help="the time to take at most (15m)")
    parser.add_argument("--sessions", type=int, default=STEPS, metavar="N", help=f"how many to open at once ({STEPS})")
    parser.add_argument("--upstream", metavar="NAME", help="which of several, if not the main one")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    if not 1 <= options.sessions <= STEPS:
        parser.error(f"--sessions must be from 1 to {STEPS}")
    setup = careful_setup(options)
    if options.upstream is None and len(setup.upstreams) > 1 and setup.upstreams[0]:
        raise SettingsError(f"Say which upstream to measure with --upstream: {', '.join(setup.upstreams)}.")
    upstream = options.upstream or next(iter(setup.upstreams), None)
    return setup.run_alone(lambda: _ttl(setup, options, upstream))
