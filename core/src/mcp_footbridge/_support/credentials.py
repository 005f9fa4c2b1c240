"""Recognises credentials by their names and by their looks. Each caller says how sure it needs to be."""

import functools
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

ISSUED_TOKEN = (
    r"(?<![\w-])(?:(?:sk|rk|xox.|xapp|glpat|gh[pousr]|github_pat|sbp|ntn|lin_api|figd|tvly|pplx|shpat)[-_]"
    r"(?=[\w-]*[A-Z0-9])[\w-]{16,}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+)"
)
"""Matches a token whose prefix shows that a well-known service issued it."""
SCHEME = r"(?i:bearer|basic|token) +(?=\S)"

# These patterns match a name as `name_words` writes it: in lower case, with spaces between its words.
_PASSWORD = (
    r"(pass ?(word|wd|wrd|wort|phrase|code)s?|(?<!by)(?<!com)(?<!ask)(?<!over)(?<!multi)pass|pwd?|pswd?|\bpsk"
    r"|kennwort|senha|contrase[nñ]a|mot ?de ?passe|wachtwoord|пароль|密码|\bmdp"
    r"|\b(pin( ?code)?|t?otp|(t?otp|mfa|fa) ?seed|seed ?phrase|mnemonic|creds|snmp community))\b"
)
_STAGE = r"( (prod|production|dev|test|staging|local|old|new|admin|root|db))?$"
_PASSWORD_NAME = _PASSWORD + _STAGE
_SESSION_OR_KEY_ID = r"(session|key|token|secret) ?id$"
_THING_NAME = (
    r"\b(org|organi[sz]ation|owner|project|tenant|account|workspace|team|realm|region|zone|bucket|repo|repository"
    r"|branch|database|db|schema|table|index|collection|namespace|host|domain|email|profile|model|channel|root|home"
    r"|store|storage|cache|backend|server|provider|source|env|subscription)$"
)
_PROPERTY_NAME = (
    r"(\b(ids?|uuid|arn|ref|sha|commit|version|location|port|address|endpoint|ur[il]s?|issuer|audience|authority|scopes?"
    r"|files?|paths?|dir|directory|folder|sock|mechanism|mode|type|method|strategy|flow|scheme|format|algorithm"
    r"|level|policy|prefix|field|column|var|command|cmd|timeout|ttl|expiry|lifetime|interval|seconds|minutes|hours"
    r"|days|ms|limit|budget|count|size|length|enabled|disabled|required)|name)$"
)
_CREDENTIAL_WORD = rf"(\bapi ?key|\btoken|\bsecret|\bpat)\b|{_PASSWORD}"
_SWITCH_NAME = r"^(no|use|enable|disable|skip|require) "
_DATA_NAME = (
    r"\bmax .*tokens?$|\b(input|output|thinking) tokens$"
    r"|\b(projects?|spaces?|issue|board|team|org|organi[sz]ation|repo|component|plan|sort|partition|primary|foreign"
    r"|row|object|cache|routing|idempotency|public|host|range|group|lookup|index) ?keys?$"
    r"|\b(oracle|db|account|service) sid$|application credentials$"
    r"|\b(project|company|org|site|store|product|status|area|state|airport) code$"
)
_ABOUT_A_PASSWORD = r"\b(users?|owner|role|hint|label|reset|prompt|manager|input|auth\w*|encryption|store|table|for)$"
_OTHER_CREDENTIAL = r"\bsecret (key base|id|prod|dev|test|staging)$|^session$"
_LOOKALIKES = r"\b(key ?(cloak|chain|ring|vault)|tokenizers?|(mon|hot|tur)keys?|(claude|vs) code)\b|\bcode (?=\w)"
_MODE = (
    r"(?i)none|null|yes|no|on|off|auto|default|(en|dis)abled|optional|required|latest|basic|bearer|digest|oauth2?|oidc"
    r"|token|api[-_]?key|pat|jwt|iam|sso|ntlm|kerberos|browser|interactive|(az)?cli|env(var)?|\d{1,3}"
)
_PATH = (
    r"(~|\.{1,2}|[A-Za-z]:|\$\{\w+\}|/[\w.-]+)[/\\][\w .@~/\\-]*"  # `/word` alone may be a password.
    r"|[\w./-]+\.(json|pem|p8|p12|txt|ya?ml)"
)
_NAME_PART = r"(?:[A-Z]{0,5}[a-z]{2,}+|[A-Z]+(?![a-z])|[a-z](?![A-Za-z]))++\d{0,4}|\d{1,6}[a-z]?|[a-z]\d+[a-z]+"
"""Matches what stands between the separators of a name, such as `webShop`, `ENG2`, `2024` or `k8s`."""
_LICENCE_KEY = r"([A-Z\d]{4,6}-){2,}[A-Z\d]{4,6}"
_ADDRESS_OR_VARIABLE = r"://|@.*[/:]|\$[A-Z_]{3}"
_ODD_PASSWORD = r"(?=.{6,64}$)(?=.*[A-Za-z])(?=.*\d)(?=.*\w[!#$%&*^])[\w!#$%&*^@+.?/:-]+"


def name_words(name: str) -> str:
    """Return a name's words in lower case, without digits: `dbPass2` and `DB_PASS` both give `db pass`."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


@functools.lru_cache(maxsize=1024)  # The masker asks about the same few keys in every answer.
def is_credential_name(name: str, confidence: Literal["possible", "plausible", "likely", "certain"]) -> bool:
    """Judge a name: `api_key` is certain, `db_password` likely, `sort_key` plausible and `session_id` possible."""
    lower = name.lower()
    if confidence == "possible":
        is_named = re.search(_POSSIBLE_NAME, lower) or _names_password(name)
        return bool(is_named) and not re.search(_HARMLESS_NAME, lower)
    if confidence == "plausible":
        return bool(re.search(_ENDING, lower.replace("_", "-"))) or _names_password(name)
    return bool(re.search(_CERTAIN_NAME if confidence == "certain" else _LIKELY_NAME, re.sub("[^a-z0-9]", "", lower)))


def _names_password(name: str) -> bool:
    return any(re.search(_PASSWORD_NAME, name_words(spelling)) for spelling in (name, name.lower()))


@functools.lru_cache(maxsize=1024)
def names_credential(name: str) -> bool:
    """Tell whether a key, variable or flag in any text holds a credential itself. `auth_user` and `key` do not."""
    words = name_words(name)
    if words == "key" or re.search(_DATA_NAME, words):
        return False
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
    if is_credential_name(name, "plausible") or is_credential_name(name, "likely"):
        return True
    # `DB_PASSWORD_READONLY` holds a password, but `PASSWORD_FILE` and `password_hint` only say something of one.
    if re.search(r"\bpassw(or)?d \w+$", words):
        return not re.search(f"{_PROPERTY_NAME}|{_ABOUT_A_PASSWORD}", words)
    return bool(re.search(_OTHER_CREDENTIAL, words))


def looks_like_key(text: str, confidence: Literal["possible", "likely", "certain"]) -> bool:
    """Judge a text: 16 letters and digits in a row are certain, a UUID is likely, and `release-2025.10.1` possible."""
    patterns = {"possible": _POSSIBLE_KEY, "likely": _LIKELY_KEY, "certain": _CERTAIN_KEY}
    return bool(re.search(patterns[confidence], text))


def looks_random(text: str) -> bool:
    """Tell whether a text is one generated word, such as a key, and not a name, a version or a path."""
    if not re.fullmatch(r"[\w+/=.:~-]{16,}", text) or "://" in text or _is_path(text):
        return False
    return _is_jumbled(text) or looks_like_key(text, "likely")


def _is_jumbled(text: str) -> bool:
    """Tell whether a text changes between small letters, capitals and digits more often than words do."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", text)
    return len(pieces) * 2.6 > len(text) and bool(re.search(r"[a-z][A-Z]", text))


def looks_like_password(text: str) -> bool:
    """Tell whether a word mixes letters, digits and signs in a way that only a password does."""
    return bool(re.fullmatch(_ODD_PASSWORD, text)) and not re.search(_ADDRESS_OR_VARIABLE, text)


def _is_path(text: str) -> bool:
    is_base64 = re.fullmatch(r"/[A-Za-z0-9/]{15,}", text) and (_is_jumbled(text) or looks_like_key(text, "certain"))
    return bool(re.fullmatch(_PATH, text)) and not is_base64


def _is_odd(value: str) -> bool:
    """Tell whether a long value is no address, no reference, and no name of words and numbers like `acme_shop-v2`."""
    if len(value) < 8 or "://" in value or "${" in value or _is_path(value):
        return False
    parts = re.split(r"[-_.,:/@ ]+", value)
    is_name = all(re.fullmatch(_NAME_PART, part) for part in parts if part)
    return not is_name or bool(re.fullmatch(rf"{_LICENCE_KEY}|(?=.*\d)(?=.*[a-z])[A-Za-z0-9]+", value))


def is_secret(name: str, value: str) -> bool:
    """Tell whether a whole value is a secret, by what its name says and by what it looks like.

    `DB_PASS=postgres` is one. `PROJECT_KEY=SHOP`, `AUTH_MODE=oauth` and `TENANT_ID` with a UUID are data.
    """
    if value.lower() in ("", "true", "false", "0", "1"):
        return False
    if re.match(f"{SCHEME}|{ISSUED_TOKEN}|-----BEGIN [A-Z ]*PRIVATE", value):
        return True
    words = name_words(name)
    is_generated = looks_random(value) or looks_like_password(value)
    # Under a name that may be a credential's, less is enough: `PROJECT_KEY=SHOP` is data, but `a1b2c3d4` is not.
    is_odd = is_generated or _is_odd(value)
    is_named = is_credential_name(name, "possible")
    if re.search(_SWITCH_NAME, words):  # With anything but a mode, `USE_TOKEN` says which token to use.
        return is_generated or (is_named and len(value) >= 8 and not (re.fullmatch(_MODE, value) or _is_path(value)))
    if re.search(_DATA_NAME, words):
        return is_odd if is_named else is_generated
    if _names_password(name):
        is_folder = name in ("PWD", "OLDPWD") and value.startswith("/")
        is_chips_pin = words.endswith("pin") and len(value) < 4
        return not (is_folder or is_chips_pin)
    if re.search(_THING_NAME, words) and not re.search(_CREDENTIAL_WORD, words):  # `TOKEN_DB` is that thing's token.
        return is_odd and bool(re.search(r"\b(key|auth|session|credentials?|cookie|jwt|bearer)\b", words))
    if re.search(_PROPERTY_NAME, words) and not re.search(_SESSION_OR_KEY_ID, words):
        return is_odd and bool(
            re.search(rf"\b(key|session|cookie|bearer|signature|auth id)\b|{_CREDENTIAL_WORD}", words)
        )
    if re.search(_LOOKALIKES, words) and not is_credential_name(re.sub(_LOOKALIKES, "", words), "possible"):
        return is_odd if is_named else is_generated
    if is_named:
        return not (_is_path(value) or (re.fullmatch(_MODE, value) and not words.endswith(("secret", "token", "key"))))
    return is_generated
