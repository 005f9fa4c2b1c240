"""Retrying does not depend on an import at the moment of the failure."""

import errno
import sys

import pytest

import mcp_footbridge_reinit
from mcp_footbridge.testing import connect
from mcp_footbridge_reinit import Reinit
from support import eventually, said


@pytest.fixture(autouse=True)
def without_tenacity(monkeypatch):
    for name in [name for name in sys.modules if name.partition(".")[0] == "tenacity"]:
        monkeypatch.delitem(sys.modules, name)


async def test_tenacity_is_imported_soon_after_the_start(upstream, monkeypatch):
    monkeypatch.setattr(mcp_footbridge_reinit, "IMPORT_DELAY", 0.05)
    async with connect(upstream, {"reinit": Reinit}):
        await eventually(lambda: "tenacity" in sys.modules)


async def test_an_import_that_fails_half_way_is_repeated(upstream, monkeypatch):
    failures = [OSError(errno.EMFILE, "Too many open files")] * 2

    class Finder:
        def find_spec(self, name, *_):
            if name == "tenacity.asyncio" and failures:
                raise failures.pop()

    monkeypatch.setattr(sys, "meta_path", [Finder(), *sys.meta_path])
    upstream.script("tools/call", lambda x: x.respond(429), times=1)
    async with connect(upstream, {"reinit": Reinit}) as host:
        assert await said(host.call("write")) == "written"
    assert not failures and len(upstream.seen("tools/call")) == 2
