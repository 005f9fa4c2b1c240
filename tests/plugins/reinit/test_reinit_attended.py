"""How reinit waits while a person runs a command."""

import asyncio
import logging

import pytest

from mcp_footbridge import BridgeError
from mcp_footbridge.commands import Parser, Setup
from mcp_footbridge_reinit import attended


@pytest.fixture
def setup(upstream, tmp_path, monkeypatch):
    # The real one takes over the process's stderr and its log.
    monkeypatch.setattr("mcp_footbridge.commands.start_logging", lambda *_: None)
    config = tmp_path / "settings.toml"
    config.write_text(f'[upstreams.wiki]\nurl = "{upstream.url}"')
    return Setup(Parser("test", "Test.", example="test").parse(["--config", str(config)]))


@pytest.mark.parametrize(("status", "advice"), [(503, "server is running"), (429, "Try again later")])
async def test_a_handshake_with_a_server_that_is_down_fails_at_once(setup, upstream, status, advice):
    upstream.script("POST", lambda exchange: exchange.respond(status))
    async with setup.open(upstream="wiki") as client:
        with pytest.raises(BridgeError, match=f"HTTP {status}.*{advice}") as raised:
            await client.connect()
    assert raised.value.has_advice and len(upstream.exchanges) == 1


async def test_a_handshake_that_hangs_is_announced_once_and_given_up(setup, upstream, monkeypatch, capsys):
    monkeypatch.setattr("mcp_footbridge._upstream.waiting.SLOW_SECONDS", 0.05)
    monkeypatch.setattr(attended, "HANDSHAKE_SECONDS", 0.5)
    upstream.script("POST", lambda _: asyncio.Event().wait())
    async with setup.open(upstream="wiki") as client:
        with pytest.raises(BridgeError, match=r"That makes 0\.5 s\. Check the URL"):
            await client.connect()
    assert capsys.readouterr().err.count("Waiting for the upstream to answer the handshake.") == 1


async def test_an_outage_is_announced_once_by_name_and_is_no_warning(setup, upstream, capsys, caplog):
    upstream.script("echo", lambda exchange: exchange.respond(503), times=3)
    async with setup.open() as client:
        result = await client.call("wiki__echo", {"text": "back"})
    assert result["content"][0]["text"] == "back"
    assert capsys.readouterr().err.count("(wiki): Waiting for the upstream to come back.") == 1
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
