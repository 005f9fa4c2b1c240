"""Reads a file of tests, and adds a test to its end."""

import contextlib
import os
import time
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcp_footbridge import Json, SettingsError, read_toml, replace_file

from .model import VERSION, Suite, Tool
from .tables import table_text

LOCK_SECONDS = 30.0
_HEAD = f"# Tests of a facade. `mcp-footbridge facade test FILE` replays them.\nversion = {VERSION}\n"
_BOM = "\ufeff"


def read_suite(path: Path) -> Suite:
    """Return the tests of a file that has some. Raises `SettingsError`."""
    text = _read_text(path)
    suite = _parse(text, path) if _holds_keys(text) else None
    if not (suite and suite.tests):
        raise SettingsError(f"{path} has no tests. Add one with: facade run ACTION --record {path}")
    return suite


def check_can_add(path: Path) -> None:
    """Raise `SettingsError` if a test could not be added, so that no action runs for nothing."""
    _extended(path, {"action": "any"}, {})
    target = path.resolve()
    if not (os.access(target.parent, os.W_OK) and (os.access(target, os.W_OK) or not target.exists())):
        raise SettingsError(f"{path} cannot be written. Check that its folder exists, and that you may change both.")
    try:
        _take_lock(target).unlink()
    except OSError as error:
        raise SettingsError(f"{path} cannot be written: {error.strerror}.") from None


def add_test(path: Path, test: Json, tools: dict[str, Json]) -> Suite:
    """Add a test with its tools' definitions, and return the file's tests. What the file held stays byte for byte."""
    target = path.resolve()
    try:
        lock = _take_lock(target)
        try:
            text, suite = _extended(path, test, tools)
            replace_file(target, text.encode(), private=False)
        finally:
            lock.unlink(missing_ok=True)
    except OSError as error:
        raise SettingsError(f"The action has run, but {path} cannot be written: {error.strerror}.") from None
    return suite


def _take_lock(target: Path) -> Path:
    """Create the file that keeps two recordings from overwriting each other, and return it. Raises `OSError`."""
    lock = target.with_name(f".{target.name}.lock")
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        with contextlib.suppress(FileExistsError):
            lock.touch(exist_ok=False)
            return lock
        if time.monotonic() >= deadline:
            raise OSError(0, f"{lock} locks it. If no other recording is running, delete that file")
        time.sleep(0.05)


def _extended(path: Path, test: Json, tools: dict[str, Json]) -> tuple[str, Suite]:
    """Return the file's text with the test added, and what that text says."""
    old = _read_text(path) if path.exists() else ""
    newline = "\r\n" if "\r\n" in old else "\n"
    if old.removeprefix(_BOM) and not old.endswith("\n"):
        old += newline
    if not _holds_keys(old):
        old += _HEAD.replace("\n", newline)
    shared = _parse(old, path).tools
    _check_open_ended(old, path)
    parts = ["\n", table_text({key: value for key, value in test.items() if key != "calls"}, "tests", in_array=True)]
    parts += [table_text(exchange, "tests", "calls", in_array=True) for exchange in test.get("calls", [])]
    for name, tool in tools.items():
        if name not in shared and not tool.get("missing"):
            parts.append(table_text(tool, "tools", name))
        elif shared.get(name) != Tool.model_validate(tool):  # The earlier tests keep the definition that they ran with.
            parts.append(table_text(tool, "tests", "tools", name))
    text = old + "\n".join(parts).replace("\n", newline)
    return text, _parse(text, path)


def _check_open_ended(text: str, path: Path) -> None:
    try:
        _load(f'{text}\n[[tests]]\n[tools." "]\n')
    except tomllib.TOMLDecodeError:
        raise SettingsError(
            f"Nothing can be added to {path}, as its tests or tools are written inline. "
            "Write them under the headers [[tests]] and [tools.NAME]."
        ) from None


def _read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it as that.") from None


def _holds_keys(text: str) -> bool:
    """Tell whether the text has more than comments."""
    return any(line.strip()[:1] not in ("", "#") for line in text.removeprefix(_BOM).split("\n"))


def _load(text: str) -> Json:
    return read_toml(text.removeprefix(_BOM))


def _parse(text: str, path: Path) -> Suite:
    try:
        written = _load(text)
        if "version" not in written:
            raise SettingsError(f"{path} is no file of tests, as it does not begin with version = {VERSION}.")
        if written["version"] != VERSION:
            raise SettingsError(
                f"{path} has version {written['version']!r}, and this release reads version {VERSION}. "
                "Correct the version, or upgrade the bridge."
            )
        return Suite.model_validate(written)
    except ValidationError as error:
        raise SettingsError("\n".join(_explain(path, found) for found in error.errors()[:10])) from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None


def _explain(path: Path, found: Any) -> str:
    place = ".".join(str(key + 1 if isinstance(key, int) else key) for key in found["loc"])
    return f"{path}{f', at {place}' if place else ''}: {found['msg'].removeprefix('Value error, ')}"
