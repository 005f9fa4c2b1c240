"""Finds the passages of an answer that hold a phrase."""

import json
import re
from collections.abc import Iterator

from .answer import Answer, Place

REACH = 160
"""Characters shown on either side of a match."""


def passages(answer: Answer, query: str, start: Place, reach: int) -> Iterator[tuple[Place, str]]:
    """Case is ignored. If the phrase is nowhere, passages with all its words in any order take its place."""
    words = [_either_spelling(word) for word in query.split()]
    phrase = re.compile(r"\s+".join(words), re.IGNORECASE)
    others: list[re.Pattern[str]] = []
    if len(words) > 1 and not any(phrase.search(document.text) for _, document in answer.parts):
        phrase, *others = (re.compile(word, re.IGNORECASE) for word in sorted(words, key=len, reverse=True))
    for index in range(start.part, len(answer.parts)):
        text = answer.parts[index][1].text
        shown = after = start.offset if index == start.part else 0
        while found := phrase.search(text, after):
            begin, end = _around(text, found.start(), min(found.end(), found.start() + reach), reach)
            begin, after = max(begin, min(shown, found.start())), found.end()
            if all(other.search(text, begin, end) for other in others):
                yield Place(index, begin), text[begin:end]
                shown = end
                while (inside := phrase.search(text, after, end)) is not None:
                    after = inside.end()


def _either_spelling(word: str) -> str:
    """Much JSON spells what is not ASCII as escapes, which have no case to ignore."""
    if word.isascii():
        return re.escape(word)
    spellings = [{letter, *(json.dumps(case)[1:-1] for case in (letter.lower(), letter.upper()))} for letter in word]
    return "".join(f"(?:{'|'.join(map(re.escape, sorted(options)))})" for options in spellings)


def _around(text: str, start: int, end: int, reach: int) -> tuple[int, int]:
    """Whole lines, as far as they are within reach."""
    left, right = max(0, start - reach), min(len(text), end + reach)
    first_break, last_break = text.find("\n", left, start), text.rfind("\n", end, right)
    begin = first_break + 1 if left and first_break >= 0 else left
    return begin, last_break if right < len(text) and last_break >= 0 else right
