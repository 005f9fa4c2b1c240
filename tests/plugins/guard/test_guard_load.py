"""A slow check holds up nothing and fails closed, and a schema is compiled only when it is needed."""

import asyncio
import subprocess
import sys
import threading

import pytest

from mcp_footbridge import Refusal
from mcp_footbridge.testing import connect
from mcp_footbridge_guard import Guard, checker, runner
from mcp_footbridge_guard.rules import Rule
from mcp_footbridge_guard.schema_editor import SchemaEditor
from support import refused, said


def guarded(upstream, field, **rules):
    upstream.add_tool(
        "t", lambda **given: " ".join(given), inputSchema={"type": "object", "properties": {"a": field, "b": {}}}
    )
    return connect(upstream, {"guard": Guard}, {"guard": {"rules": {"t": rules}}})


async def test_a_slow_pattern_is_stopped_while_other_calls_are_answered(upstream, monkeypatch):
    monkeypatch.setattr(runner, "TIME_LIMIT", 2)
    async with guarded(upstream, {"pattern": "(?=.*x)a"}) as host:
        slow = asyncio.create_task(refused(host.call("t", a="a" * 2_000_000)))
        await asyncio.sleep(0.2)
        assert await said(host.call("t", a="ax")) == "a"
        assert not slow.done()
        assert "within 2 s, so nothing was sent" in await slow


async def test_a_worker_applies_the_same_rules(upstream):
    async with guarded(upstream, {}, a={"pattern": "^(?!x)"}, b={"fixed": 1}) as host:
        assert await said(host.call("t", a="a" * 5000)) == "a b"
        assert "a: the value does not match" in await refused(host.call("t", a="x" * 5000))


async def test_a_pattern_that_backtracks_without_end_refuses(upstream):
    async with guarded(upstream, {"pattern": r"^(a|a)*\1$"}) as host:
        assert "takes too long" in await refused(host.call("t", a="a" * 40 + "!"))


async def test_a_file_system_that_hangs_refuses(upstream, monkeypatch, tmp_path):
    released = threading.Event()
    monkeypatch.setattr(runner, "TIME_LIMIT", 0.1)
    monkeypatch.setattr("mcp_footbridge_guard.paths._resolves_inside", lambda *_: released.wait(10))
    bound = checker.BoundRule("*", "a", Rule(within=[str(tmp_path)]), [str(tmp_path)], local=True)
    hanging = checker.ToolChecker({"name": "t"}, [bound])
    with pytest.raises(Refusal, match="file system is slow"):
        await runner.CheckRunner().check(hanging, {"a": str(tmp_path)})
    released.set()


async def test_only_a_tool_that_is_called_is_compiled_and_only_once(upstream, monkeypatch):
    compiled, real = [], checker.Schema
    monkeypatch.setattr(checker, "Schema", lambda schema, **options: compiled.append(schema) or real(schema, **options))
    async with guarded(upstream, {}) as host:
        for n in range(3):
            upstream.add_tool(f"other_{n}")
            await host.tools()
            await said(host.call("t", a=1))
    assert len(compiled) == 1


@pytest.mark.parametrize(("other", "kept"), [({}, False), ({"$ref": "#/$defs/a~1%62"}, True)])
def test_a_definition_with_an_escaped_name_is_pruned_unless_it_is_in_use(other, kept):
    schema = {"properties": {"a": {"$ref": "#/$defs/a~1b"}, "b": other}, "$defs": {"a/b": {"properties": {"x": {}}}}}
    editor = SchemaEditor(schema)
    editor.remove(("a", "x"))
    editor.prune()
    assert ("a/b" in schema["$defs"]) == kept


async def test_check_reports_a_schema_that_no_call_has_needed(upstream, tmp_path):
    upstream.add_tool("t", inputSchema={"type": "object", "properties": {"a": {"$ref": "#/missing"}}})
    settings = tmp_path / "bridge.toml"
    settings.write_text("[guard]\n")
    command = [sys.executable, "-m", "mcp_footbridge", "check", "--config", str(settings), upstream.url]
    ended = await asyncio.to_thread(subprocess.run, command, capture_output=True, encoding="utf-8")
    assert ended.returncode == 1 and "t is refused" in ended.stdout, ended
