"""Works out which tool the model means, and checks the arguments before anything is sent."""

import difflib
from collections.abc import Collection

from mcp_footbridge import (
    Call,
    Json,
    Layer,
    NameTable,
    Refusal,
    ToolNames,
    is_for_model,
    is_read_only,
    raise_if_cancelled,
    read_json,
    run_in_thread,
    split_name,
)

from .arguments import Checker
from .callers import GENERAL, Caller, Callers, upstream_in
from .definitions import DESCRIBE, FIND, NAMES, WRITE, letters
from .finder import absence
from .listing.hints import formats, stems
from .listing.usage import Usage
from .notation import signature, word

REMARK = "search.remark"
"""Under this key, a call's notes have what the model is told along with the result."""
MAX_NAME_CHARS = 1000
MAX_CANDIDATES, NEAREST, MIN_SIMILARITY = 5, 3, 0.5
SUGGESTION_CHARS = 400


class Calls:
    """Serves `describe_tool` and the tools that call. It owns the schemas that it has compiled."""

    def __init__(self, layer: Layer, usage: Usage | None) -> None:
        """There is a `usage` if signatures are on."""
        self._layer, self._usage = layer, usage
        self._options = layer.call_options if usage else {}
        self._checkers: dict[str, Checker] = {}
        self._callers: tuple[NameTable, set[str], Callers] | None = None

    async def callers(self) -> Callers:
        table, absent = await self._layer.names(), set(self._layer.absences())
        if self._callers is None or self._callers[:2] != (table, absent):
            self._callers = table, absent, Callers(table, absent)
        return self._callers[2]

    async def upstreams_caller(self, call: Call) -> Caller | None:
        """Return the `NAME_read` or `NAME_write` that a call is for, if it is for one."""
        upstream = upstream_in(call.name) if self._usage else None
        if upstream is None:
            return None
        if upstream and call.name not in (await self.callers()).by_name and call.name not in await self._layer.tools():
            await self._layer.look_again(upstream, call)  # The host may have kept its list, and the upstream be late.
        return (await self.callers()).by_name.get(call.name)

    async def describe(self, call: Call) -> Json:
        name = _name_in(call)
        row = (await self._layer.names()).find(name)
        if row is None:  # Its upstream may be lazy or late.
            await self._layer.prepare([name], parent=call)
            row, upstream = (await self._layer.names()).find(name), split_name(name)[0]
            if row is None and upstream and upstream in self._layer.absences():
                raise Refusal(absence(upstream, self._layer))
        return (await self._tool_meant(row.name if row and is_for_model(row.tool) else name, GENERAL[WRITE])).tool

    async def real_call(self, call: Call, caller: Caller) -> Call:
        """Return the call of the real tool. Raises `Refusal` if it must not be sent."""
        name = _name_in(call)
        name = caller.full_name(name, await self._layer.names()) if caller.upstream else name
        real = await self._layer.resolve(call.replace(name=name, arguments=_arguments_in(call, self._options)))
        given, table = real.name, await self._layer.names()
        spellings = [] if table.find(given) else _other_spellings(given, table, caller)
        if len(spellings) == 1:
            real = await self._layer.resolve(real.replace(name=spellings[0].name))
        if table.find(real.name):
            call.record.tool = real.name
        options = {key: value for key, value in call.arguments.items() if key in self._options}
        if self._options:
            real = await self._layer.apply_options(real, options)
        if real.name not in NAMES:
            await self._layer.redirect(real)  # The tools may have been stored ones until now.
        row = await self._tool_meant(given, caller)
        if row.name != real.name or (row.name != given and not is_read_only(row.tool)):
            # A host's permission, or the person's, was given for the name as the model wrote it.
            raise await self._unknown(given, [row], caller)
        if caller.reads and not is_read_only(row.tool):
            raise caller.not_read_only(row.name)
        if self._usage:
            self._usage.count(row.name)  # A wrong guess counts too, since that tool needs its signature most.
        return await self._checked(real, row, caller)

    async def _checked(self, real: Call, row: ToolNames, caller: Caller) -> Call:
        checker = self._checkers.get(row.name)
        if checker is None or checker.tool is not row.tool:
            checker = self._checkers[row.name] = Checker(row.tool)
        arguments, problems = checker.check(real.arguments)
        if self._usage:  # The model is invited to guess, so a guess that the server ignores must not go unnoticed.
            problems = problems or checker.misplaced(arguments)
            ignored = ", ".join(map(word, checker.undeclared(arguments)))[:200]
            real.notes[REMARK] = ignored and f"[The server may have ignored {ignored}. {self._usage_of(row, caller)}]"
        if problems:
            faults = "; ".join(problems)
            raise Refusal(f"The arguments do not fit, so nothing was sent: {faults}. {self._usage_of(row, caller)}")
        if arguments is not real.arguments:
            real = real.replace(arguments=arguments)
            await self._layer.redirect(real)  # A text that was read as JSON may have spelled a mask.
        return real

    def _usage_of(self, row: ToolNames, caller: Caller) -> str:
        tool = self._layer.mask_answer(row.tool)
        hints = "".join(f" {name}: {hint}." for name, hint in list(formats(tool).items())[:10])
        return f"The signature is {signature(tool, name=caller.label(row))}.{hints} {DESCRIBE} has the details."

    async def _tool_meant(self, name: str, caller: Caller) -> ToolNames:
        """Return the tool of that name, or else the only one that is spelled alike. Raises `Refusal` otherwise."""
        table = await self._layer.names()
        row = table.find(name)
        if row and is_for_model(row.tool) and caller.reaches(row):
            return row
        if name in NAMES:
            raise Refusal(f"{name} is one of the search's own tools. Call it directly.")
        spellings = _other_spellings(name, table, caller)
        if len(spellings) == 1:
            return spellings[0]
        raise await self._unknown(name, spellings or await run_in_thread(_nearest, name, table, caller), caller)

    async def _unknown(self, name: str, candidates: list[ToolNames], caller: Caller) -> Refusal:
        """Say that there is no such tool, with all that the model needs to call one of the candidates instead."""
        callers = await self.callers()
        labels, lines = [], []
        for row in candidates[:MAX_CANDIDATES]:
            if caller.upstream:
                through = callers.caller_of(row)
                label, mark = through.label(row), f"through {through.name}"
            else:
                label, mark = row.name, "[read]" if is_read_only(row.tool) else "[write]"
            labels.append(word(label))
            lines.append(f"{signature(row.tool, SUGGESTION_CHARS, name=label)} {mark}")
        plain = split_name(name, [caller.upstream or ""])[1]
        subject = f"No tool of {caller.upstream}" if caller.upstream else "No tool"
        hint = f" Did you mean {' or '.join(dict.fromkeys(labels))}?" if labels else ""
        head = f"{subject} has the name {plain!r}, so nothing was sent.{hint} {FIND} searches for tools."
        return Refusal("\n".join([head, *lines]))


def _name_in(call: Call) -> str:
    name = call.arguments.get("name")
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARS):
        raise Refusal(f"{call.name} needs name, the name of a tool as {FIND} gives it.")
    return name


def _arguments_in(call: Call, options: Collection[str]) -> Json:
    strays = sorted(call.arguments.keys() - {"name", "arguments", *options})
    if strays:  # If they were dropped, the tool would run without what the model meant to give it.
        taken = ", ".join(["name", *options])
        raise Refusal(f"{call.name} takes only {taken} and arguments. Put {', '.join(strays)[:200]} inside arguments.")
    arguments = call.arguments.get("arguments")
    if isinstance(arguments, str):
        try:
            arguments = read_json(arguments.strip() or "{}")
        except ValueError as error:
            raise Refusal(f"arguments is text that is not JSON, so nothing was sent: {error}.") from None
    if not isinstance(arguments, dict | None):
        raise Refusal('arguments must be an object, such as {"id": 7}. Nothing was sent.')
    return arguments or {}


def _other_spellings(name: str, table: NameTable, caller: Caller) -> list[ToolNames]:
    """Return the tools whose names differ only in case and punctuation, or in having the upstream's name in front."""
    wanted = letters(name)
    alike = [row for row in table if wanted in (letters(row.name), letters(split_name(row.name)[1]))]
    return [row for row in alike if wanted and is_for_model(row.tool) and caller.reaches(row)]


def _nearest(name: str, table: NameTable, caller: Caller) -> list[ToolNames]:
    """Return the tools whose names are most like this one, in their letters or in their words."""
    given = split_name(name, [caller.upstream or ""])[1]
    upstream, plain = split_name(given)
    words, matcher = stems(plain), difflib.SequenceMatcher(b=plain.lower()[:100])

    def similarity(row: ToolNames) -> float:
        raise_if_cancelled()
        own = split_name(row.name)[1]
        if not caller.reaches(row):  # Another upstream's tool is meant only if the model has its very name.
            return float(given in (row.name, own))
        matcher.set_seq1(own.lower()[:100])
        own_words = stems(own)
        by_words = 2 * len(words & own_words) / max(1, len(words) + len(own_words))
        by_letters = matcher.ratio() if matcher.quick_ratio() >= MIN_SIMILARITY else 0
        return max(by_words, by_letters) * (0.8 if upstream and row.upstream != upstream else 1)

    scores = {row: similarity(row) for row in table if is_for_model(row.tool)}
    return sorted((row for row in scores if scores[row] >= MIN_SIMILARITY), key=scores.__getitem__, reverse=True)[
        :NEAREST
    ]
