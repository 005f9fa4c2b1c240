"""What makes a catalogue hard for a model to use. Each rule yields what it found, and has one remedy."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json

MOST_TOOLS, MOST_REQUIRED, LONGEST_DESCRIPTION, MOST_BRANCHES = 25, 6, 1000, 3

_SWITCHES = {"action", "mode", "method", "operation", "op", "command", "subcommand"}
_READS = {"get", "list", "read", "search", "find", "view", "show", "fetch", "query", "describe", "status"}
_CHANGES = {
    *("add", "cancel", "clear", "close", "create", "delete", "disable", "edit", "enable", "insert", "mark", "merge"),
    *("move", "new", "patch", "post", "put", "remove", "rename", "reply", "rerun", "resolve", "run", "save", "send"),
    *("set", "start", "stop", "submit", "update", "write"),
}
_NUMBER = r"(\d[\d,]*(?:\.\d+)?)(?![\d.,]*[\w%])"
_THEN_NUMBER = rf"[:=\s]+{_NUMBER}\s*(\w*)"
_UPPER = re.compile(rf"\b(?:max(?:imum)?(?: of| is)?|at most|up to|no more than|limit(?:ed to|:)){_THEN_NUMBER}", re.I)
_LOWER = re.compile(rf"\b(?:min(?:imum)?(?: of| is)?|at least){_THEN_NUMBER}", re.I)
_RANGE = re.compile(rf"(?:\(|[,:] |\b(?:between|from|range) ){_NUMBER}\s*(?:-|–|\.\.|to|and)\s*{_NUMBER}\s*(\w*)", re.I)
_BRANCH = re.compile(r"\b(?:if|when|unless|otherwise|depending on)\b", re.I)
_KEYWORDS = {"string": "Length", "array": "Items", "number": "imum", "integer": "imum"}


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _resolved(node: Any, schema: Json) -> Json:
    """With what its `$ref` leads to, since pydantic lists each enum under `$defs`."""
    reference = str(_table(node).get("$ref"))
    target = schema if reference.startswith("#/") else {}
    for key in reference.split("/")[1:]:
        target = _table(target.get(key))
    return {**target, **_table(node)}


def _forms(node: Any, schema: Json) -> list[Json]:
    node = _resolved(node, schema)
    return [node, *(_resolved(one, schema) for key in ("allOf", "anyOf", "oneOf") for one in _items(node.get(key)))]


def _fields(tool: Json) -> dict[str, list[Json]]:
    """Each parameter with its forms, from every branch of the schema."""
    schema = _table(tool.get("inputSchema"))
    fields: dict[str, list[Json]] = {}
    for branch in _forms(schema, schema):
        for name, field in _table(branch.get("properties")).items():
            fields.setdefault(name, []).extend(_forms(field, schema))
    return fields


def _required(tool: Json) -> list[Any]:
    return _items(_table(tool.get("inputSchema")).get("required"))


def _description(*holders: Json) -> str:
    return " ".join(str(holder["description"]) for holder in holders if holder.get("description"))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)]


def _mention(word: str, text: str) -> re.Match[str] | None:
    return re.search(rf"\b{re.escape(word)}s?\b", text, re.I)


def _switches(tool: Json) -> Iterator[tuple[str, set[str]]]:
    """Each parameter that may choose an operation, with its options: from the schema, or quoted in its description."""
    for name, forms in _fields(tool).items():
        listed = [one for form in forms for one in (*_items(form.get("enum")), form.get("const"))]
        options = {one for one in listed if isinstance(one, str)}
        if not options and name.lower() != "command":  # there, what is quoted is an example
            options = set(re.findall(r"""['"`]([\w-]+)['"`]""", _description(*forms)))
        if name.lower() in _SWITCHES and len(options) > 1:
            yield name, options


def _verbs(options: set[str]) -> set[str]:
    return {words[0] for words in map(_words, options) if words}


def _others_depend_on(name: str, options: set[str], texts: list[str]) -> bool:
    """One field that goes with one option, as in "if action is degrade, the tier", is only a setting's detail."""
    named = [text for text in texts if _mention(name, text)]
    mentioned = [option for option in options if _mention(option, " ".join(texts))]
    return len(mentioned) > 1 or len(named) > 1 or any("depend" in text.lower() for text in named)


def mode_switch(tool: Json) -> Iterator[str]:
    for name, options in _switches(tool):
        others = {other: _description(*forms) for other, forms in _fields(tool).items() if other != name}
        # Options such as watch, ignore and delete are one setting's values, unless other fields come and go with them.
        varies = name.lower() == "method" or any(other not in _required(tool) for other in others)
        operations = _verbs(options) & (_READS | _CHANGES)
        if (others and operations and varies) or _others_depend_on(name, options, list(others.values())):
            yield f"`{name}` chooses among {len(options)} operations, and the other fields' meaning depends on it"


def reads_and_changes(tool: Json) -> Iterator[str]:
    words = _words(str(tool["name"]))
    choices = [_verbs(options) for _, options in _switches(tool)] + ([set(words)] if {"or", "and"} & set(words) else [])
    for verbs in choices:
        reads, changes = (", ".join(sorted(verbs & kind)) for kind in (_READS, _CHANGES))
        if reads and changes:
            yield f"it both reads ({reads}) and changes ({changes})"
            return


def many_required(tool: Json) -> Iterator[str]:
    if len(_required(tool)) >= MOST_REQUIRED:
        yield f"it has {len(_required(tool))} required parameters"


def long_description(tool: Json) -> Iterator[str]:
    if len(text := _description(tool)) > LONGEST_DESCRIPTION:
        yield f"its description has {len(text):,} characters"
    elif len(branches := _BRANCH.findall(text)) > MOST_BRANCHES:
        yield f"its description branches {len(branches)} times"


def _stated_limits(text: str, kind: str) -> dict[str, float]:
    """By keyword of the schema."""

    def fits(unit: str) -> bool:
        return unit.lower().startswith("char") == (kind == "string") and unit.lower() not in ("kb", "mb", "gb", "bytes")

    limits = {}
    for bound, pattern in (("min", _LOWER), ("max", _UPPER)):
        for number, unit in pattern.findall(text):
            if fits(unit):
                limits[bound] = _number(number)
    for low, high, unit in _RANGE.findall(text):
        if fits(unit) and _number(low) < _number(high):  # whereas a date runs downhill
            limits.update(min=_number(low), max=_number(high))
    return {bound + _KEYWORDS[kind]: value for bound, value in limits.items()}


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _said_of(name: str, tool: Json) -> Iterator[str]:
    """What follows a parameter's name in the tool's own description, in the sentences that name no other."""
    for sentence in re.split(r"(?<=[.!?])\s|\n", _description(tool)):
        if (found := _mention(name, sentence)) and sum(bool(_mention(key, sentence)) for key in _fields(tool)) == 1:
            yield sentence[found.start() :]


def _unmet_limits(text: str, forms: list[Json]) -> Iterator[str]:
    said = {keyword: value for form in forms for keyword, value in form.items()}
    kinds = [one for form in forms for one in _items(form.get("type")) or [form.get("type")] if str(one) in _KEYWORDS]
    if kinds and "enum" not in said:
        for keyword, stated in _stated_limits(text, kinds[0]).items():
            if said.get(keyword) != stated and f"exclusive{keyword.title()}" not in said:
                yield f"{keyword} {stated:.15g} (the schema has {said.get(keyword, 'none')})"


def unenforced_limit(tool: Json) -> Iterator[str]:
    for name, forms in _fields(tool).items():
        if unmet := list(_unmet_limits(" ".join([*_said_of(name, tool), _description(*forms)]), forms)):
            yield f"`{name}` is described with {' and '.join(unmet)}"


def missing_annotations(tool: Json) -> Iterator[str]:
    if not _table(tool.get("annotations")).keys() & {"readOnlyHint", "destructiveHint"}:
        yield "it does not say whether it only reads"


def bad_name(tool: Json) -> Iterator[str]:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name := str(tool["name"])):
        yield "its name has characters other than letters, digits, _ and -"
    elif len(name) > 64:
        yield f"its name has {len(name)} characters"


def too_many_tools(tools: list[Json]) -> Iterator[tuple[str | None, str]]:
    if len(tools) > MOST_TOOLS:
        yield None, f"there are {len(tools)} tools, and models choose badly among more than about {MOST_TOOLS}"


def duplicate_name(tools: list[Json]) -> Iterator[tuple[str | None, str]]:
    for name, count in Counter(str(tool["name"]) for tool in tools).items():
        if count > 1:
            yield name, f"{count} tools have this name"


def _each(rule: Callable[[Json], Iterator[str]]) -> Callable[[list[Json]], Iterator[tuple[str | None, str]]]:
    return lambda tools: ((str(tool["name"]), found) for tool in tools for found in rule(tool))


@dataclass(frozen=True)
class Rule:
    find: Callable[[list[Json]], Iterator[tuple[str | None, str]]]
    remedy: str


RULES = {
    "too-many-tools": Rule(too_many_tools, "Show only what the task needs, with the allowlist or a facade."),
    "mode-switch": Rule(_each(mode_switch), "Make one tool or facade action for each operation that you need."),
    "reads-and-changes": Rule(
        _each(reads_and_changes), "Split it, so that the read needs no confirmation and can be retried."
    ),
    "many-required": Rule(
        _each(many_required), "Fix what never varies with a guard rule, or look it up in a facade action."
    ),
    "long-description": Rule(
        _each(long_description), "Say one thing: split the tool, or replace the text in [annotate.descriptions]."
    ),
    "unenforced-limit": Rule(
        _each(unenforced_limit), "Put the limit into the schema, on the server or with a guard rule."
    ),
    "missing-annotations": Rule(
        _each(missing_annotations), "Set readOnlyHint on the server, or read_only and destructive in [annotate]."
    ),
    "bad-name": Rule(
        _each(bad_name), "Hosts take 64 of A-Za-z0-9_-, their own prefix included. Rename it, or wrap it in an action."
    ),
    "duplicate-name": Rule(duplicate_name, "Some hosts reject the whole list. Rename one."),
}
