"""Runs a test through today's facade and policies, over a stand-in for each upstream.

Plugins that serve one upstream, keep records or shape answers do not run, such as `secrets_env`, `reinit`, `pin`,
`cache`, `audit` and `truncate`. So a test holds a call's outcome after its retries. An action in Python gets recorded
results from its tools, but whatever else its code does is real.

A masked input need not fit the action's schema, but the guard checks it like any argument. If the guard refuses it, the
test needs a made-up value in place of `[masked]`.
"""

import contextlib
import json
import logging
import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace

from mcp_footbridge import (
    Address,
    BridgeError,
    Call,
    Json,
    Layer,
    Plugin,
    Settings,
    did_you_mean,
    hook,
    is_read_only,
    join_name,
    result_http,
    split_name,
    write_toml,
)

from .. import notes
from .clocks import ReplayClock
from .compare import MASK, WILDCARD, answer_differences, answer_of
from .model import Suite, Test, Tool
from .outcomes import effect_of, outcome_of
from .project import STAND_IN_URL, Project, is_replayed
from .script import Request, Script


class Replay:
    """One replay of a test. It owns the tools that the stand-ins list, and the script from which they answer."""

    def __init__(self, project: Project, suite: Suite, test: Test) -> None:
        self._project = project
        own_name = project.own_name
        calls = [each.model_copy(update={"tool": own_name(each.tool)}) if each.tool else each for each in test.calls]
        self._test = test.model_copy(update={"calls": calls})
        self._tools = {own_name(name): tool for name, tool in [*suite.tools.items(), *test.tools.items()]}
        self._reads: set[str] = set()
        self._clock = ReplayClock(test)
        self._script = Script(self._test, self._clock, lambda tool: tool not in self._reads)

    async def run(self) -> list[str]:
        """Return a paragraph for each difference. Raises `SettingsError` if today's settings cannot start."""
        project, test = self._project, self._test
        foreign = sorted(test.env.keys() - project.public_variables)
        if foreign:
            return [f"Its env sets {foreign[0]}, which the settings do not name as a public variable."]
        with _environment(test.env):
            assumed = await self._assume_undefined_tools()
            async with project.setup.open(self._plugins(), keep=is_replayed) as client:
                client.answer_questions(self._answer_question if test.can_ask else None)
                listed = await client.tools()
                if test.action not in project.actions and test.action not in listed:
                    return [
                        f"There is no action {test.action}.{did_you_mean(test.action, [*project.actions, *listed])}"
                    ]
                # A test that fails without a call may be that of an input which the schema refused.
                unchecked = None if test.fails and not test.calls else MASK
                marks = notes.for_command(
                    lambda step: None, dry_run=test.dry_run, clock=self._clock, unchecked=unchecked
                )
                outcome: Json | BridgeError
                try:
                    outcome = await client.call(test.action, test.input, notes=marks)
                except BridgeError as error:
                    outcome = error
        differences = [*self._script.finish(), *answer_differences(test, *answer_of(outcome))]
        if differences or not test.recorded:
            return differences
        # A real run is refused if a tool is missing, even one that it would not call.
        return [
            f"The action needs {name}, which the recording does not know. "
            f"Correct the name, record the test again, or add {write_toml({}, 'tools', name).strip()} to the file."
            for name in sorted(assumed)
        ]

    async def _assume_undefined_tools(self) -> set[str]:
        """Give a definition to each tool that lacks one, and return the names of those that the test does not call.

        Such a tool takes any arguments, and is a write unless it is polled or paged.
        """
        project, test = self._project, self._test
        called = {exchange.tool for exchange in test.calls if exchange.tool}
        undefined = project.tools_of(test.action) - called - self._tools.keys()
        if undefined:  # A name may be that of an action in Python, which a tool of the same name would hide.
            async with project.setup.open(self._plugins(), keep=is_replayed) as client:
                undefined -= (await client.tools()).keys()
        repeated = project.repeated_tools(test.action)
        for name in (undefined | called) - self._tools.keys():
            self._tools[name] = Tool(read_only=name in repeated)
        return undefined

    def _plugins(self) -> dict[str, type[Plugin]]:
        replay = self

        class StandIn(Plugin):
            """Answers in an upstream's place."""

            stage = "serve"

            def __init__(self, settings: Settings, layer: Layer, log: logging.Logger) -> None:
                super().__init__(settings, layer, log)
                layer.public_variables.update(replay._project.public_variables)
                replay._restore_masking(layer)

            @hook
            def on_address(self, address: Address) -> Address:
                return replace(address, url=STAND_IN_URL, command=(), ca_file=None, speaks_mcp=False)

            @hook
            def on_request(self, method: str) -> Json | None:
                return {"tools": replay._definitions(self.layer.upstream or "")} if method == "tools/list" else None

            @hook
            async def on_call(self, call: Call) -> Json:
                return await replay._answer_call(join_name(self.layer.upstream, call.name), call)

        class Observer(Plugin):
            """Learns which tools are reads, once `annotate` has had its say."""

            order = sys.maxsize

            @hook
            def on_list(self, tools: list[Json]) -> None:
                replay._reads = {replay._project.own_name(tool["name"]) for tool in tools if is_read_only(tool)}

        return {"_stand_in": StandIn, "_observer": Observer}

    def _definitions(self, upstream: str) -> list[Json]:
        return [
            tool.definition(split_name(name, [upstream])[1])
            for name, tool in self._tools.items()
            if not tool.missing and self._project.upstream_of(name) == upstream
        ]

    def _restore_masking(self, layer: Layer) -> None:
        """Have the core refuse a write of a mask that a result held, as it does with real secrets.

        If the test sends a mask, that stands for a secret which the real run sent, or for a write that was allowed.
        """
        test = self._test
        sent = json.dumps([test.input, test.env, *(exchange.arguments for exchange in test.calls)])
        received = json.dumps([[exchange.result, exchange.error, exchange.raw] for exchange in test.calls])
        if MASK in received and MASK not in sent and WILDCARD not in sent:
            layer.add_secret(uuid.uuid4().hex)
        else:
            layer.allow_masked_writes()

    async def _answer_call(self, tool: str, call: Call) -> Json:
        page = result_http(call.params).get("next")
        exchange = await self._script.answer(Request(tool, call.arguments, call.record.step, page))
        if tool not in self._reads:
            call.record.add(effect_of(exchange))
        return outcome_of(exchange)

    async def _answer_question(self, params: Json) -> Json:
        exchange = await self._script.answer(Request(None, str(params.get("message"))))
        if not exchange.confirm:
            return {"action": "decline"}
        ticked = dict.fromkeys(params["requestedSchema"].get("required", ()), True)
        return {"action": "accept", "content": ticked if exchange.fields is None else exchange.fields}


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
