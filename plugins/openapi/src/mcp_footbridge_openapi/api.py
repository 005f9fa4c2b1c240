"""Lists the tools of one REST API, and carries out calls to them."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial

import httpx

from mcp_footbridge import Json, Layer, Refusal, UpstreamError, Web, raise_if_cancelled

from .credentials import CredentialFilter, token_paths, token_url
from .document.files import Lost
from .document.parser import Document
from .operations.endpoints import READ_METHODS, named_operations
from .operations.servers import Servers
from .operations.tool import Operation, path_template
from .requests.builder import check_supplied, request_for
from .requests.destinations import Destinations
from .responses.content import content_of, error_of, is_success
from .responses.issued_tokens import issued_tokens
from .responses.next_page import PageFinder
from .responses.notes import location_of, note_blocks, total_of
from .responses.pagination import PageTokens, followable
from .schemas.converter import Components
from .urls import path_of
from .values import as_dict

META = "mcp-footbridge/http"


def _some(tools: list[str]) -> str:
    return ", ".join(tools[:3]) + (f" and {len(tools) - 3} more" if len(tools) > 3 else "")


class Api:
    """Owns the operations of one loaded document by tool name, and the page tokens that their answers gave out."""

    def __init__(
        self,
        document: Document,
        credentials: CredentialFilter,
        layer: Layer,
        base: httpx.URL,
        *,
        ignore_servers: bool,
    ) -> None:
        self._credentials, self._mask, self._pages = credentials, layer.mask, PageTokens()
        self._document, self._add_secret, self._token_paths = document, layer.add_secret, token_paths(document)
        self.token_url = token_url(document, base)
        self._operations: dict[str, Operation] = {}
        self._tools: dict[str, Json] = {}
        self._expanded: set[str] = set()
        self._bases: dict[str, httpx.URL] = {}
        self._raw = named_operations(document)
        components: Components = {}
        servers = Servers(document, self._raw.values(), base)
        for name, raw in self._raw.items():
            with self._leaving_out_on_error(name):
                self._bases[name] = base if ignore_servers else servers.base_of(name, raw)
                self._operations[name] = Operation(document, raw, credentials, components)
                self._tools[name] = self._operations[name].as_tool(name)
        # An operation that is left out is still there at the API, so a redirect could reach it.
        endpoints = {
            name: (raw.method, path_of(self._bases.get(name, base)).rstrip("/"), path_template(raw)[0])
            for name, raw in self._raw.items()
        }
        self._destinations = Destinations(endpoints, layer, lambda name: name in self._expanded)
        for server, tools in servers.replaced.items():
            document.report(
                f"base_url is used in place of {server[:200]!r}, the document's own server for {_some(tools)}. If it "
                "serves them, set ignore_servers to end this warning. If not, add an upstream with that server as its "
                "base_url."
            )

    @property
    def tools(self) -> list[Json]:
        return list(self._tools.values())

    @property
    def problems(self) -> list[str]:
        return self._document.problems

    def expand(self, names: Iterable[str]) -> None:
        """Give these tools their real schemas. The others keep one that allows any object."""
        for name in names:
            with self._leaving_out_on_error(name):
                self._tools[name]["inputSchema"] = self._operations[name].input_schema()
                self._expanded.add(name)

    @contextlib.contextmanager
    def _leaving_out_on_error(self, name: str) -> Iterator[None]:
        """A defect, foreseen or not, must cost only its own operation."""
        raise_if_cancelled()
        try:
            yield
        except Exception as error:
            self._operations.pop(name, None)
            self._tools.pop(name, None)
            reason = error if isinstance(error, Lost) else f"{type(error).__name__}: {error}"
            self._document.report(f"{self._raw[name].endpoint[:200]!r} ({name}) is left out: {reason}.")

    async def call(self, params: Json, web: Web) -> Json:
        """Answer a `tools/call` by sending the operation's HTTP request."""
        name, arguments = params["name"], as_dict(params.get("arguments"))
        operation = self._operations.get(name)
        if operation is None:
            raise Refusal.unknown_tool(name)
        token = as_dict(as_dict(params.get("_meta")).get(META)).get("next")
        target = None if token is None else self._pages.target(name, arguments, token)
        given, base = arguments | as_dict(target), self._bases[name]
        request = request_for(operation, given, base, self._credentials)
        if isinstance(target, httpx.URL):
            request.url = target
        else:
            self._destinations.check_path(name, request)
        await check_supplied(operation, given, request, web)
        await self._destinations.update()
        response = await web.send(request, may_follow=partial(self._destinations.allows_redirect, name, request))
        for secret in issued_tokens(request, response, self._token_paths):
            self._add_secret(secret)
        metadata: Json = {"status": response.status_code}
        if not response.content:
            metadata["empty"] = True
        if not is_success(response):
            raise self._error(request, response, metadata)
        is_read = operation.method in READ_METHODS
        page = PageFinder(operation, given, self._credentials).find(response)
        if page:
            metadata["more"] = True
        if page and is_read and response.is_success:
            target = page.arguments if page.link is None else followable(page.link, response.request.url, base)
            if isinstance(target, httpx.URL) and not self._destinations.allows_page(name, response.request, target):
                target = None
            metadata["next"] = self._pages.token(name, arguments, target) if target else None
        metadata["total"] = total_of(response)
        metadata["location"] = location_of(response, self._credentials, self._mask)
        metadata = {key: value for key, value in metadata.items() if value is not None}
        content = content_of(response, name) + note_blocks(response, metadata, page, is_read=is_read)
        return {"content": content, "_meta": {META: metadata}}

    def _error(self, request: httpx.Request, response: httpx.Response, metadata: Json) -> UpstreamError:
        error = error_of(response, {META: metadata}, self._mask)
        if response.status_code == httpx.codes.METHOD_NOT_ALLOWED and response.request.url != request.url:
            # FastAPI's default redirect is a 307, also where a handler has done its work and points to the result.
            error.kind, error.may_have_run = "rejected", True
            error.message += " That answer came after a redirect."
        if response.status_code in (401, 403):  # Some APIs answer 403 to a request without a token.
            error.token_url = self.token_url
            is_elsewhere = response.request.url.path.rstrip("/") != request.url.path.rstrip("/")
            if is_elsewhere and request.method not in READ_METHODS:
                error.kind, error.may_have_run = "rejected", True  # A new credential must not repeat the write.
                error.message += " That answer came after a redirect."
        location = location_of(response, self._credentials, self._mask) if response.is_redirect else None
        if location:
            error.message += f" It points to {location}. If one of your tools serves that address, call it."
        return error
