"""Reads, changes and saves the user's settings and the variables that they refer to."""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from mcp_footbridge import (
    REFERENCE,
    Json,
    SettingsError,
    default_settings_path,
    default_variables_path,
    read_variables,
    replace_file,
)
from mcp_footbridge.commands import Setup

from ..importing.private_files import git_picks_up
from ..redact import load_setup
from .toml_text import TomlText

_LOCK_SECONDS = 60
_NEW_FILE = "version = 1\n"


class _File:
    """One of the two files, with what it held when it was read or last written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._read()

    def _read(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise SettingsError(f"{self.path} cannot be read: {error.strerror}.") from None

    def parse(self) -> TomlText:
        try:
            return TomlText(_NEW_FILE if self._content is None else self._content.decode())
        except UnicodeDecodeError:
            raise SettingsError(f"{self.path} is not UTF-8. Save it in that encoding.") from None
        except (ValueError, RecursionError) as error:
            raise SettingsError(f"{self.path} is not valid TOML: {error}.") from None

    def differs(self, text: TomlText) -> bool:
        return str(text) != str(self.parse())

    def write(self, text: TomlText, *, private: bool) -> None:
        """Save a text that has changed. A link to the file stays a link, and a new file is always private."""

        def refuse_if_changed() -> None:
            if self._read() != self._content:
                raise SettingsError(f"Another program has just changed {self.path}. Run the command again.")

        if not self.differs(text):
            return
        content, target = str(text).encode(), Path(os.path.realpath(self.path))
        try:
            replace_file(target, content, private=private or self._content is None, before_replacing=refuse_if_changed)
        except OSError as error:
            raise SettingsError(f"{self.path} cannot be written: {error.strerror}.") from None
        self._content = content


class UserFiles:
    """The user's two files. Make one to look at them or to try a change, and get one from `editing` to save it."""

    def __init__(self) -> None:
        self._settings, self._variables = _File(default_settings_path()), _File(default_variables_path())
        self.settings = self._settings.parse()
        """The text of the settings, with `get`, `set` and `delete`."""
        self.variables = read_variables(self._variables.path)
        """The variables by name. Change them as in any dict."""

    def included(self) -> dict[Path, Json]:
        """Return what each file says that the settings include, however indirectly. Commands never change those."""
        found: dict[Path, Json] = {}
        waiting = [(self._settings.path, self.settings.data)]
        while waiting:
            includer, data = waiting.pop()
            names = data.get("include")
            for name in names if isinstance(names, list) else []:
                path = includer.parent / os.path.expanduser(str(name).strip())
                if path.resolve() not in found:
                    found[path.resolve()] = _File(path).parse().data
                    waiting.append((path, found[path.resolve()]))
        return found

    def references(self) -> set[str]:
        """Return the names of the variables that the settings, or the files that they include, refer to."""
        return references_in([self.settings.data, *self.included().values()])

    def save(self, *, private: bool = False) -> None:
        """Save what has changed, in an order that leaves working files wherever it stops. Raises `SettingsError`.

        Pass `private` if the settings gain a server, since it may have a secret that was not recognised.
        """
        if self._settings.differs(self.settings):
            self.check()
        variables = self._variables.parse()
        for name, value in self.variables.items():
            variables.set(("variables", name), value)
        if private or self._variables.differs(variables):
            keep_out_of_git()
        self._variables.write(variables, private=True)
        self._settings.write(self.settings, private=private)
        for name in variables.get("variables", default={}).keys() - self.variables.keys():
            variables.delete(("variables", name))
        self._variables.write(variables, private=True)

    def check(self) -> None:
        """Raise `SettingsError` unless the changed settings load, as a whole and under each profile."""
        with self.draft() as draft:
            try:
                for profile in load_settings(file=draft).profiles:
                    load_settings(profile, file=draft)
            except SettingsError as error:
                raise SettingsError(f"Nothing was changed, as the settings would not load. {error}") from None

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield a temporary file with the changed settings. It lies beside the real one, for relative paths' sake."""
        path = self._settings.path
        with contextlib.ExitStack() as stack:
            try:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                descriptor, name = tempfile.mkstemp(".tmp", path.name, path.parent)
                stack.callback(os.unlink, name)
                with open(descriptor, "wb") as file:
                    file.write(str(self.settings).encode())
            except OSError as error:
                cause = f"{path.parent} cannot be written to: {error.strerror}"
                raise SettingsError(f"Nothing was changed, as {cause}.") from None
            try:
                yield Path(name)
            except SettingsError as error:
                raise SettingsError(self.without_draft(str(error), Path(name))) from None

    def without_draft(self, message: str, draft: Path) -> str:
        """Make a message about a draft name the real file."""
        return message.replace(str(draft), str(self._settings.path))


def keep_out_of_git() -> None:
    """Have git ignore the configuration folder, which some users keep in a repository. Raises `SettingsError`."""
    variables = default_variables_path()
    if git_picks_up(variables):
        try:
            with variables.with_name(".gitignore").open("a", encoding="utf-8") as file:
                file.write("\n*\n")
        except OSError as error:
            raise SettingsError(f"{error.filename} cannot be written: {error.strerror}.") from None
    if git_picks_up(variables):
        raise SettingsError(f"Nothing was changed, as git would pick up {variables}. Have git ignore that file.")


def references_in(value: object) -> set[str]:
    return set(REFERENCE.findall(repr(value)))


@contextlib.contextmanager
def editing() -> Iterator[UserFiles]:
    """Read the files, and keep other commands from changing them until the block ends. Only `save` writes them."""
    path = default_settings_path().with_suffix(".lock")
    lock = FileLock(path, timeout=_LOCK_SECONDS, mode=0o600)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SettingsError("Another command is still changing the settings. Let it end, and try again.") from None
    except OSError as error:
        raise SettingsError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        yield UserFiles()
    finally:
        lock.release()


def load_settings(profile: str | None = None, *, file: Path | None = None) -> Setup:
    """Load the user's settings, or a draft of them, as a host's bridge does: without this shell's own settings."""
    shells = {name: os.environ.pop(name) for name in list(os.environ) if name.upper().startswith("MCP_BRIDGE_")}
    settings, variables = file or default_settings_path(), str(default_variables_path())
    config = str(settings) if settings.exists() else None
    try:
        return load_setup(argparse.Namespace(config=config, variables=variables, profile=profile))
    finally:
        os.environ.update(shells)
