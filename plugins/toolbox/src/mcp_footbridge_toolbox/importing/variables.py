"""Turns a host's references and the secrets in its file into the bridge's ${NAME} references.

Each becomes a variable of the new entry. A host's reference is kept there as it was, so the host still fills it in.
"""

import io
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from dotenv import dotenv_values

from mcp_footbridge import REFERENCE, is_secret, replace_credentials

from ..entry import expands_again
from ..hosts import HOSTS, CannotImport, HostFile
from ..hosts.documents import decode
from ..redact import Replacer, redact_secret

SWITCHES = ("", "true", "false", "0", "1")
"""The values that are no secret under any name."""
_CONNECTION_NAME = re.compile(
    r"(?i)dsn$|conn(ection)?_?(str|string|ur[il])?$|webhook|headers$"
    r"|(database|db|postgres(ql)?|pg|sql|mongo|redis|amqp|broker|jdbc|rpc)_?ur[il]"
)
"""The names of variables that usually have a password or a key somewhere in their value."""
_ANY_WORD = "unknown"
"""Stands for a value that is not known yet, so that only its name decides."""
_SHORTEST_TRACED = 12
"""A secret of this length is also replaced wherever else it stands. A shorter one may be a common word."""


def _holds_secret(name: str, value: str) -> bool:
    word = f"{_label(name)}={value}"
    return is_secret(name, value) or replace_credentials([word], lambda *_: "", guess=True) != [word]


def _label(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _variable_name(text: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)
    name = re.sub(r"[^A-Za-z0-9]+", "_", words).strip("_").upper()
    return name if re.match("(?!MCP_BRIDGE_)[A-Z]", name) else f"SERVER_{name}"


def _is_plain_dollar(found: re.Match[str]) -> bool:
    """Tell whether a bare `$WORD` is text, as in a password, and not a variable that may be set later."""
    name = found.groupdict().get("bare")
    if not name or name in os.environ:
        return False
    is_within_word = re.search(r"[\w$]$", found.string[: found.start()])
    return not name.isupper() or bool(is_within_word and "_" not in name)


def _known_value(file: HostFile, inner: str) -> str | None:
    """Return the value of a reference that stands for a folder or the like, and not for a variable."""
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    root = file.root
    if root:
        known |= {"workspaceFolder": str(root), "workspaceRoot": str(root), "workspaceFolderBasename": root.name}
    return known.get(inner)


def fills_in(file: HostFile, reference: str) -> bool:
    """Tell whether the host fills in this reference."""
    references = HOSTS[file.host].references
    found = re.fullmatch(references.pattern, reference)
    return bool(found and re.fullmatch(references.fills, found["inner"] or found["bare"], re.DOTALL))


def filled_in(file: HostFile, text: str) -> str | None:
    """Fill in the host's references as the host would. Return None if one of them has no value in this process."""
    references = HOSTS[file.host].references
    if not references.fills:
        return text

    def value_of(found: re.Match[str]) -> str:
        if references.escapes_dollar and found.string.endswith("\\", 0, found.start()):
            return found[0]
        inner = found["inner"] or found["bare"]
        name, has_default, default = inner.removeprefix("env:").partition(":-")
        return _known_value(file, inner) or ((os.environ.get(name) or default) if has_default else os.environ[name])

    try:
        filled = re.sub(references.pattern, value_of, text)
    except KeyError:
        return None
    return filled.replace("\\$", "$") if references.escapes_dollar else filled


def env_file_values(file: HostFile, written: str) -> dict[str, str]:
    """Return the variables of an entry's `envFile`. Raises `CannotImport`."""
    path = (file.root or file.path.parent) / os.path.expanduser(filled_in(file, written) or written)
    try:
        values = dotenv_values(stream=io.StringIO(decode(path.read_bytes())), interpolate=False)
    except (OSError, ValueError):
        raise CannotImport("its envFile cannot be read") from None
    return {name: value for name, value in values.items() if value}


@dataclass
class Variables:
    """The variables that the settings refer to, and where each gets its value."""

    values: dict[str, str] = field(default_factory=dict)
    """What moves from the old entries to the new one's `env`: secrets, and references that only the host can fill."""
    passed: list[str] = field(default_factory=list)
    """The variables that come from the host's own environment."""
    public: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)
    """The secret values, and the `${NAME}` references that stand where a secret does."""
    env_file: str = ""
    """The entry's `envFile`, as the host's file spells it."""
    from_env_file: set[str] = field(default_factory=set)
    reserved: set[str] = field(default_factory=set)
    """The names that a new variable must not have."""

    def add(self, wanted: str, value: str) -> str:
        """Return the name of a variable that has this value. It is the wanted one, with a number if that is taken."""
        name, number = wanted, 1
        while name in self.reserved or self.values.get(name, value) != value:
            number += 1
            name = f"{wanted}_{number}"
        self.values[name] = value
        return name


class Translator:
    """Rewrites the values of one server, so that they hold no secret and only the bridge's references."""

    def __init__(self, file: HostFile, server: str, variables: Variables, listed: Collection[str] = ()) -> None:
        """`listed` are the variables that the server's entry names, in a host without references."""
        self._host, self._listed = HOSTS[file.host], listed
        self._file, self._prefix, self._variables = file, _variable_name(server) + "_", variables

    def references(self, text: str, *, in_command: bool = False) -> str:
        """Rewrite the host's references. In a command, one that the host leaves alone is meant for the program."""

        def rewrite(found: re.Match[str]) -> str:
            if _is_plain_dollar(found):
                return found[0]
            inner = found["inner"] or found["bare"]
            known = _known_value(self._file, inner)
            if known is not None:
                return known
            if not fills_in(self._file, found[0]):
                if in_command:
                    return found[0]
                self._check_unfilled(inner)
            return f"${{{self._variable_for(inner, found[0])}}}"

        references = self._host.references
        if not in_command and not re.fullmatch(references.pattern, "${NAME}"):  # The bridge would still fill it in.
            for name in REFERENCE.findall(text):
                self._check_unfilled(name)
            text = REFERENCE.sub(lambda found: references.spelling.replace("NAME", found[1]), text)
        return re.sub(references.pattern, rewrite, text)

    def _check_unfilled(self, inner: str) -> None:
        """Refuse a reference that the host leaves as text, unless the bridge is sure to get a value for it.

        The server starts with that text under the host, but the bridge leaves out a server that lacks a variable.
        """
        host, name = self._host, inner.removeprefix("env:")
        if name in self._listed or (self._file.host_is_guessed and host.references.fills):
            return
        if not (host.references.spelling or host.shape.passed) or name not in os.environ:
            what = f"the variable {name}" if re.fullmatch(r"[A-Z][A-Z_0-9]*", name) else "one of its references"
            raise CannotImport(f"{host.title} does not fill in {what}, and the bridge would have no value for it")

    def references_in_value(self, text: str) -> str:
        """Rewrite the references in the value of a variable or a header, where Gemini CLI reads `\\$` as a plain $."""
        if not self._host.references.escapes_dollar:
            return self.references(text)
        if "\\${" in text:
            raise CannotImport("it has a \\${ that the bridge would take for a reference")
        return "$".join(map(self.references, text.split("\\$")))

    def _variable_for(self, inner: str, spelling: str) -> str:
        variables = self._variables
        if inner.endswith(":-"):
            raise CannotImport("it has a variable that may be empty, which the bridge would take for a missing one")
        name = inner.removeprefix("env:")
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not inner.startswith("workspace"):
            self.pass_on(name)
            return name
        kind, _, rest = inner.partition(":")
        label = kind if not rest or rest.startswith("-") else Path(rest).name
        name = variables.add(self._name_for(label), spelling)
        if kind != "file" and not self._asks_for_password(rest):
            default = rest.removeprefix("-") if rest.startswith("-") else ""
            self._judge(name, label, [default, filled_in(self._file, spelling) or ""])
        return name

    def _asks_for_password(self, input_id: str) -> bool:
        inputs = self._file.data.get("inputs")
        return isinstance(inputs, list) and any(
            isinstance(one, dict) and one.get("id") == input_id and one.get("password") for one in inputs
        )

    def pass_on(self, name: str) -> None:
        """Have the host pass a variable of its own environment to the bridge."""
        if self._host.references.escapes_dollar and expands_again(os.environ.get(name, "")):
            raise CannotImport(f"the value of {name} has a $, which Gemini CLI would expand in the bridge's entry")
        if name not in self._variables.passed:
            self._variables.passed.append(name)
        self._judge(name, name, [os.environ.get(name, "")])

    def _judge(self, variable: str, name: str, values: list[str]) -> None:
        """Make a variable public, unless its name in the host's file or one of its known values suggests a secret.

        If a public value turns out to hold a password, as a URL may, the bridge still masks that part.
        """
        known = [value for value in values if value]
        is_suspect = is_secret(name, _ANY_WORD) or (not known and _CONNECTION_NAME.search(name))
        if name != "PWD" and (is_suspect or any(_holds_secret(name, value) for value in known)):
            return
        if f"${{{variable}}}" not in self._variables.secrets:
            self._variables.public.add(variable)

    def _name_for(self, label: str) -> str:
        # The prefix keeps a server's variable, such as HTTPS_PROXY, from acting on the bridge itself.
        return self._prefix + _variable_name(label).removeprefix(self._prefix)

    def secret(self, label: str, value: str) -> str:
        """Move a value to the entry, and return the reference to it."""
        self._variables.secrets.add(value)
        written = value.replace("$", "\\$") if self._host.references.escapes_dollar else value
        return f"${{{self._variables.add(self._name_for(label), written)}}}"

    def credential(self, label: str, text: str) -> str:
        """Rewrite a text that stands where a credential does. The references in it are secrets too."""
        for name in REFERENCE.findall(text):
            self._variables.secrets.add(f"${{{name}}}")
            self._variables.public.discard(name)
        return redact_secret(label, text, self.secret) if REFERENCE.search(text) else self.secret(label, text)

    def _without_known_secrets(self, text: str, replace: Replacer) -> str:
        for secret in sorted(self._variables.secrets, key=lambda one: (-len(one), one)):
            if len(secret) >= _SHORTEST_TRACED and secret in REFERENCE.sub("", text):
                text = text.replace(secret, replace("secret", secret))
        return text

    def command(self, words: list[str]) -> list[str]:
        replaced = replace_credentials(words, self.credential, guess=True)
        return [self._without_known_secrets(word, self.secret) for word in replaced]

    def url(self, url: str) -> str:
        def replace(label: str, value: str) -> str:
            return self.credential(label, unquote(value))  # The bridge percent-encodes what it fills into a URL.

        # The search needs a scheme, which a reference at the start would hold.
        scheme = "https://" if REFERENCE.match(url) else ""
        replaced = replace_credentials([scheme + url], replace, guess=True)[0].removeprefix(scheme)
        return self._without_known_secrets(replaced, replace)

    def value(self, name: str, text: str) -> str:
        """Rewrite the value of a variable or a header, whose references are the bridge's already."""
        scheme = re.match(r"(?i)(bearer|basic|token) +(?=\S)", text)
        if scheme:
            return scheme[0] + self.credential(name, text[scheme.end() :])
        if is_secret(name, text):
            return self.credential(name, text)
        label = _label(name)
        return self.command([f"{label}={text}"])[0].removeprefix(f"{label}=")
