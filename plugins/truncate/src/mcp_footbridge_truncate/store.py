"""Keeps long answers in bounded memory, and serves their pages with a hint on how to go on."""

import re
import secrets
from collections import OrderedDict

from mcp_footbridge import Json, Refusal, result_blocks, run_in_thread

from .answer import Answer, Position, as_json, exceeds, fits, text_block, visible_text
from .budget import Budget
from .search import CONTEXT_CHARS, passages

MAX_QUERY = 200
THREAD_ABOVE = 50_000
"""A result with more characters is indexed in a thread."""
# A cursor holds the answer's key, the part and the offset. A final "s" marks the continuation of a search.
_CURSOR = re.compile(r"([0-9a-f]{8})-(\d{1,9})-(\d{1,12})(s?)", re.ASCII)
_UNKNOWN_CURSOR = (
    "This cursor is unknown or has expired. Copy it exactly from the end of the last page. If it is exact, the "
    "answer is gone: call the original tool again if that changes nothing, and ask for less."
)


class AnswerStore:
    """Owns the long answers and the cursors into them. When memory runs out, it drops the least recently read."""

    def __init__(self, budget: Budget, memory: int) -> None:
        self.tool_name = "read_more"
        self._budget, self._memory = budget, memory
        self._answers: OrderedDict[str, Answer] = OrderedDict()
        self._used = 0

    async def first_page(self, result: Json) -> tuple[Json, bool]:
        """Store a long result. Return its first page, and whether more pages follow."""
        answer = await run_in_thread(Answer, result) if exceeds(result, THREAD_ABOVE) else Answer(result)
        key = secrets.token_hex(4)
        self._add(key, answer)
        blocks, has_more = self._page(key, answer, Position())
        *body, last = blocks or [text_block("")]
        media = [block for block in result_blocks(result) if visible_text(block) is None]
        paged = {**result, "content": [*body, *media, last]}
        structured = paged.pop("structuredContent", None)
        if isinstance(structured, dict):
            # A host that shows the structured content shows no text, so this hint points to the start of the text.
            with_hint = {**structured, self.tool_name: self._hint(key, answer, Position())}
            if fits({"structuredContent": with_hint}, self._budget.half()):
                paged["structuredContent"] = with_hint
        return paged, has_more

    async def read(self, cursor: str, query: str) -> Json:
        """Return the page at the cursor or, if there is a query, the passages that match it."""
        found = _CURSOR.fullmatch(cursor.strip().strip('"'))
        if found is None:
            raise Refusal(_UNKNOWN_CURSOR)
        key, part, offset, continues_search = found.groups()
        answer = self._answers.get(key)
        position = Position(int(part), int(offset))
        if answer is None or not answer.contains(position):
            raise Refusal(_UNKNOWN_CURSOR)
        self._answers.move_to_end(key)
        if not query.strip():
            blocks, _ = self._page(key, answer, position)
            return {"content": blocks}
        if len(query) > MAX_QUERY:
            raise Refusal(f"search takes a word or a phrase of at most {MAX_QUERY} characters.")
        start = position if continues_search else Position()
        return {"content": await run_in_thread(self._search, key, answer, query, start)}

    def _add(self, key: str, answer: Answer) -> None:
        self._answers[key] = answer
        self._used += answer.memory
        while self._used > self._memory and len(self._answers) > 1:  # The newest stays, however large it is.
            _, oldest = self._answers.popitem(last=False)
            self._used -= oldest.memory

    def _page(self, key: str, answer: Answer, start: Position) -> tuple[list[Json], bool]:
        """Return the blocks of a page, and whether more pages follow. If they do, the last block is the hint."""
        blocks, rest = answer.page(start, self._budget)
        if rest is None:
            return blocks, False
        # The cursor is not known until the page is cut, so leave space for the longest one.
        longest_hint = self._hint(key, answer, Position()) + " " * len(f"{len(answer.parts)}{answer.length}")
        blocks, rest = answer.page(start, self._budget.minus(longest_hint).minus_gap())
        if rest is None:
            return blocks, False
        return [*blocks, text_block(self._hint(key, answer, rest))], True

    def _hint(self, key: str, answer: Answer, rest: Position) -> str:
        return (
            f"[{answer.remaining(rest):,} of {answer.length:,} characters are left. Call {self.tool_name} with "
            f'cursor="{_cursor(key, rest)}" to go on, or add search="words" to get only the matching passages.]'
        )

    def _search(self, key: str, answer: Answer, query: str, start: Position) -> list[Json]:
        """Return as many matching passages as fit on a page, and a hint on how to go on."""

        def more(position: Position) -> str:
            cursor = _cursor(key, position) + "s"
            return f'[More match. Call {self.tool_name} with cursor="{cursor}" and the same search for them.]'

        budget = self._budget.minus(more(Position(len(answer.parts), answer.length)) + " " * 20).minus_gap()
        shown: list[str] = []
        hint = f"[No more match. Call {self.tool_name} with a passage's cursor, and no search, to read on from there.]"
        context = min(CONTEXT_CHARS, budget.chars // 5, budget.bytes // 20)
        for position, text in passages(answer, query, start, context):
            passage = f'[cursor="{_cursor(key, position)}"]\n{text}\n\n'
            if shown and not budget.holds(passage):
                hint = more(position)
                break
            shown.append(budget.clip(passage))
            budget = budget.minus(passage)
        if not shown:
            quoted = self._budget.clip(as_json(query)[:60])
            return [text_block(f"Nothing in the answer matches {quoted}. Try fewer or other words.")]
        return [text_block("".join(shown)), text_block(hint)]


def _cursor(key: str, position: Position) -> str:
    return f"{key}-{position.part}-{position.offset}"
