"""Reads the tables `[profiles.NAME]`, each of which chooses some of the upstreams and adds settings of its own."""

from typing import NamedTuple

from .._api.settings import Written
from .._api.suggestions import did_you_mean
from .._protocol.errors import SettingsError
from .._protocol.messages import object_at, without

_NOT_IN_A_PROFILE = ("upstream_url", "upstream_command", "profiles")


class Profile(NamedTuple):
    """What all the files say of one profile."""

    name: str
    upstreams: list[str]
    settings: list[Written]
    """Its other keys and tables, which apply after those of all the files."""

    def check_upstreams(self, known: list[str]) -> None:
        for name in self.upstreams:
            if name not in known:
                offer = did_you_mean(name, filter(None, known), or_list=True)
                raise SettingsError(f"[profiles.{self.name}] upstreams: there is no upstream {name!r}.{offer}")


def profile_names(contents: list[Written]) -> list[str]:
    for one in contents:
        if not isinstance(one.values.get("profiles", {}), dict):
            raise SettingsError(f"profiles in {one.file or 'the settings'} must be tables, as in [profiles.NAME].")
    return list(dict.fromkeys(name for one in contents for name in one.values.get("profiles", {})))


def read_profile(name: str, contents: list[Written]) -> Profile:
    """Return one profile. No other is looked at, so that a mistake in one does not stop the hosts of the others."""
    names = profile_names(contents)
    if name not in names:
        offer = did_you_mean(name, names, or_list=True) or f" Add a table [profiles.{name}], or leave out --profile."
        raise SettingsError(f"The settings have no profile {name!r}.{offer}")
    upstreams, settings = None, []
    for one in contents:
        table = object_at(one.values, "profiles").get(name, {})
        where = f"[profiles.{name}] in {one.file or 'the settings'}"
        if not isinstance(table, dict):
            raise SettingsError(f"{where} must be a table.")
        for key in table.keys() & _NOT_IN_A_PROFILE:
            raise SettingsError(f"{where} cannot have {key}. Move it to the top level.")
        upstreams = table.get("upstreams", upstreams)
        settings.append(Written(one.file, without(table, "upstreams"), f"profiles.{name}"))
    if not (isinstance(upstreams, list) and all(isinstance(upstream, str) for upstream in upstreams)):
        raise SettingsError(f'[profiles.{name}] needs a list of the upstreams to serve, as in upstreams = ["crm"].')
    return Profile(name, [upstream.strip() for upstream in upstreams], settings)
