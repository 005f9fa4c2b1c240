"""Finds out quickly which spellings of secrets a text may hold, by looking for their anchors."""

from pydantic_core import SchemaValidator, ValidationError, core_schema

from ..threads import raise_if_cancelled
from .spellings import Spelling
from .windows import WINDOW, byte_windows

_ANCHORS_PER_PASS = 56
"""For more than 64 words, the regex engine builds tables of megabytes, and for hundreds it becomes very slow."""


def as_ascii(text: str) -> str | bytes:
    """Prepare a text for a `Finder`, which cannot read half of a surrogate pair. Every anchor is ASCII."""
    return text if text.isascii() else text.encode("ascii", "replace")


def _is_mismatch(validator: SchemaValidator, data: bytes) -> bool:
    try:
        validator.validate_python(data)
    except ValidationError as error:
        return error.errors(include_url=False)[0]["type"] == "string_pattern_mismatch"
    return False


class Finder:
    """Looks for the anchors of many spellings at once. Its spellings never change, so threads can share it."""

    def __init__(self, spellings: list[Spelling], *other_patterns: str) -> None:
        self.spellings, self._other_patterns = spellings, other_patterns
        self._validators: list[SchemaValidator] = []
        self._halves: list[Finder] = []

    def _passes(self) -> list[SchemaValidator]:
        if not self._validators:  # pydantic-core has a regex engine that looks for many words at once.
            anchors = dict.fromkeys(anchor for spelling in self.spellings for anchor in spelling.anchors)
            patterns = [*anchors, *self._other_patterns]
            groups = (patterns[at : at + _ANCHORS_PER_PASS] for at in range(0, len(patterns), _ANCHORS_PER_PASS))
            self._validators = [SchemaValidator(core_schema.str_schema(pattern="|".join(group))) for group in groups]
        return self._validators

    def finds(self, text: str | bytes) -> bool:
        for validator in self._validators or self._passes():  # noqa: SIM110  (A loop is quicker than `any`.)
            if validator.isinstance_python(text):
                return True
        return False

    def may_find(self, data: bytes) -> bool:
        """Tell whether the data may hold an anchor. Data that is not UTF-8 cannot be ruled out."""
        if not self.spellings:
            return False
        if len(data) > WINDOW:
            return not all(map(self._rules_out, byte_windows(data)))
        try:
            return self.finds(data.decode())
        except UnicodeDecodeError:
            return True

    def _rules_out(self, data: bytes) -> bool:
        """Tell whether the data is UTF-8 and holds no anchor. For long data, this is quicker than to decode it."""
        return all(_is_mismatch(validator, data) for validator in self._passes())

    def candidates(self, text: str | bytes) -> list[Spelling]:
        """Return the spellings that have an anchor in the text. Bisection finds one among hundreds in a few passes."""
        raise_if_cancelled()  # Masking comes here for each string of a value.
        if not self.finds(text):
            return []
        middle = len(self.spellings) // 2
        if not middle:
            return self.spellings
        if not self._halves:
            self._halves = [Finder(self.spellings[:middle]), Finder(self.spellings[middle:])]
        return [spelling for half in self._halves for spelling in half.candidates(text)]
