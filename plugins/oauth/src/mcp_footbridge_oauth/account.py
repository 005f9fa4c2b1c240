"""Holds, renews and revokes the tokens for one server."""

import asyncio
import contextlib
import importlib
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_footbridge import Address, Layer, UpstreamError

from .errors import AuthError, InvalidGrantError
from .settings import OAuthSettings
from .store import StoredTokens, TokenStore

if TYPE_CHECKING:
    from .flow import Flow

RENEWAL_PAUSE_SECONDS = 10
"""How long to wait after an early renewal has failed, before trying another."""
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
        """When this process began to use the access token, by `time.monotonic`."""
        self.challenge: UpstreamError | None = None
        """The server's latest 401 or 403, whose headers say where and how to sign in."""
        self.renewal: asyncio.Task[bool] | None = None
        self._next_renewal_at = 0.0
        self._masked: list[str] = []

    def _mask_secret(self, secret: str | None) -> None:
        if secret and secret != self._secret:
            self._layer.add_secret(secret)
            if secret in self._masked:
                self._masked.remove(secret)
            self._masked.append(secret)
            if len(self._masked) > MAX_MASKED_SECRETS:
                self._layer.drop_secret(self._masked.pop(0))

    def _adopt(self, tokens: StoredTokens | None) -> bool:
        """Use these tokens from now on, and return whether they are new."""
        previous_issue = self.tokens.issued_at if self.tokens else None
        is_new = tokens is not None and tokens.issued_at != previous_issue
        if tokens and is_new:
            for secret in (tokens.access_token, tokens.refresh_token, (tokens.client or {}).get("client_secret")):
                self._mask_secret(secret)
            self.token_adopted_at = time.monotonic()
        self.tokens = tokens
        return is_new

    def reload(self) -> bool:
        """Read the token file, and return whether another process has stored a token that is worth trying."""
        stored = self.store.read()
        is_new = self._adopt(stored)
        if stored is None or not is_new:
            return False
        return not (stored.needs_renewal and self.can_renew)

    @property
    def can_renew(self) -> bool:
        return self.settings.grant == "client_credentials" or bool(self.tokens and self.tokens.refresh_token)

    async def flow(self, challenge: UpstreamError | None = None) -> "Flow":
        """Create a `Flow`. Its module is slow to import, so a thread imports it while other requests go on."""
        await asyncio.to_thread(importlib.import_module, f"{__package__}.flow")
        from .flow import Flow

        return Flow(
            self.settings, self._secret, self.address, self._headers(), self.tokens, challenge, self._mask_secret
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
            self._next_renewal_at = 0 if renewed else time.monotonic() + RENEWAL_PAUSE_SECONDS
        return self.tokens.access_token if self.tokens else None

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
        async with self.store.write_lock():
            # Another bridge may have renewed the token while this one waited for the lock.
            if self.reload():
                return True
            if not self.can_renew:
                return False
            flow = await self.flow(challenge)
            try:
                if self.settings.grant == "client_credentials":
                    tokens = await flow.client_credentials()
                else:
                    tokens = await flow.refresh()
            except InvalidGrantError as failure:
                self._log.info("The sign-in has ended. %s", failure)
                if self.tokens:
                    self._store_tokens(self.tokens.model_copy(update={"refresh_token": None}))
                return False
            self._store_tokens(tokens)
        return True

    def _store_tokens(self, tokens: StoredTokens) -> None:
        self._adopt(tokens)
        self.store.write(tokens)

    async def save(self, tokens: StoredTokens) -> None:
        """Use and store the tokens of a new sign-in."""
        async with self.store.write_lock():
            self._store_tokens(tokens)

    async def sign_out(self) -> str:
        """Delete and revoke the tokens, and return a message that tells the user the outcome."""
        async with self.store.write_lock():
            existed = self.store.path.exists()
            with contextlib.suppress(AuthError):  # A damaged file is deleted too.
                self.reload()
            self.store.delete()
        if not existed:
            return "There was no sign-in for this server and these settings."
        try:
            flow = await self.flow()
            if await flow.revoke():
                return "Signed out. The authorization server has revoked the token."
            why = "The authorization server offers no way to."
        except AuthError as failure:
            why = str(failure)
        return f"Signed out on this machine, but the token was not revoked. {why}"

    def describe(self) -> str:
        """Describe the state of the sign-in, for `check` and `login`."""
        tokens = self.tokens
        if not tokens:
            return "not signed in"
        left = ""
        if tokens.expires_at is not None:
            minutes = max(0, tokens.expires_at - time.time()) / 60
            left = f" for {minutes:.0f} min more"
        scopes = f", with the scopes {' '.join(tokens.scopes)}" if tokens.scopes else ""
        renewal = ", and is then renewed" if left and self.can_renew else ""
        return f"signed in at {tokens.authorization_server.get('issuer')}{scopes}; the token is valid{left}{renewal}"
