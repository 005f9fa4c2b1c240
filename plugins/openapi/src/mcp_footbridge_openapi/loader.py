"""Loads the OpenAPI document from a file or a URL."""

import os
from pathlib import Path

import httpx

from mcp_footbridge import Layer, SettingsError, Source, UpstreamError, Web, run_in_thread

from .api import Api
from .credentials import CredentialFilter
from .document import Document
from .urls import same_origin, with_query_of


class DocumentLoader:
    """Owns the setting `openapi`. It checks the path or URL at the start, and loads the document when asked."""

    def __init__(self, given: str, source: Source) -> None:
        self._source = source
        self._location = self._url(given) if "://" in given else self._file(given)

    def _url(self, given: str) -> httpx.URL:
        try:
            url = httpx.URL(given)
        except (httpx.InvalidURL, ValueError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 65536:
            raise SettingsError(f"{self._source} is not a valid URL. Give a path, or https://example.com/openapi.json.")
        if url.userinfo or "${" in given:
            raise SettingsError(
                f"{self._source} takes no password and no ${{NAME}}. At the origin of base_url, the document is "
                "fetched with the API's own credentials. From elsewhere, download it and name the file."
            )
        return url.copy_with(fragment=None)

    def _file(self, given: str) -> Path:
        path = (self._source.folder / os.path.expanduser(given)).absolute()
        if not path.is_file():
            raise SettingsError(f"{self._source}: there is no file {path}. Name the API's document, or give its URL.")
        return path

    async def load(self, web: Web, layer: Layer) -> Api:
        """Read and convert the document. That runs in a thread, because a large document takes seconds."""
        headers = await web.header_names()

        def build(data: bytes) -> Api:
            document = Document(data)
            return Api(document, CredentialFilter(document, headers, web.url.params), layer.mask)

        try:
            if isinstance(self._location, Path):
                data = await run_in_thread(self._location.read_bytes)
            else:
                data = await self._fetch(self._location, web)
            api = await run_in_thread(build, data)
        except (OSError, ValueError) as error:
            message = f"{self._source} cannot be used: {error}. It must name a Swagger 2.0 or OpenAPI 3 document."
            raise UpstreamError(message, "invalid", may_have_run=False) from None
        await run_in_thread(api.expand, [tool["name"] for tool in api.tools if layer.needs_schema(tool)])
        return api

    async def _fetch(self, url: httpx.URL, web: Web) -> bytes:
        at_api = same_origin(url, web.url)
        if at_api:
            url = with_query_of(web.url, url)
        failed = f"{self._source} cannot be fetched."
        accept = {"accept": "application/json, application/yaml;q=0.9, */*;q=0.8"}
        try:
            response = await web.send(httpx.Request("GET", url, headers=accept))
        except UpstreamError as error:
            error.message = f"{failed} {error}"
            raise
        if response.is_success:
            return response.content
        status = response.status_code
        advice = "Check the URL, or download the document and name the file."
        message = f"{failed} Its server answered HTTP {status}. {advice}"
        if status in (401, 403) and not at_api:  # Another server's challenge must not start a sign-in to the API.
            raise UpstreamError(message, "invalid", may_have_run=False)
        raise UpstreamError(message, "rejected", may_have_run=False, status=status, headers=dict(response.headers))
