"""The file in which the bridges count the tools' uses."""

import asyncio
import json
import logging
import sys

import pytest

from mcp_footbridge_search.listing.usage import MAX_NAMES, Usage

VERSION_1 = '{"version":1,"counts":{"shop__orders":3}}'


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_footbridge_search.listing.usage.user_state_path", lambda *_, **__: tmp_path)
    (tmp_path / "search").mkdir()
    return tmp_path / "search" / "uses.json"


async def use(*names):
    usage = Usage(logging.getLogger())
    for name in names:
        usage.count(name)
    await usage.stop()


async def test_several_bridges_add_to_a_private_file(file):
    file.write_text(VERSION_1)
    await asyncio.gather(*(use("shop__orders", "shop__save") for _ in range(3)))
    assert json.loads(file.read_text()) == {"version": 1, "counts": {"shop__orders": 6, "shop__save": 3}}
    assert sys.platform == "win32" or file.stat().st_mode & 0o777 == 0o600


async def test_the_name_that_was_longest_unused_is_dropped(file):
    file.write_text(VERSION_1)
    names = [f"tool_{number}" for number in range(MAX_NAMES)]
    await use(*names)
    assert list(Usage(logging.getLogger()).at_start) == names


@pytest.mark.parametrize("content", ["", "[]", '{"version":1,"counts":[]}', '{"version":1,"counts":{"a":"x"}}'])
async def test_a_damaged_file_is_replaced(file, content):
    file.write_text(content)
    await use("a")
    assert Usage(logging.getLogger()).at_start == {"a": 1}


async def test_a_later_versions_file_is_left_alone(file):
    file.write_text('{"version":2}')
    await use("a")
    assert file.read_text() == '{"version":2}'
