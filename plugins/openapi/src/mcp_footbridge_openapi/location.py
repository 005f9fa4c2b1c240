"""Gets the document, from a file or a URL."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import httpx

from mcp_footbridge import SettingsError, Source, UpstreamError, Web

from .api import Api
from .credentials import Credentials
from .document import Document
from .urls import same_origin, with_query_of


class Location:
    def __init__(self, given: str, source: Source) -> None:
        self._source = source
        self._place = self._url(given) if "://" in given else self._file(given)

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
        path = (self._source.folder / Path(given).expanduser()).absolute()
        if not path.is_file():
            raise SettingsError(f"{self._source}: there is no file {path}. Name the API's document, or give its URL.")
        return path

    async def load(self, web: Web, mask: Callable[[str], str]) -> Api:
        headers = await web.header_names()

        def build(data: bytes) -> Api:
            document = Document(data)
            return Api(document, Credentials(document, headers, web.url.params), mask)

        try:
            if isinstance(self._place, Path):
                return await asyncio.to_thread(build, await asyncio.to_thread(self._place.read_bytes))
            return await asyncio.to_thread(build, await self._fetch(self._place, web))
        except (OSError, ValueError) as error:
            said = f"{self._source} cannot be used: {error}. It must name a Swagger 2.0 or OpenAPI 3 document."
            raise UpstreamError(said, "invalid", may_have_run=False) from None

    async def _fetch(self, url: httpx.URL, web: Web) -> bytes:
        own, failed = same_origin(url, web.url), f"{self._source} cannot be fetched."
        accept = {"accept": "application/json, application/yaml;q=0.9, */*;q=0.8"}
        try:
            response = await web.send(httpx.Request("GET", with_query_of(web.url, url) if own else url, headers=accept))
        except UpstreamError as error:
            error.message = f"{failed} {error}"
            raise
        if response.is_success:
            return response.content
        status = response.status_code
        said = f"{failed} Its server answered HTTP {status}. Check the URL, or download the document and name the file."
        if status in (401, 403) and not own:  # a stranger's challenge must not start a login to the API
            raise UpstreamError(said, "invalid", may_have_run=False)
        raise UpstreamError(said, "rejected", may_have_run=False, status=status, headers=dict(response.headers))
