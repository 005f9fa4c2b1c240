"""Finds what a README leaves for its reader to fill in, such as `<YOUR_TOKEN>`, and puts the person's answer there."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from mcp_footbridge import REFERENCE, is_secret

from ..hosts import HostFile, Server, table_at
from ..importing.variables import Translator, Variables

_TELLTALE = r"your(?:[-_.]|(?-i:[A-Z]))|(?:insert|replace|paste|change)[-_]?(?:me\b|with|this)|x{4}(?![a-wyz0-9])"
_SHAPES = (
    r"\$\{(?:input:|config:|command:|user_config\.)(?P<input>[^{}]+)\}|\{file:[^{}]+\}",  # Only a host fills these in.
    r"(?P<reference>\$\{[^{}]+\})",  # This is none, whatever the variable's name.
    r"(?<![a-z0-9])<\w[\w .,'/@:-]{0,100}>(?![a-z0-9])",  # <token>
    r"\$?\{\{ ?(?:(?-i:[A-Z_]+)|[\w.-]{0,40}(?:key|token|secret|password)) ?\}\}",  # {{API_KEY}}
    r"[\[{]your[\w -]+[\]}]",  # [YOUR_KEY]
    r"(?:^|(?<==))(?:[\w:]*[/\\]){0,3}(?:path[/\\]to|Users[/\\]username)[/\\].*",  # /path/to/folder
    r"^(?:(?:enter|insert|paste|put) )?your [\w -]+$",  # Your API key
    rf"(?<![\w-])(?:[a-z0-9]+[-_]){{0,3}}(?:{_TELLTALE})[\w-]*+(?:[\w.]*@[\w.-]+$)?",  # xoxb-your-token, ghp_xxxx
    r"(?<![\w-])[\w-]{0,40}(?:key|token|secret|password|id|url)[-_](?:goes[-_])?here\b",  # API_KEY_HERE
    r"(?<![\w./-])[a-z]+[-_]\.\.\.$",  # sk-...
)
_PLACEHOLDER = re.compile("|".join(_SHAPES), re.IGNORECASE)
_FILLER = re.compile(r"(?i)(?<![a-z])(your|here|goes|insert|enter|paste|put|x{4,})(?![a-z])")
_ANY_WORD = "unknown"
"""Stands for a value that is not known yet, so that only its name decides whether it is a secret."""


@dataclass(frozen=True)
class Question:
    """What the person is asked for. The same question is asked only once."""

    text: str
    hidden: bool


Answerer = Callable[[Question], str]
"""Returns the person's answer, or "" if there is none."""


def _is_script(word: str) -> bool:
    """Tell whether an argument is a program's text, in which angle brackets and the like are no placeholders."""
    return bool(re.search(r"[\n;()|]|&&", word)) and " " in word


def _with_plain_references(text: str, known: Collection[str]) -> str:
    """Spell any host's references to variables as `${NAME}`. One with a default takes that, unless it has a value."""
    text = re.sub(r"\$?\{env:(\w+)\}", r"${\1}", text)
    text = re.sub(r"^((?:Bearer|Basic|Token) )?\$([A-Z]+(?:_[A-Z0-9]+)+)$", r"\1${\2}", text)
    return re.sub(r"\$\{(\w+):-([^{}]*)\}", lambda found: f"${{{found[1]}}}" if found[1] in known else found[2], text)


class Filler:
    """Fills in one server's placeholders. A secret, or a value that nobody gave, becomes a variable."""

    def __init__(self, file: HostFile, name: str, variables: Variables, answer: Answerer) -> None:
        self._name, self._variables, self._answer = name, variables, answer
        self._translate = Translator(file, name, variables)
        inputs = file.data.get("inputs")
        self._inputs = {str(table_at(one).get("id")): one for one in inputs} if isinstance(inputs, list) else {}

    def fill(self, server: Server, known: Collection[str]) -> None:
        """Change the server's values. `known` are the variables that have a value."""

        def filled(label: str, text: str) -> str:
            return self._fill_text(label, _with_plain_references(text, known))

        flags = [word if word.startswith("-") and "=" not in word else "" for word in ["", *server.command]]
        server.command = [
            word if _is_script(word) else filled(flag, word) for flag, word in zip(flags, server.command, strict=False)
        ]
        server.url, server.cwd = filled("", server.url), filled("cwd", server.cwd)
        for table in (server.env, server.headers, server.oauth):
            table.update({key: filled(key, value) for key, value in table.items() if isinstance(value, str)})

    def _fill_text(self, label: str, text: str) -> str:
        def replace(found: re.Match[str]) -> str:
            if found["reference"]:
                return found[0]
            before = text[: found.start()]
            key = re.search(r"([\w-]+)(?:=|: |: ?Bearer )$", before)
            is_whole = not text[found.end() :] and re.fullmatch(r"(?i)((bearer|basic|token) +)?", before)
            return self._value(found, label if is_whole else key[1] if key else "")

        return text if "</" in text or os.path.exists(text) else _PLACEHOLDER.sub(replace, text)

    def _value(self, found: re.Match[str], label: str) -> str:
        described = table_at(self._inputs, found["input"] or "")
        words = re.sub(r"[\W_]+", "_", _FILLER.sub("", found["input"] or found[0])).strip("_")
        label = label.lstrip("-")
        hidden = bool(described.get("password")) or any(is_secret(one, _ANY_WORD) for one in (label, words) if one)
        if found["input"]:
            question = str(described.get("description") or found["input"])
        else:
            question = f"{label} of {self._name}, in place of {found[0]}" if label else f"{found[0]} for {self._name}"
        answer = self._answer(Question(question, hidden)) or str(described.get("default") or "")
        if answer and not hidden:
            return answer
        reference = self._translate.secret(label or words or "value", answer)
        if hidden:
            self._variables.secrets.add(reference)
        self._variables.reserved.update(REFERENCE.findall(reference))  # Two empty values may not stay equal.
        return reference
