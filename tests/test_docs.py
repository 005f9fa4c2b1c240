"""The manual covers the product."""

import re

import pytest

import mcp_footbridge
import mcp_footbridge.commands
import mcp_footbridge.testing
from mcp_footbridge._config.loader import CoreSettings
from mcp_footbridge._config.registry import Registry, settings_of
from mcp_footbridge._config.upstreams import ServerSettings
from mcp_footbridge._layers.hooks import NAMES
from mcp_footbridge_facade.settings import ActionSettings, StepSettings
from mcp_footbridge_guard.rules import Rule
from support import ROOT

PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())


def missing(names, text):
    return [name for name in names if not re.search(rf"`{name}[`(]", text)]


def test_every_hook_and_public_name_is_documented():
    names = [*NAMES, *mcp_footbridge.__all__, *mcp_footbridge.commands.__all__, *mcp_footbridge.testing.__all__]
    assert not missing(names, PAGES[ROOT / "docs" / "writing-a-plugin.md"])


def test_every_core_setting_is_documented():
    assert not missing(CoreSettings.model_fields, PAGES[ROOT / "docs" / "settings.md"])


@pytest.mark.parametrize("name", sorted(path.parent.name for path in ROOT.glob("plugins/*/pyproject.toml")))
def test_every_plugins_setting_is_documented_under_its_name(name):
    settings = settings_of(Registry()[name])
    section = "".join(re.findall(rf"^## {name}\n.*?(?=^##? |\Z)", MANUAL, re.M | re.S))
    assert not missing([*settings.model_fields, *settings.short_names], section)


def test_every_key_of_an_action_a_rule_and_an_upstream_is_documented():
    assert not missing([*ActionSettings.model_fields, *StepSettings.model_fields], PAGES[ROOT / "docs" / "facade.md"])
    assert not missing(Rule.model_fields, PAGES[ROOT / "docs" / "policy.md"])
    assert not missing(ServerSettings.model_fields, PAGES[ROOT / "docs" / "servers.md"])


def test_every_command_is_documented():
    commands = [name for plugin in Registry().values() for name in plugin.commands]
    assert commands and not [name for name in commands if not re.search(rf"(mcp-footbridge|run\.py) {name}\b", MANUAL)]


def test_the_messages_to_look_up_are_the_products():
    source = "".join(
        path.read_text("utf-8") for path in [*ROOT.glob("core/src/**/*.py"), *ROOT.glob("plugins/*/src/**/*.py")]
    )
    quoted = re.findall(r"^\| `(.+?)`", PAGES[ROOT / "docs" / "troubleshooting.md"], re.M)
    assert quoted and not [words for words in quoted if words not in source]


def test_the_cores_files_that_are_named_exist():
    named = re.findall(r"`(_[a-z]+/[a-z_.]*)`", MANUAL)
    assert named and not [name for name in named if not (ROOT / "core/src/mcp_footbridge" / name).exists()]


def test_every_plugin_is_under_the_import_rules():
    rules = (ROOT / ".importlinter").read_text().split()
    assert {rules.count(f"mcp_footbridge_{path.parent.name}") for path in ROOT.glob("plugins/*/pyproject.toml")} == {2}


def test_links_lead_somewhere():
    def leads(path, link):
        name, _, anchor = link.partition("#")
        target = (path.parent / name).resolve() if name else path
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
        return target.exists() and anchor in [
            "",
            *(re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings),
        ]

    links = [(path, link) for path, page in PAGES.items() for link in re.findall(r"\]\((?!http)([^)]+)", page)]
    assert links and not [link for path, link in links if not leads(path, link)]
