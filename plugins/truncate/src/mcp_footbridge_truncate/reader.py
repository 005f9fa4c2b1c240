"""Keeps long answers in bounded memory, and serves their pages with a hint on how to go on."""

import asyncio
import re
import secrets
from collections import OrderedDict

from mcp_footbridge import Json, Refusal

from .answer import Answer, Place, as_text, blocks_of, fits, text_block, text_of
from .pager import Room
from .search import REACH, passages

MAX_QUERY = 200
_CURSOR = re.compile(r"([0-9a-f]{8})-(\d{1,9})-(\d{1,12})(s?)", re.ASCII)
_LOST = (
    "This cursor is unknown or has expired. Copy it exactly from the end of the last page. If it is exact, the "
    "answer is gone: call the original tool again if that changes nothing, and ask for less."
)


class Reader:
    def __init__(self, room: Room, memory: int) -> None:
        self.tool = "read_more"
        self._room, self._memory = room, memory
        self._answers: OrderedDict[str, Answer] = OrderedDict()
        self._used = 0

    def first_page(self, result: Json) -> Json:
        answer, key = Answer(result), secrets.token_hex(4)
        self._keep(key, answer)
        *body, last = self._page(key, answer, Place()) or [text_block("")]
        media = [block for block in blocks_of(result) if text_of(block) is None]
        paged = {**result, "content": [*body, *media, last]}
        if isinstance(structured := paged.pop("structuredContent", None), dict):
            # A host that shows it shows nothing else, so here the text is still to be read from its start.
            told = {**structured, self.tool: self._hint(key, answer, Place())}
            if fits({"structuredContent": told}, Room(self._room.chars // 2, self._room.bytes // 2)):
                paged["structuredContent"] = told
        return paged

    async def read(self, cursor: str, query: str) -> Json:
        found = _CURSOR.fullmatch(cursor.strip().strip('"'))
        answer = self._answers.get(found[1]) if found else None
        if not (found and answer and answer.has(place := Place(int(found[2]), int(found[3])))):
            raise Refusal(_LOST)
        self._answers.move_to_end(key := found[1])
        if not query.strip():
            return {"content": self._page(key, answer, place)}
        if len(query) > MAX_QUERY:
            raise Refusal(f"search takes a word or a phrase of at most {MAX_QUERY} characters.")
        return {"content": await asyncio.to_thread(self._search, key, answer, query, place if found[4] else Place())}

    def _keep(self, key: str, answer: Answer) -> None:
        self._answers[key] = answer
        self._used += answer.memory
        while self._used > self._memory and len(self._answers) > 1:  # the newest stays, however large
            self._used -= self._answers.popitem(last=False)[1].memory

    def _page(self, key: str, answer: Answer, start: Place) -> list[Json]:
        blocks, rest = answer.page(start, self._room)
        if rest is None:
            return blocks
        longest = self._hint(key, answer, Place()) + " " * len(f"{len(answer.parts)}{answer.length}")
        blocks, rest = answer.page(start, self._room.less(longest))
        return [*blocks, text_block(self._hint(key, answer, rest))] if rest else blocks

    def _hint(self, key: str, answer: Answer, rest: Place) -> str:
        return (
            f"[{answer.left(rest):,} of {answer.length:,} characters are left. Call {self.tool} with "
            f'cursor="{_cursor(key, rest)}" to go on, or add search="words" to get only the matching passages.]'
        )

    def _search(self, key: str, answer: Answer, query: str, start: Place) -> list[Json]:
        def more(place: Place) -> str:
            return f'[More match. Call {self.tool} with cursor="{_cursor(key, place)}s" and the same search for them.]'

        room = self._room.less(more(Place(len(answer.parts), answer.length)) + " " * 20)
        shown: list[str] = []
        hint = f"[No more match. Call {self.tool} with a passage's cursor, and no search, to read on from there.]"
        for place, text in passages(answer, query, start, min(REACH, room.chars // 5, room.bytes // 20)):
            passage = f'[cursor="{_cursor(key, place)}"]\n{text}\n\n'
            if shown and not room.holds(passage):
                hint = more(place)
                break
            shown.append(room.clip(passage))
            room = room.less(passage)
        if not shown:
            return [
                text_block(
                    f"Nothing in the answer matches {self._room.clip(as_text(query)[:60])}. Try fewer or other words."
                )
            ]
        return [text_block("".join(shown)), text_block(hint)]


def _cursor(key: str, place: Place) -> str:
    return f"{key}-{place.part}-{place.offset}"
