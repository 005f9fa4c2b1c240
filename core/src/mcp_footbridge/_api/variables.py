"""The file of variables, which holds what ${NAME} stands for when the environment does not, and the user's files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from .._protocol.errors import SettingsError
from .._protocol.exact_json import read_toml

VARIABLES_VERSION = 1


def _user_folder() -> Path:
    from platformdirs import user_config_path  # Serving never looks for a default file.

    return user_config_path("mcp-footbridge", appauthor=False)


def default_settings_path() -> Path:
    """Return the place of the user's settings file, which commands read when they are given no settings."""
    return _user_folder() / "settings.toml"


def default_variables_path() -> Path:
    """Return the place of the user's file of variables, which goes with the user's settings file."""
    return _user_folder() / "variables.toml"


def read_variables(file: Path) -> dict[str, str]:
    """Return the variables in a file, which has none if it does not exist. A `SettingsError` quotes no value."""
    subject = f"The file of variables {file}"
    try:
        written = read_toml(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise SettingsError(f"{subject} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{subject} is not UTF-8. Save it in that encoding.") from None
    except (ValueError, RecursionError) as error:
        place = re.search(r" \(at [\w ,]+\)$", str(error))  # The rest of the message may quote a secret.
        raise SettingsError(f"{subject} is not valid TOML{place[0] if place else ''}.") from None
    if written.pop("version", VARIABLES_VERSION) != VARIABLES_VERSION:
        raise SettingsError(f"{subject} is not of version {VARIABLES_VERSION}, which this release reads.")
    variables = written.pop("variables", {})
    if written or not isinstance(variables, dict):
        raise SettingsError(f'{subject} may have only version, and a table [variables] with lines like NAME = "value".')
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise SettingsError(f"{subject} has a name with other characters than letters, digits and _. Correct it.")
        if not isinstance(value, str) or "\0" in value:
            raise SettingsError(f"{subject}: the value of {name} must be a text in quotes, with no null character.")
    return variables


class Variables:
    """What references stand for: the environment's variables, and beneath them those of a file.

    The file's are never put into the environment, so no server can inherit them.
    """

    def __init__(self, file: Path | None = None, stored: Mapping[str, str] | None = None) -> None:
        self.file = file
        """The file that the bridge was given, if any."""
        self.stored = dict(stored or {})
        """What that file held when it was read."""

    def is_real(self, name: str) -> bool:
        """Tell whether the environment has a value for a variable, which then wins over the file's."""
        # A host that has no value for a variable of its entry may pass on the reference itself.
        return os.environ.get(name, "").strip() not in ("", f"${{{name}}}")

    def how_to_set(self, name: str) -> str:
        """Return the words that follow "set it" in advice on a variable of the file."""
        is_default = os.path.realpath(self.file or "") == os.path.realpath(default_variables_path())
        command = f"with `mcp-footbridge secret set {name}`"
        return command if is_default else f"in {self.file} (if that is the user's default file, {command})"

    def get(self, name: str) -> str:
        """Return a variable's value, or "" if it has none."""
        is_stored = name in self.stored and not self.is_real(name)
        return (self.stored[name] if is_stored else os.environ.get(name, "")).strip()


_current = Variables()


def current_variables() -> Variables:
    """Return the variables that go with the settings in use."""
    return _current


def use_variables(variables: Variables) -> None:
    global _current
    _current = variables
