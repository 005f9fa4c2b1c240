"""`mcp-footbridge setup` puts the servers of all the user's hosts behind the bridge."""

import os

from mcp_footbridge import SettingsError, default_settings_path, default_variables_path

from ..editing.checking import check_servers
from ..editing.files import UserFiles, editing, references_in
from ..entry import bridge_command, in_uv_cache
from ..hosts import HOSTS, CannotImport, bridge_entries
from ..importing.private_files import git_picks_up
from ..importing.variables import env_file_values, filled_in
from ..terminal import PlainParser, note, say
from .changes import Change, add_yes_flag, hosts_of, is_agreed, planned_again, save_all, short, show
from .planning import SetupPlan


def _keep_secrets_out_of_git() -> None:
    """Some users keep their configuration folder in git."""
    variables = default_variables_path()
    if git_picks_up(variables):
        try:
            with variables.with_name(".gitignore").open("a", encoding="utf-8") as file:
                file.write(f"\n/{variables.name}*\n")
        except OSError as error:
            raise SettingsError(f"{error.filename} cannot be written: {error.strerror}.") from None
    if git_picks_up(variables):
        raise SettingsError(f"Nothing was changed, as git would pick up {variables}. Have git ignore that file.")


def _use_hosts_variables(change: Change) -> None:
    """Give this process what the host will fill in for the bridge, as far as that is known here."""
    for bridge in bridge_entries(change.add).values():
        try:
            values = env_file_values(change.file, bridge.env_file) if bridge.env_file else {}
        except CannotImport:
            values = {}
        values |= {name: value for name, text in bridge.env.items() if (value := filled_in(change.file, text))}
        os.environ.update({name: value for name, value in values.items() if name not in os.environ})


def _check(plan: SetupPlan, done: list[Change]) -> None:
    for change in done:
        _use_hosts_variables(change)
    names = []
    for name, table in plan.files.settings.get("upstreams", default={}).items():
        unknown = sorted(references_in(table) - {*os.environ, *plan.files.variables})
        if unknown and table.get("enabled", True):
            say(f"{name} is not checked, as this shell lacks {', '.join(unknown)}. Its host must supply that.")
        else:
            names.append(name)
    if "failed" in check_servers(names).values():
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
        _check(plan, done)
        print()
        say(f"Restart {hosts_of(done)}. You may be asked again about the tools that you had approved.")
        say("See your servers with mcp-footbridge status. To undo all this, run mcp-footbridge leave.")
    if in_uv_cache(bridge_command()[0]):
        note("The hosts start a program in uv's cache, which may be cleared. Install the bridge with uv tool install.")
    return 0 if is_complete and not plan.problems else 1
