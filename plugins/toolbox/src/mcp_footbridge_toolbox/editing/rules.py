"""Changes the rules that name tools, at the top level of the settings and in the profiles."""

import re
from collections.abc import Collection, Iterator

from mcp_footbridge import join_name, matches, split_name
from mcp_footbridge.commands import Setup

from ..hosts import Server
from .files import load_settings
from .toml_text import Keys, TomlText

_TOP: Keys = ()
ONLY_TOOLS = {"report_unmatched": False, "resources": ["*"], "prompts": ["*"], "instructions": True}
"""With these keys of [allowlist], hiding a tool leaves its server's other offers alone."""


def _scope(profile: str | None) -> Keys:
    return _TOP if profile is None else ("profiles", profile)


def _scopes(settings: TomlText) -> list[Keys]:
    return [_TOP, *map(_scope, settings.get("profiles", default={}))]


def _globs(settings: TomlText, scope: Keys, key: str) -> list[str]:
    return list(settings.get(*scope, "allowlist", key, default=[]))


def _extend(settings: TomlText, scope: Keys, key: str, globs: Collection[str]) -> None:
    old = _globs(settings, scope, key)
    if globs:
        settings.set((*scope, "allowlist", key), old + [glob for glob in globs if glob not in old])


def _allow_scope(settings: TomlText, profile: str | None) -> Keys | None:
    """Return where the `allow` list is that binds a profile. Its own replaces that of the top level."""
    scopes = (scope for scope in (_scope(profile), _TOP) if settings.get(*scope, "allowlist", "allow") is not None)
    return next(scopes, None)


def literal_glob(tool: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", tool)


def let_server_through(settings: TomlText, profile: str | None, server: str) -> None:
    """Add a server to the `allow` list that binds a profile, unless the list already chooses among its tools."""
    scope = _allow_scope(settings, profile)
    if scope is not None:
        allow = _globs(settings, scope, "allow")
        if not any(glob == "*" or split_name(glob, [server])[0] for glob in allow):
            _extend(settings, scope, "allow", [join_name(server, "*")])


def _keep_other_offers(settings: TomlText, profiles: Collection[str]) -> None:
    """Keep resources, prompts and instructions where the first tool is about to be hidden."""
    for profile in profiles or (None,):
        if not load_settings(profile).settings.keys() & {"allowlist", "facade"}:  # Their limits must not be lifted.
            for key, value in ONLY_TOOLS.items():
                settings.set((*_scope(profile), "allowlist", key), value)


def hide_tools(settings: TomlText, setup: Setup, globs: Collection[str], profiles: Collection[str]) -> None:
    """Deny some tools in these profiles or, with none, everywhere."""
    _keep_other_offers(settings, profiles or setup.profiles)
    for scope in list(map(_scope, profiles)) or [_TOP]:
        _extend(settings, scope, "deny", globs)


def restrict(settings: TomlText, setup: Setup, server: Server) -> None:
    """Write the restrictions of a new server's entry. They bind every profile, as any may get the server later."""

    def prefixed(globs: list[str]) -> list[str]:
        return [join_name(server.name, glob) for glob in globs]

    if server.deny:
        hide_tools(settings, setup, prefixed(server.deny), [])
    if server.confirm:
        settings.set(("guard", "confirm"), settings.get("guard", "confirm", default=[]) + prefixed(server.confirm))
    if server.allow == []:
        hide_tools(settings, setup, prefixed(["*"]), [])
    elif server.allow:
        _keep_other_offers(settings, setup.profiles)
        for profile in setup.profiles or (None,):
            scope = _allow_scope(settings, profile)
            allow = ["*"] if scope is None else _globs(settings, scope, "allow")
            if "*" in allow:  # No glob says "all servers but one", so the others are listed.
                others = [join_name(name, "*") for name in settings.get("upstreams") if name != server.name]
                allow = [*(glob for glob in allow if glob != "*"), *others]
            keys = (*(_scope(profile) if scope is None else scope), "allowlist", "allow")
            settings.set(keys, list(dict.fromkeys([*allow, *prefixed(server.allow)])))


def show_tools(settings: TomlText, setup: Setup, glob: str, tools: Collection[str], profiles: Collection[str]) -> None:
    """Lift the rules against a glob and its tools in these profiles or, with none, everywhere.

    A rule that hides further tools stays. One of the top level moves to the profiles for which it must still hold.
    """
    own = {glob, *tools, *map(literal_glob, tools)}
    others = [name for name in setup.profiles if profiles and name not in profiles]
    for scope in [_TOP, *map(_scope, profiles)] if profiles else _scopes(settings):
        deny = _globs(settings, scope, "deny")
        lifted = [one for one in deny if one in own]
        if lifted:
            settings.set((*scope, "allowlist", "deny"), [one for one in deny if one not in own])
        if scope == _TOP:
            for other in others:
                _extend(settings, _scope(other), "deny", lifted)
    servers = {split_name(tool, setup.upstreams)[0] for tool in tools}
    serving = [name for name in profiles or setup.profiles if servers.intersection(setup.profiles[name])]
    for profile in serving if profiles else [*serving, None]:
        allow_scope = _allow_scope(settings, profile)
        if allow_scope is None:
            continue
        missing = [literal_glob(tool) for tool in tools if not matches(tool, _globs(settings, allow_scope, "allow"))]
        _extend(settings, allow_scope, "allow", missing)
        for other in others:
            if _allow_scope(settings, other) == allow_scope:
                _extend(settings, _scope(other), "deny", missing)


def _keys_that_name_tools() -> Iterator[Keys]:
    yield from (("allowlist", key) for key in ("allow", "prompts", "deny_prompts"))
    for table, declared in Setup.declared().items():
        yield from ((table, key) for key in declared.restricts_tools)


def drop_rules(settings: TomlText, server: str) -> int:
    """Remove the rules that concern only one server, and count them. An `allow` list that is left empty stays."""
    count = 0
    for keys in [scope + keys for keys in _keys_that_name_tools() for scope in _scopes(settings)]:
        rules = settings.get(*keys)
        if not isinstance(rules, list | dict):
            continue
        dropped = [glob for glob in rules if split_name(str(glob), [server])[0]]
        count += len(dropped)
        if isinstance(rules, list):
            settings.set(keys, [glob for glob in rules if glob not in dropped])
        else:
            for glob in dropped:
                settings.delete((*keys, glob))
    return count
