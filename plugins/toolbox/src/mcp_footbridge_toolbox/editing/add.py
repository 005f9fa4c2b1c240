"""`mcp-footbridge add` gives the hosts a further server, and checks it."""

import argparse
from functools import cache

from mcp_footbridge import Json, SettingsError, Variables
from mcp_footbridge.commands import Setup

from ..hosts import HostFile
from ..terminal import note, say
from .add_arguments import read_arguments
from .checking import check_servers
from .files import UserFiles, editing, load_settings, references_in
from .new_servers import NewServer, named_entries, new_servers
from .placeholders import Answerer, Question
from .profiles import all_hosts, named_profiles, project_profiles, say_restart, server_names, set_served
from .prompts import ask, has_person
from .rules import let_server_through, restrict


def _chosen_profiles(setup: Setup, options: argparse.Namespace) -> list[str]:
    if options.scope == "user":
        return named_profiles(setup, options.host) or all_hosts(setup)
    profiles = project_profiles(setup, options.host)
    if not profiles:
        raise SettingsError(
            "No host has an entry of the bridge for this folder. Leave out --scope to add the server for all projects. "
            "Or add it with the host's own command, and run mcp-footbridge setup here."
        )
    return profiles


def _add(
    files: UserFiles, options: argparse.Namespace, file: HostFile, entries: dict[str, Json], answer: Answerer
) -> tuple[list[NewServer], list[str]]:
    """Make the change in `files`. Return the servers, and the profiles that have got them."""
    setup = load_settings()
    for name in server_names(setup):
        if name.lower() in map(str.lower, entries):
            raise SettingsError(
                f"There is already a server {name}. Write another name after add, or first run: "
                f"mcp-footbridge remove {name}. To give that server to a further host, use enable with --host."
            )
    profiles = _chosen_profiles(setup, options)
    added = new_servers(files, file, entries, answer)
    for one in added:
        files.settings.set(("upstreams", one.name), one.table)
        for profile in profiles:
            set_served(files.settings, setup, profile, one.name, served=True)
        restrict(files.settings, setup, one.server)
        for bound in (None, *profiles):  # The top level's list also binds the commands.
            let_server_through(files.settings, bound, one.name)
    return added, profiles


def _report(added: NewServer, profiles: list[str], stored: dict[str, str]) -> bool:
    """Say what has been added. Return whether it has a value for each of its variables."""
    say(f"Added {added.name}{' for ' if profiles else ''}{', '.join(profiles)}.")
    for line in added.server.notes:
        say(line)
    if not added.server.enabled:
        say(f"Its entry turns it off. To use it, run: mcp-footbridge enable {added.name}")
    is_complete = True
    for name in sorted(references_in(added.table)):
        command = f"mcp-footbridge secret set {name}"
        if name in stored:
            say(f"It gets {name} from the file of variables. To change that value, run: {command}")
        elif Variables().is_real(name):
            say(f"It needs {name}, which is set in this shell. A host may not have it, so also run: {command}")
        else:
            say(f"It cannot start until {name} has a value. Run: {command}")
            is_complete = False
    return is_complete


def main(arguments: list[str]) -> int:
    options, file = read_arguments(arguments)
    entries = named_entries(file, options.name)

    @cache
    def answer(question: Question) -> str:
        return ask(question.text, hidden=question.hidden) if has_person() else ""

    _add(UserFiles(), options, file, entries, answer)  # This asks the questions, which must not happen under the lock.
    with editing() as files:
        added, profiles = _add(files, options, file, entries, answer)
        files.save(private=True)
    complete = [one.name for one in added if _report(one, profiles, files.variables)]
    failed = [name for name, outcome in check_servers(complete).items() if outcome == "failed"]
    for name in failed:
        note(f"{name} is added, but does not work. Correct the cause, or run: mcp-footbridge remove {name}")
    if profiles:
        say_restart(profiles)
    else:
        say("No host uses these settings yet. To give your hosts this server, run: mcp-footbridge setup")
    return 1 if failed or len(complete) < len(added) else 0
