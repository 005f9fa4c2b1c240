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
_UPPER = re.compile(
    rf"(?:\bmax(?:imum)?(?: of| is)?|\bat most|\bup to|\bno more than|\blimit(?:ed to|:))[:\s]+{_NUMBER}\s*(\w*)", re.I
)
_LOWER = re.compile(rf"(?:\bmin(?:imum)?(?: of| is)?|\bat least)[:\s]+{_NUMBER}\s*(\w*)", re.I)
_RANGE = re.compile(rf"(?:\(|\bbetween |\bfrom |\brange:? ){_NUMBER}\s*(?:-|–|\.\.|to|and)\s*{_NUMBER}", re.I)
_BRANCH = re.compile(r"\b(?:if|when|unless|otherwise|depending on)\b", re.I)
_KEYWORDS = {"string": "Length", "array": "Items", "number": "imum", "integer": "imum"}


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _fields(tool: Json) -> dict[str, Json]:
    return {name: _table(field) for name, field in _table(_table(tool.get("inputSchema")).get("properties")).items()}


def _description(holder: Json) -> str:
    return str(holder.get("description") or "")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)]


def _forms(field: Json) -> list[Json]:
    return [
        field,
        *(_table(one) for key in ("anyOf", "oneOf") if isinstance(field.get(key), list) for one in field[key]),
    ]


def _switches(tool: Json) -> Iterator[tuple[str, list[str]]]:
    """Each parameter that may choose an operation, with its options: from the schema, or quoted in its description."""
    for name, field in _fields(tool).items():
        if name.lower() in _SWITCHES:
            listed = [
                one
                for form in _forms(field)
                for one in (form["enum"] if isinstance(form.get("enum"), list) else [form.get("const")])
            ]
            quoted = re.findall(r"""['"`]([\w-]+)['"`]""", _description(field)) if name.lower() != "command" else []
            if (
                len(
                    options := list(
                        dict.fromkeys(one for one in listed if isinstance(one, str)) or dict.fromkeys(quoted)
                    )
                )
                > 1
            ):
                yield name, options


def _verbs(options: list[str]) -> set[str]:
    return {words[0] for words in map(_words, options) if words}


def mode_switch(tool: Json) -> Iterator[str]:
    for name, options in _switches(tool):
        others = " ".join(_description(field) for other, field in _fields(tool).items() if other != name)
        mentioned = re.search(rf"\b{re.escape(name)}s?\b", others, re.I) or any(
            re.search(rf"""['"`]{re.escape(one)}['"`]""", others) for one in options
        )
        operations = _verbs(options) & (_READS | _CHANGES)
        # Options such as watch, ignore and delete are one setting's values, unless other fields come and go with them.
        optional = _fields(tool).keys() - {name, *map(str, _required(tool))}
        if len(_fields(tool)) > 1 and (mentioned or (operations and (optional or name.lower() == "method"))):
            yield f"`{name}` chooses among {len(options)} operations, and the other fields' meaning depends on it"


def reads_and_changes(tool: Json) -> Iterator[str]:
    words = _words(str(tool["name"]))
    choices = [_verbs(options) for _, options in _switches(tool)] + ([set(words)] if {"or", "and"} & set(words) else [])
    for verbs in choices:
        reads, changes = (", ".join(sorted(verbs & kind)) for kind in (_READS, _CHANGES))
        if reads and changes:
            yield f"it both reads ({reads}) and changes ({changes})"
            return


def _required(tool: Json) -> list[Any]:
    required = _table(tool.get("inputSchema")).get("required")
    return required if isinstance(required, list) else []


def many_required(tool: Json) -> Iterator[str]:
    if len(_required(tool)) >= MOST_REQUIRED:
        yield f"it has {len(_required(tool))} required parameters"


def long_description(tool: Json) -> Iterator[str]:
    if len(text := _description(tool)) > LONGEST_DESCRIPTION:
        yield f"its description has {len(text):,} characters"
    elif len(branches := _BRANCH.findall(text)) > MOST_BRANCHES:
        yield f"its description branches {len(branches)} times"


def _stated_limits(text: str, kind: str) -> Iterator[tuple[str, float]]:
    for bound, pattern in (("max", _UPPER), ("min", _LOWER)):
        for number, unit in pattern.findall(text):
            counts_characters = unit.lower().startswith("char")
            if counts_characters == (kind == "string") and unit.lower() not in ("kb", "mb", "gb", "bytes"):
                yield bound, float(number.replace(",", ""))
    if kind in ("number", "integer") and (span := _RANGE.search(text)):
        yield from zip(("min", "max"), (float(end.replace(",", "")) for end in span.groups()), strict=True)


def unenforced_limit(tool: Json) -> Iterator[str]:
    fields = _fields(tool)
    for name, field in fields.items():
        # The tool's own description counts where a sentence of it names this parameter and no other.
        sentences = [
            one
            for one in re.split(r"(?<=[.!?])\s", _description(tool))
            if [key for key in fields if re.search(rf"\b{re.escape(key)}\b", one)] == [name]
        ]
        for form in _forms(field):
            kinds = form["type"] if isinstance(form.get("type"), list) else [form.get("type")]
            if not (kind := next((one for one in kinds if isinstance(one, str) and one in _KEYWORDS), None)):
                continue
            limits = dict(_stated_limits(" ".join([*sentences, _description(field)]), kind))
            for keyword, stated in ((bound + _KEYWORDS[kind], value) for bound, value in limits.items()):
                present = form.get(keyword, field.get(keyword))
                if present != stated and "enum" not in form and f"exclusive{keyword.title()}" not in form:
                    yield f"`{name}` is described with {keyword} {stated:g}, and the schema " + (
                        "lacks it" if present is None else f"says {present}"
                    )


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
    yield from (
        (name, f"{count} tools have this name")
        for name, count in Counter(str(tool["name"]) for tool in tools).items()
        if count > 1
    )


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
