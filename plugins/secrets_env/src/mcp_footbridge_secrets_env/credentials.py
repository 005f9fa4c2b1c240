"""Tells which names and values are credentials."""

import base64
import contextlib
import re
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import unquote, unquote_plus

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

_SECRET_NAME = re.compile(
    r"auth(?!or(?!i[sz]))|key(?!word|board|space)|token|cookie|secret|passw|passphrase|credential|signature|session|bearer|jwt"
    r"|(^|[^a-z])(pwd|pass|pat|sid|sig|code)($|[^a-z])",
    re.IGNORECASE,
)
_KEY_LIKE = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}")
_USERINFO = re.compile(r"[^/]*//([^/?#]*)@")
_SCHEME = re.compile(r"(bearer|basic|token)\s+\S", re.IGNORECASE)
_SECRET_FLAG = re.compile(r"-*[\w-]*((?<!max.)token|api.?key|secret|password)", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"(lang|language|country|region|locale|currency|zip|postal)[-_]code"
    r"|[-_](file|path|dir|sock|mode|type|method|url|timeout|ttl)$|(max|next|page)[-_]?tokens?$",
    re.IGNORECASE,
)


def is_credential(name: str, value: str) -> bool:
    named = _SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name)
    return value.lower() not in ("", "true", "false", "0", "1") and bool(named or _SCHEME.match(value))


def header_secrets(name: str, value: str) -> tuple[str, list[str]]:
    """The credential in a header, and those of its parts that a server may echo on their own."""
    if "cookie" in name.lower():
        return value, cookie_secrets(value)
    scheme, _, rest = value.partition(" ")
    if not (rest and re.fullmatch(r"[A-Za-z][A-Za-z-]{1,19}", scheme)):
        return value, []
    token, parts = rest.strip(), re.findall(r'=\s*"?([^\s",=]+)', rest)
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            parts = [password or user, *([user] if _KEY_LIKE.search(user) else [])]
    return token, parts


def cookie_secrets(header: str) -> list[str]:
    """Not every cookie is one: masking the value of `consent=required` would damage every schema."""
    cookies = [(name, value.strip('" ')) for name, _, value in (cookie.partition("=") for cookie in header.split(";"))]
    return [value for name, value in cookies if is_credential(name, value) or _KEY_LIKE.search(value)]


def path_keys(url: str) -> list[str]:
    path = re.split("[?#]", url)[0].split("/")[3:]
    return [unquote(segment) for segment in path if _KEY_LIKE.search(segment)]


def url_credentials(url: str) -> dict[str, str]:
    """The credentials in a URL, decoded, by what they are called. The URL may still hold references."""
    found = {}
    if userinfo := _USERINFO.match(url):
        user, _, password = userinfo[1].partition(":")
        found["password"] = unquote(password or user)
    for pair in url.partition("#")[0].partition("?")[2].split("&"):
        name, _, value = pair.partition("=")
        if is_credential(name, value):
            found[f"query parameter {name}"] = unquote_plus(value) if "%" in value else value
    return found


def basic_tokens(url: str) -> list[str]:
    """A URL's user and password as they are sent, and a user that is itself the key."""
    if not (userinfo := _USERINFO.match(url)):
        return []
    user, _, password = map(unquote, userinfo[1].partition(":"))
    return [base64.b64encode(f"{user}:{password}".encode()).decode(), *([user] if _KEY_LIKE.search(user) else [])]


def command_secrets(words: Sequence[str]) -> list[str]:
    """Those that a local server's arguments plainly hold: after a flag such as `--token`, or within a URL."""
    named = [pair for pair in pairwise(words) if pair[0].startswith("-")] + [word.partition("=")[::2] for word in words]
    in_urls = [secret for word in words if "://" in word for secret in url_credentials(word).values()]
    return [value for name, value in named if _SECRET_FLAG.fullmatch(name) and not value.startswith("-")] + in_urls
