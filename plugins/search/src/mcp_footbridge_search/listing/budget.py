"""Shares the list's bytes among the pages, in the order of what saves the model most turns."""

import heapq
from collections.abc import Callable, Iterator, Mapping

from .page import MAX_CHARS, Change, Page

BRIEF_CHARS, USED_CHARS, FULL_CHARS = 90, 250, 350
"""The room for a signature's arguments: at first, for a tool that was used, and once all have a signature."""
USED_SHARE, NAMES_SHARE = 1 / 2, 2 / 3
"""At most this much of the room goes to the tools that were used, and of the rest to names before signatures."""


def spend(pages: list[Page], room: int, uses: Mapping[str, int]) -> None:
    """Let the pages grow by at most `room` bytes in all."""
    room -= _spend_on_used(pages, int(room * USED_SHARE), uses)
    room -= _spend_evenly(pages, int(room * NAMES_SHARE), lambda page: page.names(int(MAX_CHARS * NAMES_SHARE)))
    room -= _spend_evenly(pages, room, lambda page: page.signatures(BRIEF_CHARS))
    room -= _spend_evenly(pages, room, Page.names)
    room -= _spend_evenly(pages, room, lambda page: page.signatures(FULL_CHARS))
    _spend_evenly(pages, room, Page.hints)


def _spend_on_used(pages: list[Page], room: int, uses: Mapping[str, int]) -> int:
    spent = 0
    for name in sorted(uses, key=lambda name: (-uses[name], name)):
        for page in pages:
            if page.has(name):
                spent += page.change(page.signature_of(name, USED_CHARS), room - spent)
    return spent


def _spend_evenly(pages: list[Page], room: int, propose: Callable[[Page], Iterator[Change]]) -> int:
    """Always let the shortest page grow next, so that a large server cannot crowd out a small one."""
    waiting = sorted((page.size, number, propose(page)) for number, page in enumerate(pages))
    spent = 0
    while waiting and spent < room:
        _, number, changes = heapq.heappop(waiting)
        change = next(changes, None)
        if change:
            spent += pages[number].change(change, room - spent)
            heapq.heappush(waiting, (pages[number].size, number, changes))
    return spent
