"""Chooses the variables that a local server inherits from the host, and finds the secrets among them."""

import functools
import os
import re
from collections.abc import Collection

from mcp_footbridge import is_secret, matches

from .extract import value_secrets

_DESCRIBES_THE_LOGIN = (
    r"(XDG|I?TERM|WT|KDE|GNOME|DBUS|KONSOLE|ZELLIJ)_\w*SESSION\w*|(DESKTOP_|GDM)SESSION|SESSION_?(MANAGER|NAME)"
    r"|(CLAUDE(_CODE)?|GEMINI(_CLI)?|OPENCODE|SHELL)_SESSION_ID|CLAUDE_CODE_ENTRYPOINT|X?AUTHORITY"
    r"|HOME|(OLD)?PWD|PATH|TMPDIR|TE?MP|USER(NAME)?|LOGNAME|(HOST|COMPUTER)NAME|LS_COLORS|SECURITYSESSIONID"
)
"""These only look like secrets. Their values are ordinary words and parts of paths, which a mask would damage."""


def inherited_variables(globs: Collection[str], foreign: Collection[str]) -> dict[str, str]:
    """Return the variables that match. Another upstream's is among them only if it is named in full."""
    return {
        name: value
        for name, value in os.environ.items()
        if matches(name, globs)
        and (name not in foreign or (name in globs and value and not name.startswith("MCP_BRIDGE_")))
        and value != f"${{{name}}}"  # The host had no value for a variable that the bridge's entry passes on.
    }


@functools.cache  # Every upstream asks about the same variables.
def secrets_in(name: str, value: str, *, is_public: bool) -> list[str]:
    """Return what must be masked of a variable that no setting declares to be a secret."""
    if re.fullmatch(_DESCRIBES_THE_LOGIN, name):
        return []
    whole = [value] if not is_public and is_secret(name, value) else []
    return [*whole, *value_secrets(name, value)]
