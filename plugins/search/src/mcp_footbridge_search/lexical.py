"""Ranks tools by the words of a query, with BM25 over weighted fields (BM25F)."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from statistics import fmean

from mcp_footbridge import Json, subschemas

from . import related
from .definitions import member, split_name, text_at
from .summary import parameters
from .words import terms

K1, B = 1.2, 0.75  # These are BM25's usual constants.
WEIGHTS = {"name": 3.0, "upstream": 2.0, "description": 1.0, "parameters": 0.5, "enums": 0.5, "details": 0.2}
MAX_FIELD_CHARS = 4000
RELATED_WEIGHT = 0.8
"""A related word counts this share of a word of the query, times its similarity."""
PREFIX_SIMILARITY, MIN_PREFIX, MAX_PREFIXED = 0.5, 4, 8


class LexicalIndex:
    """The index of one list of tools, which it knows by their positions. It is never changed."""

    def __init__(self, tools: list[Json]) -> None:
        self.tools = tools
        documents = [_fields(tool) for tool in tools]
        frequencies: dict[str, dict[int, float]] = defaultdict(dict)
        for field, weight in WEIGHTS.items():
            filled = {number: fields[field] for number, fields in enumerate(documents) if fields[field]}
            usual_length = fmean([*map(len, filled.values())] or [1])
            for number, words in filled.items():
                share = weight / (1 - B + B * len(words) / usual_length)
                for term, count in Counter(words).items():
                    row = frequencies[term]
                    row[number] = row.get(number, 0) + count * share
        self._postings = {
            term: {number: frequency / (K1 + frequency) for number, frequency in row.items()}
            for term, row in frequencies.items()
        }
        self._vocabulary = sorted(self._postings)
        self.positions = {tool["name"]: number for number, tool in enumerate(tools)}
        related.load()  # The first search would otherwise read the table in the event loop.

    def scores(self, query: str) -> dict[int, float]:
        """Return the score of each tool that matches at all."""
        total: dict[int, float] = {}
        for term in dict.fromkeys(terms(query)):
            for number, score in self._scores_for(term).items():
                total[number] = total.get(number, 0) + score
        return total

    def _scores_for(self, term: str) -> dict[int, float]:
        """A tool gets its best match alone, so that many loosely related words do not outweigh the word itself."""
        rarity = self._rarity(term)
        best = {number: rarity * strength for number, strength in self._postings.get(term, {}).items()}
        for other, similarity in (self._sharing_a_prefix(term) | related.neighbours(term)).items():
            if other in self._postings:
                weight = RELATED_WEIGHT * similarity * min(rarity, self._rarity(other))
                for number, strength in self._postings[other].items():
                    if weight * strength > best.get(number, 0):
                        best[number] = weight * strength
        return best

    def _rarity(self, term: str) -> float:
        count = len(self._postings.get(term, ()))
        return math.log(1 + (len(self.tools) - count + 0.5) / (count + 0.5))

    def _sharing_a_prefix(self, term: str) -> dict[str, float]:
        """Find abbreviations, compounds, and the endings of languages that have no stemmer here."""
        if len(term) < MIN_PREFIX:
            return {}
        start = bisect_left(self._vocabulary, term)
        longer = [other for other in self._vocabulary[start : start + MAX_PREFIXED] if other.startswith(term)]
        shorter = [term[:length] for length in range(max(MIN_PREFIX, len(term) - MAX_PREFIXED), len(term))]
        return {other: PREFIX_SIMILARITY for other in [*longer, *shorter] if other != term}


def _fields(tool: Json) -> dict[str, list[str]]:
    upstream, name = split_name(tool["name"])
    title = text_at(tool, "title") or text_at(member(tool, "annotations"), "title")
    fields, _ = parameters(tool)
    root = member(tool, "inputSchema")
    forms = [form for field in fields.values() for form in subschemas(field, root)]
    enums = [form.get("enum") or member(form, "items").get("enum") for form in forms]
    texts = {
        "name": name,
        "upstream": upstream,
        "description": f"{title} {text_at(tool, 'description')}",
        "parameters": " ".join(fields),
        "enums": " ".join(str(value) for values in enums if isinstance(values, list) for value in values),
        "details": " ".join(text_at(form, "description") for form in forms),
    }
    return {field: terms(text[:MAX_FIELD_CHARS]) for field, text in texts.items()}
