"""The two ways to reach the tools, each of which records what a model would have had to read."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jmespath
from mcp import Client
from mcp.types import TextContent

from mcp_footbridge import Json

MOST_SEARCH_PAGES = 10


@dataclass
class Call:
    tool: str
    arguments: Json
    texts: list[str]

    @property
    def bytes_read(self) -> int:
        return sum(len(text.encode()) for text in self.texts)

    @property
    def bytes_written(self) -> int:
        return len((self.tool + json.dumps(self.arguments, ensure_ascii=False, separators=(",", ":"))).encode())


class Side(ABC):
    """One conversation. It begins with no knowledge of earlier ones."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    @abstractmethod
    async def use(self, query: str, tool: str, arguments: Json, select: str | None = None, words: str = "") -> Any:
        """Call the tool that `query` asks for. Return its text or, with `select`, that part of its JSON.

        `words` come from the task. They are searched for in a long answer whose outline lacks a key of `select`.
        """

    async def _call(self, client: Client, tool: str, arguments: Json) -> list[str]:
        result = await client.call_tool(tool, arguments)
        # Structured content repeats the text, and a host shows only one of them.
        texts = [block.text for block in result.content if isinstance(block, TextContent)]
        if result.is_error or not texts:
            raise RuntimeError(f"{tool} failed with {arguments}: {texts}")
        self.calls.append(Call(tool, arguments, texts))
        return texts


class Direct(Side):
    """Has every definition, so it makes one call, and picks what it needs from the answer at no cost."""

    def __init__(self, clients: dict[str, Client]) -> None:
        super().__init__()
        self._clients = clients

    async def use(self, query: str, tool: str, arguments: Json, select: str | None = None, words: str = "") -> Any:
        server, _, name = tool.partition("__")
        texts = await self._call(self._clients[server], tool if server == "gitea" else name, arguments)
        return _pick(texts[0], select)


class Bridged(Side):
    """Uses no tool, argument or path that no earlier answer of this conversation has shown, or shown the pattern of."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    async def use(self, query: str, tool: str, arguments: Json, select: str | None = None, words: str = "") -> Any:
        line = await self._find(query, tool)
        signature, access = re.split(r" \[(read|write)\]", line, maxsplit=1)[:2]
        # A signature shows neither every argument nor the keys of an object.
        if not arguments.keys() <= _words(signature) or any(map(_has_object, arguments.values())):
            await self._call(self._client, "describe_tool", {"name": tool})
        texts = await self._call(self._client, f"call_{access}_tool", {"name": tool, "arguments": arguments})
        if not _cursor(texts):
            return _pick(texts[0], select)
        if select is None:
            return await self._read_to_the_end(texts)
        cursor = _cursor(texts)
        unseen = set(_fields(jmespath.compile(select).parsed)) - _words(texts[0])
        unseen = {key for key in unseen if not _follows_pattern(key, words, texts[0])}
        if unseen and words:
            passages = await self._call(self._client, "read_more", {"cursor": cursor, "search": words})
            unseen -= _words(passages[0])
        if unseen:
            raise RuntimeError(f"No answer has shown {unseen}, so a model could not have written {select}.")
        texts = await self._call(self._client, "read_more", {"cursor": cursor, "select": select})
        return json.loads(await self._read_to_the_end(texts))

    async def _find(self, query: str, tool: str) -> str:
        """Return the tool's line, and read as many pages of the search as it takes."""
        for page in range(MOST_SEARCH_PAGES):
            arguments: Json = {"query": query, "offset": 5 * page} if page else {"query": query}
            texts = await self._call(self._client, "find_tools", arguments)
            for line in texts[0].splitlines():
                if line.startswith(f"{tool}("):
                    return line
        raise RuntimeError(f'The search for "{query}" did not find {tool}.')

    async def _read_to_the_end(self, texts: list[str]) -> str:
        read = ""
        while _cursor(texts):
            read += "".join(texts[:-1])
            texts = await self._call(self._client, "read_more", {"cursor": _cursor(texts)})
        return read + "".join(texts)


def _pick(text: str, select: str | None) -> Any:
    return text if select is None else jmespath.search(select, json.loads(text))


def _cursor(texts: list[str]) -> str | None:
    found = re.search(r'cursor="([^"]+)"', texts[-1])
    return found[1] if found else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w/@-]+", text))


def _follows_pattern(key: str, words: str, outline: str) -> bool:
    """Tell whether the key is the task's word after a prefix that two sample keys in the outline have."""
    prefix = key.removesuffix(words)
    samples = " ".join(re.findall(r"keys such as (.*)", outline))
    return prefix not in ("", key) and samples.count(f'"{prefix}') >= 2


def _has_object(value: Any) -> bool:
    return any(map(_has_object, value)) if isinstance(value, list) else isinstance(value, dict)


def _fields(node: Any) -> Iterator[str]:
    """Yield the keys that a parsed JMESPath expression reads."""
    if node["type"] == "field":
        yield node["value"]
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _fields(child)
