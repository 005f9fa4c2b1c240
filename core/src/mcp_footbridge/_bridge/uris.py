"""Knows which upstreams have each resource.

A URI stays as its upstream gave it, since texts and views refer to it. Only where two upstreams have the same one does
each get an alias, which has its name after the scheme: `demo://notes/1` becomes `demo://wiki__notes/1`. A skill's
folder must keep its name, so `skill://refunds/SKILL.md` becomes `skill://wiki__~/refunds/SKILL.md`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate
from typing import Any

from .._api.names import SEPARATOR
from .._protocol.messages import Json, change_at

MAX_URIS = 100_000
_MAX_FOLDER_DEPTH = 64
_BEFORE_SKILL = "~/"
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(//)?|")
_WEB = ("http:", "https:")  # Whoever links to such a URI means the same thing by it.
_IN_TEXT = re.compile(r"(?<![A-Za-z0-9+])[A-Za-z][A-Za-z0-9+.-]{0,30}://[^\s\"'`<>\\\]]{1,2000}")
_VIEWS = [("_meta", "ui", "resourceUri"), ("_meta", "ui/resourceUri"), ("_meta", "openai/outputTemplate")]
_LINKS = [
    (*blocks, *link) for blocks in (["content"], ["messages", "content"]) for link in (["uri"], ["resource", "uri"])
]


def with_links(value: Json, translate: Callable[[str], str]) -> Json:
    """Translate each URI that a tool, a tool's result or a prompt points to."""
    for path in [*_VIEWS, *_LINKS]:
        value = change_at(value, path, translate)
    return value


def links_in(value: Json) -> list[str]:
    found: list[str] = []

    def note(uri: str) -> str:
        found.append(uri)
        return uri

    with_links(value, note)
    return found


def fits_template(uri: str, template: str) -> bool:
    """Tell whether the template's fixed parts are in the URI, in their order."""
    if not uri.startswith(template.partition("{")[0]):
        return False
    first, *others = re.split(r"\{[^{}]*\}", template)
    position = len(first)
    for part in others:
        if position >= 0:
            found = uri.find(part, position)
            position = found + len(part) if found >= 0 else -1
    return position >= 0 and uri.endswith(others[-1] if others else template)


def _uris_in_texts(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, str) and "://" in item:
            for uri in _IN_TEXT.findall(item):
                yield from {uri, uri.rstrip(".,;:!?)}*")}  # The punctuation may belong to the sentence.


def _add(table: dict[str, set[str]], uri: str, name: str) -> None:
    table.setdefault(uri, set()).add(name)
    if len(table) > MAX_URIS:
        del table[next(iter(table))]


class UriOwners:
    """Records which upstreams have listed, linked to or mentioned each URI."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = sorted(names, key=len, reverse=True)
        self._uris: dict[str, set[str]] = {}
        self._templates: dict[str, set[str]] = {}
        self._skill_folders: dict[str, set[str]] = {}
        self._mentions: dict[str, set[str]] = {}
        self.views: dict[str, str] = {}
        """The owner of each view that the host knows by its plain URI. It stays so if a late upstream has it too."""
        self.answer_counts = Counter[str]()
        self.surveyed_at: dict[str, int] = {}
        """For each upstream, its count of answers when its resources were last listed."""

    def claim(self, name: str, uri: str) -> None:
        _add(self._uris, uri, name)

    def claim_template(self, name: str, template: str) -> None:
        _add(self._templates, template, name)

    def claim_skill(self, name: str, folder: str) -> None:
        """Record a skill's folder, and with it every URI beneath."""
        _add(self._skill_folders, folder, name)

    def is_skill_folder(self, uri: str) -> bool:
        return uri in self._skill_folders

    def _skill_holders(self, uri: str) -> set[str]:
        folders = accumulate(uri.split("/", _MAX_FOLDER_DEPTH), lambda folder, part: f"{folder}/{part}")
        return {name for folder in folders for name in self._skill_folders.get(folder, ())}

    def claim_link(self, name: str, uri: str) -> str:
        """Return the URI under which the host gets the view that a tool's definition points to."""
        if self.views.get(uri) == name:
            return uri
        self.claim(name, uri)
        public = self.claim_result_link(name, uri)
        if public == uri:
            self.views.setdefault(uri, name)
        return public

    def claim_result_link(self, name: str, uri: str) -> str:
        """Return the URI under which the host gets a link in an upstream's result."""
        is_shared = bool(self.holders(uri) - {name})
        if uri.lower().startswith(_WEB) and is_shared and name not in self.holders(uri):
            return uri
        _add(self._mentions, uri, name)
        if not is_shared or uri.lower().startswith("file:"):
            self.claim(name, uri)
        may_be_opened_directly = uri.lower().startswith((*_WEB, "file:"))
        return self.alias(name, uri) if (is_shared and not may_be_opened_directly) or self.resolve(uri) else uri

    def note_answer(self, name: str, result: Json) -> None:
        """Record the URIs in an answer's texts, which the model may ask for as they stand."""
        self.answer_counts[name] += 1
        for uri in _uris_in_texts(result):
            if not uri.lower().startswith(_WEB):
                _add(self._mentions, uri, name)

    def is_outdated(self, name: str) -> bool:
        return self.surveyed_at.get(name) != self.answer_counts[name]

    def holders(self, uri: str) -> set[str]:
        """Return the upstreams that have listed the URI, linked to it, or have a template or a skill with it."""
        fitting = (names for template, names in self._templates.items() if fits_template(uri, template))
        return set().union(self._uris.get(uri, ()), self._skill_holders(uri), *fitting)

    def mentioners(self, uri: str) -> set[str]:
        return self._mentions.get(uri, set())

    def resolve(self, uri: str) -> tuple[str, str] | None:
        """If the URI is an alias, return the upstream's name and its own form of the URI."""
        scheme, rest = _split(uri)
        for name in self._names:  # A host may write a URI's authority in lower case.
            if rest.lower().startswith(name.lower() + SEPARATOR):
                return name, scheme + rest[len(name + SEPARATOR) :].removeprefix(_BEFORE_SKILL)
        return None

    def alias(self, name: str, uri: str) -> str:
        scheme, rest = _split(uri)
        is_in_skill = scheme == "skill://" or name in self._skill_holders(uri)
        # A URI that itself begins with the mark gets another, since `resolve` removes one.
        mark = _BEFORE_SKILL if is_in_skill or rest.startswith(_BEFORE_SKILL) else ""
        return scheme + name + SEPARATOR + mark + rest


def _split(uri: str) -> tuple[str, str]:
    scheme: Any = _SCHEME.match(uri)
    return scheme[0], uri[scheme.end() :]
