"""Recovers from a request that the server rejected because of its token.

Bridges that start together share one sign-in and one browser tab. The handshake waits briefly for it, and is then
answered without tools. A call waits longer, and then fails without having run. If the issuer is down, the tokens are
kept. A refresh token is discarded only if the error ends the grant, as `invalid_grant` does.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from mcp_footbridge import Json, Layer, UpstreamError

from .account import Account
from .browser import CallbackServer, has_browser, open_tab
from .errors import AuthError, SignInRequiredError, TemporaryAuthError
from .messages import sign_in_instructions
from .store import StoredTokens

if TYPE_CHECKING:
    from .flow import Flow

# A request waits this long for the user to sign in. Hosts allow 30 s for the start, and 60 s for a call.
START_WAIT_SECONDS = 5
CALL_WAIT_SECONDS = 40
SIGN_IN_SECONDS = 15 * 60
"""How long a sign-in in the browser may take."""
POLL_SECONDS = 0.25
"""How often the token file is read while the bridge waits for a sign-in."""
OUTAGE_SECONDS = 10
"""How long the background retry pauses after a server has failed."""
MAX_ATTEMPTS = 5
"""One request is tried with at most this many tokens."""


class _Remedy(Enum):
    """The ways of getting a new token that one request can try."""

    RENEWAL = auto()
    SIGN_IN = auto()


class SignInManager:
    """Owns the sign-in that is under way for one upstream, and decides how to replace a rejected token.

    It first takes a newer token that another bridge has stored, then renews the token, and last asks the user.
    """

    def __init__(
        self, account: Account, is_token_error: Callable[[UpstreamError], bool], layer: Layer, log: logging.Logger
    ) -> None:
        self.account, self._is_token_error, self._layer, self._log = account, is_token_error, layer, log
        self._sign_in_task: asyncio.Task[None] | None = None
        self._background_retry: asyncio.Task[None] | None = None
        self._is_possible = False
        self._device_instructions: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Where to enter which code, once the current sign-in has got one."""
        self._rejected_tokens: StoredTokens | None = None
        """The server rejected these right after a sign-in, so asking the user again would only open more tabs."""

    async def handle_error(self, error: UpstreamError) -> Json | None:
        """Return the request's result with a new token, or a placeholder for it, or None to let the error stand."""
        try:
            return await self._recover(error, ask=True)
        except AuthError as failure:
            advice = self._layer.mask(str(failure))[:1000]
            cannot_renew_now = isinstance(failure, TemporaryAuthError) and self.account.tokens
            if cannot_renew_now or isinstance(failure, SignInRequiredError):
                error.message = ""  # The advice says it all, and the HTTP status would only distract from it.
            error.advise(advice)
            if not isinstance(failure, TemporaryAuthError) or self._layer.attended:
                return None
        placeholder = _placeholder_result(error)
        if placeholder is None:
            return None
        self._log.warning("%s The tools appear once that is done.", error.message)
        if self._background_retry:
            self._background_retry.cancel()
        self._background_retry = asyncio.create_task(self._retry_in_background(error, self.account.token_adopted_at))
        return placeholder

    async def _recover(self, error: UpstreamError, *, ask: bool) -> Json:
        """Send the request again with new tokens. The user is asked to sign in only if `ask` is set."""
        tried: set[_Remedy] = set()
        began = error.began
        for _ in range(MAX_ATTEMPTS):
            self.account.challenge = error
            has_newer_token = self.account.token_adopted_at > error.began or self.account.reload()
            if not has_newer_token:
                if error.status == 401:
                    self.account.raise_outage_since(began)
                await self._replace_token(error, tried, ask)
            try:
                return await error.retry()
            except UpstreamError as again:
                if not self._is_token_error(again):
                    raise
                error = again
        raise AuthError("Each new token was refused too.")

    async def _replace_token(self, error: UpstreamError, tried: set[_Remedy], ask: bool) -> None:
        """Get a new token by the next remedy that this request has not tried, and add that remedy to `tried`."""
        account = self.account
        scopes: list[str] = []
        if error.status == 403 and account.tokens:
            scopes = await self._missing_scopes(error)
        elif _Remedy.SIGN_IN in tried or (account.tokens and account.tokens == self._rejected_tokens):
            self._rejected_tokens = account.tokens
            raise AuthError("The server refuses even a new token. Check the URL, and [oauth] resource and scopes.")

        if account.settings.grant == "client_credentials":
            tried.add(_Remedy.SIGN_IN)  # With this grant, a renewal is a whole new sign-in.
            if await account.renew(error):
                return
        elif not scopes and _Remedy.RENEWAL not in tried:
            tried.add(_Remedy.RENEWAL)
            if await account.renew(error):
                return

        if not ask:
            raise SignInRequiredError(self._instructions(scopes))
        await self._wait_for_sign_in(error, scopes)
        tried.add(_Remedy.SIGN_IN)

    async def _missing_scopes(self, error: UpstreamError) -> list[str]:
        """Return the further scopes that a 403 asks for. Raise `AuthError` if no new sign-in would help."""
        if "insufficient_scope" not in error.headers.get("www-authenticate", ""):
            raise AuthError("The sign-in is valid, but does not allow this.")
        flow = await self.account.flow(error)
        if not flow.missing_scopes:
            raise AuthError("The server wants a scope that was asked for, and not granted.")
        return flow.missing_scopes

    async def _wait_for_sign_in(self, error: UpstreamError, scopes: list[str]) -> None:
        """Start a sign-in or join the current one. Raise `SignInRequiredError` if it gives no token in time."""
        flow = await self.account.flow(error)
        since = self.account.token_adopted_at
        settings = self.account.settings
        with_code = settings.grant == "device_code"
        can_ask = (with_code or has_browser(settings)) and not self._layer.attended
        if self._sign_in_task is None or self._sign_in_task.done():
            self._device_instructions = asyncio.get_running_loop().create_future()
            self._sign_in_task = asyncio.create_task(self._sign_in(flow) if can_ask else self._check_possible(flow))
            self._sign_in_task.add_done_callback(self._log_failure)
        task, device_instructions = self._sign_in_task, self._device_instructions
        timeout = CALL_WAIT_SECONDS if error.method == "tools/call" else START_WAIT_SECONDS
        # The user learns a device code only from this request's answer, so waiting any longer would not help.
        ends: list[asyncio.Future[Any]] = [task, device_instructions]
        await asyncio.wait(ends, timeout=timeout, return_when="FIRST_COMPLETED")
        under_way = None
        if task.done():
            try:
                task.result()
            except SignInRequiredError as failure:
                raise SignInRequiredError(f"{failure} {self._instructions(scopes)}") from None
        elif device_instructions.done():
            under_way = device_instructions.result()
        elif can_ask and not with_code:
            under_way = "Finish it in the browser."
        if self.account.token_adopted_at == since:
            raise SignInRequiredError(self._instructions(scopes, under_way))

    def _log_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            # No request waits for a device flow once it has its code, so only the log can tell how it ended.
            self._log.log(logging.WARNING if self._device_instructions.done() else logging.INFO, "%s", task.exception())

    async def _check_possible(self, flow: "Flow") -> None:
        """Raise `AuthError` if the server offers no sign-in. A wrong API key gets a 401 too, and must fail at once."""
        if self._is_possible:
            return
        is_known = await flow.discover()
        if not is_known:  # The endpoints are only guessed, so try whether they exist.
            async with CallbackServer(self.account.settings, must_listen=False) as callback:
                await flow.begin(callback.uri)
        self._is_possible = True

    async def _sign_in(self, flow: "Flow") -> None:
        """Ask the user to sign in. Watch the token file too, since another process may sign in first."""
        since = self.account.token_adopted_at
        elsewhere = asyncio.create_task(self._wait_for_new_token(since))
        try:
            await flow.discover()
            if flow.uses_device_flow:
                await self._sign_in_with_code(flow, elsewhere)
                return
            with self.account.store.try_lock("browser") as ours:
                if not ours:  # Another bridge has opened a tab.
                    await self._check_possible(flow)
                    await asyncio.wait([elsewhere], timeout=CALL_WAIT_SECONDS)
                elif self.account.token_adopted_at == since and not self.account.reload():
                    await self._sign_in_with_browser(flow, elsewhere)
        finally:
            elsewhere.cancel()

    async def _sign_in_with_code(self, flow: "Flow", elsewhere: asyncio.Task[None]) -> None:
        """Run the device flow. Each bridge shows a code of its own, and the first that is entered serves them all."""

        def show(instructions: str) -> None:
            self._log.warning("The server needs a sign-in. %s", instructions)
            self._device_instructions.set_result(instructions)

        polling = asyncio.create_task(flow.device_sign_in(show))
        try:
            await asyncio.wait([polling, elsewhere], return_when="FIRST_COMPLETED")
            if polling.done():
                await self.account.save(polling.result())
                self._log.info("Signed in.")
        finally:
            polling.cancel()

    async def _sign_in_with_browser(self, flow: "Flow", elsewhere: asyncio.Task[None]) -> None:
        async with CallbackServer(self.account.settings, must_listen=True) as callback:
            pending = await flow.begin(callback.uri)
            callback.state = pending.state
            self._log.info("A browser is opened for the sign-in at %s.", pending.discovery.authorization_server.issuer)
            open_tab(pending.url, lambda opened: opened or elsewhere.cancel())
            ends: list[asyncio.Future[Any]] = [callback.received_url, elsewhere]
            await asyncio.wait(ends, timeout=SIGN_IN_SECONDS, return_when="FIRST_COMPLETED")
        if callback.received_url.done():
            try:
                await self.account.save(await flow.finish(pending, callback.received_url.result()))
            except AuthError as failure:
                raise SignInRequiredError(str(failure)) from None
            self._log.info("Signed in.")

    async def _wait_for_new_token(self, since: float) -> None:
        """Poll the token file until the account has another token than the one it adopted at `since`."""
        while self.account.token_adopted_at == since:
            await asyncio.sleep(POLL_SECONDS)
            with contextlib.suppress(AuthError):  # The next request reports the failure.
                self.account.reload()

    def _instructions(self, scopes: list[str], under_way: str | None = None) -> str:
        account = self.account
        return sign_in_instructions(account.settings, account.address, self._layer.upstream, scopes, under_way)

    async def _retry_in_background(self, error: UpstreamError, since: float) -> None:
        """Repeat the request until it succeeds. The host was told that there are no tools, so it will not ask again."""
        pause: float | None = OUTAGE_SECONDS
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wait_for_new_token(since), pause)
            try:
                if self._is_token_error(error):
                    await self._recover(error, ask=False)
                else:
                    await error.retry()
                break
            except UpstreamError as again:
                error, pause = again, OUTAGE_SECONDS
            except AuthError as failure:
                self._log.debug("%s", failure)
                pause = None if isinstance(failure, SignInRequiredError) else OUTAGE_SECONDS
            since = self.account.token_adopted_at
        if error.method == "tools/list":
            self._layer.tools_changed()

    async def stop(self) -> None:
        """Cancel the background work, but let a renewal finish so that its refresh token is stored."""
        for task in (self._sign_in_task, self._background_retry):
            if task:
                task.cancel()
        await self.account.stop()


def _placeholder_result(error: UpstreamError) -> Json | None:
    """Return a result that keeps the host from giving the server up, or None if the request has no such result."""
    if error.method == "tools/list":
        return {"tools": []}
    greeting = error.stand_in()
    if greeting is None:
        return None
    return {**greeting, "instructions": f"If this server lists no tools, tell the user: {error.message}"}
