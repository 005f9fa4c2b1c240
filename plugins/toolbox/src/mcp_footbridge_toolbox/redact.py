"""Finds the secrets in settings as they are written, with no bridge running. In doubt, a value is one."""

import argparse
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from mcp_footbridge.commands import Setup

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

Hide = Callable[[str, str], str]
"""From what a secret is called and its value, to the text that stands in its place."""

_SECRET_NAME = re.compile(
    r"(auth|authorization|bearer|cookie|credentials?|key|passphrase|passwd|password|secret|token|\bpass|\bpat|\bpwd)$",
    re.IGNORECASE,
)
_KEY_LIKE = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}|^(sk|pk|xox.|glpat|gh.)[-_]\S{12}")
_HARMLESS = re.compile(r"true|false|\d{0,3}|\d{1,3}(\.\d{1,3}){3}", re.IGNORECASE)
_SCHEME = re.compile(r"(bearer|basic|token) +", re.IGNORECASE)
_URL = re.compile(
    r"(?P<scheme>[\w+.:-]+://|\$\{\w+\})(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)"
)
_HOST = re.compile(r"([\w.${}-]*|\[.*\])(:(\d+|\$\{\w+\}))?")
_ANOTHER = re.compile(r"""(?<==)[^\s;,&"]{4,}|(?<=:)[^\s/:@]+(?=@)|(?=[\w+-]*\d)[\w+-]{8,}""")
_CREDENTIAL_TABLES = ("headers", "env", "arguments")


def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name.replace("_", "-")) is not None


def _secret(name: str, text: str, hide: Hide) -> str:
    """A value that is secret throughout, but for its scheme and its references."""
    if _HARMLESS.fullmatch(text) and not (text and _is_secret_name(name)):
        return text
    scheme = found[0] if (found := _SCHEME.match(text)) else ""
    parts = re.split(r"(\$\{\w+\})", text.removeprefix(scheme))
    if len(parts) > 1:  # the user has set the secret apart, so only what looks like another is taken for one
        parts[::2] = [_ANOTHER.sub(lambda word: hide(name, word[0]), part) for part in parts[::2]]
        return scheme + "".join(parts)
    return scheme + hide(name, parts[0])


def _url(url: re.Match[str], hide: Hide) -> str:
    def segment(text: str) -> str:
        is_key = _KEY_LIKE.search(text) or (len(text) >= 16 and re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]", text))
        return _secret("key", text, hide) if is_key else text

    def parameter(pair: re.Match[str]) -> str:
        return (pair[1] or "") + _secret((pair[1] or "key=")[:-1], pair[2], hide)

    if not _HOST.fullmatch(url["host"]):  # as when a password holds a slash
        return hide("url", url[0])
    user = ""
    if url["user"]:
        name, colon, password = url["user"].partition(":")
        user = (f"{segment(name)}:" if colon else "") + _secret("password", password if colon else name, hide) + "@"
    path = "/".join(map(segment, url["path"].split("/")))
    return url["scheme"] + user + url["host"] + path + re.sub(r"(?<=[?&#])([^=&#]+=)?([^&#]*)", parameter, url["rest"])


def _text(name: str, text: str, hide: Hide) -> str:
    """A value that may hold a secret."""
    if "://" in text and (url := _URL.fullmatch(text)):
        return _url(url, hide)
    is_key = _KEY_LIKE.search(text) and re.fullmatch(r"[\w.+=-]+", text)
    return _secret(name or "key", text, hide) if _is_secret_name(name) or _SCHEME.match(text) or is_key else text


def _argument(name: str, word: str, hide: Hide) -> str:
    if _is_secret_name(name):
        return _secret(name, word, hide)
    if pair := re.fullmatch(r"(-*([\w.-]+)(?:=|: ?)(?!//))(.+)", word, re.DOTALL):  # --key=x, KEY=x, Header: x
        return pair[1] + _argument(pair[2], pair[3], hide)

    def within(found: re.Match[str]) -> str:
        return found[1] + _secret(found[2], found[3], hide) if _is_secret_name(found[2]) else found[0]

    if re.search(r"[\s{;]", word) and not _SCHEME.match(word):  # a line for a shell, JSON, or a connection string
        word = re.sub(r"""\w+://[^\s"']+""", lambda url: _text("", url[0], hide), word)
        return re.sub(r"""(-*([\w-]+)(?:"?[=:] ?|(?<=[a-z]) (?!-))["']?)(?=\S)((?:Bearer )?[^\s"';,]+)""", within, word)
    return _text(name, word, hide)


def in_command(words: Sequence[str], hide: Hide) -> list[str]:
    shown = list(words[:1])
    for before, word in pairwise(words):
        flag = before.lstrip("-") if re.fullmatch(r"--?[\w-]+", before) and not word.startswith("--") else ""
        shown.append(_argument(flag, word, hide))
    return shown


def in_setting(path: Sequence[str], value: Any, hide: Hide, *, private: bool) -> Any:
    """The value at this path of keys, the first of which is a setting's. A `private` one is kept out of `repr`."""
    name = path[-1]
    if path[0] == "upstreams":  # whole tables in one value
        private = any(key in _CREDENTIAL_TABLES for key in path[2:])
    if isinstance(value, dict):
        # A header's name with a colon or a space in it may be the whole line.
        keys = [hide(name, key) if private and re.search(r"[:=\s]", key) else key for key in value]
        return {
            key: in_setting([*path, key], item, hide, private=private)
            for key, item in zip(keys, value.values(), strict=True)
        }
    if isinstance(value, list):
        if name in ("command", "upstream_command") and all(isinstance(word, str) for word in value):
            return in_command(value, hide)
        return [in_setting(path, item, hide, private=private) for item in value]
    if not isinstance(value, str):
        return value
    if name.endswith("url") and (len(path) == 1 or not private) and (url := _URL.fullmatch(value)):
        return _url(url, hide)
    return _secret(name, value, hide) if private else _text(name, value, hide)


def careful_setup(options: argparse.Namespace) -> Setup:
    """One that also masks the secrets among a local server's arguments, which a failing server likes to quote."""
    setup = Setup(options)

    def register(name: str, value: str) -> str:
        setup.add_secret(value)
        return value

    for settings in setup.settings.values():
        for key in ("upstream_command", "command"):
            if isinstance(words := getattr(settings, key, None), list):
                in_command(words, register)
    return setup
