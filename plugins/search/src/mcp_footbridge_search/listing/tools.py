"""Makes the search's tools with the signatures in their descriptions."""

from collections import defaultdict
from collections.abc import Mapping

from mcp_footbridge import Json, Layer, ToolNames

from ..callers import Caller, Callers
from ..definitions import calling_tool, lookup_tools, some_of, text_at
from .budget import spend
from .page import Page, size_of

LIST_BYTES, INCLUDED_UPSTREAMS, BYTES_PER_UPSTREAM = 14_000, 4, 750
"""The list's limit is the first figure for up to four named upstreams, and grows by the last for each further one."""
SPARE_BYTES = 100
"""These are left for what the layers above add."""
LEGEND = (
    "Search for an unlisted tool. Each *_read and *_write runs its system's tools. In their lists ? is optional, no "
    "type is a string, ... is left out. Call at once, even by name alone: wrong arguments send nothing and return the "
    "signature."
)


def signature_tools(
    layer: Layer, callers: Callers, rows: list[ToolNames], uses: Mapping[str, int], beside: list[Json]
) -> list[Json]:
    """Return the tools that offer `rows`. The bridge's tools `beside` them count towards the limit."""
    # Some hosts never list again, and could then reach a late upstream's tools only through the general pair.
    kept_empty = callers.general if callers.without_tools or not layer.complete else ()
    groups: dict[Caller, list[ToolNames]] = defaultdict(list, {caller: [] for caller in kept_empty})
    for row in rows:
        groups[callers.caller_of(row)].append(row)
    pages = {caller: Page(caller, group, uses, layer.mask_answer) for caller, group in groups.items()}
    lookups = lookup_tools(_legend(layer, callers), brief=True)

    def tools() -> list[Json]:
        options = layer.call_options
        return [*lookups, *(calling_tool(one.name, page.text, one.reads, options) for one, page in pages.items())]

    upstreams = {caller.upstream for caller in pages} - {None}
    limit = LIST_BYTES + BYTES_PER_UPSTREAM * max(0, len(upstreams) - INCLUDED_UPSTREAMS)
    spend(list(pages.values()), limit - SPARE_BYTES - size_of([*tools(), *beside]), uses)
    return tools()


def _legend(layer: Layer, callers: Callers) -> str:
    """Explain once what all the calling tools share. Codex would drop long descriptions within their schemas."""
    lines = [
        LEGEND,
        *(f"Their {name}: {text_at(schema, 'description')}" for name, schema in layer.call_options.items()),
    ]
    if callers.without_tools:
        lines.append(f"Absent, so search with that upstream to learn why: {some_of(callers.without_tools)}.")
    return "\n".join(lines)
