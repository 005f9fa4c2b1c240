"""Parses a host's file, in JSON with comments, TOML or YAML."""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mcp_footbridge import Json, SettingsError

from . import jsonc, yaml_text

Syntax = Literal["JSON", "TOML", "YAML"]
MAX_BYTES = 64 * 1024 * 1024
MAX_YAML_BYTES = 1024 * 1024
"""Its parser is slow."""
MAX_DEPTH = 100
_DEEP_TOML_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}"""
)
"""A dotted key with too many parts, for which the parser would need quadratic time and memory."""


def table_at(value: Any, *path: str) -> Json:
    """Return the table that the keys lead to, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


@dataclass(frozen=True)
class HostFile:
    """A host's file as it was read."""

    path: Path
    content: bytes
    data: Json
    syntax: Syntax
    host: str
    """The host's key in `HOSTS`."""
    servers_path: tuple[str, ...]
    """The keys that lead to the table of servers."""
    entries: Json
    """That table, without the entries that are parts of the host itself."""
    root: Path | None
    """The project's root folder, if the servers belong to one project."""
    host_is_guessed: bool = False
    """Whether only the content hints at the host. The file may then be any other host's."""


def decode(content: bytes) -> str:
    return content.decode(json.detect_encoding(content))


def _is_too_deep(value: Any, most_values: int) -> bool:
    """YAML's aliases can make a short text stand for endless values, so these are counted too."""
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = [one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)]
        most_values -= sum(map(len, containers))
        if most_values < 0:
            return True
        level = [member for container in containers for member in container]
    return bool(level)


def parse(text: str, syntax: Syntax) -> Any:
    """Parse a file's text. Raises `ValueError`, or `RecursionError` if it is nested too deeply."""
    if syntax == "TOML" and _DEEP_TOML_KEY.search(text):
        raise RecursionError
    parsers: dict[Syntax, Callable[[str], Any]] = {"JSON": jsonc.loads, "TOML": tomllib.loads, "YAML": yaml_text.loads}
    value = parsers[syntax](text)
    if _is_too_deep(value, most_values=len(text) + 100_000):
        raise RecursionError
    return value


def load(path: Path, syntax: Syntax, *, may_be_blank: bool = False) -> tuple[bytes, Any]:
    """Return a file's content, and what it holds. Raises `SettingsError`."""
    limit = MAX_YAML_BYTES if syntax == "YAML" else MAX_BYTES
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise SettingsError(f"{path} is larger than {limit >> 20} MiB, so it is not taken for a host's file.")
        text = decode(content)
        return content, None if may_be_blank and jsonc.is_blank(text) else parse(text, syntax)
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not in UTF-8. Save it in that encoding.") from None
    except RecursionError:
        raise SettingsError(f"{path} is nested more than {MAX_DEPTH} levels deep, so it is not read.") from None
    except ValueError as error:
        raise SettingsError(
            f"{path} is not valid {syntax}. {error}. Correct it, or restore it if it is cut off."
        ) from None
