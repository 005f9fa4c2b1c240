"""Compares what a test expects with what its replay gave, and words the differences."""

import difflib
import glob
import hashlib
import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from mcp_footbridge import BridgeError, Json, block_text, result_blocks, result_value, write_json

from .model import Test

LONGEST_SHOWN = 300
MOST_LINES_SHOWN = 40
MASK = "[masked]"
WILDCARD = "[any text]"
# In base64, the core masks a secret as encoded asterisks. A replay encodes the mask instead, which differs.
_WILDCARDS = re.compile(rf"{re.escape(WILDCARD)}|(?<![A-Za-z0-9+/])[A-Za-z0-9+/]*KioqKioq[A-Za-z0-9+/]*=*")
_ABSENT = object()


def shown(value: Any, longest: int = LONGEST_SHOWN) -> str:
    """Return a value as JSON, cut off after so many characters."""
    text = "nothing" if value is _ABSENT else write_json(value)
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"


def differences(expected: Any, actual: Any, path: str) -> Iterator[str]:
    """Yield a line for each place at which two JSON values differ. An expected `WILDCARD` stands for any text."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in {**expected, **actual}:
            yield from differences(expected.get(key, _ABSENT), actual.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif not _is_same(expected, actual):
        yield f"{path}: expected {shown(expected)}, got {shown(actual)}"


def _is_same(expected: Any, actual: Any) -> bool:
    if expected == actual:
        return isinstance(expected, bool) == isinstance(actual, bool)
    if not (isinstance(expected, str) and isinstance(actual, str | int | float)):
        return False
    parts = _WILDCARDS.split(expected)
    return len(parts) > 1 and fnmatchcase(str(actual), "*".join(map(glob.escape, parts)))


def agrees(expected: Any, actual: Any) -> bool:
    """Tell whether a value is the expected one."""
    return not any(differences(expected, actual, ""))


def with_wildcards(test: Json) -> Json:
    """Return the keys of a test in which each expected mask stands for any text."""

    def widen(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: widen(item) for key, item in value.items()}
        if isinstance(value, list):
            return [widen(item) for item in value]
        return value.replace(MASK, WILDCARD) if isinstance(value, str) else value

    def widen_expected(keys: Json) -> Json:
        return {
            key: widen(value) if key in ("answer", "arguments", "question") else value for key, value in keys.items()
        }

    return {**widen_expected(test), "calls": [widen_expected(exchange) for exchange in test["calls"]]}


def answer_of(outcome: Json | BridgeError) -> tuple[str, bool]:
    """Return all that an action's outcome tells the model, as text, and whether it is a failure."""
    if isinstance(outcome, BridgeError):
        return outcome.message, True
    lines = [_line_of(block) for block in result_blocks(outcome)]
    if not lines and outcome.get("structuredContent") is not None:
        lines.append(write_json(outcome["structuredContent"]))
    return "\n".join(lines), bool(outcome.get("isError"))


def _line_of(block: Any) -> str:
    """Return a block's text, with JSON in one layout, as a test does not keep the layout of a tool's result."""
    text = block_text(block)
    if text is None:
        digest = hashlib.sha256(json.dumps(block, sort_keys=True).encode()).hexdigest()[:12]
        return f"[{block.get('mimeType') or block.get('type') if isinstance(block, dict) else 'block'} {digest}]"
    value = _value_of(text)
    return write_json(value) if isinstance(value, dict | list) else text


def _value_of(text: str) -> Any:
    return result_value({"content": [{"type": "text", "text": text}]})


def answer_differences(test: Test, answer: str, failed: bool) -> Iterator[str]:
    """Yield a paragraph for each way in which the answer is not the one that the test expects."""
    if failed != test.fails:
        yield f"The action {'failed' if failed else 'succeeded, but should fail'}. It said: {answer[:2000]}"
        return
    parts = [test.answer_contains] if isinstance(test.answer_contains, str) else test.answer_contains
    for part in parts:
        if part not in answer:
            yield f"The answer lacks {shown(part)}. It is: {answer[:2000]}"
    if not test.has("answer"):
        return
    value = _value_of(answer)
    expected = _value_of(test.answer) if isinstance(test.answer, str) else test.answer
    if isinstance(test.answer, str) and not (isinstance(expected, dict | list) and isinstance(value, dict | list)):
        old, new = test.answer.strip("\n"), answer.strip("\n")
        lines = [] if agrees(old, new) else _changed_lines(old, new)
    else:
        lines = list(differences(expected, value, "answer"))
    if lines:
        yield paragraph("The answer differs.", lines)


def _changed_lines(expected: str, actual: str) -> list[str]:
    lines = difflib.unified_diff(expected.split("\n"), actual.split("\n"), "expected", "got", n=1, lineterm="")
    return [line.replace("\r", "\\r") for line in lines if not line.startswith("@@")]


def paragraph(head: str, lines: list[str]) -> str:
    """Return a sentence with its details beneath it."""
    rest = [f"… and {len(lines) - MOST_LINES_SHOWN:,} more lines"] if lines[MOST_LINES_SHOWN:] else []
    return "\n  ".join([head, *lines[:MOST_LINES_SHOWN], *rest])
