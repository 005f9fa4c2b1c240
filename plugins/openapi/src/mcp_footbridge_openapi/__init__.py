"""Makes the operations of a REST API into tools."""

import json
import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_footbridge import Address, Field, Json, Layer, Plugin, Settings, Web, hook

if TYPE_CHECKING:
    from .api import Api

MOST_FLAWS = 3


class OpenApiSettings(Settings):
    openapi: str = Field(min_length=1, repr=False)
    """The API's document, in JSON or YAML: a file or a URL."""
    base_url: str = Field(min_length=1, repr=False)
    """Where the API is, with any base path. Its query is sent with each request."""


class OpenApi(Plugin):
    stage = "serve"
    settings: OpenApiSettings

    def __init__(self, settings: OpenApiSettings, layer: Layer, log: logging.Logger) -> None:
        from .location import Location  # every bridge imports this package, and few use it

        super().__init__(settings, layer, log)
        self._location = Location(settings.openapi, settings.source("openapi"))
        self._api: Api | None = None

    @hook
    def on_address(self, address: Address) -> Address:
        return replace(address, url=self.settings.base_url, source=self.settings.source("base_url"))

    @hook
    async def on_request(self, method: str, params: Json, web: Web) -> Json | None:
        if self._api is None:  # in the handshake, for which all other requests wait
            self._api = await self._location.load(web, self.layer.mask)
            self._review(self._api)
        if method == "tools/list":
            return {"tools": self._api.tools}
        return await self._api.call(params, web) if method == "tools/call" else None

    def _review(self, api: "Api") -> None:
        source = self.settings.source("openapi")
        if api.flaws:
            rest = f" Set log_level to debug for all {len(api.flaws)}." if api.flaws[MOST_FLAWS:] else ""
            self.log.warning("%s: the document has flaws. %s%s", source, " ".join(api.flaws[:MOST_FLAWS]), rest)
        for flaw in api.flaws[MOST_FLAWS:]:
            self.log.debug("%s", flaw)
        if not {"facade", "allowlist"} & set(self.layer.running):
            size = f"{len(api.tools):,} in all, in {len(json.dumps(api.tools, separators=(',', ':'))):,} bytes"
            remedy = "Hide them behind a [facade], or narrow them with an [allowlist]."
            self.log.warning("%s shows the model every operation as a tool: %s. %s", source, size, remedy)
