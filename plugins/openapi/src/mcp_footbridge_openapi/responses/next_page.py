"""Works out from a response's headers which of a tool's own arguments ask for the next page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, unquote

import httpx

from mcp_footbridge import Json, read_json

from ..credentials import CredentialFilter
from ..operations.tool import PLACEHOLDER, Operation
from ..schemas.shapes import item_schema, member_schema, types_of
from ..urls import joined, path_of
from ..values import as_dict
from .pagination import next_link, paging_facts

MAX_CURSOR_LENGTH = 4000

# These are matched against a header's letters. The group is what the header calls its value.
_NEXT = re.compile(r"next((?:page)?(?:cursor|token|offset|marker|range|link|ur[li]|number)?)$")
_CURSOR = re.compile(r"(continuation(?:token|key)?|cursor|(?<=^cb)after)$")
_NOT_NEXT = re.compile(r"prev|has|current|before|start|first|last")
_HAS_MORE = re.compile(r"has-?(more|next)(-?(pages?|items|results))?$")
_CURRENT_PAGE = re.compile(r"(x-)?(pagination-)?(current-?page|page(-?number)?)")
_URL = re.compile(r"https?://|/[^?]*\?.*=|\?")
_CURSOR_ARGUMENTS = ("cursor", "pagecursor", "pagetoken", "nexttoken", "continuationtoken", "after", "marker")


@dataclass
class NextPage:
    """How to get the page after a response."""

    link: str | None = None
    """The URL that the API gave, which may hold a credential."""
    arguments: Json = field(default_factory=dict)
    """The arguments that change. One that must be left out is None."""
    unknown: list[str] = field(default_factory=list)
    """The names of what the API wants back, and the tool has no argument for."""


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _typed(text: str, schema: Json) -> Any:
    """Return a value from a URL or a header as the type that the argument takes."""
    types = types_of(schema)
    if types & {"integer", "number"} and re.fullmatch(r"-?[0-9]{1,30}", text):
        return int(text)
    if "number" in types and "string" not in types and re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", text):
        return read_json(text)
    return {"true": True, "false": False}.get(text, text) if "boolean" in types else text


class PageFinder:
    """Reads the answer to one call of an operation."""

    def __init__(self, operation: Operation, given: Json, credentials: CredentialFilter) -> None:
        self._operation, self._given, self._credentials = operation, given, credentials

    def find(self, response: httpx.Response) -> NextPage | None:
        """Return the next page, or None if the headers announce none."""
        link = next_link(response)
        page = None if link is None else self._from_link(link, response.request.url)
        if page and page.arguments:
            return page
        facts = paging_facts(response)
        flags = {value.lower() for name, value in facts.items() if _HAS_MORE.search(name)}
        # Some APIs give a cursor on the last page too, for what may be added later.
        by_header = None if flags & {"false", "0"} else self._from_headers(response)
        if by_header is None and flags & {"true", "1"}:
            by_header = self._by_number(facts)
        if page and by_header and by_header.arguments:
            return NextPage(link, by_header.arguments)
        return page or by_header

    def _from_headers(self, response: httpx.Response) -> NextPage | None:
        """Return the first of the announced pages that the tool can ask for, or else the first."""
        pages = list(self._announced(response))
        return next((page for page in pages if page.arguments), next(iter(pages), None))

    def _announced(self, response: httpx.Response) -> Iterator[NextPage]:
        headers = {name: value for name, value in response.headers.items() if not _NOT_NEXT.search(name)}
        # A bare cursor may be this page's own, so it counts only where no header speaks of the next one.
        pattern = _NEXT if any(_NEXT.search(_letters(name)) for name in headers) else _CURSOR
        for header, value in headers.items():
            found = pattern.search(_letters(header))
            if not found or value.lower() in ("", "null", "none", "false", "0", "-1"):
                continue
            name = self._argument_for(header, found[1], value)
            if _URL.match(value):
                yield self._from_link(value, response.request.url)
            elif name is None or len(value) > MAX_CURSOR_LENGTH:
                yield NextPage(unknown=[header])
            elif value != str(self._given.get(name)):  # Otherwise the header only repeats this page's cursor.
                yield NextPage(arguments={name: _typed(value, self._operation.schemas[name])})

    def _by_number(self, facts: dict[str, str]) -> NextPage:
        """Return the page after this one, for an API that says only that there is one."""
        name = self._argument_for("page", "page", "1")
        numbers = [value for key, value in facts.items() if _CURRENT_PAGE.fullmatch(key)]
        current = next(iter(numbers), str(self._given.get(name or "")))
        if name is None or not re.fullmatch("[0-9]{1,15}", current):
            return NextPage()
        return NextPage(arguments={name: _typed(str(int(current) + 1), self._operation.schemas[name])})

    def _argument_for(self, header: str, kind: str, value: str) -> str | None:
        """Return the argument that takes a header's value, judging by their names."""
        names = {_letters(one.name): name for name, one in self._operation.parameters.items() if one.location != "path"}
        wanted = [_letters(header), _letters(header).removeprefix("x"), f"next{kind}", kind, f"page{kind}"]
        if kind in ("", "page", "pagenumber") and value.isdecimal():
            wanted += ["page", "pagenumber"]
        elif kind not in ("offset", "range"):
            wanted += _CURSOR_ARGUMENTS
        return next((names[one] for one in wanted if one in names), None)

    def _from_link(self, link: str, asked: httpx.URL) -> NextPage:
        page, url = NextPage(link), joined(asked, link)
        if url is None:
            return page
        self._read_path(page, url, asked)
        before, after = (parse_qs(one.query.decode()) for one in (asked, url))
        for key, values in after.items():
            if values != before.get(key) and not self._is_credential(key):
                self._read_query(page, key, values)
        if page.arguments:
            # Some APIs refuse the first page's filters beside a cursor. A link that keeps them in another spelling
            # is no reason to drop them, so only plain values count.
            for name, one in self._operation.parameters.items():
                is_plain = one.location == "query" and not isinstance(self._given.get(name), dict | list)
                if is_plain and one.name in before and one.name not in after and not one.required:
                    page.arguments.setdefault(name, None)
        return page

    def _is_credential(self, key: str) -> bool:
        if any(one.location == "query" and one.name == key for one in self._operation.parameters.values()):
            return False
        return self._credentials.is_credential("query", key)

    def _read_path(self, page: NextPage, url: httpx.URL, asked: httpx.URL) -> None:
        """Record the path arguments that differ, as in /items/page/{number}."""
        pieces = PLACEHOLDER.split(self._operation.path)
        pattern = "([^/]+)".join(map(re.escape, pieces[::2])) + "$"
        old, new = (re.search(pattern, path_of(one)[-MAX_CURSOR_LENGTH:]) for one in (asked, url))
        if not (old and new):
            return
        names = {one.name: name for name, one in self._operation.parameters.items() if one.location == "path"}
        for key, before, after in zip(pieces[1::2], old.groups(), new.groups(), strict=True):
            if unquote(before) != unquote(after):
                page.arguments[names[key]] = _typed(unquote(after), self._operation.schemas[names[key]])

    def _read_query(self, page: NextPage, key: str, values: list[str]) -> None:
        """Record the argument, or the member of an argument, that a key in the link's query stands for."""
        in_query = {one.name: name for name, one in self._operation.parameters.items() if one.location == "query"}
        schemas, value = self._operation.schemas, values[-1]
        if len(value) > MAX_CURSOR_LENGTH:
            page.unknown.append(key)
            return
        if key in in_query:
            name = in_query[key]
            if not isinstance(self._given.get(name), list):  # A list is a filter that the API has spelled its own way.
                items = [_typed(one, item_schema(schemas[name])) for one in values]
                page.arguments[name] = items if "array" in types_of(schemas[name]) else _typed(value, schemas[name])
            return
        outer, _, inner = key.removesuffix("]").partition("[")
        for parameter, name in in_query.items():
            is_deep = self._operation.parameters[name].style.name == "deepObject"
            member = inner if is_deep else key
            schema = member_schema(schemas[name], member)
            is_subscript = parameter == outer and inner != "" and "[" not in inner
            is_member = is_subscript if is_deep else schema is not None
            if is_member:
                known = as_dict(page.arguments.get(name) or self._given.get(name))
                page.arguments[name] = {**known, member: _typed(value, schema or {})}
                return
        page.unknown.append(key)
