"""Remembers where each profile's servers came from, so that they can go back. The record holds no secret."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mcp_footbridge import Json, SettingsError, default_settings_path, is_secret, replace_file

from ..hosts import HOSTS, HostFile, read_file, table_at
from .tables import map_texts

_VERSION = 1
_GAP = re.compile(r"<secret (\w+) (plain|escaped|quoted)>")
_HOSTS_REFERENCE = re.compile(r"\$\{|\{env:|\{file:|^(\w+ )?\$[A-Z_]+$")


@dataclass
class Origin:
    """What a server had in its host's file, and its upstream does not say."""

    name: str
    address: list[str] = field(default_factory=list)
    """The upstream's URL or command, by which a later upstream of its name is told from it."""
    entry: Json | None = None
    """The whole entry, with a gap for each secret."""
    transport: str = ""
    own_keys: Json = field(default_factory=dict)
    env_file: str = ""
    timeout: float | None = None
    start_timeout: float | None = None
    asks_before_writes: bool = False
    is_off: bool = False
    """Whether the profile lacks it only because this host had it disabled, while others use it."""


@dataclass
class Place:
    """One entry of a host's file that starts the bridge."""

    host: str
    file: str
    project: str | None = None
    """The folder whose table in Claude Code's file has the entry."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """By upstream. One that was added later has none."""
    imported_from: str = ""
    """The settings of the earlier import that the entry had."""

    @classmethod
    def of(cls, file: HostFile) -> "Place":
        return cls(file.host, str(file.path), file.servers_path[1] if file.servers_path[0] == "projects" else None)

    def is_in(self, file: HostFile) -> bool:
        other = Place.of(file)
        return (self.file, self.project) == (other.file, other.project)

    def exists(self) -> bool:
        """Tell whether the host still has the file, and still knows the project."""
        if not os.path.lexists(self.file):
            return False
        return not self.project or self.project in table_at(replace(self, project=None).read().data, "projects")

    def read(self) -> HostFile:
        return read_file(self.file, self.host, self.project, may_be_empty=True)


class Record:
    """The file hosts.json beside the settings. Its methods raise `SettingsError`."""

    def __init__(self) -> None:
        self._path = default_settings_path().with_name("hosts.json")
        self.places: dict[str, Place] = {}
        """By profile."""
        self.spelt: dict[str, str] = {}
        """The variables that a host fills in, each with the host's reference, such as `${input:token}`."""
        self.moved: list[str] = []
        """The variables whose names were made up for a secret of a host's file."""
        try:
            with contextlib.suppress(FileNotFoundError):
                self._load(json.loads(self._path.read_bytes()))
        except OSError as error:
            raise SettingsError(f"{self._path} cannot be read: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SettingsError(
                f"{self._path} is damaged, or not of version {_VERSION}. If you delete it, leave gives the servers "
                "back under the bridge's names for them."
            ) from None
        self._saved = self._content()

    def _load(self, data: Json) -> None:
        if data["version"] != _VERSION or any(one["host"] not in HOSTS for one in data["profiles"].values()):
            raise ValueError
        for profile, written in data["profiles"].items():
            origins = {name: Origin(**origin) for name, origin in written["origins"].items()}
            self.places[profile] = Place(**written | {"origins": origins})
        self.spelt, self.moved = dict(data["spelt"]), list(data["moved"])

    def _content(self) -> bytes:
        profiles = {name: asdict(place) for name, place in self.places.items()}
        data = {"version": _VERSION, "profiles": profiles, "spelt": self.spelt, "moved": self.moved}
        return json.dumps(data, indent=1, default=str).encode() + b"\n"

    def forget(self, upstream: str, variables: Collection[str]) -> None:
        """Drop a removed upstream, and all variables but these, so that a later namesake inherits nothing."""
        for place in self.places.values():
            place.origins.pop(upstream, None)
        self.spelt = {name: text for name, text in self.spelt.items() if name in variables}
        self.moved = [name for name in self.moved if name in variables]

    def save(self) -> None:
        content = self._content()
        try:
            if content != self._saved:
                replace_file(Path(self._path.resolve()), content)
        except OSError as error:
            raise SettingsError(f"{self._path} cannot be written: {error.strerror}.") from None
        self._saved = content


def _spellings(secret: str) -> dict[str, str]:
    return {"quoted": quote(secret, safe=""), "escaped": secret.replace("$", "\\$"), "plain": secret}


def _has_secret(value: Any, variables: Collection[str], key: str = "") -> bool:
    if isinstance(value, dict):
        return any(_has_secret(inner, variables, name) for name, inner in value.items())
    if isinstance(value, list):
        return any(_has_secret(inner, variables, key) for inner in value)
    text = str(value)
    stands_for_one = _GAP.search(text) or _HOSTS_REFERENCE.search(text) or text in variables
    return not (stands_for_one or isinstance(value, bool)) and is_secret(key, text)


def with_gaps(entry: Json, secrets: Mapping[str, str], variables: Collection[str]) -> Json | None:
    """Return an entry with a gap in the place of each secret, or None if it may still hold one.

    `variables` are the names of the host's variables, which an entry may have where a secret would stand.
    """
    gaps = {text: f"<secret {name} {way}>" for name in secrets for way, text in _spellings(secrets[name]).items()}
    pattern = "|".join(map(re.escape, sorted(gaps, key=len, reverse=True))) or "(?!)"
    gapped: Json = map_texts(entry, lambda text: re.sub(pattern, lambda found: gaps[found[0]], text))
    found = {name for name, _ in _GAP.findall(json.dumps(gapped, default=str))}
    is_complete = {secrets.get(name) for name in found} == set(secrets.values())
    return gapped if is_complete and not _has_secret(gapped, variables) else None


def filled(entry: Json, variables: Mapping[str, str]) -> Json:
    """Return a remembered entry with today's secrets."""

    def fill(text: str) -> str:
        return _GAP.sub(lambda found: _spellings(variables.get(found[1], ""))[found[2]], text)

    return dict(map_texts(entry, fill))
