"""Recognises credentials by their names and by their looks. Each caller says how sure it needs to be."""

import re
from typing import Literal

_CERTAIN_NAME = (
    r"^x?((proxy)?authorization|authentication|cookie|jwt|(auth|app|access|secret)key)$"
    r"|^x?(api|app|bearer|private|user|id|session|refresh|security)?token$"
    r"|(apikey|(api|access|auth)token|(api|app|client)secret|subscriptionkey)$"
)
_LIKELY_NAME = _CERTAIN_NAME + r"|(token|secret|password|authorization|auth|(app|auth|access|secret)key)$"
_POSSIBLE_NAME = (
    r"auth(?!or(?!i[sz]))|key(?!word|board|space)|token|cookie|secret|passw|passphrase|credential|signature|session"
    r"|bearer|jwt|(^|[^a-z])(pwd|pass|pat|sid|sig|code)($|[^a-z])"
)
_HARMLESS_NAME = (
    r"(lang|language|country|region|locale|currency|zip|postal)[-_]code"
    r"|[-_](file|path|dir|sock|mode|type|method|url|timeout|ttl)$|(max|next|page)[-_]?tokens?$"
)
_LIKELY_KEY = r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}"
_POSSIBLE_KEY = _LIKELY_KEY + r"|^(?=.{16})(.*[0-9]|.*[a-z][A-Z].*[a-z][A-Z])|^(sk|pk|xox.|glpat|gh.)[-_]\S{12}"


def is_credential_name(name: str, confidence: Literal["possible", "likely", "certain"]) -> bool:
    """Tell whether a name is a credential's: `api_key` is certain, `db_password` likely and `session` possible."""
    name = name.lower()
    if confidence == "possible":
        return bool(re.search(_POSSIBLE_NAME, name)) and not re.search(_HARMLESS_NAME, name)
    letters = re.sub("[^a-z0-9]", "", name)
    return bool(re.search(_CERTAIN_NAME if confidence == "certain" else _LIKELY_NAME, letters))


def looks_like_key(text: str, confidence: Literal["possible", "likely"]) -> bool:
    """Tell whether a text looks generated: 16 letters and digits in a row are likely a key, and a UUID possibly."""
    return bool(re.search(_LIKELY_KEY if confidence == "likely" else _POSSIBLE_KEY, text))
