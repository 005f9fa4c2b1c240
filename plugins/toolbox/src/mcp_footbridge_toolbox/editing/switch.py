"""`mcp-footbridge enable` and `disable` turn a server or a tool on and off, for all hosts or for some."""

from fnmatch import fnmatchcase

from mcp_footbridge import SettingsError

from ..terminal import PlainParser, say
from . import switch_tools
from .files import editing, load_settings
from .profiles import (
    add_host_flag,
    all_hosts,
    named_profiles,
    no_such_server,
    profiles_with,
    say_restart,
    server_names,
    set_served,
)
from .rules import let_server_through


def _enable_server(name: str, hosts: list[str]) -> int:
    with editing() as files:
        setup = load_settings()
        listed = profiles_with(setup, [name])
        before = [] if name in setup.disabled else listed
        wanted = hosts or listed or all_hosts(setup)
        after = [profile for profile in setup.profiles if profile in wanted or profile in before]
        if name in setup.disabled:
            keys = ("upstreams", name, "enabled")
            if files.settings.get("include"):  # An included file may disable it too.
                files.settings.set(keys, True)
            else:
                files.settings.delete(keys)
        for profile in setup.profiles:
            set_served(files.settings, setup, profile, name, served=profile in after)
            if profile in after and profile not in listed:
                let_server_through(files.settings, profile, name)
        files.save()
    state = "was already" if after == before and name not in setup.disabled else "is"
    say(f"{name} {state} enabled{' for ' if after else ''}{', '.join(after)}.")
    others = [profile for profile in all_hosts(setup) if profile not in after]
    if others and not hosts:
        say(f"To give it to the other hosts, run: mcp-footbridge enable {name} --host {','.join(others)}")
    if state == "is":
        say_restart([profile for profile in after if profile not in before])
    return 0


def _disable_server(name: str, hosts: list[str]) -> int:
    with editing() as files:
        setup = load_settings()
        serving = [] if name in setup.disabled else profiles_with(setup, [name])
        if not hosts:
            files.settings.set(("upstreams", name, "enabled"), False)
        for profile in hosts:
            set_served(files.settings, setup, profile, name, served=False)
        files.save()
    if hosts:
        say(f"{name} is disabled for {', '.join(hosts)}.")
    else:
        say(f"{name} is disabled. Its settings and secrets are kept.")
    say_restart([profile for profile in serving if profile in hosts or not hosts])
    return 0


def _switch(verb: str, description: str, arguments: list[str]) -> int:
    parser = PlainParser(verb, description, example=f"{verb} crm__delete_contact --host cursor")
    parser.add_argument("name", metavar="NAME", help="a server, a tool as SERVER__TOOL, or a glob of tools")
    add_host_flag(parser)
    options = parser.parse_args(arguments)
    name, setup = options.name.strip(), load_settings()
    hosts, known = named_profiles(setup, options.host), server_names(setup)
    if name in known:
        return (_enable_server if verb == "enable" else _disable_server)(name, hosts)
    prefix, separator, _ = name.partition("__")
    servers = [server for server in known if fnmatchcase(server, prefix)]
    if not servers:
        error = no_such_server(prefix, known)
        raise SettingsError(f"{error} A tool is written as SERVER__TOOL.") if known and not separator else error
    if not separator:
        raise SettingsError(f"Name one server, or write a glob of tools as {name}__*.")
    return (switch_tools.enable if verb == "enable" else switch_tools.disable)(setup, name, servers, hosts)


def enable(arguments: list[str]) -> int:
    return _switch("enable", "Turn a server or a tool on again, or give a server to a further host.", arguments)


def disable(arguments: list[str]) -> int:
    return _switch("disable", "Turn a server or a tool off, and keep its settings.", arguments)
