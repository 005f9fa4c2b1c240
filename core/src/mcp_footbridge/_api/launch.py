"""Works out the program, the arguments, the folder and the environment with which a local server starts."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_BASIC = {
    *("HOME", "LANG", "LANGUAGE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
    *("PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR"),
}
_PROXIES = {"ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
_RUNS_ELSEWHERE = ("ssh", "docker", "podman", "kubectl", "wsl")  # In their arguments, ~ is another machine's home.


class Launch(NamedTuple):
    """How a local server is started. The program is None if it is not found, and `cwd` if it is the bridge's."""

    program: str | None
    arguments: list[str]
    cwd: str | None
    env: dict[str, str]


def _is_basic(name: str, value: str) -> bool:
    return name in _BASIC or name.startswith("LC_") or (name in _PROXIES and "@" not in value)


def _with_home(word: str) -> str:
    """Expand a leading `~`, also after `--flag=`, as no shell does it here."""
    flag, value = re.split(r"(?<==)", word, maxsplit=1) if re.match(r"--[\w-]+=", word) else ("", word)
    return flag + os.path.expanduser(value) if re.match(r"~($|[/\\])", value) else word


def find_program(name: str, path: str | None = None) -> str | None:
    """Return the file that a command's first word starts, given the value of PATH, or None if there is none.

    On Windows, `shutil.which` would prefer a file in the working folder, which may be a stranger's project, to the
    installed program. Before Python 3.12, it also adds no extension to a name that has a folder.
    """
    if os.name != "nt":
        return shutil.which(name, path=path)
    extensions = tuple(filter(None, (os.environ.get("PATHEXT") or ".COM;.EXE;.BAT;.CMD").upper().split(";")))
    names = [name] if name.upper().endswith(extensions) else [name + extension for extension in extensions]
    on_path = [folder.strip('"') for folder in (path or os.environ.get("PATH", "")).split(";") if folder]
    folders = [""] if os.path.dirname(name) else [*on_path, os.curdir]
    return next(filter(os.path.isfile, (os.path.join(folder, one) for folder in folders for one in names)), None)


def launch_of(
    command: Sequence[str], cwd: str, folder: Path, inherited: Mapping[str, str], given: Mapping[str, str]
) -> Launch:
    """Relative paths start at `folder`, and `given` variables override `inherited` ones."""
    name, *arguments = command
    name = os.path.expanduser(name)
    if Path(name).stem not in _RUNS_ELSEWHERE:
        arguments = [_with_home(argument) for argument in arguments]
    env = {key: value for key, value in os.environ.items() if _is_basic(key.upper(), value)}
    env |= inherited
    # Windows ignores the case of names, and `os.environ` has them in capitals there.
    env |= {key.upper() if os.name == "nt" else key: _with_home(value) for key, value in given.items()}
    cwd = os.path.abspath(folder / os.path.expanduser(cwd)) if cwd else ""
    path = os.path.join(cwd or folder, name) if os.path.dirname(name) else name
    return Launch(find_program(path, env.get("PATH")), arguments, cwd or None, env)
