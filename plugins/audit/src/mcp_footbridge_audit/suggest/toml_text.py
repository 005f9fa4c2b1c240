"""Writes an action as TOML, and comments that no text can break out of."""

import re

from mcp_footbridge import Json, write_toml
from mcp_footbridge.commands import printable

LINE_CHARS = 116
STEP_COMMENT = "#"
"""The key of a step whose text is written as a comment above that step."""


def comment(*lines: str) -> str:
    """Return each text as one line of comment, whatever characters it holds."""
    flat = [re.sub(r"[\n\t]", " ", line) for line in lines]
    return "".join(f"# {printable(line)}".rstrip() + "\n" for line in flat)


def commented_out(text: str) -> str:
    return comment(*text.rstrip("\n").split("\n"))


def action_table(name: str, action: Json) -> str:
    """Return an action's table, followed by one table for each step."""
    header = ("facade", "actions", name)
    own = {key: value for key, value in action.items() if value and key != "steps"}
    return "\n".join([write_toml(own, *header, dotted=1), *(_step_table(header, step) for step in action["steps"])])


def _step_table(action_header: tuple[str, ...], step: Json) -> str:
    head = comment(step[STEP_COMMENT]) if STEP_COMMENT in step else ""
    keys = {key: value for key, value in step.items() if key != STEP_COMMENT}
    return head + write_toml(keys, *action_header, "steps", in_array=True, dotted=1)
