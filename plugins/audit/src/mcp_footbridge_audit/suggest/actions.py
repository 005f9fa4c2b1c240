"""Writes a chain as an action: what flowed is a template, what varied an input, and what never varied a constant."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from mcp_footbridge import Json, is_credential_name, is_read_only, looks_like_key, read_json, split_name

from ..places import words_in
from .chains import Run
from .history import MASK, Path, Source
from .links import Link, Links, can_be_named, is_whole_value, name_fit
from .safeguards import Handover, add_safeguards
from .schemas import InputSchema, can_be_written, required_at, schema_at, unique
from .templates import constant, converted, reference, template

MAX_SUMMARY_CHARS = 200


class Proposal(NamedTuple):
    """An action, with what it would have saved."""

    tools: tuple[str, ...]
    table: Json
    runs: int
    saved_calls: int
    saved_bytes: int
    notes: list[str]


class _Bound(NamedTuple):
    """What an argument is set to."""

    expression: str
    type: str
    source: int | None = None
    """The step whose result it reads, unless it reads the input."""


def short_name(tool: str) -> str:
    """Return a tool's name without its upstream's, as lower-case words that are safe in any name."""
    name = "_".join(words_in(split_name(tool)[1]))[:40].rstrip("_")
    return name if name[:1].isalpha() else f"tool_{name}".rstrip("_")


class ActionWriter:
    """Works out the action of one chain. `tools` has the definitions of its tools, and `mask` masks today's secrets."""

    def __init__(self, runs: list[Run], links: Links, tools: Mapping[str, Json], mask: Callable[[Any], Any]) -> None:
        self._links, self._mask = links, mask
        self._calls = [list(calls) for calls in zip(*runs, strict=True)]  # by step, then by run
        self._tools = [tools[call.tool] for call in runs[0]]
        # The number keeps an id apart from Jinja's and the facade's own names.
        self._ids = [f"{short_name(call.tool)}_{number}" for number, call in enumerate(runs[0], 1)]
        self._layouts = [list(dict.fromkeys(tuple(call.arguments) for call in calls)) for calls in self._calls]
        """By step, the different lists of argument paths that its calls had."""
        self._input = InputSchema()
        self._bound: dict[tuple[int, Path], _Bound] = {}
        self._related = [{step} for step in range(len(self._ids))]
        self._handovers: list[Handover] = []

    def write(self) -> Proposal | None:
        """Return the proposal, or None if the steps cannot be given what held their calls together."""
        names = tuple(calls[0].tool for calls in self._calls)
        steps: list[Json] = [{"id": id, "tool": name} for id, name in zip(self._ids, names, strict=True)]
        for number, step in enumerate(steps):
            arguments = self._object(number, ())
            if arguments:
                step["arguments"] = arguments
        if len(self._related[0]) < len(steps):
            return None
        writes = {step for step, tool in enumerate(self._tools) if not is_read_only(tool)}
        steps, notes = add_safeguards(steps, writes, self._handovers)
        table = {"description": self._description(names), "input": self._input.as_table(), "steps": steps}
        last = len(names) - 1
        # Nothing else uses what these steps read, so the model wanted it for itself.
        unused_reads = sorted(set(range(last)) - writes - {handover.giver for handover in self._handovers})
        shown = [*unused_reads, last]
        if unused_reads:
            table["output"] = {self._ids[step]: template(self._ids[step]) for step in shown}
        for read in unused_reads:
            if read < max(writes, default=0):
                notes.append(f"If the model judged {self._ids[read]} before it wrote, give that step an expect.")
        notes += self._unlisted_arguments()
        unread = [call for step, calls in enumerate(self._calls) if step not in shown for call in calls]
        runs = len(self._calls[0])
        return Proposal(names, table, runs, runs * last, sum(call.result_bytes for call in unread), notes)

    def _unlisted_arguments(self) -> Iterator[str]:
        """Yield a note on each argument that the tool has lost since, as it does if the settings fix or hide it."""
        for step, id in enumerate(self._ids):
            schema = self._schema(step)
            if "properties" in schema and not schema.get("additionalProperties"):
                for name in self._members(step, ()):
                    if schema_at(schema, (name,)) is None:
                        yield f"The tool of {id} lists no argument {name} today. If it is fixed or hidden, delete it."

    def _description(self, names: tuple[str, ...]) -> str:
        summaries = [" ".join(str(tool.get("description") or "").split()).partition(". ")[0] for tool in self._tools]
        summaries = [summary[:MAX_SUMMARY_CHARS].rstrip(".") for summary in summaries]
        parts = [f"{name} ({summary})" if summary else name for name, summary in zip(names, summaries, strict=True)]
        return f"Calls {', then '.join(parts)}."

    def _schema(self, step: int) -> Json:
        schema = self._tools[step].get("inputSchema")
        return schema if isinstance(schema, dict) else {}

    def _members(self, step: int, path: Path) -> list[Any]:
        """Return the keys or positions that an argument had in any run."""
        paths = dict.fromkeys(inner for layout in self._layouts[step] for inner in layout)
        return [inner[-1] for inner in paths if inner and inner[:-1] == path]

    def _object(self, step: int, path: Path) -> Json:
        keys = dict.fromkeys([*self._members(step, path), *required_at(self._schema(step), path)])
        return {key: self._setting(step, (*path, key)) for key in keys}

    def _setting(self, step: int, path: Path) -> Any:
        """Return what the step's `arguments` have at this path."""
        calls, layouts = self._calls[step], self._layouts[step]
        kind = self._type(step, path)
        if kind is None:
            return self._as_input(step, path)
        bound = self._earlier_argument(step, path) or self._earlier_result(step, path)
        if bound:
            self._bound[step, path] = bound
            if bound.source is not None:
                self._relate(step, bound.source)
            return template(converted(bound.expression, bound.type, kind))
        members = self._members(step, path)
        is_linked = any(self._is_linked_within(link, step, path) for link in self._links)
        is_described = all(schema_at(self._schema(step), (*path, key)) is not None for key in members)
        has_parts = all(any(inner[:-1] == path for inner in layout) for layout in layouts)
        if kind == "object" and has_parts and (is_linked or is_described):
            return self._object(step, path)
        has_one_length = all((*path, position) in layout for layout in layouts for position in members)
        if kind == "array" and has_parts and is_linked and has_one_length:
            return [self._setting(step, (*path, position)) for position in members]
        text = calls[0].value_at(path)
        is_constant = all(call.value_at(path) == text for call in calls)
        if text is not None and is_constant and self._may_be_constant(path, read_json(text)):
            return constant(read_json(text))
        return self._as_input(step, path)

    def _type(self, step: int, path: Path) -> str | None:
        """Return an argument's type, or None unless every run had the argument. Of several, the commonest counts."""
        types = [call.arguments[path].type for call in self._calls[step] if path in call.arguments]
        return max(sorted(set(types)), key=types.count) if len(types) == len(self._calls[step]) else None

    def _is_linked_within(self, link: Link, step: int, path: Path) -> bool:
        tool, others = self._calls[step][0].tool, [calls[0].tool for calls in self._calls]
        if link.tool == tool and link.earlier_tool in others and link.argument[:-1][: len(path)] == path:
            return True
        is_given_again = not link.is_result and link.earlier_tool == tool and link.tool in others
        return is_given_again and link.path[:-1][: len(path)] == path

    def _may_be_constant(self, path: Path, value: Any) -> bool:
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            return all(
                self._may_be_constant((), key) and self._may_be_constant((*path, key), part) for key, part in members
            )
        is_secret = MASK in str(value) or self._mask(value) != value or looks_like_key(str(value), "certain")
        has_credential_name = any(is_credential_name(str(key), "likely") for key in path)
        is_credential = has_credential_name and not isinstance(value, bool)
        return can_be_written(value) and not is_secret and not is_credential

    def _link(self, step: int, path: Path, earlier: int, earlier_path: Path, *, is_result: bool) -> Link:
        return Link(self._calls[step][0].tool, path, self._calls[earlier][0].tool, is_result, earlier_path)

    def _earlier_argument(self, step: int, path: Path) -> _Bound | None:
        """Return what an earlier step is given, if this argument had the same value in every run."""
        found = None
        for (earlier, earlier_path), bound in self._bound.items():
            is_linked = self._link(step, path, earlier, earlier_path, is_result=False) in self._links
            if earlier == step or not (is_linked or earlier_path[-1] == path[-1]):
                continue
            pairs = zip(self._calls[earlier], self._calls[step], strict=True)
            if all(one.arguments[earlier_path].origin == other.arguments[path].origin for one, other in pairs):
                found = found or bound
                if is_linked:
                    self._relate(step, earlier)
        return found

    def _earlier_result(self, step: int, path: Path) -> _Bound | None:
        """Return the place in an earlier step's result that had this argument's value in every run."""
        for earlier in range(step):
            places = self._places_in_every_run(step, path, earlier)
            for place, sources in places.items():
                if self._link(step, path, earlier, place, is_result=True) in self._links:
                    others = [other for other in places if other != place and is_whole_value(other)]
                    twins = [other for other in others if name_fit(path, other) >= name_fit(path, place)]
                    self._handovers.append(Handover(earlier, step, sources, twins))
                    kind = sources[0].type if len({source.type for source in sources}) == 1 else "mixed"
                    return _Bound(reference(self._ids[earlier], place), kind, earlier)
        return None

    def _places_in_every_run(self, step: int, path: Path, earlier: int) -> dict[Path, list[Source]]:
        found: dict[Path, list[Source]] = defaultdict(list)
        for one, other in zip(self._calls[earlier], self._calls[step], strict=True):
            for source in other.arguments[path].sources:
                if source.call == one.id and can_be_named(source.path):
                    found[source.path].append(source)
        return {place: sources for place, sources in found.items() if len(sources) == len(self._calls[step])}

    def _relate(self, step: int, other: int) -> None:
        """Note that the action passes a value between two steps."""
        related = self._related[step] | self._related[other]
        for member in related:
            self._related[member] = related

    def _as_input(self, step: int, path: Path) -> str:
        root, kind = self._schema(step), self._type(step, path)
        name = [key for key in path if isinstance(key, str)][-1]
        if name in self._input.properties:
            name = unique(f"{short_name(self._calls[step][0].tool)}_{name}", self._input.properties)
        is_required = kind is not None or path[-1] in required_at(root, path[:-1])
        schema = schema_at(root, path)
        keys = [key for key in self._members(step, path) if isinstance(key, str)]
        if isinstance(schema, dict) and any(schema_at(root, (*path, key)) is None for key in keys):
            schema = {"additionalProperties": True, **schema}  # The facade would refuse keys that the tool took.
        self._input.add(name, schema, root, required=is_required)
        expression = reference("input", (name,))
        if kind is not None:
            self._bound[step, path] = _Bound(expression, kind)
        return template(expression)
