"""Decides whether a path stays within given folders, however a server may read it."""

import ntpath
import os
import posixpath
import re
import unicodedata
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import unquote

_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
# Windows reads `.. ` as `..`, and some web servers read `..;x` so.
_PADDED_PARENT = re.compile(r"(?<![^/])\.\.(?:[ .]*|[;?#][^/]*)(?![^/])")


def is_absolute(path: str) -> bool:
    """Tell whether the path is absolute on POSIX or on Windows, since the server may run on either."""
    return path.startswith("/") or bool(_WINDOWS.match(path))


def _interpretations(path: str) -> set[str]:
    """Return every way in which a server may read the path.

    Servers trim spaces and quotes, decode percent signs, normalise Unicode, and take backslashes for slashes.
    """
    decoded = {path, unquote(path), unquote(unquote(path))}
    trimmed = decoded | {variant.strip().strip("'\"") for variant in decoded}
    folded = trimmed | {unicodedata.normalize("NFKC", variant) for variant in trimmed if _hides_syntax(variant)}
    slashed = folded | {variant.replace("\\", "/") for variant in folded}
    return slashed | {_PADDED_PARENT.sub("..", variant) for variant in slashed}


def _hides_syntax(path: str) -> bool:
    """Tell whether Unicode normalisation would turn one of the characters into dots or slashes."""
    if path.isascii():
        return False
    return any(c not in "./\\" and unicodedata.normalize("NFKC", c).strip("./\\") == "" for c in path)


def _is_inside(path: str, folder: str) -> bool:
    if _WINDOWS.match(folder):
        return PureWindowsPath(ntpath.normpath(path)).is_relative_to(ntpath.normpath(folder))
    normal = PurePosixPath(posixpath.normpath(path))
    if not is_absolute(folder):
        starts_elsewhere = is_absolute(path) or re.match(r"[~$]|\w+:", path)
        if starts_elsewhere or ".." in normal.parts:
            return False
    return normal.is_relative_to(posixpath.normpath(folder))


def is_within(path: str, folders: list[str], *, local: bool) -> bool:
    """Tell whether every reading of the path lies in one of the folders. With `local`, resolve symbolic links too.

    A relative path passes only for a relative folder, since nobody knows what it is relative to.
    """
    if not path or _CONTROL.search(path):
        return False
    for reading in _interpretations(path):
        if not any(_is_inside(reading, folder) for folder in folders):
            return False
        if local and not all(_resolves_inside(variant, folders) for variant in (reading, os.path.normpath(reading))):
            return False
    return True


def _resolves_inside(path: str, folders: list[str]) -> bool:
    try:
        real = os.path.realpath(path)
    except (OSError, ValueError):
        return False
    return any(_is_inside(real, os.path.realpath(folder)) for folder in folders)
