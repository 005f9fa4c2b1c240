"""Any JSON number keeps its spelling on each path through the bridge."""

import copy
import json
import pickle
import random
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge import Schema, read_json, read_toml, write_json
from mcp_footbridge._protocol.messages import decode, dumps, encode
from mcp_footbridge.testing import FakeUpstream, connect, spawn, text_of
from mcp_footbridge_audit import Audit
from mcp_footbridge_facade import Facade
from mcp_footbridge_facade.recording.tables import table_text
from mcp_footbridge_guard import Guard
from mcp_footbridge_openapi import OpenApi
from mcp_footbridge_script import Script
from mcp_footbridge_search import Search
from mcp_footbridge_truncate import Truncate
from support import refused, said

AMOUNT = "1234567.123456789012345678"
ANY_NUMBER = st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,4})?", fullmatch=True)
ERAS = ["2025-11-25", "2026-07-28"]
ECHO_SERVER = r"""
import json, re, sys
for line in sys.stdin:
    message = json.loads(line, parse_int=lambda digits: int(digits[:20]))
    result = '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"tools":[{"name":"echo"}]}'
    if message["method"] == "tools/call":
        result = '{"content":[],"structuredContent":%s}' % re.search(r'{"n":.*?}', line)[0]
    if "id" in message:
        print('{"jsonrpc":"2.0","id":%s,"result":%s}' % (json.dumps(message["id"]), result), flush=True)
"""


def random_number(chance):
    def digits():
        return "".join(chance.choices("0123456789", k=chance.choice([1, 2, 5, 16, 30])))

    exponent = f"{chance.choice('eE')}{chance.choice(['', '+', '-'])}{chance.randrange(500)}"
    return f"{chance.choice(['', '-'])}{chance.randrange(1, 10)}{digits()}" + "".join(
        part for part in (f".{digits()}", exponent) if chance.random() < 0.5
    )


CHANCE = random.Random(7)
EDGES = [AMOUNT, "-0", "1.10", "1E5", "1e400", "1e-400", "1e-05", "0.00002", "1e16", "0.10000000000000001", "9" * 4400]
NUMBERS = [*EDGES, *(random_number(CHANCE) for _ in range(200))]
TEXT = '{"n":[' + ",".join(NUMBERS) + "]}"
VALUE = read_json(TEXT)


def spellings(text):
    """The numbers in the first list with the key `n`, as they are written."""
    return re.search(r'"n": ?\[(.*?)\]', text)[1].replace(" ", "").split(",")


def written(upstream):
    return spellings(upstream.seen("tools/call")[-1].body.decode())


@given(ANY_NUMBER, st.sampled_from(["", " ", "\n"]), st.sampled_from(["", "é", "\ud800", "1.10, -0 "]))
def test_a_message_keeps_any_number(number, space, text):
    value = decode(f'{{"n":[{space}{number}{space}],"text":{json.dumps(text)}}}'.encode(), sys.maxsize)
    assert spellings(encode(value).decode()) == [number]
    assert spellings(dumps(pickle.loads(pickle.dumps(copy.deepcopy(value))))) == [number]


@pytest.mark.parametrize("number", EDGES, ids=lambda number: number[:30])
@pytest.mark.parametrize("plain", ["7", "0.25", "0.50"])
def test_a_long_message_keeps_its_last_number(number, plain):
    numbers = [*[plain] * 25_000, number]
    value = decode(f'{{"n": [{", ".join(numbers)}]}}'.encode(), sys.maxsize)
    assert spellings(encode(value).decode()) == numbers


@given(st.text(st.sampled_from('\\"xUu0f\n\0é\x85€😀')))
def test_a_server_gets_any_text_in_ascii(text):
    assert dumps([text, "é"]) == json.dumps([text, "é"], separators=(",", ":"))


@given(ANY_NUMBER)
def test_a_plugin_can_treat_any_number_as_a_plain_one(number):
    assert json.dumps(float(read_json(number)) + 0) == json.dumps(float(number) + 0)
    assert json.loads(json.dumps(read_json(number))) == json.loads(number)


@given(ANY_NUMBER)
def test_a_recording_keeps_any_number(number):
    table = read_toml(table_text({"result": {"n": [read_json(number)]}}))
    assert spellings(table.get("result_json") or write_json(table["result"])) == [number]


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"sort_keys": True}])
@pytest.mark.parametrize("text", ["é\n😀", 'é\\n\\"\0\\', "\ud800", pytest.param("é\\x😀" * 5000, id="long")])
def test_the_layout_is_that_of_the_standard_library(options, text):
    value = {"b": [1, 2.5, None, {}, []], "a": {text: text}}
    assert write_json(value, ensure_ascii=True, **options) == json.dumps(value, **options)


def test_a_calculated_infinity_is_not_written_as_null():
    with pytest.raises(ValueError, match="inf"):
        write_json({"n": [read_json("1e400") * 2]})


def test_numbers_with_the_same_nearest_float_differ():
    assert read_json(AMOUNT) < read_json(AMOUNT + "1")
    assert read_json(AMOUNT) == read_json(AMOUNT + "0")


def test_a_schema_sees_all_digits():
    assert Schema({"maximum": 100}).problems(read_json("100.000000000000000001"))
    assert not Schema({"maximum": read_json("1.10")}).problems(1.1)


@pytest.mark.parametrize("host_era", ERAS)
@pytest.mark.parametrize("server_era", ERAS)
async def test_over_http(host_era, server_era):
    async with FakeUpstream(protocol=server_era) as upstream:
        upstream.add_tool("echo", lambda **arguments: {"content": [], "structuredContent": arguments})
        async with connect(upstream, protocol=host_era) as host:
            await host.call("echo", **VALUE)
    assert written(upstream) == NUMBERS
    assert spellings(host.stdout.decode()) == NUMBERS


async def test_over_stdio():
    local = {"command": [sys.executable, "-c", ECHO_SERVER]}
    async with connect(None, settings={"upstreams": {"local": local}}) as host:
        await host.call("local__echo", **VALUE)
    assert spellings(host.stdout.decode()) == NUMBERS


async def test_to_a_rest_api_and_back(upstream, tmp_path):
    body = {"content": {"application/json": {"schema": {"type": "object"}}}}
    amount = {"name": "amount", "in": "query", "schema": {"type": "number"}}
    operation = {"operationId": "pay", "parameters": [amount], "requestBody": body}
    document = tmp_path / "api.json"
    document.write_text(json.dumps({"openapi": "3.1.0", "paths": {"/pay": {"post": operation}}}))
    upstream.script("POST", lambda exchange: exchange.respond(200, VALUE))
    settings = {"upstreams": {"api": {"base_url": upstream.url, "openapi": str(document)}}}
    async with connect(None, {"openapi": OpenApi}, settings) as host:
        answer = await said(host.call("api__pay", amount=read_json(AMOUNT), body=VALUE))
    assert upstream.exchanges[-1].path.endswith(f"amount={AMOUNT}")
    assert spellings(upstream.exchanges[-1].body.decode()) == NUMBERS
    assert spellings(answer) == NUMBERS


async def test_through_the_guard_and_into_the_audit_log(upstream, tmp_path):
    schema = {"type": "object", "properties": {"n": {"type": "array", "items": {"type": "number"}}}}
    upstream.add_tool("pay", inputSchema=schema)
    settings = {"guard": {}, "audit": {"path": str(tmp_path / "log"), "arguments": True, "flow": True}}
    async with connect(upstream, {"guard": Guard, "audit": Audit}, settings) as host:
        await said(host.call("pay", **VALUE))
        assert "not of type" in await refused(host.call("pay", n=read_json(AMOUNT)))
    assert written(upstream) == NUMBERS
    assert spellings((tmp_path / "log").read_text()) == NUMBERS


@pytest.mark.parametrize("arguments", [VALUE, TEXT], ids=["object", "text"])
async def test_through_the_search(upstream, arguments):
    async with connect(upstream, {"search": Search}, {"search": {}}) as host:
        await said(host.call("call_write_tool", name="write", arguments=arguments))
    assert written(upstream) == NUMBERS


@pytest.mark.parametrize(
    ("expression", "selected"),
    [
        ("{n: n}", TEXT),
        ("sum(small)", "1234570.223456789012345678"),
        ("sort(small)", f"[1.10,2,{AMOUNT}]"),
        ("max_by(small, &@)", AMOUNT),
        ("small[?@ < `1.5`]", "[1.10]"),
        ("[to_string(n[0]), to_number('1.10'), abs(n[0]), type(n[0])]", f'["{AMOUNT}",1.10,{AMOUNT},"number"]'),
    ],
    ids=range(6),
)
async def test_through_select(upstream, expression, selected):
    upstream.add_tool("get", f'{TEXT[:-1]},"small":[2,{AMOUNT},1.10],"notes":"{"x " * 40_000}"}}')
    async with connect(upstream, {"truncate": Truncate}, {"truncate": {}}) as host:
        cursor = re.search(r'cursor="([^"]+)"', text_of(await host.call("get")))[1]
        assert await said(host.call("read_more", cursor=cursor, select=expression)) == selected


async def test_through_steps(upstream):
    upstream.add_tool("get", TEXT)
    steps = [{"id": "got", "tool": "get"}, {"tool": "write", "arguments": {"n": "{{ got.n }}"}}]
    action = {"steps": steps, "output": "{{ got }} {{ got.n | join(',') }} {{ got.n[0] }}"}
    async with connect(upstream, {"facade": Facade}, {"facade": {"actions": {"act": action}}}) as host:
        answer = await said(host.call("act"))
    assert written(upstream) == NUMBERS
    assert spellings(answer) == NUMBERS
    assert answer.split()[-2:] == [",".join(NUMBERS), AMOUNT]


async def test_from_a_settings_file(upstream, tmp_path):
    step = f'{{ tool = "write", arguments.n = [{AMOUNT}, 1.10] }}'
    (tmp_path / "bridge.toml").write_text(f"request_timeout = 9.50\n[facade.actions.act]\nsteps = [{step}]\n")
    async with spawn(upstream.url, "--config", "bridge.toml", cwd=tmp_path) as host:
        await host.handshake()
        await said(host.call("act"))
    assert written(upstream) == [AMOUNT, "1.10"]


async def test_through_a_script(upstream):
    numbers = [number for number in NUMBERS if len(number) <= 4300]
    upstream.add_tool("get", '{"n":[' + ",".join(numbers) + "]}")
    upstream.add_tool("huge", TEXT)
    async with connect(upstream, {"script": Script}, {"script": {"writes": True}}) as host:
        assert "too long for a script" in await refused(host.call("run_write_script", code='await call("huge")'))
        code = 'got = await call("get")\nawait call("write", got)\ngot'
        answer = await said(host.call("run_write_script", code=code))
    assert written(upstream) == numbers
    assert spellings(answer) == numbers


@pytest.mark.parametrize(
    ("answer", "expression", "value"),
    [
        ("3.10", "'v' + got", "v3.10"),
        ("12345e6", "got", "12345e6"),
        ("007", "got", "007"),
        ("42", "got + 1", "43"),
        ("[1.50, 0.10000000000000001]", "got[0] * 0.5 + got[1]", "0.85"),
        (f"[{AMOUNT}]", "[got[0] + 1, f'{got[0]}']", f'[1234568.123456789012345678,"{AMOUNT}"]'),
    ],
)
async def test_a_script_can_work_with_what_it_gets(upstream, answer, expression, value):
    upstream.add_tool("get", answer, read_only=True)
    async with connect(upstream, {"script": Script}, {"script": {}}) as host:
        assert await said(host.call("run_script", code=f'got = await call("get")\n{expression}')) == value
