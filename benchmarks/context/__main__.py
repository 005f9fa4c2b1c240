"""Do five tasks directly and through imported settings, and count what a model would have read.

python -m benchmarks.context [--transcript]
"""

import argparse
import asyncio
import contextlib
from collections.abc import Callable

from mcp import Client, StdioServerParameters, stdio_client

from mcp_footbridge import Json
from mcp_footbridge_toolbox.cost import size

from .sides import Bridged, Call, Direct, Side
from .tasks import TASKS
from .world import World, created

LOOKUPS = ("find_tools", "describe_tool")


def connect(entry: Json, world: World) -> Client:
    env = {**world.env, **entry.get("env", {})}
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=env)
    return Client(stdio_client(server), mode="legacy", read_timeout_seconds=120)


async def print_catalogue(label: str, client: Client) -> int:
    tools = (await client.list_tools()).tools
    byte_count = size(tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools)
    instructions = len((client.instructions or "").encode())
    print(f"{label}: {len(tools)} tools in {byte_count:,} bytes, and {instructions:,} bytes of instructions")
    return byte_count


async def do_tasks(new_side: Callable[[], Side], world: World, transcript: bool) -> dict[str, list[Call]]:
    world.reset()
    calls = {}
    for task in TASKS:
        side = new_side()
        result, expected = await task(side, world)
        if result != expected:
            raise RuntimeError(f"{task.__name__} gave {result!r} instead of {expected!r}.")
        calls[task.__name__] = side.calls
        print(f"\n{type(side).__name__}: {task.__doc__}")
        for call in side.calls:
            print(f"{call.bytes_read:>9,}  {call.tool} {str(call.arguments)[:120]}")
            if transcript:
                print(*call.texts, sep="\n")
    return calls


def print_row(label: str, direct: list[Call], bridged: list[Call]) -> None:
    before, after = (sum(call.bytes_read for call in calls) for calls in (direct, bridged))
    lookups = sum(call.bytes_read for call in bridged if call.tool in LOOKUPS)
    cells = f"{len(direct)} | {before:,} | {len(bridged)} | {lookups:,} | {after - lookups:,} | {after / before:.0%}"
    print(f"| {label} | {cells} |")


async def measure(world: World, transcript: bool) -> None:
    async with contextlib.AsyncExitStack() as stack:
        entries = world.direct_entries()
        clients = {name: await stack.enter_async_context(connect(entry, world)) for name, entry in entries.items()}
        whole = sum([await print_catalogue(name, client) for name, client in clients.items()])
        direct = await do_tasks(lambda: Direct(clients), world, transcript)
    async with connect(world.imported_entry(), world) as bridge:
        listed = await print_catalogue("\nthe bridge", bridge)
        bridged = await do_tasks(lambda: Bridged(bridge), world, transcript)

    print(f"\nThe catalogue: {listed:,} of {whole:,} bytes ({listed / whole:.1%})\n")
    print("| task | direct calls | direct answers | bridged calls | searches and descriptions | answers | share |")
    for name in direct:
        print_row(name, direct[name], bridged[name])
    all_direct, all_bridged = ([call for calls in side.values() for call in calls] for side in (direct, bridged))
    print_row("all", all_direct, all_bridged)
    for label, calls in (("directly", all_direct), ("through the bridge", all_bridged)):
        print(f"Names and arguments written {label}: {sum(call.bytes_written for call in calls):,} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.context", description="Count the bytes that five tasks take."
    )
    parser.add_argument("--transcript", action="store_true", help="print every answer too")
    options = parser.parse_args()
    with created() as world:
        asyncio.run(measure(world, options.transcript))


if __name__ == "__main__":
    main()
