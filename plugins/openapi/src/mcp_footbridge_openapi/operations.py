"""Finds the document's operations, and describes each as a tool."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcp_footbridge import Json

from .bodies import JSON, MULTIPART, Body
from .credentials import Credentials
from .document import Document, listed, shortened, table, text
from .names import argument_name, plain_argument
from .parameters import Parameter, is_json
from .schemas import convert

READS = ("GET", "HEAD")
VERBS = (*READS, "POST", "PUT", "PATCH", "DELETE", "OPTIONS")  # not TRACE, which echoes the credentials
PLACES = ("path", "query", "header")
PLACEHOLDER = re.compile(r"\{[+*]*([^{}]+?)[+*]*\}")
LONGEST_DESCRIPTION = 1000


@dataclass(frozen=True)
class Entry:
    """An operation as it stands in the document."""

    verb: str
    path: str
    node: Json
    shared: Json
    """Its path item."""

    @property
    def route(self) -> str:
        return f"{self.verb} {self.path}"


def entries(document: Document) -> Iterator[Entry]:
    for path, given in document.root["paths"].items():
        if path.startswith("x-"):
            continue
        for key, node in (item := document.resolve(given)).items():
            if key.upper() in VERBS and isinstance(node, dict):
                yield Entry(key.upper(), text(path), document.resolve(node), item)
            elif key.upper() in VERBS:
                document.flaws[f"{key.upper()} {path[:200]!r} is left out: it is no object."] = None


class Operation:
    def __init__(self, document: Document, entry: Entry, credentials: Credentials) -> None:
        self._document, self._entry = document, entry
        self.verb = entry.verb
        # To tell operations on one path apart, documents append a query or a fragment, or use RFC 6570's {?a,b}.
        path, _, query = re.sub(r"\{[?&][^{}]*\}", "", entry.path).partition("#")[0].partition("?")
        self.path = path if path.startswith("/") else "/" + path
        self.query = [pair for pair in query.split("&") if pair and "{" not in pair]
        found = self._parameters([pair.partition("=")[0] for pair in query.split("&") if "={" in pair])
        self.withheld = [one for one in found if credentials.include(one.place, one.name, one.description)]
        usable = [one for one in found if one not in self.withheld]
        self.body = self._body(usable)
        self.parameters: dict[str, Parameter] = {}
        """By the argument's name."""
        arguments = [one for one in usable if one.place in PLACES and not one.is_the_bridges_own]
        for one in sorted(arguments, key=lambda one: (plain_argument(one.name) != one.name, PLACES.index(one.place))):
            self.parameters[argument_name(one.place, one.name, {"body", *self.parameters})] = one
        self.arguments: dict[str, Parameter | Body] = {**self.parameters, **({"body": self.body} if self.body else {})}
        uploads = self.body is not None and self.body.media == MULTIPART
        self.schemas = convert(document, {name: one.schema for name, one in self.arguments.items()}, uploads=uploads)
        self.accept = self._accept()

    def _parameters(self, in_query: list[str]) -> list[Parameter]:
        """The operation's own override those of its path, and the template has the last word on what is in it."""
        in_path = PLACEHOLDER.findall(self.path)
        implied = [
            {"in": place, "name": name, "type": "string"}
            for place, names in (("path", in_path), ("query", in_query))
            for name in names
        ]
        declared = listed(self._entry.shared.get("parameters")) + listed(self._entry.node.get("parameters"))
        found = {}
        for node in filter(None, map(self._document.resolve, implied + declared)):
            one = Parameter.read(node, swagger=self._document.is_swagger)
            if one.place != "body" and not (one.name and one.place in (*PLACES, "formData", "cookie")):
                self._document.flaws[f"{self._entry.route[:200]!r} has a parameter without a name or a place."] = None
            elif one.place != "path" or one.name in in_path:
                found[one.place, one.name.lower() if one.place == "header" else one.name] = one
        return list(found.values())

    def _body(self, parameters: list[Parameter]) -> Body | None:
        if table(request := self._entry.node.get("requestBody")):
            return Body.of_request(self._document.resolve(request))
        if whole := [one for one in parameters if one.place == "body"]:
            return Body.of_parameter(whole[-1], self._inherited("consumes"))
        fields = [one for one in parameters if one.place == "formData"]
        return Body.of_fields(fields, self._inherited("consumes")) if fields else None

    def _inherited(self, key: str) -> list[str]:
        return list(map(text, listed(self._entry.node.get(key)) or listed(self._document.root.get(key))))

    def _accept(self) -> str:
        """JSON where there is a choice. Rails would take `application/json, */*` for a browser."""
        offered = self._inherited("produces")
        for status, response in table(self._entry.node.get("responses")).items():
            if status.startswith("2"):
                offered += table(self._document.resolve(response).get("content"))
        usable = [media for media in offered if is_json(media) and re.fullmatch("[ -)+-~]+", media)]
        return JSON if JSON in usable else next(iter(usable), "*/*")

    def as_tool(self, name: str) -> Json:
        required = [key for key, one in self.arguments.items() if one.required]
        return {
            "name": name,
            "description": self._description(),
            "inputSchema": {
                "type": "object",
                "properties": self.schemas,
                **({"required": required} if required else {}),
                "additionalProperties": False,
            },
            # Nothing says whether another write destroys, and MCP then assumes that it may.
            "annotations": {
                "readOnlyHint": self.verb in READS,
                **({"destructiveHint": True} if self.verb == "DELETE" else {}),
            },
        }

    def _description(self) -> str:
        node = self._entry.node
        summary, details = (text(node.get(key)).strip() for key in ("summary", "description"))
        prose = details if details.startswith(summary) else f"{summary}\n\n{details}"
        warning = "Deprecated. " if node.get("deprecated") is True else ""
        return shortened(warning + (prose or self._entry.route), LONGEST_DESCRIPTION)
