import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from mcp_footbridge.testing import FakeUpstream, connect
from support import wine_version

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored. Children inherit that, but they do not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads the developer's settings or the lists that another has stored, or leaves any at home."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    if os.name == "nt":
        for folder in ("APPDATA", "LOCAL_APPDATA"):  # platformdirs asks Windows for these, unless it is told.
            monkeypatch.setenv(f"WIN_PD_OVERRIDE_{folder}", str(tmp_path_factory.mktemp(folder)))


@pytest.fixture(autouse=True)
def copying_under_wine(monkeypatch):
    """Wine 8 aborts a program that calls CopyFile2. Without that function, shutil copies in another way."""
    if wine_version():
        monkeypatch.delattr("_winapi.CopyFile2", raising=False)


@pytest.fixture
async def upstream():
    async with FakeUpstream() as server:
        server.add_tool("echo", lambda text="", **_: text, read_only=True)
        server.add_tool("write", lambda text="written", **_: text)
        yield server


@pytest.fixture
async def host(upstream):
    """In front of the bare core."""
    async with connect(upstream) as connected:
        yield connected
        assert not [reply for reply in connected.unasked if reply["id"] is not None], "a request was answered twice"
