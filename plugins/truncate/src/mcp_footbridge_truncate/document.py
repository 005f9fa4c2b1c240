"""Finds the JSON in a tool's result, wherever the server has put it."""

import re
from typing import Any, NamedTuple

from mcp_footbridge import Json, block_text, read_json, result_blocks

from .answer import as_json, exceeds, parse_json, split_notes, text_block

SPACE = "\ufeff \t\r\n"
_HEADING = re.compile(r"[^\[{]{1,200}\n(?=[\[{])")


class Document(NamedTuple):
    """The JSON object or array that an answer holds."""

    text: str
    other_blocks: list[Any]
    """The content blocks that are no part of it, such as a remark or an image."""
    aside: str = ""
    """Where the text and the structured content hold different JSON, this is the one that was not chosen."""


def load(text: str) -> Any:
    """Return the object or array that the text holds, or None if it holds neither."""
    text = text.lstrip(SPACE)
    if not text.startswith(("{", "[")):
        return None
    try:
        return read_json(text)
    except ValueError:
        return None


def find_document(result: Json) -> Document | None:
    """Return the JSON of a result. Where the text repeats the structured content, it has the form that pages show."""
    blocks, notes = split_notes(result_blocks(result))
    document = _document(blocks, result.get("structuredContent"))
    return document and document._replace(other_blocks=[*document.other_blocks, *notes])


def _document(blocks: list[Any], structured: Any) -> Document | None:
    in_text = _in_blocks(blocks)
    if not isinstance(structured, dict | list):
        return in_text
    if isinstance(structured, dict) and len(structured) == 1:
        # Structured content must be an object, so servers wrap any other value in one.
        (wrapped,) = structured.values()
        if isinstance(wrapped, str):
            others = [block for block in blocks if block_text(block) != wrapped]
            if load(wrapped) is not None:
                return Document(wrapped, others)
            if len(others) < len(blocks):  # It only repeats a text that is not JSON.
                return in_text
        if isinstance(wrapped, dict | list) and _repeats(blocks, wrapped):
            structured = wrapped
    if _repeats(blocks, structured):
        # The pages show the text, whose numbers may have more digits than the structured content's.
        text = in_text.text if in_text and load(in_text.text) == structured else as_json(structured)
        return Document(text, [block for block in blocks if block_text(block) is None])
    if in_text and isinstance(structured, dict) and in_text.text in structured.values():
        # The structured content only adds facts about that text, such as a file's path.
        facts = {key: value for key, value in structured.items() if value != in_text.text}
        return in_text._replace(aside=as_json(facts))
    if in_text is None:
        return Document(as_json(structured), blocks)
    if not exceeds(structured, len(in_text.text)):
        return in_text._replace(aside="" if load(in_text.text) == structured else as_json(structured))
    return Document(as_json(structured), in_text.other_blocks, in_text.text)


def _in_blocks(blocks: list[Any]) -> Document | None:
    """Return the JSON of one block, an array of that of several, or one value that is spread over all of them."""
    texts = [block_text(block) or "" for block in blocks]
    found = {index: text for index, text in enumerate(texts) if load(text) is not None}
    if 1 < len(blocks) != len(found) and load("".join(texts)) is not None:
        return Document("".join(texts), [block for block in blocks if block_text(block) is None])
    if not found:
        return _within_text(blocks)
    joined = ",".join(text.lstrip("\ufeff") for text in found.values())
    others = [block for index, block in enumerate(blocks) if index not in found]
    return Document(joined if len(found) == 1 else f"[{joined}]", others)


def _within_text(blocks: list[Any]) -> Document | None:
    """Return the JSON of the only text, if that has one value on each line, or one value after a short heading."""
    texts = [text for text in map(block_text, blocks) if text is not None]
    if len(texts) != 1:
        return None
    text, others = texts[0].strip(SPACE), [block for block in blocks if block_text(block) is None]
    if text.startswith(("{", "[")):
        lines = [line for line in text.split("\n") if line.strip()]
        return Document(f"[{','.join(lines)}]", others) if all(load(line) is not None for line in lines) else None
    heading = _HEADING.match(text)
    if heading is None:
        return None
    body = text[heading.end() :].removesuffix("```")
    remark = heading[0].rstrip().removesuffix("```json").removesuffix("```").rstrip()
    return None if load(body) is None else Document(body, [text_block(remark), *others] if remark else others)


def _repeats(blocks: list[Any], value: Any) -> bool:
    """Tell whether the texts are the value and nothing else, either whole or with one item in each block."""
    texts = [text for text in map(block_text, blocks) if text is not None]
    values = [parse_json(text) for text in texts]
    return value in (texts, values) or values == [value]
