"""Repeats a read until its result is the awaited one, and words the error of a wait that ends without it.

A wait continues through an outage: a failed connection, HTTP 408, 429 or 5xx, JSON-RPC -32603, or a tool's error that
reads like one of these. A wait that runs out, or whose credential is refused, undoes nothing, even in an outer action.
Any other failure undoes the earlier steps.
"""

import re
from collections.abc import Awaitable, Callable

from ..actions.compiler import Step
from ..calls.results import Reply
from ..errors import ActionError
from ..runs.labels import Label, identify
from ..runs.redaction import without_addresses
from ..runs.state import RunState
from ..runs.writes import Write

LAST_POLL_SECONDS = 1.0
"""How long a poll may go on after the wait's own time is up."""
MAX_STARTED_SHOWN = 100
_ORIGIN = re.compile(r"^(\w+:)?//[^/?]*")


async def wait(
    state: RunState,
    step: Step,
    label: Label,
    poll: Callable[[], Awaitable[Reply]],
    is_awaited: Callable[[Reply], Awaitable[bool]],
) -> Reply:
    """Return the first reply that is awaited. Raises `ActionError`.

    Neither an outage nor a refused credential says anything about the job, so neither has it undone. The wait outlasts
    an outage. It ends at a refused credential, since further attempts could lock the account.
    """
    clock, settings = state.clock, step.settings
    began = clock.monotonic()
    deadline = began + settings.timeout
    latest = "No answer came."
    while True:
        try:
            async with clock.time_limit(max(deadline - clock.monotonic(), 0) + LAST_POLL_SECONDS):
                reply = await poll()
        except TimeoutError:
            break
        except ActionError as error:
            if error.cause == "request" or error.keeps_writes:
                raise
            if error.cause in ("credential", "maybe_credential"):
                message = f"{str(error).rstrip('.')}.{_what_was_started(state.writes)}"
                raise ActionError(message, keeps_writes=True, cause=error.cause) from None
            latest = f"Its last poll failed. {str(error).rstrip('.')}."
        else:
            if await is_awaited(reply):
                return reply
            latest = f"Its last result was {without_addresses(identify(reply.value))}."
        now = clock.monotonic()
        if now >= deadline:
            break
        if state.undoes is None:  # An undo may outlive its request, and no progress may follow the answer.
            progress = f"Waiting for {label.shown}: {now - began:.0f} of at most {settings.timeout:g} seconds."
            state.services.layer.send_progress(state.call, progress)
        await clock.sleep(min(settings.every, deadline - now))
    ran_out = f"The step {label.shown} stopped waiting after {settings.timeout:g} seconds. {latest}"
    raise ActionError(ran_out + _what_was_started(state.writes), keeps_writes=True)


def _what_was_started(writes: list[Write]) -> str:
    started = [_describe(write.label, write.reply) for write in writes if write.state == "applied" and write.reply]
    if not started:
        return ""
    return (
        " What was started may still be going on, so do not start it again, and check on it later: "
        f"{'; '.join(started[-MAX_STARTED_SHOWN:])}."
    )


def _describe(label: Label, reply: Reply) -> str:
    """Say what a write gave. An API that answers with an empty body names the job in its Location header."""
    location = reply.http.get("location")
    place = f" at {_ORIGIN.sub('', location)[:200]}" if isinstance(location, str) else ""
    return f"{label.shown} gave {without_addresses(identify(reply.value))}{place}"
