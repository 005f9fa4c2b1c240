"""Makes the operations of a REST API into tools.

`loader` fetches the OpenAPI document, the folder `document` reads it, and `operations` and `schemas` turn it into
tools. For each call, `api` has `requests` build the HTTP request with `encoding`, and `responses` turn the answer into
a result.
"""

import json
import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_footbridge import Address, Json, Layer, Plugin, Web, hook

from .settings import OpenApiSettings

if TYPE_CHECKING:
    from .api import Api

MAX_LOGGED_PROBLEMS = 3
FLAWS, PROBE = "mcp-footbridge/flaws", "mcp-footbridge/probe"
"""These are the requests that `check` makes."""


class OpenApi(Plugin):
    """Answers `tools/list` and `tools/call` for one REST API, whose document it loads at the first request."""

    stage = "serve"
    settings: OpenApiSettings

    def __init__(self, settings: OpenApiSettings, layer: Layer, log: logging.Logger) -> None:
        from .loader import DocumentLoader  # Every bridge imports this package, and few use it.

        super().__init__(settings, layer, log)
        self._loader = DocumentLoader(settings)
        self._api: Api | None = None
        self._url = ""

    @hook
    def on_address(self, address: Address) -> Address:
        return replace(address, url=self.settings.base_url, source=self.settings.source("base_url"))

    @hook
    def on_identity(self) -> str:
        """Two documents may describe parts of the API at one address."""
        return f"{self.settings.source('openapi').folder.absolute()} {self.settings.openapi}"

    @hook
    async def on_request(self, method: str, params: Json, web: Web) -> Json | None:
        # The first request is the handshake, and all others wait for it. A later one may have a new key in the URL.
        if self._api is None or (method == "tools/list" and str(web.url) != self._url):
            self._api, self._url = await self._loader.load(web, self.layer), str(web.url)
            self.token_url = self._api.token_url
            self._log_warnings(self._api)
        if method == "tools/list":
            return {"tools": self._api.tools}
        if method == FLAWS and self.layer.attended:  # A host must not learn of hidden operations.
            return {"flaws": self._api.problems}
        if method == PROBE and self.layer.attended:
            from .probe import probe

            return await probe(web)
        return await self._api.call(params, web) if method == "tools/call" else None

    def _log_warnings(self, api: "Api") -> None:
        source = self.settings.source("openapi")
        if api.problems:
            first = " ".join(api.problems[:MAX_LOGGED_PROBLEMS])
            has_more = len(api.problems) > MAX_LOGGED_PROBLEMS
            hint = f" Run mcp-footbridge check for all {len(api.problems)}." if has_more else ""
            self.log.warning("%s: the document has flaws. %s%s", source, first, hint)
        for problem in api.problems[MAX_LOGGED_PROBLEMS:]:
            self.log.debug("%s", problem)
        if not self.layer.tools_hidden:
            byte_count = len(json.dumps(api.tools, separators=(",", ":")))
            size = f"{len(api.tools):,} in all, in {byte_count:,} bytes"
            remedy = "Hide them behind a [facade], narrow them with an [allowlist], or add [search]."
            self.log.warning("%s shows the model every operation as a tool: %s. %s", source, size, remedy)
