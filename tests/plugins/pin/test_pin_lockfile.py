"""The lock file keeps every definition whole, and only a difference that means something is a change."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcp_footbridge_pin import lockfile
from mcp_footbridge_pin.definitions import fingerprint, normal_definition
from mcp_footbridge_pin.lockfile import Entry
from support import posix_only

ENTRIES = {"": Entry(["Один.\nTwo."], {"echo": [{"description": "Echoes."}]})}
TEXTS = st.text() | st.sampled_from(["$text", "$$text", "a\r\nb\n", "One. Two! " * 20, "\u2028\x85\ud800"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)
)


@given(TEXTS, VALUES)
@example("$text", {"$text": ["a", "b"]})
def test_whatever_is_written_is_read_back_and_can_be_seen(name, value):
    entries = {"crm": Entry([name], {name: [{"_meta": value}]})}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tools.lock")
        lockfile.write(path, entries)
        assert lockfile.read(path) == entries
        assert path.read_bytes().decode().replace("\n", "").isprintable()


def test_each_line_and_each_long_lines_sentence_has_a_line_and_blanks_are_escaped():
    first, second = "First " * 12 + "one. ", "Second " * 12 + "one."
    lines = [line.strip() for line in lockfile.as_lines(f"Größe\u200b\ufe0f\u3164\n{first}{second}")]
    assert lines[2:-2] == [r'"Größe\u200b\ufe0f\u3164\n",', f'"{first}",', f'"{second}"']


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_the_same(tmp_path, encoding):
    path = tmp_path / "tools.lock"
    lockfile.write(path, ENTRIES)
    path.write_bytes(path.read_bytes().decode().replace("\n", "\r\n").encode(encoding))
    assert lockfile.read(path) == ENTRIES


@pytest.mark.parametrize(
    "content",
    [
        b"\xff\x00\x80",
        b"[" * 100_000,
        b'{"version": true, "upstreams": {}}',
        b'{"version": 1}',
        b'{"version": 1, "upstreams": {}, "upstreams": {}}',
        b'{"version": 1, "upstreams": {"a": null}}',
        b'{"version": 1, "upstreams": {"a": {"instructions": [{"$text": [1]}], "tools": {}}}}',
        b'{"version": 1, "upstreams": {"a": {"instructions": [], "tools": {"echo": {}}}}}',
    ],
    ids=range(8),
)
def test_damage_is_named(tmp_path, content):
    (tmp_path / "tools.lock").write_bytes(content)
    with pytest.raises(lockfile.DamagedLockError, match=r"tools\.lock is damaged: "):
        lockfile.read(tmp_path / "tools.lock")


@pytest.mark.parametrize(("content", "cause"), [(b"\r\n", "is empty"), (b'{"version": "1"}', "whole number")])
def test_a_slip_of_the_hand_is_named(tmp_path, content, cause):
    (tmp_path / "tools.lock").write_bytes(content)
    with pytest.raises(lockfile.DamagedLockError, match=cause):
        lockfile.read(tmp_path / "tools.lock")


@posix_only
def test_writing_keeps_the_files_mode_and_a_link_to_it(tmp_path):
    target, link = tmp_path / "target", tmp_path / "tools.lock"
    target.touch(0o600)
    link.symlink_to(target)
    lockfile.write(link, ENTRIES)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600 and lockfile.read(target) == ENTRIES


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "tools.lock"
    lockfile.write(path, ENTRIES)
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(lockfile.LockError, match="No space"):
        lockfile.write(path, {})
    assert lockfile.read(path) == ENTRIES and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ('{"required": ["a", "b"], "type": "object"}', '{"type": "object", "required": ["b", "a"]}', True),
        ('{"properties": {"default": {"enum": [1, 2]}}}', '{"properties": {"default": {"enum": [2, 1]}}}', True),
        ('{"maximum": 1, "required": []}', '{"maximum": 1.0}', True),
        (r'{"description": "a\r\nb"}', r'{"description": "a\nb"}', True),
        ('{"default": 1}', '{"default": true}', False),
        ('{"default": null}', "{}", False),
        ('{"default": {"type": [1, 2]}}', '{"default": {"type": [2, 1]}}', False),
        ('{"prefixItems": [true, false]}', '{"prefixItems": [false, true]}', False),
        ('{"description": "a"}', r'{"description": "a\u200b"}', False),
    ],
)
def test_which_schemas_are_the_same(first, second, is_same):
    forms = {fingerprint(normal_definition({"inputSchema": json.loads(schema)})) for schema in (first, second)}
    assert (len(forms) == 1) == is_same


def test_an_empty_member_is_none_but_a_false_hint_counts():
    assert normal_definition({"title": None, "_meta": {}, "annotations": {"title": None}}) == {}
    assert normal_definition({"annotations": {"destructiveHint": False}}) == {"annotations": {"destructiveHint": False}}
