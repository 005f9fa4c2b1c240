"""Reads and changes an entry that starts the bridge, and works out what the host's rules say about that entry."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from mcp_footbridge import Json, default_settings_path, default_variables_path, find_program, join_name, matches

from ..entry import bridge_command
from ..hosts import HOSTS, CannotImport, HostFile, Server, bridge_arguments, bridge_entries, bridge_entry, table_at
from ..hosts.reading import read_server
from ..hosts.restrictions import Restrictions
from ..hosts.rules.patterns import remainders

GENERAL_CALLERS = ("call_read_tool", "call_write_tool")
_BRIDGES_SETTING = re.compile("(?i)MCP_BRIDGE_(?!LOG_LEVEL)")
_OTHER_NAME = "zz-other"


def flags_of(bridge: Server) -> dict[str, str] | None:
    """Return the bridge's flags with their values, or None if it has any other arguments, or one flag twice."""
    given = bridge_arguments(bridge.command) or []
    words = [part for word in given for part in (word.split("=", 1) if word.startswith("--") else [word])]
    flags = dict(zip(words[::2], words[1::2], strict=False))
    is_known = flags.keys() <= {"--config", "--variables", "--profile", "--log-level"}
    return flags if is_known and len(words) == 2 * len(flags) else None


def served_profiles(file: HostFile) -> dict[str, str]:
    """Return the names of the entries that serve a profile of the user's settings, by that profile."""
    settings, found = os.path.realpath(default_settings_path()), {}
    for name, bridge in bridge_entries(file.entries).items():
        words = bridge.command
        if "--profile" in words[:-1] and settings in (os.path.realpath(os.path.expanduser(word)) for word in words):
            found[words[words.index("--profile") + 1]] = name
    return found


def updated_entry(
    file: HostFile,
    name: str,
    profile: str,
    *,
    env: Mapping[str, str],
    passed: Iterable[str],
    env_file: str,
    servers: Collection[Server],
    moved: Collection[str],
) -> Json:
    """Return the entry that serves a profile. It keeps all that the old one has, but the variables `moved`."""
    host, old = HOSTS[file.host], bridge_entries(file.entries).get(name)
    own = ["--config", str(default_settings_path()), "--variables", str(default_variables_path()), "--profile", profile]
    command = [*bridge_command(), *own]
    if old and name in served_profiles(file).values():
        command = old.command if find_program(old.command[0]) else [*bridge_command(), *_arguments(old)]
    elif old and (level := (flags_of(old) or {}).get("--log-level")):
        command += ["--log-level", level]
    kept = {variable: value for variable, value in (old.env if old else {}).items() if variable not in moved}
    passed = list(dict.fromkeys([*(old.passed if old else []), *passed]))
    new = bridge_entry(host, name, command, env=kept | dict(env), passed=passed, env_file=env_file, servers=servers)
    if not old:
        return new
    entry, shape = dict(file.entries[name]), host.shape
    if isinstance(entry.get("transport"), dict):
        entry = entry.pop("transport") | entry
    entry.pop(shape.env, None)
    for key, value in new.items():
        if key not in entry or key in (shape.command, shape.args, shape.passed):
            entry[key] = value
        elif shape.timeout and key == shape.timeout.key and isinstance(entry[key], int | float):
            entry[key] = max(entry[key], value)
    return entry


def _arguments(bridge: Server) -> list[str]:
    return bridge_arguments(bridge.command) or []


def globs_within(globs: Iterable[str], upstream: str) -> list[str]:
    """Return the globs for one upstream's own tool names that globs for the bridge's names come to."""
    prefix, found = join_name(upstream, ""), []
    for glob in globs:
        found += remainders(glob, prefix) or remainders(glob.replace("[!A-Za-z0-9-]", "?"), prefix)
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class EntryRules:
    """What the host's rules say about the bridge's entry, which it takes for one server."""

    server: Server
    everyones: Server
    """What they say about any server, and so go on saying without the bridge."""
    obstacles: list[str]
    """The rules for this entry that cannot be translated."""

    @classmethod
    def read(cls, file: HostFile, name: str) -> "EntryRules":
        """Raises `SettingsError` if a file with rules cannot be read."""
        shape, entry = HOSTS[file.host].shape, table_at(file.entries, name)
        disguised = {key: value for key, value in entry.items() if key not in (shape.args, "transport")}
        disguised[shape.command] = "program"  # An entry that starts the bridge is not read as a server.
        other = Server(_OTHER_NAME, ["program"])
        restrictions = Restrictions(replace(file, entries={**file.entries, name: entry, _OTHER_NAME: {}}))
        for_all = restrictions.apply_all(other)
        try:
            server = read_server(name, disguised, shape)
        except CannotImport as reason:
            return cls(Server(name), other, [str(reason)])
        obstacles = [reason for reason in restrictions.apply_all(server) if reason not in for_all]
        bridge = bridge_entries(file.entries).get(name)
        if bridge and (flags_of(bridge) is None or any(map(_BRIDGES_SETTING.match, bridge.env))):
            obstacles.append("it has flags or MCP_BRIDGE_ variables of its own")
        return cls(server, other, obstacles)

    def own(self, globs: Iterable[str]) -> list[str]:
        """Return those of the entry's globs that do not hold for every server."""
        return [glob for glob in globs if glob not in (*self.everyones.deny, *self.everyones.confirm)]

    def untranslatable(self, upstreams: Iterable[str]) -> str:
        """Return why these rules hold only as long as the entry's tools keep their names, or "" if they can move."""
        callers = [*GENERAL_CALLERS, *(f"{name}_{kind}" for name in upstreams for kind in ("read", "write"))]
        globs, allow = self.own([*self.server.deny, *self.server.confirm]), self.server.allow
        for caller in callers:
            if matches(caller, globs) or (allow is not None and matches(caller, allow) and "*" not in allow):
                return f"the host has a rule for the tool {caller} of the entry {self.server.name}"
        return f"the entry {self.server.name} may be restricted: {self.obstacles[0]}" if self.obstacles else ""
