"""HTML in a result, as Markdown."""

import re
import textwrap
from typing import Any

from markdownify import ATX, MarkdownConverter

from mcp_footbridge import Json

from .answer import as_text, blocks_of, parsed, text_of, with_text

_MARKUP = re.compile(
    r"<!doctype html|</(html|body|div|p|h[1-6]|table|ul|ol|a|span|article|section|pre|b|i|em|strong)>|<(p|br)\s*/?>",
    re.I,
)
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"\[])')
_MARKDOWN = re.compile(r"^ {0,3}(```|~~~|#{1,6} )|\]\(http|\*\*\w[^*\n]{0,80}\*\*|`<", re.M)
_DOCUMENT = re.compile(r"[\s\ufeff]*<(!doctype html|html|body|\?xml)", re.I)


class _Converter(MarkdownConverter):
    def convert_li(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """markdownify numbers an item by counting all those before it, which takes quadratic time."""
        if el.parent is None or el.parent.name != "ol":
            return str(super().convert_li(el, text, parent_tags))  # type: ignore[misc]
        start = str(el.parent.get("start", ""))
        number = int(start) if start.isdecimal() and len(start) < 10 else 1
        el.parent["start"] = str(number + 1)
        bullet = f"{number}. "
        return bullet + textwrap.indent(text.strip(), " " * len(bullet)).lstrip() + "\n"


def _is_html(text: str) -> bool:
    """Markdown may quote HTML, and converting that would mangle it."""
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
    if (
        isinstance(before := result.get("structuredContent"), dict | list)
        and (after := _convert_strings(before)) != before
    ):
        converted["structuredContent"] = after
        converted["content"] = [  # a text that mirrors it must go on doing so
            with_text(block, as_text(after)) if parsed(text_of(block) or "") == before else block
            for block in converted["content"]
        ]
    return converted
