"""Removes addresses and the names of hidden tools from a tool's error message, before the model reads it."""

import re
from collections.abc import Iterable

from mcp_footbridge import split_name

LONGEST_QUOTE = 600
# Chinese and Japanese put no space around a name, so their letters must not count as a part of it.
_HOST = r"\w\u00c0-\u052f\-"  # The letters are Latin, Greek and Cyrillic.
_ADDRESS = re.compile(
    r"\b[a-z][a-z0-9+]{1,15}://(?u:[^\s\"'<>]*[^\s\"'<>.,;:)])"
    r"|\b(\d{1,3}(\.\d{1,3}){3}|localhost)(:\d+)?\b"
    r"|\[[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*\](:\d+)?"
    rf"|(?<![{_HOST}.])([{_HOST}]+(\.[{_HOST}]+)+:\d{{2,5}}|[a-z][{_HOST}]*:\d{{4,5}})\b"
    rf"|(?<![{_HOST}.@])([{_HOST}]+\.)+(internal|local|lan|corp|svc|com|net|org|io|cloud)\b(?!\.\w)",
    re.ASCII,
)


def redact(message: str, failed_tool: str, hidden_tools: Iterable[str]) -> str:
    """Return the message as one short line, without addresses or tool names.

    A name that is an ordinary word, such as `search`, is replaced only if it is the failed tool's. Otherwise the
    message would lose words that merely happen to name a tool.
    """
    names = set(_spellings(failed_tool))
    for tool in hidden_tools:
        names.update(name for name in _spellings(tool) if not _is_ordinary_word(name))
    message = without_addresses(message[: 20 * LONGEST_QUOTE])
    mentioned = [name for name in names if name and name in message]
    for name in sorted(mentioned, key=len, reverse=True):
        message = re.sub(rf"(?a)(?<![\w-]){re.escape(name)}(?![\w-])", "[operation]", message)
    return " ".join(message.split())[:LONGEST_QUOTE]


def without_addresses(text: str) -> str:
    """Return the text with each URL and host replaced."""
    return _ADDRESS.sub("[address]", text)


def _spellings(tool: str) -> tuple[str, str]:
    """Return a tool's name with and without the prefix of its upstream."""
    return tool, split_name(tool)[1]


def _is_ordinary_word(name: str) -> bool:
    return name.islower() and name.isalpha()
