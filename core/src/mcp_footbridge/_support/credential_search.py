"""Finds the credentials within a command, a URL, a connection string, JSON or a shell script."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .credentials import (
    ISSUED_TOKEN,
    SCHEME,
    is_credential_name,
    is_secret,
    looks_like_key,
    looks_like_password,
    looks_random,
    name_words,
)

_URL = r"""(?<![\w+.-])(?P<scheme>[\w+.-]+)://(?P<rest>[^\s"]+)"""
_USERINFO = r"(?P<user>[^/?#:;]*?)(?::(?P<password>(?!\d+[/?;])[^/?#]*|(?!\d+[/?;])[^@]*))?@(?![^/?#]*@)"
_SCHEME_WITH_USER_NAMES = r"(?i)postgres|mysql|maria|mongo|ssh|ftp"
_BEFORE_AN_ID = r"d|(project|account|workspace|org|folder|zone|tenant|database|commit)s?|archive|blob|tree|raw"
_LOGINS = (
    r"(?<![\w.-])[\w.-]+:(\S+)@(?:tcp|unix)\(",  # Go's MySQL driver
    r"jdbc:oracle:\w+:[\w.-]+/(\S+)@",
    r"^[A-Za-z]\w*/([^\s/]+)@(?://)?[\w.-]+(?::\d+[/:]|/)\w",  # Oracle's own tools
    r"^[A-Za-z]\w*/([^\s/]+)@[A-Z][A-Z_\d]+(?<!HEAD)$",  # The same, with a database's alias
    r"^[\w.-]+:(?!//)([^\s:]+)@(?!sha256:)[\w.-]+(?::\d+|/\w)",  # A URL without its scheme
    r"^(?:\w+/)?[A-Za-z0-9]{20,}:([\w+/=-]{16,})$",  # A key's id, then its secret
    r"\bBearer +([\w+/=.~-]{8,}|\$\{\w+\})",
    f"({ISSUED_TOKEN})",
)
"""Credentials that their syntax alone gives away. The group is the secret."""
_NAME_BEFORE_VALUE = r"""(?<![\w.%\[\]/@-])-*(?P<name>[\w.%\[\]-]+)(?:\\*["'] ?: *| ?= ?|:(?!//) ?)(?=\S)"""
_CONNECTION_STRING = r"(\S{1,200}=)?(\w[\w ]*+=|\w++:)[^;]*+;\s*\w[\w ]*+="  # As ODBC has it.
_DEEPEST_VALUE = 8
"""Within this many values, only a sure name still counts. Otherwise `a=a=a=…` would take very long."""
_QUOTED = r"""(?s)(\\*["'])(?P<value>.*?)(?<!\\)\1(?!["'])"""
_SHELL_WORD = r""""([^"]*)"|'([^']*)'|([^\s"']+)"""
_SHELL_VARIABLE = r"\$[A-Z_][A-Z_0-9]*|\$\(.*"
_LAUNCHERS = r"npx|bunx|pnpx|pnpm|npm|yarn|uvx?|pipx|cargo|docker|podman|mkdir"
_PORTS = r"(?:[\d.]+:)?[\d-]+:[\d-]+(/\w+)?|22|80|443|1433|1521|27017|[3-9]\d{3}"


class _Span(NamedTuple):
    """Where a credential stands in a text, and a name for it."""

    name: str
    start: int
    end: int

    def shifted(self, offset: int) -> "_Span":
        return _Span(self.name, self.start + offset, self.end + offset)


def replace_credentials(words: Sequence[str], replace: Callable[[str, str], str], *, guess: bool = False) -> list[str]:
    """Return the words with each credential in them replaced by what `replace(name, credential)` returns.

    The words are a command, or one text, or a variable as the one word `NAME=value`. A credential may be a `${NAME}`
    reference. With `guess`, a value counts as a credential if it only looks like one, although it may be an id.
    """
    replaced = []
    for word, spans in zip(words, _Search(guess).in_command(words), strict=True):
        kept: list[_Span] = []
        for span in spans:  # Of two that overlap, the one that was found first wins.
            if span.start < span.end and all(span.end <= one.start or one.end <= span.start for one in kept):
                kept.append(span)
        text, position = "", 0
        for name, start, end in sorted(kept, key=lambda span: span.start):
            is_filled_by_shell = " " in word and re.fullmatch(_SHELL_VARIABLE, word[start:end])
            if not is_filled_by_shell:
                text += word[position:start] + replace(name, word[start:end])
                position = end
        replaced.append(text + word[position:])
    return replaced


class _Search:
    """Yields the spans of credentials, with the surest first. They may overlap."""

    def __init__(self, guess: bool) -> None:
        self._guess = guess

    def in_command(self, words: Sequence[str]) -> Iterator[list[_Span]]:
        for index, word in enumerate(words):
            yield [*self._after_flag(words, index), *self._in_word(word)]

    def _after_flag(self, words: Sequence[str], index: int) -> Iterator[_Span]:
        word, flag = words[index], words[index - 1] if index else ""
        if re.fullmatch(r"-p[^=].*", word) and not re.fullmatch(r"-p(ort|ath|ro[a-z]+|ass[a-z]*)|-p[a-z-]+=.*", word):
            if _is_password_option(words, index, word[2:]):
                yield _Span("password", 2, len(word))
        elif re.match(r"--|-\w$", word):
            return
        elif flag in ("-p", "-P"):
            if _is_password_option(words, index - 1, word):
                yield _Span("password", 0, len(word))
        elif flag == "-a" and any(one.endswith("redis-cli") for one in words):
            yield _Span("password", 0, len(word))
        elif flag in ("-u", "--user") and index - 1 in _launcher_words(tuple(words)):
            return  # Docker takes a user and a group.
        elif re.fullmatch(r"--?[\w.-]+", flag):
            yield from self._named(flag.lstrip("-"), word)
        elif index > 1 and words[index - 2] in ("-H", "--headers") and re.fullmatch(r"[\w-]+", flag):
            yield from self._named(flag, word)  # mcp-proxy takes a header as two words.
        elif index and not flag.endswith((":", "=")) and not re.search(r"/|=[^=]", word):
            yield from self._named("", word)

    def _named(self, name: str, value: str) -> Iterator[_Span]:
        """Judge a value as a whole, and then as a user's name with a password."""
        is_named = is_credential_name(name, "possible")
        scheme = re.match(SCHEME, value)
        login = re.fullmatch(r"(?!.*@[\w.-]+:\d+$)[A-Za-z][\w.@+-]*([:/])(?!/)(\S+)", value)
        if login and not is_named and _is_login(name, login[1], login[2]):
            yield _Span("password", *login.span(2))
        elif (is_named or (self._guess and not re.search(r"=[^=]", value))) and is_secret(name, value):
            yield _Span(name or "key", scheme.end() if scheme else 0, len(value))

    def _in_word(self, word: str) -> Iterator[_Span]:
        pair = re.fullmatch(r"(?s)-*([\w.-]+)(?:=|:(?!//) ?)(.+)", word)
        if pair:
            # In `Password=x;Server=y` and in `TOKEN=x serve --port 1`, the first value is not all the rest.
            is_list = re.match(r"""(?s)\w+=(["']|.*([;\s]\w[\w ]*=[^=]| -|&&))""", word)
            whole = [] if is_list else self._named(pair[1], pair[2])
            yield from (span.shifted(pair.start(2)) for span in whole)
        text, offset = (pair[2], pair.start(2)) if pair else (word, 0)
        for url in re.finditer(_URL, word):
            yield from (span.shifted(url.start("rest")) for span in self._in_url(url["scheme"], url["rest"]))
        for name, start, end in _named_values(word):
            yield from (span.shifted(start) for span in self._named(name, word[start:end]))
        for pattern in _LOGINS:
            for start, part in {0: word, offset: text}.items():
                yield from (_Span("password", *login.span(1)).shifted(start) for login in re.finditer(pattern, part))
        parts = [part.span(part.lastindex or 0) for part in re.finditer(_SHELL_WORD, text)]
        if len(parts) > 1:  # The text may be a shell's command, or a list in JSON.
            parts = [(start, end) for start, end in parts if text[start:end] not in ("[", ",", "]")]
            words = [text[start:end] for start, end in parts]
            for index, (start, _) in enumerate(parts):
                yield from (span.shifted(offset + start) for span in self._after_flag(words, index))

    def _in_url(self, scheme: str, rest: str) -> Iterator[_Span]:
        """Search what follows a URL's scheme, up to its query, and the bare keys after that."""
        userinfo = re.match(_USERINFO, rest)
        if userinfo and userinfo["password"]:
            yield _Span("password", *userinfo.span("password"))
            if looks_random(userinfo["user"]):
                yield _Span("key", *userinfo.span("user"))
        elif userinfo and (looks_random(userinfo["user"]) or not re.search(_SCHEME_WITH_USER_NAMES, scheme)):
            yield _Span("password", *userinfo.span("user"))
        address = re.split(r"[?#;']", rest)[0]
        is_hook = "hook" in address.lower()
        before = ""
        for segment in re.finditer(r"(?<=/)[^/]+", address):
            text = segment[0]
            is_key = looks_random(text) and (self._guess or is_hook or looks_like_key(text, "certain"))
            ends_hook = (
                is_hook and segment.end() == len(address) and re.fullmatch(r"\w{12,}|(?=.*[A-Z\d])[\w-]{8,}", text)
            )
            if (is_key or ends_hook) and not re.fullmatch(_BEFORE_AN_ID, before):
                yield _Span("key", *segment.span())
            before = text
        for bare in re.finditer(r"(?<=[?#&])[^=&#]+(?![^&#])", rest):
            yield from (span.shifted(bare.start()) for span in self._named("", bare[0]))


def _named_values(text: str) -> Iterator[_Span]:
    """Yield each value that follows a name, also within another value, as in `OPTIONS=password=x`."""
    is_connection_string = ";" in text and bool(re.match(_CONNECTION_STRING, text))
    open_ends: list[int] = []
    for name in re.finditer(_NAME_BEFORE_VALUE, text):
        open_ends = [end for end in open_ends if end > name.start()]
        if len(open_ends) < _DEEPEST_VALUE or is_credential_name(name["name"], "likely"):
            start, end = _value_at(text, name, is_connection_string=is_connection_string)
            open_ends = [*open_ends, end][-_DEEPEST_VALUE:]
            yield _Span(name["name"], start, end)


def _value_at(text: str, name: re.Match[str], *, is_connection_string: bool) -> tuple[int, int]:
    """Return the span of the value that follows a name. Where it ends depends on the syntax around it."""
    before = text[: name.start()]
    if re.compile(_QUOTED).match(text, name.end()):
        pattern = _QUOTED
    elif before.endswith(("?", "&", "#")) and not before.endswith("&&"):
        pattern = r"""(?P<value>[^\s"'&#]*)"""
    elif is_connection_string:
        pattern = r"\{?(?P<value>(?<=\{)(?:[^}]|\}\})*|[^;]*?(?=\s*(?:;|$)))"
    elif re.search(r"""["'] ?: *$""", name[0]):  # In JSON, only a number is left that can be a secret.
        pattern = r"(?P<value>\d*)"
    else:
        pattern = rf"""(?P<value>(?:{SCHEME})?[^\s"']*?)(?=[\s"']|$|[;,](?:\s|$|[\w-]+[=:]))"""
    found = re.compile(pattern).match(text, name.end())
    return found.span("value") if found else (name.end(), name.end())


def _is_login(name: str, separator: str, rest: str) -> bool:
    """Tell whether a value such as `app:x` or `app/x` is a user's name and a password."""
    words = name_words(name)
    if re.search(r"\b(log[io]ns?|userinfo)$", words) or looks_like_password(rest):
        return True
    has_address = re.search(r"@.*[/:(]", rest)  # The password then ends before it.
    return separator == ":" and not has_address and bool(re.search(r"^u$|\busers?$", words))


@functools.lru_cache(maxsize=1)  # It is asked for each flag of a command.
def _launcher_words(words: tuple[str, ...]) -> set[int]:
    """Return the indexes of the words that a program such as npx or docker reads, and not the server that it starts."""
    indexes, is_launching, previous = set(), False, ""
    for index, word in enumerate(words):
        if is_launching:
            indexes.add(index)
        is_value = re.fullmatch(r"-[pevuwf]|--(?!rm|yes|quiet|init)[\w-]+", previous)
        if re.fullmatch(rf"(.*[/\\])?({_LAUNCHERS})(\.exe|\.cmd)?", word):
            is_launching = True
        elif not (word.startswith("-") or is_value or word in ("run", "exec", "dlx", "tool", "compose")):
            is_launching = False
        previous = word
    return indexes


@functools.lru_cache(maxsize=1)  # It is asked for each `-p` of a command.
def _logs_in(command: str) -> bool:
    return bool(re.search(r"(^| )(-[uU] ?|--user(name)?[ =])(?!\S+\.py)[\w$]|\b(mysql|mariadb|sshpass) ", command))


def _is_password_option(words: Sequence[str], index: int, value: str) -> bool:
    """Tell whether the `-p` at an index gives a password. It also stands for port, package, path and project."""
    if re.fullmatch(_PORTS, value) or index in _launcher_words(tuple(words)):
        return False
    if _logs_in(" ".join(words)):
        return True
    is_name = re.fullmatch(r"\d{1,5}|[a-z_.,-]+|[a-z]+(-[a-z0-9]+)+|\$\{\w+\}.*|[@~./].*|[A-Za-z]:[/\\].*", value)
    return not (is_name or " " in value or re.fullmatch(r"[\w./-]+\.[a-z]{2,6}", value))
