"""Tells which parameters carry a credential. The user's settings supply those, and the model never does."""

import re
from collections.abc import Iterable
from typing import Any

import httpx

from mcp_footbridge import Json, is_credential_name

from .document.parser import Document
from .urls import joined, path_of, same_origin
from .values import as_dict, as_string

_CURSOR_WORDS = re.compile(r"pag(e|ing|inat)|next|continu|cursor|sync|idempoten")


def _schemes(document: Document) -> list[Json]:
    root = document.root
    schemes = root.get("securityDefinitions") or document.resolve(root.get("components")).get("securitySchemes")
    return [document.resolve(node) for node in document.resolve(schemes).values()]


def _flows(document: Document) -> list[Any]:
    """Return the document's OAuth flows, beginning with those in which a client signs in as itself."""
    flows: list[tuple[str, Any]] = []
    for scheme in _schemes(document):
        flows += as_dict(scheme.get("flows")).items()
        flows.append((as_string(scheme.get("flow")), scheme))  # In Swagger, the scheme is its one flow.
    flows.sort(key=lambda flow: flow[0] not in ("clientCredentials", "application"))
    return [flow for _, flow in flows]


def token_paths(document: Document) -> set[str]:
    """Return the paths at which the document says that tokens are issued. `base_url` may stand for any origin."""
    urls = (as_string(as_dict(flow).get(key)) for flow in _flows(document) for key in ("tokenUrl", "refreshUrl"))
    paths = {re.sub(r"^[^/]*//[^/]*|[?#].*", "", url.strip()).strip("./") for url in urls}
    return {f"/{path}" for path in paths if path}


def token_url(document: Document, base: httpx.URL) -> str | None:
    """Return the document's OAuth token endpoint. One at another origin is not trusted with the client's secret."""
    for flow in _flows(document):
        given = as_string(as_dict(flow).get("tokenUrl")).strip()
        if given and f"/{given}" in document.root["paths"]:  # FastAPI names one of the API's own operations so.
            given = f"{path_of(base).rstrip('/')}/{given}"
        url = joined(base.copy_with(query=None), given) if given else None
        if url and same_origin(url, base) and not url.userinfo:
            return str(url)
    return None


class CredentialFilter:
    """Knows the credentials of one API: those that its document declares, and those that the settings supply."""

    def __init__(
        self, document: Document, headers: Iterable[str], query: Iterable[str], ordinary: Iterable[str] = ()
    ) -> None:
        """`headers` and `query` name what the settings add to each request, and `ordinary` what is no credential."""
        self._ordinary = {name.strip().lower() for name in ordinary}
        self._known = {("header", name.lower()) for name in headers} | {("query", name.lower()) for name in query}
        self._known.add(("header", "authorization"))  # A sign-in may add it later.
        for scheme in _schemes(document):
            self._known.add((as_string(scheme.get("in")), as_string(scheme.get("name")).lower()))

    def is_known(self, location: str, name: str) -> bool:
        """Return whether the document or the settings say that this is a credential, so that it is no guess."""
        # Many servers read a form's fields and the query as one.
        key = (location if location in ("header", "cookie") else "query", name.lower())
        return key in self._known or (location == "cookie" and ("header", "cookie") in self._known)

    def is_credential(self, location: str, name: str, description: str = "") -> bool:
        """Return whether a parameter is a credential, or looks like one."""
        if location == "path":
            return False
        if location == "cookie":
            return True
        in_header = location == "header"
        if self.is_known(location, name):
            return True
        if name.lower() in self._ordinary:
            return False
        # The model needs a page's cursor, which is often called a token. If that is the whole name, only the
        # description can tell the two apart.
        letters = re.sub("[^a-z0-9]", "", name.lower())
        clue = description.lower() if letters == "token" and not in_header else letters
        if _CURSOR_WORDS.search(clue):
            return False
        return is_credential_name(name, "likely" if in_header else "certain")

    def may_hold_credential(self, name: str) -> bool:
        """Return whether a parameter of a URL that the API has sent may hold a credential."""
        is_possible = is_credential_name(name, "possible") and name.lower() not in self._ordinary
        return is_possible or self.is_credential("query", name)


def place_in_settings(location: str) -> str:
    """Say where the user supplies a credential that is sent in this part of a request."""
    places = {"cookie": "a Cookie header in secrets_env.headers", "header": "secrets_env.headers"}
    return places.get(location, "the query of base_url")
