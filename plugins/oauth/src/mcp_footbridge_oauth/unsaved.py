"""Remembers that the token file is out of date, as when the disk was full at a renewal."""

import contextlib

from .store import StoredTokens, TokenStore


class UnsavedTokens:
    """Owns tokens that are only in memory, and the lock that tells other bridges not to use the file's refresh token.

    That token is spent, and an authorization server that sees it again may revoke the whole sign-in.
    """

    def __init__(self, store: TokenStore) -> None:
        self._store = store
        self.tokens: StoredTokens | None = None
        self._file_issued_at: float | None = None
        self._lock = contextlib.ExitStack()
        self._is_locked = False

    def lock(self) -> bool:
        """Take the lock, and return False if another bridge has it. Raises `AuthError`."""
        if not self._is_locked:
            self._is_locked = self._lock.enter_context(self._store.try_lock("unsaved"))
            if not self._is_locked:
                self._lock.close()
        return self._is_locked

    def unlock_if_saved(self) -> None:
        if self.tokens is None:
            self._lock.close()
            self._is_locked = False

    def keep(self, tokens: StoredTokens, in_file: StoredTokens | None) -> None:
        self.tokens = tokens
        self._file_issued_at = in_file.issued_at if in_file else None

    def replaces(self, in_file: StoredTokens | None) -> bool:
        """Tell whether the kept tokens are newer than the file, which is so until a login or logout changes it."""
        return self.tokens is not None and self._file_issued_at == (in_file.issued_at if in_file else None)

    def forget(self) -> None:
        self.tokens = None
        self.unlock_if_saved()
