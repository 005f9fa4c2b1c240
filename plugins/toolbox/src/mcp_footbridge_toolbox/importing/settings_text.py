"""Writes the imported upstreams as a commented settings file."""

import sys

from mcp_footbridge import Json, join_name, write_toml

from ..hosts import HostFile
from ..terminal import one_line
from .upstreams import Plan, Upstream, inherited_globs

FIXED_TABLES = """\
# With more than 25 tools, the model searches for them instead of reading every definition.
[search]
above = 25
# Each server gets a tool that reads and one that writes, which list the signatures of its tools.
signatures = true

# A long answer is served in pages.
[truncate]
# A long JSON answer begins with its shape, from which the model selects what it needs.
outline = true
"""
"""The tables that every import writes."""

_AUDIT = """\
# To log the calls, from which `suggest` proposes actions, uncomment these three lines.
# [audit]
# path = "audit.jsonl"
# flow = true
"""

_UNMATCHED = ["# A host's rule may name a tool that no server has.", "report_unmatched = false"]

_HEAD = """\
# Settings for mcp-footbridge, imported from {path}.
# A server's tools are named NAME__tool. A lazy server starts at its first call, once its tools have been stored.
# Each ${{NAME}} is a variable of the bridge. It is a secret, and masked in answers, unless it is listed as public.
"""


def _assignments(table: Json, *header: str) -> list[str]:
    """Return a table's lines, with dotted keys so that an upstream stays one block."""
    return write_toml(without_empty_values(table), *header, dotted=sys.maxsize).removesuffix("\n").split("\n")


def without_empty_values(table: Json) -> Json:
    return {key: value for key, value in _without_empty_tables(table).items() if value != ""}


def _without_empty_tables(table: Json) -> Json:
    pruned = {key: _without_empty_tables(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in pruned.items() if value != {}}


def _upstream_block(upstream: Upstream) -> list[str]:
    renamed = [f'This was "{upstream.server.name}".'] if upstream.name != upstream.server.name else []
    comments = [f"# {one_line(note)}" for note in [*renamed, *upstream.server.notes]]
    return [*comments, *_assignments(upstream.table, "upstreams", upstream.name)]


def prefixed(globs: dict[str, list[str]]) -> list[str]:
    """Put each upstream's name before its globs. A glob that every upstream has is written once, as `*__GLOB`."""
    first, *others = globs.values()
    shared = [glob for glob in first if glob != "*" and all(glob in one for one in others)]
    if not others:  # Only a host's rule with a star for the server should hold for the upstreams that are added later.
        shared = [glob for glob in shared if join_name("*", glob) in first]
    # Such a star can also reach into a tool's name, which `*__GLOB` covers.
    covered = {longer for glob in shared for longer in ("_" + glob, join_name("*", glob))}
    own = [join_name(name, glob) for name in globs for glob in globs[name] if glob not in {*shared, *covered}]
    return [*(join_name("*", glob) for glob in shared if glob not in covered), *own]


def _allowlist_block(upstreams: list[Upstream]) -> list[str]:
    lines = []
    if any(one.server.allow is not None for one in upstreams):
        globs = {one.name: ["*"] if one.server.allow is None else one.server.allow for one in upstreams}
        allow = [join_name(name, glob) for name in globs for glob in globs[name]]
        lines += ["# An upstream that you add later needs its NAME__* here.", *_assignments({"allow": allow})]
    deny = prefixed({one.name: one.server.deny for one in upstreams})
    if deny:
        lines += _assignments({"deny": deny})
    if not lines:
        return []
    lines += _UNMATCHED
    rest = _assignments({"resources": ["*"], "prompts": ["*"], "instructions": True})
    return ["# The tools that the host's file hid.", "[allowlist]", *lines, "# Only tools were hidden.", *rest]


def _guard_block(upstreams: list[Upstream]) -> list[str]:
    confirm = prefixed({one.name: one.server.confirm for one in upstreams})
    if not confirm:
        return []
    return [
        "# The tools that the host always asked about.",
        "[guard]",
        *_assignments({"confirm": confirm}),
        *_UNMATCHED,
    ]


def _inherit_block(file: HostFile, plan: Plan) -> list[str]:
    globs = inherited_globs(file, plan)
    if not globs:
        return []
    comment = "# A local server gets the host's variables. One that another upstream refers to must be named here."
    return [comment, "[secrets_env]", *_assignments({"inherit": globs})]


def settings_text(file: HostFile, plan: Plan) -> str:
    blocks = [
        _HEAD.format(path=one_line(file.path)).splitlines(),
        [f"# {one_line(name)} was not imported: {one_line(reason)}." for name, reason in plan.left.items()],
        *map(_upstream_block, plan.upstreams),
        _inherit_block(file, plan),
        _allowlist_block(plan.upstreams),
        _guard_block(plan.upstreams),
        _AUDIT.splitlines(),
        FIXED_TABLES.splitlines(),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"
