"""`mcp-footbridge tools` lists the catalogue as the model gets it, and says what it costs."""

import argparse
import glob
import json
import re
from collections.abc import Iterator
from typing import Any

from mcp_footbridge import BridgeError, Json, did_you_mean, is_read_only, matches, resolve_ref
from mcp_footbridge.commands import Client, Parser, Setup, print_table

from .cost import cost_as_json, cost_as_text, size, tokens
from .json_values import list_at, object_at
from .redact import load_setup
from .terminal import clipped, note, one_line, print_json, width, wrapped

_HINTS = {"destructiveHint": "destructive", "idempotentHint": "idempotent", "openWorldHint": "open-world"}
_LIMITS = ("default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern", "format")
_MAX_DEPTH = 3


def _hints(tool: Json) -> str:
    given = object_at(tool, "annotations")
    words = [word for key, word in _HINTS.items() if given.get(key) is True]
    if is_read_only(tool):  # The hints destructive and idempotent mean nothing for a tool that only reads.
        return "read-only, open-world" if "open-world" in words else "read-only"
    if given.get("readOnlyHint") is False and "destructive" not in words:
        words.insert(0, "writes")
    return ", ".join(words) or "-"


def _cost_and_hints(tool: Json) -> str:
    return f"{tokens(size([tool])):,} tokens, {_hints(tool)}".removesuffix(", -")


def _print_list(tools: list[Json]) -> None:
    head = ["tool", "tokens", "annotations"]
    rows: list[list[Any]] = [[one_line(tool["name"]), tokens(size([tool])), _hints(tool)] for tool in tools]
    room = width()
    for column in zip(head, *rows, strict=True):
        room -= max(len(str(cell)) for cell in column) + 2
    if room >= 20:
        head.append("description")
        for row, tool in zip(rows, tools, strict=True):
            row.append(clipped(one_line(tool.get("description") or ""), room))
    print_table(head, rows)


def _print_allowlist(tools: list[Json]) -> None:
    def quoted(name: str) -> str:
        text = json.dumps(glob.escape(name), ensure_ascii=False)
        return re.sub("[^ -~]", lambda found: f"\\U{ord(found[0]):08x}", text) + ","

    names = [quoted(tool["name"]) for tool in tools]
    print("[allowlist]\nallow = [")
    for name, tool in zip(names, tools, strict=True):
        remark = _cost_and_hints(tool)
        print(f"  {name:<{max(map(len, names))}}  # {remark}")
    print("]")


def _type_name(field: Any) -> str:
    """Describe a parameter's type in a few words, such as `array of string` or `"a" | "b"`."""
    if not isinstance(field, dict):
        return "any"
    options = field.get("enum")
    if "enum" not in field and "const" in field:
        options = [field["const"]]
    if isinstance(options, list):
        return " | ".join(json.dumps(option, ensure_ascii=False) for option in options)
    branches = field.get("anyOf", field.get("oneOf"))
    if isinstance(branches, list):
        return " | ".join(map(_type_name, branches))
    kind = field.get("type") or str(field.get("$ref", "any")).rpartition("/")[2]
    if kind == "array":
        return f"array of {_type_name(field.get('items'))}"
    return " | ".join(map(str, kind)) if isinstance(kind, list) else str(kind)


def _parameters(schema: Json, root: Json, depth: int = 1) -> Iterator[str]:
    """Yield the lines that describe each parameter, with nested parameters indented beneath it."""
    fields = object_at(schema, "properties")
    for name in fields:
        field = _resolved(object_at(fields, name), root)
        facts = [_type_name(field)]
        if name in list_at(schema, "required"):
            facts.append("required")
        facts += [f"{key} {json.dumps(field[key], ensure_ascii=False)}" for key in _LIMITS if key in field]
        yield wrapped(one_line(f"{name}: {', '.join(facts)}"), "  " * depth, 2 * depth + 4)
        if field.get("description"):
            yield wrapped(one_line(field["description"]), "  " * (depth + 2))
        if depth < _MAX_DEPTH:
            yield from _parameters(_resolved(object_at(field, "items"), root) or field, root, depth + 1)


def _resolved(field: Json, root: Json) -> Json:
    """Return a schema merged with the target of its `$ref`. Its own keywords win."""
    target = resolve_ref(root, field.get("$ref"))
    return {**target, **field} if isinstance(target, dict) else field


def _print_details(tools: list[Json]) -> None:
    for tool in tools:
        facts = _cost_and_hints(tool)
        print(wrapped(f"{one_line(tool['name'])} ({facts})", indent=2))
        if tool.get("description"):
            print(wrapped(str(tool["description"]).strip(), "  "))
        schema = object_at(tool, "inputSchema")
        lines = list(_parameters(schema, schema)) or ["  No parameters."]
        print("", *lines, "", sep="\n")


def _matching(tools: dict[str, Json], offered: dict[str, Json], globs: list[str]) -> list[Json]:
    """Return the tools that match the globs, or all if there are none. A glob that matches nothing is an error."""
    for one in globs:
        if not any(matches(name, [one]) for name in tools):
            if any(matches(name, [one]) for name in offered):
                raise BridgeError(f"The settings hide {one} from the model. Add --raw to see it all the same.")
            raise BridgeError(f"No tool matches {one}.{did_you_mean(one, tools)}")
    return [tool for name, tool in tools.items() if matches(name, globs or ["*"])]


def _summary(shown: list[Json], offered: list[Json]) -> str:
    if shown == offered:
        return f"The model sees all that is offered: {cost_as_text(shown)}."
    share = f", or {size(shown) / size(offered):.0%} of what is offered" if offered else ""
    return f"The model sees {cost_as_text(shown)}{share}.\nUpstream there are {cost_as_text(offered)}."


async def _show(setup: Setup, client: Client, options: argparse.Namespace) -> int:
    shown, offered = setup.mask(await client.tools()), setup.mask(await client.tools(raw=True))
    tools = _matching(offered if options.raw else shown, offered, options.globs)
    if options.json:
        rows = [
            {"name": one["name"], "bytes": size([one]), "tokens": tokens(size([one])), "tool": one} for one in tools
        ]
        print_json(
            {"tools": rows, "model": cost_as_json([*shown.values()]), "upstream": cost_as_json([*offered.values()])}
        )
    elif options.globs:
        _print_details(tools)
    elif options.raw:
        _print_allowlist(tools)
        note(f"{cost_as_text(tools)}. Paste this into the settings file, and keep the lines that the model needs.")
    else:
        _print_list(tools)
        print("\n" + wrapped(_summary(tools, [*offered.values()])))
    missing = [name or "the main upstream" for name in setup.upstreams if name not in client.connections()]
    if missing:
        raise BridgeError(f"The list lacks the tools of {', '.join(missing)}. Run mcp-footbridge check to see why.")
    return 0


def main(arguments: list[str]) -> int:
    description = "List the tools that the model will see, and what each costs in its context."
    parser = Parser("tools", description, example="tools https://example.com/mcp 'search_*'")
    parser.add_argument("globs", nargs="*", metavar="GLOB", help="show these tools in full, with their parameters")
    parser.add_argument("--raw", action="store_true", help="the upstream's own tools, ready to paste as an allowlist")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse(arguments)
    setup = load_setup(options)
    return setup.run(lambda client: _show(setup, client, options))
