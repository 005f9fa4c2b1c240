"""Sends HTTP requests over pyqwest's connections, with errors that tell "never sent" from "sent".

pyqwest ships an adapter for httpx. This code spares each call its round trip between threads, and the start an import.
"""

import asyncio
import math
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyqwest

from .._protocol.errors import UpstreamError
from .._support.masking import Secrets
from .certificates import TrustedCertificates, openssl_explains_better
from .proxies import has_https_proxy, is_exempt
from .urls import Url

if TYPE_CHECKING:
    from .self_signed import SelfSignedConnections, SelfSignedResponse

CONNECT_SECONDS = 10
# Below the five seconds after which Node and uvicorn hang up: a write sent just then would be in doubt.
IDLE_SECONDS = 4


def _load_opentelemetry() -> None:
    """Have pyqwest import OpenTelemetry, which it does at its first use even with its telemetry off.

    That import fails if OTEL_PROPAGATORS names a propagator that is installed only for another program.
    """
    try:
        pyqwest.Request("GET", "http://localhost/")  # Making a request is enough. It is not sent.
    except ValueError:
        propagators = os.environ.pop("OTEL_PROPAGATORS")
        try:
            pyqwest.Request("GET", "http://localhost/")
        finally:
            os.environ["OTEL_PROPAGATORS"] = propagators  # A local server may need it.


def _checked(headers: Mapping[str, str]) -> pyqwest.Headers:
    if not "".join(headers.values()).isascii():
        raise ValueError("A header's value must be ASCII.")
    return pyqwest.Headers(list(headers.items()))


class Response:
    """A response whose body has yet to be read."""

    def __init__(
        self,
        response: "pyqwest.Response | SelfSignedResponse",
        url: Url,
        translate: Callable[[Exception], UpstreamError],
    ) -> None:
        self.status_code, self.url = response.status, url
        self.is_success = 200 <= self.status_code < 300
        self._response, self._translate = response, translate
        self._finished = False
        # Each read is a round trip to pyqwest's thread. So the first begins while the caller looks at the headers,
        # and none is made just to hear of a known end. A compressed body has no length.
        self._content = aiter(response.content)
        self._first_read: Any = None
        """This is pyqwest's future for the first part, until `read` has awaited it."""
        length = ""
        if isinstance(response, pyqwest.Response):
            self._first_read = anext(self._content)
            length = response.headers.get("content-length") or ""
        self._bytes_left = int(length) if length.isdecimal() else math.inf

    def header(self, name: str) -> str | None:
        """Return a header's value. Several values are joined with commas."""
        values = self._response.headers.getall(name)
        return ", ".join(values) if values else None

    def headers(self) -> dict[str, str]:
        """Return each header's value, by lower-case name."""
        return {str(name): self.header(str(name)) or "" for name in self._response.headers}

    def fields(self) -> list[tuple[bytes, bytes]]:
        """Return the headers one by one, as httpx takes them."""
        return [(str(name).encode(), value.encode()) for name, value in self._response.headers.items()]

    async def read(self) -> bytes:
        """Return the next part of the body, or nothing at its end. It is decompressed a little at a time."""
        chunk = b""
        while not (chunk or self._finished):
            try:
                chunk = bytes(await (self._first_read or anext(self._content)))
            except StopAsyncIteration:
                self._finished = True
            except Exception as error:
                raise self._translate(error) from None
            finally:
                self._first_read = None
        self._bytes_left -= len(chunk)
        self._finished |= self._bytes_left <= 0
        return chunk

    async def aclose(self) -> None:
        unread, self._first_read = self._first_read, None
        if unread and unread.done():
            unread.exception()  # Otherwise asyncio would log that nobody has looked at it.
        elif unread:
            unread.cancel()
        if not self._finished:
            self._finished = True
            await self._response.aclose()


class ConnectionPool:
    """Owns the connections to the origin of `url`, and turns their failures into `UpstreamError`."""

    def __init__(self, url: Url, ca_file: Path | None, secrets: Secrets) -> None:
        _load_opentelemetry()
        secure = url.scheme == "https" or has_https_proxy()
        self._url, self._secrets = url, secrets
        self._trusted = TrustedCertificates(ca_file, secure=secure)
        self._self_signed: SelfSignedConnections | None = None
        self._is_self_signed = False
        self._latest_headers: tuple[Mapping[str, str], pyqwest.Headers] = {}, pyqwest.Headers()
        """Most requests have the headers of the one before, so these are kept as given and as pyqwest takes them."""
        # A proxy of our own turns the variables off, and this one is never used: the only host is exempt from it.
        exemption = pyqwest.Proxy("http://proxy.invalid", no_proxy=url.host) if is_exempt(url) else None
        try:
            self._connections = pyqwest.HTTPTransport(
                tls_ca_cert=self._trusted.pem or None,
                tls_include_system_certs=secure,
                # Over HTTP/2, slow calls would use up the one connection's streams and hold up the others.
                http_version=pyqwest.HTTPVersion.HTTP1,
                proxy=exemption,
                connect_timeout=CONNECT_SECONDS,
                pool_idle_timeout=IDLE_SECONDS,
                pool_max_idle_per_host=64,
                use_system_dns=True,
                follow_redirects=False,
                enable_otel=False,
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise self._trusted.unusable(error) from None

    def send(self, verb: str, url: Url, headers: Mapping[str, str], body: bytes) -> Awaitable[Response]:
        if self._trusted.pem and url.scheme == "https":
            return self._send_either_way(verb, url, headers, body)
        return self._send(verb, url, headers, body, self_signed=False)

    async def _send_either_way(self, verb: str, url: Url, headers: Mapping[str, str], body: bytes) -> Response:
        """Send over the kind of connection that accepts the server's certificate, which the user may have given."""
        self_signed = self._is_self_signed
        try:
            return await self._send(verb, url, headers, body, self_signed)
        except UpstreamError as error:
            if not error.untrusted_certificate:
                raise
            first = error
        # A certificate is refused before anything is sent, so the other kind of connection may be tried.
        try:
            response = await self._send(verb, url, headers, body, not self_signed)
        except UpstreamError as second:
            by_pyqwest, by_openssl = (second, first) if self_signed else (first, second)
            if not second.untrusted_certificate:
                raise
            raise (by_openssl if openssl_explains_better(by_openssl.body, by_pyqwest.body) else by_pyqwest) from None
        self._is_self_signed = not self_signed
        return response

    async def _send(self, verb: str, url: Url, headers: Mapping[str, str], body: bytes, self_signed: bool) -> Response:
        try:
            if headers != self._latest_headers[0]:
                self._latest_headers = dict(headers), _checked(headers)
            outgoing = pyqwest.Request(verb, url.text, self._latest_headers[1], body)
            sending: Any = None if self_signed else self._connections.execute(outgoing)  # It is a future.
        except ValueError:
            raise UpstreamError("A header cannot be sent over HTTP as it is.", "invalid", may_have_run=False) from None
        try:
            response = await (sending or self._self_signed_connections().execute(outgoing, body))
        except asyncio.CancelledError:
            # The head may have arrived in the same turn. Closing the response is what cancels a modern request.
            if sending and sending.done() and not sending.cancelled() and not sending.exception():
                await sending.result().aclose()
            raise
        except ConnectionError as error:  # This is raised only while connecting.
            raise self._connect_error(error) from None
        except Exception as error:
            raise self._read_error(error) from None
        return Response(response, url, self._read_error)

    def _self_signed_connections(self) -> "SelfSignedConnections":
        if self._self_signed is None:
            from .self_signed import SelfSignedConnections  # httpx is slow to import.

            self._self_signed = SelfSignedConnections(self._url, self._trusted.pem, CONNECT_SECONDS, IDLE_SECONDS)
        return self._self_signed

    async def close(self) -> None:
        await self._connections.aclose()
        if self._self_signed:
            await self._self_signed.aclose()

    def _connect_error(self, error: Exception) -> UpstreamError:
        cause, origin = self._cause(error), self._url.origin
        if "certificate" not in cause.lower():
            return UpstreamError(f"No connection to {origin}: {cause}.", "unreachable", may_have_run=False)
        text = f"The certificate of {origin} is not trusted: {cause}."
        untrusted = UpstreamError(text, "invalid", may_have_run=False, body=cause)
        untrusted.untrusted_certificate = True
        return untrusted.advise(self._trusted.advice(cause, self._url.host))

    def _read_error(self, error: Exception) -> UpstreamError:
        if isinstance(error, pyqwest.DecodingError):
            return UpstreamError(f"The upstream's answer cannot be decompressed: {self._cause(error)}.", "invalid")
        return UpstreamError(f"The connection to {self._url.origin} broke: {self._cause(error)}.", "broken")

    def _cause(self, error: Exception) -> str:
        """Return the chain of causes without pyqwest's first, which quotes the URL, and without OpenSSL's codes."""
        text = re.sub(r"^.*?(for url \(\S*\)|[Rr]equest failed):? ?", "", str(error))
        text = re.sub(r"error sending request( for url \(\S*\))?:? ?|client error \(\w+\): ", "", text)
        text = re.sub(r"\[SSL: \w+\] | \(_ssl\.c:\d+\)", "", text)
        return self._secrets.excerpt(text).rstrip(".") or type(error).__name__
