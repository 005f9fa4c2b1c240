"""The command line of `mcp-footbridge import`, and what it tells the user."""

import argparse
import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from mcp_footbridge import REFERENCE, Json, SettingsError
from mcp_footbridge.commands import print_table, printable

from ..entry import bridge_command, in_uv_cache
from ..hosts import HOSTS, HostFile, bridge_entries, bridge_entry, edited_content, find_files, read_file
from ..hosts.files import add_flags, projects_with_servers
from ..terminal import STDERR, PlainParser, counted, note
from .private_files import print_settings, write_host_file, write_settings
from .settings_text import settings_text
from .upstreams import Plan, entry_name, inherited_globs, plan_import
from .variables import SWITCHES

_ADDING_ADVICE = (
    "To add servers to the bridge that the host already starts, run import with neither --replace nor --output, "
    "merge what it prints into that bridge's settings, and delete those servers from the host's file. "
    "For a second bridge, name a new file with --output."
)


def _parse(arguments: list[str]) -> argparse.Namespace:
    description = (
        "Turn the servers of a host's file into settings for the bridge.\n"
        "Secrets are referred to, never printed. No server is started."
    )
    parser = PlainParser("import", description, example="import ~/.cursor/mcp.json --replace")
    parser.add_argument("file", nargs="?", metavar="FILE", help="a host's file; without it, those found are listed")
    parser.add_argument("--output", metavar="FILE", help="a new file for the settings, instead of stdout")
    parser.add_argument("--replace", action="store_true", help="back FILE up, and put one entry in the servers' place")
    add_flags(parser)
    options = parser.parse_args(arguments)
    if options.file is None and any(vars(options).values()):
        parser.error("Name the host's file")
    return options


def _list_files() -> None:
    files, problems = find_files()
    for problem in problems:
        note(problem)
    rows = []
    for file in files:
        place = f"{file.path} --project {file.root}" if file.servers_path[0] == "projects" else str(file.path)
        count = len(file.entries) - len(bridge_entries(file.entries))
        if count:
            rows.append((HOSTS[file.host].title, count, place))
        else:
            note(f"The servers of {place} are behind the bridge already.")
    if rows:
        print_table(("host", "servers", "file"), rows)
    note(f"{'Choose a file' if rows else 'No file with servers to import was found'}. Run mcp-footbridge import FILE.")


def _what_stays(file: HostFile, plan: Plan) -> Iterator[str]:
    for name, reason in plan.left.items():
        yield f"{name} is not imported, and stays in the host's file: {reason}."
    if file.servers_path[0] != "projects":
        for folder in projects_with_servers(file.data):
            yield f"The servers of one project stay as they are. Import them with --project {folder}"


def _literal_names(table: Json) -> list[str]:
    """Return the names of an upstream's variables and headers whose values stand in the settings as they are."""
    values = table["secrets_env"].get("env", {}) | table["secrets_env"].get("headers", {})
    return [name for name, value in values.items() if value.lower() not in SWITCHES and not REFERENCE.search(value)]


def _advice(file: HostFile, plan: Plan, *, replaced: bool) -> Iterator[str]:
    title, variables = HOSTS[file.host].title, plan.variables
    for upstream in plan.upstreams:
        yield from (f"{upstream.name}: {text}" for text in upstream.server.notes)
    if variables.passed:
        yield f"Set {', '.join(variables.passed)} where {title} starts. A server that lacks its variable is left out."
    if not replaced and (variables.values or variables.env_file):
        names = [*variables.values, *(["the variables of the envFile"] if variables.env_file else [])]
        yield f"The bridge needs {', '.join(names)}. With --replace, its entry gets them from the old entries."
    literal = [f"{name} of {one.name}" for one in plan.upstreams for name in _literal_names(one.table)]
    if literal:
        yield (
            f"These were not taken for secrets, and are written out in the settings: {', '.join(literal)}. "
            "If one is a secret, write ${NAME} in its place, and set NAME in the bridge's entry."
        )
    inherited = inherited_globs(file, plan)
    withheld = [name for name in variables.passed if name not in inherited]
    if inherited and withheld and len(plan.upstreams) > 1:
        yield f"Only the servers that refer to {', '.join(withheld)} get that. To share one, add it to inherit."
    remote = [one for one in plan.upstreams if one.server.url and one.server.enabled]
    signing_in = [one.name for one in remote if "authorization" not in map(str.lower, one.server.headers)]
    if signing_in:
        yield f"Sign-ins are not carried over. If {' or '.join(signing_in)} needs one, use mcp-footbridge login."
    if file.host_is_guessed:
        yield (
            "The file's name does not show its host, so no other file's rules were read. "
            f"If it is {title}'s, add --host {file.host}."
        )
    else:
        yield f"Of {title}'s restrictions, these cannot be read: {HOSTS[file.host].unread}. Repeat any in [allowlist]."
    yield "Tools get new names, so the host asks again about those that you had approved."


def _write_settings(file: HostFile, path: Path, text: str) -> bool:
    """Create the settings file. Return False if it is there already with the same text, as after an earlier run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return write_settings(file, path, text.encode())
    except FileExistsError:
        advice = _ADDING_ADVICE if bridge_entries(file.entries) else "Name a new file with --output."
        raise SettingsError(f"{path} exists, and is not overwritten. {advice}") from None


def _replace(file: HostFile, plan: Plan, output: Path, text: str) -> None:
    name = entry_name(file, plan)
    servers, variables = [one.server for one in plan.upstreams], plan.variables
    entry = bridge_entry(
        HOSTS[file.host],
        name,
        [*bridge_command(), "--config", str(output)],
        env=variables.values,
        passed=variables.passed,
        env_file=variables.env_file,
        servers=servers,
    )
    content = edited_content(file, [server.name for server in servers], {name: entry})
    created = _write_settings(file, output, text)
    try:
        backup = write_host_file(file, content)
    except (OSError, SettingsError):
        if created:
            output.unlink()
        raise
    note(f'The entry "{name}" of {file.path} now starts the bridge with {output}. Restart {HOSTS[file.host].title}.')
    note("To undo the import, move this backup back:")
    print(f"  {printable(str(backup))}", file=STDERR)  # A wrapped path could not be copied.
    if in_uv_cache(bridge_command()[0]):
        note(
            "The entry's command lies in uv's cache, which may be cleared. "
            "Install the bridge with uv tool install, and put the installed program's path into the entry."
        )


def _check_command(file: HostFile, plan: Plan, options: argparse.Namespace) -> str:
    """Return the command line that checks the new entry, with the secrets that have moved there."""
    words = ["mcp-footbridge", "via"]
    name = entry_name(file, plan) if plan.left else None  # An entry that stays may be another bridge.
    for flag, value in (("--name", name), ("--host", options.host), ("--project", options.project)):
        if value:
            words += [flag, value]
    words += [str(file.path), "check"]
    return printable(subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words))


def _import(options: argparse.Namespace) -> int:
    file = read_file(options.file, options.host, options.project)
    plan = plan_import(file)
    for text in _what_stays(file, plan):
        note(text)
    if not any(one.server.enabled for one in plan.upstreams):
        note(f"{file.path} has no enabled server to import. Nothing was written.")
        return 0
    text = settings_text(file, plan)
    output = Path(os.path.abspath(os.path.expanduser(options.output))) if options.output else None
    if options.replace:
        project = f"-{file.root.name}" if options.project and file.root else ""
        _replace(file, plan, output or file.path.with_name(f"footbridge-{file.host}{project}.toml"), text)
    elif output:
        _write_settings(file, output, text)
        note(f"The settings are in {output}.")
    else:
        print_settings(text.encode())
    servers = f"{counted(len(plan.upstreams), 'server')}: {', '.join(one.name for one in plan.upstreams)}"
    note(f"Imported {servers}." if options.replace else f"The settings have {servers}.")
    for text in _advice(file, plan, replaced=options.replace):
        note(text)
    if options.replace:
        note("Now check the entry. Other commands, such as tools and login, run in the same way:")
        print(f"  {_check_command(file, plan, options)}", file=STDERR)  # A wrapped command could not be copied.
    elif bridge_entries(file.entries):
        note(
            f"{file.path} was not changed, and starts a bridge already. "
            "Merge these settings into that bridge's, and delete their servers from the host's file. "
            "Or add --replace for a second bridge."
        )
    else:
        note(f"{file.path} was not changed. Add --replace to make {HOSTS[file.host].title} use these settings.")
    return 0


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.file is None:
        _list_files()
        return 0
    try:
        return _import(options)
    except OSError as error:
        raise SettingsError(f"{error.filename or 'A file'} cannot be written: {error.strerror}.") from None
    except UnicodeEncodeError:
        raise SettingsError(f"{options.file} has an escape that stands for no character. Remove it.") from None
