"""Converts the HTML in a result to Markdown.

The converter is html-to-markdown for its speed. On 1 MB of short paragraphs with links, on a two-core Linux machine,
it takes 0.3 s of CPU and 37 MB, where markdownify takes 4.1 s and 73 MB. No style sheet is read, only `style`.
"""

import re
from typing import Any
from urllib.parse import quote

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from html_to_markdown.exceptions import ConversionError

from mcp_footbridge import Json, note_block, raise_if_cancelled, result_blocks

from .answer import as_json, embeds_text_resource, parse_json, visible_text, with_text
from .markup import TooManyCellsError, spelled_out

MAX_HTML = 2_000_000
"""The most characters of one text that are converted. It bounds the memory, and the work after a cancellation."""

_MARKUP = re.compile(
    r"<!doctype html|</(html|body|div|p|h[1-6]|table|ul|ol|a|span|article|section|pre|b|i|em|strong)>|<(p|br)\s*/?>",
    re.I,
)
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"\[])')
_MARKDOWN = re.compile(r"^ {0,3}(```|~~~|#{1,6} )|\]\(http|\*\*\w[^*\n]{0,80}\*\*|`<", re.M)
_DOCUMENT = re.compile(r"[\s\ufeff]*<(!doctype html|html|body|\?xml)", re.I)
_START_TAG = re.compile(r"<([a-z][^\s<>/]*)", re.I)
_END_TAG = re.compile(r"</([a-z][^\s<>/]*)", re.I)
_MAY_STAY_OPEN = {"br", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option", "p", "source", "wbr"}
_MAY_STAY_OPEN |= {"body", "head", "html", "tbody", "td", "th", "thead", "tr"}
_TABLE_PART = re.compile(r"<(table|td|th)[\s>]", re.I)
_BACKSLASH = "\ufdd0"
"""This noncharacter stands in for the text's own backslashes, some of which the converter would double."""
_NEEDLESS_ESCAPE = re.compile(r"(?<=[^\n])\\(?=[-.)#_*])")
_OPTIONS = ConversionOptions(
    bullets="-",
    br_in_tables=True,  # With a space instead, 1 and 200 would read as 1 200.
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
    if _JSON.match(text) or not _MARKUP.search(text) or _MARKDOWN.search(text):
        return False
    first_part = _TABLE_PART.search(text)
    if first_part and first_part[1].lower() != "table":  # Cells that stand outside a table would run together.
        return False
    # In prose or code, what only looks like a tag would vanish, as in List<String> or <ann@example.com>.
    never_closed = set(_START_TAG.findall(text.lower())) - set(_END_TAG.findall(text.lower()))
    return text.lstrip("\ufeff \t\r\n").startswith("<") or never_closed <= _MAY_STAY_OPEN


def _markdown(text: str) -> str:
    """Return the text as Markdown. HTML that cannot be converted whole stays as it is, as a model can still read it."""
    raise_if_cancelled()
    if len(text) > MAX_HTML or _BACKSLASH in text or not _is_html(text):
        return text
    html = text.lstrip("\ufeff")
    try:
        # A warning means that something was left out, such as elements that are nested too deeply. The first
        # conversion finds that out quickly, whereas building the tree of such HTML takes very long.
        if convert(html, _OPTIONS).warnings:
            return text
        raise_if_cancelled()
        converted = convert(spelled_out(html).replace("\\", _BACKSLASH), _OPTIONS)
    except (ConversionError, TooManyCellsError, UnicodeEncodeError):
        return text
    if converted.warnings:
        return text
    markdown = _NEEDLESS_ESCAPE.sub("", converted.content or "").strip()
    return markdown.replace(_BACKSLASH, "\\").replace(quote(_BACKSLASH), "\\")  # The second form is that in a link.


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
        converted["content"].insert(0, note_block(_TOO_LONG))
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
