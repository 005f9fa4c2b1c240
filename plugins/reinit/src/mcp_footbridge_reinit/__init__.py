"""Renews a lost session and retries requests during an outage, without ever running a write twice."""

import asyncio
import importlib
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import cast

from mcp_footbridge import BridgeError, Field, Json, Plugin, Settings, UpstreamError, hook, is_read_only, matches

from .attended import AttendedPolicy
from .rules import Decision, classify, is_outage, is_read, ping_fails_alike, retry_after

# The pause between two attempts at one request grows from the first of these to the second, in seconds.
FIRST_DELAY, MAX_DELAY = 0.1, 2.0
# The pause between two attempts to reach an upstream that was down at the start lies between these.
RECONNECT_DELAY, MAX_RECONNECT_DELAY = 3.0, 12.0
PRELOAD_SECONDS = 0.3


class ReinitSettings(Settings):
    """The settings of [reinit]."""

    trusts_defaults = True

    budget: float = Field(20, ge=0)
    """Seconds for which one request is tried again."""
    safe_tools: list[str] = []
    """Globs of the tools that may run twice, beside those annotated read-only."""


class Reinit(Plugin):
    """Owns the retries for one upstream."""

    stage = "connect"
    always = True
    settings: ReinitSettings

    _logged_renewal = _logged_absence = False

    @cached_property
    def _attended_policy(self) -> AttendedPolicy:
        return AttendedPolicy(self.layer)

    @hook
    def on_start(self) -> None:
        """Import tenacity after the start, but before a failure: an import fails when no descriptor is free."""
        asyncio.get_running_loop().call_later(PRELOAD_SECONDS, importlib.import_module, "tenacity")

    @hook
    async def on_upstream_error(self, error: UpstreamError) -> Json | None:
        began = time.monotonic()
        renewed_for_401 = False

        async def decide(error: UpstreamError) -> Decision:
            nonlocal renewed_for_401
            decision = await self._decide(error)
            if decision is Decision.NEVER and not renewed_for_401 and await self._is_401_about_session(error):
                renewed_for_401 = True
                return self._drop_session(error)
            return decision

        decision = await decide(error)
        if decision is Decision.NEVER:
            return None
        if decision is Decision.SESSION_LOST:  # This is the usual case, and it needs no delay and no budget.
            try:
                return await error.retry()
            except UpstreamError as again:
                if await decide(again) is Decision.NEVER:
                    raise
                error = again
        return await self._retry_within_budget(error, began, decide)

    async def _retry_within_budget(
        self, error: UpstreamError, began: float, decide: Callable[[UpstreamError], Awaitable[Decision]]
    ) -> Json | None:
        """Retry with growing pauses. If the budget runs out, the host's handshake is answered all the same."""
        import tenacity

        backoff = tenacity.wait_exponential(FIRST_DELAY, MAX_DELAY) + tenacity.wait_random(0, 2 * FIRST_DELAY)
        latest = error
        is_first = True

        async def attempt() -> Json:
            nonlocal latest, is_first
            if is_first:  # The first attempt has already failed, so tenacity must begin with a pause.
                is_first = False
                raise tenacity.TryAgain
            try:
                return await latest.retry()
            except UpstreamError as again:
                latest = again
                if await decide(again) is Decision.NEVER:
                    raise
                raise tenacity.TryAgain from again

        def delay(state: tenacity.RetryCallState) -> float:
            return max(backoff(state), retry_after(latest))

        budget = self.settings.budget
        stop = tenacity.stop_before_delay(budget - (time.monotonic() - began))
        retrying = tenacity.AsyncRetrying(retry=tenacity.retry_never, wait=delay, stop=stop)
        try:
            return cast(Json, await retrying(attempt))
        except tenacity.RetryError:
            pause = retry_after(latest)
            if pause >= 1:
                latest.message += f" It asks for a pause of {pause:.0f} s."
            latest.message += f" The budget of {budget:g} s for trying again ([reinit] budget) is spent."
        greeting = latest.stand_in(retry_seconds=min(max(RECONNECT_DELAY, pause), MAX_RECONNECT_DELAY))
        if greeting is None:
            if latest.kind == "slow" and (self.layer.attended or self.layer.is_local()):
                return None  # The attended policy ends that wait, or the server's start_timeout does.
            raise latest
        if not self._logged_absence:
            self._logged_absence = True
            self.log.warning("%s The host is served without it until it is back.", latest)
        return greeting

    async def _decide(self, error: UpstreamError) -> Decision:
        """Decide whether to send the request again, and drop the session if it turns out to be lost."""
        if self.layer.attended:
            self._attended_policy.check(error)
        decision = classify(error)
        if decision is Decision.CHECK_WITH_PING:
            if ping_fails_alike(error, await error.ping()):
                decision = Decision.SESSION_LOST
            else:
                decision = Decision.IF_SAFE if is_outage(error) else Decision.NEVER
        if decision is Decision.IF_SAFE and not await self._is_safe_to_repeat(error):
            return Decision.NEVER
        return self._drop_session(error) if decision is Decision.SESSION_LOST else decision

    def _drop_session(self, error: UpstreamError) -> Decision:
        error.may_have_run = False
        error.drop_session()
        if not self._logged_renewal:
            self._logged_renewal = True
            self.log.info("The upstream's session has ended, so a new one is opened, now and whenever needed.")
        return Decision.SESSION_LOST

    async def _is_401_about_session(self, error: UpstreamError) -> bool:
        """Tell whether one new handshake should settle a 401. That is tried once for a request.

        Some servers refuse a dead session in the words of a bad token. A session that answers a ping is alive.
        """
        if error.status != 401 or not error.in_session or error.in_handshake or self.layer.credential_renewable:
            return False
        ping = await error.ping()
        return ping is not None and ping.kind != "answered"

    async def _is_safe_to_repeat(self, error: UpstreamError) -> bool:
        """Return whether it would do no harm if the request ran twice."""
        if error.tool is None:
            return is_read(error.method)
        if matches(error.tool, self.settings.safe_tools):
            return True
        try:
            tools = await asyncio.wait_for(self.layer.tools(), max(self.settings.budget, 1))
        except (BridgeError, TimeoutError):
            return False
        return is_read_only(tools.get(error.tool))
