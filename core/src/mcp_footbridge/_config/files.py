"""Reads the settings files, and the files that they include."""

from collections.abc import Iterable
from pathlib import Path

from .._api.settings import Written, absolute_path
from .._protocol.errors import SettingsError
from .._protocol.exact_json import read_toml
from .._protocol.messages import Json

FILE_VERSION = 1


def read_files(files: Iterable[Path]) -> list[Written]:
    """Return what each file says, the weakest first. A file comes after those that it includes."""
    found: list[Written] = []
    seen: set[Path] = set()

    def add(file: Path, includers: list[Path]) -> None:
        written = _read(file, f", which {includers[-1]} includes," if includers else "")
        identity = file.resolve()
        if identity in [includer.resolve() for includer in includers]:
            chain = " includes ".join(map(str, [*includers, file]))
            raise SettingsError(f"The settings files include each other in a cycle: {chain}. Remove one include.")
        if includers and identity in seen:  # A second time, it would undo what the files between have changed.
            return
        seen.add(identity)
        for included in _included(file, written.pop("include", [])):
            add(included, [*includers, file])
        found.append(Written(file, written))

    for file in files:
        add(file, [])
    return found


def _included(file: Path, names: object) -> list[Path]:
    where = f"include in {file}"
    if not (isinstance(names, list) and all(isinstance(name, str) and name.strip() for name in names)):
        raise SettingsError(f'{where} must be a list of files, as in include = ["team.toml"].')
    return [absolute_path(name.strip(), file.parent, where) for name in names]


def _read(file: Path, origin: str) -> Json:
    subject = f"The settings file {file}{origin}"
    try:
        text = file.read_text(encoding="utf-8-sig")
        if text.lstrip().startswith(("{", "//", "/*")):  # JSON may begin so, and TOML may not.
            raise _hosts_file(file, f"{subject} is JSON, not TOML.")
        written = read_toml(text)
    except OSError as error:
        raise SettingsError(f"{subject} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{subject} is not UTF-8. Save it in that encoding.") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{subject} is not valid TOML: {error}.") from None
    if "mcp_servers" in written:
        raise _hosts_file(file, f"{subject} has [mcp_servers], as Codex's file does.")
    if written.pop("version", FILE_VERSION) != FILE_VERSION:
        raise SettingsError(f"version in {file}: this release reads settings of version {FILE_VERSION}.")
    return written


def _hosts_file(file: Path, finding: str) -> SettingsError:
    import shlex

    command = f"mcp-footbridge import {shlex.quote(str(file))} --output bridge.toml"
    return SettingsError(f"{finding} If it is a host's list of servers, make settings from it with: {command}")
