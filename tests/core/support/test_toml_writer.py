"""What is written as TOML reads back the same, and is laid out for a person."""

import tomllib

from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge import read_json, write_toml

TEXTS = st.text(max_size=70) | st.text("'\"\\\n\r\t\x1b\x7f .#=aé\u2028\U000e0001", max_size=6)
VALUES = st.recursive(
    TEXTS | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=12,
)


@given(st.dictionaries(TEXTS, VALUES, max_size=3), TEXTS, st.booleans(), st.integers(0, 3))
def test_any_table_reads_back_the_same(values, name, in_array, dotted):
    text = write_toml(values, "outer", name, in_array=in_array, dotted=dotted)
    assert tomllib.loads(text) == {"outer": {name: [values] if in_array else values}}


def test_the_layout():
    values = {"a": {"b": {"c": read_json("1.10"), "d": [1, 2]}}, "path": "C:\\x", "text": "one\ntwo"}
    expected = "[[x.y]]\na.b = {c = 1.10, d = [1, 2]}\npath = 'C:\\x'\ntext = '''\none\ntwo'''\n"
    assert write_toml(values, "x", "y", in_array=True, dotted=1) == expected
