"""Notices where one setting undoes another. The settings' classes declare which of their keys this concerns."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from .._api.catalogue import matches
from .._api.names import join_name
from .._api.settings import Settings, Source
from .._protocol.errors import SettingsError
from .upstreams import PluginConfig, UpstreamConfig


def replaced_protections(settings: Settings) -> Iterator[str]:
    """Yield a warning for each value of a key in `protects` that a later file has replaced."""
    earlier: dict[tuple[str, ...], tuple[Source, Any]] = {}
    for source, part in settings._given:
        for key in part.keys() & set(settings.protects) if source.file else ():
            for path, value in _leaves((key,), part[key]):
                old_source, old_value = earlier.get(path, (source, value))
                is_default = old_value == type(settings).model_fields[key].default
                if old_source.file != source.file and old_value != value and not is_default:
                    inner = f", at {'.'.join(path[1:])}," if path[1:] else ""
                    yield f"{source}{inner} replaces the value in {old_source.file}, whose limit no longer holds."
                earlier[path] = source, value


def _leaves(path: tuple[str, ...], value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves((*path, key), item)
    else:
        yield path, value


def _escaped_glob(globs: Collection[str], old: str, new: str) -> str | None:
    """Return a glob that restricts a tool only under its old name, unless another takes its place."""
    # Any glob of a list does the same, whereas each glob of a table has a restriction of its own.
    is_covered = new in globs if isinstance(globs, dict) else matches(new, globs)
    escaped = (glob for glob in globs if matches(old, [glob]) and not matches(new, [glob]))
    return None if is_covered else next(escaped, None)


def check_renames(upstream: UpstreamConfig, shared: Iterable[PluginConfig]) -> None:
    """Refuse a new name that would take a tool out of a restriction, as restrictions go by the new name."""
    restrictions = [(plugin.settings, key) for plugin in shared for key in plugin.settings.restricts_tools]
    renames = [
        (plugin.settings.source(key, old), join_name(upstream.name, old), join_name(upstream.name, new))
        for plugin in upstream.plugins
        for key in plugin.settings.renames_tools
        for old, new in getattr(plugin.settings, key).items()
    ]
    for source, old, new in renames:
        for settings, key in restrictions:
            glob = _escaped_glob(getattr(settings, key), old, new)
            if glob:
                raise SettingsError(
                    f"{source} renames {old} to {new}, so {glob!r} of {settings.source(key, glob)} would no longer "
                    f"apply to it. Name {new} in that setting too, or keep the old name."
                )
