"""Reads and writes YAML as a host with YAML 1.2 does, and edits one mapping without touching the other text."""

import re
import sys
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from mcp_footbridge import Json


class _Loader(yaml.SafeLoader):
    """Leaves as text what only YAML 1.1 takes for something else, such as `on`, `010` or a date, and every key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "bool": "true|True|TRUE|false|False|FALSE",
    "null": "~|null|Null|NULL|",
    "int": "0|-?[1-9][0-9]{0,17}",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


class Dumper(yaml.SafeDumper):
    """Indents a list beneath its key, and quotes every text but a plain word."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Dumper, text: str) -> yaml.ScalarNode:
    """YAML 1.2 reads more texts as numbers than PyYAML does."""
    style = None if re.fullmatch(r"[A-Za-z][\w-]*", text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


Dumper.add_representer(str, _represent_text)


def loads(text: str) -> Any:
    """Parse a whole file. Raises `ValueError`, which quotes none of the text."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise ValueError(f"See line {mark.line + 1} column {mark.column + 1}" if mark else "See its end") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError):  # A tag may not fit its value.
        raise ValueError("It has a control character, or a tag that does not fit its value") from None


def dumps(value: Any) -> str:
    return yaml.dump(value, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)


@dataclass
class _Node:
    """A value with its offsets in the text. A mapping's children are its keys and values in turn."""

    event: Any
    start: int
    end: int
    children: list["_Node"]

    def members(self) -> list[tuple["_Node", "_Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def is_block_mapping(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent) and not self.event.flow_style


def _node(event: Any, events: Iterator[Any]) -> _Node:
    node = _Node(event, event.start_mark.index, event.end_mark.index, [])
    if isinstance(event, yaml.CollectionStartEvent):
        while not isinstance(following := next(events), yaml.CollectionEndEvent):
            node.children.append(_node(following, events))
        # The end of a block is reported where the next value begins, which is after that value's comments.
        node.end = following.end_mark.index if event.flow_style and following.end_mark else node.children[-1].end
    return node


def _comments(text: str) -> list[tuple[int, str]]:
    """Return each comment with its offset. Whatever lies between two tokens is a space or a comment."""
    comments, end = [], 0
    for token in yaml.scan(text):
        gap = re.compile(r"#[^\r\n]*").finditer(text, end, token.start_mark.index)
        comments += [(found.start(), found[0]) for found in gap]
        end = max(end, token.end_mark.index)
    return comments


def _lines_of(text: str, key: _Node, value: _Node) -> tuple[int, int]:
    """Return the offsets of the whole lines that a member takes."""
    end = len(text[: max(key.end, value.end)].rstrip())
    return text.rfind("\n", 0, key.start) + 1, text.index("\n", end) + 1


def replace_members(text: str, table: str, old: Collection[str], new: Json) -> str:
    """Take the members `old` out of a top-level mapping, and add `new`. Comments within the old ones stay."""
    line_end = "\r\n" if "\r\n" in text else "\n"
    text += "" if text.endswith("\n") or not text else line_end
    comments = _comments(text)

    def block(value: Json, indent: int) -> str:
        return textwrap.indent(dumps(value), " " * indent).replace("\n", line_end) if value else ""

    def comments_in(start: int, end: int, indent: int) -> str:
        return "".join(" " * indent + comment + line_end for at, comment in comments if start <= at < end)

    events = yaml.parse(text)
    top = next((_node(event, events) for event in events if isinstance(event, yaml.MappingStartEvent)), None)
    found = [member for member in top.members() if member[0].event.value == table] if top else []
    if not found:
        return text + block({table: new}, 0)
    key, value = found[-1]
    kept = {name: entry for name, entry in (loads(text)[table] or {}).items() if name not in old}
    if not value.is_block_mapping() or not (kept or new):
        (start, end), indent = _lines_of(text, key, value), key.event.start_mark.column
        return text[:start] + comments_in(start, end, indent) + block({table: kept | new}, indent) + text[end:]
    indent = value.children[0].event.start_mark.column
    members = [(name.event.value, *_lines_of(text, name, entry)) for name, entry in value.members()]
    edits = [(start, end, comments_in(start, end, indent)) for name, start, end in members if name in old]
    place = edits[0][1] if edits else members[-1][2]
    for start, end, replacement in sorted([*edits, (place, place, block(new, indent))], reverse=True):
        text = text[:start] + replacement + text[end:]
    return text
