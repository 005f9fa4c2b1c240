"""The template functions that take text apart: JSON, regular expressions and URLs."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_footbridge import Json, read_json

if TYPE_CHECKING:
    from regex import Match, Pattern

MATCH_SECONDS = 2.0
"""The standard library's `re` holds Python's global lock and cannot be stopped, so one bad match would hang the bridge.
The `regex` package releases the lock, and gives up after this time."""


def fromjson(text: Any) -> Any:
    """Read JSON that a result holds as text."""
    return read_json(_as_text(text))


def regex_search(text: Any, pattern: str) -> Any:
    """Return what the first match gives, or None."""
    with _compiled(pattern) as compiled:
        match = compiled.search(_as_text(text), concurrent=True, timeout=MATCH_SECONDS)
    return None if match is None else _groups(match)


def regex_findall(text: Any, pattern: str) -> list[Any]:
    """Return what each match gives."""
    with _compiled(pattern) as compiled:
        return [_groups(match) for match in compiled.finditer(_as_text(text), concurrent=True, timeout=MATCH_SECONDS)]


def regex_replace(text: Any, pattern: str, replacement: str) -> str:
    """Replace each match. The replacement may refer to groups."""
    with _compiled(pattern) as compiled:
        return compiled.sub(_as_text(replacement), _as_text(text), concurrent=True, timeout=MATCH_SECONDS)


def regex_escape(text: Any) -> str:
    """Return a pattern that matches exactly this text."""
    return re.escape(_as_text(text))


@contextlib.contextmanager
def _compiled(pattern: str) -> Iterator["Pattern[str]"]:
    """Yield the compiled pattern, and put what goes wrong with it into plain words."""
    import regex  # It is slow to import, and few facades need it.

    try:
        yield regex.compile(_as_text(pattern))
    except TimeoutError:
        raise ValueError(f"a regular expression took more than {MATCH_SECONDS:g} seconds to match") from None
    except regex.error as error:
        raise ValueError(f"a regular expression is malformed: {error}") from None


def _groups(match: "Match[str]") -> Any:
    """Return a table of the named groups, or else the only group, a list of the groups, or the whole match."""
    groups = list(match.groups()) or [match.group()]
    return match.groupdict() or (groups[0] if len(groups) == 1 else groups)


def parse_url(url: Any) -> Json:
    """Return the parts of a URL, which may be relative. Of a repeated query key, `query` has the last value."""
    parts = urlsplit(_as_text(url).strip())
    return {
        "scheme": parts.scheme,
        "host": parts.hostname,
        "port": parts.port,
        "path": parts.path,
        "segments": [unquote(segment) for segment in parts.path.split("/") if segment],
        "query": dict(parse_qsl(parts.query, keep_blank_values=True)),
        "fragment": unquote(parts.fragment),
    }


def _as_text(value: Any) -> str:
    """Refuse what `str` would spell in Python's way. An undefined value raises its own error."""
    if value is None or isinstance(value, bool | dict | list):
        raise TypeError(f"text is needed, and the value is {json.dumps(value, default=str)[:80]}")
    return str(value)
