"""Serves the faulty service over HTTP, as an MCP server or as a REST API."""

import asyncio
import random
from pathlib import Path
from urllib.parse import parse_qsl

from mcp_footbridge.testing import Exchange, FakeUpstream

from .host import PROTOCOLS
from .service import (
    FAULTS_AFTER,
    FAULTS_BEFORE,
    SLOW_SECONDS,
    STALL_SECONDS,
    Json,
    Service,
    list_tools,
    make_secret,
    tool_result,
)


class RemoteServer(FakeUpstream):
    """Plays one of the four HTTP servers. The one named `sse` is also its own authorization server."""

    def __init__(self, name: str, seed: int, folder: Path) -> None:
        super().__init__(protocol=PROTOCOLS["modern" if name == "new" else "legacy"])
        self.service = Service(name, seed, folder, FAULTS_BEFORE | FAULTS_AFTER)
        self.tools = list_tools()
        self.tokens_issued = 0
        self._token = ""
        self._initialized: set[str] = set()
        self.script("tools/call", self._call_tool)

    @property
    def origin(self) -> str:
        return self.url.removesuffix("/mcp")

    async def serve(self, exchange: Exchange) -> None:
        # The base class records every request, which a long run has no room for.
        self.exchanges.clear()
        self.calls.clear()
        if self.service.name == "api":
            path, _, query = exchange.path.partition("?")
            await self._attempt(exchange, path.rpartition("/")[2], dict(parse_qsl(query)))
        elif self.service.name != "sse" or self._authorize(exchange):
            if exchange.method == "notifications/initialized":
                self._initialized = self.sessions & {*self._initialized, exchange.headers.get("mcp-session-id")}
            await super().serve(exchange)

    async def disrupt(self) -> None:
        """Every few seconds, until cancelled, do something that affects all calls. The server is left running."""
        dice = random.Random(f"{self.service.seed} {self.service.name}")
        while True:
            await asyncio.sleep(dice.uniform(1, 5))
            event = dice.choice(["restart", "new tools", "new tools", "sessions end", "token ends"])
            self.service.record_fault(event)
            if event == "restart":
                await self._restart(dice.uniform(0.05, 0.8))
            elif event == "new tools":
                self.tools = list_tools()
                self.notify("notifications/tools/list_changed")
            elif event == "sessions end":
                self.expire()
            else:
                self._token = ""

    async def _restart(self, seconds_down: float) -> None:
        try:
            await self.stop()
            await asyncio.sleep(seconds_down)
        finally:
            self.tools = list_tools()
            await self.start()

    def _authorize(self, exchange: Exchange) -> bool:
        """Return whether the request has the current token. Answer any other as an OAuth server does."""
        if "oauth-protected-resource" in exchange.path:
            exchange.respond(200, {"resource": self.url, "authorization_servers": [self.origin]})
        elif "oauth-authorization-server" in exchange.path:
            metadata = {
                "issuer": self.origin,
                "token_endpoint": f"{self.origin}/token",
                "authorization_endpoint": f"{self.origin}/authorize",
                "response_types_supported": ["code"],
                "grant_types_supported": ["client_credentials"],
            }
            exchange.respond(200, metadata)
        elif exchange.path == "/token":
            self.tokens_issued += 1
            self._token = make_secret(f"{self.service.seed} {self.tokens_issued}", "token")
            exchange.respond(200, {"access_token": self._token, "token_type": "Bearer", "expires_in": 3600})
        elif not self._token or exchange.headers.get("authorization") != f"Bearer {self._token}":
            exchange.respond(401, {"error": "invalid_token"}, {"WWW-Authenticate": 'Bearer error="invalid_token"'})
        else:
            return True
        return False

    async def _call_tool(self, exchange: Exchange) -> None:
        session = exchange.headers.get("mcp-session-id")
        if session and session not in self._initialized:
            exchange.fail(-32602, "Received request before initialization was complete")
        else:
            await self._attempt(exchange, exchange.params["name"], exchange.params.get("arguments") or {})

    async def _attempt(self, exchange: Exchange, tool: str, arguments: Json) -> None:
        fault = self.service.pick_fault(tool, arguments.get("key", "")) or "none"
        credential = exchange.headers.get("authorization", "")
        text, failed = ("", False) if fault in FAULTS_BEFORE else self.service.run(tool, arguments, credential)
        kind = fault.split()[0]
        if kind == "slow":
            await asyncio.sleep(random.uniform(0, SLOW_SECONDS))
        elif kind == "stall":
            await asyncio.sleep(STALL_SECONDS)
        elif kind == "cut":
            exchange.respond(200, b"{", {"Content-Type": "application/json", "Content-Length": "999"})

        if kind == "expire" and self.sessions:
            self.expire()
            self.refuse_session(exchange)
        elif kind in ("drop", "stall", "cut", "expire"):
            exchange.drop()
        elif kind.isdigit():
            exchange.respond(int(kind), f"trouble for {credential}".encode(), {"Retry-After": "0"})
        elif self.service.name == "api":
            exchange.respond(422 if failed else 200, text.encode())
        else:
            if self.service.name == "sse":
                exchange.open_stream()
            exchange.reply(tool_result(text, failed))
