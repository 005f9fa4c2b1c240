"""HTML in a result, as Markdown."""

import re
from typing import Any

from markdownify import ATX, MarkdownConverter

from mcp_footbridge import Json

from .answer import blocks_of, text_of, with_text

_MARKUP = re.compile(
    r"<!doctype html|</(html|body|div|p|h[1-6]|table|ul|ol|a|span|article|section|pre|b|i|em|strong)>|<(p|br)\s*/?>",
    re.I,
)
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"\[])')


def _markdown(text: str) -> str:
    if _JSON.match(text) or not _MARKUP.search(text):
        return text
    try:
        converter = MarkdownConverter(heading_style=ATX, bullets="-", table_infer_header=True)
        return str(converter.convert(text.lstrip("\ufeff"))).strip()
    except RecursionError:
        return text  # too deeply nested to convert, and still readable


def _convert_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_strings(item) for item in value]
    return _markdown(value) if isinstance(value, str) else value


def _convert_block(block: Any) -> Any:
    text = text_of(block)
    if text is None or block.get("type") == "resource_link" or (markdown := _markdown(text)) is text:
        return block
    converted = with_text(block, markdown)
    if block.get("type") == "resource":
        converted["resource"]["mimeType"] = "text/markdown"
    return converted


def to_markdown(result: Json) -> Json:
    converted = {**result, "content": [_convert_block(block) for block in blocks_of(result)]}
    if "structuredContent" in result:
        converted["structuredContent"] = _convert_strings(result["structuredContent"])
    return converted
