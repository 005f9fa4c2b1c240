"""Tests `tools` and `call` as real processes. The tests of the other commands import the helpers from here."""

import asyncio
import json
import os
import signal
import sys
import tomllib
from types import SimpleNamespace

import pytest

from mcp_footbridge import SettingsError, legal_name
from mcp_footbridge.commands import arguments_from
from support import eventually, free_port, node_server, posix_only, text

PIPE = asyncio.subprocess.PIPE


async def start(*arguments, env=None, **options):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("MCP_BRIDGE_")}
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "mcp_footbridge", *map(str, arguments)),
        env={**clean, "COLUMNS": "500", "PYTHONIOENCODING": "utf-8", **(env or {})},
        **{"stdin": asyncio.subprocess.DEVNULL, "stdout": PIPE, "stderr": PIPE, **options},
    )


async def finish(process):
    streams = await asyncio.wait_for(process.communicate(), 120)
    out, err = (data.decode().replace(os.linesep, "\n") if data else "" for data in streams)
    assert "Traceback" not in err, err
    return SimpleNamespace(status=process.returncode, out=out, err=err, all=out + err)


async def run(*arguments, **options):
    return await finish(await start(*arguments, **options))


def written(folder, settings):
    path = folder / "bridge.toml"
    path.write_text(settings, encoding="utf-8")
    return "--config", path


def failures(done):
    return {one["subject"]: one for one in json.loads(done.out)["findings"] if one["status"] == "failed"}


@pytest.mark.parametrize("name", ["tools", "call", "check", "ttl", "host", "schema"])
async def test_the_help_has_an_example(name):
    done = await run(name, "--help")
    assert done.status == 0 and f"example:\n  mcp-footbridge {name} " in done.out and "--json" in done.out


async def test_tools_sets_what_the_model_sees_against_the_upstream(upstream):
    env = {"MCP_BRIDGE_ALLOWED_TOOLS": "echo"}
    plain, as_json = await asyncio.gather(*(run("tools", upstream.url, *more, env=env) for more in ([], ["--json"])))
    data = json.loads(as_json.out)
    assert [row["name"] for row in data["tools"]] == ["echo"]
    assert data["tools"][0]["bytes"] == data["model"]["bytes"] < data["upstream"]["bytes"]
    assert plain.out.splitlines()[1].split() == ["echo", str(data["model"]["tokens"]), "read-only"]
    assert "sees 1 tool," in plain.out and "there are 2 tools" in plain.out


async def test_raw_names_work_as_an_allowlist_whatever_they_hold(upstream, tmp_path):
    for name in ("w*", 'sa"y\\', "é😀", "[x]"):
        upstream.add_tool(name)
    pasted = (await run("tools", "--raw", upstream.url, env={"MCP_BRIDGE_ALLOWED_TOOLS": "echo"})).out
    assert len(tomllib.loads(pasted)["allowlist"]["allow"]) == 6
    kept = "".join(line for line in pasted.splitlines(keepends=True) if '"write"' not in line)
    listed = json.loads((await run("tools", "--json", upstream.url, *written(tmp_path, kept))).out)["tools"]
    assert [row["name"] for row in listed] == list(map(legal_name, ["echo", "w*", 'sa"y\\', "é😀", "[x]"]))


async def test_a_glob_shows_parameters(upstream):
    fields = {
        "level": {"$ref": "#/$defs/Level"},
        "count": {"type": "integer", "maximum": 9, "description": "How many."},
    }
    schema = {"properties": fields, "required": ["count"], "$defs": {"Level": {"enum": ["low", "high"]}}}
    upstream.add_tool("search", inputSchema=schema)
    found, missing = await asyncio.gather(run("tools", upstream.url, "s*"), run("tools", upstream.url, "serch"))
    assert 'level: "low" | "high"\n  count: integer, required, maximum 9\n      How many.' in found.out
    assert "echo" not in found.out
    assert missing.status == 1 and "Did you mean search?" in missing.err


async def test_odd_tools_neither_steer_nor_overflow_a_narrow_ascii_terminal(upstream):
    upstream.add_tool("é", description="\x1b[2J" + "long " * 50, annotations=7, inputSchema={"properties": {"a": 1}})
    upstream.script("write", lambda exchange: exchange.fail(-32000, "no\x1b[2J"))
    env = {"COLUMNS": "60", "PYTHONIOENCODING": "ascii"}
    commands = (["tools"], ["tools", "*"], ["call", "write"])
    listed, *others = await asyncio.gather(*(run(*one, upstream.url, env=env) for one in commands))
    assert max(len(line.replace("\\xe9", "é")) for line in listed.out.splitlines()) <= 60
    assert all("\\x1b[2J" in done.all and "\x1b" not in done.all for done in (listed, *others))


@pytest.mark.parametrize("command", [["tools"], ["call", "echo"], ["check"], ["ttl"], ["lint"]])
async def test_an_upstream_that_is_down_is_not_waited_for(upstream, command):
    upstream.script("POST", lambda exchange: exchange.respond(503))
    done = await run(*command, upstream.url)
    assert done.status == 1 and "HTTP 503" in done.all and "server is running" in done.all
    assert len(upstream.exchanges) == 1


async def test_a_slow_handshake_and_an_outage_in_mid_call_are_told_of(upstream):
    told = asyncio.Event()

    async def slow(exchange):
        await told.wait()
        await upstream.serve(exchange)

    upstream.script("POST", slow, times=1)
    upstream.script("echo", lambda exchange: exchange.respond(503), times=2)
    process = await start("call", "echo", "text=there", upstream.url)
    assert b"Waiting for the upstream to answer" in await process.stderr.readline()
    told.set()
    done = await finish(process)
    assert (done.status, done.out) == (0, "there\n") and "Waiting for the upstream to come back" in done.err


async def test_one_of_several_upstreams_is_down(upstream, tmp_path):
    gone = f'[upstreams.up]\nurl = "{upstream.url}"\n[upstreams.gone]\nurl = "http://127.0.0.1:{free_port()}/"'
    config = written(tmp_path, gone)
    listed, checked, called = await asyncio.gather(
        run("tools", *config), run("check", "--json", *config), run("call", "up__echo", "text=hi", *config)
    )
    assert listed.status == 1 and "up__echo" in listed.out and "lacks the tools of gone" in listed.err
    assert checked.status == 1 and failures(checked)["connection"]["part"] == "Upstream gone"
    assert (called.status, called.out) == (0, "hi\n")


async def test_a_reader_that_has_gone_is_no_error_to_print(upstream):
    reader, writer = os.pipe()
    os.close(reader)
    done = await asyncio.gather(*(run(*one, stdout=writer) for one in (["schema"], ["check", upstream.url])))
    os.close(writer)
    assert [(one.status, one.err) for one in done] == [(141, "")] * 2


@pytest.mark.parametrize(
    ("field", "typed", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "integer"}, "7", 7),
        ({"type": "boolean"}, "True", True),
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
        ({"type": "array", "items": {"type": "number"}}, "1, 2.5", [1, 2.5]),
        ({"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]}, "1,2", ["1", "2"]),
        ({"$ref": "#/$defs/Digit"}, "1", "1"),
        ({"$ref": "#/properties/x", "anyOf": 3}, "a=b", "a=b"),
    ],
)
def test_a_value_is_typed_by_its_schema(field, typed, value):
    schema = {"properties": {"x": field}, "$defs": {"Digit": {"enum": ["1", "2"]}}}
    assert arguments_from([f"x={typed}"], schema) == {"x": value}


@pytest.mark.parametrize(("pair", "why"), [("count", "key=value"), ("cuont=1", "mean count"), ("count=NaN", "number")])
def test_a_bad_argument_is_explained(pair, why):
    with pytest.raises(SettingsError, match=why):
        arguments_from([pair], {"properties": {"count": {"type": "number"}}})


@pytest.mark.parametrize(
    ("words", "why"), [(["ecko"], "Did you mean echo?"), (["write"], "hide write"), (["find"], "needs query=...")]
)
async def test_a_call_that_cannot_be_meant_is_not_sent(upstream, words, why):
    upstream.add_tool("find", inputSchema={"type": "object", "required": ["query"]})
    done = await run("call", *words, upstream.url, env={"MCP_BRIDGE_DENIED_TOOLS": "write"})
    assert done.status == 2 and why in done.err and not upstream.calls


async def test_a_call_fails_in_either_of_the_protocols_ways(upstream):
    upstream.add_tool("fail", text("It broke.", isError=True))
    upstream.script("write", lambda exchange: exchange.fail(-32000, "No."))
    commands = (["fail"], ["fail", "--json"], ["write", "--json"])
    plain, result, error = await asyncio.gather(*(run("call", *one, upstream.url) for one in commands))
    assert plain.status == result.status == error.status == 1
    assert (plain.out, plain.err.strip()) == ("", "It broke.") and json.loads(result.out)["isError"]
    assert json.loads(error.out) == {"error": {"code": -32000, "message": "No."}}


@posix_only
@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"n\n", 1), (None, 130)])
async def test_a_question_goes_to_the_terminal(upstream, answer, status):
    ours, theirs = os.openpty()
    process = await start("call", "write", upstream.url, env={"MCP_BRIDGE_GUARD_CONFIRM": "write"}, stdin=theirs)
    await process.stderr.readuntil(b"[y/N]")
    os.write(ours, answer) if answer else process.send_signal(signal.SIGINT)
    assert (await finish(process)).status == status and len(upstream.calls) == (status == 0)
    os.close(ours), os.close(theirs)
    await eventually(lambda: not upstream.sessions)


async def test_server_everything():
    server = ["--", *node_server("server-everything")]
    commands = (
        ["tools", "get-sum"],
        ["call", "get-sum", "a=2", "b=0.5"],
        ["call", "trigger-long-running-operation", "duration=0.4", "steps=2"],
        ["call", "get-tiny-image"],
        ["check"],
    )
    done = listed, added, slow, image, checked = await asyncio.gather(*(run(*one, *server) for one in commands))
    assert [one.status for one in done] == [0] * 5
    assert "a: number, required" in listed.out and "is 2.5" in added.out and "1 of 2" in slow.err
    assert "[image, image/png, " in image.out and "everything" in checked.out


async def test_server_filesystem(tmp_path):
    server = ["--", *node_server("server-filesystem"), tmp_path]
    assert (await run("call", "write_file", f"path={tmp_path / 'a.txt'}", "content=42", *server)).status == 0
    commands = (
        ["call", "read_multiple_files", f"paths={tmp_path / 'a.txt'}"],
        ["call", "read_text_file", f"path={tmp_path / 'b.txt'}"],
        ["tools", "--raw"],
        ["check"],
        ["ttl"],
    )
    done = read, _, raw, _, ttl = await asyncio.gather(*(run(*one, *server) for one in commands))
    assert [one.status for one in done] == [0, 1, 0, 0, 0]
    assert "42" in read.out and "move_file" in tomllib.loads(raw.out)["allowlist"]["allow"]
    assert "nothing to measure" in ttl.out
