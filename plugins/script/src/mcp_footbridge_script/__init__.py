"""Lets the model join tool calls in a Python script, so that their answers stay out of its context.

`sandbox` runs the code in Monty, `calls` makes and limits the script's tool calls, and `report` tells what became of
its writes. `definitions` holds what the model reads about the two tools.
"""

import asyncio
import logging

from mcp_footbridge import (
    Call,
    Event,
    Json,
    Layer,
    Plugin,
    Refusal,
    did_you_mean,
    hook,
    is_for_model,
    is_read_only,
    run_in_thread,
    split_name,
)

from .calls import ScriptCalls
from .definitions import READ_TOOL, WRITE_TOOL, read_definition, write_definition
from .report import describe_loose_ends, describe_writes
from .settings import ScriptSettings

MAX_CODE_CHARS = 100_000
LONG_TEXT_CHARS = 1000
"""What became of the writes goes before a longer answer or error, or it could end up on a page that is never read."""


class Script(Plugin):
    """The plugin. It adds the script tools, runs their scripts, and keeps a read-only script from writing."""

    stage = "present"
    judges = "nothing"
    settings: ScriptSettings

    def __init__(self, settings: ScriptSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._turns = asyncio.Semaphore(settings.max_concurrent_scripts)
        self._name_tools(set())

    def _name_tools(self, taken: set[str]) -> None:
        self._read_tool = _free_name(READ_TOOL, taken)
        self._write_tool = _free_name(WRITE_TOOL, taken) if self.settings.writes else None

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        self._name_tools({tool["name"] for tool in tools})
        tools.append(read_definition(self._read_tool, self.settings))
        if self._write_tool:
            tools.append(write_definition(self._write_tool, self._read_tool))
        return tools

    @hook
    async def on_call(self, call: Call) -> Json | None:
        if call.name not in (self._read_tool, self._write_tool):
            return None
        code = call.arguments.get("code")
        if not isinstance(code, str) or not code.strip():
            raise Refusal(f"{call.name} needs the argument code, a string of Python.")
        if len(code) > MAX_CODE_CHARS:
            raise Refusal(f"The script has more than {MAX_CODE_CHARS:,} characters, and was not run. Shorten it.")
        call.notes["script.may_write"] = call.name == self._write_tool
        return await self._run(call, code)

    @hook
    async def on_event(self, event: Event) -> None:
        """Judge a script's calls. As this happens within each call, the audit log records the refusals too."""
        call = event.call
        tool: Json | None
        if event.kind == "start" and call.parent and "script.may_write" in call.parent.notes:
            tool = await self._find_tool(call.name, call.parent)
        elif event.kind == "send":  # The tool may have changed since the start, and so may a step of an action.
            tool = event.tool
        else:
            return
        if not is_read_only(tool) and _is_within_read_only_script(call):
            remedy = f"Use {self._write_tool}." if self._write_tool else "Call it outside a script."
            if not self.layer.complete:
                remedy += " An upstream has not answered yet, and until then an action that uses it counts as a write."
            raise Refusal(f"{call.name} is not read-only, so {self._read_tool} did not call it. {remedy}")

    async def _find_tool(self, name: str, script: Call) -> Json:
        if name in (self._read_tool, self._write_tool):
            raise Refusal(f"A script cannot call {name}. Put that code into this script.")
        tools = await self.layer.tools()
        if name not in tools or not (script.notes["script.may_write"] or is_read_only(tools[name])):
            await self.layer.look_again(split_name(name)[0], script)  # No stored or expired list may refuse a call.
            tools = await self.layer.tools()
        if name not in tools and not self.layer.complete:  # Its upstream may be late.
            await self.layer.prepare([name], parent=script)
            tools = await self.layer.tools()
        if name not in tools or not is_for_model(tools[name]):
            # A host cannot keep from a script the tools that only a view of MCP Apps may call.
            for_model = [known for known, tool in tools.items() if is_for_model(tool)]
            raise Refusal(Refusal.unknown_tool(name).message + did_you_mean(name, for_model))
        return tools[name]

    async def _run(self, call: Call, code: str) -> Json:
        from .sandbox import run_code  # This imports Monty, which is slow.

        calls = ScriptCalls(self.layer, call, self.settings)
        try:
            try:
                async with self._turns:
                    outcome = await run_code(code, calls, self.settings)
            finally:
                await calls.settle()
            failed = outcome.failed
            if failed:
                remarks = describe_writes(calls.made, self.layer.mask) if call.notes["script.may_write"] else ""
            else:
                remarks = describe_loose_ends(calls.made, self.layer.mask)
            texts = [remarks, outcome.text] if len(outcome.text) > LONG_TEXT_CHARS else [outcome.text, remarks]
            texts.append(outcome.printed and f"Printed:\n{outcome.printed}")
            # The core masks each message, but would miss a secret that the script has joined and a page's end divides.
            texts = await run_in_thread(self.layer.mask_answer, texts)
        except asyncio.CancelledError:
            cause = "The bridge exited during" if self.layer.stopping else "The host cancelled"
            texts, failed = [f"{cause} {call.name}. {describe_writes(calls.made, self.layer.mask)}"], True
            self.log.log(logging.WARNING if call.notes["script.may_write"] else logging.INFO, "%s", texts[0])
            if not self.layer.stopping:
                raise
            call.record.cancelled = True
        return {"content": _blocks(texts), **({"isError": True} if failed else {})}


def _blocks(texts: list[str]) -> list[Json]:
    """Give each text a block, so that an answer in JSON can still be selected from. Some hosts join them as is."""
    *others, last = [text for text in texts if text] or [""]
    return [{"type": "text", "text": text} for text in [*(f"{other}\n" for other in others), last]]


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name = "bridge_" + name
    return name


def _is_within_read_only_script(call: Call) -> bool:
    parent = call.parent
    return parent is not None and (parent.notes.get("script.may_write") is False or _is_within_read_only_script(parent))
