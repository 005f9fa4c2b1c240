"""Holds, renews and revokes the tokens for one server."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_footbridge import Address, Layer, UpstreamError

from .errors import AuthError, InvalidGrantError, RenewalRefusedError, TemporaryAuthError
from .messages import NO_REFRESH_TOKEN, describe
from .readiness import Readiness
from .settings import OAuthSettings
from .store import StoredTokens, TokenStore
from .unsaved import UnsavedTokens

if TYPE_CHECKING:
    from .flow import Flow

RENEWAL_PAUSE_SECONDS = 10
"""How long to wait after an early renewal has failed, before trying another."""
STORE_PAUSE_SECONDS = 2
"""How long to wait between two attempts to store tokens that are only in memory."""
MAX_MASKED_SECRETS = 16
"""Only this many recent tokens stay masked, so that the list does not grow with every renewal."""


class Account:
    """Owns the tokens that this process uses for one server.

    Several bridges may share one token file, and a refresh token may work only once. Every renewal therefore takes the
    file's lock, and first checks whether another bridge has already stored a new token.
    """

    def __init__(
        self,
        settings: OAuthSettings,
        secret: str | None,
        address: Address,
        headers: Callable[[], Mapping[str, str]],
        layer: Layer,
        log: logging.Logger,
    ) -> None:
        self.settings = settings
        self.address = replace(address, url=address.url.partition("#")[0])
        self._secret, self._headers, self._layer, self._log = secret, headers, layer, log
        self.store = TokenStore(self.address.url, settings)
        self.tokens: StoredTokens | None = None
        self.token_adopted_at = 0.0
        """When this process began to use the access token, by `time.perf_counter`."""
        self.challenge: UpstreamError | None = None
        """The server's latest 401 or 403, whose headers say where and how to sign in."""
        self.token_url: str | None = None
        """The token endpoint in a REST API's document, if `login` has found one."""
        self.renewal: asyncio.Task[bool] | None = None
        self._next_renewal_at = 0.0
        self._early_outage: tuple[float, TemporaryAuthError] | None = None
        """When and why the refresh before a request has failed, until that request has been told."""
        self._masked: list[str] = []
        self._readiness = Readiness()
        self._in_file: StoredTokens | None = None
        self._unsaved = UnsavedTokens(self.store)
        self._store_task: asyncio.Task[None] | None = None

    def _mask_secret(self, secret: str | None) -> None:
        if secret and secret != self._secret:
            self._layer.add_secret(secret)
            if secret in self._masked:
                self._masked.remove(secret)
            self._masked.append(secret)
            if len(self._masked) > MAX_MASKED_SECRETS:
                in_use = self.tokens.secrets if self.tokens else ()
                oldest = next(masked for masked in self._masked if masked not in in_use)
                self._masked.remove(oldest)
                self._layer.drop_secret(oldest)

    def _adopt(self, tokens: StoredTokens | None) -> bool:
        """Use these tokens from now on, and return whether they are new."""
        previous_issue = self.tokens.issued_at if self.tokens else None
        is_new = tokens is not None and tokens.issued_at != previous_issue
        if tokens and is_new:
            for secret in tokens.secrets:
                self._mask_secret(secret)
            self.token_adopted_at = time.perf_counter()
        self.tokens = tokens
        if tokens and self.can_renew and not self._layer.attended:
            self._readiness.prepare()
        return is_new

    def reload(self) -> bool:
        """Read the token file, and return whether another process has stored a token that is worth trying."""
        with self._readiness.spare_descriptors():
            stored = self._in_file = self.store.read()
        if self._unsaved.replaces(stored):
            return False
        if self._unsaved.tokens:
            self._unsaved.forget()
        is_new = self._adopt(stored)
        if stored is None or not is_new:
            return False
        return not (stored.needs_renewal and self.can_renew)

    @property
    def can_renew(self) -> bool:
        return self.settings.grant == "client_credentials" or bool(self.tokens and self.tokens.refresh_token)

    async def flow(self, challenge: UpstreamError | None = None) -> "Flow":
        await self._readiness.import_flow()
        from .flow import Flow

        headers, token_url = self._headers(), challenge.token_url if challenge else self.token_url
        return Flow(
            self.settings, self._secret, self.address, headers, self.tokens, challenge, self._mask_secret, token_url
        )

    async def access_token(self) -> str | None:
        """Return the access token, after renewing it if it is about to expire."""
        expiring = self.tokens is not None and self.tokens.needs_renewal
        # While the bridge stops, there may be no time left to store a new refresh token.
        if expiring and time.monotonic() > self._next_renewal_at and not self._layer.stopping:
            try:
                renewed = await self.renew()
            except AuthError as failure:
                self._log.warning("The token could not be renewed. %s", failure)
                renewed = False
                if isinstance(failure, TemporaryAuthError) and self.settings.grant != "client_credentials":
                    self._early_outage = time.perf_counter(), failure
            self._next_renewal_at = 0 if renewed else time.monotonic() + RENEWAL_PAUSE_SECONDS
        return self.tokens.access_token if self.tokens else None

    def raise_outage_since(self, began: float) -> None:
        """Raise the failure of a refresh that this request has waited for already, so that it does not wait twice."""
        outage, self._early_outage = self._early_outage, None
        if outage:
            failed_at, failure = outage
            if failed_at > began:
                raise failure

    async def renew(self, challenge: UpstreamError | None = None) -> bool:
        """Get a new token without the user's help, and return whether that worked.

        A renewal runs to its end even if the request is cancelled, so that the new refresh token is not lost.
        """
        if self.renewal is None or self.renewal.done():
            self.renewal = asyncio.ensure_future(self._renew(challenge or self.challenge))
            # Reading the exception keeps asyncio from logging it when no request is waiting any more.
            self.renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self.renewal)

    async def _renew(self, challenge: UpstreamError | None) -> bool:
        if self.reload():
            return True
        if not self.can_renew:
            return False
        adopted_at = self.token_adopted_at
        async with self._changing_tokens():
            # Another bridge may have renewed the token while this one waited for the lock.
            self.reload()
            if self.token_adopted_at != adopted_at and self.tokens and not self.tokens.needs_renewal:
                return True
            if not self.can_renew:
                return False
            # The lock is taken first, as there may be no room for its file once the refresh token is spent.
            spends_stored_token = self.settings.grant != "client_credentials" and not self._unsaved.tokens
            if spends_stored_token and not self._unsaved.lock():
                raise TemporaryAuthError(
                    f"Another bridge has renewed the token, and cannot store it in {self.store.path.parent}. "
                    "Make room on that disk, and try again."
                )
            flow = await self.flow(challenge)
            try:
                if self.settings.grant == "client_credentials":
                    tokens = await flow.client_credentials()
                else:
                    tokens = await flow.refresh()
            except InvalidGrantError as failure:
                self._log.warning("The sign-in has ended. %s", failure)
                if self.tokens:
                    self._store_tokens(self.tokens.model_copy(update={"refresh_token": None}))
                return False
            except RenewalRefusedError as failure:
                self._log.warning("The token could not be renewed. %s", failure)
                return False
            if self.tokens:
                tokens = tokens.model_copy(update={"first_issued_at": self.tokens.signed_in_at})
            self._store_tokens(tokens)
        return True

    @contextlib.asynccontextmanager
    async def _changing_tokens(self) -> AsyncIterator[None]:
        with self._readiness.spare_descriptors():
            async with self.store.write_lock():
                try:
                    yield
                finally:
                    self._unsaved.unlock_if_saved()

    def _write(self, tokens: StoredTokens) -> None:
        self.store.write(tokens)
        self._in_file = tokens
        self._unsaved.forget()

    def _store_tokens(self, tokens: StoredTokens) -> None:
        self._adopt(tokens)
        try:
            self._write(tokens)
        except AuthError as failure:
            self._keep_in_memory(tokens, failure)

    def _keep_in_memory(self, tokens: StoredTokens, failure: AuthError) -> None:
        if not self._unsaved.tokens:
            self._log.warning("The new token is used, and will be stored when that is possible. %s", failure)
        self._unsaved.keep(tokens, self._in_file)
        with contextlib.suppress(AuthError):  # A renewal has the lock already, and a sign-in has spent nothing.
            self._unsaved.lock()
        if self._store_task is None or self._store_task.done():
            self._store_task = asyncio.create_task(self._store_when_possible())

    async def _store_when_possible(self) -> None:
        while self._unsaved.tokens:
            await asyncio.sleep(STORE_PAUSE_SECONDS)
            with contextlib.suppress(AuthError):
                await self._store_unsaved()

    async def _store_unsaved(self) -> None:
        async with self._changing_tokens():
            self.reload()  # A login or logout in the meantime wins.
            if self._unsaved.tokens:
                self._write(self._unsaved.tokens)
                self._log.info("The token is now stored.")

    async def stop(self) -> None:
        """Let a renewal finish, and make a last attempt to store its tokens."""
        self._readiness.stop()
        try:
            if self.renewal:
                await asyncio.wait([self.renewal])
            if self._unsaved.tokens:
                await self._store_unsaved()
        except AuthError as failure:
            self._log.warning("The token is lost with this exit, so you may have to sign in again. %s", failure)
        finally:
            if self._store_task:
                self._store_task.cancel()
            self._unsaved.forget()

    async def save(self, tokens: StoredTokens) -> None:
        """Use and store the tokens of a new sign-in. Only a command fails if they cannot be stored: it soon exits."""
        try:
            async with self._changing_tokens():
                self._adopt(tokens)
                self._write(tokens)
        except AuthError as failure:
            if self._layer.attended:
                raise
            self._adopt(tokens)
            self._keep_in_memory(tokens, failure)
        if not self.can_renew and not self._layer.attended:
            self._log.warning("%s", NO_REFRESH_TOKEN)

    async def sign_out(self) -> str:
        """Delete and revoke the tokens, and return a message that tells the user the outcome."""
        async with self._changing_tokens():
            existed = self.store.path.exists()
            is_held_elsewhere = False
            with contextlib.suppress(AuthError):  # A full disk must not prevent a logout.
                is_held_elsewhere = not self._unsaved.lock()
            with contextlib.suppress(AuthError):  # A damaged file is deleted too.
                self.reload()
            self.store.delete()
        if is_held_elsewhere and not existed:
            raise AuthError("A running bridge has a sign-in that it cannot store. Stop it, and run logout again.")
        if not existed:
            return "There was no sign-in for this server and these settings."
        try:
            flow = await self.flow()
            if not await flow.revoke():
                why = "The authorization server offers no way to."
            elif is_held_elsewhere:
                why = "A running bridge had a newer one, which it could not store and now forgets."
            else:
                return "Signed out. The authorization server has revoked the token."
        except AuthError as failure:
            why = str(failure)
        return f"Signed out on this machine, but the token was not revoked. {why}"

    def describe(self) -> str:
        return describe(self.tokens, can_renew=self.can_renew)
