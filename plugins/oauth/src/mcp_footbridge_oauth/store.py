"""Keeps one server's tokens in a file that only its owner can read, and that several bridges share."""

import asyncio
import contextlib
import errno
import json
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field

from mcp_footbridge import Json, replace_file, retry_while_in_use

from .errors import AuthError, TemporaryAuthError
from .paths import token_path
from .settings import OAuthSettings

VERSION = 1
LOCK_SECONDS = 25
MARGIN_SECONDS = 30
READ_SECONDS = 0.1
CHANGE_SECONDS = 2
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)


class StoredTokens(BaseModel):
    """The tokens of one sign-in, with all that is needed to refresh and revoke them. This is the file's format."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(None, repr=False)
    issued_at: float
    first_issued_at: float | None = Field(None, exclude_if=lambda value: value is None)
    """In renewed tokens, the `issued_at` of the sign-in's first ones. It tells one sign-in from another."""
    expires_at: float | None = None
    scopes: list[str] = []
    requested_scopes: list[str] = []
    resource: str | None = None
    authorization_server: Json
    client: Json | None = Field(None, repr=False)

    @property
    def secrets(self) -> tuple[str | None, ...]:
        return self.access_token, self.refresh_token, (self.client or {}).get("client_secret")

    @property
    def signed_in_at(self) -> float:
        return self.first_issued_at or self.issued_at

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and time.time() >= self.expires_at

    @property
    def needs_renewal(self) -> bool:
        """Whether the access token has expired, or is about to."""
        if self.expires_at is None:
            return False
        lifetime = self.expires_at - self.issued_at
        return time.time() >= self.expires_at - min(MARGIN_SECONDS, lifetime / 2)


@contextlib.contextmanager
def explain_os_errors(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = TemporaryAuthError if error.errno in _SHORTAGES else AuthError
        raise kind(f"{path} cannot be {verb}: {error.strerror}. Mend that, or set [oauth] folder.") from None


def read_tokens(path: Path) -> StoredTokens | None:
    with explain_os_errors(path, "read"):
        try:
            written = json.loads(retry_while_in_use(path.read_bytes, READ_SECONDS))
            if written["version"] == VERSION:
                return StoredTokens.model_validate(written["tokens"])
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            raise AuthError(f"{path} is damaged. Run mcp-footbridge logout, and sign in again.") from None
    raise AuthError(f"{path} was written by a later release of mcp-footbridge. Upgrade this one.")


def write_json(path: Path, value: Json) -> None:
    """Replace a file atomically with one that only its owner can read."""
    with explain_os_errors(path, "written"):
        replace_file(path, json.dumps(value, indent=2).encode(), wait=CHANGE_SECONDS)


class TokenStore:
    """Owns one token file: its name, its atomic replacement, and the locks that bridges take on it."""

    def __init__(self, url: str, settings: OAuthSettings) -> None:
        self.path = token_path(url, settings)

    def read(self) -> StoredTokens | None:
        return read_tokens(self.path)

    def write(self, tokens: StoredTokens) -> None:
        write_json(self.path, {"version": VERSION, "tokens": tokens.model_dump()})

    def delete(self) -> None:
        with explain_os_errors(self.path, "deleted"):
            retry_while_in_use(lambda: self.path.unlink(missing_ok=True), CHANGE_SECONDS)

    @contextlib.contextmanager
    def try_lock(self, purpose: str) -> Iterator[bool]:
        """Take a lock without waiting, and yield whether that worked. The system frees the locks of a dead process."""
        lock = self._acquire(purpose)
        try:
            yield lock is not None
        finally:
            if lock:
                lock.release()

    @contextlib.asynccontextmanager
    async def write_lock(self) -> AsyncIterator[None]:
        """Wait for the lock that a bridge must hold while it changes the tokens."""
        deadline = time.monotonic() + LOCK_SECONDS
        while time.monotonic() < deadline:
            with self.try_lock("tokens") as ours:
                if ours:
                    yield
                    return
            await asyncio.sleep(0.05)
        raise TemporaryAuthError("Another bridge is still renewing the token. Try again.")

    def _acquire(self, purpose: str) -> BaseFileLock | None:
        with explain_os_errors(self.path, "locked"):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(self.path.with_suffix(f".{purpose}.lock"), mode=0o600)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return None
        return lock
