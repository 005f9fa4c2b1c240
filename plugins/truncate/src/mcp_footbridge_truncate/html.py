"""Converts the HTML in a result to Markdown."""

import re
import textwrap
from typing import Any

from markdownify import ATX, MarkdownConverter

from mcp_footbridge import Json, result_blocks

from .answer import as_json, embeds_text_resource, parse_json, visible_text, with_text

_MARKUP = re.compile(
    r"<!doctype html|</(html|body|div|p|h[1-6]|table|ul|ol|a|span|article|section|pre|b|i|em|strong)>|<(p|br)\s*/?>",
    re.I,
)
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"\[])')
_MARKDOWN = re.compile(r"^ {0,3}(```|~~~|#{1,6} )|\]\(http|\*\*\w[^*\n]{0,80}\*\*|`<", re.M)
_DOCUMENT = re.compile(r"[\s\ufeff]*<(!doctype html|html|body|\?xml)", re.I)


class _Converter(MarkdownConverter):
    """A markdownify converter that stays fast on long numbered lists."""

    def convert_li(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Number an item from a counter. markdownify counts all the items before it, which takes quadratic time."""
        if el.parent is None or el.parent.name != "ol":
            return str(super().convert_li(el, text, parent_tags))  # type: ignore[misc]
        start = str(el.parent.get("start", ""))
        number = int(start) if start.isdecimal() and len(start) < 10 else 1
        el.parent["start"] = str(number + 1)
        bullet = f"{number}. "
        return bullet + textwrap.indent(text.strip(), " " * len(bullet)).lstrip() + "\n"


def _is_html(text: str) -> bool:
    """Tell whether the text is HTML, and not Markdown or JSON that quotes HTML, which converting would mangle."""
    if _DOCUMENT.match(text):
        return bool(_MARKUP.search(text))
    return not _JSON.match(text) and bool(_MARKUP.search(text)) and not _MARKDOWN.search(text)


def _markdown(text: str) -> str:
    if not _is_html(text):
        return text
    try:
        converter = _Converter(heading_style=ATX, bullets="-", table_infer_header=True)
        return str(converter.convert(text.lstrip("\ufeff"))).strip()
    except RecursionError:
        return text  # The HTML is nested too deeply to convert, but a model can still read it.


def _convert_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_strings(item) for item in value]
    return _markdown(value) if isinstance(value, str) else value


def _convert_block(block: Any) -> Any:
    text = visible_text(block)
    if text is None or block.get("type") == "resource_link":
        return block
    markdown = _markdown(text)
    if markdown is text:
        return block
    converted = with_text(block, markdown)
    if embeds_text_resource(block):
        converted["resource"]["mimeType"] = "text/markdown"
    return converted


def to_markdown(result: Json) -> Json:
    """Return a copy of the result with Markdown for the HTML in its content and its structured content."""
    converted = {**result, "content": [_convert_block(block) for block in result_blocks(result)]}
    before = result.get("structuredContent")
    if not isinstance(before, dict | list):
        return converted
    after = _convert_strings(before)
    if after != before:
        converted["structuredContent"] = after
        # A text that mirrored the structured content must still mirror it.
        converted["content"] = [
            with_text(block, as_json(after)) if parse_json(visible_text(block) or "") == before else block
            for block in converted["content"]
        ]
    return converted
