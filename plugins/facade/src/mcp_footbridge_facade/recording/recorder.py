"""Watches a real run of an action, and makes a test of it."""

import copy
import json
import sys
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from mcp_footbridge import (
    BridgeError,
    Call,
    Event,
    Json,
    Plugin,
    current_variables,
    hook,
    is_read_only,
    join_name,
    matches,
    result_http,
    split_name,
    subschemas,
    write_json,
)
from mcp_footbridge.commands import Client, is_terminal

from .clocks import RecordingClock, is_poll
from .compare import answer_of
from .model import Exchange
from .outcomes import effect_of, keys_of_error, keys_of_result
from .project import RECORDER_ORDER, Project

LONGEST_NAME = 80
_FORMAT_KEYS = ("failure", "effect", "status", "code", "now", "times", "run_id")  # Masking one would damage the file.


@dataclass
class _Seen:
    """An exchange, with what decides how it is written."""

    keys: Json
    is_write: bool = False
    is_undo: bool = False
    result: Json | None = None


class Recorder:
    """Owns what has been seen of one run. Open the bridge with `plugins()`, and call the action with `clock`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.clock = RecordingClock()
        self._tools: dict[str, Json] = {}
        self._planned: set[str] = set()
        self._reads: dict[int, bool] = {}
        self._under_way: dict[int, _Seen] = {}
        self._ended: list[_Seen] = []
        self._answer: Json | None = None
        self._can_ask = is_terminal(sys.stdin)

    def plugins(self) -> dict[str, type[Plugin]]:
        recorder = self

        class AtTheUpstream(Plugin):
            """Sees tools and calls as the upstream has them."""

            stage = "describe"
            order = RECORDER_ORDER

            @hook
            def on_list(self, tools: list[Json]) -> None:
                recorder._tools.update({join_name(self.layer.upstream, tool["name"]): tool for tool in tools})

            @hook
            def on_call(self, call: Call) -> None:
                recorder._begin(join_name(self.layer.upstream, call.name), call)

            @hook
            def on_result(self, call: Call, result: Json) -> None:
                recorder._under_way[call.id].result = copy.deepcopy(result)

        class AboveTheFacade(Plugin):
            """Sees the action's answer before it is shortened or mended for a host."""

            stage = "present"
            order = sys.maxsize

            @hook
            def on_result(self, call: Call, result: Json) -> None:
                recorder._answer = copy.deepcopy(result)

            @hook
            def on_event(self, event: Event) -> None:
                recorder._on_event(event)

        return {"_recorder": AtTheUpstream, "_answer_recorder": AboveTheFacade}

    def listen_to_questions(self, client: Client) -> None:
        async def ask(params: Json) -> Json:
            form = params.get("requestedSchema")
            # A replay has no server to ask a question of its own, and the call's result holds what came of it.
            is_confirm = isinstance(form, dict) and form.get("required") == ["confirmed"]
            is_servers = bool(self._under_way) and not is_confirm
            answer = await client.ask_person(params)
            keys = {"question": params.get("message"), "confirm": answer["action"] == "accept"}
            if keys["confirm"] and not is_confirm:
                keys["fields"] = answer["content"]
            if not is_servers:
                self._end(_Seen(keys), moves_clock=True)
            return answer

        if self._can_ask:
            client.answer_questions(ask)

    def _begin(self, tool: str, call: Call) -> None:
        secret = self._project.secret_arguments(tool)
        arguments = {key: value for key, value in call.arguments.items() if key not in secret}
        keys = {"step": call.record.step, "tool": tool, "arguments": copy.deepcopy(arguments)}
        keys["page"] = result_http(call.params).get("next")
        keys = {key: value for key, value in keys.items() if value is not None}
        self._under_way[call.id] = _Seen(keys, not self._reads.get(call.id), call.record.undo)

    def _on_event(self, event: Event) -> None:
        call = event.call
        if event.kind == "plan":
            self._planned.add(self._project.own_name(call.name))
        elif event.kind == "send":
            self._reads[call.id] = is_read_only(event.tool)
        elif event.kind == "end" and call.id in self._under_way:
            seen = self._under_way.pop(call.id)
            if seen.result is not None:  # An action in Python names no step, and may read the text as it stands.
                seen.keys.update(keys_of_result(seen.result, keeps_text=call.record.step is None))
            elif event.error:
                seen.keys.update(keys_of_error(event.error))
            if seen.is_write and call.record.effect != effect_of(Exchange.model_construct(**seen.keys)):
                seen.keys["effect"] = call.record.effect
            self._end(seen, moves_clock=seen.is_write or is_poll())

    def _end(self, seen: _Seen, *, moves_clock: bool) -> None:
        later = self.clock.move_on() if moves_clock else None
        if later:
            seen.keys["now"] = later
        self._ended.append(seen)

    def test(self, action: str, inputs: Json, outcome: Json | BridgeError, *, dry_run: bool) -> Json:
        """Return the keys of the test, with the secrets masked."""
        mask = self._project.setup.mask
        answer, failed = answer_of(outcome if isinstance(outcome, BridgeError) else mask(self._answer or outcome))
        exchanges = self._exchanges(failed)
        words = [
            f"{key}={value if isinstance(value, str) else write_json(value)}" for key, value in mask(inputs).items()
        ]
        name = " ".join(" ".join([action, *words]).split())[:LONGEST_NAME] + (" (fails)" if failed else "")
        keys = {
            "name": name,
            "action": action,
            "input": inputs,
            "env": {name: current_variables().get(name) for name in self._project.variables_in_vars()},
            "now": self.clock.was_read and self.clock.began,
            "run_id": self.clock.run_id,
            "recorded": True,
            "dry_run": dry_run,
            "fails": failed,
        }
        keys = {key: value for key, value in keys.items() if value}
        # A run that succeeded had no need to ask, and a question that is added later should show as an extra one.
        if failed and not self._can_ask:
            keys["can_ask"] = False
        return {**self._masked({**keys, "answer": answer}), "calls": list(map(self._masked, exchanges))}

    def _masked(self, keys: Json) -> Json:
        return {key: value if key in _FORMAT_KEYS else self._project.setup.mask(value) for key, value in keys.items()}

    def _exchanges(self, failed: bool) -> list[Json]:
        """Return the exchanges in the order in which they ended. Equal ones that follow each other are counted."""
        if failed:
            self._mark_last_round()
        exchanges: list[Json] = []
        previous = None
        for seen in self._ended:
            keys = {key: value for key, value in seen.keys.items() if key != "now" or self.clock.was_read}
            spelling = json.dumps(keys, default=datetime.isoformat)
            if spelling == previous:
                exchanges[-1]["times"] = exchanges[-1].get("times", 1) + 1
            else:
                exchanges.append(keys)
            previous = spelling
        return [dict(sorted(keys.items(), key=_place_of_key)) for keys in exchanges]

    def _mark_last_round(self) -> None:
        """Mark the reads that raced with the one that failed the action. A replay may cancel them sooner or later."""
        last_round: list[_Seen] = []
        for seen in self._ended:
            if seen.is_undo:
                break
            last_round = [] if seen.is_write or "tool" not in seen.keys else [*last_round, seen]
        if len({seen.keys.get("step") or id(seen) for seen in last_round}) > 1:
            for seen in last_round:
                seen.keys["optional"] = True

    def tools(self, action: str, listed: Json) -> dict[str, Json]:
        """Return the keys of each tool that a replay needs. `listed` holds the actions, those in Python too."""
        named = self._project.tools_of(action)
        needed = named | self._planned | {seen.keys.get("tool") for seen in self._ended}
        errors = json.dumps([[seen.keys.get("error"), seen.keys.get("raw")] for seen in self._ended])
        missing = [name for name in named - listed.keys() if not any(matches(known, [name]) for known in self._tools)]
        tools: dict[str, Json] = {name: {"missing": True} for name in missing}
        for name, tool in self._tools.items():
            # The facade takes the names of tools out of an error's words, so it must know those too.
            if name in needed or split_name(name, self._project.setup.upstreams)[1] in errors:
                tools[name] = self._masked(_keys_of_tool(tool, self._project.secret_arguments(name)))
        return dict(sorted(tools.items()))


def _place_of_key(item: tuple[str, Any]) -> int:
    return list(Exchange.model_fields).index(item[0])


def _keys_of_tool(tool: Json, secret_arguments: set[str]) -> Json:
    schema = copy.deepcopy(tool.get("inputSchema"))
    for node in subschemas(schema, schema):
        if isinstance(node.get("properties"), dict):
            node["properties"] = {
                key: value for key, value in node["properties"].items() if key not in secret_arguments
            }
        if isinstance(node.get("required"), list):
            node["required"] = [key for key in node["required"] if str(key) not in secret_arguments]
    parts = [("description", tool.get("description"), str), ("annotations", tool.get("annotations"), dict)]
    return {key: value for key, value, kind in [*parts, ("input_schema", schema, dict)] if isinstance(value, kind)}
