"""Implements `mcp-footbridge suggest`, which prints TOML to append to the settings."""

import argparse
import gc
import io
import sys
from collections.abc import Iterable, Iterator, Sequence

from mcp_footbridge import BridgeError
from mcp_footbridge.commands import Parser, Setup

from ..options import add_log_argument, log_in
from ..reader import all_entries
from . import report
from .actions import ActionWriter, Proposal
from .catalogue import Catalogue, read_catalogue
from .chains import Run, find_chains
from .history import History, read_history
from .links import Choices, Links, find_links
from .toml_text import comment, commented_out

MAX_ACTIONS = 20
MAX_REMARKS = 20


def main(arguments: list[str]) -> int:
    """Run the command, and return its exit status."""
    description = "Propose a facade's actions from the chains of calls that recur in an audit log."
    parser = Parser("suggest", description, example="suggest --config bridge.toml")
    add_log_argument(parser)
    parser.add_argument("--min-count", type=int, default=3, metavar="N", help="how often a chain must recur; 3")
    parser.add_argument("--own-file", action="store_true", help="write for a further settings file, not to append")
    options = parser.parse(arguments)
    if options.min_count < 2:
        parser.error("--min-count must be at least 2")
    setup = Setup(options)
    gc.disable()  # A long log makes millions of objects without cycles, which the collector would scan again and again.
    history = read_history(all_entries(options.file or log_in(setup, parser)))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # Settings files are UTF-8.
    return setup.run_alone(lambda: _suggest(setup, history, options))


async def _suggest(setup: Setup, history: History, options: argparse.Namespace) -> int:
    if not history.calls:
        print("\n" + comment("The log has no calls yet. Use the bridge with [audit] flow = true, and ask again."))
        return 0
    try:
        catalogue = await read_catalogue(setup)
    except BridgeError as error:
        catalogue = Catalogue(problems=[setup.mask(error.message)])
    for problem in catalogue.problems:
        _warn(f"{problem} Its tools are left out of the suggestions. mcp-footbridge check finds the cause.")
    proposals, remarks = _proposals(setup, history, catalogue, options.min_count)
    sections = [
        comment(f"Suggested from {history.calls.total():,} calls. Read each action before you use it."),
        comment(*catalogue.problems),
        _actions_section(setup, proposals, {*catalogue.names, *history.used}, own_file=options.own_file),
        setup.mask(comment(*remarks)),
        setup.mask(report.costly_tools(history)),
        setup.mask(report.unused_tools(history, catalogue, setup.outline().actions)),
    ]
    # The settings file may lack its last line break.
    print("\n" + "\n".join(filter(None, sections)), end="")
    return 1 if catalogue.problems and not catalogue.allowed else 0


def _warn(message: str) -> None:
    print(f"mcp-footbridge: {comment(message).removeprefix('# ')}", end="", file=sys.stderr)


def _proposals(
    setup: Setup, history: History, catalogue: Catalogue, min_count: int
) -> tuple[list[Proposal], list[str]]:
    """Return the actions to propose, the best first, and a remark on each chain that gives none."""
    if not history.conversations:
        return [], ["No call has a flow, so no chain can be found. Set [audit] flow = true, and use the bridge."]
    links, choices = find_links(history.conversations, min_count)
    usable = {
        link: found for link, found in links.items() if {link.tool, link.earlier_tool} <= catalogue.exposed.keys()
    }
    existing = {action.steps for action in setup.outline().actions.values()}
    proposals: list[Proposal] = []
    remarks: list[str] = []
    covered: list[tuple[str, ...]] = []
    for tools, runs in _best_first(usable, choices, min_count):
        if len(proposals) == MAX_ACTIONS or any(_is_part(tools, whole) for whole in covered):
            continue
        if tools in existing:
            covered.append(tools)
            remarks.append(f"{_seen(tools, runs)} An action already has these steps.")
            continue
        proposal = ActionWriter(runs, usable, catalogue.exposed, setup.mask).write()
        if proposal:
            covered.append(tools)
            proposals.append(proposal)
    for tools, runs in _best_first(links if len(usable) < len(links) else {}, choices, min_count):
        missing = [tool for tool in tools if tool not in catalogue.exposed]
        if missing:
            cause = f"{missing[0]} is hidden, or is no upstream's tool today."
            remarks.append(f"{_seen(tools, runs)} It gives no action, as {cause}")
    for earlier, later in sorted(choices):
        remarks.append(f"No action joins {earlier} to {later}, as the value's place in the answer varied.")
    if not (proposals or covered):
        remarks.insert(0, f"No action is proposed. A chain must pass values on, and be seen {min_count} times.")
    return proposals, remarks[:MAX_REMARKS]


def _best_first(links: Links, choices: Choices, min_count: int) -> Iterator[tuple[tuple[str, ...], list[Run]]]:
    for runs in sorted(find_chains(links, choices, min_count), key=_worth, reverse=True):
        yield tuple(call.tool for call in runs[0]), runs


def _seen(tools: tuple[str, ...], runs: list[Run]) -> str:
    return f"Seen {len(runs):,} times: {', then '.join(tools)}."


def _worth(runs: list[Run]) -> tuple[int, int]:
    """Rank a chain by the calls that it would have saved, and then by the bytes."""
    earlier_calls = [call for run in runs for call in run[:-1]]
    return len(earlier_calls), sum(call.result_bytes for call in earlier_calls)


def _is_part(tools: Sequence[str], whole: Iterable[str]) -> bool:
    rest = iter(whole)
    return all(tool in rest for tool in tools)


def _actions_section(setup: Setup, proposals: list[Proposal], tool_names: set[str], *, own_file: bool) -> str:
    """Return the actions in a form that the settings can take. If there is none, they are commented out."""
    if not proposals:
        return ""
    actions = setup.outline().actions
    old_names = [name for action in actions.values() for name in action.deprecated_names]
    tables = report.actions_text(proposals, {*tool_names, *actions, *old_names}, setup.outline().always_listed)
    forms = report.with_exposure(tables, has_actions=bool(actions))
    running = setup.settings[""].model_dump()["plugins"]
    if "facade" not in (Setup.installed() if running is None else running):
        obstacle = "The plugin facade is not installed, or not in the setting plugins. Add it, and ask again."
    elif own_file or not setup.files:
        return forms[0]
    else:
        for form in forms:
            if report.can_append(form, setup.files[-1], has_actions=bool(actions)):
                return form
        obstacle = (
            f"TOML lets nothing be added to the facade of {setup.files[-1].name} at that file's end. "
            "Ask again with --own-file, save the output beside that file as suggested.toml, "
            'and put include = ["suggested.toml"] at its top.'
        )
    _warn(f"The actions are commented out. {obstacle}")
    return comment(obstacle) + commented_out(forms[0])
