"""What the tests of the everyday commands share: a user's files, and the real command with pipes or a terminal."""

import asyncio
import json
import os
import sys
import tomllib
from types import SimpleNamespace

from mcp_footbridge import default_settings_path, default_variables_path, read_variables

PIPE = asyncio.subprocess.PIPE
_AT_ITS_OWN_TERMINAL = (
    "import os, sys; os.close(os.open(os.ttyname(2), os.O_RDWR)); os.execv(sys.argv[1], sys.argv[1:])"
)


def write_files(settings, **variables):
    default_settings_path().parent.mkdir(parents=True, exist_ok=True)
    default_settings_path().write_bytes(settings.encode())
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in variables.items())
    default_variables_path().write_text(f"version = 1\n[variables]\n{lines}")


def two_hosts(url, more=""):
    """Give Cursor and Codex the server `crm`."""
    profiles = '[profiles.cursor]\nupstreams = ["crm"]\n\n[profiles.codex]\nupstreams = ["crm"]\n'
    write_files(f'# Mine.\n[upstreams.crm]\nurl = "{url}"  # the good one\n\n{profiles}{more}')


def settings_text():
    return default_settings_path().read_bytes().decode()


def settings():
    return tomllib.loads(settings_text().removeprefix("\ufeff"))


def variables():
    return read_variables(default_variables_path())


async def _start(arguments, env, *launcher, **streams):
    words = (*launcher, sys.executable, "-m", "mcp_footbridge", *map(str, arguments))
    environment = {**os.environ, "COLUMNS": "500", "TERM": "xterm", "PYTHONIOENCODING": "utf-8", **(env or {})}
    return await asyncio.create_subprocess_exec(*words, env=environment, start_new_session=True, **streams)


async def run(*arguments, stdin="", env=None, cwd=None):
    process = await _start(arguments, env, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=cwd)
    given = stdin if isinstance(stdin, bytes) else stdin.encode()
    out, err = (data.decode() for data in await asyncio.wait_for(process.communicate(given), 120))
    assert "Traceback" not in err, err
    return SimpleNamespace(status=process.returncode, out=out, all=out + err)


async def run_at_terminal(*arguments, answers, stdin=None):
    """Type each answer once its prompt has appeared, and return all that the terminal has shown."""
    ours, theirs = os.openpty()
    streams = {"stdin": theirs if stdin is None else PIPE, "stdout": theirs, "stderr": theirs}
    process = await _start(arguments, None, sys.executable, "-c", _AT_ITS_OWN_TERMINAL, **streams)
    os.close(theirs)
    if stdin is not None:
        process.stdin.write(stdin.encode())
        process.stdin.close()

    def converse():
        shown, waiting = "", list(answers.items())
        while True:
            try:
                data = os.read(ours, 4096)
            except OSError:
                data = b""
            if not data:
                return shown
            shown += data.decode()
            if waiting and waiting[0][0] in shown.splitlines()[-1] and shown.endswith(": "):
                os.write(ours, waiting.pop(0)[1].encode() + b"\n")

    try:
        shown = await asyncio.wait_for(asyncio.to_thread(converse), 60)
        return SimpleNamespace(status=await process.wait(), all=shown)
    finally:
        if process.returncode is None:
            process.kill()
        os.close(ours)


async def tools_of(profile):
    done = await run("tools", "--json", "--profile", profile)
    return {row["name"] for row in json.loads(done.out)["tools"]}
