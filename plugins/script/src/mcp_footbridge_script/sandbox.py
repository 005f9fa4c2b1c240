"""Runs one script in a Monty process of its own, which is killed when the script is cancelled or out of time."""

import asyncio
import json
from collections import deque
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic_monty import AsyncMonty, CollectString, MontyError, MontyRuntimeError, MontySyntaxError, ResourceLimits

from mcp_footbridge import raise_if_cancelled, run_in_thread, write_json

from .calls import ScriptCalls
from .settings import ScriptSettings
from .spellings import DECIMAL_KEY, Spellings

MAX_ANSWER_CHARS = 4_000_000
MAX_PRINTED_BYTES = 1_000_000

# Monty starts a host's coroutine whether or not it is awaited. One that is defined in the sandbox waits, as in Python.
_PRELUDE = f"""
import asyncio, json
from decimal import Decimal as _Decimal
from json import dumps as _dumps, loads as _loads

async def _wait(number):
    text, special = await _result(number)
    if not special:
        return _loads(text)
    return _loads(
        text,
        parse_float=lambda digits: special[digits] if digits in special else float(digits),
        parse_int=lambda digits: special[digits] if digits in special else int(digits),
    )

def _mark_decimal(value):
    if not isinstance(value, _Decimal):
        raise TypeError("Object of type " + type(value).__name__ + " is not JSON serializable")
    return {{"{DECIMAL_KEY}": str(value)}}

def call(name, arguments=None):
    text = _dumps({{}} if arguments is None else arguments, ensure_ascii=False, default=_mark_decimal)
    return _wait(_register(name, text))
"""
_PRELUDE_FILE = "<python-input-0>"


@dataclass(frozen=True)
class Outcome:
    """How a script ended. `text` is its answer, or the reason why it failed."""

    text: str
    failed: bool
    printed: str


class _UnusableAnswer(Exception):
    """The script has run to its end, but its value cannot be given to the model."""


async def run_code(code: str, calls: ScriptCalls, settings: ScriptSettings) -> Outcome:
    """Run a script to its end, and stop its calls. Only a cancellation is raised."""
    printed = CollectString(MAX_PRINTED_BYTES)
    try:
        async with asyncio.timeout(settings.timeout):
            value = await _evaluate(code, calls, settings, printed)
            if not calls.exceeded:
                only_printed = value is None and printed.output
                text = "" if only_printed else await run_in_thread(_render, value, calls.spellings)
                return Outcome(text, False, printed.output)
        reason = f"The script passed a limit. {calls.exceeded} Divide the work."
    except TimeoutError:
        reason = f"The script was stopped after {settings.timeout:g} s ([script] timeout). Divide the work."
    except (MontyRuntimeError, MontySyntaxError) as error:
        reason = _describe_error(error)
    except _UnusableAnswer as error:
        reason = f"The script ran to its end, but its last expression cannot be returned: {error}."
    except Exception as error:  # Whatever becomes of the sandbox, the model must still hear of the writes.
        kind = "crashed" if isinstance(error, MontyError) else "failed"
        reason = f"The script's sandbox {kind}: {type(error).__name__}: {error}"
    return Outcome(reason, True, printed.output)


async def _evaluate(code: str, calls: ScriptCalls, settings: ScriptSettings, printed: CollectString) -> Any:
    limits: ResourceLimits = {
        "max_memory": settings.memory_bytes,
        "max_feed_duration_secs": settings.timeout + 1,  # This ends a busy process even if the bridge is killed.
        "max_suspensions": 1000 + 10 * settings.max_calls,  # Each call takes several round trips to the bridge.
    }
    functions = {"_register": calls.register, "_result": calls.result}
    # With a minimum, the pool would replace a killed process, and an exit during that start can leave it behind.
    async with AsyncMonty(min_processes=0, max_processes=1) as pool, pool.checkout(limits=limits) as session:
        try:
            await session.feed_run(_PRELUDE, external_lookup=functions, print_callback=printed)
            return await session.feed_run(code, external_lookup=functions, print_callback=printed)
        finally:
            calls.stop()


def _describe_error(error: MontyRuntimeError | MontySyntaxError) -> str:
    frames = [frame for frame in error.traceback() if frame.filename != _PRELUDE_FILE]
    message = error.display("type-msg")[:MAX_PRINTED_BYTES]
    if isinstance(error.exception(), MemoryError):
        message += f". The limits are [script] memory_bytes, and {MAX_PRINTED_BYTES:,} printed bytes. Keep less."
    if not frames:
        return f"The script failed: {message}"
    return f"The script failed at line {frames[-1].line}: {(frames[-1].source_line or '').strip()}\n{message}"


def _render(value: Any, spellings: Spellings) -> str:
    """Return a string as it is, and any other value as compact JSON.

    A small value that holds the same list many times can have a huge text, so the size is checked along the way.
    """
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)
    pieces, size = [], 0
    try:
        for piece in [value] if isinstance(value, str) else encoder.iterencode(value):
            raise_if_cancelled()
            size += len(piece)
            if size > MAX_ANSWER_CHARS:
                raise _UnusableAnswer(f"it has more than {MAX_ANSWER_CHARS:,} characters. Return less")
            pieces.append(piece)
        if isinstance(value, str):
            return value
        return write_json(spellings.from_sandbox("".join(pieces), allows_nan=True), compact=True)
    except (TypeError, ValueError, RecursionError) as error:
        raise _UnusableAnswer(f"{error}. Return lists, dicts, strings and numbers") from None


def _plain(value: Any) -> Any:
    """Return a form that JSON has for a value that it lacks."""
    if isinstance(value, set | frozenset | deque):
        return list(value)
    if isinstance(value, Decimal) and value.is_finite():
        return {DECIMAL_KEY: str(value)}
    if isinstance(value, date | time | timedelta | Decimal):
        return str(value)
    raise TypeError(f"JSON has no form for {type(value).__name__}")
