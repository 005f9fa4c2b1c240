"""Extracts the credentials from headers, cookies, URLs, variables and command lines, so that each can be masked."""

import base64
import contextlib
import json
import re
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import unquote, unquote_plus

from mcp_footbridge import is_credential_name, is_secret, looks_like_key, replace_credentials

_USERINFO = re.compile(r"[^/]*//([^/?#]*)@")
_SCHEME = re.compile(r"(bearer|basic|token)\s+\S", re.IGNORECASE)
_PATH_OR_URL = r"(~|\.{0,2}|[A-Za-z]:)[/\\][^\n=+]*|[A-Za-z][\w+.-]*://[^\s@?#]+"
_SCHEME_WITH_USER_NAMES = r"(?i)(postgres|mysql|maria|mongo|ssh|ftp)[\w+]*:$"  # Elsewhere, a lone user is a token.
_LOGIN_NAME = r"(?i)(log[io]ns?|auth|creds|credentials?|user_?pass\w*)$"
_FLAG = r"[\w.-]+"
_URL_ARGUMENT = r"(?:[\w.-]+=)?[A-Za-z][\w+.:-]*://\S+"
# What follows `--max-token`, `--auth` or `--no-auth` is a number, a mode or a path, which must not be masked.
_HARMLESS_FLAG = r"(?i)(max.token|auth|authentication)$"


def is_credential(name: str, value: str) -> bool:
    """Return whether a value is a credential by its name or scheme. A switch, a mode or a project's key is not."""
    return (is_credential_name(name, "possible") or bool(_SCHEME.match(value))) and is_secret(name, value)


def is_plain_location(value: str) -> bool:
    """Return whether a value looks like a path or a URL that has no password, query or key in it."""
    parts = re.split(r"[/\\]", value)
    return bool(re.fullmatch(_PATH_OR_URL, value)) and not any(looks_like_key(part, "likely") for part in parts)


def header_secrets(name: str, value: str) -> tuple[str, list[str]]:
    """Return the credential in a header, and those of its parts that a server may echo on their own."""
    if "cookie" in name.lower():
        return value, cookie_secrets(value)
    scheme, _, rest = value.partition(" ")
    if not (rest and re.fullmatch(r"[A-Za-z][A-Za-z-]{1,19}", scheme)):
        return value, []
    token = rest.strip()
    parts = re.findall(r'=\s*"?([^\s",=]+)', rest)  # These are the values in a list such as `key="a", nonce=b`.
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            parts = [password or user]
            if looks_like_key(user, "certain"):
                parts.append(user)
    return token, parts


def cookie_secrets(header: str) -> list[str]:
    """Return the cookies' values that are secret. Masking all, such as `consent=required`, would damage schemas."""
    secrets = []
    for cookie in header.split(";"):
        name, _, value = cookie.partition("=")
        value = value.strip('" ')
        if is_credential(name, value) or looks_like_key(value, "certain"):
            secrets.append(value)
    return secrets


def path_keys(url: str) -> list[str]:
    """Return the segments of a URL's path that look like keys."""
    without_query = re.split("[?#]", url)[0]
    segments = without_query.split("/")[3:]  # The first three parts are the scheme, an empty one and the host.
    return [unquote(segment) for segment in segments if looks_like_key(segment, "certain")]


def url_credentials(url: str) -> dict[str, str]:
    """Return a URL's decoded credentials, each under a label for messages. The URL may still hold references."""
    found = {}
    userinfo = _USERINFO.match(url)
    if userinfo:
        user, _, password = userinfo[1].partition(":")
        is_user_name = re.search(_SCHEME_WITH_USER_NAMES, url.partition("//")[0]) and not _is_key(user)
        if password or not is_user_name:
            found["password"] = unquote(password or user)
    query = url.partition("#")[0].partition("?")[2]
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        if is_credential(name, value):
            found[f"query parameter {name}"] = unquote_plus(value) if "%" in value else value
    return found


def _is_key(user: str) -> bool:
    return looks_like_key(user, "certain") and is_secret("", user)


def written_credentials(url: str) -> list[str]:
    """Return a URL's credentials as they are written, since decoding would damage a reference such as %DB_KEY%."""
    return list(url_credentials(url.replace("%", "%25")).values())


def url_parts(url: str) -> list[str]:
    """Return the parts of a URL that a reference could stand for, as they are written."""
    base, _, query = url.partition("?")
    values = [pair.partition("=")[2] for pair in query.split("&")]
    return [*written_credentials(url), *values, *re.split("[/@]", base), *re.split("[/@:]", base)]


def header_parts(value: str) -> list[str]:
    """Return the parts of a header that a reference could stand for: what follows a scheme, and each named value."""
    return [value.partition(" ")[2], *(pair.partition("=")[2] for pair in re.split("[;,]", value))]


def basic_tokens(url: str) -> list[str]:
    """Return a URL's user and password as Basic authentication sends them, and the user if that is itself a key."""
    userinfo = _USERINFO.match(url)
    if not userinfo:
        return []
    user, _, password = map(unquote, userinfo[1].partition(":"))
    token = base64.b64encode(f"{user}:{password}".encode()).decode()
    return [token, user] if looks_like_key(user, "certain") else [token]


def _is_secret_flag(flag: str) -> bool:
    if not re.fullmatch(_FLAG, flag) or re.search(_HARMLESS_FLAG, flag):
        return False
    return is_credential_name(flag, "likely")


def _flag_secrets(words: Sequence[str]) -> list[str]:
    flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-")]
    for word in words:
        flag, _, value = word.partition("=")
        flags.append((flag, value))
    return [value for flag, value in flags if _is_secret_flag(flag) and not value.startswith("-")]


def written_command_credentials(words: Sequence[str]) -> list[str]:
    """Return the credentials in a local server's arguments as they are written.

    A URL within a longer text is left out. That text may be a script, in which a shell fills in the references.
    """
    urls = [word for word in words if re.fullmatch(_URL_ARGUMENT, word)]
    return [*_flag_secrets(words), *(part for url in urls for part in written_credentials(url))]


def command_secrets(words: Sequence[str]) -> list[str]:
    """Return the secrets in a local server's arguments: those after a flag such as `--token`, or within a value."""
    secrets = [*_flag_secrets(words), *_secrets_within(words)]
    for word in words:
        if "://" in word:
            secrets += url_credentials(word).values()
    return list(dict.fromkeys(filter(None, secrets)))


def value_secrets(name: str, value: str) -> list[str]:
    """Return the secrets within a variable's value, such as the password of a connection string or of `user:password`.

    Whether the value is a secret as a whole is for the caller to say, since the user may have declared it public.
    """
    secrets = [
        *url_credentials(value).values(),
        *_secrets_within([_as_variable(name, value)]),
        *command_secrets([value]),
    ]
    return list(dict.fromkeys(filter(None, secrets)))


def _as_variable(name: str, value: str) -> str:
    """Return `NAME=value` with a name that has only the value's parts searched, and says whether it is a login."""
    label = "login" if re.search(_LOGIN_NAME, name) else "user" if re.search("(?i)users?$", name) else "value"
    return f"{label}={value}"


def _secrets_within(words: Sequence[str]) -> list[str]:
    """Return each credential and those that it holds in turn, both as they are written and as they are decoded."""
    outer = _credentials(words)
    inner = [found for name, secret in outer for found in _credentials([_as_variable(name, secret)])]
    secrets = []
    for _, secret in [*outer, *inner]:
        secrets += [secret, unquote(secret), secret.strip("\"'")]
        with contextlib.suppress(ValueError):
            secrets.append(json.loads(f'"{secret}"'))
    return secrets


def _credentials(words: Sequence[str]) -> list[tuple[str, str]]:
    found = []

    def collect(name: str, secret: str) -> str:
        if "${" not in secret:  # The program fills such a reference in.
            found.append((name, secret))
        return secret

    replace_credentials(words, collect)
    return found
