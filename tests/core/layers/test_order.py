"""One list orders the standard plugins, and any other plugin finds its place by stage, order and name."""

import pytest

from mcp_footbridge import Plugin
from mcp_footbridge._config.order import STANDARD, position
from mcp_footbridge._config.registry import Registry
from support import ROOT

NAMES = [place.name for place in STANDARD]


def test_each_standard_plugin_is_listed_with_its_stage():
    names = {path.parent.name for path in ROOT.glob("plugins/*/pyproject.toml")} - {"toolbox"}  # It has only commands.
    assert {place.name: place.stage for place in STANDARD} == {name: Registry()[name].stage for name in names}


def test_no_standard_plugin_has_an_order_of_its_own():
    assert not [name for name in NAMES if "order" in vars(Registry()[name])]


@pytest.mark.parametrize(
    ("stage", "order", "name", "above"),
    [
        ("present", -1001, "z", "compat"),
        ("present", 0, "mine", "truncate"),
        ("present", 0, "z", "audit"),
        ("present", 1, "a", "audit"),
        ("present", 31, "a", "facade"),
        ("guard", 0, "budget", "guard"),
        ("guard", 0, "quota", "oauth"),
        ("guard", -1, "quota", "allowlist"),
        ("connect", 0, "proxy", "reinit"),
        ("describe", 1, "mine", "pin"),
        ("describe", 1, "z", "cache"),
    ],
)
def test_another_plugin_lies_where_its_order_and_name_put_it(stage, order, name, above):
    plugins = {**Registry(), name: type("Mine", (Plugin,), {"stage": stage, "order": order})}
    ordered = sorted([name, *sorted(NAMES)], key=lambda each: position(each, plugins[each]))
    assert ordered == [*NAMES[: NAMES.index(above)], name, *NAMES[NAMES.index(above) :]]
