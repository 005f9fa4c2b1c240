"""Tells `tools`, `call` and `lint` which tools the model can reach, and why it cannot reach another."""

import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from mcp_footbridge import BridgeError, Json, Plugin, is_for_model, split_name
from mcp_footbridge.commands import Client, Setup


class _BeneathTheSearch(Plugin):
    """Has no hooks. Its layer gives the tools that the search can find."""

    stage = "present"
    order = -1


class _AboveTheUpstreams(Plugin):
    """Has no hooks. Its layer gives the tools that the upstreams' own plugins, such as `pin`, let through."""

    stage = "guard"
    order = sys.maxsize


PROBES: Mapping[str, type[Plugin]] = {"beneath_search": _BeneathTheSearch, "above_upstreams": _AboveTheUpstreams}
"""The plugins with which a bridge must be opened for `read_catalogue`."""


@dataclass(frozen=True)
class Catalogue:
    """The tools at several depths of one bridge, each by name."""

    listed: dict[str, Json]
    """What the host is given."""
    searched: dict[str, Json]
    """What is not listed, and can be found and called through the search."""
    passed: dict[str, Json]
    """What the upstreams' own plugins let through, before the allowlist and the facade."""
    offered: dict[str, Json]
    """What the upstreams offer, before any plugin."""

    @property
    def reachable(self) -> dict[str, Json]:
        return self.listed | self.searched


def run_with_probes(setup: Setup, work: Callable[[Client], Awaitable[int]]) -> int:
    """Do as `Setup.run` does, with a bridge that `read_catalogue` can read."""

    async def opened() -> int:
        async with setup.open(PROBES) as client:
            return await work(client)

    return setup.run_alone(opened)


async def read_catalogue(client: Client) -> Catalogue:
    listed, offered = await client.tools(), await client.tools(raw=True)
    searched = {}
    if any(plugin.settings.shared_outline().always_listed is not None for plugin in client.plugins.values()):
        # A tool that `compat` has renamed or left out is not listed under this name either.
        mended = {name for plugin in client.plugins.values() for name in plugin.tool_faults}
        for name, tool in (await client.plugins["beneath_search"].layer.tools()).items():
            if name not in listed and name not in mended and is_for_model(tool):
                searched[name] = tool
    return Catalogue(listed, searched, dict(await client.plugins["above_upstreams"].layer.tools()), offered)


def upstream_of(setup: Setup, tool: str) -> str:
    """Return the name of the upstream that a tool's name points to, which is empty for the main one."""
    return split_name(tool, setup.upstreams)[0]


def absent_upstreams(setup: Setup, client: Client) -> list[str]:
    """Return the names of the upstreams that are down or left out."""
    return [name for name in setup.upstreams if name not in client.connections()]


def refuse_partial_list(setup: Setup, client: Client) -> None:
    """Raise an error if the tools of an upstream are missing from what a command has shown."""
    missing = [name or "the main upstream" for name in absent_upstreams(setup, client)]
    if missing:
        raise BridgeError(f"The list lacks the tools of {', '.join(missing)}. Run mcp-footbridge check to see why.")


def why_out_of_reach(setup: Setup, client: Client, catalogue: Catalogue, name: str) -> str:
    """Say why the model cannot reach a tool. The text is empty if there is no tool of that name."""
    if name in setup.outline().actions:
        return f"The facade does not list the action {name} for the model. Run it with mcp-footbridge facade {name}."
    for plugin in client.plugins.values():
        if name in plugin.tool_faults:
            return f"The tool {name} {plugin.tool_faults[name]}. See mcp-footbridge tools."
    if name in catalogue.passed:
        return f"The settings hide {name} from the model."
    if name not in catalogue.offered:
        return ""
    upstream = upstream_of(setup, name)
    problems = [
        problem
        for plugin in client.plugins.values()
        if plugin.stage == "describe" and plugin.layer.upstream == upstream
        for problem in plugin.problems
    ]
    if problems:
        return " ".join([f"The model is not offered {name}.", *problems])
    return f"The settings rename or hide {name}. See mcp-footbridge tools."
