"""Speaks HTTP to one origin, on behalf of every transport that uses HTTP."""

import base64
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import unquote, unquote_plus

from .._api.plugin import Address
from .._protocol.errors import SettingsError, UpstreamError
from .._protocol.messages import UnreadableMessage, decode, too_large
from .._support.credentials import looks_like_key
from .._support.masking import LONG, Secrets
from .._version import VERSION
from .base import rpc_error, unreadable_answer
from .pending import PendingRequest
from .pool import ConnectionPool, Response
from .urls import Url, parse_url

if TYPE_CHECKING:
    from .cookies import Cookies

EVENT_STREAM = "text/event-stream"
POST_HEADERS = {"content-type": "application/json", "accept": f"application/json, {EVENT_STREAM}"}
MAX_REDIRECTS = 5
ERROR_BODY_BYTES = 1024 * 1024
_REMARKS = {
    **dict.fromkeys([302, 303], " That is a redirect."),
    **dict.fromkeys([401, 403], " Check the credentials."),
}


def media_type(response: Response) -> str:
    return (response.header("content-type") or "").partition(";")[0].strip().lower()


def _parse(address: Address) -> Url:
    if "${" in address.url:
        raise SettingsError(f"{address.source} holds a ${{NAME}} reference. Run the plugin secrets_env to fill it in.")
    with suppress(ValueError):
        return parse_url(address.url)
    raise SettingsError(f"{address.source} is not a valid URL. It should look like https://example.com/mcp.")


class HttpClient:
    """Owns one origin's credentials, cookies and redirects, and the errors for its failure statuses."""

    def __init__(self, address: Address, secrets: Secrets, headers: Callable[[], Awaitable[dict[str, str]]]) -> None:
        self.origin = _parse(address).origin
        self.address, self._secrets, self.plugin_headers = address, secrets, headers
        self._cookies: Cookies | None = None
        self.use_url(address.url)
        self._pool = ConnectionPool(self.url, address.ca_file, secrets)

    def use_url(self, text: str) -> None:
        """Take a URL of the same origin, with the credentials in it."""
        address = replace(self.address, url=text)
        url = _parse(address)
        if url.origin != self.origin:
            raise UpstreamError("A plugin gave the upstream another origin.", "invalid", may_have_run=False)
        self.address, self.url = address, url
        self._headers = {"user-agent": f"mcp-footbridge/{VERSION}"}
        if url.username or url.password:
            credentials = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            self._headers["authorization"] = f"Basic {credentials}"
            self._secrets.keep_from_reports(url.password or url.username)
            self._secrets.keep_from_reports(credentials)
        self._mask_url_keys(url)

    def _mask_url_keys(self, url: Url) -> None:
        """Mask what may be a key in the URL, because error pages quote the URL that was asked for."""
        for segment in unquote(url.path).split("/"):
            if looks_like_key(segment, "possible"):
                self._secrets.keep_from_reports(segment)
        for pair in url.query.split("&"):
            self._secrets.keep_from_reports(unquote_plus(pair))
            value = unquote_plus(pair.partition("=")[2])
            if len(value) >= LONG:
                self._secrets.keep_from_reports(value)

    def for_other_origin(self, url: str) -> "HttpClient":
        """Return a client for another origin, which gets none of this one's headers or cookies."""

        async def no_headers() -> dict[str, str]:
            return {}

        return HttpClient(replace(self.address, url=url), self._secrets, no_headers)

    async def close(self) -> None:
        await self._pool.close()

    async def open(
        self,
        verb: str,
        url: Url,
        headers: Mapping[str, str],
        body: bytes = b"",
        pending: PendingRequest | None = None,
        *,
        once_per_path: bool = False,
        may_follow: Callable[[Url], bool] | None = None,
    ) -> Response:
        """Send a request. The caller reads the response to its end, or closes it.

        With `once_per_path`, a redirect to a path that has had the request is not followed, whatever its query.
        A redirect whose target `may_follow` rejects is returned as the response.
        """
        paths = set()
        for _ in range(MAX_REDIRECTS + 1):
            paths.add(url.path)
            fields = {**self._headers, **await self.plugin_headers(), **headers}
            if pending:
                pending.sent = True
            if self._cookies:
                self._cookies.add_to(url, fields)
            response = await self._pool.send(verb, url, fields, body)
            if response.header("set-cookie") is not None:
                self._store_cookies(response)
            location = response.header("location") if 300 <= response.status_code < 400 else None
            if location is None:
                return response
            # After a 302 or 303 the server may have acted, so only what is harmless is sent on.
            moved = response.status_code in (301, 307, 308)
            if not (moved or (pending and pending.is_handshake) or verb in ("GET", "HEAD")):
                return response
            try:
                url = self.within_origin(url, location, may_have_run=once_per_path or not moved)
            except UpstreamError:
                await response.aclose()
                raise
            if may_follow and not may_follow(url):
                return response
            await response.aclose()
            if once_per_path and url.path in paths:
                text = "The upstream redirected the request to a path that has had it, so it was not sent again."
                raise UpstreamError(text, "invalid", may_have_run=True)
        text = f"The upstream redirected more than {MAX_REDIRECTS} times."
        raise UpstreamError(text, "invalid", may_have_run=once_per_path)

    async def cookie_names(self, url: Url) -> set[str]:
        fields = dict(await self.plugin_headers())
        if self._cookies:
            self._cookies.add_to(url, fields)
        return {pair.partition("=")[0].strip() for pair in fields.get("cookie", "").split(";") if "=" in pair}

    async def open_event_stream(self, url: Url, headers: Mapping[str, str]) -> Response:
        """Open a stream of server-sent events with a GET. The caller closes the response."""
        response = await self.open("GET", url, {"accept": EVENT_STREAM, **headers})
        if response.is_success and media_type(response) == EVENT_STREAM:
            return response
        async with aclosing(response):
            if not response.is_success:
                raise await self.rejection(response)
            raise UpstreamError("The upstream offers no event stream.", "invalid", status=response.status_code)

    def within_origin(self, base: Url, reference: str, *, may_have_run: bool = False) -> Url:
        try:
            url = base.join(reference)
        except ValueError:
            text = "The upstream pointed to an invalid URL."
            raise UpstreamError(text, "invalid", may_have_run=may_have_run) from None
        if url.origin != self.origin:
            text = f"The upstream pointed to another origin, {url.origin}, and nothing is sent there."
            error = UpstreamError(text, "invalid", may_have_run=may_have_run)
            raise error.advise("If you trust it, make it the upstream's URL.")
        return url

    def _store_cookies(self, response: Response) -> None:
        from .cookies import Cookies

        self._cookies = self._cookies or Cookies(self._secrets)
        self._cookies.store(response)

    async def read(self, response: Response, limit: int, pending: PendingRequest | None = None) -> bytes:
        declared = response.header("content-length") or ""
        if declared.isdecimal() and int(declared) > limit:
            raise unreadable_answer(too_large(limit))
        parts, size = [], 0
        while chunk := await response.read():
            parts.append(chunk)
            size += len(chunk)
            if pending:
                pending.touch()
            if size > limit:
                raise unreadable_answer(too_large(limit))
            if pending:
                await pending.backpressure.wait()
        return b"".join(parts)

    async def rejection(self, response: Response, pending: PendingRequest | None = None) -> UpstreamError:
        """Return the error for a response with a failure status."""
        status, data, reply = response.status_code, b"", {}
        with suppress(UpstreamError, UnreadableMessage):  # The status is enough if the body cannot be read.
            data = await self.read(response, ERROR_BODY_BYTES)
            reply = decode(data, ERROR_BODY_BYTES)
        body, rpc = data.decode("utf-8", "replace"), rpc_error(reply)
        detail = self._secrets.excerpt(rpc["message"] if rpc and "jsonrpc" in reply else body).rstrip(".")
        summary = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
        own = rpc is not None and pending is not None and status in (400, 404) and reply.get("id") == pending.id
        error = UpstreamError(
            rpc["message"] if own and rpc else f"The upstream answered {summary}.{_REMARKS.get(status, '')}",
            "answered" if own else "rejected",
            may_have_run=own or not 400 <= status < 500,
            status=status,
            headers=response.headers(),
            body=body,
            rpc=rpc,
        )
        return error.advise("Check the proxy's credentials.") if status == 407 else error
