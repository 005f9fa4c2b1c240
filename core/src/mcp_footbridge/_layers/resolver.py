"""Keeps the table of names for one caller, and resolves that caller's calls. `_api/names.py` has the rules."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence

from .._api.call import Call
from .._api.catalogue import Catalogue
from .._api.names import NameTable, Origin, ToolNames, legal_name, may_be_replacement
from .._protocol.errors import BridgeError
from .handler import Handler

LOOKUP_SECONDS = 3


class Resolver:
    """Owns the table of the tools that the layers from `top` down offer. It is worked out once for each list."""

    def __init__(
        self, top: Handler, origin_of: Callable[[str], Origin | None], wait: Callable[[Call, Handler], Awaitable[None]]
    ) -> None:
        """`origin_of` tells which server's tool has a name, and `wait` waits for the upstream that a call points to."""
        self.top, self._origin_of, self._wait = top, origin_of, wait
        self._made_from: Sequence[Catalogue] = ()
        self._latest = NameTable()

    async def table(self) -> NameTable:
        """Return the table as the tools are now, which may take a fetch."""
        catalogue = await self.top.catalogue()
        return self._table_of([catalogue], lambda: self._rows(catalogue, {}))

    def _table_of(self, catalogues: Sequence[Catalogue], make_rows: Callable[[], list[ToolNames]]) -> NameTable:
        if catalogues != self._made_from:
            self._made_from, self._latest = catalogues, NameTable(make_rows())
        return self._latest

    def _rows(self, catalogue: Catalogue, aliases: Mapping[str, str]) -> list[ToolNames]:
        rows = []
        for name, tool in catalogue.tools.items():
            origin = None if name in catalogue.composed else self._origin_of(name)
            upstream, own = origin or (None, name)
            others = (aliases[name],) if name in aliases else ()
            rows.append(
                ToolNames(name=name, upstream=upstream, own_name=own, shown=legal_name(name), aliases=others, tool=tool)
            )
        return rows

    async def resolve(self, call: Call) -> Call:
        """Return the call under its tool's name and own keys. One whose name is unknown is returned as it is."""
        row = self._latest.find(call.name)
        replaced_keys = list(filter(may_be_replacement, call.arguments))
        if row is None:
            must_look = bool(replaced_keys) or self._may_be_another_name(call)
        else:
            must_look = bool(replaced_keys) and any(key not in row.keys for key in replaced_keys)
        if must_look:
            row = await self._look_up(call)
        if row is None:
            return call
        arguments = row.own_arguments(call.arguments) if replaced_keys else None
        if row.name != call.name:
            call.record.tool = row.name
        elif arguments is None or arguments.keys() == call.arguments.keys():
            return call
        return call.replace(name=row.name, arguments=arguments)

    def _may_be_another_name(self, call: Call) -> bool:
        return may_be_replacement(call.name)

    async def _look_up(self, call: Call) -> ToolNames | None:
        """Bring the table up to date, as for a host that has kept its list from before this process started."""
        await self._wait(call, self.top)
        with contextlib.suppress(BridgeError, TimeoutError):  # A server may take calls although its list fails.
            async with asyncio.timeout(LOOKUP_SECONDS):
                await self.table()
        return self._latest.find(call.name)
