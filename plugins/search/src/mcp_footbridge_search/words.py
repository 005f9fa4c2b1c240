"""Divides a text into the terms that are indexed and searched for.

English, Russian, Greek, Arabic, Hindi and Tamil words are stemmed. Chinese, Japanese, Korean and Thai are matched by
characters and pairs of them, and other languages by prefix. Accents are ignored.
"""

import re
import threading
import unicodedata
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any

import snowballstemmer  # type: ignore[import-untyped]

# These scripts leave out spaces, or join particles to words: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are no letters to a regular expression.
_RUN = re.compile(rf"([{_UNSPACED}]+)|([{_INDIC}]+|[^\W_{_UNSPACED}]+)")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STEMMERS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi", "TAMIL": "tamil"}
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about am an and any are as at be been being but by can could did do does for from had has have he her him
        his how i if in into is it its m may me might my of on or our please s shall she should so some such t than that
        the their them then there these they this those to us ve very was we were what when where which while who whom
        why will with would you your в во для и из как к на о от по с что это""",
    )
)
_stemming = threading.Lock()  # A stemmer has a state, so two threads must not use it at once.


def terms(text: str) -> list[str]:
    """Return the stems of the words and of the parts of identifiers. Unspaced scripts give characters and pairs."""
    return list(chain.from_iterable(map(_terms_of_chunk, text.split())))


@lru_cache(maxsize=50_000)
def _terms_of_chunk(chunk: str) -> tuple[str, ...]:
    if chunk.isascii() and chunk.isalpha() and chunk.islower():  # Most words are this simple.
        return () if chunk in _STOP_WORDS else (_stem(chunk),)
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", chunk)):
        if unspaced:
            found += [*unspaced, *(unspaced[start : start + 2] for start in range(len(unspaced) - 1))]
            continue
        parts = _PART.findall(word) if word.isascii() else _split_at_capitals(word)
        # The whole word counts too, so that "github" finds "GitHub".
        folded = [part.casefold() for part in (parts if len(parts) == 1 else [*parts, word])]
        found += [_stem(part) for part in folded if part not in _STOP_WORDS]
    return tuple(found)


def _split_at_capitals(word: str) -> list[str]:
    """Split an identifier in any script that has capitals, which `re` has no class for."""
    starts = [place for place in range(1, len(word)) if word[place].isupper() and word[place - 1].islower()]
    return [word[start:end] for start, end in pairwise([0, *starts, len(word)])]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script == "LATIN":
        word = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    with _stemming:
        return str(_stemmer(_STEMMERS.get(script, "english")).stemWord(word))


@cache
def _stemmer(language: str) -> Any:
    """Return a stemmer, which is PyStemmer's faster one where that is installed."""
    return snowballstemmer.stemmer(language)
