"""Converts the HTML in a result to Markdown."""

import re
from typing import Any

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from html_to_markdown.exceptions import ConversionError

from mcp_footbridge import Json, result_blocks

from .answer import as_json, embeds_text_resource, parse_json, text_block, visible_text, with_text

MAX_HTML = 2_000_000
"""The most characters of one text that are converted. It bounds the memory, and the work after a cancellation."""

_MARKUP = re.compile(
    r"<!doctype html|</(html|body|div|p|h[1-6]|table|ul|ol|a|span|article|section|pre|b|i|em|strong)>|<(p|br)\s*/?>",
    re.I,
)
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"\[])')
_MARKDOWN = re.compile(r"^ {0,3}(```|~~~|#{1,6} )|\]\(http|\*\*\w[^*\n]{0,80}\*\*|`<", re.M)
_DOCUMENT = re.compile(r"[\s\ufeff]*<(!doctype html|html|body|\?xml)", re.I)
_OPTIONS = ConversionOptions(
    bullets="-",
    compact_tables=True,
    extract_metadata=False,
    exclude_selectors=["svg"],  # A drawing would become a long data URL.
    preprocessing=PreprocessingOptions(enabled=False),  # It would drop forms and navigation.
)
_TOO_LONG = f"[HTML of more than {MAX_HTML:,} characters is not converted to Markdown, so it follows as it came.]\n"


def _is_html(text: str) -> bool:
    """Tell whether the text is HTML, and not Markdown or JSON that quotes HTML, which converting would mangle."""
    if _DOCUMENT.match(text):
        return bool(_MARKUP.search(text))
    return not _JSON.match(text) and bool(_MARKUP.search(text)) and not _MARKDOWN.search(text)


def _markdown(text: str) -> str:
    """Return the text as Markdown. HTML that cannot be converted whole stays as it is, as a model can still read it."""
    if len(text) > MAX_HTML or not _is_html(text):
        return text
    try:
        converted = convert(text.lstrip("\ufeff"), _OPTIONS)
    except (ConversionError, UnicodeEncodeError):
        return text
    if converted.warnings:  # It has left something out, such as elements that are nested too deeply.
        return text
    return (converted.content or "").strip()


def _holds_long_html(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_long_html, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and len(value) > MAX_HTML and _is_html(value[:MAX_HTML])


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
    if _holds_long_html(result):
        converted["content"].insert(0, text_block(_TOO_LONG))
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
