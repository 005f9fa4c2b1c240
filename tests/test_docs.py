"""The manual covers the product."""

import re

import pytest

import mcp_footbridge
import mcp_footbridge.testing
from mcp_footbridge._config import CoreSettings
from mcp_footbridge._hooks import NAMES
from mcp_footbridge._registry import Registry, settings_of
from support import ROOT

PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())


def missing(names, text):
    return [name for name in names if not re.search(rf"`{name}[`(]", text)]


def test_every_hook_and_public_name_is_documented():
    names = [*NAMES, *mcp_footbridge.__all__, *mcp_footbridge.testing.__all__]
    assert not missing(names, PAGES[ROOT / "docs" / "writing-a-plugin.md"])


def test_every_core_setting_is_documented():
    assert not missing(CoreSettings.model_fields, PAGES[ROOT / "docs" / "settings.md"])


@pytest.mark.parametrize("name", sorted(path.parent.name for path in ROOT.glob("plugins/*/pyproject.toml")))
def test_every_plugins_setting_is_documented_under_its_name(name):
    settings = settings_of(Registry()[name])
    section = "".join(re.findall(rf"^## {name}\n.*?(?=^##? |\Z)", MANUAL, re.M | re.S))
    assert not missing([*settings.model_fields, *settings.short_names], section)


def test_links_lead_somewhere():
    links = [(path, link) for path, page in PAGES.items() for link in re.findall(r"\]\((?!http)([^)#]+)", page)]
    assert links and not [link for path, link in links if not (path.parent / link).exists()]
