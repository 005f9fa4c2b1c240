"""HTTP to one origin: credentials, cookies, redirects, and whether a failed request was sent."""

from __future__ import annotations

import base64
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from typing import cast
from urllib.parse import unquote_plus

import httpx

from .._api.credentials import looks_like_key
from .._api.plugin import Address
from .._protocol.errors import SettingsError, UpstreamError
from .._protocol.messages import UnreadableMessage, decode, too_large
from .._support.masking import SHORTEST, Secrets
from .._version import VERSION
from .base import PendingRequest, rpc_error
from .pool import ConnectionPool

MAX_REDIRECTS = 5
ERROR_BODY_BYTES = 1024 * 1024
_ADVICE = {
    302: " That is a redirect.",
    303: " That is a redirect.",
    401: " Check the credentials.",
    403: " Check the credentials.",
    407: " Check the proxy's credentials.",
}


def origin_of(url: httpx.URL) -> str:
    """All that is ever shown of a URL: some servers keep a key in the path."""
    return f"{url.scheme}://{url.netloc.decode()}"


def media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _parse(address: Address) -> httpx.URL:
    if "${" in address.url:
        raise SettingsError(f"{address.source} holds a ${{NAME}} reference. Run the plugin secrets_env to fill it in.")
    try:
        url = httpx.URL(address.url)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536 and "%" not in url.host:
            return url.copy_with(fragment=None)
    except (httpx.InvalidURL, ValueError):
        pass
    raise SettingsError(f"{address.source} is not a valid URL. It should look like https://example.com/mcp.")


class HttpClient:
    def __init__(self, address: Address, secrets: Secrets, headers: Callable[[], Awaitable[dict[str, str]]]) -> None:
        url = _parse(address)
        self.url = url.copy_with(userinfo=b"")
        self.origin = origin_of(url)
        self._address, self._secrets, self.plugin_headers = address, secrets, headers
        self._cookies = httpx.Cookies()
        self._has_cookies = False
        self._last_fields: tuple[dict[str, str], httpx.Headers] = {}, httpx.Headers()
        self._headers = {"user-agent": f"mcp-footbridge/{VERSION}"}
        if url.userinfo:
            self._headers["authorization"] = (
                "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            )
            secrets.keep_from_reports(url.password or url.username)
            secrets.keep_from_reports(self._headers["authorization"].removeprefix("Basic "))
        self._hide_keys(url)
        self._pool = ConnectionPool(self.url, address.ca_file)

    def _hide_keys(self, url: httpx.URL) -> None:
        """Error pages quote the URL that was asked for."""
        for segment in url.path.split("/"):
            if looks_like_key(segment, "possible"):
                self._secrets.keep_from_reports(segment)
        for pair in url.query.decode().split("&"):
            self._secrets.keep_from_reports(unquote_plus(pair))
            if len(value := unquote_plus(pair.partition("=")[2])) >= SHORTEST:
                self._secrets.keep_from_reports(value)

    def stranger(self, url: httpx.URL) -> HttpClient:
        """For another origin, which gets none of this one's headers or cookies."""

        async def nothing() -> dict[str, str]:
            return {}

        return HttpClient(replace(self._address, url=str(url)), self._secrets, nothing)

    async def close(self) -> None:
        await self._pool.aclose()

    async def open(
        self,
        verb: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        body: bytes = b"",
        pending: PendingRequest | None = None,
    ) -> httpx.Response:
        """Send a request. The caller reads the response to its end, or closes it."""
        for _ in range(MAX_REDIRECTS + 1):
            fields = {**self._headers, **await self.plugin_headers(), **headers}
            if pending:
                pending.sent = True
            response = await self._send(verb, url, fields, body)
            if not 300 <= response.status_code < 400 or "location" not in response.headers:
                return response
            # After a 302 or 303 the server may have acted, so only what is harmless is sent on.
            greeting = pending is not None and pending.method in ("initialize", "server/discover")
            moved = response.status_code in (301, 307, 308)
            if not (moved or greeting or verb in ("GET", "HEAD")):
                return response
            await response.aclose()
            url = self.within_origin(url, response.headers["location"], may_have_run=not moved)
        raise UpstreamError(f"The upstream redirected more than {MAX_REDIRECTS} times.", "invalid", may_have_run=False)

    def within_origin(self, base: httpx.URL, reference: str, *, may_have_run: bool = False) -> httpx.URL:
        try:
            url = base.join(reference).copy_with(userinfo=b"", fragment=None)
        except (httpx.InvalidURL, ValueError):
            raise UpstreamError(
                "The upstream pointed to an invalid URL.", "invalid", may_have_run=may_have_run
            ) from None
        if origin_of(url) != self.origin:
            said = f"The upstream pointed to another origin, {origin_of(url)}, and nothing is sent there."
            error = UpstreamError(said, "invalid", may_have_run=may_have_run)
            raise error.advise("If you trust it, make it the upstream's URL.")
        return url

    async def _send(self, verb: str, url: httpx.URL, fields: dict[str, str], body: bytes) -> httpx.Response:
        if self._has_cookies:
            self._add_cookies(url, fields)
        if fields != self._last_fields[0]:  # they seldom change, and are slow to check
            self._last_fields = fields, httpx.Headers(fields)
        request = httpx.Request(verb, url, headers=self._last_fields[1], stream=httpx.ByteStream(body))
        try:
            response = await self._pool.handle_async_request(request)
        except httpx.ConnectError as error:
            cause = self._cause(error)
            if "certificate" in cause.lower():
                said = f"The certificate of {self.origin} is not trusted: {cause}."
                untrusted = UpstreamError(said, "invalid", may_have_run=False)
                untrusted.untrusted_certificate = True
                raise untrusted.advise("For a private CA, set ca_file.") from None
            raise UpstreamError(
                f"No connection to {self.origin}: {cause}.", "unreachable", may_have_run=False
            ) from None
        except httpx.LocalProtocolError:
            raise UpstreamError("A header cannot be sent over HTTP as it is.", "invalid", may_have_run=False) from None
        except httpx.TransportError as error:
            raise self._broken(error) from None
        if "set-cookie" in response.headers:
            self._cookies.extract_cookies(response)
            self._has_cookies = True
        return response

    def _add_cookies(self, url: httpx.URL, fields: dict[str, str]) -> None:
        """The server's take the place of configured ones of the same name, and are then just as secret."""
        stored = httpx.Request("GET", url, cookies=self._cookies).headers.get("cookie", "")
        given, served = (
            dict(re.findall(r"([^=;\s]+)=([^;]*)", header)) for header in (fields.get("cookie", ""), stored)
        )
        for name in given.keys() & served.keys():
            if self._secrets.answers.text(given[name]) != given[name]:
                self._secrets.add_passing(served[name])
        if served:
            fields["cookie"] = "; ".join(f"{name}={value}" for name, value in {**given, **served}.items())

    def _cause(self, error: Exception) -> str:
        """pyqwest's message is a chain of causes, and the first quotes the URL."""
        text = re.sub(r"^.*?(for url \(\S*\)|[Rr]equest failed):? ?", "", str(error))
        text = re.sub(r"error sending request( for url \(\S*\))?:? ?|client error \(\w+\): ", "", text)
        return self._secrets.excerpt(text) or type(error).__name__

    def _broken(self, error: Exception) -> UpstreamError:
        if isinstance(error, httpx.DecodingError):
            return UpstreamError(f"The upstream's answer cannot be decompressed: {self._cause(error)}.", "invalid")
        return UpstreamError(f"The connection to {self.origin} broke: {self._cause(error)}.", "broken")

    async def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        """The body, which pyqwest decompresses a little at a time."""
        try:
            async for chunk in cast(httpx.AsyncByteStream, response.stream):
                yield chunk
        except httpx.RequestError as error:
            raise self._broken(error) from None

    async def read(self, response: httpx.Response, limit: int, pending: PendingRequest | None = None) -> bytes:
        declared = response.headers.get("content-length", "")
        chunks, size = [], 0
        if not (declared.isdecimal() and int(declared) > limit):
            async for chunk in self.chunks(response):
                chunks.append(chunk)
                if pending:
                    pending.touch()
                if (size := size + len(chunk)) > limit:
                    break
            else:
                return b"".join(chunks)
        raise UpstreamError(f"The upstream's answer cannot be read: {too_large(limit)}.", "invalid")

    async def rejection(self, response: httpx.Response, pending: PendingRequest | None = None) -> UpstreamError:
        """The error for a response whose status is no success."""
        status, data, reply = response.status_code, b"", None
        try:
            data = await self.read(response, ERROR_BODY_BYTES)
            reply = decode(data, ERROR_BODY_BYTES)
        except (UpstreamError, UnreadableMessage):
            pass  # the status is the answer
        body, rpc = data.decode("utf-8", "replace"), rpc_error(reply)
        said = self._secrets.excerpt(rpc["message"] if rpc and "jsonrpc" in reply else body).rstrip(".")  # type: ignore[operator]
        message = f"The upstream answered HTTP {status}{f': {said}' if said else ''}.{_ADVICE.get(status, '')}"
        own = rpc is not None and pending is not None and status in (400, 404) and reply.get("id") == pending.id  # type: ignore[union-attr]
        return UpstreamError(
            rpc["message"] if own and rpc else message,
            "answered" if own else "rejected",
            may_have_run=own or not 400 <= status < 500,
            status=status,
            headers=dict(response.headers),
            body=body,
            rpc=rpc,
        )
