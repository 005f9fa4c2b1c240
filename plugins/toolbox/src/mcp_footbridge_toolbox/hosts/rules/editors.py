"""What VS Code and the editors built on it share: their folders, the projects that they remember, and their state."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ..documents import table_at
from .reading import Reader
from .sources import Source, applications_folder, items, names

STATE_FILES = (
    "editor/globalStorage/state.vscdb",
    "editor/profiles/*/globalStorage/state.vscdb",
    "editor/workspaceStorage/*/state.vscdb",
)
EDITOR_REFERENCES = r"(?![A-Z_0-9]+(:-.*)?$|[a-z_]+$).+"
"""Such an editor fills in `${env:NAME}` and its own names, which are in camel case, but not a plain `${NAME}`."""
EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf", "server")


def editor_folders() -> dict[str, Path]:
    """Return the user's folder of each editor in which an extension may be installed, by its name in `EDITORS`."""
    folders = {name: applications_folder() / name / "User" for name in EDITORS}
    return folders | {"server": Path.home() / ".vscode-server" / "data" / "User"}


def projects_of_any_editor(data: object, reader: Reader) -> Iterator[Path]:
    for editor in editor_folders().values():
        yield from remembered_projects(editor, reader)


def _folders_of(storage: Path, reader: Reader) -> Iterator[Path]:
    """Yield the folders of the workspace whose state is in `storage`."""
    workspace = table_at(reader.read(storage / "workspace.json"))
    for key in ("folder", "workspace"):
        for uri in names(workspace.get(key)):
            # The editors write a drive as c%3A, which Python's older versions do not take for one.
            path = Path(url2pathname(re.sub(r"(?i)^(/[a-z])%3A", r"\1:", urlsplit(uri).path)))
            if key == "folder":
                yield path
            else:
                folders = items(table_at(reader.read(path)).get("folders"))
                yield from (path.parent / name for one in folders for name in names(one.get("path")))


def remembered_projects(editor: Path, reader: Reader) -> Iterator[Path]:
    for path in reader.find(editor, ("workspaceStorage", "*", "workspace.json")):
        yield from _folders_of(path.parent, reader)


def stored_state(source: Source, *keys: str) -> Iterator[Source]:
    """Yield these keys of a state file as a source, unless it is for a project in which the servers never run."""
    rows = source.reader.rows(source.path, f"SELECT key, value FROM ItemTable WHERE key IN ({str(list(keys))[1:-1]})")
    try:
        data = {key: json.loads(value) for key, value in rows}
    except (ValueError, TypeError, RecursionError):
        source.keep("has switches for servers that cannot be read")
    if not data:
        return
    folders = list(_folders_of(source.path.parent, source.reader))
    for folder in folders:
        yield from source.for_project(folder, data)
    if not folders:
        is_global = source.path.parent.name == "globalStorage" and source.path.parents[2].name != "profiles"
        obstacle = "" if is_global else "that holds only for one profile or window"
        yield Source(source.file, source.reader, source.path, data, obstacle)
