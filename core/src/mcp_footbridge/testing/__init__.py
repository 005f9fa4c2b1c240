"""Test a plugin against a fake upstream, with the real bridge between.

async with FakeUpstream() as upstream:
    upstream.add_tool("greet", lambda name: f"Hello, {name}")
    async with connect(upstream, {"shout": Shout}) as host:
        assert text_of(await host.call("greet", name="Ada")) == "HELLO, ADA"
"""

from ._exchange import Exchange
from ._host import Host, RpcError, connect, spawn, text_of
from ._upstream import FakeUpstream

__all__ = ["Exchange", "FakeUpstream", "Host", "RpcError", "connect", "spawn", "text_of"]
