"""Loads the OpenAPI document from a file or a URL."""

import asyncio
import os
from pathlib import Path

import httpx

from mcp_footbridge import Layer, SettingsError, UpstreamError, Web, run_in_thread

from .api import Api
from .credentials import CredentialFilter
from .document.files import Files, Lost
from .document.parser import Document
from .settings import OpenApiSettings
from .urls import same_origin, with_query_of

PARALLEL_FETCHES = 8


class DocumentLoader:
    """Owns the setting `openapi`. It checks the path or URL at the start, and loads the document when asked."""

    def __init__(self, settings: OpenApiSettings) -> None:
        self._settings, self._source, given = settings, settings.source("openapi"), settings.openapi
        self._adding = asyncio.Lock()
        self._loaded: tuple[Document, Files] | None = None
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

    async def _read(self, web: Web) -> tuple[Document, Files]:
        try:
            if isinstance(self._location, Path):
                data, files = await run_in_thread(self._location.read_bytes), Files(self._location)
            else:
                response = await self._fetch(self._location, web)
                data, files = response.content, Files(_address_of(response, self._location))
            return await run_in_thread(Document, data, files), files
        except (OSError, ValueError) as error:
            message = f"{self._source} cannot be used: {error}. It must name a Swagger 2.0 or OpenAPI 3 document."
            raise UpstreamError(message, "invalid", may_have_run=False) from None

    async def load(self, web: Web, layer: Layer) -> Api:
        """Convert the document, which is read only once. That runs in a thread, because a large one takes seconds."""
        document, files = self._loaded or await self._read(web)
        if self._loaded:
            document.start_over()
        headers = await web.header_names()

        def build() -> Api:
            credentials = CredentialFilter(document, headers, web.url.params, self._settings.not_credentials)
            return Api(document, credentials, layer, web.url, ignore_servers=self._settings.ignore_servers)

        # Each round shows which URLs are needed next. Those that no tool needs are never fetched.
        while True:
            api = await run_in_thread(build)
            await run_in_thread(api.expand, [tool["name"] for tool in api.tools if layer.needs_schema(tool)])
            if not files.missing:
                self._loaded = document, files
                return api
            await self._fetch_missing(files, web)
            document.start_over()

    async def _fetch_missing(self, files: Files, web: Web) -> None:
        addresses = list(files.missing)
        for start in range(0, len(addresses), PARALLEL_FETCHES):
            batch = [self._fetch_file(address, files, web) for address in addresses[start : start + PARALLEL_FETCHES]]
            for outcome in await asyncio.gather(*batch, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome

    async def _fetch_file(self, address: str, files: Files, web: Web) -> None:
        """Fetch a referenced file. A failure that may pass fails the whole load, so that it is tried again."""
        url = httpx.URL(address)
        try:
            files.check_size(0)
            response = await self._fetch(url, web)
        except Lost as lost:
            files.fail(address, str(lost))
        except UpstreamError as error:
            if error.unavailable or error.kind in ("broken", "timeout"):
                raise
            files.fail(address, "cannot be fetched" + (f" (HTTP {error.status})" if error.status else ""))
        else:
            async with self._adding:
                await run_in_thread(files.add, address, response.content, moved_to=str(_address_of(response, url)))

    async def _fetch(self, url: httpx.URL, web: Web) -> httpx.Response:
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
            return response
        status = response.status_code
        advice = "Check the URL, or download the document and name the file."
        message = f"{failed} Its server answered HTTP {status}. {advice}"
        if status in (401, 403) and not at_api:  # Another server's challenge must not start a sign-in to the API.
            raise UpstreamError(message, "invalid", may_have_run=False)
        raise UpstreamError(message, "rejected", may_have_run=False, status=status, headers=dict(response.headers))


def _address_of(response: httpx.Response, asked: httpx.URL) -> httpx.URL:
    """Return where a file was found after any redirects, without the query of `base_url`."""
    return response.request.url.copy_with(query=asked.query or None)
