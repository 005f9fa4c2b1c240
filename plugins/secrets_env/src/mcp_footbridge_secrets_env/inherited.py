"""Chooses the variables that a local server inherits from the host, and finds the secrets among them."""

import functools
import os
import re
from collections.abc import Collection

from mcp_footbridge import is_credential_name, is_secret, matches

from .extract import value_secrets

_DESCRIBES_THE_LOGIN = (
    r"(XDG|I?TERM|WT|KDE|GNOME|DBUS|KONSOLE|ZELLIJ)_\w*SESSION\w*|(DESKTOP_|GDM)SESSION|SESSION_?(MANAGER|NAME)"
    r"|(CLAUDE(_CODE)?|GEMINI(_CLI)?|OPENCODE|SHELL)_SESSION_ID|CLAUDE_CODE_ENTRYPOINT|X?AUTHORITY"
    r"|HOME|(OLD)?PWD|PATH|TMPDIR|TE?MP|USER(NAME)?|LOGNAME|(HOST|COMPUTER)NAME|LS_COLORS|SECURITYSESSIONID"
)
"""These only look like secrets. Their values are ordinary words and parts of paths, which a mask would damage."""
_SECRET_WORD = r"(?i)pass|pwd|secret|token"
_NAMES_A_COMMIT = r"(?i)sha|commit|rev|version|hash|vcs|ref|head"
_COMMIT = r"[0-9a-f]{40}|[0-9a-f]{64}"
_NAMES_A_SETTING = r"(?i)(session|helper|driver|guard|config|layout|map|signature)$|^GIT_CONFIG_KEY_"
_WORDS = r"[A-Z]?[a-z]+([-_., ]+[A-Z]?[a-z]+)*"
_PLACEHOLDER = r"(?i)placeholder|not[-_ ]?(needed|required|used|set)|unused|dummy|empty|lm-?studio"
"""Clients of a local model insist on a key, so people set one of these."""


def inherited_variables(globs: Collection[str], foreign: Collection[str]) -> dict[str, str]:
    """Return the variables that match. Another upstream's is among them only if it is named in full."""
    if os.name == "nt":  # Windows ignores the case of names, and `os.environ` has them in capitals there.
        globs, foreign = [glob.upper() for glob in globs], {name.upper() for name in foreign}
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
    whole = [value] if not is_public and is_secret(name, value) and not _is_ordinary(name, value) else []
    return [*whole, *value_secrets(name, value)]


def _is_ordinary(name: str, value: str) -> bool:
    """Tell whether a doubtful value is data that answers are likely to hold, such as a commit or a session's name."""
    if re.fullmatch(_PLACEHOLDER, value):
        return True
    if re.search(_SECRET_WORD, name) or is_credential_name(name, "plausible") or is_credential_name(name, "likely"):
        return False
    if re.fullmatch(_COMMIT, value):
        return bool(re.search(_NAMES_A_COMMIT, name)) and not is_credential_name(name, "possible")
    return bool(re.search(_NAMES_A_SETTING, name) and re.fullmatch(_WORDS, value))
