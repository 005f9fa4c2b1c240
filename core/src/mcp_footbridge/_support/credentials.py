"""Recognises credentials by their names and by their looks. Each caller says how sure it needs to be."""

import re
from typing import Literal

_CERTAIN_NAME = (
    r"^x?((proxy)?authorization|authentication|cookie|jwt|(auth|app|access|secret)key)$"
    r"|^x?(api|app|bearer|private|user|id|session|refresh|security)?token$"
    r"|(apikey|(api|access|auth)token|(api|app|client)secret|subscriptionkey)$"
)
_LIKELY_NAME = _CERTAIN_NAME + r"|(token|secret|password|authorization|auth|(app|auth|access|secret)key)$"
_ENDING = r"(auth|authorization|bearer|cookie|credentials?|key|pass(phrase|wd|word)|secret|token|\b(pass|pat|pwd))$"
_POSSIBLE_NAME = (
    r"auth(?!or(?!i[sz]))|key(?!word|board|space)|token|cookie|secret|passw|passphrase|credential|signature|session"
    r"|bearer|jwt|(^|[^a-z])(pwd|pass|pat|sid|sig|code)($|[^a-z])"
)
_HARMLESS_NAME = (
    r"(lang|language|country|region|locale|currency|zip|postal)[-_]code"
    r"|[-_](file|path|dir|sock|mode|type|method|url|timeout|ttl)$|(max|next|page)[-_]?tokens?$"
)
_CERTAIN_KEY = r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}"
_LIKELY_KEY = _CERTAIN_KEY + r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}|^(sk|pk|xox.|glpat|gh.)[-_]\S{12}"
_POSSIBLE_KEY = _LIKELY_KEY + r"|^(?=.{16})(.*[0-9]|.*[a-z][A-Z].*[a-z][A-Z])"


def is_credential_name(name: str, confidence: Literal["possible", "plausible", "likely", "certain"]) -> bool:
    """Judge a name: `api_key` is certain, `db_password` likely, `sort_key` plausible and `session_id` possible."""
    name = name.lower()
    if confidence == "possible":
        return bool(re.search(_POSSIBLE_NAME, name)) and not re.search(_HARMLESS_NAME, name)
    if confidence == "plausible":
        return bool(re.search(_ENDING, name.replace("_", "-")))
    return bool(re.search(_CERTAIN_NAME if confidence == "certain" else _LIKELY_NAME, re.sub("[^a-z0-9]", "", name)))


def looks_like_key(text: str, confidence: Literal["possible", "likely", "certain"]) -> bool:
    """Judge a text: 16 letters and digits in a row are certain, a UUID is likely, and `release-2025.10.1` possible."""
    patterns = {"possible": _POSSIBLE_KEY, "likely": _LIKELY_KEY, "certain": _CERTAIN_KEY}
    return bool(re.search(patterns[confidence], text))
