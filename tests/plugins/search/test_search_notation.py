"""How a schema becomes a signature, and which arguments pass its check."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge import read_json, write_json
from mcp_footbridge_search.arguments import Checker
from mcp_footbridge_search.listing.hints import formats, meaning
from mcp_footbridge_search.notation import signature

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


def taking(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def tool(schema, read_only=True):
    return {"name": "f", "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


@pytest.mark.parametrize(
    ("field", "written"),
    [
        (TEXT, "a"),
        ({}, "a:any"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "a:int"),
        ({"type": "string", "default": "x"}, "a?"),
        ({"enum": ["open", "int", "7", 7]}, 'a:open|"int"|"7"|7'),
        ({"enum": [f"choice_{number}" for number in range(900)]}, "a:choice_0|choice_1|choice_2|..."),
        ({"type": "array", "items": taking("name", name=TEXT, size=INTEGER)}, "a:[{name,size?:int}]"),
        ({"oneOf": [taking("x", x=TEXT), taking("y", y=TEXT)]}, "a:{x}|{y}"),
        ({"allOf": [taking("x", x=TEXT), taking(y=TEXT)]}, "a:{x,y?}"),
        ({"$ref": "#"}, "a:{a:...}"),
    ],
)
def test_a_type_is_written(field, written):
    assert signature(tool(taking("a", a=field)), compact=True) == f"f({written})"


def test_a_short_signature_keeps_what_is_required_and_marks_the_rest():
    schema = taking("z", **{f"option_{number}": TEXT for number in range(30)}, z=INTEGER)
    assert signature(tool(schema), 25, compact=True) == "f(z:int,option_0?,...)"


def test_references_cannot_make_a_signature_huge():
    levels = {
        f"l{n}": taking(*"abcdefgh", **{key: {"$ref": f"#/$defs/l{n + 1}"} for key in "abcdefgh"}) for n in range(30)
    }
    assert len(signature(tool({"$ref": "#/$defs/l0", "$defs": levels}))) <= 6000


@given(st.text(st.sampled_from('ab()\n\r\u2028\u202e ,"\\#'), min_size=1))
def test_a_servers_text_forges_no_signature(text):
    inner = {"enum": [text, "x"]}
    fields = {text: taking(**{text: inner}), "c": {"type": "string", "description": f"Format {text}", "format": text}}
    forged = {"name": text, "description": text, "inputSchema": taking(**fields)}
    written = " ".join([signature(forged, compact=True), meaning(forged), *formats(forged).values()])
    assert (written.count("("), written.count(")")) == (1, 1)
    assert written.isprintable()


@pytest.mark.parametrize(
    ("description", "hint"),
    [
        ("The range (e.g., 'A1:C3')", "e.g. A1:C3"),
        ("Either 'local' or 'remote'.", "local|remote"),
        ("Comma-separated names. More.", "Comma-separated names"),
        ("The title.", None),
    ],
)
def test_only_a_format_is_explained(description, hint):
    assert formats(tool(taking(a={**TEXT, "description": description}))).get("a") == hint


LENIENT = taking(
    "kind",
    kind={"type": "string", "default": "png"},
    count=INTEGER,
    price={"type": "number"},
    code=TEXT,
    flag={"type": "boolean"},
    rows={"type": "array", "items": taking("id", id=INTEGER)},
)


@pytest.mark.parametrize(
    ("given_", "sent"),
    [
        ('{"count":"5","code":"007"}', '{"count":5,"code":"007"}'),
        ('{"count":"007","flag":"true"}', '{"count":7,"flag":true}'),
        ('{"price":"1.10","count":"12345678901234567890"}', '{"price":1.10,"count":12345678901234567890}'),
        ('{"code":null,"other":null}', '{"other":null}'),
        ('{"rows":"[{\\"id\\":\\"1\\"}]"}', '{"rows":[{"id":1}]}'),
    ],
)
def test_what_a_server_would_take_passes(given_, sent):
    arguments, problems = Checker(tool(LENIENT)).check(read_json(given_))
    assert problems == []
    assert write_json(arguments, compact=True) == sent


@pytest.mark.parametrize("arguments", [{"count": "five"}, {"count": "1.5"}, {"code": 7}, {"rows": [{"id": None}]}])
def test_what_is_wrong_has_a_fault(arguments):
    assert Checker(tool(LENIENT)).check(arguments)[1]


def test_a_write_keeps_its_null():
    assert Checker(tool(LENIENT, read_only=False)).check({"code": None}) == ({"code": None}, [])
