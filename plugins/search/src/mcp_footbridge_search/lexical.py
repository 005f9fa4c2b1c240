"""Ranks tools by the words of a query, with BM25 over weighted fields (BM25F), and the best of them by meaning too.

The constants were tuned on twelve data sets with 2,946 queries, on which the mean recall@5 is 0.82. Most have the
tools, queries and labels of these repositories on GitHub:

- ShishirPatil/gorilla (the Berkeley Function Calling Leaderboard)
- mcp-tool-bench/MCPToolBenchPP
- smart-mcp-proxy/mcpproxy-go
- Yifan-Song793/RestGPT (RestBench)
- fairyshine/Seal-Tools
- THUNLP-MT/StableToolBench
- tangqiaoyu/ToolAlpaca
- JoeYing1019/UltraTool, in English and in Chinese

The other 181 queries are model-written and model-labelled. They cover 53 real MCP servers, 50 of them as
Ziqiao-git/ToolGym recorded them. Those servers' tools also fill up the smaller sets.
"""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from mcp_footbridge import Json, raise_if_cancelled, split_name, subschemas

from . import related
from .definitions import member, text_at
from .notation import parameters
from .summary import first_sentence
from .words import terms

K1, K3, B = 1.2, 1.2, 0.7
"""BM25's constants: how slowly a repeated word loses effect in a tool and in the query, and how much length counts."""
WEIGHTS = {
    "name": 2.0,
    "upstream": 2.0,
    "lead": 0.7,
    "description": 0.6,
    "parameters": 0.75,
    "enums": 0.5,
    "details": 0.4,
}
"""The lead is the title and the first sentence, which counts in the description too. Details describe parameters."""
PAIR_WEIGHT = 0.3
"""Two words of the query that are neighbours in a tool too add this share of the commoner one's weight."""
NAME_BONUS = 0.25
"""A score grows by up to this share with the part of the tool's name that the query has."""
MAX_FIELD_CHARS = 4000
RELATED_WEIGHT = 0.8
"""A related word counts this share of a word of the query, times its similarity."""
PREFIX_SIMILARITY, MIN_PREFIX, MAX_PREFIXED = 0.5, 4, 8
RERANKED, MEANING_WEIGHT = 25, 1.4
"""This many of the best tools gain by being close to the query in meaning, at most as much as by 1.4 rare words."""


class LexicalIndex:
    """The index of one list of tools, which it knows by their positions. Several threads may search it at once."""

    def __init__(self, tools: list[Json]) -> None:
        self.tools = tools
        documents = [_fields(tool) for tool in tools]
        frequencies: dict[str, dict[int, float]] = defaultdict(dict)
        for field, weight in WEIGHTS.items():
            filled = {number: fields[field] for number, fields in enumerate(documents) if fields[field]}
            usual_length = fmean([*map(len, filled.values())] or [1])
            for number, words in filled.items():
                raise_if_cancelled()
                share = weight / (1 - B + B * len(words) / usual_length)
                for term in words:
                    row = frequencies[term]
                    row[number] = row.get(number, 0) + share
        self._postings = {
            term: {number: frequency / (K1 + frequency) for number, frequency in row.items()}
            for term, row in frequencies.items()
        }
        self._rarities = {term: _idf(len(row), len(tools)) for term, row in frequencies.items()}
        self._top_rarity = _idf(0, len(tools))
        self._documents = documents
        self._meanings: dict[int, Sequence[float]] = {}
        self._names = [set(fields["name"]) for fields in documents]
        self._pairs: dict[tuple[str, str], list[int]] = defaultdict(list)
        for number, fields in enumerate(documents):
            for pair in _pairs_in(fields["name"]) | _pairs_in(fields["lead"]):
                self._pairs[pair].append(number)
        self._vocabulary = sorted(self._postings)
        self.positions = {tool["name"]: number for number, tool in enumerate(tools)}
        related.load()  # The first search would otherwise read the table in the event loop.

    def scores(self, query: str) -> dict[int, float]:
        """Return the score of each tool that matches at all."""
        total: dict[int, float] = {}
        words = terms(query)
        asked = set(words)
        for term, count in Counter(words).items():
            emphasis = math.sqrt(related.weight(term)) * count * (K3 + 1) / (K3 + count)
            for number, score in self._scores_for(term).items():
                total[number] = total.get(number, 0) + emphasis * score
        for pair in sorted(_pairs_in(words)):
            bonus = PAIR_WEIGHT * min(map(self._rarity, pair))
            for number in self._pairs.get(pair, ()):
                total[number] += bonus
        for number in total:
            name = self._names[number]
            if not name.isdisjoint(asked):
                total[number] *= 1 + NAME_BONUS * len(name & asked) / len(name)
        self._add_meaning(words, total)
        return total

    def _add_meaning(self, words: list[str], scores: dict[int, float]) -> None:
        """Compare the query as a whole with each of the best tools, which tells apart those that share its words."""
        wanted = related.meaning({term: math.sqrt(self._rarity(term)) for term in words})
        if not wanted:
            return
        # One English word must not stand for a whole query in another language.
        known_share = fmean(term in related.load() for term in words)
        weight = MEANING_WEIGHT * self._top_rarity * math.sqrt(known_share)
        for number in heapq.nlargest(RERANKED, scores, key=scores.__getitem__):
            scores[number] += weight * related.similarity(wanted, self._meaning_of(number))

    def _meaning_of(self, number: int) -> Sequence[float]:
        """It is worked out on first use, as most tools are never among the best."""
        if number not in self._meanings:
            counts: dict[str, float] = defaultdict(float)
            for field, weight in WEIGHTS.items():
                for term in self._documents[number][field]:
                    counts[term] += weight
            emphases = {term: math.sqrt(count * self._rarity(term)) for term, count in counts.items()}
            self._meanings[number] = related.meaning(emphases)
        return self._meanings[number]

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
        return self._rarities.get(term, self._top_rarity)

    def _sharing_a_prefix(self, term: str) -> dict[str, float]:
        """Find abbreviations, compounds, and the endings of languages that have no stemmer here."""
        if len(term) < MIN_PREFIX:
            return {}
        start = bisect_left(self._vocabulary, term)
        longer = [other for other in self._vocabulary[start : start + MAX_PREFIXED] if other.startswith(term)]
        shorter = [term[:length] for length in range(max(MIN_PREFIX, len(term) - MAX_PREFIXED), len(term))]
        return {other: PREFIX_SIMILARITY for other in [*longer, *shorter] if other != term}


def _idf(count: int, total: int) -> float:
    """Return BM25's inverse document frequency of a word that `count` of the tools have."""
    return math.log(1 + (total - count + 0.5) / (count + 0.5))


def _pairs_in(words: list[str]) -> set[tuple[str, str]]:
    """Return the neighbouring words. Their order is ignored, as in "create issue" and "issue_create"."""
    return {(one, other) if one < other else (other, one) for one, other in pairwise(words)}


def _fields(tool: Json) -> dict[str, list[str]]:
    upstream, name = split_name(tool["name"])
    title = text_at(tool, "title") or text_at(member(tool, "annotations"), "title")
    fields, _ = parameters(tool)
    root = member(tool, "inputSchema")
    forms = list(subschemas({"allOf": list(fields.values())}, root))
    enums = [form.get("enum") or member(form, "items").get("enum") for form in forms]
    texts = {
        "name": name,
        "upstream": upstream,
        "description": text_at(tool, "description"),
        "lead": f"{title} {first_sentence(tool)}",
        "parameters": " ".join(fields),
        "enums": " ".join(str(value) for values in enums if isinstance(values, list) for value in values),
        "details": " ".join(text_at(form, "description") for form in forms),
    }
    return {field: terms(text[:MAX_FIELD_CHARS]) for field, text in texts.items()}
