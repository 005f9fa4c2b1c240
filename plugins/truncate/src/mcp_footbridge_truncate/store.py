"""Keeps answers in bounded memory, and serves their pages with a hint on how to go on."""

import re
import secrets
import sys
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mcp_footbridge import Json, Refusal, block_text, note_block, result_blocks, run_in_thread

from .answer import Answer, Position, as_json, compute, fits, split_notes, text_block, visible_text
from .budget import Budget
from .document import find_document, load
from .outline import outline
from .search import CONTEXT_CHARS, passages

MAX_QUERY = 200
OUTLINE_CHARS = 2950
LONGEST_REMARKS = 500
"""An answer with more text beside its JSON is not outlined, as that text may be what matters."""
# A cursor holds the answer's key and, unless it points to the start, the part and the offset. A final "s" marks the
# continuation of a search.
_CURSOR = re.compile(r"([0-9a-f]{8})(?:-(\d{1,9})-(\d{1,12})(s?))?", re.ASCII)
_UNKNOWN_CURSOR = (
    "This cursor is unknown or has expired. Copy it exactly from the end of the answer. If it is exact, the "
    "answer is gone: call the original tool again if that changes nothing, and ask for less."
)


Mask = Callable[[Any], Any]


def new_key() -> str:
    """Return the key for an answer that is about to be kept. It is also the cursor of the answer's start."""
    return secrets.token_hex(4)


class StoredAnswer(Answer):
    """A kept answer with the limits of its pages, and with its JSON if it has any."""

    def __init__(self, result: Json, budget: Budget, selection: str | None = None) -> None:
        """If the result is a `selection`, that is its JSON, even if it is only a string."""
        super().__init__(result, budget)
        self.is_error = bool(result.get("isError"))
        self.is_selection = selection is not None
        self.was_selected_from = False
        """Whether the model was shown a selection in place of this answer."""
        self._texts = [text for text in map(block_text, split_notes(result_blocks(result))[0]) if text is not None]
        document = find_document(result)
        self.json = selection or (document.text if document else None)
        """It is kept as text, which takes a fraction of the memory of the parsed value."""
        others = document.other_blocks if document else []
        self.remarks = "".join(f"{text}\n" for text in map(visible_text, others) if text)
        """The text that stands beside the JSON."""
        self.memory += len(self.remarks)
        for _, splitter in self.parts:
            if splitter.text == self.json:
                self.json = splitter.text  # One copy is enough.
                break
        else:
            self.memory += sys.getsizeof(self.json) if self.json else 0

    def text(self) -> str:
        """Return the answer's own text as it came, with a line break between its blocks."""
        if self.json and self.json == "".join(self._texts):  # A line break could fall within a value.
            return self.json
        return "\n".join(self._texts) or self.json or "".join(splitter.text for _, splitter in self.parts)


class AnswerStore:
    """Owns the kept answers and the cursors into them. When memory runs out, it drops the least recently read."""

    def __init__(self, memory: int, mask: Mask) -> None:
        self.tool_name = "read_more"
        self._memory, self._mask = memory, mask
        self._answers: OrderedDict[str, StoredAnswer] = OrderedDict()
        self._used = 0

    async def keep(self, key: str, result: Json, budget: Budget) -> StoredAnswer:
        """Store a result of which the model is shown something other than a page."""
        answer = await compute(StoredAnswer, result, budget)
        self._add(key, answer)
        return answer

    def answer(self, cursor: str) -> StoredAnswer:
        """Return the whole answer that a cursor points into, or raise `Refusal`."""
        return self._look_up(cursor)[1]

    async def first_page(
        self, result: Json, budget: Budget, *, outlined: bool = False, selection: str | None = None
    ) -> tuple[Json, bool]:
        """Store a long result. Return its first page or its outline, and whether more follows."""
        own, notes = split_notes(result_blocks(result))
        if notes and fits({"content": notes}, budget.half()):
            result = {**result, "content": own}
        else:  # Notes that would crowd out the first page are paged like any other text.
            notes = []
        first_budget = budget
        for note in notes:
            first_budget = first_budget.minus_wrapper({**note, "text": ""}).minus(note["text"]).minus_gap()
        answer = await compute(StoredAnswer, result, budget, selection)
        key = new_key()
        outlined = outlined and not result.get("isError")
        blocks = await run_in_thread(self._outline, key, answer, first_budget) if outlined else None
        self._add(key, answer)
        blocks, has_more = (blocks, True) if blocks else self._page(key, answer, Position(), first_budget)
        *body, last = blocks or [text_block("")]
        media = [block for block in result_blocks(result) if visible_text(block) is None]
        paged = {**result, "content": [*body, *media, *notes, last] if has_more else [*body, *media, last, *notes]}
        structured = paged.pop("structuredContent", None)
        if isinstance(structured, dict):
            # A host that shows the structured content shows no text, so this hint points to the start of the text.
            hint = "\n".join([*(note["text"] for note in notes), self._hint(key, answer, Position())])
            with_hint = {**structured, self.tool_name: hint}
            if fits({"structuredContent": with_hint}, budget.half()):
                paged["structuredContent"] = with_hint
        return paged, has_more

    async def read(self, cursor: str, query: str) -> Json:
        """Return the page at the cursor or, if there is a query, the passages that match it."""
        key, answer, position, continues_search = self._look_up(cursor)
        if not query.strip():
            blocks, _ = self._page(key, answer, position, answer.budget)
            return {"content": blocks}
        if len(query) > MAX_QUERY:
            raise Refusal(f"search takes a word or a phrase of at most {MAX_QUERY} characters.")
        start = position if continues_search else Position()
        return {"content": await run_in_thread(self._search, key, answer, query, start)}

    async def select(self, cursor: str, expression: str) -> Json:
        """Return what the expression selects from the cursor's whole answer. A long selection is stored in turn."""
        from .selection import as_meant, select  # This imports jmespath.

        answer = self.answer(cursor)
        if answer.json is None:
            raise Refusal("This answer is not JSON, so select cannot be used. Use search, or the cursor alone.")
        text = await run_in_thread(select, as_meant(expression), answer.json, self._mask)
        result = {"content": [text_block(text)]}
        if fits(result, answer.budget):
            return result
        page, _ = await self.first_page(result, answer.budget, selection=text)
        return page

    def _look_up(self, cursor: str) -> tuple[str, StoredAnswer, Position, bool]:
        """Return a cursor's key, its answer, its position, and whether it continues a search."""
        found = _CURSOR.fullmatch(cursor.strip().strip('"'))
        if found is None:
            raise Refusal(_UNKNOWN_CURSOR)
        key, part, offset, continues_search = found.groups()
        answer = self._answers.get(key)
        position = Position(int(part or 0), int(offset or 0))
        if answer is None or not answer.contains(position):
            raise Refusal(_UNKNOWN_CURSOR)
        self._answers.move_to_end(key)
        return key, answer, position, bool(continues_search)

    def _add(self, key: str, answer: StoredAnswer) -> None:
        self._answers[key] = answer
        self._used += answer.memory
        while self._used > self._memory and len(self._answers) > 1:  # The newest stays, however large it is.
            _, oldest = self._answers.popitem(last=False)
            self._used -= oldest.memory

    def _page(self, key: str, answer: StoredAnswer, start: Position, budget: Budget) -> tuple[list[Json], bool]:
        """Return the blocks of a page, and whether more pages follow. If they do, the last block is the hint."""
        blocks, rest = answer.page(start, budget)
        if rest is None:
            return blocks, False
        # The cursor is not known until the page is cut, so leave space for the longest one.
        longest_hint = self._hint(key, answer, Position()) + " " * len(f"{len(answer.parts)}{answer.length}")
        blocks, rest = answer.page(start, budget.minus(longest_hint).minus_gap())
        if rest is None:
            return blocks, False
        return [*blocks, text_block(self._hint(key, answer, rest))], True

    def _outline(self, key: str, answer: StoredAnswer, budget: Budget) -> list[Json] | None:
        """Return the blocks of an answer's outline and its hint, or None if a page should be shown instead."""
        if answer.json is None or len(answer.remarks) > LONGEST_REMARKS:
            return None
        hint = (
            f'[{answer.length:,} characters are left. Call {self.tool_name} with cursor="{_cursor(key, Position())}" '
            'and select="JMESPath" for the parts you need, or search="words", or the cursor alone to read it all.]'
        )
        budget = replace(budget, chars=min(budget.chars, OUTLINE_CHARS))
        budget = budget.minus(answer.remarks + hint).minus_gap()
        if min(budget.chars, budget.bytes) < 200 or budget.line_breaks < 5:
            return None
        try:
            value = self._mask(load(answer.json))  # A sample that was cut first could hold half a secret.
        except RecursionError:
            return None
        return [note_block(answer.remarks + outline(value, budget)), text_block(hint)]

    def _hint(self, key: str, answer: StoredAnswer, rest: Position) -> str:
        offer = ', or select="JMESPath" for parts of the JSON' if answer.json else ""
        return (
            f"[{answer.remaining(rest):,} of {answer.length:,} characters are left. Call {self.tool_name} with "
            f'cursor="{_cursor(key, rest)}" to go on, or add search="words" to get only the matching passages{offer}.]'
        )

    def _search(self, key: str, answer: StoredAnswer, query: str, start: Position) -> list[Json]:
        """Return as many matching passages as fit on a page, and a hint on how to go on."""

        def more(position: Position) -> str:
            cursor = _cursor(key, position) + "s"
            return f'[More match. Call {self.tool_name} with cursor="{cursor}" and the same search for them.]'

        budget = answer.budget.minus(more(Position(len(answer.parts), answer.length)) + " " * 20).minus_gap()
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
            quoted = answer.budget.clip(as_json(query)[:60])
            return [text_block(f"Nothing in the answer matches {quoted}. Try fewer or other words.")]
        return [text_block("".join(shown)), text_block(hint)]


def _cursor(key: str, position: Position) -> str:
    return f"{key}-{position.part}-{position.offset}"
