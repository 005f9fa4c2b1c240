"""Reads an upstream's credentials again from the file of variables.

A model may be able to write that file. So a new value is taken only where it is a credential and nothing else: it can
change no origin, no command and no limit.
"""

import asyncio
import logging
import re
import time
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from mcp_footbridge import (
    REFERENCE,
    SettingsError,
    Variables,
    expand_references,
    is_credential_name,
    read_variables,
    run_in_thread,
)

from .extract import is_credential
from .settings import SecretsEnvSettings

READ_SECONDS = 2
# Such a name is that of a limit, or says where to find a credential, or which program to run for it.
_NO_CREDENTIAL = r"(?i)allow|deny|(command|cmd|askpass|helper|process|program|file|path|dir|ur[il]|host|endpoint)s?$"
_PASSWORD_IN_URL = r"^([\w+.:-]+://[^\s/?#@:,]*:)[^\s/?#@,]*@"
_QUERY_PARAMETER = r"(?<=[?&])([^=&#]+)=([^&#\s]*)"


class Use(NamedTuple):
    """A setting that may refer to variables. `key` is the name of the header, argument or server's variable."""

    kind: Literal["header", "argument", "env", "url", "command"]
    key: str
    template: str
    tool: str | None = None


def uses_in(settings: SecretsEnvSettings, url: str) -> list[Use]:
    return [
        Use("url", "", url),
        *(Use("header", *item) for item in settings.headers.items()),
        *(Use("env", *item) for item in settings.env.items()),
        *(Use("command", name, f"${{{name}}}") for name in settings.in_command),
        *(Use("argument", *item, tool) for tool, supplied in settings.arguments.items() for item in supplied.items()),
    ]


class Renewal:
    """Owns the values that one upstream's references stand for."""

    def __init__(self, variables: Variables, public: Collection[str], log: logging.Logger) -> None:
        self.variables, self._public, self._log = variables, public, log
        self.uses: list[Use] = []
        self.renewed_at = 0.0
        """When a new value was last taken, by `time.perf_counter`."""

    def credentials(self, uses: Iterable[Use]) -> list[str]:
        """Return the names of the variables that hold the credentials."""
        return list(
            dict.fromkeys(
                name
                for use in uses
                for name in REFERENCE.findall(use.template)
                if name not in self._public and _holds_credential(use, name, self.variables.get(name))
            )
        )

    async def read(self) -> bool:
        """Take the credentials that have changed in the file, and tell whether there were any."""
        file = self.variables.file
        names = [name for name in self.credentials(self.uses) if not self.variables.is_real(name)]
        if not (file and names):
            return False
        try:
            stored = await asyncio.wait_for(run_in_thread(read_variables, file), READ_SECONDS)
        except (SettingsError, TimeoutError) as error:
            self._log.warning("No new credential is taken. %s", str(error) or f"{file} cannot be read in time.")
            return False
        before = self.variables
        for name in names:
            changed = Variables(file, {**self.variables.stored, name: stored.get(name, "")})
            if changed.get(name) in ("", self.variables.get(name)):
                continue
            if all(self._accepts(use, name, changed) for use in self.uses if name in REFERENCE.findall(use.template)):
                self.variables, self.renewed_at = changed, time.perf_counter()
            else:
                self._log.warning("The new value of ${%s} is not just another credential. Restart the host.", name)
        return self.variables is not before

    def advice(self, tool: str | None, *, attended: bool) -> list[str]:
        """Return a sentence for each credential that the upstream may have refused.

        Without `attended`, the model reads it first and a person later, in `status`. It must suit both.
        """
        sentences, who = [], "you" if attended else "its owner"
        for name in self.credentials(use for use in self.uses if use.tool in (None, tool)):
            if self.variables.file and not self.variables.is_real(name):
                remedy = f"{who} can set a new one {self.variables.how_to_set(name)}, which the next attempt uses."
            else:
                wins = ", since the environment's value wins over the file's" if self.variables.file else ""
                remedy = f"{who} must change it where the host starts and restart the host{wins}."
            sentences.append(f"If the value of {name} is no longer valid, {remedy}")
        return sentences

    def _accepts(self, use: Use, name: str, changed: Variables) -> bool:
        old, new = self.variables.get(name), changed.get(name)
        try:
            expand_references(use.template, name, variables=changed)
        except SettingsError:
            return False
        if not new.isprintable() or (use.kind == "header" and not new.isascii()):
            return False
        if use.kind == "command" and _syntax_in(new) != _syntax_in(old):
            return False
        if _is_credential_alone(use, name, old):
            return _is_credential_alone(use, name, new)
        return _holds_credential(use, name, old) and _without_credentials(old) == _without_credentials(new)


def _syntax_in(argument: str) -> list[str]:
    """Return the characters with which an argument could become a flag or, in a shell's script, a command."""
    return re.findall(r"^-|[^\w+/=.~-]", argument)


def _holds_credential(use: Use, name: str, value: str) -> bool:
    return _is_credential_alone(use, name, value) or _without_credentials(value) != value


def _is_credential_alone(use: Use, name: str, value: str) -> bool:
    """Tell whether all of a variable is a credential, where this setting puts it."""
    if "://" in value:
        return False
    is_named_so = is_credential(name, value) and not re.search(_NO_CREDENTIAL, name)
    if use.kind == "url":
        reference = f"${{{name}}}"
        origin = re.sub(r"//[^/?#]*@", "//", re.split(r"(?<![:/])[/?#]", use.template)[0])
        return reference not in origin and (is_named_so or reference not in _without_credentials(use.template))
    if use.kind in ("env", "command"):
        is_program_input = re.search(_NO_CREDENTIAL, use.key) or value.startswith(("{", "[", "./", "~/"))
        return not is_program_input and is_credential(use.key, value)
    return is_named_so or is_credential(use.key, use.template.replace(f"${{{name}}}", value))


def _without_credentials(url: str) -> str:
    """Return a URL or a connection string with its password and the keys in its query left out."""

    def without_key(parameter: re.Match[str]) -> str:
        is_key = is_credential_name(parameter[1], "plausible") and not re.search(_NO_CREDENTIAL, parameter[1])
        return f"{parameter[1]}=" if is_key else parameter[0]

    return re.sub(_QUERY_PARAMETER, without_key, re.sub(_PASSWORD_IN_URL, r"\1@", url))
