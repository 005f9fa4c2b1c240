"""Chooses what the model first reads of an answer: the answer itself, a selection, a table, an outline or a page."""

from dataclasses import dataclass, field, replace

from mcp_footbridge import Json, Refusal, block_text, note_block, result_blocks, run_in_thread, write_json

from .answer import compute, fits, shown_chars, text_block, visible_text
from .budget import Budget
from .document import Document, find_document, load
from .media import lift_media
from .outline import outline
from .store import AnswerStore, Mask, new_key

WORTH_KEEPING = 500
"""An answer with fewer characters gets neither a table nor a cursor, as they would save less than they cost."""
MUCH_SHORTER, LEAST_SAVING = 0.7, 200
"""A table replaces JSON that fits on a page only if it has at most this part of its length, and saves this much."""
SHAPE_CHARS = 2000
_BEFORE_SELECT = '[The whole answer, before select: cursor="{}"]'
_NOTE_KEY = "mcp-footbridge/note"


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """What the settings and the call ask of one answer."""

    budget: Budget
    outline: bool = False
    tables: bool = False
    cursor: bool = False
    """Whether even a short answer should be kept, as the model could use it in `fill`."""
    select: str = ""
    notes: list[str] = field(default_factory=list)
    """What the model is told about the call itself."""


class Presenter:
    """Shapes answers, and keeps in the store each one that the model gets a cursor for."""

    def __init__(self, store: AnswerStore, mask: Mask) -> None:
        self._store, self._mask = store, mask

    async def present(self, result: Json, wishes: Wishes) -> tuple[Json, bool]:
        """Return the result as the model should read it, and whether that leaves a part of the answer out."""
        budget, noted = wishes.budget, _with_notes(result, wishes.notes)
        is_short = fits(noted, budget)
        is_worth_keeping = (wishes.tables or wishes.cursor) and (not is_short or shown_chars(result) >= WORTH_KEEPING)
        if is_short and not (wishes.select or is_worth_keeping):
            return noted, False
        # Converting, or a plugin further in, may have put a secret together. Half of one would not be recognised.
        result = await compute(self._mask, result)
        if not is_short and "structuredContent" in result:
            result = await compute(lift_media, result)
            is_short = fits(_with_notes(result, wishes.notes), budget)
        if wishes.select:
            return await self._selected(result, wishes)
        key = new_key()
        if wishes.tables:
            tabled = await compute(self._tabled, result, wishes, key)
            if tabled:
                await self._store.keep(key, result, budget)
                return tabled, True
        if not is_short:
            return await self._first_page(result, wishes.notes, budget, outlined=wishes.outline)
        with_cursor = _with_notes(result, [*wishes.notes, f'[Kept as cursor="{key}"]'])
        if wishes.cursor and shown_chars(result) >= WORTH_KEEPING and fits(with_cursor, budget):
            await self._store.keep(key, result, budget)
            return with_cursor, False
        return _with_notes(result, wishes.notes), False

    async def _selected(self, result: Json, wishes: Wishes) -> tuple[Json, bool]:
        """Keep the whole answer, and return the selection. The call has run, so no failure here is an error."""
        from .selection import evaluate, is_nothing  # This imports jmespath.

        key, budget = new_key(), wishes.budget
        document = await compute(find_document, result)
        if document is None:
            notes = [*wishes.notes, "[The answer is not JSON, so select was not applied.]"]
            with_cursor = _with_notes(result, [*notes, f'[Kept as cursor="{key}"]'])
            if not fits(with_cursor, budget):
                return await self._first_page(result, notes, budget)
            await self._store.keep(key, result, budget)
            return with_cursor, False
        answer = await self._store.keep(key, result, budget)
        answer.was_selected_from = True
        try:
            value = await run_in_thread(evaluate, wishes.select, document.text, self._mask)
        except Refusal as error:
            return await self._shape(result, document, wishes, key, f"The call itself succeeded, but {error}")
        text = write_json(value, compact=True)
        if is_nothing(value):
            gave = text if len(text) <= 100 else "only nulls"
            return await self._shape(result, document, wishes, key, f"The call succeeded, and select gave {gave}.")
        selection = _with_content(result, [text_block(text), *document.other_blocks])
        if wishes.tables and len(text) >= WORTH_KEEPING:
            tabled = await compute(self._tabled, selection, wishes, key)
            if tabled:
                return tabled, True
        notes = [*wishes.notes, _BEFORE_SELECT.format(key)]
        if fits(_with_notes(selection, notes), budget):
            return _with_notes(selection, notes), False
        return await self._first_page(selection, notes, budget, selection=text)

    async def _shape(self, result: Json, document: Document, wishes: Wishes, key: str, why: str) -> tuple[Json, bool]:
        """Return what the model needs to correct its expression: the outline, or a short answer itself."""
        hint = f'[To select again, call {self._store.tool_name} with cursor="{key}".]'
        others = [*map(_as_note, document.other_blocks), *map(note_block, [*wishes.notes, f"[{why}]\n"])]
        budget = _left_after([*others, text_block(hint)], wishes.budget)
        budget = replace(budget, chars=min(budget.chars, SHAPE_CHARS))

        def describe(text: str) -> str:
            value = self._mask(load(text))
            whole = write_json(value, compact=True)
            return f"The whole answer: {whole}" if len(whole) < WORTH_KEEPING else outline(value, budget)

        try:
            shape = await run_in_thread(describe, document.text)
        except RecursionError:
            shape = "The answer is nested too deeply to describe."
        shown = _with_content(result, [*others, note_block(shape + "\n"), text_block(hint)])
        if budget.chars > 0 and fits(shown, wishes.budget):
            return shown, True
        return await self._first_page(result, [*wishes.notes, f"[{why}]"], wishes.budget)

    def _tabled(self, result: Json, wishes: Wishes, key: str) -> Json | None:
        """Return the result with tables in place of its JSON, or None if that is not much shorter."""
        from .tables.layout import tabulate  # Its patterns are slow to compile.

        document = find_document(result)
        if document is None:
            return None
        hint = f'[To select from the whole JSON, call {self._store.tool_name} with cursor="{key}".]'
        hint = _BEFORE_SELECT.format(key) if wishes.select else hint
        notes = [*wishes.notes, *([f"[The answer also has: {document.aside}]"] if document.aside else [])]
        others = [*map(_as_note, document.other_blocks), *map(note_block, notes)]
        budget = _left_after([*others, text_block(hint)], wishes.budget)
        is_long = not fits(result, wishes.budget)
        try:
            value = self._mask(load(document.text))  # A cell that was cut first could hold half a secret.
            text = tabulate(value, budget, is_long=is_long, asked_for=wishes.select)
        except RecursionError:
            return None
        if text is None:
            return None
        tabled = _with_content(result, [*others, note_block(text), text_block(hint)])
        before, after = shown_chars(result), shown_chars(tabled)
        before += len(hint) if wishes.select else 0  # A selection has this hint in either form.
        return tabled if is_long or after <= min(before * MUCH_SHORTER, before - LEAST_SAVING) else None

    async def _first_page(
        self, result: Json, notes: list[str], budget: Budget, *, outlined: bool = False, selection: str | None = None
    ) -> tuple[Json, bool]:
        noted = {**result, "content": [*result_blocks(result), *map(note_block, notes)]} if notes else result
        return await self._store.first_page(noted, budget, outlined=outlined, selection=selection)


def _as_note(block: Json) -> Json:
    """Quote a text in a note, since the pages have the text itself."""
    text = block_text(block)
    return block if text is None else note_block(text.rstrip("\n") + "\n")


def _with_content(result: Json, blocks: list[Json]) -> Json:
    """Return the result with other blocks, and without the structured content that some hosts would show instead."""
    return {**{key: value for key, value in result.items() if key != "structuredContent"}, "content": blocks}


def _with_notes(result: Json, notes: list[str]) -> Json:
    """Return the result with the notes at its end, and in its structured content for the hosts that show only that."""
    if not notes:
        return result
    noted = {**result, "content": [*result_blocks(result), *map(note_block, notes)]}
    if isinstance(result.get("structuredContent"), dict):
        noted["structuredContent"] = {**result["structuredContent"], _NOTE_KEY: " ".join(notes)}
    return noted


def _left_after(blocks: list[Json], budget: Budget) -> Budget:
    """Return the space for one more note on a page that has these blocks."""
    for text in map(visible_text, [*blocks, note_block("")]):
        if text is not None:
            budget = budget.minus_wrapper(note_block("")).minus(text).minus_gap()
    return budget
