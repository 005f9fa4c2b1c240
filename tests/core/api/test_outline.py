"""A command learns what other plugins' settings declare, without knowing those plugins."""

from mcp_footbridge import ActionOutline
from mcp_footbridge.commands import Parser, Setup

SETTINGS = """
upstream_url = "http://127.0.0.1:9/mcp"
upstreams.crm = { url = "http://127.0.0.1:9/crm", secrets_env = { public = ["TEAM"], arguments.find.key = "${KEY}" } }

[facade.actions.book]
deprecated_names = ["reserve"]
steps = [{ tool = "list", next.tool = "more" }, { tool = " add ", undo.tool = "remove" }, { action = "pay" }]
"""


def test_the_outline_has_the_actions_and_each_upstreams_own_facts(tmp_path):
    (tmp_path / "bridge.toml").write_text(SETTINGS)
    setup = Setup(Parser("test", "Test.", example="test").parse(["--config", str(tmp_path / "bridge.toml")]))
    tools = {"list", "more", "add", "remove"}
    book = ActionOutline(steps=("list", "add"), tools=tools, actions={"pay"}, deprecated_names=["reserve"])
    assert setup.outline().actions == {"book": book}
    assert setup.outline("crm").public_variables == {"TEAM"}
    assert setup.outline("crm").secret_arguments == {"find": {"key"}}
    assert not setup.outline("").secret_arguments
