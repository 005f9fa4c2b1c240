"""One REST API: its tools, and calls to them."""

from collections.abc import Callable

import httpx

from mcp_footbridge import Json, Refusal, Web

from .credentials import Credentials
from .document import Document, table, text
from .names import tool_names
from .operations import READS, Operation, entries
from .pages import Pages, next_link
from .requests import request_for
from .results import content_of, error_of, is_success

META = "mcp-footbridge/http"


class Api:
    def __init__(self, document: Document, credentials: Credentials, mask: Callable[[str], str]) -> None:
        self._credentials, self._mask, self._pages = credentials, mask, Pages()
        self._operations: dict[str, Operation] = {}
        self.tools: list[Json] = []
        found = {entry.route: entry for entry in entries(document)}
        names = tool_names({route: text(entry.node.get("operationId")) for route, entry in found.items()})
        for route, name in names.items():
            try:
                operation = Operation(document, found[route], credentials)
                self.tools.append(operation.as_tool(name))
                self._operations[name] = operation
            except Exception as error:  # a defect that nobody foresaw still costs only its own operation
                document.flaws[f"{route[:200]!r} is left out: {type(error).__name__}: {error}."] = None
        self.flaws = list(document.flaws)

    async def call(self, params: Json, web: Web) -> Json:
        name, arguments = params["name"], table(params.get("arguments"))
        if (operation := self._operations.get(name)) is None:
            raise Refusal.unknown_tool(name)
        request = request_for(operation, arguments, web.url, self._credentials)
        if (token := table(table(params.get("_meta")).get(META)).get("next")) is not None:
            request.url = self._pages.url(name, arguments, token)
        response = await web.send(request)
        about = self._about(response, name, arguments, web.url)
        if not is_success(response):
            raise error_of(response, {META: about}, self._mask)
        return {"content": content_of(response, name), "_meta": {META: about}}

    def _about(self, response: httpx.Response, name: str, arguments: Json, base: httpx.URL) -> Json:
        about: Json = {"status": response.status_code}
        if not response.content:
            about["empty"] = True
        if (link := next_link(response)) is not None:
            about["more"] = True
            pageable = response.is_success and response.request.method in READS
            if pageable and (token := self._pages.token(name, arguments, link, response.request.url, base)):
                about["next"] = token
        return about
