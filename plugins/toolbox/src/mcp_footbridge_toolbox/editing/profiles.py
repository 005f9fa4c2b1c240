"""Chooses the hosts and the server that a command is about, and says which hosts must be restarted."""

import argparse
import re
from collections.abc import Collection, Iterable
from itertools import pairwise
from pathlib import Path

from mcp_footbridge import SettingsError, did_you_mean
from mcp_footbridge.commands import Setup

from ..hosts import HOSTS, bridge_entries, find_files
from ..terminal import in_words, one_line, say
from .toml_text import TomlText


def add_host_flag(parser: argparse.ArgumentParser) -> None:
    meaning = "only for this host, or for this one of [profiles]; repeat to add"
    parser.add_argument("--host", "--profile", metavar="NAME", action="append", default=[], help=meaning)


def named_profiles(setup: Setup, flags: list[str]) -> list[str]:
    """Return the profiles that the values of `--host` name."""
    names = [name.strip() for flag in flags for name in ([flag] if flag in setup.profiles else flag.split(","))]
    for name in names:
        if name not in setup.profiles:
            offer = did_you_mean(name, setup.profiles, or_list=True) if name not in HOSTS else ""
            raise SettingsError(f"No host {one_line(name)} is set up.{offer or ' Run mcp-footbridge setup first.'}")
    return list(dict.fromkeys(names))


def _host_of(profile: str) -> str:
    """Return the host that a profile is named after, as cursor-shop is for Cursor's entry in the project shop."""
    return max((host for host in HOSTS if f"{profile}-".startswith(f"{host}-")), key=len, default="")


def _title_of(profile: str) -> str:
    """Return the name by which people know a profile's host, or the profile's own if it is named after none."""
    host = _host_of(profile)
    return HOSTS[host].title if host else profile


def all_hosts(setup: Setup) -> list[str]:
    """Return the profiles through which each host gets a server once: the user's own, or else those of its projects."""
    own = [name for name in setup.profiles if re.sub(r"-\d+$", "", name) in HOSTS]
    covered = {"", *map(_host_of, own)}
    return [name for name in setup.profiles if name in own or _host_of(name) not in covered] or list(setup.profiles)


def project_profiles(setup: Setup, hosts: Collection[str]) -> list[str]:
    """Return the profiles of the entries for the project in the working folder, of these hosts or else of all."""
    served: set[str] = set()
    for file in find_files()[0]:
        if file.root and Path.cwd().is_relative_to(file.root.resolve()):
            for entry in bridge_entries(file.entries).values():
                served.update(name for flag, name in pairwise(entry.command) if flag == "--profile")
    chosen = [name for name in setup.profiles if name in served]
    return [name for name in chosen if not hosts or name in hosts or _host_of(name) in hosts]


def profiles_with(setup: Setup, servers: Collection[str]) -> list[str]:
    return [name for name, served in setup.profiles.items() if set(served).intersection(servers)]


def server_names(setup: Setup) -> list[str]:
    """Return the names of the named upstreams, whether they are enabled or not."""
    return [name for name in (*setup.upstreams, *setup.disabled) if name]


def no_such_server(name: str, known: Iterable[str]) -> SettingsError:
    offer = did_you_mean(name, known, or_list=True) or " Run mcp-footbridge setup or add first."
    return SettingsError(f"There is no server {one_line(name)}.{offer}")


def set_served(settings: TomlText, setup: Setup, profile: str, server: str, *, served: bool) -> None:
    """Put a server into a profile's list, or take it out."""
    keys = ("profiles", profile, "upstreams")
    names = settings.get(*keys, default=setup.profiles[profile])
    if (server in names) != served:
        settings.set(keys, [*names, server] if served else [name for name in names if name != server])


def say_restart(profiles: Collection[str]) -> None:
    if profiles:
        say(f"Restart {in_words(map(_title_of, profiles))} for this to take effect.")
    else:
        say("None of your hosts is affected, so there is nothing to restart.")
