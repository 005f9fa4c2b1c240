"""Whether a path stays within given folders, however a server may read it."""

import ntpath
import os
import posixpath
import re
import unicodedata
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import unquote

_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_PADDED_PARENT = re.compile(r"(?<![^/])\.\.(?:[ .]*|[;?#][^/]*)(?![^/])")  # as Windows and web servers read it


def is_absolute(path: str) -> bool:
    return path.startswith("/") or bool(_WINDOWS.match(path))


def _readings(path: str) -> set[str]:
    """Servers trim spaces and quotes, decode percent signs, fold Unicode, and take backslashes for slashes."""
    decoded = {path, unquote(path), unquote(unquote(path))}
    trimmed = decoded | {one.strip().strip("'\"") for one in decoded}
    folded = trimmed | {unicodedata.normalize("NFKC", one) for one in trimmed if _hides_syntax(one)}
    slashed = folded | {one.replace("\\", "/") for one in folded}
    return slashed | {_PADDED_PARENT.sub("..", one) for one in slashed}


def _hides_syntax(path: str) -> bool:
    return not path.isascii() and any(
        c not in "./\\" and unicodedata.normalize("NFKC", c).strip("./\\") == "" for c in path
    )


def _inside(path: str, folder: str) -> bool:
    if _WINDOWS.match(folder):
        return PureWindowsPath(ntpath.normpath(path)).is_relative_to(ntpath.normpath(folder))
    normal = PurePosixPath(posixpath.normpath(path))
    if not is_absolute(folder) and (is_absolute(path) or ".." in normal.parts or re.match(r"[~$]|\w+:", path)):
        return False
    return normal.is_relative_to(posixpath.normpath(folder))


def is_within(path: str, folders: list[str], *, local: bool) -> bool:
    """A relative path passes only for a relative folder, since nobody knows what it is relative to."""
    if not path or _CONTROL.search(path):
        return False
    for reading in _readings(path):
        if not any(_inside(reading, folder) for folder in folders):
            return False
        if local and not all(_resolves_inside(one, folders) for one in (reading, os.path.normpath(reading))):
            return False
    return True


def _resolves_inside(path: str, folders: list[str]) -> bool:
    try:
        real = os.path.realpath(path)
    except (OSError, ValueError):
        return False
    return any(_inside(real, os.path.realpath(folder)) for folder in folders)
