"""What `check` finds out about one upstream."""

import ipaddress
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import httpx

from mcp_footbridge import Address, BridgeError, Json, Plugin, UpstreamError, hook
from mcp_footbridge.commands import Client, Connection, Setup

from .cost import in_words
from .terminal import table


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "warning", "failed"]
    subject: str
    message: str
    remedy: str = ""


class Witness(Plugin):
    """Outside an upstream's own plugins, it sees the address and the headers as they leave them."""

    stage = "connect"
    address: Address
    headers: list[str] = []

    @hook
    def on_address(self, address: Address) -> None:
        self.address = address

    @hook
    def on_headers(self, headers: Mapping[str, str]) -> None:
        self.headers = sorted(headers)

    @property
    def place(self) -> str:
        """No more than the origin, since a path may hold a key."""
        if self.address.command:
            return Path(self.address.command[0]).name
        url = httpx.URL(self.address.url)
        return f"{url.scheme}://{url.netloc.decode()}"


def statuses(plugins: Mapping[str, Plugin]) -> list[Finding]:
    return [Finding("note", name, line) for name, plugin in plugins.items() if (line := plugin.status())]


def _tls(url: httpx.URL) -> Finding:
    if url.scheme == "https":
        return Finding("ok", "TLS", "the certificate is trusted")
    try:
        at_home = ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        at_home = url.host == "localhost"
    if at_home:
        return Finding("ok", "TLS", "none, and none is needed on this machine")
    return Finding("warning", "TLS", "none, so credentials and answers travel in the clear", "Use an https URL.")


def _working(witness: Witness, connection: Connection, greeting: Json) -> Iterator[Finding]:
    if connection.transport == "plugin":
        yield Finding("note", "connection", f"{witness.place} speaks no MCP, and only a call reaches it")
        return
    server = table(greeting, "serverInfo")
    name = f"{server.get('name', 'an unnamed server')} {server.get('version', '')}".strip()
    yield Finding("ok", "connection", f"{name}, over {connection.transport} to {witness.place}")
    if witness.address.url:
        yield _tls(url := httpx.URL(witness.address.url))
        sent = [f"the header {name}" for name in witness.headers] + ["the URL's password"] * bool(url.userinfo)
        yield Finding("ok", "sign-in", f"accepted, with {' and '.join(sent)}" if sent else "none was asked for")
    yield Finding("ok", "protocol", connection.protocol + ", without sessions" * (connection.session is None))


def _failing(witness: Witness, error: BridgeError) -> Iterator[Finding]:
    said, status = str(error), error.status if isinstance(error, UpstreamError) else None
    if status in (401, 403):
        yield Finding("ok", "connection", f"{witness.place} answers")
        yield _tls(httpx.URL(witness.address.url))
        give = "Give valid ones in [secrets_env.headers], or sign in if the server uses OAuth."
        yield Finding(
            "failed", "sign-in", said, give if said.endswith("credentials.") else ""
        )  # else a plugin has advised
    elif said.startswith("The certificate of"):
        yield Finding("failed", "TLS", said)
    else:
        yield Finding("failed", "connection", said, _remedy(said, witness.address))


def _remedy(said: str, address: Address) -> str:
    if any(advice in said for advice in (" Check ", " Try again", " If you trust")):
        return ""
    if address.command:
        return "See that the command runs in a terminal: install its program, or give the full path."
    return "Check that the URL is the server's MCP endpoint, and see the server's log."


async def _examine(client: Client, witness: Witness) -> list[Finding]:
    try:
        greeting = await client.connect()
    except BridgeError as error:
        return list(_failing(witness, error))
    found = list(_working(witness, client.connections()[""], greeting))
    try:
        return [*found, Finding("ok", "tools", in_words([*(await client.tools(raw=True)).values()]))]
    except BridgeError as error:
        if isinstance(error, UpstreamError) and error.status in (401, 403):  # some servers let anyone shake hands
            return list(_failing(witness, error))
        if "tools" not in table(greeting, "capabilities"):
            return [*found, Finding("note", "tools", "the upstream offers none")]
        return [*found, Finding("failed", "tools", str(error), "See the server's log.")]


async def check_upstream(setup: Setup, name: str) -> list[Finding]:
    async with setup.open({"!witness": Witness}, upstream=name) as client:
        witness = next(one for one in client.plugins.values() if isinstance(one, Witness))
        return [*await _examine(client, witness), *statuses(client.plugins)]
