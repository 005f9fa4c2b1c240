"""Names the tools through which the model calls the others, and says which tools each may call."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from mcp_footbridge import NameTable, Refusal, ToolNames, is_read_only, join_name, legal_name, split_name

from .definitions import NAMES, READ, WRITE
from .notation import word

_CALLER_NAME = re.compile(r"(.+)_(?:read|write)(?:_\d+)?|.{55}_[0-9a-f]{8}")


@dataclass(frozen=True)
class Caller:
    """A tool such as `call_read_tool` or `files_write`."""

    name: str
    upstream: str | None
    """It calls only this upstream's tools. With None, it calls any."""
    reads: bool
    """Whether it calls only read-only tools."""
    writer: str
    """The name of the one of its pair that may write."""
    heading: str = ""
    """The first line of its description, if its name does not say what it calls."""

    def reaches(self, row: ToolNames) -> bool:
        return self.upstream in (None, row.upstream)

    def label(self, row: ToolNames) -> str:
        """Return the shortest name by which it calls a tool."""
        plain = split_name(row.name, [self.upstream])[1] if self.upstream else row.name
        return plain if word(plain) == plain and len(plain) <= len(row.shown) else row.shown

    def full_name(self, given: str, table: NameTable) -> str:
        """Return a name that the model has given to it as the layers beneath know it, even if the tool is unknown."""
        if self.upstream is None:
            return given
        joined = join_name(self.upstream, given)
        for row in filter(None, (table.find(joined), table.find(given))):
            if self.reaches(row):
                return row.name
        return given if split_name(given, [self.upstream])[0] else joined

    def not_read_only(self, name: str) -> Refusal:
        return Refusal(f"{name} is not marked read-only, so {self.name} does not call it. Use {self.writer}.")


GENERAL = {
    READ: Caller(READ, None, True, WRITE, "Call any read-only tool by its full name."),
    WRITE: Caller(WRITE, None, False, WRITE, "Call any tool by its full name."),
}


def upstream_in(name: str) -> str | None:
    """Return the upstream whose caller this could be. It is "" if that is cut off, and None for no caller's name."""
    found = _CALLER_NAME.fullmatch(name)
    return (found[1] or "") if found and not split_name(name)[0] else None


class Callers:
    """The two general callers, and the pair of each named upstream. No name of theirs is that of a real tool."""

    general = tuple(GENERAL.values())

    def __init__(self, table: NameTable, absent: Iterable[str]) -> None:
        present = {row.upstream for row in table if row.upstream}
        self.without_tools = sorted(set(absent) - present - {""})
        self._taken = {_as_hosts_see(name) for row in table for name in (row.name, row.shown)} | set(NAMES)
        self._pairs = {upstream: self._pair(upstream) for upstream in sorted({*present, *self.without_tools})}
        self.by_name = {caller.name: caller for pair in self._pairs.values() for caller in pair}

    def caller_of(self, row: ToolNames) -> Caller:
        """Return the caller whose description lists a tool."""
        reader, writer = self._pairs.get(row.upstream or "", self.general)
        return reader if is_read_only(row.tool) else writer

    def _pair(self, upstream: str) -> tuple[Caller, ...]:
        names = {kind: self._free_name(f"{upstream}_{kind}") for kind in ("read", "write")}
        pair = []
        for kind, name in names.items():
            heading = "" if name == f"{upstream}_{kind}" else f"This is {upstream[:200]}_{kind}."
            pair.append(Caller(name, upstream, kind == "read", names["write"], heading))
        return tuple(pair)

    def _free_name(self, wanted: str) -> str:
        names = (legal_name(wanted if number == 1 else f"{wanted}_{number}") for number in count(1))
        name = next(name for name in names if _as_hosts_see(name) not in self._taken)
        self._taken.add(_as_hosts_see(name))
        return name


def _as_hosts_see(name: str) -> str:
    """Some hosts replace these characters, so names that differ only in them would collide there."""
    return re.sub(r"[.-]", "_", name)
