"""Reads YAML as OpenAPI means it: version 1.2, with strings for keys.

PyYAML's own loaders read `no` and dates as 1.1 does, refuse an anchor that is defined again, multiply `<<` keys and
overflow the C stack on deep nesting. So only its parser is used. An alias shares its value, and is never expanded.

Common faults are tolerated. A control character is read as a space, a backslash that escapes nothing is kept, and a
one-line `description`, `summary` or `title` may lack its quotes.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from mcp_footbridge import raise_if_cancelled, read_json

from ..values import as_dict, as_list

MAX_DEPTH = 500

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
# YAML forbids control characters, and only version 1.1 takes U+0085, U+2028 and U+2029 for line breaks.
_ODD_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_CODE_OR_BREAK = re.compile(r"x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[\r\n\0]")
# This is a text on one line: the next line that is not blank is indented no deeper than its key.
_PROSE_LINE = re.compile(
    r"(?m)^(?P<key>(?P<indent> *)(description|summary|title): +)(?P<value>\S.*)$(?!\n+(?P=indent) )"
)
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99}|(?=\.[0-9]))(?P<fraction>(\.[0-9]*)?([eE][-+]?[0-9]+)?)")


@dataclass
class _OpenCollection:
    """A mapping or a sequence whose end is yet to come."""

    value: Any
    key: str | None = None

    def add(self, value: Any, spelling: str = "") -> None:
        """Add the next item, key or value. A key is kept as it was spelled, so that `404` stays a string."""
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is None:
            self.key = spelling
        elif self.key == "<<":
            for merged in as_list(value) or [value]:
                self.value.update(as_dict(merged) | self.value)
            self.key = None
        else:
            self.value[self.key], self.key = value, None


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.style == '"':  # This joins the halves of an escaped surrogate pair.
        return event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return event.value
    number = _NUMBER.fullmatch(event.value)
    if number:
        with contextlib.suppress(ValueError):  # JSON lacks spellings such as `+1.5` and `.5`.
            return read_json(event.value)
        return float(event.value) if number["fraction"] else int(event.value)
    return _WORDS.get(event.value, event.value)


class _LenientParser(yaml.SafeLoader):
    """PyYAML's slow parser. Unlike the fast one, it takes escaped surrogates, and a tab that begins a block of text.

    A backslash that escapes nothing is kept as it is.
    """

    @property  # type: ignore[misc]
    def ESCAPE_REPLACEMENTS(self) -> dict[str, str]:
        """The scanner looks this up when it stands just behind a backslash."""
        known = yaml.SafeLoader.ESCAPE_REPLACEMENTS
        if _CODE_OR_BREAK.match(self.prefix(9)):
            return known
        char = self.peek()
        return {char: "\\" + char} | known


def _quoted_if_invalid(line: re.Match[str]) -> str:
    key, value = line["key"], line["value"].strip()
    try:
        list(yaml.parse(f"key: {value}", _LenientParser))
    except yaml.YAMLError:
        is_quoted = value[0] in "'\"" and value[0] == value[-1]
        return key + json.dumps(value[1:-1] if is_quoted else value, ensure_ascii=False)
    return line[0]


def _repaired(text: str) -> str:
    """Mend what pasted prose does to YAML: a stray carriage return, a tab on a blank line, or missing quotes."""
    text = text.replace("\r\n", "\n").replace("\r", " " if "\n" in text else "\n")
    return _PROSE_LINE.sub(_quoted_if_invalid, re.sub(r"(?m)^[ \t]+$", "", text))


def _attempts(text: str) -> Iterator[tuple[str, Any]]:
    """Yield each text to try with its parser, the fast one first."""
    fast = getattr(yaml, "CSafeLoader", _LenientParser)
    yield text, fast
    repaired = _repaired(text)
    if repaired != text:
        yield repaired, fast
        yield repaired, _LenientParser
    yield text, _LenientParser


def load(text: str) -> Any:
    """Return the first document in the text. Raise `ValueError` if it cannot be read."""
    failures = []
    for attempt, parser in _attempts(_ODD_CHARACTER.sub(" ", text.rstrip("\x1a\0"))):
        try:
            return _build(yaml.parse(attempt, parser))
        except yaml.MarkedYAMLError as error:  # Its own message quotes the file, which might not be a document at all.
            failures.append((error.problem_mark.line + 1 if error.problem_mark else 1, str(error.problem)))
        except (yaml.YAMLError, OverflowError):
            failures.append((1, "an invalid character"))
    line, problem = max(failures)  # The attempt that got furthest has found the real fault.
    raise ValueError(f"it is neither JSON nor YAML ({problem[:200]} at line {line})")


def _build(events: Iterable[yaml.Event]) -> Any:
    stack = [_OpenCollection([])]
    anchors: dict[str | None, tuple[Any, str]] = {}
    for event in events:
        raise_if_cancelled()
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = _scalar(event), event.value
            stack[-1].add(*anchors[event.anchor])
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_OpenCollection({} if isinstance(event, yaml.MappingStartEvent) else []))
            anchors[event.anchor] = stack[-1].value, ""
            if len(stack) > MAX_DEPTH:
                raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            stack[-1].add(ended.value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"its alias *{event.anchor} has no anchor")
            stack[-1].add(*anchors[event.anchor])
    return next(iter(stack[0].value), None)
