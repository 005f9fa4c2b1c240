"""Renews a dead session and rides out an outage, without ever running a write twice."""

import asyncio
import time
from typing import TYPE_CHECKING, cast

from mcp_footbridge import BridgeError, Field, Json, Plugin, Settings, UpstreamError, hook, is_read_only, matches

from .rules import Verdict, is_outage, is_read, judge, refused_alike, retry_after

if TYPE_CHECKING:
    from tenacity import RetryCallState

FIRST_DELAY, LONGEST_DELAY = 0.1, 2.0
WATCH_DELAY, LONGEST_WATCH_DELAY = 3.0, 12.0


class ReinitSettings(Settings):
    budget: float = Field(20, ge=0)
    """Seconds for which one request is tried again."""
    safe_tools: list[str] = []
    """Globs of the tools that may run twice, beside those annotated read-only."""


class Reinit(Plugin):
    stage = "connect"
    always = True
    settings: ReinitSettings

    _renewed = False
    _watch: asyncio.Task[None] | None = None

    @hook
    async def on_upstream_error(self, error: UpstreamError) -> Json | None:
        began = time.monotonic()
        verdict = await self._settle(error)
        if verdict is Verdict.NEVER:
            return None
        if verdict is Verdict.SESSION_REFUSED:  # the usual case, which needs no delay and no budget
            try:
                return await error.retry()
            except UpstreamError as again:
                if await self._settle(error := again) is Verdict.NEVER:
                    raise
        return await self._persist(error, began)

    async def _persist(self, error: UpstreamError, began: float) -> Json:
        import tenacity  # most conversations never need it

        backoff = tenacity.wait_exponential(FIRST_DELAY, LONGEST_DELAY) + tenacity.wait_random(0, 2 * FIRST_DELAY)
        latest, known = error, True

        async def attempt() -> Json:
            nonlocal latest, known
            if known:  # the first attempt is the one that has already failed
                known = False
                raise tenacity.TryAgain
            try:
                return await latest.retry()
            except UpstreamError as again:
                if await self._settle(latest := again) is Verdict.NEVER:
                    raise
                raise tenacity.TryAgain from again

        def delay(state: "RetryCallState") -> float:
            return max(backoff(state), retry_after(latest))

        budget = self.settings.budget
        stop = tenacity.stop_before_delay(budget - (time.monotonic() - began))
        try:
            return cast(Json, await tenacity.AsyncRetrying(retry=tenacity.retry_never, wait=delay, stop=stop)(attempt))
        except tenacity.RetryError:
            wanted = f" It asks for a pause of {retry_after(latest):.0f} s." if retry_after(latest) >= 1 else ""
            latest.message += f"{wanted} The budget of {budget:g} s for trying again ([reinit] budget) is spent."
            if (greeting := latest.stand_in()) is None:
                raise latest from None
        self.log.warning("%s The host is served without it until it is back.", latest)
        self.on_stop()
        self._watch = asyncio.create_task(self._await_return(latest))
        return greeting

    async def _await_return(self, error: UpstreamError) -> None:
        while True:
            await asyncio.sleep(min(max(WATCH_DELAY, retry_after(error)), LONGEST_WATCH_DELAY))
            try:
                await error.retry()
                return
            except UpstreamError as again:
                if judge(again) is Verdict.NEVER and judge(error) is not Verdict.NEVER:
                    self.log.warning("The upstream is back, but cannot be used. %s", again)
                error = again

    @hook
    def on_stop(self) -> None:
        if self._watch:
            self._watch.cancel()

    async def _settle(self, error: UpstreamError) -> Verdict:
        """Decide for good whether to send again, and give up the session if it was refused."""
        verdict = judge(error)
        if verdict is Verdict.ASK_PING:
            if refused_alike(error, await error.ping()):
                verdict = Verdict.SESSION_REFUSED
            else:
                verdict = Verdict.IF_HARMLESS if is_outage(error) else Verdict.NEVER
        if verdict is Verdict.IF_HARMLESS and not await self._is_harmless(error):
            return Verdict.NEVER
        if verdict is Verdict.SESSION_REFUSED:
            error.may_have_run = False
            error.drop_session()
            if not self._renewed:
                self._renewed = True
                self.log.info("The upstream's session has ended, so a new one is opened, now and whenever needed.")
        return verdict

    async def _is_harmless(self, error: UpstreamError) -> bool:
        if error.tool is None:
            return is_read(error.method)
        if matches(error.tool, self.settings.safe_tools):
            return True
        try:
            tools = await asyncio.wait_for(self.layer.tools(), max(self.settings.budget, 1))
        except (BridgeError, TimeoutError):
            return False
        return is_read_only(tools.get(error.tool))
