"""`mcp-footbridge host` prints the entry that makes a host start the bridge, in that host's own format."""

import io
import os
import re
import stat
import sys
from collections.abc import Iterator

from mcp_footbridge import REFERENCE, SettingsError, did_you_mean
from mcp_footbridge.commands import Parser

from .entry import Entry, entry_for, in_uv_cache
from .hosts import HOSTS, Host
from .hosts.printing import entry_text, file_for
from .terminal import note, print_json


def _is_appending() -> bool:
    """Return whether stdout is a file that already holds something, as after `>> config.toml`."""
    status = os.fstat(1)
    return stat.S_ISREG(status.st_mode) and status.st_size > 0


def _advice(host: Host, entry: Entry) -> Iterator[str]:
    if entry.portable:
        yield f"Merge this into {file_for(host, entry)} in this folder, and start {host.title} here."
        yield f"Everyone needs mcp-footbridge, and any local server's program, on the PATH of {host.title}."
    else:
        yield f"Merge this into {file_for(host, entry)}, {host.remark}."
    names = ", ".join(entry.required_variables())
    if names and host.variables_from == "prompt":
        yield f"{host.title} asks once for {names}."
    elif names and host.variables_from == "file":
        yield f"{host.title} fills in no references. Write the value of {names} into env, and keep the file private."
    elif names:
        yield f"Set {names} in the environment that starts {host.title}."
    for variable, secret_name in entry.generated.items():
        yield f"{variable} takes the place of the secret that you wrote out ({secret_name})."
    users_references = set(REFERENCE.findall(" ".join(entry.env.values()))) - entry.generated.keys()
    if host.references.spelling and users_references:
        yield (
            f"{host.title} fills in the references itself, so the bridge masks only what looks like a credential. "
            "It masks every reference in a settings file."
        )
    for word in entry.command:
        if not entry.portable and not os.path.isabs(word) and os.path.exists(word):
            yield f"If {word} is a path, write ./{word}, since the host starts the bridge in another folder."
    if in_uv_cache(entry.command[0]):
        yield "The command lies in uv's cache, which may be cleared. Use uv tool install, and run this again."


def main(arguments: list[str]) -> int:
    description = (
        "Print the entry that makes a host start the bridge with these settings, and say where it goes.\n"
        "Secrets are referred to, never printed. No file is changed, and no server is asked."
    )
    parser = Parser("host", description, example="host claude-code --config bridge.toml")
    parser.add_argument("host", metavar="HOST", help=", ".join(HOSTS))
    parser.add_argument("--name", help="what the host calls the server, by default after the file or the URL")
    parser.add_argument(
        "--portable", action="store_true", help="leave out your own paths, for a file that a team commits"
    )
    parser.add_argument("--json", action="store_true", help="print the entry, its file and its variables as JSON")
    options = parser.parse(arguments)
    host = HOSTS.get(options.host)
    if host is None:
        raise SettingsError(f"The host must be one of {', '.join(HOSTS)}.{did_you_mean(options.host, HOSTS)}")
    if options.name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", options.name):
        parser.error("--name may have up to 32 letters, digits, - and _")
    if options.portable and not host.project_files:
        raise SettingsError(f"{host.title} reads no file from a project, so leave out --portable.")
    entry = entry_for(options)
    text = entry_text(host, entry)
    if options.json:
        file = file_for(host, entry)
        print_json({"file": file, "entry": host.preamble + text, "variables": entry.required_variables()})
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # The hosts read their files as UTF-8.
    advice = list(_advice(host, entry))
    if host.preamble and _is_appending():  # At a file's end, the preamble would become part of the last table.
        print("\n" + text, end="")
        advice.append(f"Add this yourself, since it cannot be appended:\n{host.preamble.strip()}")
    else:
        print(host.preamble + text, end="")
    note("\n" + "\n".join(advice))
    return 0
