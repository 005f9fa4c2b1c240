"""The tokens for one server. The file is the truth, so that all bridges spend a refresh token once between them."""

import asyncio
import contextlib
import importlib
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_footbridge import Address, Layer, UpstreamError

from .settings import OAuthSettings
from .store import Store, Stored
from .troubles import Spent, Trouble

if TYPE_CHECKING:
    from .flow import Flow

PAUSE_SECONDS = 10
"""After a renewal ahead of time that came to nothing."""
MASKED_AT_ONCE = 16


class Account:
    def __init__(
        self,
        settings: OAuthSettings,
        secret: str | None,
        address: Address,
        headers: Callable[[], Mapping[str, str]],
        layer: Layer,
        log: logging.Logger,
    ) -> None:
        self.settings, self.address = settings, replace(address, url=address.url.partition("#")[0])
        self._secret, self._headers, self._layer, self._log = secret, headers, layer, log
        self.store = Store(self.address.url, settings)
        self.tokens: Stored | None = None
        self.since = 0.0
        """When the access token was taken into use."""
        self.refusal: UpstreamError | None = None
        """The server's latest, which says where and how to sign in."""
        self.renewal: asyncio.Task[bool] | None = None
        self._not_before = 0.0
        self._masked: list[str] = []

    def _hide(self, secret: str | None) -> None:
        if secret and secret != self._secret:
            self._layer.add_secret(secret)
            self._masked = [*(other for other in self._masked if other != secret), secret]
            if len(self._masked) > MASKED_AT_ONCE:
                self._layer.drop_secret(self._masked.pop(0))

    def _adopt(self, tokens: Stored | None) -> bool:
        """Returns whether they are others than before."""
        is_new = tokens is not None and tokens.issued_at != (self.tokens.issued_at if self.tokens else None)
        if tokens and is_new:
            for secret in (tokens.access_token, tokens.refresh_token, (tokens.client or {}).get("client_secret")):
                self._hide(secret)
            self.since = time.monotonic()
        self.tokens = tokens
        return is_new

    def reload(self) -> bool:
        """Whether another process has stored a token that is worth trying."""
        stored = self.store.read()
        return self._adopt(stored) and stored is not None and not (stored.is_due and self._can_renew)

    @property
    def _can_renew(self) -> bool:
        return self.settings.grant == "client_credentials" or bool(self.tokens and self.tokens.refresh_token)

    async def flow(self, refusal: UpstreamError | None = None) -> "Flow":
        await asyncio.to_thread(importlib.import_module, f"{__package__}.flow")
        from .flow import Flow

        return Flow(self.settings, self._secret, self.address, self._headers(), self.tokens, refusal, self._hide)

    async def bearer(self) -> str | None:
        # At the exit there may be no time to store a new refresh token.
        if self.tokens and self.tokens.is_due and time.monotonic() > self._not_before and not self._layer.stopping:
            try:
                renewed = await self.renew()
            except Trouble as trouble:
                self._log.warning("The token could not be renewed. %s", trouble)
                renewed = False
            self._not_before = 0 if renewed else time.monotonic() + PAUSE_SECONDS
        return self.tokens.access_token if self.tokens else None

    async def renew(self, refusal: UpstreamError | None = None) -> bool:
        """Get a new token without the person. Once begun it is seen through, even if the request is cancelled."""
        if self.renewal is None or self.renewal.done():
            self.renewal = asyncio.ensure_future(self._renew(refusal or self.refusal))
            self.renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self.renewal)

    async def _renew(self, refusal: UpstreamError | None) -> bool:
        if (found := self.reload()) or not self._can_renew:
            return found
        async with self.store.changing():
            if (found := self.reload()) or not self._can_renew:
                return found
            flow = await self.flow(refusal)
            try:
                tokens = await (flow.as_client() if self.settings.grant == "client_credentials" else flow.refresh())
            except Spent as trouble:
                self._log.info("The sign-in has ended. %s", trouble)
                if self.tokens:
                    self._keep(self.tokens.model_copy(update={"refresh_token": None}))
                return False
            self._keep(tokens)
        return True

    def _keep(self, tokens: Stored) -> None:
        self._adopt(tokens)
        self.store.write(tokens)

    async def signed_in(self, tokens: Stored) -> None:
        async with self.store.changing():
            self._keep(tokens)

    async def sign_out(self) -> str:
        """Says how it went."""
        async with self.store.changing():
            existed = self.store.path.exists()
            with contextlib.suppress(Trouble):  # a damaged file goes too
                self.reload()
            self.store.delete()
        if not existed:
            return "There was no sign-in for this server and these settings."
        try:
            if await (await self.flow()).revoke():
                return "Signed out. The authorization server has revoked the token."
            why = "The authorization server offers no way to."
        except Trouble as trouble:
            why = str(trouble)
        return f"Signed out on this machine, but the token was not revoked. {why}"

    def describe(self) -> str:
        if not (tokens := self.tokens):
            return "not signed in"
        left = "" if tokens.expires_at is None else f" for {max(0, tokens.expires_at - time.time()) / 60:.0f} min more"
        scopes = f", with the scopes {' '.join(tokens.scopes)}" if tokens.scopes else ""
        renewal = ", and is then renewed" if left and self._can_renew else ""
        return f"signed in at {tokens.authorization_server.get('issuer')}{scopes}; the token is valid{left}{renewal}"
