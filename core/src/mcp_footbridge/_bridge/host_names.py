"""Keeps the table of the names by which the host may call tools. `_api/names.py` has the rules."""

from .._api.apps import shows_views
from .._api.call import Call
from .._api.catalogue import Catalogue
from .._api.names import NameTable, ToolNames
from .._layers.chain import Chain
from .._layers.resolver import Resolver
from .router import Router
from .views import ViewTools


class HostResolver(Resolver):
    """The host can call more than it is shown: the tools behind the search, and those that have an alias."""

    def __init__(self, chain: Chain, router: Router, views: ViewTools) -> None:
        super().__init__(chain.top, router.origin_of, router.before_call)
        self._chain, self._router, self._views = chain, router, views

    async def table(self) -> NameTable:
        layers = self._router, self._chain.beneath_present, self._chain.beneath_last_list, self.top
        catalogues = [await layer.catalogue() for layer in layers]
        return self._table_of(catalogues, lambda: self._host_rows(*catalogues))

    def _host_rows(
        self, offered: Catalogue, allowed: Catalogue, shaped: Catalogue, listed: Catalogue
    ) -> list[ToolNames]:
        """`shaped` is the list before the outermost layer, which is usually `compat`, has changed its names."""
        aliases = self._views.find_aliases(offered.tools, allowed.tools)
        rows = self._rows(Catalogue(allowed.tools | shaped.tools, composed=allowed.composed), aliases)
        known = {spelling for row in rows for spelling in (row.name, row.shown)}
        added = {name: tool for name, tool in listed.tools.items() if name not in known}
        return rows + self._rows(Catalogue(added), {})

    def _may_be_another_name(self, call: Call) -> bool:
        may_be_alias = not (self._router.sole or self._router.is_prefixed(call.name))
        return super()._may_be_another_name(call) or (may_be_alias and shows_views(call._host_request.capabilities))
