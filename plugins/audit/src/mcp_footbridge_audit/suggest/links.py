"""Decides which matches between calls are real. One line cannot tell, so each kind is judged over the whole log.

A word or a small number counts as passed on only if it matches in two thirds of the cases. It must also vary, or be
called an id at both ends.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ..flow import MAX_CALLS, NEARBY_CALLS
from ..places import words_in
from ..reader import conversation_of, number_of
from ..text_ids import IdsOfKind
from .history import MASK, LoggedCall, Origin, Path, Source

MIN_SHARE = 2 / 3
"""A value that may match by chance must do so in this share of the cases in which it could."""
MIN_RUNS_OF_TWO_VALUES = 8
MAX_EARLIER_USES = 3
_NUMBER_WORDS = {"number", "index", "num", "no", "nr", "iid"}
_ID_WORDS = {"id", "pk", "key", "slug", "login", "username", *_NUMBER_WORDS}


class Link(NamedTuple):
    """The `argument` of `tool` has the value at `path` in a result of `earlier_tool`, or in its arguments."""

    tool: str
    argument: Path
    earlier_tool: str
    is_result: bool
    path: Path


class Match(NamedTuple):
    """One occurrence of a link."""

    earlier: LoggedCall
    later: LoggedCall
    source: Source | None = None


Links = dict[Link, list[Match]]
Choices = set[tuple[str, str]]
"""The pairs of tools between which the model chose an item of a list. No action can do that in its place."""
_Chances = dict[tuple[str, str], set[LoggedCall]]
"""By an earlier and a later tool, the calls of the first that the second followed closely."""


def find_links(conversations: list[list[LoggedCall]], min_count: int) -> tuple[Links, Choices]:
    """Return the links that recur and are no accident, and apart from those the model's choices."""
    found: Links = defaultdict(list)
    chances: _Chances = defaultdict(set)
    for calls in conversations:
        for link, match in (*_result_matches(calls), *_argument_matches(calls)):
            found[link].append(match)
        for later in calls:
            nearby = calls[max(0, later.position - NEARBY_CALLS) : later.position]
            for tool, earlier in {call.tool: call for call in nearby}.items():
                chances[tool, later.tool].add(earlier)
    rivals: dict[tuple[object, ...], Links] = defaultdict(dict)
    for link, matches in found.items():
        if len(matches) >= min_count and _is_real(link, matches, len(chances[link.earlier_tool, link.tool])):
            rivals[link.tool, link.argument, link.earlier_tool, link.is_result][link] = matches
    links: Links = {}
    choices: Choices = set()
    for group in rivals.values():
        link, matches = max(group.items(), key=_plausibility)
        path = _only_path(link, matches)
        if path is None:
            choices.add((link.earlier_tool, link.tool))
        else:
            links[link._replace(path=path)] = matches
    return links, choices


def _result_matches(calls: list[LoggedCall]) -> Iterator[tuple[Link, Match]]:
    """Yield each argument's newest match of each kind."""
    by_id = {call.id: call for call in calls}
    for later in calls:
        for path, argument in later.arguments.items():
            if not argument.sources:
                continue
            newest: dict[Link, Match] = {}
            for source in argument.sources:
                earlier = by_id.get(source.call)
                if earlier and earlier.tool != later.tool:
                    link = _result_link(later.tool, path, earlier.tool, source.path)
                    if link not in newest:
                        newest[link] = Match(earlier, later, source)
            yield from newest.items()


@cache
def _result_link(tool: str, argument: Path, earlier_tool: str, path: Path) -> Link:
    """Return the kind of a match. All positions of a list are one kind, which has 0 in its path."""
    return Link(tool, argument, earlier_tool, True, tuple(0 if isinstance(step, int) else step for step in path))


def _argument_matches(calls: list[LoggedCall]) -> Iterator[tuple[Link, Match]]:
    """Yield the pairs of calls that were given the same value."""
    uses: dict[Origin, list[tuple[LoggedCall, Path]]] = defaultdict(list)
    for call in calls:
        for path, argument in call.arguments.items():
            uses[argument.origin].append((call, path))
    for users in uses.values():
        if len(users) == 1 or _is_background(users):
            continue
        for count, (later, path) in enumerate(users):
            reach = NEARBY_CALLS if later.arguments[path].rarity else MAX_CALLS
            newest = {
                Link(later.tool, path, earlier.tool, False, earlier_path): Match(earlier, later)
                for earlier, earlier_path in users[max(0, count - MAX_EARLIER_USES) : count]
                if earlier.tool != later.tool and later.position - earlier.position <= reach
            }
            yield from newest.items()


def _is_background(users: list[tuple[LoggedCall, Path]]) -> bool:
    """Tell whether a value is in many of the calls, as a project's name is. It then says nothing of their tasks."""
    span = users[-1][0].position - users[0][0].position
    return len(users) > NEARBY_CALLS and len(users) > span / 2


def _is_real(link: Link, matches: list[Match], chances: int) -> bool:
    arguments = [match.later.arguments[link.argument] for match in matches]
    is_distinctive = sum(argument.rarity is None for argument in arguments) > len(arguments) / 2
    share = len({match.earlier for match in matches}) / max(chances, 1)
    if (share < MIN_SHARE and not is_distinctive) or (link.is_result and _is_echo(link, matches)):
        return False
    if is_distinctive:
        return link.is_result or _variety(link, matches)[0] != 1  # A constant that two calls share does not join them.
    distinct, top_share = _variety(link, matches)
    if top_share <= MIN_SHARE and (distinct > 2 or (share >= 1 and len(matches) >= MIN_RUNS_OF_TWO_VALUES)):
        return True
    # The value did not vary enough to prove anything, or the log cannot tell. So the names must speak for the link.
    is_trivial = all(argument.rarity == "common" and argument.type != "string" for argument in arguments)
    may_be_constant = not link.is_result or any(isinstance(step, int) for step in link.path)
    return not is_trivial and not (may_be_constant and distinct == 1) and _names_an_id(link)


def _is_echo(link: Link, matches: list[Match]) -> bool:
    """Tell whether the model had the values before it saw these results."""
    origins = [(earlier, later.arguments[link.argument].origin) for earlier, later, _ in matches]
    if all(number_of(origin[0]) <= number_of(earlier.id) for earlier, origin in origins):
        return True
    given = sum(origin in [argument.origin for argument in earlier.arguments.values()] for earlier, origin in origins)
    return given > len(matches) * MIN_SHARE


def _variety(link: Link, matches: list[Match]) -> tuple[int, float]:
    """Return how many values the argument had, and the share of the commonest. Where that is unknown, they are 0 and 1.

    Without recorded arguments, values can be compared only within one conversation.
    """
    groups: dict[str, Counter[object]] = defaultdict(Counter)
    for _, later, _ in matches:
        value = later.value_at(link.argument)
        if value is None:
            groups[conversation_of(later.id)][later.arguments[link.argument].origin] += 1
        else:
            groups[""][value] += 1
    telling = [counts for counts in groups.values() if counts.total() > 1]
    if not telling:
        return 0, 1
    commonest = sum(max(counts.values()) for counts in telling)
    return max(map(len, telling)), commonest / sum(counts.total() for counts in telling)


def _last_words(path: Path) -> set[str]:
    keys = [step for step in path if isinstance(step, str)]
    return {word.removesuffix("s") for word in words_in(keys[-1])} if keys else set()


def _names_an_id(link: Link) -> bool:
    """Tell whether both ends are called ids, and of the same thing, as `user_id` and `user.id` are."""
    wanted, offered = _last_words(link.argument), _last_words(link.path)
    if not is_whole_value(link.path):  # An id within a text has no name, so its argument's name must do.
        return bool(wanted & _ID_WORDS)
    context = " ".join(map(str, [link.earlier_tool, *link.path])).lower()
    return bool(wanted & _ID_WORDS and offered & _ID_WORDS) and all(word in context for word in wanted - _ID_WORDS)


def name_fit(argument: Path, place: Path) -> tuple[bool, int]:
    """Rank how well the names on the way to a place fit an argument's name."""
    wanted, offered = _last_words(argument), _last_words(place)
    both_are_numbers = bool(wanted & _NUMBER_WORDS and offered & _NUMBER_WORDS)
    context = {word for step in place if isinstance(step, str) for word in words_in(step)}
    return bool(wanted & offered) or both_are_numbers, len(wanted & context)


def is_whole_value(place: Path) -> bool:
    """Tell whether a place holds a value of its own, and not an id within a text."""
    return not any(isinstance(step, IdsOfKind) for step in place)


def can_be_named(place: Path) -> bool:
    """Tell whether the log has every key of a path."""
    return None not in place and MASK not in str(place)


def _plausibility(rival: tuple[Link, list[Match]]) -> tuple[object, ...]:
    """Rank the places that have an argument's value. In a young system, an item's `id` often equals its `number`."""
    link, matches = rival
    longest_list = max(max(match.source.lengths, default=0) if match.source else 0 for match in matches)
    is_an_id = bool(_last_words(link.path) & _ID_WORDS)
    fit = name_fit(link.argument, link.path)
    return len(matches), is_whole_value(link.path), fit, -len(link.path), is_an_id, -longest_list


def _only_path(link: Link, matches: list[Match]) -> Path | None:
    """Return the path that all matches have, or None if the model chose among a list's items or an object's keys."""
    paths = {match.source.path if match.source else link.path for match in matches}
    path = paths.pop()
    return path if not paths and can_be_named(path + link.argument) else None
