"""Writes a tool as one line: its name, its signature, whether it reads or writes, and a sentence."""

import re

from mcp_footbridge import Json, is_read_only

from .definitions import text_at
from .notation import signature

LINE_CHARS = 225
"""Five lines and the note on further results then stay under 1,200 characters."""
SENTENCE_CHARS = 70
"""Optional parameters give way until the sentence has this much room."""
MIN_SENTENCE_CHARS = 30
_SENTENCE_END = re.compile(r"(?<=[^.]{4}[.!?])\s|(?<=。)|\n[ \t\r]*\n")


def first_sentence(tool: Json) -> str:
    description = text_at(tool, "description").strip() or text_at(tool, "title")
    return " ".join(_SENTENCE_END.split(description, maxsplit=1)[0].split())


def line(tool: Json) -> str:
    sentence = first_sentence(tool)
    mark = "[read]" if is_read_only(tool) else "[write]"
    head = f"{signature(tool, LINE_CHARS - min(len(sentence), SENTENCE_CHARS) - len(' [write] '))} {mark}"
    room = max(LINE_CHARS - len(head) - 1, MIN_SENTENCE_CHARS)
    return f"{head} {sentence if len(sentence) <= room else sentence[: room - 1] + '…'}".rstrip()
