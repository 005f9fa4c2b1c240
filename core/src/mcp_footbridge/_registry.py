"""The installed plugins, imported when first asked for."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points

from ._errors import SettingsError
from ._hookspecs import PROJECT
from ._plugin import STAGES, Plugin
from ._settings import Settings


class Registry(Mapping[str, type[Plugin]]):
    def __init__(self, more: Mapping[str, type[Plugin]] | None = None) -> None:
        self._found: dict[str, EntryPoint | type[Plugin]] = {}
        for point in entry_points(group=PROJECT):
            if self._found.setdefault(point.name, point) != point:
                raise SettingsError(f"Two installed plugins are named {point.name}. Uninstall one of them.")
        self._found.update(more or {})

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._found))

    def __len__(self) -> int:
        return len(self._found)

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def __getitem__(self, name: str) -> type[Plugin]:
        found = self._found[name]
        try:
            kind = found.load() if isinstance(found, EntryPoint) else found
            if not (isinstance(kind, type) and issubclass(kind, Plugin)):
                raise TypeError("its entry point must name a subclass of mcp_footbridge.Plugin")
            if kind.stage not in STAGES:
                raise TypeError(f"its stage must be one of {', '.join(STAGES)}")
            settings_of(kind)
        except Exception as error:
            remedy = "Repair or uninstall it, or name the others in the setting plugins."
            raise SettingsError(
                f"The plugin {name} cannot be loaded: {type(error).__name__}: {error}. {remedy}"
            ) from None
        self._found[name] = kind
        return kind


def settings_of(kind: type[Plugin]) -> type[Settings]:
    """The class with which a plugin annotates `settings`."""
    owner = next(base for base in kind.__mro__ if "settings" in inspect.get_annotations(base))
    declared = inspect.get_annotations(owner)["settings"]
    if isinstance(declared, str):  # this one alone: others may name what is imported only for type checking
        declared = eval(declared, vars(sys.modules[owner.__module__]))
    if not (isinstance(declared, type) and issubclass(declared, Settings)):
        raise TypeError("`settings` must be annotated with a subclass of mcp_footbridge.Settings")
    return declared
