"""`mcp-footbridge pin` shows how the upstreams differ from the lock file, and writes it once a person agrees."""

import argparse
import asyncio
import sys
from functools import partial
from pathlib import Path

from mcp_footbridge import SettingsError
from mcp_footbridge.commands import Parser, Setup, is_terminal

from . import PinSettings, lockfile
from .actions import Actions
from .differences import describe
from .lockfile import DamagedLockError, Entry, LockError, MissingLockError, visible
from .survey import Survey, survey


def main(arguments: list[str]) -> int:
    description = (
        "Write the upstreams' tools and instructions to the lock file that [pin] path names.\n"
        "If the file exists, show the differences and ask first. No tool is called.\n"
        "Exits 1 if a difference is left, or if an upstream cannot be reached."
    )
    parser = Parser("pin", description, example="pin --check --config bridge.toml")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="only show the differences, and the actions that they touch")
    mode.add_argument("--yes", action="store_true", help="accept the differences without asking")
    options = parser.parse(arguments)
    setup = Setup(options)
    paths = _lock_paths(setup)
    surveys: dict[str, Survey] = {}

    async def ask_upstreams() -> int:
        found = await asyncio.gather(*(survey(setup, name) for name in paths))
        surveys.update(zip(paths, found, strict=True))
        return 0

    status = setup.run_alone(ask_upstreams)
    for name, found in surveys.items():
        _report_failures(setup, name, found)
    for path in dict.fromkeys(paths.values()):
        own = {name: found for name, found in surveys.items() if paths[name] == path}
        try:
            is_settled = _settle(setup, options, path, own)
        except LockError as error:
            _warn(setup, str(error))
            is_settled = False
        if not (is_settled and all(found.has_answers for found in own.values())):
            status = 1
    return status


def _lock_paths(setup: Setup) -> dict[str, Path]:
    """Return the lock file of each upstream that has one. An upstream's own table may name another than [pin] does."""
    tables = {name: setup.settings.get(f"upstreams.{name}.pin" if name else "pin") for name in setup.upstreams}
    if not tables:
        no_upstream = "No upstream is set, so there is nothing to pin. Give --config FILE, or a server's URL."
        raise SettingsError(" ".join(setup.disabled.values()) or no_upstream)
    paths = {name: table.path.resolve() for name, table in tables.items() if isinstance(table, PinSettings)}
    if not paths:
        raise SettingsError('No lock file is set. Add [pin] with path = "tools.lock" to the settings.')
    return paths


def _report_failures(setup: Setup, name: str, found: Survey) -> None:
    subject = f"The upstream {name}" if name else "The main upstream"
    if not found.has_answers:
        cause = list(found.failures.values())[-1]
        _warn(setup, f"{subject} cannot be read, so what was approved for it stays as it is. {cause}")
        return
    for host, cause in found.failures.items():
        _warn(setup, f"{subject} failed for {host}, so tools that only such a host gets are not checked. {cause}")


def _settle(setup: Setup, options: argparse.Namespace, path: Path, surveys: dict[str, Survey]) -> bool:
    """Review one lock file, and tell whether it now matches the upstreams that answered. Raises `LockError`."""
    answered = {name: found for name, found in surveys.items() if found.has_answers}
    approved: dict[str, Entry] = {}
    fault: LockError | None = None
    try:
        approved = lockfile.read(path)
    except (MissingLockError, DamagedLockError) as error:
        fault = error
    if isinstance(fault, DamagedLockError) and len(answered) < len(surveys):
        raise LockError(f"{fault} It is not replaced while an upstream cannot be read. Restore it, or delete it.")
    if not answered:
        return False
    entries = {name: entry for name, entry in approved.items() if name in surveys or name in setup.disabled}
    entries.update({name: found.entry(approved.get(name, Entry()), setup.mask) for name, found in answered.items()})
    if isinstance(fault, MissingLockError):
        if options.check:
            raise LockError(f"{fault} Run this command without --check to write it.")
        lockfile.write(path, entries)
        _say(setup, f"Pinned {_count(entries)} in {path}. Read the file, as all that is in it now counts as approved.")
        return True
    paragraphs = ([str(fault)] if fault else []) + _differences(setup, approved, entries)
    if not paragraphs:
        subject = "The upstreams" if len(answered) == len(surveys) else "The other upstreams"
        _say(setup, f"{subject} match {path}, which holds {_count(entries)}.")
        return True
    _say(setup, "\n\n".join(paragraphs) + "\n")
    if options.check:
        _say(setup, f"The upstreams differ from {path}. Run this command without --check to approve that.")
        return False
    if not (options.yes or _person_agrees()):
        _say(setup, f"{path} is left as it was.")
        return False
    lockfile.write(path, entries)
    _say(setup, f"Pinned {_count(entries)} in {path}. A bridge that is running must be restarted to use it.")
    return True


def _differences(setup: Setup, approved: dict[str, Entry], entries: dict[str, Entry]) -> list[str]:
    tools = [(name, tool) for name, entry in (*approved.items(), *entries.items()) for tool in entry.tools]
    actions = Actions(setup, tools)
    paragraphs = []
    for name in sorted(approved.keys() | entries.keys()):
        subject = f"the upstream {name}" if name else "the main upstream"
        if name not in entries:
            paragraphs.append(f"Removed: {subject}, which these settings do not pin in this file")
            continue
        if name not in approved:
            paragraphs.append(f"New: {subject}")
        paragraphs += describe(name, approved.get(name, Entry()), entries[name], partial(actions.using, name))
    return paragraphs


def _person_agrees() -> bool:
    if not is_terminal(sys.stdin):
        print("There is no terminal to ask in. Give --yes to accept these differences.", file=sys.stderr)
        return False
    print("Accept these differences? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _count(entries: dict[str, Entry]) -> str:
    count = sum(len(entry.tools) for entry in entries.values())
    return "1 tool" if count == 1 else f"{count:,} tools"


def _say(setup: Setup, text: str) -> None:
    print(visible(setup.mask(text)), flush=True)


def _warn(setup: Setup, text: str) -> None:
    print(f"mcp-footbridge: {visible(setup.mask(text))}", file=sys.stderr)
