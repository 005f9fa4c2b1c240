"""Makes the tool calls of one script, within its limits. Arguments and results cross to the sandbox as JSON text."""

import asyncio
from dataclasses import dataclass, field

from mcp_footbridge import (
    BridgeError,
    Call,
    CallRecord,
    Json,
    Layer,
    block_text,
    result_blocks,
    result_data,
    result_error,
    result_http,
    run_in_thread,
)

from .settings import ScriptSettings
from .spellings import Spellings

MAX_ARGUMENT_CHARS = 16_000_000
"""The limit for all of a script's arguments together, as the bridge keeps them for the report."""
MAX_CALL_CHARS = 2_000_000
"""The limit for one call's arguments, as parsing them holds up other calls."""
MAX_NAME_CHARS = 1000

Answer = tuple[str, Json]
"""A call's value, as `Spellings.for_sandbox` gives it."""


@dataclass
class ToolCall:
    """One `call(…)` of a script, and what is known of it."""

    name: str
    arguments: Json
    record: CallRecord = field(default_factory=CallRecord)
    task: asyncio.Task[Answer] | None = None
    """It is None until the script awaits the call."""
    answered: bool = False
    """Whether the call came to its own end, with a result or an error, and was not cut short."""
    error: str | None = None
    has_more: bool = False
    """Whether a REST API has announced a further page, which the call's value does not show."""
    has_media: bool = False
    """Whether the result has an image, a sound, a file or a link, which the call's value does not hold."""


class ScriptCalls:
    """Owns the calls of one script. The script can reach `register` and `result`, so they trust no argument."""

    def __init__(self, layer: Layer, parent: Call, settings: ScriptSettings) -> None:
        self._layer, self._parent, self._settings = layer, parent, settings
        self._slots = asyncio.Semaphore(settings.max_concurrent_calls)
        self._argument_chars = 0
        self._stopped = False
        self.spellings = Spellings()
        self.made: list[ToolCall] = []
        self.exceeded: str | None = None
        """The message of the limit that the script has passed. That fails it even if it catches the exception."""

    def register(self, name: object, arguments_json: object) -> int:
        """Note a call without starting it, and return its number."""
        if not (isinstance(name, str) and len(name) <= MAX_NAME_CHARS and isinstance(arguments_json, str)):
            raise TypeError("call() takes a tool's name, and a dict of arguments.")
        if len(arguments_json) > MAX_CALL_CHARS:
            raise ValueError(f"The arguments of {name} have more than {MAX_CALL_CHARS:,} characters. Send less.")
        self._argument_chars += len(arguments_json)
        if len(self.made) >= self._settings.max_calls:
            self.exceeded = f"A script may make at most {self._settings.max_calls} calls ([script] max_calls)."
        elif self._argument_chars > MAX_ARGUMENT_CHARS:
            self.exceeded = f"A script's arguments may have at most {MAX_ARGUMENT_CHARS:,} characters in all."
        if self.exceeded:
            raise RuntimeError(f"{self.exceeded} Divide the work.")
        arguments = self.spellings.from_sandbox(arguments_json)
        if not isinstance(arguments, dict):
            raise TypeError(f"The arguments of {name} must be a dict.")
        self.made.append(ToolCall(name, arguments))
        return len(self.made) - 1

    async def result(self, number: int) -> Answer:
        """Start a registered call, once only, and return its value as JSON. Raises `RuntimeError` if it fails."""
        call = self.made[number]
        if self._stopped or self.exceeded:  # Monty may start this coroutine after the script has ended.
            raise RuntimeError(self.exceeded or "The script has ended.")
        call.task = call.task or asyncio.create_task(self._make(call))
        return await call.task

    def stop(self) -> None:
        """Cancel the calls that wait or are in flight, and let no other start."""
        self._stopped = True
        for task in self._tasks():
            if not task.cancelling():
                task.cancel()

    async def settle(self) -> None:
        """Wait for the calls that `stop` has cancelled, so that their records are final."""
        await asyncio.gather(*self._tasks(), return_exceptions=True)

    def _tasks(self) -> list[asyncio.Task[Answer]]:
        return [call.task for call in self.made if call.task]

    async def _make(self, call: ToolCall) -> Answer:
        async with self._slots:
            try:
                result = await self._layer.call(call.name, call.arguments, parent=self._parent, record=call.record)
            except BridgeError as error:
                call.error = self._layer.mask(error.message)
            else:
                if result.get("isError"):
                    call.error = self._layer.mask_answer(result_error(result))
            call.answered = not call.record.cancelled
            if call.error is not None:
                raise RuntimeError(f"{call.name} failed: {call.error}")
            call.has_more = result_http(result).get("more") is True
            call.has_media = any(block_text(block) is None for block in result_blocks(result))
            return await run_in_thread(self._as_json, result)

    def _as_json(self, result: Json) -> Answer:
        # Parsing may bring out a secret that was escaped, and a script could respell it so that no later mask fits.
        return self.spellings.for_sandbox(self._layer.mask_answer(result_data(result)))
