"""Measure the bridge against one upstream on loopback. docs/speed.md has the method and the current figures.

python benchmarks/bench.py peers [NAME...]   ours beside the other bridges that are on PATH
python benchmarks/bench.py daily             the first call and a long table, under the settings that setup writes
python benchmarks/bench.py fleet             six local servers, started by the host or lazily by one bridge
python benchmarks/bench.py growth            ten times the answer, and ten times the tools
python benchmarks/bench.py soak              100,000 writes, with the session killed every 1,000
"""

import argparse
import asyncio
import contextlib
import json
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from time import perf_counter

import psutil

from mcp_footbridge.testing import Exchange, FakeUpstream, Host, spawn, text_of

TOKEN = "sk-bench-4f9a1c77e2b04d58"
LINE = "A line of a long answer, with a little ünïcode in it.\n"
LARGE = LINE * 80_000
OURS = [sys.executable, "-m", "mcp_footbridge", "{url}"]
PLUGINS = {
    "MCP_BRIDGE_PLUGINS": "allowlist,reinit,secrets_env,truncate",
    "MCP_BRIDGE_ALLOWED_TOOLS": "echo,large,tool_*",
    "MCP_BRIDGE_UPSTREAM_HEADERS": json.dumps({"Authorization": f"Bearer {TOKEN}"}),
}
# Each peer runs in the mode that serves it best. Our pages are so large that every answer crosses whole, as with them.
BRIDGES: dict[str, tuple[list[str], dict[str, str]]] = {
    "ours, four plugins": (OURS, {**PLUGINS, "MCP_BRIDGE_TRUNCATE_MAX_CHARS": str(2 * len(LARGE))}),
    "ours, reinit alone": (OURS, {"MCP_BRIDGE_PLUGINS": "reinit"}),
    **{
        line.split()[0]: (line.split(), {"FASTMCP_CHECK_FOR_UPDATES": "off"})
        for line in (
            "mcp-remote {url} --protocol auto --transport http-first",
            "supergateway --streamableHttp {url} --logLevel none",
            "mcp-proxy --transport streamablehttp --log-level ERROR {url}",
            "mcp-stdio {url} --protocol-era auto --max-message-size 67108864",
            "fastmcp-remote {url} --auth none --silent",
        )
    },
}
SERVERS = Path(__file__).resolve().parents[1] / "tests" / "servers" / "node_modules" / "@modelcontextprotocol"
DAILY_SETTINGS = """
[history]
[search]
above = 25
signatures = true
[truncate]
outline = true
[upstreams.shop]
command = {command}
cache.lazy = true
"""
Figures = dict[str, float]


@contextlib.asynccontextmanager
async def running_bridge(
    command: list[str], env: dict[str, str], large: str = "", tools: int = 70
) -> AsyncIterator[tuple[FakeUpstream, Host, float]]:
    """Start an upstream and a bridge. Yield the upstream, the host, and the milliseconds until the first tool list."""

    def answer(exchange: Exchange) -> None:
        text = exchange.params["arguments"].get("text", large)
        reply = {"jsonrpc": "2.0", "id": exchange.id, "result": {"content": [{"type": "text", "text": text}]}}
        exchange.open_stream()
        exchange.chunk(b"data: %b\n\n" % json.dumps(reply, ensure_ascii=False).encode())
        exchange.end_stream()
        upstream.exchanges.clear()
        host.stdout.clear()

    async with FakeUpstream() as upstream:
        for name in ["echo", "large", *(f"tool_{number}" for number in range(tools - 2))]:
            schema = {"type": "object", "properties": {"text": {"type": "string"}}}
            upstream.add_tool(name, description=f"The {name} tool.", inputSchema=schema)
        upstream.script("tools/call", answer)
        with tempfile.TemporaryDirectory() as home:
            began = perf_counter()
            words = [word.format(url=upstream.url) for word in command]
            async with spawn(
                command=[shutil.which(words[0]) or words[0], *words[1:]],
                env={**env, **own_home(home)},
            ) as host:
                await host.handshake()
                await host.tools()
                yield upstream, host, elapsed_ms(began)
                host.process.terminate()


def own_home(folder: str) -> dict[str, str]:
    """Return the variables that give a bridge its own folders, so that it meets nothing from another run."""
    folders = {f"XDG_{kind.upper()}_HOME": str(Path(folder, kind)) for kind in ("cache", "state", "config")}
    return {"HOME": folder, **folders, "PYTHONDONTWRITEBYTECODE": ""}


def elapsed_ms(began: float) -> float:
    """Return the milliseconds that have passed since a reading of `perf_counter`."""
    return (perf_counter() - began) * 1000


def memory_mb(host: Host) -> float:
    """Return the resident memory of the bridge and its child processes, in MiB."""
    process = psutil.Process(host.process.pid)
    return sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]) / 2**20


async def echo(host: Host, word: str) -> float:
    """Call the echo tool, check its answer, and return the milliseconds that this took."""
    began = perf_counter()
    answer = text_of(await host.call("echo", text=word))
    if answer != word:
        raise AssertionError(f"{word!r} came back as {answer!r}")
    return elapsed_ms(began)


async def median_call(host: Host) -> float:
    times = [await echo(host, "hello") for _ in range(1200)]
    return median(times[300:])  # The first calls only warm the bridge up.


async def calls_per_second(host: Host) -> float:
    async def caller() -> int:
        count = 0
        while elapsed_ms(began) < 1500:
            count += 1
            await echo(host, str(count))
        return count

    began = perf_counter()
    counts = await asyncio.gather(*(caller() for _ in range(32)))
    return sum(counts) / elapsed_ms(began) * 1000


async def one_round(name: str) -> Figures:
    async with running_bridge(*BRIDGES[name], LARGE) as (_, host, start):
        figures = {"start, ms": start, "call, ms": await median_call(host), "memory, MB": memory_mb(host)}
        figures["calls/s"] = await calls_per_second(host)
        began = perf_counter()
        reply = await asyncio.wait_for(host.send("tools/call", {"name": "large", "arguments": {}}), 60)
        elapsed = elapsed_ms(began)
        is_whole = "result" in reply and text_of(reply["result"]) == LARGE
        figures["4.4 MB, ms"] = elapsed if is_whole else float("inf")
        return figures


def show(rows: dict[str, list[Figures]]) -> None:
    """Print a Markdown table with the median of each figure over the rounds."""
    columns = list(next(iter(rows.values()))[0])
    print(f"| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, rounds in rows.items():
        medians = [median(figures[column] for figures in rounds) for column in columns]
        cells = [f"{value:,.2f}" if value < 10 else f"{value:,.0f}" for value in medians]
        print(f"| {name} | {' | '.join(cells)} |")


async def peers(rounds: int, names: list[str]) -> None:
    names = [name for name in BRIDGES if not names or name.partition(",")[0] in names]
    programs = {name: command[0] for name, (command, _) in BRIDGES.items()}
    absent = [name for name in names if not shutil.which(programs[name])]
    if absent:
        print(f"Not on PATH, so left out: {', '.join(absent)}", file=sys.stderr)
    rows: dict[str, list[Figures]] = {name: [] for name in names if name not in absent}
    for _ in range(rounds):
        for name, figures in rows.items():
            figures.append(await one_round(name))
    show(rows)


async def daily_round(settings: Path) -> Figures:
    """Start a bridge, and read through the tool that lists the signatures, as a model does."""

    async def read(figure: str, expected: str, name: str, **arguments: str) -> None:
        began = perf_counter()
        answer = text_of(await host.call("shop_read", name=name, arguments=arguments))
        times.setdefault(figure, []).append(elapsed_ms(began))
        if expected not in answer:
            raise AssertionError(f"{name} answered {answer[:200]!r}")

    command = [sys.executable, "-m", "mcp_footbridge", "--config", str(settings)]
    began = perf_counter()
    async with spawn(command=command, env=own_home(str(settings.parent))) as host:
        await host.handshake()
        await host.tools()
        times = {"start, ms": [elapsed_ms(began)]}
        await read("first call, ms", "hello", "echo", text="hello")
        for _ in range(300):
            await read("later call, ms", "hello", "echo", text="hello")
        for figure in ["first table, ms", *["later table, ms"] * 3]:
            await read(figure, "cursor=", "table")
        return {figure: median(values) for figure, values in times.items()}


async def daily(rounds: int, _: list[str]) -> None:
    server = [sys.executable, str(Path(__file__).with_name("table_server.py"))]
    with tempfile.TemporaryDirectory() as home:
        settings = Path(home, "bridge.toml")
        await asyncio.to_thread(settings.write_text, DAILY_SETTINGS.format(command=json.dumps(server)), "utf-8")
        await daily_round(settings)  # This fills the cache, so that the server starts at the first call from now on.
        show({"a lazy local server": [await daily_round(settings) for _ in range(rounds)]})


async def start_together(commands: list[list[str]], home: str) -> Figures:
    """Start stdio servers at once, as a host does, and measure them as one."""

    async def start(command: list[str]) -> tuple[Host, int]:
        host = await running.enter_async_context(spawn(command=command, env=own_home(home)))
        running.callback(host.process.terminate)
        await host.handshake()
        return host, len(await host.tools())

    async with contextlib.AsyncExitStack() as running:
        began = perf_counter()
        started = await asyncio.gather(*map(start, commands))
        elapsed = elapsed_ms(began)
        await asyncio.sleep(2)
        return {
            "first whole list, ms": elapsed,
            "memory at rest, MB": sum(memory_mb(host) for host, _ in started),
            "tools": sum(count for _, count in started),
        }


def fleet_commands(home: str) -> tuple[list[list[str]], list[str]]:
    """Return the commands of six local servers, and that of a bridge which has them all as lazy upstreams."""
    node = shutil.which("node")
    if not (node and SERVERS.exists()):
        sys.exit("This benchmark needs Node.js, and `npm ci` in tests/servers.")
    filesystem, everything = (str(SERVERS / f"server-{name}/dist/index.js") for name in ("filesystem", "everything"))
    servers = [[node, filesystem, home], [node, everything]] * 3
    tables = [f"[upstreams.s{number}]\ncommand = {json.dumps(command)}" for number, command in enumerate(servers)]
    settings = Path(home, "bridge.toml")
    settings.write_text("\n".join(["[cache]\nlazy = true", *tables]), encoding="utf-8")
    return servers, [sys.executable, "-m", "mcp_footbridge", "--config", str(settings)]


async def fleet(rounds: int, _: list[str]) -> None:
    direct: list[Figures] = []
    bridged: list[Figures] = []
    with tempfile.TemporaryDirectory() as home:
        servers, bridge = fleet_commands(home)
        await start_together([bridge], home)  # This fills the cache.
        for _round in range(rounds):
            direct.append(await start_together(servers, home))
            bridged.append(await start_together([bridge], home))
    ratios = [{key: ours[key] / theirs[key] for key in ours} for ours, theirs in zip(bridged, direct, strict=True)]
    show({"started by the host": direct, "behind one bridge, lazy": bridged, "ratio": ratios})
    if any(ratio["tools"] < 1 for ratio in ratios):
        sys.exit("The bridge's first list was not whole.")


async def long_answer(megabytes: int) -> Figures:
    text = (LINE * 999 + f"key={TOKEN}\n") * (megabytes * 1000 // len(LINE))
    async with running_bridge(OURS, PLUGINS, text) as (_, host, _):
        await echo(host, "hello")  # A new session's first call waits for the server to ask for the roots.
        bridge = psutil.Process(host.process.pid)
        before, busy, began = memory_mb(host), bridge.cpu_times(), perf_counter()
        page = text_of(await host.call("large"))
        figures = {"first page, ms": elapsed_ms(began)}
        figures["the bridge's own CPU, ms"] = (bridge.cpu_times().user - busy.user) * 1000
        figures["its kernel CPU, ms"] = (bridge.cpu_times().system - busy.system) * 1000
        peak = re.findall(r"VmHWM:\s*(\d+)", await asyncio.to_thread(read_status, host))
        figures["peak memory added, MB"] = int(peak[0]) / 1024 - before
        began = perf_counter()
        await host.call("read_more", cursor=re.findall('cursor="(.+?)"', page)[0])
        return {**figures, "next page, ms": elapsed_ms(began)}


def read_status(host: Host) -> str:
    with open(f"/proc/{host.process.pid}/status", encoding="utf-8") as file:
        return file.read()


async def many_tools(count: int) -> Figures:
    async with running_bridge(OURS, PLUGINS, tools=count) as (_, host, _):
        began = perf_counter()
        await host.tools()
        return {"list, ms": elapsed_ms(began), "call, ms": await median_call(host), "memory, MB": memory_mb(host)}


async def growth(rounds: int, _: list[str]) -> None:
    show({f"{size} MB": [await long_answer(size) for _ in range(rounds)] for size in (4, 40)})
    show({f"{count:,} tools": [await many_tools(count) for _ in range(rounds)] for count in (100, 1000)})


async def soak(_: int, __: list[str]) -> None:
    async def caller() -> None:
        for number in numbers:
            if number % 1000 == 999:
                upstream.expire()
            await echo(host, str(number))

    rows = {}
    async with running_bridge(OURS, PLUGINS) as (upstream, host, _start):
        for done in range(20_000, 100_001, 20_000):
            numbers = iter(range(done - 20_000, done))
            await asyncio.gather(*(caller() for _ in range(32)))
            descriptors = psutil.Process(host.process.pid).num_fds()
            rows[f"{done:,} calls"] = [{"memory, MB": memory_mb(host), "descriptors": float(descriptors)}]
    show(rows)
    runs_by_write = Counter(arguments["text"] for _, arguments in upstream.calls)
    runs = Counter(runs_by_write.values())
    print(f"No call failed. Writes by how often they ran: {dict(runs)}")
    if runs != {1: 100_000}:
        sys.exit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["peers", "daily", "fleet", "growth", "soak"])
    parser.add_argument("names", nargs="*", help="ours, or a peer's name")
    parser.add_argument("--rounds", type=int, default=5, help="the median is shown")
    options = parser.parse_args()
    benchmark = {"peers": peers, "daily": daily, "fleet": fleet, "growth": growth, "soak": soak}[options.what]
    asyncio.run(benchmark(options.rounds, options.names))
