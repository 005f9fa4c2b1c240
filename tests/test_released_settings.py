"""Tests that a settings file of version 1, as users stored it with the first release, still loads as written."""

import os
import tomllib
from pathlib import Path

import pytest

from mcp_footbridge.commands import Parser, Setup

FILE = Path(__file__).with_name("settings-v1.toml")
PATH_SETTINGS = {"ca_file", "audit.path", "oauth.folder"}


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith("MCP_BRIDGE_"):
            monkeypatch.delenv(name)


def flattened(value, path=""):
    """Map the dotted path of each value in nested tables and lists to that value."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    found = {}
    for key, item in items:
        found |= flattened(item, f"{path}.{key}" if path else key)
    return found


def loaded_values(file):
    setup = Setup(Parser("test", "Load the settings.", example="test").parse(["--config", str(file)]))
    found = {}
    for table, settings in setup.settings.items():
        # The core keeps `upstreams` unparsed. What counts is what arrives in each upstream's own tables.
        found |= flattened(settings.model_dump(exclude_unset=True, exclude={"upstreams"}), table)
    return found


def test_every_value_loads_as_written():
    expected = flattened(tomllib.loads(FILE.read_text(encoding="utf-8")))
    assert expected.pop("version") == 1
    for name in PATH_SETTINGS:
        expected[name] = FILE.parent / expected[name]
    assert loaded_values(FILE) == expected


def test_a_local_main_upstream_loads_as_written(tmp_path):
    """`upstream_command` needs a file of its own, since it cannot stand beside `upstream_url`."""
    file = tmp_path / "bridge.toml"
    file.write_text('version = 1\nupstream_command = ["server", " spaced "]', encoding="utf-8")
    assert loaded_values(file) == {"upstream_command.0": "server", "upstream_command.1": " spaced "}
