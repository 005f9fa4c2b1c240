"""`mcp-footbridge setup` puts the servers of all the user's hosts behind the bridge."""

import contextlib
import os
from dataclasses import replace

from mcp_footbridge import SettingsError, default_settings_path, default_variables_path

from ..editing.checking import Outcome, check_servers
from ..editing.files import UserFiles, editing, references_in
from ..entry import bridge_command, in_uv_cache
from ..hosts import HOSTS, CannotImport, bridge_entries
from ..importing.private_files import git_picks_up
from ..importing.variables import env_file_values, filled_in
from ..terminal import PlainParser, note, say
from .changes import Change, add_yes_flag, hosts_of, is_agreed, planned_again, save_all, short, show
from .entries import served_profiles
from .merging import Profile
from .planning import SetupPlan


def _keep_secrets_out_of_git() -> None:
    """Some users keep their configuration folder in git, and the settings may hold a secret that was not recognised."""
    variables = default_variables_path()
    if git_picks_up(variables):
        try:
            with variables.with_name(".gitignore").open("a", encoding="utf-8") as file:
                file.write("\n*\n")
        except OSError as error:
            raise SettingsError(f"{error.filename} cannot be written: {error.strerror}.") from None
    if git_picks_up(variables):
        raise SettingsError(f"Nothing was changed, as git would pick up {variables}. Have git ignore that file.")


def _hosts_variables(change: Change) -> dict[str, str]:
    """Return what the host will fill in for the bridge, as far as that is known here."""
    values: dict[str, str] = {}
    for bridge in bridge_entries(change.add).values():
        with contextlib.suppress(CannotImport):
            values |= env_file_values(change.file, bridge.env_file) if bridge.env_file else {}
        values |= {name: value for name, text in bridge.env.items() if (value := filled_in(change.file, text))}
    return values


def _check_with(variables: dict[str, str], names: list[str]) -> dict[str, Outcome]:
    """Check servers with one host's variables, which another host's server must not get."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        return check_servers(names)
    finally:
        os.environ.clear()
        os.environ.update(before)


def _check(files: UserFiles, done: list[Change]) -> None:
    tables = files.settings.get("upstreams", default={})
    needs = {name: references_in(table) - files.variables.keys() for name, table in tables.items()}
    needs = {name: needed for name, needed in needs.items() if tables[name].get("enabled", True)}
    outcomes = check_servers(name for name, needed in needs.items() if not needed)
    unchecked = []
    for change in done:
        variables, names = _hosts_variables(change), []
        for profile in served_profiles(replace(change.file, entries=change.add)):
            names += [name for name in Profile(files, profile).upstreams if needs.get(name) and name not in outcomes]
        unchecked += names
        outcomes |= _check_with(variables, [name for name in names if needs[name] <= {*variables, *os.environ}])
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
    options = parser.parse_args(arguments)
    plan = SetupPlan(UserFiles())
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
        plan = planned_again(plan, SetupPlan, files)
        files.check()
        _keep_secrets_out_of_git()
        plan.record.save()
        files.save()
        done, is_complete = save_all(change for change in plan.changes if change.is_needed())
    if done:
        _check(files, done)
        print()
        say(f"Restart {hosts_of(done)}. You may be asked again about the tools that you had approved.")
        say("See your servers with mcp-footbridge status. To undo all this, run mcp-footbridge leave.")
    if in_uv_cache(bridge_command()[0]):
        note("The hosts start a program in uv's cache, which may be cleared. Install the bridge with uv tool install.")
    return 0 if is_complete and not plan.problems else 1
