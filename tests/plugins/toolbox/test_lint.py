"""Tests the rules of `lint`, on saved and on live catalogues."""

import asyncio
import json
import subprocess
import sys

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge_toolbox.lint import main


def tool(name="t", description="Does one thing.", required=(), schema=None, **fields):
    schema = {"type": "object", "properties": fields, "required": list(required), **(schema or {})}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def field(kind="string", description="", **more):
    return {"type": kind, "description": description, **more}


def choice(*options):
    return field(enum=list(options))


@pytest.fixture
def lint(tmp_path, capsys):
    def run(saved, *arguments, encoding="utf-8"):
        path = tmp_path / "tools.json"
        path.write_text(json.dumps(saved), encoding=encoding)
        return main([str(path), *arguments]), capsys.readouterr().out

    return run


@pytest.fixture
def findings(lint):
    def run(tools, *arguments):
        status, out = lint(tools, "--json", *arguments)
        found = json.loads(out)["findings"]
        assert status == bool(found) and all(finding["remedy"] for finding in found)
        return found

    return run


WRITES = choice("create", "delete")
BRANCHES = [{"properties": {"op": {"const": op}, op: field()}} for op in ("add", "remove")]
CASES = {
    "too-many-tools": [[tool(f"t{n}") for n in range(26)]],
    "mode-switch": [
        [tool(method=WRITES, id=field(), required=["method", "id"])],
        [tool(action=field(description="Either 'add' or 'remove'."), id=field())],
        [tool(mode=choice("user", "team"), id=field(description="A login for user, a slug for team."))],
        [tool(mode=choice("x", "y"), id=field(description="Depends on the mode."))],
        [tool(action={"$ref": "#/$defs/Action"}, id=field(), schema={"$defs": {"Action": WRITES}})],
        [tool(schema={"oneOf": BRANCHES})],
    ],
    "reads-and-changes": [[tool(action=choice("list", "close"))], [tool("getOrCreateUser")]],
    "many-required": [[tool(required="abcdef")]],
    "long-description": [
        [tool(description="x" * 1001)],
        [tool(description="If a, b. When c, d, unless e. Otherwise f.")],
    ],
    "missing-annotations": [[{"name": "t"}], [{"name": "t", "annotations": {"title": "T"}, "inputSchema": None}]],
    "bad-name": [[tool(name)] for name in ("a.b", "a b", "é", "", "a\n", "a" * 65)],
    "duplicate-name": [[tool(), tool()]],
    None: [
        [],
        [tool(f"{n:064}", "x" * 1000, required="abcde") for n in range(25)],
        [tool(action=choice("degrade", "block"), tier=field(description="If action=degrade, the tier."))],
        [tool(action=choice("watch", "delete"), id=field(), required=["action", "id"])],
        [tool(method=choice("pearson", "spearman"), column=field())],
        [tool(command=field(description="Such as 'get' or 'set'."), folder=field())],
        [tool(n=field("integer", "Per page (min 1, max 100).", minimum=1, maximum=100))],
        [tool(n=field("number", "A share (0-1).", exclusiveMinimum=0, maximum=1))],
        [tool(n=field("integer", "As a number, from 2024-01-01."), q=field(description="Gives up to 10 results."))],
        [tool(description="Lists up to 100 issues per page.", page=field("integer"))],
        [tool(a=True, b={"type": [{}], "anyOf": 3, "$ref": "#/type/x"}, mode={"enum": [{}, 1]})],
    ],
}


@pytest.mark.parametrize(("rule", "tools"), [(rule, tools) for rule, cases in CASES.items() for tools in cases])
def test_each_rule_finds_its_fault_and_no_other(findings, rule, tools):
    assert [finding["rule"] for finding in findings(tools)] == ([rule] if rule else [])


@pytest.mark.parametrize(
    ("faulty", "told"),
    [
        (tool(n=field("integer", "Max 1,000,000.")), "maximum 1000000 (the schema has none)"),
        (tool(n=field("integer", "At most 50.", maximum=100)), "maximum 50 (the schema has 100)"),
        (tool(n=field("number", "Score (0-100)")), "minimum 0 (the schema has none) and maximum 100"),
        (tool(n=field("string", "A name, 3-20 characters.", minLength=3)), "with maxLength 20"),
        (tool(n=field("array", "Limit: 50 items.")), "maxItems 50"),
        (tool(n={"anyOf": [{"type": "integer"}, {"type": "null"}], "description": "At least 1."}), "minimum 1"),
        (tool(description="Pays. The amount is at most 500.", amount=field("number")), "`amount`"),
    ],
)
def test_a_limit_that_the_schema_lacks_or_contradicts_is_one_finding(findings, faulty, told):
    (finding,) = findings([faulty])
    assert finding["rule"] == "unenforced-limit" and told in finding["message"]


@pytest.mark.parametrize(
    ("ignored", "left"),
    [
        (["bad-name"], ["c"]),
        (["bad-name:a*"], ["c", "b."]),
        (["bad-name, missing-annotations"], []),
        (["bad-name:b.", "missing-annotations"], ["a."]),
    ],
)
def test_a_rule_can_be_ignored(findings, ignored, left):
    found = findings([tool("a."), tool("b."), {"name": "c"}], *(f"--ignore={entry}" for entry in ignored))
    assert [finding["tool"] for finding in found] == left


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("wrap", [list, lambda tools: {"tools": tools}, lambda tools: {"result": {"tools": tools}}])
def test_the_report_gives_the_cost_and_the_remedy(lint, wrap, encoding):
    status, out = lint(wrap([{"name": "a\x1b"}]), encoding=encoding)
    assert status == 1 and out.startswith("1 tool, 18 bytes, about 5 tokens.") and out.endswith("2 findings.\n")
    assert "[annotate]" in out and "  a\\x1b: " in out


@pytest.mark.parametrize(
    ("content", "more", "why"),
    [
        (None, [], "cannot be read"),
        (b"\xff{", [], "not valid JSON"),
        (b'{"error": {}}', [], "no tools/list result"),
        (b"[{}]", [], "no tools/list result"),
        (b"[]", ["--ignore", "bad-nam"], "no rule bad-nam"),
    ],
)
def test_bad_input_is_explained(tmp_path, content, more, why):
    if content:
        (tmp_path / "tools.json").write_bytes(content)
    with pytest.raises(SettingsError, match=why):
        main([str(tmp_path / "tools.json"), *more])


@pytest.mark.parametrize(("settings", "faulty"), [("", ["write"]), ('[annotate]\ndestructive = ["write"]', [])])
async def test_the_live_catalogue_is_judged_as_the_plugins_leave_it(upstream, tmp_path, settings, faulty):
    config = tmp_path / "bridge.toml"
    config.write_text(settings)
    command = [sys.executable, "-m", "mcp_footbridge", "lint", upstream.url, "--json", "--config", str(config)]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True)
    report = json.loads(done.stdout)
    assert report["tools"] == 2 and report["bytes"] > report["tokens"] > 0
    assert [finding["tool"] for finding in report["findings"]] == faulty and done.returncode == len(faulty)
