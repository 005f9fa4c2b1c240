"""Works out which of the bridge's variables belong to someone other than a given upstream."""

import os
from collections.abc import Iterable
from dataclasses import replace

from .._api.references import REFERENCE
from .._api.settings import PREFIX, Settings
from .._support.own_variables import OWN_VARIABLES
from .upstreams import UpstreamConfig


def _referred(values: Iterable[object]) -> set[str]:
    names = REFERENCE.findall(repr(list(values)))
    return {name.upper() if os.name == "nt" else name for name in names}  # as `os.environ` spells them


def _given(tables: Iterable[Settings]) -> list[object]:
    return [part for table in tables for _, part in table._given]


def with_foreign_variables(
    upstreams: list[UpstreamConfig], core: Settings, plugins: Iterable[Settings]
) -> list[UpstreamConfig]:
    """Fill in each address's `foreign_variables`. The core's settings hold all named upstreams, even disabled ones."""
    everyones = _referred(_given([core, *plugins]))
    bridges = OWN_VARIABLES | {name for name in os.environ if name.strip().upper().startswith(PREFIX)}

    def completed(upstream: UpstreamConfig) -> UpstreamConfig:
        address = upstream.address
        own = _referred([address.command, address.cwd, *_given(plugin.settings for plugin in upstream.plugins)])
        return upstream._replace(address=replace(address, foreign_variables=frozenset(bridges | (everyones - own))))

    return [completed(upstream) if upstream.address.command else upstream for upstream in upstreams]
