"""Tests a plugin against a fake upstream, with the real bridge between them and a raw host."""

from ._exchange import Exchange
from ._host import Host, RpcError, connect, spawn, text_of
from ._upstream import FakeUpstream

__all__ = ["Exchange", "FakeUpstream", "Host", "RpcError", "connect", "spawn", "text_of"]
