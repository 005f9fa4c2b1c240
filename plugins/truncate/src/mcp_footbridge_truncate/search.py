"""Finds the passages of an answer that hold a phrase."""

import re
from collections.abc import Iterator

from mcp_footbridge import raise_if_cancelled

from .answer import Answer, Position
from .splitter import WINDOW

CONTEXT_CHARS = 160
"""The most characters that are shown on either side of a match."""
LONGEST_MATCH = 10_000

# Each time that JSON is put into a JSON string, the backslashes of its escapes double. Three levels are allowed for.
_ESCAPE = r"\\{1,4}"
_AMPERSAND = rf"(?:&|{_ESCAPE}u0026)"
_SPACE = rf"(?:\s|{_ESCAPE}(?:[nrtf]|u00(?:0[9acd]|20|a0)|u202[89f])|{_AMPERSAND}nbsp;|%20)+"


def passages(answer: Answer, query: str, start: Position, context: int) -> Iterator[tuple[Position, str]]:
    """Yield each passage that holds the query, with its position. Case and escapes are ignored.

    If the phrase occurs nowhere, yield the passages that hold all of its words in any order.
    """
    words = [_word_pattern(word) for word in sorted(query.split(), key=len, reverse=True)]
    phrase = re.compile(_SPACE.join(map(_word_pattern, query.split())), re.IGNORECASE)
    others: list[re.Pattern[str]] = []
    if len(words) > 1 and not any(_find(phrase, splitter.text, 0) for _, splitter in answer.parts):
        phrase, *others = (re.compile(word, re.IGNORECASE) for word in words)
    for index in range(start.part, len(answer.parts)):
        text = answer.parts[index][1].text
        search_from = start.offset if index == start.part else 0
        shown_until = search_from
        while True:
            found = _find(phrase, text, search_from)
            if found is None:
                break
            search_from = found.end()
            match_end = min(found.end(), found.start() + context)
            begin, end = _widen(text, found.start(), match_end, context)
            # Repeat nothing of the previous passage, except to show the match from its start.
            begin = max(begin, min(shown_until, found.start()))
            if all(other.search(text, begin, end) for other in others):
                yield Position(index, begin), text[begin:end]
                shown_until = end
                for already_shown in phrase.finditer(text, search_from, end):
                    search_from = already_shown.end()


def _find(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
    """Return the first match from `start`. Between two windows, other threads run and a cancellation takes effect."""
    for window in range(start, len(text), WINDOW):
        raise_if_cancelled()
        found = pattern.search(text, window, window + WINDOW + LONGEST_MATCH)
        if found:
            return found
    return None


def _word_pattern(word: str) -> str:
    """Return a pattern for the word, in which each character may be escaped."""
    pattern = ""
    for backslashes, character in re.findall(r"(?=.)(\\*)(.?)", word):
        piece = _character_pattern(character) if character else ""
        if backslashes:
            count = len(backslashes)
            # The group is atomic, or else a text full of backslashes could be matched in countless ways.
            piece = rf"(?>(?:(?:{_ESCAPE}u005c|%5c){{{count}}}|\\{{{count},{8 * count}}}){piece})"
        pattern += piece
    return pattern


def _character_pattern(character: str) -> str:
    """Return a pattern for a character: as it is, or escaped for JSON, for HTML or for a URL."""
    from html.entities import codepoint2name  # It is large, and many bridges never search.

    options = [re.escape(character)]
    for case in sorted({case for case in (character, character.lower(), character.upper()) if len(case) == 1}):
        units = case.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        options.append("".join(f"{_ESCAPE}u{unit}" for unit in units))
        if not (case.isascii() and case.isalnum()):
            code = ord(case)
            name = "apos" if case == "'" else codepoint2name.get(code)
            entities = [f"#0{{0,4}}{code}", f"#x0{{0,4}}{code:x}", *([name] if name else [])]
            options.append(f"{_AMPERSAND}(?:{'|'.join(entities)});")
            options.append("%" + case.encode("utf-8", "surrogatepass").hex("%"))
    if not character.isalnum():
        options.append(rf"\\{{1,7}}{re.escape(character)}")
    return f"(?:{'|'.join(options)})"


def _widen(text: str, start: int, end: int, context: int) -> tuple[int, int]:
    """Widen a match by up to `context` characters on each side, and stop at a line break where there is one."""
    left, right = max(0, start - context), min(len(text), end + context)
    first_break, last_break = text.find("\n", left, start), text.rfind("\n", end, right)
    begin = first_break + 1 if left and first_break >= 0 else left
    finish = last_break if right < len(text) and last_break >= 0 else right
    return begin, finish
