"""Works out all that `leave` changes: which servers go back to each host, as which entries, and which must stay."""

from dataclasses import dataclass, field, replace
from urllib.parse import quote

from mcp_footbridge import REFERENCE, Json, SettingsError, matches

from ..editing.files import UserFiles, load_settings, references_in
from ..editing.record import Origin, Place, Record, filled
from ..editing.rules import drop_rules
from ..editing.tables import address_of, identity
from ..hosts import (
    HOSTS,
    CannotImport,
    HostFile,
    Server,
    bridge_entries,
    edited_content,
    find_files,
    table_at,
    write_server,
)
from ..hosts.reading import read_server
from ..hosts.restrictions import Restrictions
from ..importing.private_files import git_picks_up
from ..importing.upstreams import plan_import, unused_name
from ..importing.variables import env_file_values
from .arrivals import arrivals_of, meanings
from .changes import Change, is_shared, refuse_read_only
from .entries import EntryRules, served_profiles
from .limits import restrict


@dataclass
class Return(Change):
    """A change that gives a profile's servers back."""

    profile: str = ""
    upstreams: list[str] = field(default_factory=list)
    """Those that the host has by itself afterwards."""


class _Returner:
    """Plans the way back for one profile."""

    def __init__(self, files: UserFiles, record: Record, profile: str, file: HostFile) -> None:
        self._files, self._record, self._file = files, record, file
        self._origins = record.places[profile].origins
        self._setup = load_settings(profile)
        self._entry = served_profiles(file).get(profile)
        self._rules = EntryRules.read(file, self._entry or "bridge")
        self._meanings = meanings(files.variables, record.spelt)
        self.change = Return(file, profile=profile)

    def plan(self) -> Return:
        change, served = self.change, self._setup.profiles[self.change.profile]
        off = [name for name, origin in self._origins.items() if origin.is_off and self._table(name)]
        # The entry may have taken a server's name. That server can have it back only if no other needs the entry.
        for name in sorted(dict.fromkeys([*served, *off]), key=lambda one: self._origin(one).name == self._entry):
            try:
                self._give_back(name, enabled=name in served)
                change.upstreams.append(name)
            except CannotImport as reason:
                change.stays[name] = str(reason)
        if self._entry and not change.stays.keys() & served:
            change.remove.append(self._entry)
            change.notes += [] if change.moves else ["The bridge's entry has no server, and is removed."]
        if change.gains_secret and is_shared(self._file.path):
            change.notes.append("The file gets secrets, so only you will be able to read it.")
        return change

    def _table(self, name: str) -> Json:
        return table_at(self._files.settings.data, "upstreams", name)

    def _origin(self, name: str) -> Origin:
        table = self._table(name)
        as_added = Origin(name, timeout=table.get("request_timeout"), start_timeout=table.get("start_timeout"))
        origin = self._origins.get(name, as_added)
        if origin.address == address_of(table):
            return origin
        # This may be another server, which must not get the approvals of the one that had its name.
        return replace(
            as_added, name=origin.name, env_file=origin.env_file, asks_before_writes=origin.asks_before_writes
        )

    def _is_this_server(self, name: str, written: str, entry: object) -> bool:
        """Tell whether `setup` would take an entry for this upstream. The host's rules play no part in that."""
        data = {"inputs": self._file.data.get("inputs")}
        file = replace(self._file, data=data, entries={written: entry}, host_is_guessed=True)
        wanted = identity(self._table(name), self._meanings)
        return any(one.identity() == wanted for one in arrivals_of(file, plan_import(file)))

    def _give_back(self, name: str, *, enabled: bool) -> None:
        change, origin, table = self.change, self._origin(name), self._table(name)
        if not table:
            raise CannotImport("it is defined in a file that the settings include")
        taken = [*change.add, *(other for other in self._file.entries if other != self._entry)]
        server = self._server(unused_name(origin.name, taken), table, origin, enabled=enabled)
        restrict(server, name, self._files.settings.data, self._setup, self._rules)
        if server.name == self._entry and change.stays:
            raise CannotImport("the bridge's entry has its name, and other servers need that entry")
        present = self._file.entries.get(origin.name)
        if origin.name != self._entry and present and self._is_this_server(name, origin.name, present):
            change.moves.append(f"{origin.name} (there already)")
            return
        entry, notes = self._remembered(name, server, origin), list[str]()
        if entry is None:
            entry, notes = self._written(name, server)
        secrets = references_in(table).intersection(self._files.variables)
        if secrets - set(table_at(table, "secrets_env").get("public", [])):
            if git_picks_up(self._file.path):
                raise CannotImport("it has a secret, and git would pick up this file")
            change.gains_secret = True
        if inherited := self._inherited(name):
            key = HOSTS[self._file.host].shape.env
            entry[key] = inherited | table_at(entry, key)
        change.add[server.name] = entry
        change.moves.append(server.name + ("" if server.enabled else " (disabled)"))
        change.remark(server.name, notes)

    def _inherited(self, name: str) -> dict[str, str]:
        """Return the values that the user has written into the bridge's entry, and that a local server gets from it."""
        bridge = bridge_entries(self._file.entries).get(self._entry or "")
        globs = getattr(self._setup.settings.get(f"upstreams.{name}.secrets_env"), "inherit", [])
        if not bridge or "command" not in self._table(name):
            return {}
        written = {key: text for key, text in bridge.env.items() if key not in self._files.references()}
        written = {key: text for key, text in written.items() if not (key.startswith("MCP_BRIDGE_") or "{" in text)}
        return {key: text for key, text in written.items() if matches(key, globs)}

    def _server(self, name: str, table: Json, origin: Origin, *, enabled: bool) -> Server:
        secrets = table_at(table, "secrets_env")
        asks_for_others = any(other.asks_before_writes for other in self._origins.values())
        server = Server(
            name,
            list(table.get("command", [])),
            table.get("url", ""),
            transport=origin.transport,
            cwd=table.get("cwd", ""),
            env=dict(secrets.get("env", {})),
            env_file=origin.env_file,
            headers=dict(secrets.get("headers", {})),
            oauth=dict(table.get("oauth", {})),
            enabled=enabled,
            timeout=origin.timeout,
            start_timeout=origin.start_timeout,
            own_keys=origin.own_keys,
        )
        server.asks_before_writes = origin.asks_before_writes or (
            self._rules.server.asks_before_writes and not asks_for_others
        )
        return server

    def _remembered(self, name: str, server: Server, origin: Origin) -> Json | None:
        """Return the entry as the user wrote it, with today's secrets, unless the server has changed in other ways."""
        if origin.entry is None or server.name != origin.name:
            return None
        entry, shape = filled(origin.entry, self._files.variables), HOSTS[self._file.host].shape
        if not self._is_this_server(name, server.name, entry):
            return None
        own, ruled = read_server(server.name, entry, shape), read_server(server.name, entry, shape)
        Restrictions(replace(self._file, entries={**self._file.entries, server.name: entry})).apply_all(ruled)
        is_equal = (
            (ruled.enabled, ruled.asks_before_writes) == (server.enabled, server.asks_before_writes)
            and (ruled.allow and sorted(ruled.allow)) == (server.allow and sorted(server.allow))
            and set(own.deny) <= set(server.deny) <= set(ruled.deny)
            and set(own.confirm) <= set(server.confirm) <= set(ruled.confirm)
        )
        return entry if is_equal else None

    def _written(self, name: str, server: Server) -> tuple[Json, list[str]]:
        spelt = {key: self._meanings[key] for key in self._record.spelt}
        values = {key: value for key, value in self._files.variables.items() if key not in spelt}
        server.url = REFERENCE.sub(  # The bridge percent-encodes what it fills into a URL.
            lambda found: quote(values[found[1]], safe="") if found.start() and found[1] in values else found[0],
            server.url,
        )
        if server.env_file:
            loaded = env_file_values(self._file, server.env_file)
            server.env = {key: text for key, text in server.env.items() if key not in loaded or text != f"${{{key}}}"}
        secrets = table_at(self._table(name), "secrets_env")
        in_command = [*secrets.get("public", []), *secrets.get("in_command", [])]
        written = write_server(self._file, server, values=values, spelt=spelt, public=in_command)
        if written.obstacles:
            raise CannotImport(written.obstacles[0])
        return written.entry, written.notes


class LeavePlan:
    """Lists the `changes` to the hosts' files. Once they are saved, `forget` takes the servers out of the settings."""

    def __init__(self, files: UserFiles) -> None:
        self._files, self._record = files, Record()
        self.changes: list[Return] = []
        self.problems: list[str] = []
        for file in find_files()[0]:
            for profile in served_profiles(file):
                self._record.places.setdefault(profile, Place.of(file))
        for profile, place in self._record.places.items():
            try:
                if files.settings.get("profiles", profile) is not None and place.exists():
                    self._plan(profile, place)
            except SettingsError as error:
                self.problems.append(f"{HOSTS[place.host].title} stays behind the bridge. {error}")

    def _plan(self, profile: str, place: Place) -> None:
        file = place.read()
        for earlier in self.changes:  # One file may have two entries, whose servers must not get the same name.
            if place.is_in(earlier.file):
                file = replace(file, entries=file.entries | earlier.add)
        change = _Returner(self._files, self._record, profile, file).plan()
        if change.is_needed():
            refuse_read_only(file)
            edited_content(file, change.remove, change.add)
        self.changes.append(change)

    def is_needed(self) -> bool:
        return any(change.is_needed() or change.upstreams for change in self.changes)

    def lines(self) -> list[str]:
        return [line for change in self.changes for line in change.lines("behind the bridge")]

    def forget(self, done: list[Return]) -> None:
        """Remove what has gone back, with the upstreams and the secrets that no profile needs any more."""
        files, settings, record = self._files, self._files.settings, self._record
        referred = files.references()
        for change in done:
            keys = ("profiles", change.profile)
            if change.stays:
                served = settings.get(*keys, "upstreams", default=[])
                settings.set((*keys, "upstreams"), [name for name in served if name not in change.upstreams])
                for name in change.upstreams:
                    record.places[change.profile].origins.pop(name, None)
            else:
                settings.delete(keys)
                del record.places[change.profile]
        profiles = [
            one for data in (settings.data, *files.included().values()) for one in table_at(data, "profiles").values()
        ]
        needed = {name for profile in profiles for name in profile.get("upstreams", [])}
        needed |= {name for place in record.places.values() for name, origin in place.origins.items() if origin.is_off}
        for name in {name for change in done for name in change.upstreams} - needed:
            settings.delete(("upstreams", name))
            drop_rules(settings, name)
        for variable in referred - files.references():
            files.variables.pop(variable, None)
            record.spelt.pop(variable, None)
        record.moved = [name for name in record.moved if name in files.variables]
        files.save()
        record.save()
