"""`mcp-footbridge secret set` stores a variable's value, which it never takes from an argument and never prints."""

import json
import re
import sys

from mcp_footbridge import (
    REFERENCE,
    Json,
    SettingsError,
    Variables,
    default_variables_path,
    did_you_mean,
    looks_like_key,
    reject_reference,
)
from mcp_footbridge.commands import is_terminal

from ..hosts import table_at
from ..terminal import PlainParser, note, say
from .files import UserFiles, editing, references_in
from .prompts import ask, read_stdin

_USAGE = (
    "Write: mcp-footbridge secret set NAME. The name has only letters, digits and _. The value is asked for, or read "
    "from stdin, because an argument would stay in the shell's history."
)


def _arguments(arguments: list[str]) -> tuple[str, bool]:
    """Return the variable's name, and whether it is meant to be new. No error quotes what may be a secret."""
    description = "Store a secret that the settings refer to as ${NAME}. It is read from a hidden prompt or from stdin."
    parser = PlainParser("secret", description, example="secret set CRM_AUTHORIZATION")
    parser.add_argument("action", metavar="set", nargs="?")
    parser.add_argument("name", metavar="NAME", nargs="?", default="", help="the variable")
    parser.add_argument("--new", action="store_true", help="store it although a known variable has a similar name")
    options, others = parser.parse_known_intermixed_args(arguments)
    name = options.name.strip()
    if options.action != "set" or others or not REFERENCE.fullmatch(f"${{{name}}}"):
        known = ", ".join(sorted(UserFiles().references()))
        raise SettingsError(_USAGE + (f" The settings refer to: {known}." if known else ""))
    return name, options.new


def _refuse_misspelt(files: UserFiles, name: str) -> None:
    known = {*files.references(), *files.variables}
    if name in known:
        return
    if looks_like_key(name, "certain"):
        raise SettingsError(f"That looks like the secret itself. {_USAGE}")
    its_own = sorted(references_in(files.settings.get("upstreams", name)))
    offer = f" The server {name} uses: {', '.join(its_own)}." if its_own else did_you_mean(name, known)
    if offer:
        raise SettingsError(f"No setting refers to {name}.{offer} To store it all the same, add --new.")


def _read_value(files: UserFiles, name: str) -> str:
    value = ask(f"Value of {name}", hidden=True) if is_terminal(sys.stdin) else read_stdin().strip()
    if not value or "\0" in value:
        raise SettingsError(f"The value is empty or has a null character, so {name} was not changed.")
    reject_reference(value, "The value", remedy="Give the secret itself.")
    scheme = re.match(r"(?i)(bearer|basic|token) +", value)
    if scheme and f"{scheme[1]} ${{{name}}}".lower() in json.dumps(files.settings.data, default=str).lower():
        return value[scheme.end() :]  # The settings put that word in front themselves.
    return value


def _is_renewed(name: str, upstream: Json) -> bool:
    """Tell whether a variable is a secret in a remote server's header, which a running bridge reads again."""
    secrets = table_at(upstream, "secrets_env")
    return name in references_in(secrets.get("headers")) and name not in secrets.get("public", [])


def main(arguments: list[str]) -> int:
    name, is_new = _arguments(arguments)
    if not is_new:
        _refuse_misspelt(UserFiles(), name)
    value = _read_value(UserFiles(), name)
    with editing() as files:
        was_set = name in files.variables
        files.variables[name] = value
        files.save()
    say(f"Stored {name} in {default_variables_path()}.")
    users = [table for table in files.settings.get("upstreams", default={}).values() if name in references_in(table)]
    if name not in files.references():
        known = ", ".join(sorted(files.references()))
        say(f"No setting refers to ${{{name}}} yet.{f' The settings refer to: {known}.' if known else ''}")
    elif was_set and users and all(_is_renewed(name, table) for table in users):
        say("No restart is needed: a running bridge takes the new value as soon as the server refuses the old one.")
    else:
        say("Restart your hosts for this to take effect.")
    if Variables().is_real(name):
        note(f"{name} is also set in this shell. Where a host has that variable too, it wins over the stored value.")
    return 0
