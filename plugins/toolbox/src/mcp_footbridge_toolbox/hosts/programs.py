"""Recognises the program that an entry's command starts, if it is this bridge or mcp-remote."""

import re
from pathlib import PureWindowsPath

from mcp_footbridge import REFERENCE

from .server import Server

_BRIDGE_NAMES = ("mcp-footbridge", "mcp_footbridge")


def program_name(word: str) -> str:
    """Return a program's name without its folder and its suffix, whichever system the path is from."""
    return PureWindowsPath(word).stem.lower()


def bridge_arguments(command: list[str]) -> list[str] | None:
    """Return the arguments with which a command starts the bridge, or None if it starts something else."""
    for index, word in enumerate(command):
        is_bridge = (word if index else program_name(word)) in _BRIDGE_NAMES
        if is_bridge and command[index - 1 : index] != ["--from"]:  # After uvx's --from, it is the package's name.
            return command[index + 1 :]
    return None


def unwrap_mcp_remote(server: Server) -> None:
    """Reach the URL behind mcp-remote directly. With a flag or a variable that is not known here, the wrapper stays."""
    wrapper = r"(?:cmd /c )?(?:\S*(?:npx|bunx)(?:\.cmd)? (?:-y |--yes )?)?mcp-remote(?:@\S+)?"
    at = next((index for index, word in enumerate(server.command) if re.match("https?://", word)), 0)
    if not re.fullmatch(wrapper, " ".join(server.command[:at])) or server.env_file:
        return
    headers, words = {}, iter(server.command[at + 1 :])
    for word in words:
        if word == "--header":
            name, _, value = next(words, "").partition(":")
            headers[name.strip()] = value.strip()
        elif word == "--transport":
            next(words, "")
        elif word not in ("--debug", "--silent"):
            return
    if server.env.keys() - set(REFERENCE.findall(" ".join(headers.values()))):
        return
    for name, value in headers.items():  # mcp-remote fills these in from its own variables.
        server.headers[name] = REFERENCE.sub(lambda found: server.env.get(found[1], found[0]), value)
    server.url, server.command, server.env, server.cwd = server.command[at], [], {}, ""
    server.notes.append("It is now reached directly, without mcp-remote.")
