"""Decides where an operation that names its own `servers` is sent. That is never outside the origin of `base_url`.

Suppose that the top-level server is `https://example.com/v1`, and `base_url` is `https://proxy.test/api/v1`. An
operation at `/v2` then goes to `https://proxy.test/api/v2`. One at another origin goes to `base_url`, with a warning.
If `base_url` has the origin of a top-level server, an operation at another origin is left out instead.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import httpx

from ..document.files import Lost
from ..document.parser import Document
from ..urls import path_of, quote_literal
from ..values import as_dict, as_list, as_string
from .endpoints import RawOperation

_VARIABLE = re.compile(r"\{([^{}]*)\}")
_URL = re.compile(r"((?:[^/]*//)[^/?#]*)?([^?#]*)")


@dataclass(frozen=True)
class _Server:
    """One entry of `servers`, with the defaults of its variables filled in."""

    template: str
    origin: str
    """It is empty if the URL is relative."""
    path: str

    def describes(self, url: str) -> bool:
        """Tell whether some values of the variables give this URL."""
        fixed = [re.escape(part) for part in _VARIABLE.split(self.template)[::2]]
        return len(fixed) < 8 and bool(re.fullmatch("[^/]*".join(fixed), url, re.IGNORECASE))


def _read(given: Any) -> list[_Server]:
    servers = []
    for node in map(as_dict, as_list(given)):
        template = as_string(node.get("url")).strip()
        defaults = {
            name: as_string(as_dict(one).get("default")) for name, one in as_dict(node.get("variables")).items()
        }
        pieces = _VARIABLE.split(template)  # Literal text and variables alternate.
        url = "".join(defaults.get(one, f"{{{one}}}") if at % 2 else one for at, one in enumerate(pieces))
        parts = _URL.match(url)
        if template and parts:
            origin = re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", (parts[1] or "").lower())
            path = "/" + parts[2].removeprefix("./").strip("/")
            servers.append(_Server(template.rstrip("/"), origin, path.rstrip("/")))
    return servers


def _own(raw: RawOperation) -> list[_Server]:
    return _read(raw.node.get("servers")) or _read(raw.path_item.get("servers"))


class Servers:
    """Knows the document's main servers, for which `base_url` stands."""

    def __init__(self, document: Document, operations: Iterable[RawOperation], base: httpx.URL) -> None:
        self._base, self._origin = base, f"{base.scheme}://{base.netloc.decode()}"
        self._path = path_of(base).rstrip("/")
        self.replaced: dict[str, list[str]] = {}
        """The servers for which `base_url` is only assumed to stand, each with its tools."""
        self._main = _read(document.root.get("servers"))
        if not self._main:  # Some generators repeat the one server in each operation instead.
            lists = [_own(raw) for raw in operations]
            self._main = [one for one in next(iter(lists), []) if all(one in other for other in lists)]

        self._is_direct = any(
            one.origin == self._origin or one.describes(self._origin + self._path) for one in self._main if one.origin
        )
        """Whether `base_url` is a main server itself, and so no gateway or test server, which may serve everything."""

    def base_of(self, tool: str, raw: RawOperation) -> httpx.URL:
        """Return the URL that the operation's path is appended to. Raise `Lost` if it is known to be elsewhere."""
        own = _own(raw)
        main = {(one.origin, one.path) for one in self._main}
        if not own or any((one.origin, one.path) in main or one.describes(self._origin + self._path) for one in own):
            return self._base
        for server in own:
            path = self._path_for(server)
            if path is not None and not re.search(r"[{}]|/\.\.?(/|$)", path):
                return self._base.copy_with(path=quote_literal(path) or "/")
        shown = re.sub("//.*@", "//", own[0].origin + own[0].path)
        if not self._is_direct:
            self.replaced.setdefault(shown or "/", []).append(tool)
            return self._base
        raise Lost(
            f"it has its own server, {shown[:200]!r}, and this upstream's credentials are not sent there. Add an "
            "upstream with that base_url, or set ignore_servers to send it to this one's"
        )

    def _path_for(self, server: _Server) -> str | None:
        """Return a server's path at the origin of `base_url`, or None if it is not known to be there."""
        if server.origin == self._origin:
            return server.path
        # `base_url` may name a proxy or a private installation, which has the main server's paths under a prefix.
        for main in sorted(self._main, key=lambda one: -len(one.path)):
            if server.origin in ("", main.origin) and self._path.endswith(main.path):
                return self._path.removesuffix(main.path) + server.path
        # Outside its prefix, a gateway may have another service, which must not get the credentials.
        is_gateway = bool(self._main) and not self._is_direct
        return None if server.origin or is_gateway else server.path
