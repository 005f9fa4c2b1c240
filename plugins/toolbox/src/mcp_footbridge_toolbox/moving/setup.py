"""`mcp-footbridge setup` puts the servers of all the user's hosts behind the bridge."""

import contextlib
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from mcp_footbridge import default_settings_path, default_variables_path

from ..editing.checking import Outcome, check_servers
from ..editing.files import UserFiles, editing, keep_out_of_git, references_in
from ..entry import bridge_command, in_uv_cache
from ..hosts import HOSTS, CannotImport, bridge_entries
from ..importing.private_files import git_picks_up
from ..importing.variables import env_file_values, filled_in
from ..terminal import PlainParser, note, say
from .changes import Change, add_yes_flag, hosts_of, is_agreed, planned_again, save_all, short, show
from .entries import served_profiles
from .merging import Profile
from .planning import SetupPlan


def _retire(path: Path) -> None:
    """Make a file of an earlier import private, and say that it is no longer needed."""
    try:
        path.chmod(0o600)
    except OSError as error:
        note(f"{short(path)} may hold secrets, and cannot be made private: {error.strerror}.")
        return
    readers = "git may have it" if git_picks_up(path) else "only you can read it"
    say(f"{short(path)} is left from an import. It may hold secrets, and {readers}. Delete it if nothing else uses it.")


def _hosts_variables(change: Change) -> dict[str, str]:
    """Return what the host will fill in for the bridge, as far as that is known here."""
    values: dict[str, str] = {}
    for bridge in bridge_entries(change.add).values():
        with contextlib.suppress(CannotImport):
            values |= env_file_values(change.file, bridge.env_file) if bridge.env_file else {}
        values |= {name: value for name, text in bridge.env.items() if (value := filled_in(change.file, text))}
    return values


def _check_with(variables: dict[str, str], names: list[str], folders: dict[str, Path]) -> dict[str, Outcome]:
    """Check servers, each in its folder, with one host's variables, which another host's server must not get."""
    before, outcomes = dict(os.environ), dict[str, Outcome]()
    os.environ.update(variables)
    try:
        for folder in dict.fromkeys(map(folders.get, names)):
            with contextlib.chdir(folder) if folder else contextlib.nullcontext():
                outcomes |= check_servers([name for name in names if folders.get(name) == folder])
        return outcomes
    finally:
        os.environ.clear()
        os.environ.update(before)


def _project_folders(files: UserFiles, plan: SetupPlan) -> dict[str, Path]:
    """Return the folder in which its host starts each local server that only projects have."""
    roots: dict[str, list[Path | None]] = {}
    for change in plan.changes:
        for profile in served_profiles(replace(change.file, entries=change.file.entries | change.add)):
            for name in Profile(files, profile).upstreams:
                roots.setdefault(name, []).append(change.file.root)
    local = [name for name in roots if files.settings.get("upstreams", name, "command") and all(roots[name])]
    return {name: root for name in local for root in roots[name] if root and os.path.isdir(root)}


def _check(files: UserFiles, plan: SetupPlan, done: list[Change]) -> None:
    tables, folders = files.settings.get("upstreams", default={}), _project_folders(files, plan)
    needs = {name: references_in(table) - files.variables.keys() for name, table in tables.items()}
    needs = {name: needed for name, needed in needs.items() if tables[name].get("enabled", True)}
    outcomes = _check_with({}, [name for name, needed in needs.items() if not needed], folders)
    unchecked = []
    for change in done:
        variables, names = _hosts_variables(change), []
        for profile in served_profiles(replace(change.file, entries=change.add)):
            names += [name for name in Profile(files, profile).upstreams if needs.get(name) and name not in outcomes]
        unchecked += names
        ready = [name for name in names if needs[name] <= {*variables, *os.environ}]
        outcomes |= _check_with(variables, ready, folders)
    for name in dict.fromkeys(unchecked):
        if name not in outcomes:
            lacking = ", ".join(sorted(needs[name] - os.environ.keys()))
            say(f"{name} is not checked, as this shell lacks {lacking}. Its host must supply that.")
    if "failed" in outcomes.values():
        say("After you have mended a server, try it with: mcp-footbridge check")


def main(arguments: list[str]) -> int:
    description = "Put the servers of all your hosts behind the bridge. It shows what it would do, and asks."
    parser = PlainParser("setup", description, example="setup")
    add_yes_flag(parser)
    meaning = "also move the servers of the project in the working folder that no host is known to trust"
    parser.add_argument("--trust", action="store_true", help=meaning)
    options = parser.parse_args(arguments)
    make_plan = partial(SetupPlan, trusts_working_folder=options.trust)
    plan = make_plan(UserFiles())
    show(plan)
    if not plan.is_needed():
        hosts = ", ".join(host.title for host in HOSTS.values() if host.tables)
        say("Nothing was changed." if plan.changes or plan.problems else f"No server was found in: {hosts}.")
        return 1 if plan.problems else 0
    print()
    say(f"The servers move to {short(default_settings_path())}, and their secrets to {default_variables_path().name}.")
    say("Switches inside a host's app and an organisation's rules cannot all be read. Repeat any with disable.")
    if not is_agreed("setup", yes=options.yes):
        return 1
    with editing() as files:
        plan = planned_again(plan, make_plan, files)
        files.check()
        keep_out_of_git()
        plan.record.save()
        files.save(private=True)
        done, is_complete = save_all(change for change in plan.changes if change.is_needed())
    if done:
        for path in dict.fromkeys(path for change in done for path in change.leftovers):
            _retire(path)
        _check(files, plan, done)
        print()
        say(f"Restart {hosts_of(done)}. You may be asked again about the tools that you had approved.")
        say("See your servers with mcp-footbridge status. To undo all this, run mcp-footbridge leave.")
    if in_uv_cache(bridge_command()[0]):
        note("The hosts start a program in uv's cache, which may be cleared. Install the bridge with uv tool install.")
    return 0 if is_complete and not plan.problems else 1
