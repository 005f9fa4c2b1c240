"""Sends HTTP requests over pyqwest's connections, with errors that tell "never sent" from "sent".

pyqwest ships an adapter for httpx. This code spares each call its round trip between threads, and the start an import.
"""

import asyncio
import codecs
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx
import pyqwest

from .._protocol.errors import SettingsError, UpstreamError
from .._support.masking import Secrets

CONNECT_SECONDS = 10
# Below the five seconds after which Node and uvicorn hang up: a write sent just then would be in doubt.
IDLE_SECONDS = 4


def origin_of(url: httpx.URL) -> str:
    """Return the only part of a URL that is ever shown, since some servers keep a key in the path."""
    return f"{url.scheme}://{url.netloc.decode()}"


def _proxy_exemption(url: httpx.URL) -> pyqwest.Proxy | None:
    """pyqwest reads the proxy variables itself, but misses `*` for an address, and ports, in no_proxy."""
    if not proxy_bypass_environment(url.netloc.decode()):
        return None
    # A proxy of our own turns the variables off, and this one is never used: the only host is exempt from it.
    return pyqwest.Proxy("http://proxy.invalid", no_proxy=url.raw_host.decode())


class Response:
    """A response whose body has yet to be read. Making httpx's objects for it would add a tenth to a call's time."""

    def __init__(
        self, response: pyqwest.Response, url: httpx.URL, translate: Callable[[Exception], UpstreamError]
    ) -> None:
        self.status_code, self.url = response.status, url
        self.is_success = 200 <= self.status_code < 300
        self._response, self._translate = response, translate
        self._finished = False

    def header(self, name: str) -> str | None:
        """Return a header's value. Several values are joined with commas."""
        values = self._response.headers.getall(name)
        return ", ".join(values) if values else None

    def headers(self) -> httpx.Headers:
        return httpx.Headers([(str(name).encode(), value.encode()) for name, value in self._response.headers.items()])

    async def chunks(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.content:  # pyqwest decompresses it a little at a time.
                yield bytes(chunk)
        except Exception as error:
            raise self._translate(error) from None
        self._finished = True

    async def aclose(self) -> None:
        if not self._finished:
            self._finished = True
            await self._response.aclose()


class ConnectionPool:
    """Owns the connections to the origin of `url`, and turns their failures into `UpstreamError`."""

    def __init__(self, url: httpx.URL, ca_file: Path | None, secrets: Secrets) -> None:
        proxies = [value for name, value in os.environ.items() if name.lower().endswith("_proxy")]
        secure = url.scheme == "https" or any(proxy.startswith("https:") for proxy in proxies)
        ca_path = ca_file or (os.environ.get("SSL_CERT_FILE") if secure else None)
        try:
            self._connections = pyqwest.HTTPTransport(
                tls_ca_cert=Path(ca_path).read_bytes().removeprefix(codecs.BOM_UTF8) if ca_path else None,
                tls_include_system_certs=secure,
                # Over HTTP/2, slow calls would use up the one connection's streams and hold up the others.
                http_version=pyqwest.HTTPVersion.HTTP1,
                proxy=_proxy_exemption(url),
                connect_timeout=CONNECT_SECONDS,
                pool_idle_timeout=IDLE_SECONDS,
                pool_max_idle_per_host=64,
                use_system_dns=True,
                follow_redirects=False,
                enable_otel=False,
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise SettingsError(f"The certificates in ca_file or SSL_CERT_FILE cannot be used: {error}") from None
        self._url, self._url_text = url, str(url)
        self._origin, self._secrets = origin_of(url), secrets

    async def send(self, verb: str, url: httpx.URL, headers: Mapping[str, str], body: bytes) -> Response:
        if url is not self._url:  # It seldom changes, and is slow to turn into text.
            self._url, self._url_text = url, str(url)
        try:
            if not "".join(headers.values()).isascii():
                raise ValueError("A header's value must be ASCII.")
            outgoing = pyqwest.Request(verb, self._url_text, pyqwest.Headers(list(headers.items())), body)
            sending = asyncio.ensure_future(self._connections.execute(outgoing))
        except ValueError:
            raise UpstreamError("A header cannot be sent over HTTP as it is.", "invalid", may_have_run=False) from None
        try:
            response = await sending
        except asyncio.CancelledError:
            # The head may have arrived in the same turn. Closing the response is what cancels a modern request.
            if sending.done() and not sending.cancelled() and not sending.exception():
                await sending.result().aclose()
            raise
        except ConnectionError as error:  # pyqwest raises this only while it connects.
            raise self._connect_error(error) from None
        except Exception as error:
            raise self._read_error(error) from None
        return Response(response, url, self._read_error)

    async def close(self) -> None:
        await self._connections.aclose()

    def _connect_error(self, error: Exception) -> UpstreamError:
        cause = self._cause(error)
        if "certificate" not in cause.lower():
            return UpstreamError(f"No connection to {self._origin}: {cause}.", "unreachable", may_have_run=False)
        text = f"The certificate of {self._origin} is not trusted: {cause}."
        untrusted = UpstreamError(text, "invalid", may_have_run=False)
        untrusted.untrusted_certificate = True
        return untrusted.advise("For a private CA, set ca_file.")

    def _read_error(self, error: Exception) -> UpstreamError:
        if isinstance(error, pyqwest.DecodingError):
            return UpstreamError(f"The upstream's answer cannot be decompressed: {self._cause(error)}.", "invalid")
        return UpstreamError(f"The connection to {self._origin} broke: {self._cause(error)}.", "broken")

    def _cause(self, error: Exception) -> str:
        """Return pyqwest's chain of causes without the first, which quotes the URL."""
        text = re.sub(r"^.*?(for url \(\S*\)|[Rr]equest failed):? ?", "", str(error))
        text = re.sub(r"error sending request( for url \(\S*\))?:? ?|client error \(\w+\): ", "", text)
        return self._secrets.excerpt(text) or type(error).__name__
