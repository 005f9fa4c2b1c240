"""Keeps the known secrets, and masks them in text and in JSON values."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, TypeVar, cast

from ..._protocol.messages import encode
from ..credentials import looks_like_key, names_credential
from ..threads import raise_if_cancelled
from .anchors import Finder, as_ascii
from .kinds import LONG, Reach, can_be_name, can_mask, reach_in_answers, reach_in_reports
from .numbers import can_be_number, quote_masked_numbers
from .spellings import Spelling, spellings_of
from .windows import WINDOW, text_windows

_T = TypeVar("_T")
_ESCAPED_ASCII = r"\\u00[3-7]"
_BATCH = 256
"""A long list is ruled out this many items at a time."""
_VALUE_KEYS = ("value", "Value", "ParameterValue", "default")
_NAME_KEYS = ("name", "Name", "key", "Key", "ParameterKey")
_LONGEST_LABEL = 80
_LONGEST_REMEMBERED = 64
"""Records repeat their keys and many short values, so the outcome for a text of up to this length is remembered."""


class Masker:
    """Owns a set of secrets, and replaces every spelling of them in text and in JSON values.

    One thread may add and forget secrets while others mask.
    """

    suspects: Callable[[bytes], bool]
    """It returns False only if no string in this JSON holds a secret."""

    def __init__(self) -> None:
        self._known: dict[str, list[Spelling]] = {}
        self._reaches: dict[str, Reach] = {}
        self._index()

    def add(self, secret: str, reach: Reach = "everywhere") -> None:
        if self._reaches.get(secret) != reach:
            self._known[secret], self._reaches[secret] = list(spellings_of(secret, reach)), reach
            self._index()

    def forget(self, secret: str) -> None:
        if self._known.pop(secret, None):
            del self._reaches[secret]
            self._index()

    def _index(self) -> None:
        # The longest comes first, as a secret may be part of another.
        spellings = sorted(chain(*self._known.values()), key=lambda spelling: -len(spelling.text))
        self._finder = Finder(spellings)
        self.suspects = Finder(spellings, _ESCAPED_ASCII).may_find  # A peer's JSON may escape the letters of an anchor.
        self._mask_short_text = functools.lru_cache(256)(self._mask_text)  # It comes last, so no old outcome is in it.

    def text(self, text: str, label: str = "") -> str:
        """Mask a text. `label` is the key or flag whose value it is, if any."""
        return (self._mask_short_text if len(text) <= _LONGEST_REMEMBERED else self._mask_text)(text, label)

    def _mask_text(self, text: str, label: str) -> str:
        masked, candidates = text, self._candidates(text)
        for spelling in candidates:
            masked = spelling.mask(masked, label)
        if masked == text:
            return text
        return quote_masked_numbers(masked, text) if any(can_be_number(one.text) for one in candidates) else masked

    def holds_secret(self, text: str) -> bool:
        """Tell whether the text holds a spelling of any secret, in whatever place."""
        return any(any(spelling.matches(text)) for spelling in self._candidates(text))

    def _candidates(self, text: str) -> list[Spelling]:
        finder = self._finder
        if not finder.spellings:
            return []
        if len(text) <= WINDOW:
            return finder.candidates(as_ascii(text))
        found = {spelling for window in text_windows(text) for spelling in finder.candidates(as_ascii(window))}
        return [spelling for spelling in finder.spellings if spelling in found]

    def value(self, value: _T) -> _T:
        """Return a JSON value with its strings, keys and numbers masked."""
        return value if self._is_clean(value) else cast(_T, self.mask_all(value))

    def _is_clean(self, value: Any) -> bool:
        finder = self._finder
        with contextlib.suppress(TypeError, ValueError):  # Part of it is not JSON, which its sender will report.
            return not finder.spellings or not finder.may_find(encode(value))
        return False

    def mask_all(self, value: Any, label: str = "", columns: Sequence[Any] = ()) -> Any:
        """Mask a value as `value` does, but without first checking whether it may hold a secret.

        `label` is the name under which the value stands, and `columns` name the items of the rows within it.
        """
        if isinstance(value, str):
            return self.text(value, label)
        if isinstance(value, dict):
            return self._mask_object(value, label)
        if isinstance(value, list | tuple):
            return self._mask_list(value, label, columns)
        if isinstance(value, int | float) and not isinstance(value, bool):
            masked = self.text(repr(value), label)
            return value if masked == repr(value) else masked
        return value

    def _mask_object(self, value: dict[Any, Any], label: str) -> dict[Any, Any]:
        raise_if_cancelled()
        if len(value) > _BATCH:
            members = list(value.items())
            batches = (dict(members[start : start + _BATCH]) for start in range(0, len(members), _BATCH))
            return {key: item for batch in batches for key, item in self.value(batch).items()}
        # Variables and headers are often listed as {"name": "PASSWORD", "value": "…"}.
        label = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), label)
        columns = value["columns"] if isinstance(value.get("columns"), list) else ()
        masked = {}
        for key, item in value.items():
            name = label if key in _VALUE_KEYS else str(key)
            masked[self.mask_all(key)] = self.mask_all(item, name[-_LONGEST_LABEL:], () if item is columns else columns)
        return masked

    def _mask_list(self, items: Sequence[Any], label: str, columns: Sequence[Any]) -> list[Any]:
        masked: list[Any] = []
        header = items[0] if len(items) > 1 and isinstance(items[0], list) and not columns else None
        for start in range(0, len(items), _BATCH):
            raise_if_cancelled()
            batch = items[start : start + _BATCH]
            if len(items) > _BATCH and self._is_clean(batch):
                masked += batch
                continue
            for index, item in enumerate(batch, start):
                name = _name_of_item(items, index, columns) or label
                masked.append(self.mask_all(item, name[:_LONGEST_LABEL], header if header and index else columns))
        return masked


def _name_of_item(items: Sequence[Any], index: int, columns: Sequence[Any]) -> str:
    """Return what names an item of a list: the flag before it, the variable that it is paired with, or its column."""
    previous = items[index - 1] if index else None
    if isinstance(previous, str):
        is_variable = len(items) == 2 and previous.isupper() and names_credential(previous)
        if is_variable or previous.startswith("-"):
            return previous
    return columns[index] if len(items) == len(columns) and isinstance(columns[index], str) else ""


class Secrets:
    """Owns two maskers. `reports`, for logs and error messages, masks more than `answers` safely can."""

    def __init__(self) -> None:
        self.answers = Masker()
        self.reports = Masker()
        self.has_any = False
        """Whether there has been a secret, so that a mask in a model's text may stand for one."""
        self._names: set[str] = set()
        self._rotating: list[str] = []

    def add(self, value: str, *, is_name: bool = False) -> bool:
        value = value.strip()
        if is_name and can_be_name(value) and not looks_like_key(value, "likely"):
            self._names.add(value)
        self.keep_from_reports(value)
        for line in value.splitlines():  # A local server's log comes a line at a time.
            if len(line) >= 2 * LONG:
                self.keep_from_reports(line.strip())
        if not can_mask(value):
            return False
        self.answers.add(value, reach_in_answers(value, is_name=value in self._names))
        self.has_any = True
        return True

    def add_rotating(self, value: str) -> None:
        """Add a secret that the server keeps replacing. Only the latest few are kept, so that masking stays quick."""
        if self.answers.text(value) == value and self.add(value):
            self._rotating.append(value)
            if len(self._rotating) > 4:
                self.drop(self._rotating.pop(0))

    def drop(self, value: str) -> None:
        self.answers.forget(value.strip())
        self.reports.forget(value.strip())

    def keep_from_reports(self, value: str) -> None:
        if can_mask(value):
            self.reports.add(value, reach_in_reports(value, is_name=value in self._names))

    def excerpt(self, text: str, length: int = 300) -> str:
        """Shorten a peer's text for a message. It is masked first, since cutting could leave half a secret."""
        line = " ".join(self.reports.text(text)[: 20 * length].split())
        line = "".join(character if character.isprintable() else "?" for character in line)
        return line if len(line) <= length else line[:length] + "…"
