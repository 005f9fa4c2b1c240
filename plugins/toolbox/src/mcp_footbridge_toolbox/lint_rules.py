"""The rules of `lint`. Each yields what makes a catalogue hard for a model to use, and has one remedy.

The rules were tuned on the saved lists of four servers, and their findings there are model-labelled. GitHub's 117 tools
have 26 findings, of which 24 are right. OmniRoute's 37 tools have 40 and Playwright's 72 have 4, all right. The
filesystem server's 14 tools have none.
"""

import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json, subschemas

from .json_values import list_at, object_at

MAX_TOOLS = 25
MAX_REQUIRED = 5
MAX_DESCRIPTION_CHARS = 1000
MAX_BRANCHES = 3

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


def _fields(tool: Json) -> dict[str, list[Json]]:
    """Map each parameter, from every branch of the input schema, to all the schemas that describe it."""
    root = object_at(tool, "inputSchema")
    fields: dict[str, list[Json]] = {}
    for branch in subschemas(root, root):
        for name, field in object_at(branch, "properties").items():
            fields.setdefault(name, []).extend(subschemas(field, root))
    return fields


def _required(tool: Json) -> list[Any]:
    return list_at(object_at(tool, "inputSchema"), "required")


def _description(*holders: Json) -> str:
    return " ".join(str(holder["description"]) for holder in holders if holder.get("description"))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)]


def _mention(word: str, text: str) -> re.Match[str] | None:
    return re.search(rf"\b{re.escape(word)}s?\b", text, re.I)


def _switches(tool: Json) -> Iterator[tuple[str, set[str]]]:
    """Yield each parameter that may choose an operation, with the options that its schema lists or its text quotes."""
    for name, schemas in _fields(tool).items():
        listed = [one for schema in schemas for one in (*list_at(schema, "enum"), schema.get("const"))]
        options = {one for one in listed if isinstance(one, str)}
        if not options and name.lower() != "command":  # What a command's description quotes is only an example.
            options = set(re.findall(r"""['"`]([\w-]+)['"`]""", _description(*schemas)))
        if name.lower() in _SWITCHES and len(options) > 1:
            yield name, options


def _verbs(options: set[str]) -> set[str]:
    return {words[0] for words in map(_words, options) if words}


def _others_depend_on(name: str, options: set[str], texts: list[str]) -> bool:
    """Return whether the other parameters' descriptions show that their meaning depends on this one.

    A single parameter that goes with a single option, as in "if action is degrade, the tier", does not count.
    """
    named = [text for text in texts if _mention(name, text)]
    mentioned = [option for option in options if _mention(option, " ".join(texts))]
    return len(mentioned) > 1 or len(named) > 1 or any("depend" in text.lower() for text in named)


def mode_switch(tool: Json) -> Iterator[str]:
    for name, options in _switches(tool):
        others = {other: _description(*schemas) for other, schemas in _fields(tool).items() if other != name}
        # Options such as watch, ignore and delete are one setting's values, unless other fields come and go with them.
        varies = name.lower() == "method" or any(other not in _required(tool) for other in others)
        operations = _verbs(options) & (_READS | _CHANGES)
        if (others and operations and varies) or _others_depend_on(name, options, list(others.values())):
            yield f"`{name}` chooses among {len(options)} operations, and the other fields' meaning depends on it"


def reads_and_changes(tool: Json) -> Iterator[str]:
    words = _words(str(tool["name"]))
    choices = [_verbs(options) for _, options in _switches(tool)]
    if "or" in words or "and" in words:  # The name lists operations, as get_or_create does.
        choices.append(set(words))
    for verbs in choices:
        reads, changes = (", ".join(sorted(verbs & kind)) for kind in (_READS, _CHANGES))
        if reads and changes:
            yield f"it both reads ({reads}) and changes ({changes})"
            return


def many_required(tool: Json) -> Iterator[str]:
    if len(_required(tool)) > MAX_REQUIRED:
        yield f"it has {len(_required(tool))} required parameters"


def long_description(tool: Json) -> Iterator[str]:
    text = _description(tool)
    branches = _BRANCH.findall(text)
    if len(text) > MAX_DESCRIPTION_CHARS:
        yield f"its description has {len(text):,} characters"
    elif len(branches) > MAX_BRANCHES:
        yield f"its description branches {len(branches)} times"


def _stated_limits(text: str, kind: str) -> dict[str, float]:
    """Return the limits that a description states for a value of this type, by their JSON Schema keywords."""

    def fits(unit: str) -> bool:
        if unit.lower() in ("kb", "mb", "gb", "bytes"):
            return False
        counts_characters = unit.lower().startswith("char")
        return counts_characters if kind == "string" else not counts_characters

    limits = {}
    for bound, pattern in (("min", _LOWER), ("max", _UPPER)):
        for number, unit in pattern.findall(text):
            if fits(unit):
                limits[bound] = _number(number)
    for low, high, unit in _RANGE.findall(text):
        if fits(unit) and _number(low) < _number(high):  # Falling numbers, as in the date 2024-01, are no range.
            limits.update(min=_number(low), max=_number(high))
    return {bound + _KEYWORDS[kind]: value for bound, value in limits.items()}


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _text_about(name: str, tool: Json) -> Iterator[str]:
    """Yield the text after a parameter's name in each sentence of the tool's description that names no other."""
    for sentence in re.split(r"(?<=[.!?])\s|\n", _description(tool)):
        found = _mention(name, sentence)
        if found and not any(_mention(other, sentence) for other in _fields(tool) if other != name):
            yield sentence[found.start() :]


def _unmet_limits(text: str, schemas: list[Json]) -> Iterator[str]:
    keywords = ChainMap(*schemas)  # A parameter's own keyword wins over that of a schema to which it refers.
    declared = []
    for schema in schemas:
        declared += list_at(schema, "type") or [schema.get("type")]
    kinds = [one for one in declared if str(one) in _KEYWORDS]
    if kinds and "enum" not in keywords:
        for keyword, stated in _stated_limits(text, kinds[0]).items():
            if keywords.get(keyword) != stated and f"exclusive{keyword.title()}" not in keywords:
                yield f"{keyword} {stated:.15g} (the schema has {keywords.get(keyword, 'none')})"


def unenforced_limit(tool: Json) -> Iterator[str]:
    for name, schemas in _fields(tool).items():
        text = " ".join([*_text_about(name, tool), _description(*schemas)])
        unmet = list(_unmet_limits(text, schemas))
        if unmet:
            yield f"`{name}` is described with {' and '.join(unmet)}"


def missing_annotations(tool: Json) -> Iterator[str]:
    if not object_at(tool, "annotations").keys() & {"readOnlyHint", "destructiveHint"}:
        yield "it does not say whether it only reads"


def bad_name(tool: Json) -> Iterator[str]:
    name = str(tool["name"])
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        yield "its name has characters other than letters, digits, _ and -"
    elif len(name) > 64:
        yield f"its name has {len(name)} characters"


def too_many_tools(tools: list[Json]) -> Iterator[tuple[str | None, str]]:
    if len(tools) > MAX_TOOLS:
        yield None, f"there are {len(tools)} tools, and models choose badly among more than about {MAX_TOOLS}"


def duplicate_name(tools: list[Json]) -> Iterator[tuple[str | None, str]]:
    for name, count in Counter(str(tool["name"]) for tool in tools).items():
        if count > 1:
            yield name, f"{count} tools have this name"


def _per_tool(rule: Callable[[Json], Iterator[str]]) -> Callable[[list[Json]], Iterator[tuple[str | None, str]]]:
    """Turn a rule for one tool into a rule for the whole catalogue."""
    return lambda tools: ((str(tool["name"]), found) for tool in tools for found in rule(tool))


@dataclass(frozen=True)
class Rule:
    """A check of the catalogue and its remedy. `find` yields a tool's name, or None for all, and a message."""

    find: Callable[[list[Json]], Iterator[tuple[str | None, str]]]
    remedy: str


BREAKS_HOSTS = "breaks-hosts"
RULES = {
    # Its findings come from the running plugins, which have mended the catalogue before any rule sees it.
    BREAKS_HOSTS: Rule(lambda tools: iter(()), "A host could reject all tools over this. Correct it on the server."),
    "too-many-tools": Rule(too_many_tools, "Show only what the task needs, with the allowlist or a facade."),
    "mode-switch": Rule(_per_tool(mode_switch), "Make one tool or facade action for each operation that you need."),
    "reads-and-changes": Rule(
        _per_tool(reads_and_changes), "Split it, so that the read needs no confirmation and can be retried."
    ),
    "many-required": Rule(
        _per_tool(many_required), "Fix what never varies with a guard rule, or look it up in a facade action."
    ),
    "long-description": Rule(
        _per_tool(long_description), "Say one thing: split the tool, or replace the text in [annotate.descriptions]."
    ),
    "unenforced-limit": Rule(
        _per_tool(unenforced_limit), "Put the limit into the schema, on the server or with a guard rule."
    ),
    "missing-annotations": Rule(
        _per_tool(missing_annotations), "Set readOnlyHint on the server, or read_only and destructive in [annotate]."
    ),
    "bad-name": Rule(
        _per_tool(bad_name),
        "Hosts take 64 of A-Za-z0-9_-, their own prefix included. Rename it, or wrap it in an action.",
    ),
    "duplicate-name": Rule(duplicate_name, "Some hosts reject the whole list. Rename one."),
}
