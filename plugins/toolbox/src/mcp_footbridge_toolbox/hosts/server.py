"""One server in the form that all hosts share."""

import contextlib
from dataclasses import dataclass, field

from mcp_footbridge import Json

MAX_SECONDS = 10**9
_DEFAULT_START_SECONDS = 60  # the bridge's


class CannotImport(Exception):
    """A server must stay in the host's file. The message gives the reason, and quotes no value."""


@dataclass
class Server:
    """One server of a host's file."""

    name: str
    command: list[str] = field(default_factory=list)
    url: str = ""
    transport: str = ""
    """`http` or `sse`, if the entry says which one the URL speaks."""
    cwd: str = ""
    env: dict[str, str] = field(default_factory=dict)
    env_file: str = ""
    passed: list[str] = field(default_factory=list, compare=False)
    """The variables that the entry names, in a host without references. Its texts have them as `${NAME}`."""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: Json = field(default_factory=dict)
    enabled: bool = True
    timeout: float | None = None
    """The seconds that a call may take."""
    start_timeout: float | None = None
    """The seconds that its start may take, if it is local and the host allows more than the bridge would."""
    allow: list[str] | None = None
    """Globs of the only tools that the host shows."""
    deny: list[str] = field(default_factory=list)
    confirm: list[str] = field(default_factory=list)
    """Globs of the tools about which the host always asks."""
    asks_before_writes: bool = False
    """Whether Codex asks about every tool that is not annotated read-only."""
    approved_entries: set[str] = field(default_factory=set)
    """Those servers of its file that the user has approved, if the host asks about a project's servers."""
    needs_approval: bool = False
    """Whether the host denies every tool that no other rule allows."""
    is_approved: bool = False
    """Whether a rule of the host allows any of its tools by name."""
    lends_name: bool = False
    """Whether the host starts only servers of certain names, so that the bridge's entry must take one of them."""
    own_keys: Json = field(default_factory=dict)
    """The entry's keys that the bridge has no use for, except those that may hold a secret."""
    notes: list[str] = field(default_factory=list, compare=False)
    """What the user should know, such as the keys that are not carried over."""

    def allow_start(self, limit: object, *, per_second: int) -> None:
        """Take note of a host's limit for the start, which may be a number or a variable's text."""
        with contextlib.suppress(ValueError):
            seconds = float(str(limit)) / per_second
            if self.command and (self.start_timeout or _DEFAULT_START_SECONDS) < seconds < MAX_SECONDS:
                self.start_timeout = int(seconds) if seconds.is_integer() else seconds


def put(table: Json, keys: list[str], value: object) -> None:
    """Set a value in nested tables, which are made as needed."""
    for key in keys[:-1]:
        if not isinstance(table.get(key), dict):
            table[key] = {}
        table = table[key]
    table[keys[-1]] = value
