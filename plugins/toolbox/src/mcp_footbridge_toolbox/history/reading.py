"""What the commands `status` and `logs` share."""

import argparse
import sqlite3
from datetime import datetime

from mcp_footbridge import SettingsError
from mcp_footbridge.commands import Setup

from ..terminal import note
from . import HistorySettings
from .store import Entry, read, store_path


def open_setup(options: argparse.Namespace) -> Setup:
    setup = Setup(options)
    if not (setup.upstreams or setup.disabled or setup.files):
        raise SettingsError("There are no settings yet. Run mcp-footbridge setup, or name a file with --config.")
    return setup


def stored(setup: Setup, table: str) -> list[Entry] | None:
    """Return the `lines` or the `facts` that the bridges with these settings have stored, or None if unknown."""
    settings = setup.settings.get("history")
    if not isinstance(settings, HistorySettings):
        note("No history is kept. To keep one, add the table [history] to the settings, and restart the host.")
        return None
    path = store_path(settings.folder)
    try:
        return read(path, table, setup.files[-1] if setup.files else None)
    except (OSError, sqlite3.Error) as error:
        note(f"The history in {path} cannot be read: {error}. If it is damaged, the next bridge starts a new one.")
        return None


def timestamp(seconds: float) -> str:
    """Return a time in the local zone, in ISO 8601."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
