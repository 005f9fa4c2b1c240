"""What `setup` and `leave` share: a change to one host's file, and how it is shown, agreed to and saved."""

import argparse
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from mcp_footbridge import Json, SettingsError, replace_file

from ..editing.files import UserFiles
from ..editing.prompts import ask, has_person
from ..editing.record import Place
from ..hosts import HOSTS, HostFile, edited_content
from ..importing.private_files import back_up
from ..terminal import coloured, in_words, note, one_line, wrapped

_BOLD, _YELLOW = 1, 33


def short(path: object) -> str:
    """Return a text with ~ in the place of the home folder."""
    return str(path).replace(f"{Path.home()}{os.sep}", f"~{os.sep}")


def title_of(file: HostFile) -> str:
    return HOSTS[file.host].title + (f" in {short(file.root)}" if file.root else "")


def refuse_read_only(file: HostFile) -> None:
    target = file.path.resolve()
    if not (os.access(target, os.W_OK) and os.access(target.parent, os.W_OK)):
        raise SettingsError(f"{file.path} is read-only, so it stays as it is. Make it writable, and run this again.")


@dataclass
class Change:
    """What happens to one table of servers."""

    file: HostFile
    remove: list[str] = field(default_factory=list)
    add: Json = field(default_factory=dict)
    moves: list[str] = field(default_factory=list)
    """The servers that move, as they are shown."""
    stays: dict[str, str] = field(default_factory=dict)
    """The reason for each server that stays where it is."""
    notes: list[str] = field(default_factory=list)
    remarks: dict[str, list[str]] = field(default_factory=dict)
    """The servers that each remark is about."""
    gains_secret: bool = False
    needs_backup: bool = False
    leftovers: list[Path] = field(default_factory=list)
    """The files of an earlier import that the host does not need afterwards."""

    def is_needed(self) -> bool:
        return bool(self.remove) or any(self.file.entries.get(name) != entry for name, entry in self.add.items())

    def remark(self, server: str, texts: Iterable[str]) -> None:
        for text in texts:
            self.remarks.setdefault(text, []).append(server)

    def lines(self, stay: str) -> list[str]:
        lines = [f"{coloured(one_line(title_of(self.file)), _BOLD)}  {one_line(short(self.file.path))}"]
        lines += [wrapped(", ".join(self.moves), "  ")] if self.moves else []
        for reason in dict.fromkeys(self.stays.values()):
            names = [name for name, its_reason in self.stays.items() if its_reason == reason]
            verb = "stays" if len(names) == 1 else "stay"
            lines.append(coloured(wrapped(short(f"{', '.join(names)} {verb} {stay}: {reason}."), "  ", 4), _YELLOW))
        remarks = [f"{', '.join(servers)}: {text}" for text, servers in self.remarks.items()]
        return [*lines, *(wrapped(short(text), "  ", 4) for text in (*remarks, *self.notes))]

    def save(self) -> None:
        """Change the file as it is by now, since its host may have written to it. Raises `SettingsError`."""
        if not self.is_needed():
            return
        file = Place.of(self.file).read()
        target, is_changed = file.path.resolve(), f"{file.path} has just changed. Close its host, and run this again."
        if any(file.entries.get(name) != self.file.entries.get(name) for name in (*self.remove, *self.add)):
            raise SettingsError(is_changed)
        content = edited_content(file, self.remove, self.add)

        def refuse_if_changed() -> None:
            if target.read_bytes() != file.content:
                raise SettingsError(is_changed)

        try:
            if self.needs_backup:
                note(f"The old {short(file.path)} is kept as {short(back_up(file))}")
            private = self.gains_secret and is_shared(target)
            replace_file(target, content, private=private, before_replacing=refuse_if_changed)
        except OSError as error:
            raise SettingsError(f"{file.path} cannot be written: {error.strerror}.") from None


def is_shared(path: Path) -> bool:
    """Tell whether other users may read a file. On Windows, the mode does not show that."""
    return os.name == "nt" or bool(path.stat().st_mode & 0o077)


class _Plan(Protocol):
    problems: list[str]

    def lines(self) -> list[str]: ...

    def is_needed(self) -> bool: ...


_P = TypeVar("_P", bound=_Plan)
_C = TypeVar("_C", bound=Change)


def add_yes_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do it without asking")


def show(plan: _Plan) -> None:
    for line in plan.lines():
        print(line, flush=True)
    for problem in plan.problems:
        note(short(problem))


def is_agreed(command: str, *, yes: bool) -> bool:
    if yes:
        return True
    if not has_person():
        note(f"Nothing was changed. To go ahead, run: mcp-footbridge {command} --yes")
        return False
    agreed = ask("Go ahead? [y/N]", hidden=False).lower() in ("y", "yes")
    if not agreed:
        note("Nothing was changed.")
    return agreed


def planned_again(shown: _P, make: Callable[[UserFiles], _P], files: UserFiles) -> _P:
    """Plan once more, under the lock, which is not held while the person thinks."""
    plan = make(files)
    if plan.lines() != shown.lines():
        raise SettingsError("A file has changed since the plan was shown, so nothing was done. Run this again.")
    return plan


def save_all(changes: Iterable[_C]) -> tuple[list[_C], bool]:
    """Save each host's file. Return the changes that were made, and whether those are all."""
    done, is_complete = [], True
    for change in changes:
        try:
            change.save()
            done.append(change)
        except SettingsError as error:
            note(
                f"{short(error)} {HOSTS[change.file.host].title} still has all its servers. Another run finishes this."
            )
            is_complete = False
    return done, is_complete


def hosts_of(changes: Iterable[Change]) -> str:
    return in_words(HOSTS[change.file.host].title for change in changes)
