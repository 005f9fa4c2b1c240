"""Finds the names of an upstream's own user, database and server, which some people also use as its password."""

import base64
import contextlib
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from urllib.parse import unquote

from mcp_footbridge import Address

_NAMING_KEY = r"(?i)(user([-_ ]?(name|id))?|uid|login|db|database|(db|database)[-_]?name|host(name)?|server|^-[udh])$"
_URL = r"://(?:(?P<user>[^\s/:@]*):[^\s/]*@)?(?P<host>[^\s/:?#@]*)[^\s/?#]*(?:/(?P<database>[^\s/?#;]+)(?![^\s?#;]))?"
_SETTING = r"([\w-]+(?: [Ii][Dd])?)=([^\s;&]+)"


def own_names(upstream: str, address: Address, headers: Mapping[str, str]) -> set[str]:
    """Return the names, without regard to case. They stand in URLs, connection strings, variables and arguments."""
    texts = [address.url, *address.command, *address.env.values()]
    pairs = [*address.env.items(), *pairwise(address.command)]
    pairs += [pair for text in texts for pair in re.findall(_SETTING, text)]
    names = [upstream, *_basic_users(headers), *(value for key, value in pairs if re.search(_NAMING_KEY, key))]
    for text in texts:
        for found in re.finditer(_URL, text):
            is_web = text[: found.start()].lower().endswith(("http", "https"))  # Its path may be a key.
            parts = [found["user"], found["host"], None if is_web else found["database"]]
            names += [unquote(part) for part in parts if part]
    return {name.casefold() for name in names}


def _basic_users(headers: Mapping[str, str]) -> Iterator[str]:
    for value in headers.values():
        scheme, _, token = value.partition(" ")
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                if password:
                    yield user
