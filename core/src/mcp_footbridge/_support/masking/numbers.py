"""Keeps JSON within a text valid where a mask has replaced a bare number."""

import re

from ..._protocol.exact_json import read_json
from .spellings import MASK

_MASKED_NUMBER = rf"(?<![\d.eE+-])[\d.eE+-]*+(?:{re.escape(MASK)}[\d.eE+-]*+)++"
_MEMBER = rf'(?<!\\)(?P<quote>\\*+")(?P<colon>\s*:\s*)(?P<number>{_MASKED_NUMBER})(?=\s*[,}}]|\\+[rn])'
_STRING_OR_NUMBER = rf'"(?:\\.|[^"\\]++)*+"|(?P<number>{_MASKED_NUMBER})'
_AFTER_A_DELIMITER = rf"[\[,:]\s*+{_MASKED_NUMBER}"


def can_be_number(spelling: str) -> bool:
    """Tell whether a spelling of a secret could be part of a JSON number."""
    return not spelling.strip("0123456789.eE+-")


def quote_masked_numbers(masked: str, original: str) -> str:
    """Turn `{"pin": [masked]}` into `{"pin": "[masked]"}`, with quotes that are escaped as those of the key are."""
    if not re.search(_AFTER_A_DELIMITER, masked):
        return masked
    masked = re.sub(_MEMBER, r"\g<quote>\g<colon>\g<quote>\g<number>\g<quote>", masked)
    try:
        read_json(original)
    except ValueError:  # In other text, a list of numbers may be anything.
        return masked
    return re.sub(_STRING_OR_NUMBER, lambda found: f'"{found[0]}"' if found["number"] else found[0], masked)
