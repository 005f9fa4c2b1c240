"""Finds and replaces the secrets in settings as they are written, with no bridge running.

A value that may be a secret is treated as one.
"""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any

from mcp_footbridge import is_credential_name, looks_like_key, replace_credentials
from mcp_footbridge.commands import Setup

Replacer = Callable[[str, str], str]
"""A function that takes a secret's name and value, and returns the text to show in its place."""

_HARMLESS = re.compile(r"true|false|\d{0,3}|\d{1,3}(\.\d{1,3}){3}", re.IGNORECASE)
_SCHEME = re.compile(r"(bearer|basic|token) +", re.IGNORECASE)
_URL = re.compile(
    r"(?P<scheme>[\w+.:-]+://|\$\{\w+\})(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)"
)
_HOST = re.compile(r"([\w.${}-]*|\[.*\])(:(\d+|\$\{\w+\}))?")
_SECRET_BESIDE_REFERENCE = re.compile(r"""(?<==)[^\s;,&"]{4,}|(?<=:)[^\s/:@]+(?=@)|(?=[\w+-]*\d)[\w+-]{8,}""")
_CREDENTIAL_TABLES = ("headers", "env", "arguments")


def _is_secret_name(name: str) -> bool:
    return is_credential_name(name, "plausible") or is_credential_name(name, "certain")


def redact_secret(name: str, text: str, replace: Replacer) -> str:
    """Replace a value that is known to be secret. A scheme such as Bearer and any `${NAME}` references stay."""
    if not text or (_HARMLESS.fullmatch(text) and not _is_secret_name(name)):
        return text
    found = _SCHEME.match(text)
    scheme = found[0] if found else ""
    parts = re.split(r"(\$\{\w+\})", text.removeprefix(scheme))
    if len(parts) > 1:
        # The secret is in a reference. The text around it is replaced only where it looks like a second secret.
        parts[::2] = [_SECRET_BESIDE_REFERENCE.sub(lambda word: replace(name, word[0]), part) for part in parts[::2]]
        return scheme + "".join(parts)
    return scheme + replace(name, parts[0])


def _redact_url(url: re.Match[str], replace: Replacer) -> str:
    """Replace a URL's password, the values in its query and fragment, and the path segments that look like keys."""

    def segment(text: str) -> str:
        return redact_secret("key", text, replace) if looks_like_key(text, "possible") else text

    def parameter(pair: re.Match[str]) -> str:
        name, value = pair.groups()
        if name is None:
            return redact_secret("key", value, replace)
        return f"{name}={redact_secret(name, value, replace)}"

    if not _HOST.fullmatch(url["host"]):  # The URL is malformed, perhaps by a slash in its password.
        return replace("url", url[0])
    user = ""
    if url["user"]:
        name, colon, password = url["user"].partition(":")
        if colon:
            user = f"{segment(name)}:{redact_secret('password', password, replace)}@"
        else:
            user = f"{redact_secret('password', name, replace)}@"
    path = "/".join(map(segment, url["path"].split("/")))
    rest = re.sub(r"(?<=[?&#])(?:([^=&#]+)=)?([^&#]*)", parameter, url["rest"])
    return url["scheme"] + user + url["host"] + path + rest


def _redact_text(name: str, text: str, replace: Replacer) -> str:
    """Replace a value if its name or its form suggests a secret. In a URL, only the secret parts are replaced."""
    url = _URL.fullmatch(text) if "://" in text else None
    if url:
        return _redact_url(url, replace)
    is_key = looks_like_key(text, "likely") and re.fullmatch(r"[\w.+=-]+", text)
    if is_key or _is_secret_name(name) or _SCHEME.match(text):
        return redact_secret(name or "key", text, replace)
    return text


def redact_command(words: Sequence[str], replace: Replacer) -> list[str]:
    """Return a command with the secrets among its arguments replaced, and all that may be one in their URLs."""
    shown = replace_credentials(words, lambda name, text: redact_secret(name, text, replace), guess=True)
    return [re.sub(r"""\w+://[^\s"']+""", lambda url: _redact_text("", url[0], replace), word) for word in shown]


def redact_setting(path: Sequence[str], value: Any, replace: Replacer, *, private: bool) -> Any:
    """Return a setting's value with its secrets replaced.

    `path` is the setting's key, followed by the keys that lead to `value` within it. `private` says that the setting
    is declared with `repr=False`, so that its values count as secrets whatever they look like.
    """
    name = path[-1]
    if path[0] == "upstreams":  # This setting holds whole tables, and only some of them are private.
        private = any(key in _CREDENTIAL_TABLES for key in path[2:])
    if isinstance(value, dict):
        # A key with a colon or a space in it may be a whole header line, secret included.
        keys = [replace(name, key) if private and re.search(r"[:=\s]", key) else key for key in value]
        return {
            key: redact_setting([*path, key], item, replace, private=private)
            for key, item in zip(keys, value.values(), strict=True)
        }
    if isinstance(value, list):
        if name in ("command", "upstream_command") and all(isinstance(word, str) for word in value):
            return redact_command(value, replace)
        return [redact_setting(path, item, replace, private=private) for item in value]
    if not isinstance(value, str):
        return value
    is_address = name.endswith("url") and (len(path) == 1 or not private)
    url = _URL.fullmatch(value) if is_address else None
    if url:
        return _redact_url(url, replace)
    return redact_secret(name, value, replace) if private else _redact_text(name, value, replace)


def load_setup(options: argparse.Namespace) -> Setup:
    """Read the settings, and register the secrets among local servers' arguments, which a failing server may quote."""
    setup = Setup(options)

    def register(name: str, value: str) -> str:
        setup.add_secret(value)
        return value

    for settings in setup.settings.values():
        for key in ("upstream_command", "command"):
            words = getattr(settings, key, None)
            if isinstance(words, list):
                redact_command(words, register)
    return setup
