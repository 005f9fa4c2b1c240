"""Lays out the suggestions as TOML, in which everything but the actions is a comment."""

import glob
import textwrap
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path

from mcp_footbridge import ActionOutline, matches, write_toml

from .actions import Proposal, short_name
from .catalogue import Catalogue
from .history import History
from .schemas import unique
from .toml_text import LINE_CHARS, action_table, comment, commented_out

MAX_COSTLY_TOOLS = 10
MAX_NAME_PART_CHARS = 27
_EXPOSE_ALL = {"expose": ["*"]}


def actions_text(proposals: list[Proposal], taken: Collection[str], keep: Collection[str] | None = None) -> str:
    """Return the actions' tables, each under its comment, with names that are not `taken`.

    `keep` is that setting of the search, or None without a search.
    """
    names, blocks = set(taken), []
    for proposal in proposals:
        name = unique(_name_of(proposal), names)
        names.add(name)
        savings = f"{proposal.saved_calls:,} calls and {proposal.saved_bytes:,} bytes of answers"
        head = comment(f"Seen {proposal.runs:,} times. It would have saved {savings}.", *proposal.notes)
        if keep is not None and not matches(name, keep):
            head += comment(f'The search can hide this action. To list it, add to [search]: keep = ["{name}"]')
        blocks.append(head + action_table(name, proposal.table))
    return "\n".join(blocks)


def _name_of(proposal: Proposal) -> str:
    first, last = (short_name(proposal.tools[step])[:MAX_NAME_PART_CHARS].rstrip("_") for step in (0, -1))
    return f"{first}_then_{last}"


def with_exposure(actions: str, *, has_actions: bool) -> list[str]:
    """Return the ways to write the actions so that today's tools stay exposed, the plainest first.

    A facade that has actions keeps its `expose`. Any other hides nothing so far, and its first action would hide all.
    """
    if has_actions:
        return [actions]
    reason = comment("Without this line, the actions would hide every other tool.")
    # TOML lets no table be opened twice. So the other forms are for a file that ends within [facade] or has no table.
    lines = [write_toml(_EXPOSE_ALL, "facade"), write_toml(_EXPOSE_ALL), write_toml({"facade": _EXPOSE_ALL}, dotted=1)]
    return [f"{reason}{line}\n{actions}" for line in lines]


def can_append(text: str, file: Path, *, has_actions: bool) -> bool:
    """Tell whether a settings file with the text after it is valid TOML, in which the text means what it should."""
    written = file.read_text(encoding="utf-8-sig")
    try:
        before, after = tomllib.loads(written), tomllib.loads(f"{written}\n{text}")
    except tomllib.TOMLDecodeError:
        return False
    was, now = before.pop("facade", {}), after.pop("facade", {})
    exposed = was.get("expose") if has_actions else _EXPOSE_ALL["expose"]
    return repr(before) == repr(after) and now.get("expose") == exposed  # As values, two NaNs would differ.


def unused_tools(history: History, catalogue: Catalogue, actions: Mapping[str, ActionOutline]) -> str:
    """Return the comment that names the unused tools, with the allowlist that hides them."""
    if catalogue.problems:
        return comment("There is no allowlist, as it would hide the tools of an upstream that did not answer.")
    needed = history.used | {tool for action in actions.values() for tool in action.tools}  # Some have not run yet.
    unused = sorted(catalogue.allowed.keys() - needed)
    if not unused:
        return comment("Every tool was used, or is needed by an action.")
    allow = [glob.escape(name) for name in sorted(catalogue.allowed.keys() & needed)]
    return comment(
        f"Never used: {len(unused):,} of {len(catalogue.allowed):,} tools.",
        *(f"  {line}" for line in textwrap.wrap(", ".join(unused), LINE_CHARS, break_on_hyphens=False)),
        "This allowlist hides them. If you have one already, replace only its allow.",
    ) + commented_out(write_toml({"allow": allow}, "allowlist"))


def costly_tools(history: History) -> str:
    """Return the comment on the tools whose answers took most of the model's context."""
    costly = [(tool, size) for tool, size in history.result_bytes.most_common(MAX_COSTLY_TOOLS) if size]
    rows = [f"{size:>13,}  {history.calls[tool]:>7,}  {tool}" for tool, size in costly]
    return comment("The answers that cost most:", f"{'bytes':>13}  {'calls':>7}  tool", *rows) if rows else ""
