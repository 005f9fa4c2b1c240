"""Tells which names and values are credentials."""

import base64
import contextlib
import re
from urllib.parse import unquote, unquote_plus

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

_SECRET_NAME = re.compile(
    r"auth(?!or(?!i[sz]))|key|token|cookie|secret|passw|passphrase|credential|signature|session|bearer|jwt"
    r"|(^|[^a-z])(pwd|pass|pat|sig|code)($|[^a-z])",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"(bearer|basic|token)\s+\S", re.IGNORECASE)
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
        return value, [cookie.partition("=")[2].strip('" ') for cookie in value.split(";")]
    scheme, _, rest = value.partition(" ")
    if not (rest and re.fullmatch(r"[A-Za-z][A-Za-z-]{1,19}", scheme)):
        return value, []
    token, parts = rest.strip(), re.findall(r'=\s*"?([^\s",=]+)', rest)
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            parts = [password or user]
    return token, parts


def url_credentials(url: str) -> dict[str, str]:
    """The credentials in a URL, decoded, by what they are called. The URL may still hold references."""
    found = {}
    if userinfo := re.match(r"[^/]*//([^/?#]*)@", url):
        user, _, password = userinfo[1].partition(":")
        found["password"] = unquote(password or user)
    for pair in url.partition("#")[0].partition("?")[2].split("&"):
        name, _, value = pair.partition("=")
        if is_credential(name, value):
            found[f"query parameter {name}"] = unquote_plus(value) if "%" in value else value
    return found
