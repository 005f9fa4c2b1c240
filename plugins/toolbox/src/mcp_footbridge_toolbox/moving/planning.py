"""Works out all that `setup` changes, in the settings and in each host's file, before anything is written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mcp_footbridge import SettingsError, default_settings_path, find_program, join_name, matches
from mcp_footbridge.commands import Setup

from ..editing.files import UserFiles
from ..editing.record import Origin, Place, Record, with_gaps
from ..editing.tables import address_of
from ..hosts import HOSTS, CannotImport, HostFile, Server, bridge_entries, edited_content, find_files
from ..importing.private_files import backups_of, git_picks_up
from ..importing.upstreams import Plan, entry_name, inherited_globs, plan_import, unused_name
from .arrivals import Arrival, arrivals_of, earlier_import
from .changes import Change, refuse_read_only, title_of
from .entries import GENERAL_CALLERS, EntryRules, globs_within, served_profiles, updated_entry
from .finding import are_read_together, files_without_servers, referred_names, untrusted_entries
from .merging import Merger, Profile, renamed_rules

_FOR_A_TEAM = (
    "git picks up this file, and the bridge's entry would put your own paths into it. "
    "For a team, see mcp-footbridge host --portable"
)
_UNTRUSTED = (
    "the host is not known to have your approval for that. "
    "If you trust this file, run mcp-footbridge setup --trust in its project"
)


@dataclass
class _Entry:
    """An entry that serves a profile, and what it gains."""

    name: str
    profile: str
    rules: EntryRules
    env_file: str = ""
    withholds_variables: bool = False
    """Whether the user's settings keep the host's variables from its local servers, which a new one must not undo."""
    env: dict[str, str] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    servers: list[Server] = field(default_factory=list)
    moved: set[str] = field(default_factory=set)


@dataclass
class _Work:
    """One table of servers that is being planned."""

    change: Change
    plan: Plan
    untrusted: list[str]
    entries: list[_Entry] = field(default_factory=list)


class SetupPlan:
    """Changes `files` and its `record` in memory, and lists the `changes` to the hosts' files."""

    def __init__(self, files: UserFiles, *, trusts_working_folder: bool = False) -> None:
        self.files, self.record = files, Record()
        self._trusts_working_folder = trusts_working_folder
        found, self.problems = find_files()
        self.changes: list[Change] = []
        self._merger = Merger(files, self.record, referred_names(found))
        is_first = not files.settings.get("profiles")
        added_before = list(files.settings.get("upstreams", default={})) if is_first else []
        works = self._works = list(self._start([*found, *files_without_servers(found)]))
        # An import's names come first, as the host may have rules for them. A disabled server joins an enabled one.
        for work in works:
            self._take_over_imports(work)
        for entry in (entry for work in works for entry in work.entries):
            entry.withholds_variables = Profile(files, entry.profile).withholds_variables()
        waiting = [(work, one) for work in works for one in arrivals_of(work.change.file, work.plan)]
        for work, arrival in sorted(waiting, key=lambda pair: not pair[1].server.enabled):
            try:
                self._move(work, arrival)
            except CannotImport as reason:
                work.change.stays[arrival.server.name] = str(reason)
        is_in_use = any(work.entries for work in works)
        for work in works:
            self._share(work, added_before, is_in_use=is_in_use)
            self._write_entries(work)
        self.changes = [change for change in self.changes if change.file.entries or change.add or change.notes]
        if is_first and self.is_needed() and "history" in Setup.installed() and files.settings.get("history") is None:
            files.settings.set(("history",), {}, comments=["This keeps the logs and the state that status shows."])

    def is_needed(self) -> bool:
        return any(change.is_needed() for change in self.changes)

    def lines(self) -> list[str]:
        return [line for change in self.changes for line in change.lines("as it is")]

    def _start(self, found: list[HostFile]) -> Iterator[_Work]:
        for file in found:
            change, served = Change(file), served_profiles(file)
            self.changes.append(change)
            others = [name for name in file.entries if name not in served.values()]
            if others and file.root and not Place.of(file).project and git_picks_up(file.path):
                change.stays = dict.fromkeys(others, _FOR_A_TEAM)
                continue
            try:
                if others:
                    refuse_read_only(file)
                    edited_content(file, others, {})
                untrusted = untrusted_entries(file, trusts_working_folder=self._trusts_working_folder)
                work = _Work(change, plan_import(file), untrusted)
                for profile, name in served.items():
                    place = self.record.places.get(profile)
                    if file.root and place and not place.is_in(file) and place.exists():
                        continue  # The entry is a copy, and this project's servers must not reach the original.
                    if self.files.settings.get("profiles", profile) is None:
                        raise SettingsError(
                            f"The entry {name} of {file.path} serves the profile {profile}, which "
                            f"{default_settings_path()} lacks. Restore that file, or remove the entry in the host."
                        )
                    self.record.places.setdefault(profile, Place.of(file))
                    work.entries.append(self._entry(file, name, profile))
            except SettingsError as error:
                self.changes.pop()
                self.problems.append(f"{title_of(file)} is left out. {error}")
                continue
            bridges = bridge_entries(file.entries)
            change.stays = {name: reason for name, reason in work.plan.left.items() if name not in bridges}
            yield work

    def _entry(self, file: HostFile, name: str, profile: str) -> _Entry:
        old = bridge_entries(file.entries).get(name)
        return _Entry(name, profile, EntryRules.read(file, name), old.env_file if old else "")

    def _profile_for(self, work: _Work, imported_from: str = "") -> str:
        """Return the profile that an interrupted run has made for a new entry, or else an unused name."""
        file, in_use = work.change.file, [entry.profile for entry in work.entries]
        for profile, place in self.record.places.items():
            if (
                place.is_in(file)
                and profile not in in_use
                and (place.imported_from == imported_from or not imported_from)
            ):
                return profile
        project = (
            "-" + (re.sub(r"[^\w-]+", "-", file.root.name, flags=re.ASCII).strip("-") or "project") if file.root else ""
        )
        return unused_name(file.host + project, [*self.record.places, *self.files.settings.get("profiles", default={})])

    def _take_over_imports(self, work: _Work) -> None:
        file = work.change.file
        for name, bridge in bridge_entries(file.entries).items():
            if name not in served_profiles(file).values():
                try:
                    self._take_over(work, bridge)
                except CannotImport as reason:
                    work.change.stays[name] = str(reason)

    def _take_over(self, work: _Work, bridge: Server) -> None:
        """Make an import's entry serve a profile. It keeps its name and its keys, so the host's rules go on holding."""
        file = work.change.file
        if bridge.name in work.untrusted:
            raise CannotImport(_UNTRUSTED)
        earlier = earlier_import(file, bridge)
        entry = self._entry(file, bridge.name, self._profile_for(work, str(earlier.path)))
        names: dict[str, str] = {}
        for arrival in earlier.arrivals:
            taken = [*names.values(), *(other.name for other in earlier.arrivals if other is not arrival)]
            names[arrival.name] = self._merger.choose_name(arrival, file.host, taken, keeps_name=True)
        renamed = [old for old, new in names.items() if old != new]
        reason = entry.rules.untranslatable(renamed)
        if renamed and (reason or entry.rules.server.allow is not None):
            reason = reason or "the host allows its tools by name"
            raise CannotImport(f"another server is named {renamed[0]} too, and {reason}")
        profile = Profile(self.files, entry.profile)
        profile.take_over(renamed_rules(earlier.shared, names))
        self.record.places[entry.profile] = replace(Place.of(file), imported_from=str(earlier.path))
        work.entries.append(entry)
        for arrival in earlier.arrivals:
            self._join(work, entry, arrival, names[arrival.name])
            entry.moved |= {*arrival.secrets, *arrival.spelt}
        for old in renamed:
            self._repeat_rules(entry, old, names[old])
        work.change.notes.append(f"The entry {bridge.name} is taken over, and will not read {earlier.path} again.")
        work.change.leftovers += [earlier.path, *backups_of(file)]

    def _repeat_rules(self, entry: _Entry, old: str, new: str) -> None:
        """Copy the host's rules for single tools of the entry, which it cannot apply to a new name or in a search."""
        profile, rules = Profile(self.files, entry.profile), entry.rules
        for table, key, globs in (("allowlist", "deny", rules.server.deny), ("guard", "confirm", rules.server.confirm)):
            profile.extend(table, key, [join_name(new, glob) for glob in globs_within(rules.own(globs), old)])

    def _new_entry(self, work: _Work) -> _Entry:
        """Return an entry for a table that has none, under a name that neither hides another nor is hidden."""
        file = work.change.file
        name = entry_name(file, work.plan)
        if name not in file.entries:  # Otherwise the host allows only certain names, and this is one.
            near = [change.file for change in self.changes if are_read_together(change.file, file)]
            planned = [entry.name for other in self._works if other.change.file in near for entry in other.entries]
            name = unused_name(name, [*planned, *(taken for other in near for taken in other.entries)])
        entry = self._entry(replace(file, entries={}), name, self._profile_for(work))
        if name in work.change.stays or not entry.rules.server.enabled:
            raise CannotImport(f"the host would not start the bridge under the name {name}")
        return entry

    def _open(self, work: _Work, entry: _Entry) -> None:
        """Give a new entry its profile. The tools of `signatures` would lead round a rule for the general ones."""
        rules = entry.rules.server
        is_limited = any(matches(caller, [*rules.deny, *rules.confirm]) for caller in GENERAL_CALLERS)
        Profile(self.files, entry.profile).start(signatures=not is_limited)
        self.record.places.setdefault(entry.profile, Place.of(work.change.file))
        work.entries.append(entry)

    def _entry_for(self, work: _Work, arrival: Arrival) -> _Entry:
        """Return the entry that can take another server."""
        file = work.change.file
        if arrival.server.name in work.untrusted:
            raise CannotImport(_UNTRUSTED)
        if not work.entries:
            if not arrival.server.enabled:
                raise CannotImport("it is disabled, and the host has no other server for the bridge")
            return self._new_entry(work)
        entry = work.entries[0]
        if entry.name in bridge_entries(file.entries):
            reason = entry.rules.untranslatable(Profile(self.files, entry.profile).upstreams)
            if reason or not entry.rules.server.enabled or entry.rules.server.allow is not None:
                raise CannotImport(reason or f"the host turns off or filters the entry {entry.name}")
        if arrival.server.env_file and entry.env_file not in ("", arrival.server.env_file):
            raise CannotImport("the bridge's entry has a different envFile, and can have only one")
        return entry

    def _move(self, work: _Work, arrival: Arrival) -> None:
        file, server, entry = work.change.file, arrival.server, self._entry_for(work, arrival)
        origins = self.record.places.get(entry.profile, Place.of(file)).origins
        taken = [name for name, origin in origins.items() if origin.name != server.name]
        name = self._merger.choose_name(arrival, file.host, taken)
        if entry not in work.entries:
            self._open(work, entry)
        profile, place = Profile(self.files, entry.profile), self.record.places[entry.profile]
        secrets = self._join(work, entry, arrival, name)
        place.origins[name].entry = with_gaps(file.entries[server.name], secrets, arrival.passed)
        work.change.needs_backup |= place.origins[name].entry is None
        work.change.remove.append(server.name)
        profile.restrict(name, server)
        if not entry.withholds_variables:
            profile.extend("secrets_env", "inherit", inherited_globs(file, work.plan))
        elif server.command and inherited_globs(file, work.plan):
            work.change.remark(server.name, ["Like the entry's other servers, it gets only the variables it names."])
        for other in profile.upstreams:
            self._repeat_rules(entry, other, other)

    def _join(self, work: _Work, entry: _Entry, arrival: Arrival, name: str) -> dict[str, str]:
        """Make a server an upstream of the entry's profile, and return its secrets by their variables."""
        server, (secrets, spelt) = arrival.server, self._merger.add(arrival, name)
        is_off = self._merger.is_enabled(name) and not server.enabled
        Profile(self.files, entry.profile).serve(name, served=not is_off)
        self.record.places[entry.profile].origins[name] = Origin(
            server.name,
            address=address_of(self.files.settings.get("upstreams", name)),
            transport=server.transport,
            own_keys=server.own_keys,
            env_file=server.env_file,
            timeout=server.timeout,
            start_timeout=server.start_timeout,
            asks_before_writes=server.asks_before_writes,
            is_off=is_off,
        )
        entry.env |= spelt
        entry.passed += [variable for variable in arrival.passed if variable in work.plan.variables.passed]
        entry.env_file = entry.env_file or server.env_file
        entry.servers.append(server)
        remarks = [*([f"as {name}"] if name != server.name else []), *([] if server.enabled else ["disabled"])]
        work.change.moves.append(server.name + (f" ({', '.join(remarks)})" if remarks else ""))
        work.change.remark(server.name, server.notes)
        return {variable: value for variable, value in secrets.items() if value in arrival.secrets.values()}

    def _share(self, work: _Work, added_before: list[str], *, is_in_use: bool) -> None:
        """Give a host without servers an entry, which `add` can reach, and each host the servers added before."""
        change, file = work.change, work.change.file
        place = self.record.places.get(self._profile_for(work))
        was_interrupted = place and not place.origins and Profile(self.files, self._profile_for(work)).upstreams
        if file.root or not (added_before or was_interrupted or (is_in_use and not file.entries)):
            return
        if not work.entries:
            try:
                refuse_read_only(file)
                self._open(work, self._new_entry(work))
            except (CannotImport, SettingsError) as reason:
                change.notes.append(f"It does not get the servers that you add: {str(reason).rstrip('.')}.")
                return
            if not place and HOSTS[file.host].inherits != "listed":
                Profile(self.files, work.entries[0].profile).extend("secrets_env", "inherit", ["*"])
            change.notes.append("It gets an entry for the servers that you add.")
        profile = Profile(self.files, work.entries[0].profile)
        for name in added_before or profile.upstreams:
            if name not in self.record.places[work.entries[0].profile].origins:
                profile.serve(name)
                profile.restrict(name, Server(name))
                change.moves.append(f"{name} (added)")

    def _write_entries(self, work: _Work) -> None:
        change, file = work.change, work.change.file
        for entry in work.entries:
            old = bridge_entries(file.entries).get(entry.name)
            if old and not entry.servers and find_program(old.command[0]):
                continue
            change.add[entry.name] = updated_entry(
                file,
                entry.name,
                entry.profile,
                env=entry.env,
                passed=entry.passed,
                env_file=entry.env_file,
                servers=entry.servers,
                moved=entry.moved,
            )
        if work.entries and not change.moves:
            served = [name for entry in work.entries for name in Profile(self.files, entry.profile).upstreams]
            if served or not change.notes:
                change.notes.append(f"Behind the bridge already: {', '.join(served) or 'nothing'}.")
            if change.add.keys() & file.entries.keys() and change.is_needed():
                change.notes.append("The entry's program is gone, so it gets this one.")
