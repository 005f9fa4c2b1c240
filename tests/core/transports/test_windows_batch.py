"""An argument arrives unchanged at a program behind a batch file, or the start is refused with the reason."""

import json
import sys

import pytest

from mcp_footbridge._transports.windows_batch import through_cmd
from mcp_footbridge.testing import spawn
from support import refused, windows_only, wine_version

ARGUMENTS = {
    "operators": ["pkg@^1.2", "db?a=1&b=2", "a|b", "<in>out", "(x)", "a,b;c=d", "two words", "tab\there", "café 日本"],
    "quotes": ['"', 'say "hi" & go', '{"a": "b&c"}', '\\"', "C:\\My Docs\\", "C:\\dir\\", "", "\\\\host\\share"],
    "exclamation marks": ["!", "!PATH!", "a^!b"],
    "percent signs": ["100%", "%PATH%", "a%20b%20c", "%1", "%%", "%*"],
}


@windows_only
@pytest.mark.parametrize("kind", ARGUMENTS)
async def test_arguments_arrive_unchanged(tmp_path, kind):
    if kind == "percent signs" and wine_version() in range(10):
        pytest.skip("before Wine 10, its cmd.exe looks for variables in a variable's value")
    folder = tmp_path / "R&D (x86)"
    folder.mkdir()
    (tmp_path / "server.py").write_text("import json, sys; json.dump(sys.argv[1:], open('seen', 'w')); sys.exit('Bye')")
    (folder / "server.cmd").write_text(f'@"{sys.executable}" server.py %*\n')
    async with spawn("--", str(folder / "server.cmd"), *ARGUMENTS[kind], cwd=tmp_path) as host:
        assert "Bye" in await refused(host.handshake())
    assert json.loads((tmp_path / "seen").read_text()) == ARGUMENTS[kind]


@pytest.mark.parametrize(
    ("script", "argument", "reason"),
    [
        ("@node x.js %*", "secret\nline", "argument 2 at the line break"),
        ("@node x.js %*", "secret" * 1400, "longer than"),
        ("@echo off\nSETLOCAL EnableDelayedExpansion\nnode x.js %*", "secret!", "the ! in its argument 2"),
        ("@call other.cmd %*", "secret@^1", r"the \^ in its argument 2"),
    ],
    ids=["line break", "length", "delayed expansion", "call"],
)
def test_what_would_be_changed_is_refused(tmp_path, script, argument, reason):
    path = tmp_path / "server.cmd"
    path.write_text(script)
    through_cmd(str(path), ["-y", "a&b"])
    with pytest.raises(ValueError, match=reason) as refusal:
        through_cmd(str(path), ["-y", argument])
    assert "secret" not in str(refusal.value)
