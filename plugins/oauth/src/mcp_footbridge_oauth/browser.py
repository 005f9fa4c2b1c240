"""The person's browser, and the loopback address that it returns to."""

import asyncio
import contextlib
import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from typing import Self, TypeVar
from urllib.parse import parse_qsl, urlsplit

from .settings import OAuthSettings
from .troubles import Trouble

ANY_PORT = "http://127.0.0.1:0/{issuer_hash}/callback"
"""The path tells authorization servers apart, so that none can pass off another's answer as its own."""
FIXED_PORT = "http://127.0.0.1:47621/callback"
"""For a client whose redirect URIs were registered beforehand."""
_PAGE = b"HTTP/1.0 %b\r\nContent-Type: text/plain\r\n\r\n%b"

_T = TypeVar("_T")


def has_browser(settings: OAuthSettings) -> bool:
    """Without a display, Python would start a text browser in the host's terminal."""
    shown = sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    return settings.browser and shown


def in_background(work: Callable[[], _T], then: Callable[[_T], object]) -> None:
    """For what may block for ever, and must not keep the process alive."""
    loop = asyncio.get_running_loop()

    def run() -> None:
        outcome = work()
        with contextlib.suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(then, outcome)

    threading.Thread(target=run, daemon=True).start()


def open_tab(url: str, then: Callable[[bool], object] = bool) -> None:
    in_background(lambda: webbrowser.open(url), then)


class Landing:
    """Waits for the URL that the browser is sent back to."""

    def __init__(self, settings: OAuthSettings, *, must_listen: bool) -> None:
        registered = settings.client_id or settings.client_metadata_url
        self.uri = settings.redirect_uri or (FIXED_PORT if registered else ANY_PORT)
        self.state = ""
        self.arrival: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.server: asyncio.Server | None = None
        self._must_listen = must_listen

    async def __aenter__(self) -> Self:
        parts = urlsplit(self.uri)
        try:
            host = "::1" if parts.hostname == "::1" else "127.0.0.1"
            self.server = await asyncio.start_server(self._visit, host, parts.port)
            netloc = f"{parts.netloc.rpartition(':')[0]}:{self.server.sockets[0].getsockname()[1]}"
            self.uri = parts._replace(netloc=netloc).geturl()
        except (OSError, ValueError) as error:
            if self._must_listen:
                raise Trouble(f"Nothing can listen at {parts.netloc} ([oauth] redirect_uri): {error}.") from None
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.server:
            self.server.close()

    def offer(self, url: str) -> bool:
        """Any web page can reach this port, so only an answer with our state counts."""
        ours = bool(self.state) and ("state", self.state) in parse_qsl(url.partition("?")[2].partition("#")[0])
        if ours and not self.arrival.done():
            self.arrival.set_result(url)
        return ours

    async def _visit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            if self.offer("http://127.0.0.1" + head.partition(" ")[2].partition(" ")[0]):
                writer.write(_PAGE % (b"200 OK", b"mcp-footbridge has your answer. You can close this tab."))
            else:
                writer.write(_PAGE % (b"404 Not Found", b"This is not the sign-in that mcp-footbridge waits for."))
