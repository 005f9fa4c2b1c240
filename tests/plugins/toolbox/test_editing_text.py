"""Tests that an edit of a TOML text changes the one value, in whatever way the user has laid the file out."""

import copy
import random
import tomllib

import pytest

from mcp_footbridge_toolbox.editing.toml_text import TomlText

LAYOUTS = [
    """\
# head
version = 1

# about a
[upstreams.a]
url = "http://a"  # beside
secrets_env.headers.X = "1"

# about b
[upstreams."b"]
command = [
  "x", # in a list
  '''
[not.a.header]
''',
]

[profiles.p]
upstreams = ["a", "b"]
allowlist = { deny = ["a__x"] }

[upstreams.a.cache]
lazy = true
# tail""",
    'upstreams.a.url = "http://a"\n# between\nprofiles = { p = { upstreams = ["a"] } }\n',
    '[upstreams]\n# about a\na = { url = "http://a" }\n[[guard.rules]]\n"k=" = 1\n[profiles.p.allowlist]\n',
    "",
]
PATHS = [
    ("upstreams", "a"),
    ("upstreams", "b"),
    ("upstreams", "c.d"),
    ("profiles", "p"),
    ("profiles", "q"),
    ("allowlist",),
]
INNER = [("enabled",), ("upstreams",), ("allowlist", "deny"), ("secrets_env", "headers", "X")]
VALUES = [False, 'q"\\\n\x1bé', ["a"], ["a", "c"], [], ["long" * 20, "er" * 30]]


def pruned(table):
    inner = {key: pruned(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in inner.items() if value != {}}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_random_edits_do_what_they_do_to_a_dict_and_keep_the_rest(layout, bom, newline):
    original = bom + layout.replace("\n", newline)
    for seed in range(40):
        chance, text, expected = random.Random(seed), TomlText(original), tomllib.loads(layout)
        assert str(text) == original
        for _ in range(6):
            keys, value = chance.choice(PATHS), {"url": "u", "secrets_env": {"headers": {"X": "y"}}}
            if chance.random() < 0.7:
                keys, value = keys + chance.choice(INNER), chance.choice(VALUES)
            table = expected
            for key in keys[:-1]:
                table = table.setdefault(key, {})
            if chance.random() < 0.3:
                table.pop(keys[-1], None)
                text.delete(keys)
            else:
                table[keys[-1]] = copy.deepcopy(value)
                text.set(keys, value)
            assert pruned(tomllib.loads(str(text).removeprefix(bom))) == pruned(expected), (seed, keys)
        lines = str(text).removeprefix(bom).splitlines()
        assert {line for line in layout.splitlines() if line.startswith("#")} <= set(lines)
        assert str(text).startswith(bom)
        assert not layout or "\n" not in str(text).replace(newline, "")


def test_adding_and_removing_gives_the_same_text():
    text = TomlText(LAYOUTS[0])
    text.set(("upstreams", "c"), {"url": "http://c", "cache": {"lazy": True}})
    text.set(("upstreams", "b", "command"), [*text.get("upstreams", "b", "command"), "y"])
    assert '[upstreams.c]\nurl = "http://c"\ncache.lazy = true' in str(text)
    text.delete(("upstreams", "c"))
    text.set(("upstreams", "b", "command"), text.get("upstreams", "b", "command")[:-1])
    assert str(text) == LAYOUTS[0]


def test_a_changed_value_keeps_its_comment():
    text = TomlText(LAYOUTS[0])
    text.set(("upstreams", "a", "url"), "http://other")
    assert str(text) == LAYOUTS[0].replace("http://a", "http://other")
