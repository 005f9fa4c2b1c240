"""Fills in ${NAME} references to environment variables, and recognises the references that nobody filled in."""

import os
import re
from collections.abc import Callable, Collection

from .._protocol.errors import SettingsError
from .._support.credentials import is_credential_name, looks_like_key
from .variables import Variables, current_variables

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
"""Matches a reference. Its one group is the variable's name."""

_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,99})"
_NAMESPACE = r"(?:(?:env|localEnv|input|config|secrets?|user_config|vars)[:.]|\.)?"
_CLEAR_SPELLINGS = (
    rf"\$\{{\s*{_NAMESPACE}{_NAME}\s*(?::?[-=?+][^}}]*)?\}}",  # ${X}, ${env:X} and ${X:-default}
    rf"\$?\{{\{{\s*{_NAMESPACE}{_NAME}\s*\}}\}}",  # {{X}} and ${{ secrets.X }}
    rf"\{{(?:env|input):{_NAME}\}}",
    rf"\$(?i:env):{_NAME}",
)
# A password may have one of these shapes too, so they count only if the name is like a variable's.
_DOUBTFUL_SPELLINGS = (rf"\${_NAME}", rf"%{_NAME}%", rf"\$\({_NAME}\)", rf"\{{{_NAME}\}}")
_CAPITAL_WORDS = r"[A-Z]+\d{0,3}[A-Z]?(_[A-Z]*\d{0,3}[A-Z]?)++|KEY|PASSWORD|PAT|SECRET"
_SCHEME = r"(?i)^(bearer|basic|token|bot|api-?key)\s+"
_HOST_REFERENCE = r"\$\{(?:(?:env|input):[\w.-]+|[A-Z_]+:-[^{}]*)\}"


class MissingVariable(SettingsError):
    """A setting refers to a variable that is unset or empty, or that holds a reference which nobody filled in."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name
        """The variable's name."""


def expand_references(
    template: str,
    where: str,
    *,
    convert: Callable[[str, str], str] | None = None,
    credential: bool = True,
    only: Collection[str] | None = None,
    variables: Variables | None = None,
) -> str:
    """Return the template with each ${NAME} replaced by that variable's value. Raises `MissingVariable`.

    `where` names the setting in messages. `convert` takes a variable's name and value, and returns the text to insert.
    With `credential=False`, text that only looks like a reference, such as `{{title}}`, is passed on.
    With `only`, just the variables of those names are filled in, and all other text stays as it is, unchecked.
    `variables` has the values, if they are not those with which the bridge started.
    """

    def fill(reference: re.Match[str]) -> str:
        if only is not None and reference[1] not in only:
            return reference[0]
        value = _read_variable(variables or current_variables(), reference[1], where, credential and only is None)
        return convert(reference[1], value) if convert else value

    if only is not None:
        return REFERENCE.sub(fill, template)
    if credential:
        reject_reference(REFERENCE.sub("", template), where)
    if "${" in REFERENCE.sub("", template):
        for part in [template, *re.findall(_HOST_REFERENCE, template)]:
            reject_reference(part, where)
        raise SettingsError(f"{where} has a malformed reference. Write it as ${{NAME}}.")
    return REFERENCE.sub(fill, template)


def reject_reference(value: str, where: str, *, remedy: str = "") -> None:
    """Raise `SettingsError` if a value that is to be used as it stands is a reference, in any common spelling.

    `remedy` replaces the usual advice, for a place where ${NAME} would not be filled in either.
    """
    name = _referred_name(value)
    if name:
        name = re.sub(r"\W", "_", name)
        remedy = remedy or f"Write ${{{name}}} in the bridge's settings, and set {name} in its environment."
        raise SettingsError(f"{where} has a reference to {name} that is malformed, or that nothing filled in. {remedy}")


def _read_variable(variables: Variables, name: str, where: str, credential: bool) -> str:
    value = variables.get(name)
    subject = f"{where} refers to ${{{name}}},"
    if not value:
        raise MissingVariable(f"{subject} but that variable is not set, or is empty.", name)
    inner = _referred_name(value, holder=name)
    if inner and (credential or inner == name or is_credential_name(name, "possible")):
        target = "" if inner == name else f" to {inner}"
        raise MissingVariable(
            f"{subject} which holds a reference{target} that nothing filled in. Set {name} to the value itself. If the "
            "host's entry passes it on, set it where the host starts, and write the reference as that host spells it.",
            name,
        )
    return value


def _referred_name(value: str, holder: str = "") -> str | None:
    """Return the name that a whole value refers to, if it is a reference. `holder` is the variable that holds it."""
    text = re.sub(_SCHEME, "", value.strip().strip("\"'")).strip("\"'")
    if not text.startswith(("$", "%", "{")):  # Every spelling begins so, and compiling them all slows the start.
        return None
    for spelling in (*_CLEAR_SPELLINGS, *_DOUBTFUL_SPELLINGS):
        found = re.fullmatch(spelling, text, re.ASCII)
        if found is None:
            continue
        name = found["name"]
        if name == holder or name in os.environ or name in current_variables().stored:
            return name
        if not looks_like_key(name, "certain") and (spelling in _CLEAR_SPELLINGS or _is_like_a_variable(name)):
            return name
    return None


def _is_like_a_variable(name: str) -> bool:
    if re.fullmatch(_CAPITAL_WORDS, name):
        return True
    is_lowercase_name = bool(re.fullmatch(r"[a-z_]+_(token|key)", name))
    return is_lowercase_name or is_credential_name(name, "certain")
