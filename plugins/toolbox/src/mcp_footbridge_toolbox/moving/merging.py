"""Puts servers into the user's settings: each as a new upstream, or as one that is there already."""

import os
import tomllib
from collections.abc import Collection, Iterable
from itertools import count
from typing import Any

from mcp_footbridge import Json, join_name, matches, split_name

from ..editing.files import UserFiles, references_in
from ..editing.record import Record
from ..editing.rules import ONLY_TOOLS, let_server_through
from ..editing.tables import TIME_LIMITS, identity, renamed_variables
from ..hosts import CannotImport, Server, table_at
from ..importing.settings_text import FIXED_TABLES, prefixed
from ..importing.upstreams import unused_name
from .arrivals import Arrival, meanings
from .entries import globs_within

_SAFE_TO_RENAME = {"allowlist", "guard", "search", "truncate", "secrets_env", "audit", "history", "cache", "script"}
"""The tables in which every name of a tool is found by `renamed_rules`."""


class Merger:
    """Changes the settings, the variables and the record, without saving any."""

    def __init__(self, files: UserFiles, record: Record, reserved: Iterable[str]) -> None:
        """`reserved` are the names that hosts' files use. A real variable would win over a stored namesake."""
        self._files, self._settings, self._record = files, files.settings, record
        self._reserved = {*reserved, *os.environ}
        self._included = [name for data in files.included().values() for name in table_at(data, "upstreams")]

    def _tables(self) -> Json:
        return table_at(self._settings.data, "upstreams")

    def choose_name(self, arrival: Arrival, host: str, taken: Collection[str], *, keeps_name: bool = False) -> str:
        """Return the upstream that is this server, or else an unused name. It is none of `taken`."""
        values, wanted = meanings(self._files.variables, self._record.spelt), arrival.identity()
        for variable in set(arrival.passed).intersection(self._record.moved, self._files.variables):
            raise CannotImport(f"it refers to {variable}, under which name another server's secret is stored")
        same = [
            name
            for name, table in self._tables().items()
            if name not in taken
            and (table.get("enabled", True) or not arrival.server.enabled)
            and identity(table, values) == wanted
        ]
        used = [*self._tables(), *self._included, *taken]
        if arrival.name in same or (arrival.name not in used and (keeps_name or not same)):
            return arrival.name
        return same[0] if same else unused_name(f"{arrival.name}-{host}", used)

    def add(self, arrival: Arrival, name: str) -> tuple[dict[str, str], dict[str, str]]:
        """Make `name` this server's upstream. Return its secrets and what the host fills in, by their variables."""
        if name in self._tables():
            self._widen(name, arrival.table)
        else:
            self._create(name, arrival)
        used = references_in(self._tables()[name])
        secrets = {key: value for key, value in self._files.variables.items() if key in used}
        return secrets, {key: text for key, text in self._record.spelt.items() if key in used}

    def _create(self, name: str, arrival: Arrival) -> None:
        stored, record, names = self._files.variables, self._record, dict[str, str]()
        reserved = self._reserved | self._files.references()
        for wanted, meaning in meanings(arrival.secrets, arrival.spelt).items():
            known = meanings(stored, record.spelt)
            numbered = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
            variable = names[wanted] = next(
                one for one in numbered if (known[one] == meaning if one in known else one not in reserved)
            )
            if wanted in arrival.spelt:
                record.spelt[variable] = arrival.spelt[wanted]
            if wanted in arrival.secrets:
                stored[variable] = arrival.secrets[wanted]
                record.moved = sorted({*record.moved, variable})
        self._settings.set(("upstreams", name), renamed_variables(arrival.table, names), comments=arrival.comments)
        if not globs_within(self._settings.get("allowlist", "allow", default=[]), name):
            let_server_through(self._settings, None, name)  # That list binds the commands, and profiles without one.

    def _widen(self, name: str, table: Json) -> None:
        """Give a shared upstream as much time as any host allows. A variable is a secret if it is one in any host."""
        old = self._tables()[name]
        for key, default in TIME_LIMITS.items():
            if table.get(key, default) > old.get(key, default):
                self._settings.set(("upstreams", name, key), table.get(key, default))
        public = table_at(old, "secrets_env").get("public", [])
        secret = references_in(table) - set(table_at(table, "secrets_env").get("public", []))
        if secret.intersection(public):
            self._settings.set(
                ("upstreams", name, "secrets_env", "public"), [one for one in public if one not in secret]
            )
        if table.get("cache", {"lazy": True}) != {"lazy": True}:
            self._settings.set(("upstreams", name, "cache"), table["cache"])

    def is_enabled(self, name: str) -> bool:
        return bool(table_at(self._tables(), name).get("enabled", True))


class Profile:
    """Changes one profile of the settings."""

    def __init__(self, files: UserFiles, name: str) -> None:
        self._settings, self._keys = files.settings, ("profiles", name)

    def _get(self, *keys: str) -> Any:
        """Return a setting as it holds under this profile."""
        return self._settings.get(*self._keys, *keys, default=self._settings.get(*keys))

    @property
    def upstreams(self) -> list[str]:
        return list(self._settings.get(*self._keys, "upstreams", default=[]))

    def withholds_variables(self) -> bool:
        has_local = any(self._settings.get("upstreams", name, "command") for name in self.upstreams)
        return has_local and "*" not in (self._get("secrets_env", "inherit") or [])

    def start(self, *, signatures: bool) -> None:
        """Create the profile with the features of an import, unless it exists."""
        if self._settings.get(*self._keys) is None:
            features = {key: table for key, table in tomllib.loads(FIXED_TABLES).items() if not self._get(key)}
            self._settings.set(self._keys, {"upstreams": [], **features})
            if not signatures:
                self._settings.set((*self._keys, "search", "signatures"), False)

    def take_over(self, shared: Json) -> None:
        """Give the profile just the settings that an earlier import had, so that the host sees the same tools."""
        self._settings.set(self._keys, {"upstreams": [], **shared})
        if self._get("search", "signatures") and not table_at(shared, "search").get("signatures"):
            self._settings.set((*self._keys, "search", "signatures"), False)

    def serve(self, name: str, *, served: bool = True) -> None:
        others = [other for other in self.upstreams if served or other != name]
        self._settings.set((*self._keys, "upstreams"), list(dict.fromkeys([*others, name])) if served else others)

    def extend(self, table: str, key: str, globs: Iterable[str]) -> None:
        old = self._settings.get(*self._keys, table, key, default=[])
        new = list(dict.fromkeys([*old, *globs]))
        if new != old:
            self._prepare(table)
            self._settings.set((*self._keys, table, key), new)

    def _prepare(self, table: str) -> None:
        if not self._get(table):
            hides_only_tools = table == "allowlist" and not self._get("facade")
            usual = ONLY_TOOLS if hides_only_tools else {} if table == "secrets_env" else {"report_unmatched": False}
            for key, value in usual.items():
                self._settings.set((*self._keys, table, key), value)

    def restrict(self, name: str, server: Server) -> None:
        """Apply a host's restrictions to an upstream that the profile serves."""
        self.extend("allowlist", "deny", prefixed({name: server.deny}))
        self.extend("guard", "confirm", prefixed({name: server.confirm}))
        old = self._get("allowlist", "allow")
        chosen = globs_within(["*"] if old is None else old, name)
        if server.allow is None and chosen:
            return
        wanted = ["*"] if server.allow is None else server.allow
        own = [glob for glob in wanted if not chosen or matches(glob, chosen) or glob in chosen]
        by_upstream = {other: globs_within(["*"] if old is None else old, other) for other in self.upstreams}
        allow = [join_name(other, glob) for other, globs in (by_upstream | {name: own}).items() for glob in globs]
        unserved = self._settings.get("upstreams").keys() - {name, *self.upstreams}
        allow += [glob for glob in old or () if split_name(glob, unserved)[0]]  # The profile may get one of them later.
        self._prepare("allowlist")
        self._settings.set((*self._keys, "allowlist", "allow"), allow)


def renamed_rules(shared: Json, names: dict[str, str]) -> Json:
    """Return an import's shared settings for upstreams that get these new names. Raises `CannotImport`."""
    changed = {old: new for old, new in names.items() if old != new}
    if not changed:
        return shared
    for other in sorted(key for key in shared.keys() - _SAFE_TO_RENAME if isinstance(shared[key], dict)):
        raise CannotImport(f"another server is named {next(iter(changed))} too, and its [{other}] needs that name")

    def renamed(glob: str) -> list[str]:
        if glob == "*" or glob.startswith(join_name("*", "")):
            return [glob]
        moved = [join_name(new, rest) for old, new in changed.items() for rest in globs_within([glob], old)]
        return moved if split_name(glob, changed)[0] else list(dict.fromkeys([glob, *moved]))

    result = {key: dict(value) if isinstance(value, dict) else value for key, value in shared.items()}
    for table in (table_at(result, key) for key in ("allowlist", "guard", "search", "truncate", "script")):
        for key, value in table.items():
            if isinstance(value, list) and "resources" not in key:
                table[key] = [new for glob in value for new in renamed(glob)]
            elif isinstance(value, dict):
                table[key] = {new: inner for glob, inner in value.items() for new in renamed(glob)}
    return result
