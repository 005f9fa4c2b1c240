"""`mcp-footbridge remove` deletes a server, with the secrets, sign-ins and rules that nothing else uses."""

from mcp_footbridge import SettingsError, split_name
from mcp_footbridge.commands import Setup

from ..terminal import PlainParser, counted, note, say
from .files import UserFiles, editing, load_settings, references_in
from .profiles import no_such_server, say_restart, server_names
from .record import Record
from .rules import drop_rules


def _with_all_enabled() -> Setup | None:
    """Load the settings as they are, with the disabled servers too. Return None if they do not load."""
    files = UserFiles()
    try:
        for name in load_settings().disabled:
            files.settings.set(("upstreams", name, "enabled"), True)
        with files.draft() as draft:
            return load_settings(file=draft)
    except SettingsError:  # The server that is being removed may be the reason.
        return None


def _url(setup: Setup, name: str) -> str | None:
    return getattr(setup.settings.get(f"upstreams.{name}"), "url", None)


async def _stored_credentials(setup: Setup, name: str) -> set[str]:
    async with setup.open(upstream=name) as client:
        return {stored for plugin in client.plugins.values() if (stored := plugin.stored_credential())}


async def _sign_out(setup: Setup, name: str) -> int:
    """Have the server's plugins forget the credentials that they have stored, unless another server shares them."""
    unused = await _stored_credentials(setup, name)
    for other in setup.upstreams:
        if unused and other != name:
            try:
                shared = unused & await _stored_credentials(setup, other)
            except SettingsError:  # It may lack a variable only in this shell.
                shared = set(unused) if _url(setup, other) == _url(setup, name) else set()
            if shared:
                say(f"Its sign-in is kept, as {other or 'the main upstream'} uses it too.")
            unused -= shared
    async with setup.open(upstream=name) as client:
        for plugin in client.plugins.values():
            if plugin.stored_credential() in unused:
                say(setup.mask(await plugin.forget_credential()))
    return 0


def _tidy_up(before: Setup, name: str) -> None:
    """Sign out of a server that has been removed, and warn of what still needs it."""
    for action, outline in before.outline().actions.items():
        if any(split_name(tool, [name])[0] for tool in outline.tools):
            note(f"The action {action} calls a tool of {name}, and will fail until you change it.")
    if getattr(before.settings.get(f"upstreams.{name}"), "command", None):
        return
    try:
        before.run_alone(lambda: _sign_out(before, name))
    except SettingsError as error:
        note(f"If you had signed in to it, those tokens are still stored. {error}")


def main(arguments: list[str]) -> int:
    description = "Remove a server from all hosts, with the secrets, sign-ins and rules that nothing else uses."
    parser = PlainParser("remove", description, example="remove crm")
    parser.add_argument("name", metavar="NAME", help="the server")
    name = parser.parse_args(arguments).name.strip()
    with editing() as files:
        settings = files.settings
        if settings.get("upstreams", name) is None and name not in server_names(load_settings()):
            raise no_such_server(name, server_names(load_settings()))
        for path, included in files.included().items():
            if name in included.get("upstreams", {}):
                raise SettingsError(f"{name} comes from {path}. To turn it off, run: mcp-footbridge disable {name}")
        before, its_variables = _with_all_enabled(), references_in(settings.data)
        profiles = []
        for profile in settings.get("profiles", default={}):
            served = settings.get("profiles", profile, "upstreams", default=[])
            if name in served:
                profiles.append(profile)
                settings.set(("profiles", profile, "upstreams"), [other for other in served if other != name])
        was_enabled = settings.get("upstreams", name, "enabled", default=True)
        settings.delete(("upstreams", name))
        rules = drop_rules(settings, name)
        dropped = sorted((its_variables - files.references()).intersection(files.variables))
        for variable in dropped:
            del files.variables[variable]
        record = Record()
        record.forget(name, {*files.references(), *files.variables})
        files.save()
        record.save()
    also = [*([counted(rules, "rule")] if rules else []), *(f"the secret {variable}" for variable in dropped)]
    say(f"Removed {name}{', with ' if also else ''}{', '.join(also)}.")
    if before:
        _tidy_up(before, name)
    say_restart(profiles if was_enabled else [])
    return 0
