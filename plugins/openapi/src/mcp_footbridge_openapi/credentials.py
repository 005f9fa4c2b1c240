"""Tells which parameters carry a credential. Those are the user's to give, and never the model's."""

import re
from collections.abc import Iterable

from .document import Document
from .values import as_dict, as_string

_ANYWHERE = re.compile(
    r"x?((proxy)?authorization|authentication|cookie|jwt|(auth|app|access|secret)key)"
    r"|x?(api|app|bearer|private|user|id|session|refresh|security)?token"
    r"|.*(apikey|(api|access|auth)token|(api|app|client)secret|subscriptionkey)"
)
_IN_HEADERS = re.compile(r".*(token|secret|password|authorization|auth|(app|auth|access|secret)key)")
_CURSOR_WORDS = re.compile(r"pag(e|ing|inat)|next|continu|cursor|sync|idempoten")


class CredentialFilter:
    def __init__(self, document: Document, headers: Iterable[str], query: Iterable[str]) -> None:
        """`headers` and `query` name what the settings add to each request."""
        root = document.root
        schemes = root.get("securityDefinitions") or as_dict(root.get("components")).get("securitySchemes")
        declared = [(one.get("in"), one.get("name")) for one in map(document.resolve, as_dict(schemes).values())]
        given = [*(("header", name) for name in headers), *(("query", name) for name in query)]
        self._known = {(as_string(location), as_string(name).lower()) for location, name in [*declared, *given]}

    def is_credential(self, location: str, name: str, description: str = "") -> bool:
        if location == "path":
            return False
        # Many servers read a form's fields and the query as one.
        if location == "cookie" or ("header" if location == "header" else "query", name.lower()) in self._known:
            return True
        letters = re.sub("[^a-z0-9]", "", name.lower())
        if _CURSOR_WORDS.search(description.lower() if letters == "token" and location != "header" else letters):
            return False
        return bool(_ANYWHERE.fullmatch(letters) or (location == "header" and _IN_HEADERS.fullmatch(letters)))
