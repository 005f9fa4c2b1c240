"""Works out which tool the model means, and checks the arguments before anything is sent."""

import re
from collections.abc import Mapping

from mcp_footbridge import (
    Call,
    Json,
    Layer,
    Refusal,
    Schema,
    did_you_mean,
    is_for_model,
    is_read_only,
    read_json,
    run_in_thread,
    split_name,
)

from .definitions import DESCRIBE, FIND, NAMES, READ, WRITE, member
from .finder import absence
from .summary import signature

MAX_NAME_CHARS = 1000
MAX_CANDIDATES = 5


def not_read_only(name: str) -> Refusal:
    return Refusal(f"{name} is not marked read-only, so {READ} does not call it. Use {WRITE}.")


class Calls:
    """Serves `describe_tool` and the two tools that call. It owns the schemas that it has compiled."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._schemas: dict[str, tuple[Json, Schema | None]] = {}

    async def describe(self, call: Call) -> Json:
        name = _name_in(call)
        row = (await self._layer.names()).find(name)
        if row is None:  # Its upstream may be lazy or late.
            await self._layer.prepare([name], parent=call)
            row, upstream = (await self._layer.names()).find(name), split_name(name)[0]
            if row is None and upstream and upstream in self._layer.absences():
                raise Refusal(absence(upstream, self._layer))
        return await _tool_meant(row.name if row and is_for_model(row.tool) else name, await self._layer.tools())

    async def real_call(self, call: Call) -> Call:
        """Return the call of the real tool. Raises `Refusal` if it must not be sent."""
        real = await self._layer.resolve(call.replace(name=_name_in(call), arguments=_arguments_in(call)))
        given, tools = real.name, await self._layer.tools()
        spellings = [] if given in tools else _other_spellings(given, tools)
        if len(spellings) == 1:
            real = await self._layer.resolve(real.replace(name=spellings[0]))
        name = real.name
        if name in tools:
            call.record.tool = name
        if name not in NAMES:
            await self._layer.redirect(real)  # The tools may have been stored ones until now.
            tools = await self._layer.tools()
        tool = await _tool_meant(given, tools)
        if tool["name"] != name or (name != given and not is_read_only(tool)):
            # A host's permission, or the person's, was given for the name as the model wrote it.
            raise Refusal(f"No tool has the name {given!r}, so nothing was sent. Did you mean {tool['name']}?")
        if call.name == READ and not is_read_only(tool):
            raise not_read_only(name)
        problems = self._problems(tool, real.arguments)
        if problems:
            usage = f"The signature is {signature(tool)}, and {DESCRIBE} has the details."
            raise Refusal(f"The arguments do not fit, so nothing was sent: {'; '.join(problems)}. {usage}")
        return real

    def _problems(self, tool: Json, arguments: Json) -> list[str]:
        compiled_for, schema = self._schemas.get(tool["name"], (None, None))
        if compiled_for is not tool:
            try:
                schema = Schema(member(tool, "inputSchema"), lenient=True)
            except ValueError:  # The upstream has to judge arguments whose schema cannot be used.
                schema = None
            self._schemas[tool["name"]] = tool, schema
        return schema.problems(arguments) if schema else []


def _name_in(call: Call) -> str:
    name = call.arguments.get("name")
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARS):
        raise Refusal(f"{call.name} needs name, the name of a tool as {FIND} gives it.")
    return name


def _arguments_in(call: Call) -> Json:
    strays = sorted(call.arguments.keys() - {"name", "arguments"})
    if strays:  # If they were dropped, the tool would run without what the model meant to give it.
        raise Refusal(f"{call.name} takes only name and arguments. Put {', '.join(strays)[:200]} inside arguments.")
    arguments = call.arguments.get("arguments")
    if isinstance(arguments, str):
        try:
            arguments = read_json(arguments.strip() or "{}")
        except ValueError as error:
            raise Refusal(f"arguments is text that is not JSON, so nothing was sent: {error}.") from None
    if not isinstance(arguments, dict | None):
        raise Refusal('arguments must be an object, such as {"id": 7}. Nothing was sent.')
    return arguments or {}


async def _tool_meant(name: str, tools: Mapping[str, Json]) -> Json:
    """Return the tool of that name, or else the only one that is spelled alike. Raises `Refusal` with a suggestion."""
    if name in tools and is_for_model(tools[name]):
        return tools[name]
    if name in NAMES:
        raise Refusal(f"{name} is one of the search's own tools. Call it directly.")
    spellings = _other_spellings(name, tools)
    if len(spellings) == 1:
        return tools[spellings[0]]
    if spellings:
        hint = f" Did you mean {' or '.join(spellings[:MAX_CANDIDATES])}?"
    else:
        hint = await run_in_thread(did_you_mean, name, [known for known in tools if is_for_model(tools[known])])
    raise Refusal(f"No tool has the name {name!r}.{hint} {FIND} searches for tools.")


def _other_spellings(name: str, tools: Mapping[str, Json]) -> list[str]:
    """Return the names that differ only in case and punctuation, or in having the upstream's name in front."""
    letters = _letters(name)
    alike = [known for known in tools if letters in (_letters(known), _letters(split_name(known)[1]))]
    return [known for known in alike if letters and is_for_model(tools[known])]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
