"""The file of tests: what is written reads back the same, and what is damaged is named and left alone."""

import json
import random
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_footbridge import SettingsError
from mcp_footbridge_facade.recording.file import add_test, check_can_add, read_suite
from support import posix_only

PIECES = ["'", "'''", '"', '"""', "\\", "\n", "\r\n", "\r", "\t", "\0", "\x1b", "\x7f", "\ud800", "\ufeff", "\u2028"]
PIECES += ["é", "😀", "a", " ", "#", ".", "x" * 100]
SCALARS = [None, True, False, 0, -1, 2**63 - 1, 2**63, -(2**70), 1.0, -0.0, 1e300, 5e-324]


def any_text(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(5)))


def any_json(chance, depth=3):
    kind = chance.randrange(4 if depth else 2)
    if kind < 2:
        return any_text(chance) if kind else chance.choice(SCALARS)
    items = [any_json(chance, depth - 1) for _ in range(chance.randrange(4))]
    return items if kind == 2 else {any_text(chance): item for item in items}


@pytest.mark.parametrize("start", ["", "\ufeff# mine\r\nversion = 1"])
def test_any_json_reads_back_the_same(tmp_path, start):
    chance, path = random.Random(14), tmp_path / "tests.toml"
    path.write_bytes(start.encode())
    calls = [{"tool": "t", "result": any_json(chance)} for _ in range(1500)]
    calls += [{"tool": "t", "error": any_text(chance), "arguments": {"a": any_json(chance)}} for _ in range(300)]
    add_test(path, {"action": "a", "calls": calls}, {"odd.name": {"description": "\ud800"}})
    read = [{key: getattr(each, key) for key in call} for each, call in zip(read_suite(path).tests[0].calls, calls)]  # noqa: B905
    assert json.dumps(read) == json.dumps(calls)
    assert path.read_bytes().startswith(start.encode())
    assert not start or b"\n" not in path.read_bytes().replace(b"\r\n", b"")


def test_a_definition_is_written_once_and_a_changed_one_stays_with_its_test(tmp_path):
    path = tmp_path / "tests.toml"
    for description in ("old", "old", "new"):
        add_test(path, {"action": "a"}, {"t": {"description": description}})
    written = tomllib.loads(path.read_text())
    assert written["tools"] == {"t": {"description": "old"}}
    assert [test.get("tools") for test in written["tests"]] == [None, None, {"t": {"description": "new"}}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version = 1\n[[tests]\n", "not valid TOML"),
        (b'upstream_url = "x"', "no file of tests"),
        (b"version = 2", "has version 2"),
        ("version = 1".encode("utf-16"), "not UTF-8"),
        (b'version = 1\n[[tests]]\naction = "a"\nanwser = "x"', "at tests.1: there is no key anwser. Did you mean"),
        (b'version = 1\n[[tests]]\naction = "a"\ncalls = [{ result = 1 }]', "tests.1.calls.1: it needs either tool"),
        (b'version = 1\n[[tests]]\naction = "a"\ncalls = [{ tool = "t", result = 1, error = "" }]', "both result and"),
        (b'version = 1\n[[tests]]\naction = "a"\ncalls = [{ tool = "t", code = -32603 }]', "code needs a failure"),
        (b'version = 1\n[[tests]]\naction = "a"\ncalls = [{ tool = "t", raw = {}, status = 500 }]', "not go with raw"),
        (b'version = 1\n[[tests]]\naction = "a"\ninput_json = "{"', "input_json must be a string that holds JSON"),
        (b'version = 1\n[[tests]]\naction = "a"\nanswer = nan', "tests.1.answer"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(tmp_path, content, words):
    path = tmp_path / "tests.toml"
    path.write_bytes(content)
    for attempt in (read_suite, check_can_add, lambda path: add_test(path, {"action": "a"}, {})):
        with pytest.raises(SettingsError, match=words):
            attempt(path)
    assert path.read_bytes() == content and not list(tmp_path.glob(".*.lock"))


@pytest.mark.parametrize("content", ["", "# nothing\n", "version = 1\n"])
def test_a_file_without_tests_is_no_success(tmp_path, content):
    (tmp_path / "tests.toml").write_text(content)
    with pytest.raises(SettingsError, match="has no tests"):
        read_suite(tmp_path / "tests.toml")


def test_what_cannot_be_added_to_is_refused_beforehand(tmp_path):
    (tmp_path / "inline.toml").write_text('version = 1\ntests = [{ action = "a" }]')
    for name, words in (("inline.toml", "written inline"), ("no/folder.toml", "cannot be written"), ("", "be read")):
        with pytest.raises(SettingsError, match=words):
            check_can_add(tmp_path / name)


def test_recordings_at_the_same_time_lose_no_test(tmp_path):
    path, names = tmp_path / "tests.toml", [f"a{number}" for number in range(8)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: add_test(path, {"action": name}, {"t": {"description": "same"}}), names))
    assert sorted(test.action for test in read_suite(path).tests) == names
    assert list(tmp_path.iterdir()) == [path]


def test_the_lock_of_a_killed_recording_is_named_before_the_action_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_footbridge_facade.recording.file.LOCK_SECONDS", 0)
    lock = tmp_path / ".tests.toml.lock"
    lock.touch()
    with pytest.raises(SettingsError, match=r"\.tests\.toml\.lock locks it"):
        check_can_add(tmp_path / "tests.toml")
    assert list(tmp_path.iterdir()) == [lock]


@posix_only
def test_a_link_and_the_permissions_are_kept(tmp_path):
    (tmp_path / "real.toml").touch(0o640)
    (tmp_path / "link.toml").symlink_to("real.toml")
    add_test(tmp_path / "link.toml", {"action": "a"}, {})
    assert read_suite(tmp_path / "real.toml").tests and (tmp_path / "real.toml").stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.toml", "real.toml"]


def test_an_inline_table_has_a_space_after_each_comma(tmp_path):
    path = tmp_path / "tests.toml"
    add_test(path, {"action": "a", "calls": [{"tool": "t", "arguments": {"a": "x,y", "b": [{"c": 1, "d": 2}]}}]}, {})
    assert 'arguments = {a = "x,y", b = [{c = 1, d = 2}]}' in path.read_text()
