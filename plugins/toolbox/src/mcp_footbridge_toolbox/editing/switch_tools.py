"""Hides and shows tools for `disable` and `enable`. The server is asked for its tools, so that no name is a guess."""

import logging
from collections.abc import Iterator

from mcp_footbridge import BridgeError, SettingsError, did_you_mean, matches
from mcp_footbridge.commands import Client, Setup

from ..catalogue import Catalogue, read_catalogue, refuse_partial_list, run_with_probes, why_out_of_reach
from ..terminal import counted, note, one_line, say
from .files import UserFiles, editing, load_settings
from .profiles import profiles_with, say_restart
from .rules import hide_tools, literal_glob, show_tools

_TRIAL = "(trial)"


def _why_hidden(setup: Setup, client: Client, catalogue: Catalogue, tool: str) -> str:
    allowlist = setup.settings.get("allowlist")
    if allowlist is not None:
        rules = allowlist.model_dump()
        for glob in rules["deny"]:
            if matches(tool, [glob]):
                source = allowlist.source("deny", glob)
                return f"{source} has '{glob}'. To lift that whole rule, run:\nmcp-footbridge enable '{glob}'"
        if rules["allow"] is not None and not matches(tool, rules["allow"]):
            return f"{allowlist.source('allow')} does not list it."
        if rules["read_only"] and tool in catalogue.passed:
            return f"{allowlist.source('read_only')} shows only the tools that are annotated read-only."
    return why_out_of_reach(setup, client, catalogue, tool)


def _look(files: UserFiles, servers: list[str], profile: str | None) -> dict[str, str]:
    """Start only these servers under a profile's rules. Return why each of their tools is hidden, or else "".

    `files` is used up as a draft. Raises `BridgeError` if a server does not answer.
    """
    for server in servers:
        files.settings.set(("upstreams", server, "enabled"), True)
    files.settings.set(("profiles", profile or _TRIAL, "upstreams"), servers)
    reasons: dict[str, str] = {}
    failures: list[Exception] = []

    async def read(client: Client) -> int:
        try:
            catalogue = await read_catalogue(client)
            refuse_partial_list(setup, client)
        except BridgeError as error:
            failures.append(error)
            return 1
        shown = catalogue.reachable.keys() | set(await client.plugins["beneath_search"].layer.tools())
        for tool in catalogue.offered:
            name = setup.naming.name(*setup.naming.origin(tool))
            reasons[name] = "" if name in shown else _why_hidden(setup, client, catalogue, name)
        return 0

    try:
        with files.draft() as draft:
            setup = load_settings(profile or _TRIAL, file=draft)
            logging.getLogger("mcp_footbridge").setLevel(logging.ERROR)  # The other servers' rules match nothing here.
            run_with_probes(setup, read)
            reasons = {tool: files.without_draft(reason, draft) for tool, reason in reasons.items()}
    except SettingsError as error:
        raise BridgeError(str(error)) from None
    if failures:
        raise BridgeError(setup.mask(str(failures[0])))
    return reasons


def _tools_named(glob: str, servers: list[str]) -> list[str] | None:
    """Return the tools that a name or a glob stands for, or None if a server does not answer."""
    note(f"Asking {', '.join(servers)} for the tools...")
    try:
        offered = _look(UserFiles(), servers, None)
    except BridgeError as error:
        note(str(error))
        return None
    tools = [glob] if glob in offered else [tool for tool in offered if matches(tool, [glob])]
    if not tools:
        offer = did_you_mean(glob, offered) or " See mcp-footbridge tools --raw."
        raise SettingsError(f"There is no tool {one_line(glob)}.{offer}")
    return tools


def _subject(glob: str, tools: list[str]) -> str:
    return tools[0] if len(tools) == 1 else f"{glob} ({counted(len(tools), 'tool')})"


def _serving(setup: Setup, servers: list[str], hosts: list[str]) -> list[str]:
    enabled = [server for server in servers if server in setup.upstreams]
    return [profile for profile in profiles_with(setup, enabled) if profile in hosts or not hosts]


def disable(setup: Setup, glob: str, servers: list[str], hosts: list[str]) -> int:
    tools = _tools_named(glob, [server for server in servers if server in setup.upstreams] or servers)
    with editing() as files:
        hide_tools(files.settings, load_settings(), [literal_glob(glob) if tools == [glob] else glob], hosts)
        files.save()
    for_whom = ", ".join(hosts) or "all hosts"
    if tools is None:
        say(f"A rule hides {glob} from {for_whom}, but it is not known whether a tool has that name.")
    else:
        say(f"{_subject(glob, tools)} is disabled for {for_whom}.")
    say_restart(_serving(setup, servers, hosts))
    return 0


def _obstacles(setup: Setup, glob: str, tools: list[str], servers: list[str], hosts: list[str]) -> Iterator[str]:
    """Try the change on a draft, and tell what would still hide a tool. Profiles with equal rules are tried once."""
    tried = []
    for profile in _serving(setup, servers, hosts) or (None,):
        files = UserFiles()
        show_tools(files.settings, setup, glob, tools, hosts)
        served = [server for server in servers if profile is None or server in setup.profiles[profile]]
        rules = {**files.settings.get("profiles", profile or _TRIAL, default={}), "upstreams": served}
        if rules in tried and not files.settings.get("include"):
            continue
        tried.append(rules)
        for tool, reason in _look(files, served, profile).items():
            if reason and tool in tools:
                yield f"{tool} would still be hidden{f' from {profile}' if profile else ''}. {reason}"


def _refuse_unserved(setup: Setup, servers: list[str], hosts: list[str]) -> None:
    """Raise an error if a host lacks the server itself, so that no rule could give it the tool."""
    lacking = [host for host in hosts if host not in _serving(setup, servers, hosts)]
    if lacking or not (_serving(setup, servers, []) if setup.profiles else set(servers) & set(setup.upstreams)):
        flag = f" --host {','.join(lacking)}" if lacking else ""
        raise SettingsError(f"The server {servers[0]} is off. First run: mcp-footbridge enable {servers[0]}{flag}")


def enable(setup: Setup, glob: str, servers: list[str], hosts: list[str]) -> int:
    _refuse_unserved(setup, servers, hosts)
    servers = [server for server in servers if server in setup.upstreams]
    tools = _tools_named(glob, servers)
    try:
        obstacles = list(_obstacles(setup, glob, tools, servers, hosts)) if tools else []
    except BridgeError as error:
        obstacles = [str(error)]
    if obstacles or not tools:
        for line in obstacles or ["Without the server's tools, it is not known which rules hide this one."]:
            note(line)
        note("Nothing was changed.")
        return 1
    with editing() as files:
        show_tools(files.settings, load_settings(), glob, tools, hosts)
        files.save()
    serving = _serving(setup, servers, hosts)
    say(f"{_subject(glob, tools)} is enabled{' for ' if serving else ''}{', '.join(serving)}.")
    say_restart(serving)
    return 0
