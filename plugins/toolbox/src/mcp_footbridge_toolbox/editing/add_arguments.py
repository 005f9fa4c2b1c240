"""Reads the command line of `add`, which takes the flags of `claude mcp add`. No error quotes a value."""

import argparse
import json
import re
import sys

from mcp_footbridge import Json, SettingsError
from mcp_footbridge.commands import is_terminal

from ..hosts import HostFile, read_snippet
from ..terminal import PlainParser, note
from .profiles import add_host_flag
from .prompts import read_stdin

_VARIABLE = re.compile(r"([A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
_HEADER = re.compile(r"\s*([^\s:]+)\s*:(?!//)(.*)", re.DOTALL)
_FORMS = "Write: add NAME URL, add NAME -- COMMAND..., or add - with a README's JSON on stdin"


def _parser() -> PlainParser:
    description = (
        "Add a server for all hosts, and check it. Its secrets go into the file of variables.\n"
        "With -, read the JSON that the server's README gives from stdin, and ask for each placeholder's value."
    )
    example = 'add crm https://crm.example.com/mcp -H "Authorization: Bearer <token>"'
    parser = PlainParser("add", description, example=example)
    parser.usage = "%(prog)s [options] (NAME URL | NAME -- COMMAND... | [NAME] -)"
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-H", "--header", metavar="'NAME: VALUE'", action="append", default=[], help="for a URL")
    parser.add_argument("-e", "--env", metavar="NAME=VALUE", action="append", default=[], help="for a command")
    add_host_flag(parser)
    scope = "with project or local, only for the hosts that have an entry for this folder"
    parser.add_argument("-s", "--scope", choices=["user", "project", "local"], default="user", help=scope)
    parser.add_argument("-t", "--transport", choices=["stdio", "http", "sse"], help="not needed: the bridge finds out")
    parser.add_argument("--client-id", metavar="ID", help="an OAuth client that is registered already")
    parser.add_argument("--client-secret", action="store_true", help="ask for that client's secret")
    parser.add_argument("--callback-port", metavar="PORT", type=int, help="the port of that client's redirect")
    return parser


def _one_value_each(words: list[str]) -> list[str]:
    """Turn `-e A=1 B=2` into `-e A=1 -e B=2`, and do the same for headers."""
    shapes = {"-e": _VARIABLE, "--env": _VARIABLE, "-H": _HEADER, "--header": _HEADER}
    spread: list[str] = []
    for word in words:
        if len(spread) > 1 and spread[-2] in shapes and not word.startswith("-") and shapes[spread[-2]].fullmatch(word):
            spread.append(spread[-2])
        spread.append(word)
    return spread


def _pairs(values: list[str], shape: re.Pattern[str], remedy: str) -> dict[str, str]:
    pairs = {}
    for value in values:
        found = shape.fullmatch(value)
        if not found:
            raise SettingsError(remedy)
        pairs[found[1]] = found[2].strip()
    return pairs


def _entry(options: argparse.Namespace, target: list[str]) -> Json:
    headers = _pairs(options.header, _HEADER, "Write each header as -H 'NAME: VALUE'.")
    env = _pairs(options.env, _VARIABLE, "Write each variable as -e NAME=VALUE.")
    secret = "<client secret>" if options.client_secret else None
    oauth = {"clientId": options.client_id, "clientSecret": secret, "callbackPort": options.callback_port}
    oauth = {key: value for key, value in oauth.items() if value}
    if options.transport in ("http", "sse") or re.match(r"(?i)https?://", target[0]):
        if len(target) > 1 or options.transport == "stdio":
            raise SettingsError(f"A server has either one URL or a command. {_FORMS}.")
        if env:
            raise SettingsError("-e would do nothing for a URL. Give a header with -H 'NAME: VALUE'.")
        return {"url": target[0], "headers": headers, "oauth": oauth}
    if headers or oauth:
        raise SettingsError("Headers and OAuth need a URL that begins with http:// or https://. A command takes -e.")
    return {"command": target, "env": env}


def _pasted(options: argparse.Namespace, name: str | None) -> HostFile:
    if options.header or options.env or options.client_id or options.client_secret or options.callback_port:
        raise SettingsError("With -, the headers, variables and OAuth client belong in the JSON.")
    if is_terminal(sys.stdin):
        note(f"Paste the server's JSON, and press {'Ctrl-Z' if sys.platform == 'win32' else 'Ctrl-D'} on a new line.")
    return read_snippet(read_stdin(), name)


def read_arguments(arguments: list[str]) -> tuple[argparse.Namespace, HostFile]:
    """Return the options, with the `name` if one is given, and the servers to add as a host's file would have them."""
    parser = _parser()
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, others = parser.parse_known_intermixed_args(_one_value_each(arguments[:end]))
    if others:
        flag = re.match(r"--[a-z-]+|-[a-zA-Z]", others[0])
        parser.error(f"There is no flag {flag[0] if flag else 'like that'}. A command's own flags go after --")
    words, command = [word.strip() for word in options.words], arguments[end + 1 :]
    if words[-1:] == ["-"] and len(words) <= 2 and not command:
        options.name = words[0] if len(words) == 2 else None
        return options, _pasted(options, options.name)
    if not words or not (words[1:] or command) or (words[1:] and command):
        parser.error(_FORMS)
    if not command and not options.transport and re.match(r"(localhost|[\w-]+(\.[\w-]+)+)(:\d+|(:\d+)?/)", words[1]):
        raise SettingsError("A URL begins with http:// or https://, and a command goes after --.")
    options.name = words[0]
    return options, read_snippet(json.dumps({"mcpServers": {"server": _entry(options, command or words[1:])}}))
