"""Asks a bridge with the user's settings which tools there are today."""

from dataclasses import dataclass, field

from mcp_footbridge import Json, Plugin, is_for_model, split_name
from mcp_footbridge.commands import Setup


class _BesideTheFacade(Plugin):
    """Its layer has the tools that a step can call."""

    stage = "compose"


class _AboveTheFacade(Plugin):
    """Its layer has the tools that the model can call, whether they are listed or found by the search."""

    stage = "present"
    order = -10  # It lies beneath the search, which hides nothing, and above any other plugin that may hide a tool.


@dataclass
class Catalogue:
    """Today's tools, masked."""

    allowed: dict[str, Json] = field(default_factory=dict)
    """The upstreams' tools that the policies let through."""
    exposed: dict[str, Json] = field(default_factory=dict)
    """Those of them that the model can call. An action is made of these alone, so it opens nothing that was hidden."""
    names: set[str] = field(default_factory=set)
    """Every name that a tool has, or that the settings give to one."""
    problems: list[str] = field(default_factory=list)
    """Why tools are missing."""


async def read_catalogue(setup: Setup) -> Catalogue:
    """Connect to the upstreams, and return their tools. Raises `BridgeError` if none answers."""
    async with setup.open({"suggest_beside": _BesideTheFacade, "suggest_above": _AboveTheFacade}) as client:
        listed = await client.tools()
        beside, above = client.plugins["suggest_beside"].layer, client.plugins["suggest_above"].layer
        allowed, visible = dict(await beside.tools()), await above.tools()
        # An action may have the name of the tool that it hides.
        actions = setup.outline().actions
        callable_names = [name for name in allowed if name in visible and name not in actions]
        exposed = {name: beside.mask_answer(allowed[name]) for name in callable_names if is_for_model(allowed[name])}
        answered = {*client.connections(), *(upstream_of(name, setup) for name in allowed)}
        silent = [name or "with plain names" for name in setup.upstreams if name not in answered]
        problems = [f"The upstream {name} did not answer." for name in silent]
        return Catalogue(allowed, exposed, {*listed, *allowed, *visible, *above.named_tools()}, problems)


def upstream_of(tool: str, setup: Setup) -> str:
    return split_name(tool, setup.upstreams)[0]
