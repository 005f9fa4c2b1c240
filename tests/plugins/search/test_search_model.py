"""Ranking with a model. Most tests stand a small encoder in for it, which knows that a quokka is an animal."""

import asyncio
import importlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge.testing import connect, spawn
from mcp_footbridge_search import Search
from support import eventually, said

if os.name == "nt":
    pytest.skip("Windows has no variable that moves the cache folder", allow_module_level=True)

# The extra `semantic` cannot be installed for every version of Python.
hub = pytest.importorskip("huggingface_hub")
np = pytest.importorskip("numpy")
semantic = importlib.import_module("mcp_footbridge_search.semantic")


class Encoder:
    digest = "small"

    def __init__(self):
        self.texts, self.may_run = [], threading.Event()
        self.may_run.set()

    def encode(self, texts):
        self.may_run.wait(20)
        self.texts += texts
        return np.array([[1, 0] if "quokka" in text or "animal" in text else [0, 1] for text in texts], np.float32)


@pytest.fixture
def encoder(monkeypatch):
    encoder = Encoder()
    monkeypatch.setattr(semantic, "_load_encoder", lambda model, download: encoder)
    return encoder


@pytest.fixture
def bridge(upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    upstream.add_tool("feed", description="Feed an animal.")
    return lambda model="some/model": connect(upstream, {"search": Search}, {"search": {"model": model}})


async def until_found(host, query, name):
    async with asyncio.timeout(20):
        while not (await said(host.call("find_tools", query=query))).startswith(name):
            await asyncio.sleep(0.02)


async def test_words_answer_until_the_vectors_are_built_and_those_are_stored(bridge, encoder):
    encoder.may_run.clear()
    async with bridge() as host:
        assert "No tool matches" in await said(host.call("find_tools", query="quokka"))
        assert (await said(host.call("find_tools", query="feed"))).startswith("feed(")
        encoder.may_run.set()
        await until_found(host, "quokka", "feed(")
    encoder.texts.clear()
    async with bridge() as host:
        assert (await said(host.call("find_tools", query="quokka"))).startswith("feed(")
    assert encoder.texts == ["quokka"]


async def test_a_list_starts_the_building_and_only_a_new_tool_is_embedded_again(bridge, encoder, upstream):
    async with bridge() as host:
        await host.tools()
        await eventually(lambda: len(encoder.texts) == 3)
        await until_found(host, "quokka", "feed(")
        upstream.tools[-1]["description"] = "Feed a printer."
        upstream.add_tool("pet", description="Stroke an animal.")
        encoder.texts.clear()
        await host.tools()
        await until_found(host, "quokka", "pet(")
    assert set(encoder.texts) == {"quokka", "feed: Feed a printer.", "pet: Stroke an animal."}


async def test_a_store_that_cannot_be_used_costs_one_warning(bridge, encoder, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr("mcp_footbridge_search.vectors.user_cache_path", lambda *_, **__: tmp_path / "file")
    async with bridge() as host:
        await until_found(host, "quokka", "feed(")
    assert caplog.text.count("Vectors cannot be stored") == 1


async def test_a_folder_without_a_model_leaves_the_words(bridge, tmp_path, caplog):
    async with bridge(str(tmp_path)) as host:
        assert (await said(host.call("find_tools", query="feed"))).startswith("feed(")
        await eventually(lambda: "model.onnx" in caplog.text)


async def test_a_missing_folder_or_extra_stops_the_start(bridge, monkeypatch):
    with pytest.raises(SettingsError, match="neither a folder nor a name"):
        await bridge("./nowhere").__aenter__()
    with pytest.raises(SettingsError, match="neither a folder nor a name"):
        await bridge("~no-such-user/model").__aenter__()
    monkeypatch.setattr(semantic, "find_spec", lambda name: None)
    with pytest.raises(SettingsError, match="extra semantic"):
        await bridge().__aenter__()


async def test_check_builds_the_vectors_of_a_real_model(upstream, tmp_path):
    weights = hub.try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    if not isinstance(weights, str):
        pytest.skip("Run `hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx tokenizer.json` first.")
    upstream.add_tool("book_table", description="Reserve a seat in a restaurant.")
    env = {"MCP_BRIDGE_SEARCH_MODEL": str(Path(weights).parents[1]), "XDG_CACHE_HOME": str(tmp_path)}
    env["HOME"] = str(tmp_path)
    check = [sys.executable, "-m", "mcp_footbridge", "check", upstream.url]
    done = await asyncio.to_thread(subprocess.run, check, env=os.environ | env, capture_output=True)
    assert done.returncode == 0 and list(tmp_path.rglob("v1-*.sqlite")), done
    async with spawn(upstream.url, env=env) as host:
        await host.handshake()
        assert (await said(host.call("find_tools", query="sushi for two tonight"))).startswith("book_table(")
