"""Knows which upstream each resource belongs to.

A URI stays as its upstream gave it, since texts and views refer to it. Only where two upstreams give the same one does
the second get an alias, which has its name after the scheme: `demo://notes/1` becomes `demo://wiki__notes/1`.
"""

import re
from collections.abc import Callable, Collection
from typing import Any

from .._config.upstreams import SEPARATOR
from .._protocol.messages import Json, change_at

MAX_URIS = 100_000
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(//)?|")
_UNIVERSAL = ("http:", "https:", "file:")  # Whoever links to such a URI means the same thing by it.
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
    first, *others = re.split(r"\{[^{}]*\}", template)
    position = len(first) if uri.startswith(first) else -1
    for part in others:
        if position >= 0:
            found = uri.find(part, position)
            position = found + len(part) if found >= 0 else -1
    return position >= 0 and uri.endswith(others[-1] if others else template)


class UriOwners:
    """Records the owner of each URI and template that the host has been given. The first to claim one keeps it."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = sorted(names, key=len, reverse=True)
        self._uris: dict[str, str] = {}
        self._templates: dict[str, str] = {}

    def claim(self, name: str, uri: str) -> str:
        """Return the URI under which the host gets a resource that the upstream lists."""
        return self._claim(self._uris, name, uri)

    def claim_template(self, name: str, template: str) -> str:
        return self._claim(self._templates, name, template)

    def claim_link(self, name: str, uri: str) -> str:
        """Return the URI under which the host gets a link of the upstream's, which may fit another's template."""
        if self._owner(uri) in (None, name):
            return self.claim(name, uri)
        return uri if uri.lower().startswith(_UNIVERSAL) else _alias(name, uri)

    def for_host(self, name: str, uri: str) -> str:
        return uri if self._owner(uri) in (None, name) else _alias(name, uri)

    def resolve(self, uri: str) -> tuple[str | None, str]:
        """Return the name of the upstream that owns a URI of the host's, if any does, and its own form of the URI."""
        if uri not in self._uris:
            scheme, rest = _split(uri)
            for name in self._names:  # A host may write a URI's authority in lower case.
                if rest.lower().startswith(name.lower() + SEPARATOR):
                    return name, scheme + rest[len(name + SEPARATOR) :]
        return self._owner(uri), uri

    def _owner(self, uri: str) -> str | None:
        if uri in self._uris:
            return self._uris[uri]
        fitting = [template for template in self._templates if template == uri or fits_template(uri, template)]
        return self._templates[max(fitting, key=len)] if fitting else None

    def _claim(self, owners: dict[str, str], name: str, uri: str) -> str:
        if uri not in owners and self.resolve(uri)[1] != uri:  # It would pass for another upstream's alias.
            return _alias(name, uri)
        owner = owners.setdefault(uri, name)
        if len(owners) > MAX_URIS:
            del owners[next(iter(owners))]
        return uri if owner == name else _alias(name, uri)


def _split(uri: str) -> tuple[str, str]:
    scheme: Any = _SCHEME.match(uri)
    return scheme[0], uri[scheme.end() :]


def _alias(name: str, uri: str) -> str:
    scheme, rest = _split(uri)
    return scheme + name + SEPARATOR + rest
