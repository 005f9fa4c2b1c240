"""Finds the passages of an answer that hold a phrase."""

import json
import re
from collections.abc import Iterator

from .answer import Answer, Position
from .splitter import WINDOW

CONTEXT_CHARS = 160
"""The most characters that are shown on either side of a match."""
LONGEST_MATCH = 10_000


def passages(answer: Answer, query: str, start: Position, context: int) -> Iterator[tuple[Position, str]]:
    """Yield each passage that holds the query, with its position. Case is ignored.

    If the phrase occurs nowhere, yield the passages that hold all of its words in any order.
    """
    words = [_word_pattern(word) for word in query.split()]
    phrase = re.compile(r"\s+".join(words), re.IGNORECASE)
    others: list[re.Pattern[str]] = []
    if len(words) > 1 and not any(_find(phrase, splitter.text, 0) for _, splitter in answer.parts):
        phrase, *others = (re.compile(word, re.IGNORECASE) for word in sorted(words, key=len, reverse=True))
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
        found = pattern.search(text, window, window + WINDOW + LONGEST_MATCH)
        if found:
            return found
    return None


def _word_pattern(word: str) -> str:
    """Return a pattern for the word that also matches its letters as JSON escapes, in either case."""
    if word.isascii():
        return re.escape(word)
    spellings = [{letter, *(json.dumps(case)[1:-1] for case in (letter.lower(), letter.upper()))} for letter in word]
    return "".join(f"(?:{'|'.join(map(re.escape, sorted(options)))})" for options in spellings)


def _widen(text: str, start: int, end: int, context: int) -> tuple[int, int]:
    """Widen a match by up to `context` characters on each side, and stop at a line break where there is one."""
    left, right = max(0, start - context), min(len(text), end + context)
    first_break, last_break = text.find("\n", left, start), text.rfind("\n", end, right)
    begin = first_break + 1 if left and first_break >= 0 else left
    finish = last_break if right < len(text) and last_break >= 0 else right
    return begin, finish
