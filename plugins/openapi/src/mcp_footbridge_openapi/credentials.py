"""Tells which parameters carry a credential. Those are the user's to give, and never the model's."""

import re
from collections.abc import Iterable

from .document import Document, table, text

_ANYWHERE = re.compile(
    r"x?((proxy)?authorization|authentication|cookie|jwt|(auth|app|access|secret)key)"
    r"|x?(api|app|bearer|private|user|id|session|refresh|security)?token"
    r"|.*(apikey|(api|access|auth)token|(api|app|client)secret|subscriptionkey)"
)
_IN_HEADERS = re.compile(r".*(token|secret|password|authorization|auth|(app|auth|access|secret)key)")
_BOOKMARK = re.compile(r"pag(e|ing|inat)|next|continu|cursor|sync|idempoten")


class Credentials:
    def __init__(self, document: Document, headers: Iterable[str], query: Iterable[str]) -> None:
        """`headers` and `query` name what the settings add to each request."""
        root = document.root
        schemes = root.get("securityDefinitions") or table(root.get("components")).get("securitySchemes")
        declared = [(one.get("in"), one.get("name")) for one in map(document.resolve, table(schemes).values())]
        given = [*(("header", name) for name in headers), *(("query", name) for name in query)]
        self._known = {(text(place), text(name).lower()) for place, name in [*declared, *given]}

    def include(self, place: str, name: str, description: str = "") -> bool:
        if place == "path":
            return False
        # Many servers read a form's fields and the query as one.
        if place == "cookie" or ("header" if place == "header" else "query", name.lower()) in self._known:
            return True
        letters = re.sub("[^a-z0-9]", "", name.lower())
        if _BOOKMARK.search(description.lower() if letters == "token" and place != "header" else letters):
            return False
        return bool(_ANYWHERE.fullmatch(letters) or (place == "header" and _IN_HEADERS.fullmatch(letters)))
