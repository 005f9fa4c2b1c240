"""One server's tokens, in a file that only its owner can read and that several bridges share."""

import asyncio
import contextlib
import hashlib
import json
import os
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_state_path
from pydantic import BaseModel, ConfigDict, Field

from mcp_footbridge import Json

from .settings import OAuthSettings
from .troubles import Passing, Trouble

VERSION = 1
LOCK_SECONDS = 25
MARGIN_SECONDS = 30


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(None, repr=False)
    issued_at: float
    expires_at: float | None = None
    scopes: list[str] = []
    requested_scopes: list[str] = []
    resource: str | None = None
    authorization_server: Json
    client: Json | None = Field(None, repr=False)

    @property
    def is_due(self) -> bool:
        """Whether the access token has expired, or is about to."""
        end = self.expires_at
        return end is not None and time.time() >= end - min(MARGIN_SECONDS, (end - self.issued_at) / 2)


class Store:
    def __init__(self, url: str, settings: OAuthSettings) -> None:
        # Bridges that sign in as different clients, or for different rights, must not get each other's tokens.
        scopes = settings.scopes and sorted(settings.scopes)
        identity = [url, settings.grant, settings.client_id, settings.issuer, settings.resource, scopes]
        identity.append(list(map("=".join, sorted(settings.parameters.items()))))
        folder = settings.folder or user_state_path("mcp-footbridge", appauthor=False) / "oauth"
        self.path = folder / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]}.json"

    def read(self) -> Stored | None:
        with self._failing("read"):
            try:
                written = json.loads(self.path.read_bytes())
                if written["version"] == VERSION:
                    return Stored.model_validate(written["tokens"])
            except FileNotFoundError:
                return None
            except (ValueError, KeyError, TypeError):
                raise Trouble(f"{self.path} is damaged. Run mcp-footbridge logout, and sign in again.") from None
        raise Trouble(f"{self.path} was written by a later release of mcp-footbridge. Upgrade this one.")

    def write(self, tokens: Stored) -> None:
        with self._failing("written"):
            descriptor, draft = tempfile.mkstemp(dir=self.path.parent, suffix=".tmp")  # for its owner alone
            try:
                with open(descriptor, "w", encoding="utf-8") as file:
                    json.dump({"version": VERSION, "tokens": tokens.model_dump()}, file, indent=2)
                    file.flush()
                    os.fsync(descriptor)
                os.replace(draft, self.path)
            finally:
                Path(draft).unlink(missing_ok=True)

    def delete(self) -> None:
        with self._failing("deleted"):
            self.path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def claim(self, purpose: str) -> Iterator[bool]:
        """Take a lock, unless another bridge has it. The system frees that of one which has died."""
        lock = self._try_lock(purpose)
        try:
            yield lock is not None
        finally:
            if lock:
                lock.release()

    @contextlib.asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        deadline = time.monotonic() + LOCK_SECONDS
        while time.monotonic() < deadline:
            with self.claim("tokens") as ours:
                if ours:
                    yield
                    return
            await asyncio.sleep(0.05)
        raise Passing("Another bridge is still renewing the token. Try again.")

    def _try_lock(self, purpose: str) -> BaseFileLock | None:
        with self._failing("locked"):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(self.path.with_suffix(f".{purpose}.lock"), mode=0o600)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return None
        return lock

    @contextlib.contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Trouble(
                f"{self.path} cannot be {verb}: {error.strerror}. Mend that, or set [oauth] folder."
            ) from None
