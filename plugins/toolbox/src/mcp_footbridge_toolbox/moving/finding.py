"""Finds the hosts' files that `setup` looks at, the entries that it must not run, and the names in use."""

import contextlib
import os
import re
from pathlib import Path

from mcp_footbridge import SettingsError

from ..editing.record import Place
from ..hosts import HOSTS, HostFile, read_file
from ..hosts.files import READABLE_HOSTS, user_paths
from ..hosts.rules.reading import Reader
from .entries import EntryRules

_KEYS_THAT_NAME_VARIABLES = "env_vars|env_keys|env_http_headers|bearer_token_env_var"


def files_without_servers(found: list[HostFile]) -> list[HostFile]:
    """Return the usual file of each host that is in use, but has no server for the user."""
    empty = []
    for name, host in READABLE_HOSTS.items():
        if not any(file.host == name and not file.root for file in found):
            for path in filter(os.path.isfile, user_paths(host)[:1]):
                with contextlib.suppress(SettingsError):  # `find_files` has reported it.
                    empty.append(read_file(path, name, may_be_empty=True))
    return empty


def untrusted_entries(file: HostFile, *, trusts_working_folder: bool) -> list[str]:
    """Return the entries that may have come with a project, and that the user is not known to have let the host run.

    Behind the bridge, a command such as `check` would start them, and the host could not ask about each.
    """
    host = HOSTS[file.host]
    if not file.root or Place.of(file).project or (trusts_working_folder and file.root.samefile(Path.cwd())):
        return []
    trusted = (host.trusted_projects or host.projects)(None, Reader())
    if os.path.realpath(file.root) not in map(os.path.realpath, trusted):
        return list(file.entries)
    asked = file.entries if host.approves_servers else ()
    servers = [EntryRules.read(file, name).server for name in asked]
    return [server.name for server in servers if server.name not in server.approved_entries]


def referred_names(files: list[HostFile]) -> set[str]:
    """Return the variables of their environment that the hosts' entries may refer to."""
    text = repr([file.entries for file in files])
    named = re.findall(rf"'(?:{_KEYS_THAT_NAME_VARIABLES})': (\[.*?\]|\{{.*?\}}|'\w+')", text)
    return {*re.findall(r"(?:\$\{?|env:)(\w+)", text), *re.findall(r"\w+", " ".join(named))}


def are_read_together(one: HostFile, other: HostFile) -> bool:
    """Tell whether a host may load both tables at once, so that an entry of one hides its namesake in the other."""
    pairs = ((one, other), (other, one))
    has_one_host = one.host == other.host or any(b.path.name in HOSTS[a.host].borrowed_files for a, b in pairs)
    return has_one_host and any(not a.root or (b.root and b.root.is_relative_to(a.root)) for a, b in pairs)
