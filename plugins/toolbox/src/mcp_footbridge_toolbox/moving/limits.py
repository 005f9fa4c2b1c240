"""Works out all that restricts one upstream behind the bridge, in the terms in which hosts restrict a server."""

from collections.abc import Iterable, Iterator
from typing import Any

from mcp_footbridge import Json, matches
from mcp_footbridge.commands import Setup

from ..editing.tables import TIME_LIMITS
from ..hosts import CannotImport, Server, table_at
from .entries import EntryRules, globs_within

_CONVENIENCES = {
    "audit",
    "cache",
    "compat",
    "history",
    "oauth",
    "reinit",
    "script",
    "search",
    "secrets_env",
    "truncate",
}
"""The plugins that restrict nothing. Any other, including one that is not known here, keeps a server behind."""
_SERVER_KEYS = {"url", "command", "cwd", "enabled", *TIME_LIMITS}


def _value(setup: Setup, table: str, key: str) -> Any:
    return getattr(setup.settings.get(table), key, None)


def _only_the_bridges(setup: Setup, name: str, table: Json, shared: Iterable[str]) -> Iterator[str]:
    """Yield the settings that bind an upstream, and that no host has."""
    yield from (f"its {key}" for key in table if key not in _SERVER_KEYS | _CONVENIENCES)
    if table_at(table, "secrets_env", "arguments"):
        yield "its secrets_env.arguments"
    # A plugin such as pin runs once for each enabled upstream, from one table at the top level.
    running = [key.removeprefix(f"upstreams.{name}.") for key in setup.settings]
    plugins = {*running, *shared} & Setup.installed().keys()
    yield from (f"[{key}]" for key in sorted(plugins - {*_CONVENIENCES, "allowlist", "guard"}))
    if globs_within(_value(setup, "guard", "rules") or {}, name):
        yield "[guard] rules"
    if _value(setup, "allowlist", "read_only"):
        yield "[allowlist] read_only"
    if _value(setup, "allowlist", "instructions") is False:
        yield "[allowlist] instructions"
    for key in ("resources", "prompts"):
        if _value(setup, "allowlist", key) not in (None, ["*"]) or _value(setup, "allowlist", f"deny_{key}"):
            yield f"the rules of [allowlist] for {key}"


def _narrowed(allow: list[str] | None, globs: list[str] | None, name: str) -> list[str] | None:
    """Return what both an upstream's list of allowed tools and a list with the bridge's names allow."""
    own = ["*"] if globs is None else globs_within(globs, name)
    if "*" in own:
        return allow
    return own if allow is None else [glob for glob in own if matches(glob, allow)]


def restrict(server: Server, name: str, written: Json, setup: Setup, rules: EntryRules) -> None:
    """Give a server the restrictions of the upstream `name`: the profile's, and the host's for the bridge's entry.

    `written` is what the settings file says. Raises `CannotImport` for a restriction that no host has.
    """
    table, shared = (
        table_at(written, "upstreams", name),
        [*written, *table_at(written, "profiles", setup.profile or "")],
    )
    for setting in _only_the_bridges(setup, name, table, shared):
        raise CannotImport(f"only the bridge can apply {setting}")
    if reason := rules.untranslatable([name]):
        raise CannotImport(reason)
    entry = rules.server
    server.allow = _narrowed(_narrowed(None, _value(setup, "allowlist", "allow"), name), entry.allow, name)
    server.deny = globs_within([*(_value(setup, "allowlist", "deny") or []), *rules.own(entry.deny)], name)
    server.confirm = globs_within([*(_value(setup, "guard", "confirm") or []), *rules.own(entry.confirm)], name)
    server.enabled = server.enabled and table.get("enabled", True) and entry.enabled
