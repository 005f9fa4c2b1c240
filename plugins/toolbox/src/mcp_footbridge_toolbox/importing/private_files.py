"""Writes the files that may hold a secret: the settings, the backup, and the host's file.

Any value may be a secret that was not recognised, so none of them is ever readable to more people than the host's file.
"""

import contextlib
import os
import re
import stat
import subprocess
import sys
import time
from pathlib import Path

from platformdirs import user_state_path

from mcp_footbridge import SettingsError, open_private, replace_file

from ..hosts import HostFile
from ..terminal import note

_PRIVATE = 0o600


def _git(repository: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(repository), *arguments]
    with contextlib.suppress(OSError):
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        if done.returncode in (0, 1):
            return done
    raise SettingsError(
        f"git cannot tell which files it ignores in {repository}, and the settings may hold a secret. "
        "Name a file outside of that folder with --output."
    )


def _repository_of(path: Path) -> Path | None:
    signs = (".git", ".git/HEAD")  # In a linked working tree, .git is a file.
    return next((folder for folder in path.parents for sign in signs if os.path.isfile(folder / sign)), None)


def _is_ignored(repository: Path, path: Path) -> bool:
    return _git(repository, "check-ignore", "--quiet", str(path)).returncode == 0


def git_picks_up(path: Path) -> bool:
    """Tell whether git tracks a file, or would add it. If git cannot say, it may."""
    target = path.resolve()
    repository = _repository_of(target)
    try:
        return repository is not None and not _is_ignored(repository, target)
    except SettingsError:
        return True


def _keep_out_of_git(path: Path, original: Path) -> None:
    """Have git ignore the path, unless the same repository picks up the original too."""
    repository = _repository_of(path)
    if repository is None or _is_ignored(repository, path):
        return
    if _repository_of(original) == repository and not _is_ignored(repository, original):
        return
    exclude = repository / os.fsdecode(_git(repository, "rev-parse", "--git-path", "info/exclude").stdout.strip())
    pattern = re.sub(r"[\\*?[ ]", r"\\\g<0>", path.relative_to(repository).as_posix())
    exclude.parent.mkdir(exist_ok=True)
    with exclude.open("ab") as file:
        file.write(os.fsencode(f"\n/{pattern}\n"))
    if not _is_ignored(repository, path):
        raise SettingsError(f"git would pick up {path}, which may hold a secret. Name another file with --output.")
    note(f"git does not pick up the host's file here, so {exclude} makes it ignore the settings too.")


def _copy_owner(original: Path, path: Path) -> None:
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(path, original.stat().st_uid, original.stat().st_gid)


def write_settings(file: HostFile, path: Path, content: bytes) -> bool:
    """Create the settings file. Return False if it has that content already, and raise `FileExistsError` if not."""
    is_there = path.is_file() and path.read_bytes() == content
    if os.path.lexists(path) and not is_there:
        raise FileExistsError
    _keep_out_of_git(path.resolve(), file.path.resolve())
    if is_there:
        path.chmod(_PRIVATE)
        return False
    open(path, "xb", opener=open_private).close()  # This claims the name, and fails if another program has.
    try:
        replace_file(path, content)
    except OSError:
        path.unlink()
        raise
    if hasattr(os, "geteuid") and os.geteuid() == 0 and file.path.stat().st_uid == path.parent.stat().st_uid:
        _copy_owner(file.path, path)  # After sudo, the user's bridge must be able to read it.
    return True


def print_settings(content: bytes) -> None:
    """Write the settings to stdout. If the shell sends that to a file, the file is made private first."""
    with contextlib.suppress(OSError):  # The file may be another user's.
        if os.name == "posix" and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), _PRIVATE)
    sys.stdout.buffer.write(content)


def _backup_folder() -> Path:
    return user_state_path("mcp-footbridge", appauthor=False) / "backups"


def backups_of(file: HostFile) -> list[Path]:
    """Return the backups of a host's files of this name. Up to version 0.1.1, they were beside it, with its mode."""
    pattern = re.escape(file.path.name) + r"(\.\d+)?\.bak"
    beside = [path for path in file.path.parent.glob("*.bak") if re.fullmatch(pattern, path.name)]
    return sorted([*beside, *_backup_folder().glob(f"*-{file.host}-*-{file.path.name}")])


def back_up(file: HostFile) -> Path:
    folder = _backup_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")  # Some users keep their home folder in git.
    backup = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{file.host}-{os.urandom(4).hex()}-{file.path.name}"
    replace_file(backup, file.content)
    return backup


def write_host_file(file: HostFile, content: bytes) -> Path:
    """Back the file up, replace it atomically, and return the backup's path. A symbolic link stays one."""
    target = file.path.resolve()
    if not os.access(target, os.W_OK):
        raise SettingsError(f"{file.path} is read-only. Make it writable, or leave out --replace.")
    backups = []

    def back_up_unchanged() -> None:
        backups.append(back_up(file))
        if target.read_bytes() != file.content:
            raise SettingsError(f"{file.path} changed while it was imported. Close the host, and run this again.")

    replace_file(target, content, private=False, before_replacing=back_up_unchanged)
    return backups[0]
