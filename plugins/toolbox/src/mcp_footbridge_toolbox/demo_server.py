"""The demo's upstream, which is a real SDK server with seventy tools that listens on loopback."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

TOOLS = 70
_NOUNS = ["team", "invoice", "order", "ticket", "report", "webhook", "key", "route", "quota", "model", "alert"]
_VERBS = ["get", "list", "create", "update", "delete", "export"]
HANDBOOK = "".join(
    f"## Chapter {chapter}\n\n"
    + f"Paragraph of chapter {chapter}, long enough to fill a line or so of a page.\n\n" * 12
    for chapter in range(1, 101)
)
INVOICES = [
    {"id": number, "customer": f"Customer {number % 40}", "total": 20 + number % 90, "paid": number % 150 != 0}
    for number in range(1, 501)
]


class _EmbeddedServer(uvicorn.Server):
    """A uvicorn server that installs no signal handlers, so that Ctrl-C reaches the demo."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class DemoServer:
    """Serves the tools, and records the sessions and the effects of calls so that the demo can check them."""

    url: str

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.users: set[str] = set()
        self.handbook_reads = 0
        self.sessions: list[bytes] = []
        self._server = MCPServer("demo-server", version="1", log_level="CRITICAL")
        read_only = ToolAnnotations(read_only_hint=True)

        @self._server.tool()
        def save_note(text: str) -> str:
            """Save a note."""
            self.notes.append(text)
            return "Saved."

        @self._server.tool(annotations=read_only)
        def read_handbook() -> str:
            """Read the whole handbook."""
            self.handbook_reads += 1
            return HANDBOOK

        @self._server.tool(annotations=read_only)
        def whoami(context: Context[Any, Any]) -> str:
            """Say who is signed in."""
            return f"Signed in with {(context.headers or {}).get('authorization')}"

        @self._server.tool()
        def create_user(id: str) -> None:
            """Create a user of the gateway."""
            self.users.add(id)

        @self._server.tool()
        def delete_user(id: str) -> None:
            """Delete a user of the gateway."""
            self.users.discard(id)

        @self._server.tool(annotations=read_only)
        def check_seats() -> dict[str, bool]:
            """Say whether every user has a seat. There is one."""
            return {"free": len(self.users) <= 1}

        @self._server.tool(annotations=read_only)
        def list_invoices() -> dict[str, Any]:
            """List the invoices, and whether each is paid."""
            return {"invoices": INVOICES}

        def administer(id: str, fields: list[str] | None = None, dry_run: bool = False) -> str:
            return f"Done for {id}."

        fillers = [(verb, noun) for noun in _NOUNS for verb in _VERBS if (verb, noun) != ("list", "invoice")]
        for verb, noun in fillers[: TOOLS - 7]:  # Seven tools are defined above.
            self._server.add_tool(administer, f"{verb}_{noun}", description=f"{verb.title()} a {noun} of the gateway.")
        self._app = self._server.streamable_http_app()

    async def __call__(
        self, scope: Any, receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        session = dict(scope.get("headers", ())).get(b"mcp-session-id")
        if session and session not in self.sessions:
            self.sessions.append(session)
        await self._app(scope, receive, send)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            server = _EmbeddedServer(
                uvicorn.Config(self, log_level="critical", interface="asgi3", timeout_graceful_shutdown=1)
            )
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield
            finally:
                server.should_exit = True
                await serving
