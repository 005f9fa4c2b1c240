"""`mcp-footbridge call` makes one call through all plugins, as the model would make it."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tqdm import tqdm

from mcp_footbridge import BridgeError, Call, Json, Plugin, SettingsError, block_text, did_you_mean, hook, result_blocks
from mcp_footbridge.commands import Client, Parser, Setup, arguments_from, printable

from .json_values import list_at, object_at
from .redact import load_setup
from .terminal import STDERR, note, one_line, print_json

_FIRST_PAGE_NOTE = (
    "That is the first page, as the model gets it. Its cursor ends with this command. "
    "With --whole, the tool is called again and all of its answer is printed."
)


class ResultRecorder(Plugin):
    """Keeps a copy of the result from before the `present` plugins shape it for the model."""

    stage = "present"
    order = sys.maxsize  # It must lie beneath every other plugin of its stage.
    call: Call | None = None
    result: Json | None = None

    @hook
    def on_result(self, call: Call, result: Json) -> None:
        self.call = call
        self.result = json.loads(json.dumps(result))

    @property
    def paged(self) -> bool:
        """Whether a plugin further out cut that result into pages."""
        return self.call is not None and self.call.record.paged


def _describe_block(block: Json) -> str:
    """Describe a block that has no text, such as an image, by its type, its URI and its size."""
    holder = object_at(block, "resource") or block
    facts = [block.get("type"), holder.get("uri"), holder.get("mimeType")]
    encoded = holder.get("data", holder.get("blob"))
    if isinstance(encoded, str):
        byte_count = len(encoded.rstrip("=")) * 3 // 4  # Base64 has four characters for three bytes.
        facts.append(f"{byte_count:,} bytes")
    return f"[{', '.join(str(fact) for fact in facts if fact)}]"


def _texts(result: Json) -> Iterator[str]:
    """Yield what to print for each block of a result, and its structured content if it has no text block."""
    blocks = [block for block in result_blocks(result) if isinstance(block, dict)]
    for block in blocks:
        text = block_text(block)
        yield _describe_block(block) if text is None else text
    if "structuredContent" in result and not any(block.get("type") == "text" for block in blocks):
        yield json.dumps(result["structuredContent"], indent=2, ensure_ascii=False)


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
        if not STDERR.isatty():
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


async def _arguments(client: Client, name: str, pairs: list[str]) -> Json:
    """Convert `key=value` words to the tool's arguments. An unknown tool or a missing argument is an error."""
    tools = await client.tools()
    if name not in tools:
        if name in await client.tools(raw=True):
            raise SettingsError(f"The settings hide {name} from the model, so it cannot be called.")
        advice = did_you_mean(name, tools) or " See mcp-footbridge tools."
        raise SettingsError(f"There is no tool {name}.{advice}")
    schema = object_at(tools[name], "inputSchema")
    arguments = arguments_from(pairs, schema)
    required = map(str, list_at(schema, "required"))
    missing = [f"{key}=..." for key in required if key not in arguments]
    if missing:
        raise SettingsError(f"{name} needs {' '.join(missing)} as well. See mcp-footbridge tools {name}.")
    return arguments


async def _call(setup: Setup, options: argparse.Namespace) -> int:
    upstream, separator, _ = options.tool.partition("__")
    if separator and upstream in setup.disabled:
        raise SettingsError(setup.disabled[upstream])
    async with setup.open({"result_recorder": ResultRecorder}) as client:
        try:
            arguments = await _arguments(client, options.tool, options.pairs)
            with _progress(options.tool, setup.mask) as progress:
                result = await client.call(options.tool, arguments, progress=progress)
        except BridgeError as error:
            if not options.json:
                raise
            print_json({"error": setup.mask(error.to_json())})
            return 1
        recorder = next(one for one in client.plugins.values() if isinstance(one, ResultRecorder))
        whole = recorder.result or result
        result = setup.mask(whole if options.whole else result)
        failed = result.get("isError") is True
        if options.json:
            print_json(result)
        else:
            for text in _texts(result):
                print(printable(text).removesuffix("\n"), file=STDERR if failed else None)
        if recorder.paged and not options.whole:
            note(_FIRST_PAGE_NOTE)
        return 1 if failed else 0


def main(arguments: list[str]) -> int:
    description = (
        "Call one tool through all plugins, and print its answer. Exits 1 if the call fails.\n"
        "A value is text where the tool takes text, a,b,c for a list, and otherwise JSON."
    )
    parser = Parser("call", description, example="call search query='blue whale' limit=3 --config bridge.toml")
    parser.add_argument("tool", metavar="TOOL", help="its name, as the model sees it")
    parser.add_argument("pairs", nargs="*", default=[], metavar="key=value", help="its arguments")
    parser.add_argument("--whole", action="store_true", help="print a long answer whole, not its first page")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse(arguments)
    setup = load_setup(options)
    return setup.run_alone(lambda: _call(setup, options))
