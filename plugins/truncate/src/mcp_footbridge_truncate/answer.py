"""A tool's result as the parts that a model would read, and pages of them."""

import json
import sys
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json

from .pager import Document, Room


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def blocks_of(result: Json) -> list[Any]:
    content = result.get("content")
    return content if isinstance(content, list) else []


def text_of(block: Any) -> str | None:
    """What a block puts into the context as text. None for an image, a sound or a blob."""
    if not isinstance(block, dict):
        return None
    if block.get("type") == "resource_link":
        return as_text(block)
    holder = block.get("resource") if block.get("type") == "resource" else block
    text = holder.get("text") if isinstance(holder, dict) else None
    return text if isinstance(text, str) else None


def with_text(block: Json, text: str) -> Json:
    if block.get("type") == "resource_link":
        return block if text == as_text(block) else text_block(text)
    if block.get("type") == "resource":
        return {**block, "resource": {**block["resource"], "text": text}}
    return {**block, "text": text}


def fits(result: Json, room: Room) -> bool:
    """A host shows either the content or the structured content, so each must fit by itself."""
    if not room.holds("".join(filter(None, map(text_of, blocks_of(result))))):
        return False
    structured = result.get("structuredContent")
    return structured is None or room.holds(json.dumps(structured, ensure_ascii=False, separators=(",", ":")))


@dataclass(frozen=True, order=True)
class Place:
    part: int = 0
    offset: int = 0


class Answer:
    def __init__(self, result: Json) -> None:
        self.parts = [(block, Document(text)) for block in blocks_of(result) if (text := text_of(block)) is not None]
        structured = result.get("structuredContent")
        if structured is not None and not _repeats(structured, [document.text for _, document in self.parts]):
            text = ("\n\n" if self.parts else "") + as_text(structured)
            self.parts.append((text_block(text), Document(text)))
        self.length = sum(len(document.text) for _, document in self.parts)
        self.memory = sum(sys.getsizeof(document.text) + 500 for _, document in self.parts)

    def has(self, place: Place) -> bool:
        return place.part < len(self.parts) and place.offset <= len(self.parts[place.part][1].text)

    def left(self, place: Place) -> int:
        return sum(len(document.text) for _, document in self.parts[place.part :]) - place.offset

    def page(self, start: Place, room: Room) -> tuple[list[Json], Place | None]:
        """The blocks of the page that begins at `start`, and where the next begins."""
        blocks: list[Json] = []
        offset, used = start.offset, False
        for index in range(start.part, len(self.parts)):
            block, document = self.parts[index]
            cut = document.cut(offset, room, may_be_empty=used and _is_mostly_full(room, blocks))
            text = cut.before + document.text[offset : cut.end] + cut.after
            ended = cut.end == len(document.text)
            if not ended and used and block.get("type") == "resource_link":
                return blocks, Place(index, offset)
            if text or ended:
                blocks.append(with_text(block, text))
            if not ended:
                return blocks, Place(index, cut.end)
            offset, room, used = 0, room.less(text), used or bool(text)
        return blocks, None


def _is_mostly_full(room: Room, blocks: list[Json]) -> bool:
    return room.chars < 200 or room.bytes < 200 or len(text_of(blocks[-1]) or "") > room.chars


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Servers mirror the structured content in the text, whole or as the one value that it wraps."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    if any(form == texts or (isinstance(form, str) and form in texts) for form in forms):
        return True
    values = [parsed(text) for text in texts]
    return any(form == values or form in values for form in forms)


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
