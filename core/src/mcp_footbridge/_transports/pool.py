"""The httpx transport beneath every request: pyqwest's connections, with errors that tell "never sent" from "sent".

pyqwest ships an adapter too. This one spares each call a round trip to pyqwest's threads, and the start an import.
"""

from __future__ import annotations

import codecs
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import cast
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx
import pyqwest

from .._protocol.errors import SettingsError

CONNECT_SECONDS = 10
# Below the five seconds after which Node and uvicorn hang up: a write sent just then would be in doubt.
IDLE_SECONDS = 4


def _exemption(url: httpx.URL) -> pyqwest.Proxy | None:
    """pyqwest reads the proxy variables itself, but misses `*` for an address, and ports, in no_proxy."""
    if not proxy_bypass_environment(url.netloc.decode()):
        return None
    # A proxy of our own turns the variables off, and this one is never used: the only host is exempt from it.
    return pyqwest.Proxy("http://proxy.invalid", no_proxy=url.raw_host.decode())


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: pyqwest.Response) -> None:
        self._response: pyqwest.Response | None = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._response is None:
            return
        try:
            async for chunk in self._response.content:  # decompressed, a little at a time
                yield bytes(chunk)
        except pyqwest.DecodingError as error:
            raise httpx.DecodingError(str(error)) from None
        except Exception as error:
            raise httpx.ReadError(str(error)) from None
        self._response = None

    async def aclose(self) -> None:
        if self._response is not None:
            await self._response.aclose()


class ConnectionPool(httpx.AsyncBaseTransport):
    """For the origin of `url`."""

    def __init__(self, url: httpx.URL, ca_file: Path | None) -> None:
        named = ca_file or os.environ.get("SSL_CERT_FILE")
        secure = url.scheme == "https" or any(
            name.lower().endswith("_proxy") and value.startswith("https:") for name, value in os.environ.items()
        )
        try:
            self._connections = pyqwest.HTTPTransport(
                tls_ca_cert=Path(named).read_bytes().removeprefix(codecs.BOM_UTF8)
                if named and (secure or ca_file)
                else None,
                tls_include_system_certs=secure,
                # Over HTTP/2, slow calls would use up the one connection's streams and hold up the others.
                http_version=pyqwest.HTTPVersion.HTTP1,
                proxy=_exemption(url),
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

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = self._url_text if request.url is self._url else str(request.url)
        body = b"".join(cast(httpx.ByteStream, request.stream))
        try:
            headers = pyqwest.Headers([(name.decode(), value.decode()) for name, value in request.headers.raw])
            sending = self._connections.execute(pyqwest.Request(request.method, url, headers, body))
        except ValueError:
            raise httpx.LocalProtocolError("A header or the URL cannot be sent as it is") from None
        try:
            response = await sending
        except ConnectionError as error:  # pyqwest raises this only while it connects
            raise httpx.ConnectError(str(error)) from None
        except Exception as error:
            raise httpx.ReadError(str(error)) from None
        return httpx.Response(
            response.status,
            headers=[(str(name).encode(), value.encode()) for name, value in response.headers.items()],
            stream=_Body(response),
            request=request,
        )

    async def aclose(self) -> None:
        await self._connections.aclose()
