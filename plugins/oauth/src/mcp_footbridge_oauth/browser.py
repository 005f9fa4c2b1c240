"""Opens the user's browser, and listens at the loopback address that it is redirected to."""

import asyncio
import contextlib
import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from typing import Self, TypeVar
from urllib.parse import parse_qsl, urlsplit

from .errors import AuthError
from .settings import OAuthSettings

ANY_PORT_URI = "http://127.0.0.1:0/{issuer_hash}/callback"
"""The path tells authorization servers apart, so that none can pass off another's answer as its own."""
FIXED_PORT_URI = "http://127.0.0.1:47621/callback"
"""A client that was registered beforehand needs a redirect URI that does not change."""
_PAGE = b"HTTP/1.0 %b\r\nContent-Type: text/plain\r\n\r\n%b"

_T = TypeVar("_T")


def has_browser(settings: OAuthSettings) -> bool:
    """Return whether to open a browser. Without a display, Python would start a text browser in the host's terminal."""
    has_desktop = sys.platform in ("darwin", "win32")
    has_variable = any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    return settings.browser and (has_desktop or has_variable)


def in_background(work: Callable[[], _T], then: Callable[[_T], object]) -> None:
    """Run `work` in a thread, and pass its result to `then`. It may block for ever without delaying the exit."""
    loop = asyncio.get_running_loop()

    def run() -> None:
        outcome = work()
        with contextlib.suppress(RuntimeError):  # The loop may have been closed meanwhile.
            loop.call_soon_threadsafe(then, outcome)

    threading.Thread(target=run, daemon=True).start()


def open_tab(url: str, then: Callable[[bool], object] = bool) -> None:
    """Open the URL in a browser, and tell `then` whether that worked."""
    in_background(lambda: webbrowser.open(url), then)


class CallbackServer:
    """Owns the loopback listener that receives the browser's redirect at the end of a sign-in.

    Unless `must_listen` is set, a port that is taken is no error, because the user can paste the URL instead.
    """

    def __init__(self, settings: OAuthSettings, *, must_listen: bool) -> None:
        registered = settings.client_id or settings.client_metadata_url
        self.uri = settings.redirect_uri or (FIXED_PORT_URI if registered else ANY_PORT_URI)
        self.state = ""
        self.received_url: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.server: asyncio.Server | None = None
        self._must_listen = must_listen

    async def __aenter__(self) -> Self:
        parts = urlsplit(self.uri)
        try:
            host = "::1" if parts.hostname == "::1" else "127.0.0.1"
            self.server = await asyncio.start_server(self._handle_request, host, parts.port)
            port = self.server.sockets[0].getsockname()[1]
            netloc = f"{parts.netloc.rpartition(':')[0]}:{port}"
            self.uri = parts._replace(netloc=netloc).geturl()
        except (OSError, ValueError) as error:
            if self._must_listen:
                raise AuthError(f"Nothing can listen at {parts.netloc} ([oauth] redirect_uri): {error}.") from None
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.server:
            self.server.close()

    def accept(self, url: str) -> bool:
        """Accept a redirect URL only if it has this sign-in's `state`, because any web page can reach the port."""
        query = url.partition("?")[2].partition("#")[0]
        ours = bool(self.state) and ("state", self.state) in parse_qsl(query)
        if ours and not self.received_url.done():
            self.received_url.set_result(url)
        return ours

    async def _handle_request(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            target = head.partition(" ")[2].partition(" ")[0]
            if self.accept("http://127.0.0.1" + target):
                writer.write(_PAGE % (b"200 OK", b"mcp-footbridge has your answer. You can close this tab."))
            else:
                writer.write(_PAGE % (b"404 Not Found", b"This is not the sign-in that mcp-footbridge waits for."))
