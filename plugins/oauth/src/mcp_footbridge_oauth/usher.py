"""What to do when a request is refused for its token: take a newer one, renew it, or have the person sign in."""

import asyncio
import contextlib
import logging
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mcp_footbridge import Json, Layer, UpstreamError

from .account import Account
from .browser import Landing, has_browser, open_tab
from .store import Stored
from .troubles import Passing, SignInNeeded, Trouble

if TYPE_CHECKING:
    from .flow import Flow

START_PATIENCE, CALL_PATIENCE = 5, 40
"""Seconds for which a request waits for the person. Hosts allow 30 for the start, and 60 for a call."""
TAB_SECONDS = 15 * 60
POLL_SECONDS, OUTAGE_SECONDS = 0.25, 10
MOST_TOKENS = 5
"""That one request is tried with."""


class Usher:
    def __init__(
        self, account: Account, is_about_token: Callable[[UpstreamError], bool], layer: Layer, log: logging.Logger
    ) -> None:
        self.account, self._is_about_token, self._layer, self._log = account, is_about_token, layer, log
        self._asking: asyncio.Task[None] | None = None
        self._watch: asyncio.Task[None] | None = None
        self._is_possible = False
        self._useless: Stored | None = None
        """Tokens that were refused as soon as the person had signed in. Asking again would only open more tabs."""

    async def answer(self, error: UpstreamError) -> Json | None:
        try:
            return await self._recover(error, ask=True)
        except Trouble as trouble:
            told = self._layer.mask(str(trouble))[:1000]
            error.message = told if isinstance(trouble, SignInNeeded) else f"{error.message} {told}".strip()
            if not isinstance(trouble, Passing) or self._layer.attended:
                return None
        if error.method == "tools/list":
            instead: Json = {"tools": []}
        elif (greeting := error.stand_in()) is None:
            return None
        else:
            instead = {**greeting, "instructions": f"If this server lists no tools, tell the user: {error.message}"}
        self._log.warning("%s The tools appear once that is done.", error.message)
        if self._watch:
            self._watch.cancel()
        self._watch = asyncio.create_task(self._await_token(error, self.account.since))
        return instead

    async def _recover(self, error: UpstreamError, *, ask: bool) -> Json:
        tried: set[str] = set()
        for _ in range(MOST_TOKENS):
            self.account.refusal = error
            if not (self.account.since > error.began or self.account.reload()):
                await self._replace_token(error, tried, ask)
            try:
                return await error.retry()
            except UpstreamError as again:
                if not self._is_about_token(error := again):
                    raise
        raise Trouble("Each new token was refused too.")

    async def _replace_token(self, error: UpstreamError, tried: set[str], ask: bool) -> None:
        account, scopes = self.account, []
        unattended = account.settings.grant == "client_credentials"
        if error.status == 403 and account.tokens:
            if "insufficient_scope" not in error.headers.get("www-authenticate", ""):
                raise Trouble("The sign-in is valid, but does not allow this.")
            if not (scopes := (await account.flow(error)).missing_scopes):
                raise Trouble("The server wants a scope that was asked for, and not granted.")
        elif "signed in" in tried or (account.tokens and account.tokens == self._useless):
            self._useless = account.tokens
            raise Trouble("The server refuses even a new token. Check the URL, and [oauth] resource and scopes.")
        if unattended or not (scopes or "renewed" in tried):
            tried.add("signed in" if unattended else "renewed")
            if await account.renew(error):
                return
        if ask:
            await self._ask(error, scopes)
            tried.add("signed in")
        else:
            raise SignInNeeded(self._how(scopes, in_browser=False))

    async def _ask(self, error: UpstreamError, scopes: list[str]) -> None:
        """Returns once there is a new token."""
        flow, since = await self.account.flow(error), self.account.since
        in_browser = has_browser(self.account.settings) and not self._layer.attended
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._sign_in(flow) if in_browser else self._check_possible(flow))
            self._asking.add_done_callback(self._asked)
        patience = CALL_PATIENCE if error.method == "tools/call" else START_PATIENCE
        if (await asyncio.wait([asking := self._asking], timeout=patience))[0]:
            try:
                asking.result()
            except SignInNeeded as trouble:
                raise SignInNeeded(f"{trouble} {self._how(scopes, in_browser=False)}") from None
        if self.account.since == since:
            raise SignInNeeded(self._how(scopes, in_browser=in_browser and not asking.done()))

    def _asked(self, asking: asyncio.Task[None]) -> None:
        if not asking.cancelled() and (trouble := asking.exception()):
            self._log.info("%s", trouble)

    async def _check_possible(self, flow: "Flow") -> None:
        """A wrong key gets a 401 too, and must fail at once. Guessed endpoints prove nothing until they are used."""
        if not (self._is_possible or await flow.discover()):
            async with Landing(self.account.settings, must_listen=False) as landing:
                await flow.begin(landing.uri)
        self._is_possible = True

    async def _sign_in(self, flow: "Flow") -> None:
        """Of all bridges, one opens a tab. Each watches the file, since `login` may get there first."""
        elsewhere = asyncio.create_task(self._new_token(self.account.since))
        try:
            with self.account.store.claim("browser") as ours:
                if not ours:
                    await self._check_possible(flow)
                    await asyncio.wait([elsewhere], timeout=CALL_PATIENCE)
                elif not self.account.reload():
                    await self._in_a_tab(flow, elsewhere)
        finally:
            elsewhere.cancel()

    async def _in_a_tab(self, flow: "Flow", elsewhere: asyncio.Task[None]) -> None:
        await flow.discover()
        async with Landing(self.account.settings, must_listen=True) as landing:
            pending = await flow.begin(landing.uri)
            landing.state = pending.state
            self._log.info("A browser is opened for the sign-in at %s.", pending.discovery.authorization_server.issuer)
            open_tab(pending.url, lambda opened: opened or elsewhere.cancel())
            ends: list[asyncio.Future[Any]] = [landing.arrival, elsewhere]
            await asyncio.wait(ends, timeout=TAB_SECONDS, return_when="FIRST_COMPLETED")
        if landing.arrival.done():
            try:
                await self.account.signed_in(await flow.finish(pending, landing.arrival.result()))
            except Trouble as trouble:
                raise SignInNeeded(str(trouble)) from None
            self._log.info("Signed in.")

    async def _new_token(self, since: float) -> None:
        while self.account.since == since:
            await asyncio.sleep(POLL_SECONDS)
            with contextlib.suppress(Trouble):  # the next request reports it
                self.account.reload()

    def _how(self, scopes: list[str], *, in_browser: bool) -> str:
        settings, address = self.account.settings, self.account.address
        is_plain = not (settings.model_fields_set - {"browser"} or address.ca_file or "?" in address.url)
        words = ["mcp-footbridge", "login", *([address.url] if is_plain else []), *(f"--scope={one}" for one in scopes)]
        return (
            f"The server needs {'a sign-in with more rights' if scopes else 'a sign-in'}. "
            f"{'Finish it in the browser, or run' if in_browser else 'Run'} `{shlex.join(words)}` in a terminal"
            f"{'' if is_plain else ', with the same settings as this bridge'}."
        )

    async def _await_token(self, error: UpstreamError, since: float) -> None:
        """The host has been told that there are no tools, so nothing else would try again."""
        pause: float | None = OUTAGE_SECONDS
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._new_token(since), pause)
            try:
                await (self._recover(error, ask=False) if self._is_about_token(error) else error.retry())
                break
            except UpstreamError as again:
                error, pause = again, OUTAGE_SECONDS
            except Trouble as trouble:
                self._log.debug("%s", trouble)
                pause = None if isinstance(trouble, SignInNeeded) else OUTAGE_SECONDS
            since = self.account.since
        if error.method == "tools/list":
            self._layer.tools_changed()

    async def stop(self) -> None:
        for task in filter(None, (self._asking, self._watch)):
            task.cancel()
        if self.account.renewal:
            await asyncio.wait([self.account.renewal])
