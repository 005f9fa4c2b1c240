"""The log: stderr alone, and masked, whoever writes to it."""

from __future__ import annotations

import io
import logging
import sys
from typing import TextIO

from ._secrets import Secrets


class _MaskedStream(io.TextIOWrapper):
    def __init__(self, stream: TextIO, secrets: Secrets) -> None:
        raw = io.FileIO(stream.fileno(), "w", closefd=False)
        super().__init__(io.BufferedWriter(raw), "utf-8", "backslashreplace", line_buffering=True)
        self._secrets = secrets

    def write(self, text: str) -> int:
        super().write(self._secrets.reports.text(text))
        return len(text)


class _Format(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        name = record.name.replace("mcp_footbridge", "mcp-footbridge", 1)
        return f"{name} {record.levelname.lower()}: {super().format(record)}"


def start_logging(secrets: Secrets, level: str) -> None:
    """Also takes over `print`, warnings and tracebacks. Libraries log their warnings alone."""
    sys.stdout = sys.stderr = _MaskedStream(sys.stderr, secrets)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Format())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mcp_footbridge").setLevel(level.upper())
