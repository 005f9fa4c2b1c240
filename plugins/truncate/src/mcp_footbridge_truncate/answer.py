"""Divides a tool's result into the parts that a model would read, and puts those parts on pages."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from mcp_footbridge import Json, block_text, note_block, read_json, result_blocks, run_in_thread, write_json

from .budget import Budget

THREAD_ABOVE = 50_000
"""A result with more characters is worked on in a thread."""
_T = TypeVar("_T")


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def split_notes(blocks: list[Any]) -> tuple[list[Any], list[Json]]:
    """Return the blocks of the answer itself, and the notes in which the bridge speaks about the answer."""
    own, notes = [], []
    for block in blocks:
        match block:
            case {"text": str(), "_meta": {"mcp-footbridge/note": True}}:
                notes.append(block)
            case _:
                own.append(block)
    return own, notes


def exceeds(value: Any, limit: int) -> bool:
    """Tell whether the value's JSON is certain to have more characters than the limit, without reading all of it."""
    waiting = [value]
    while waiting and limit >= 0:
        item = waiting.pop()
        if isinstance(item, str):
            limit -= len(item)
        elif isinstance(item, dict | list):
            limit -= 2 * len(item)
            if limit >= 0:
                waiting += [*item, *item.values()] if isinstance(item, dict) else item
    return limit < 0


async def compute(function: Callable[..., _T], result: Json, *arguments: Any) -> _T:
    """Call a function on a result, in a thread if the result is large."""
    if exceeds(result, THREAD_ABOVE):
        return await run_in_thread(function, result, *arguments)
    return function(result, *arguments)


def as_json(value: Any) -> str:
    return write_json(value)


def visible_text(block: Any) -> str | None:
    """Return the text that a block puts into the model's context, or None for an image, a sound or a blob."""
    if isinstance(block, dict) and block.get("type") == "resource_link":
        return as_json(block)
    return block_text(block)


def embeds_text_resource(block: Json) -> bool:
    """Tell whether the block's text is that of an embedded resource."""
    resource = block.get("resource")
    return isinstance(resource, dict) and "text" in resource


def with_text(block: Json, text: str) -> Json:
    """Return a copy of the block that holds this text. A link that was cut becomes a text block."""
    if block.get("type") == "resource_link":
        return block if text == as_json(block) else text_block(text)
    if embeds_text_resource(block):
        return {**block, "resource": {**block["resource"], "text": text}}
    return {**block, "text": text}


def is_short_text(result: Json, chars: int) -> bool:
    """Tell whether a result is just one text of at most this length, as most are."""
    blocks = result_blocks(result)
    text = visible_text(blocks[0]) if len(blocks) == 1 and "structuredContent" not in result else None
    return text is not None and len(text) <= chars


def fits(result: Json, budget: Budget) -> bool:
    """Tell whether a result fits on one page. A host shows its content or its structured content, so each must fit."""
    if is_short_text(result, budget.sure_chars):
        return True
    left = budget
    for block in result_blocks(result):
        text = visible_text(block)
        if text is None:
            continue
        if len(text) > left.chars:
            return False
        left = left.minus_wrapper(with_text(block, "")).minus(text)
        if left.is_overdrawn:
            return False
        left = left.minus_gap()
    structured = result.get("structuredContent")
    if structured is None:
        return True
    if exceeds(structured, budget.chars):
        return False
    return budget.holds(write_json(structured, compact=True))


def shown_chars(result: Json) -> int:
    """Count the characters of a result's content or of its structured content, whichever has more."""
    in_text = sum(len(visible_text(block) or "") for block in result_blocks(result))
    structured = result.get("structuredContent")
    return in_text if structured is None else max(in_text, len(write_json(structured, compact=True)))


class Position(NamedTuple):
    """A point in an answer, given as the index of a part and a character offset within it."""

    part: int = 0
    offset: int = 0


class Answer:
    """The text of one long result. Each part is a content block with a `Splitter` for its text."""

    def __init__(self, result: Json, budget: Budget) -> None:
        from .splitter import Splitter  # Its patterns are slow to compile, and most answers are short.

        self.budget = budget
        self.parts: list[tuple[Json, Splitter]] = []
        for block in [*result_blocks(result), *_structured_blocks(result, budget)]:
            text = visible_text(block)
            if text is not None:
                self.parts.append((block, Splitter(text)))
        self.length = sum(len(splitter.text) for _, splitter in self.parts)
        self.memory = sum(sys.getsizeof(splitter.text) + 500 for _, splitter in self.parts)

    def contains(self, position: Position) -> bool:
        """Tell whether the position lies within the answer."""
        return position.part < len(self.parts) and position.offset <= len(self.parts[position.part][1].text)

    def remaining(self, position: Position) -> int:
        """Count the characters from the position to the end."""
        return sum(len(splitter.text) for _, splitter in self.parts[position.part :]) - position.offset

    def page(self, start: Position, budget: Budget) -> tuple[list[Json], Position | None]:
        """Return the blocks of the page that begins at `start`, and the start of the next page if there is one."""
        blocks: list[Json] = []
        offset = start.offset
        has_text = False
        context = self.parts[start.part][1].context(offset) if self.parts else None
        if context and budget.half().holds(context):  # A huge head would leave no space for the body.
            blocks.append(note_block(context))
            budget = budget.minus_wrapper(note_block("")).minus(context).minus_gap()
        for index in range(start.part, len(self.parts)):
            block, splitter = self.parts[index]
            budget = budget.minus_wrapper(with_text(block, ""))
            end = splitter.cut(offset, budget, may_be_empty=has_text and _is_mostly_full(budget, blocks))
            text = splitter.text[offset:end]
            ended = end == len(splitter.text)
            if not ended and has_text and block.get("type") == "resource_link":
                return blocks, Position(index, offset)
            if text or ended:
                blocks.append(with_text(block, text))
            if not ended:
                return blocks, Position(index, end)
            offset = 0
            budget = budget.minus(text).minus_gap()
            if text:
                has_text = True
        return blocks, None


def _structured_blocks(result: Json, budget: Budget) -> list[Json]:
    """Return the blocks that show what the structured content adds to the text. A short addition is only a note."""
    structured = result.get("structuredContent")
    texts = [text for text in map(visible_text, result_blocks(result)) if text is not None]
    if structured is None or is_mirrored(structured, texts):
        return []
    if not texts:
        return [text_block(as_json(structured))]
    added = structured
    if isinstance(structured, dict):
        repeated = {text for text in texts if not budget.half().holds(text)}
        added = {
            key: "[the text above]" if isinstance(value, str) and value in repeated else value
            for key, value in structured.items()
        }
    text = as_json(added)
    if budget.half().holds(text):
        return [note_block(f"\n[The answer's structuredContent: {text}]")]
    return [note_block("\n[The answer's structuredContent follows.]\n"), text_block(text)]


def _is_mostly_full(budget: Budget, blocks: list[Json]) -> bool:
    if min(budget.chars, budget.bytes, budget.json_bytes) < 200:
        return True
    return len(visible_text(blocks[-1]) or "") > budget.chars


def is_mirrored(structured: Any, texts: list[str]) -> bool:
    """Tell whether the texts repeat the structured content, either whole or as the one value that it wraps."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    if any(form == texts or (isinstance(form, str) and form in texts) for form in forms):
        return True
    values = [parse_json(text) for text in texts]
    return any(form == values or form in values for form in forms)


def parse_json(text: str) -> Any:
    """Return the JSON value that the text holds, or the text itself if it is not JSON."""
    try:
        return read_json(text)
    except ValueError:
        return text
