"""`mcp-footbridge call` makes one call through all plugins, as the model would make it."""

import argparse
import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from mcp_footbridge import (
    BridgeError,
    Event,
    Json,
    Plugin,
    SettingsError,
    block_text,
    did_you_mean,
    hook,
    result_blocks,
    split_name,
    write_json,
)
from mcp_footbridge.commands import Client, Parser, Setup, arguments_from, is_terminal, printable

from .catalogue import PROBES, absent_upstreams, read_catalogue, upstream_of, why_out_of_reach
from .json_values import list_at, object_at
from .redact import load_setup
from .terminal import STDERR, note, one_line, print_json

_FIRST_PAGE_NOTE = (
    "That is the first page, as the model gets it. Its cursor ends with this command. "
    "With --whole, the tool is called again and all of its answer is printed."
)


class PageWatcher(Plugin):
    """Tells whether `truncate` cut the answer into pages."""

    stage = "present"
    paged = False

    @hook
    def on_event(self, event: Event) -> None:
        if event.kind == "end" and event.call is not None and event.call.record.paged:
            self.paged = True


def _text_of(block: Json) -> str:
    """Return a block's text. One that has none, such as an image, is described by its type, its URI and its size."""
    text = block_text(block)
    if text is not None:
        return text
    holder = object_at(block, "resource") or block
    facts = [block.get("type"), holder.get("uri"), holder.get("mimeType")]
    encoded = holder.get("data", holder.get("blob"))
    if isinstance(encoded, str):
        byte_count = len(encoded.rstrip("=")) * 3 // 4  # Base64 has four characters for three bytes.
        facts.append(f"{byte_count:,} bytes")
    return f"[{', '.join(str(fact) for fact in facts if fact)}]"


def _is_note(block: Json) -> bool:
    """Tell whether a block speaks to the model about the answer, for example of its next page."""
    return object_at(block, "_meta").get("mcp-footbridge/note") is True


def _write_exactly(texts: list[str]) -> None:
    """Write the texts to stdout as UTF-8. Each gets a final line break, except the last one in a file."""
    lines = [text if text.endswith("\n") else text + "\n" for text in texts]
    if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        lines[-1:] = texts[-1:]
    sys.stdout.buffer.write("".join(lines).encode("utf-8", "backslashreplace"))  # UTF-8 has no lone surrogates.


def _print_result(result: Json, *, failed: bool) -> None:
    """Print the answer, or its structured content if it has no text. Notes go to stderr, so the answer can be piped."""
    blocks = [block for block in result_blocks(result) if isinstance(block, dict)]
    answer = [block for block in blocks if not _is_note(block)]
    texts = list(map(_text_of, answer))
    if "structuredContent" in result and not any(block.get("type") == "text" for block in answer):
        texts.append(write_json(result["structuredContent"], indent=2))
    if failed or is_terminal(sys.stdout):
        for text in texts:
            print(printable(text).removesuffix("\n"), file=STDERR if failed else None)
    else:
        _write_exactly(texts)
    for block in filter(_is_note, blocks):
        note(_text_of(block))


def _number_at(report: Json, key: str) -> float:
    value = report.get(key)
    return value if isinstance(value, int | float) else 0


@contextlib.contextmanager
def _progress(name: str, mask: Callable[[Json], Json]) -> Iterator[Callable[[Json], None]]:
    """Yield a function that shows progress reports: as a bar at a terminal, and elsewhere as one line each."""
    bar: tqdm[Any] | None = None

    def show(report: Json) -> None:
        nonlocal bar
        report = mask(report)
        done, total = _number_at(report, "progress"), _number_at(report, "total")
        message = one_line(report.get("message") or "")
        if not is_terminal(STDERR):
            amount = f"{done:g} of {total:g}" if total else f"{done:g}"
            note(f"{name}: {amount} {message}")
            return
        if bar is None:
            bar = tqdm(desc=name, file=STDERR, leave=False, dynamic_ncols=True)
        bar.n = max(0, done)
        bar.total = max(total, done) if total > 0 else None
        count = "{percentage:3.0f}%|{bar}|" if bar.total else "{n:g}"
        bar.bar_format = "{desc} " + count + " {elapsed}{postfix}"
        bar.set_postfix_str(message)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()


async def _definition(setup: Setup, client: Client, name: str) -> Json:
    """Return the definition of a tool that the model can reach. For any other name, the error gives the reason."""
    catalogue = await read_catalogue(client)
    if name in catalogue.reachable:
        return catalogue.reachable[name]
    reason = why_out_of_reach(setup, client, catalogue, name)
    if reason:
        raise SettingsError(f"{reason} Nothing was sent.")
    upstream = upstream_of(setup, name)
    if upstream in absent_upstreams(setup, client):
        subject = f"The upstream {upstream}" if upstream else "The main upstream"
        raise BridgeError(f"{subject} is not available, so nothing was sent. Run mcp-footbridge check to see why.")
    advice = did_you_mean(name, catalogue.reachable) or " See mcp-footbridge tools."
    raise SettingsError(f"There is no tool {name}.{advice}")


async def _arguments(setup: Setup, client: Client, name: str, pairs: list[str]) -> Json:
    """Convert `key=value` words to the tool's arguments. An unknown tool or a missing argument is an error."""
    schema = object_at(await _definition(setup, client, name), "inputSchema")
    arguments = arguments_from(pairs, schema)
    required = map(str, list_at(schema, "required"))
    missing = [f"{key}=..." for key in required if key not in arguments]
    if missing:
        raise SettingsError(f"{name} needs {' '.join(missing)} as well. See mcp-footbridge tools {name}.")
    return arguments


async def _call(setup: Setup, options: argparse.Namespace) -> int:
    upstream, _ = split_name(options.tool, setup.disabled)
    if upstream:
        raise SettingsError(setup.disabled[upstream])
    notes = {"truncate.whole": options.whole or not is_terminal(sys.stdout)}
    async with setup.open({**PROBES, "page_watcher": PageWatcher}) as client:
        try:
            arguments = await _arguments(setup, client, options.tool, options.pairs)
            with _progress(options.tool, setup.mask) as progress:
                result = await client.call(options.tool, arguments, notes=notes, progress=progress)
        except BridgeError as error:
            if not options.json:
                raise
            print_json({"error": setup.mask(error.to_json())})
            return 1
        failed = result.get("isError") is True
        if (
            failed
        ):  # The client has masked the result as for a host. A failure often ends up in a log, which hides more.
            result = setup.mask(result)
        if options.json:
            print_json(result)
        else:
            _print_result(result, failed=failed)
        if any(isinstance(one, PageWatcher) and one.paged for one in client.plugins.values()):
            note(_FIRST_PAGE_NOTE)
        return 1 if failed else 0


def main(arguments: list[str]) -> int:
    description = (
        "Call one tool through all plugins, and print its answer. Exits 1 if the call fails.\n"
        "A value is text where the tool takes text, a,b,c for a list, and otherwise JSON."
    )
    parser = Parser("call", description, example="call search query='blue whale' limit=3 --config bridge.toml")
    parser.add_argument("tool", metavar="TOOL", help="its name, as the model sees or finds it")
    parser.add_argument("pairs", nargs="*", default=[], metavar="key=value", help="its arguments")
    parser.add_argument("--whole", action="store_true", help="print a long answer whole at a terminal too")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse(arguments)
    setup = load_setup(options)
    return setup.run_alone(lambda: _call(setup, options))
