"""Describes one operation as a tool."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

from mcp_footbridge import Json

from ..credentials import CredentialFilter
from ..document.files import Lost
from ..document.parser import Document
from ..encoding.parameters import HTTP_TOKEN, Parameter, is_json
from ..schemas.converter import Components, convert
from ..values import as_dict, as_list, as_string, shorten
from .bodies import JSON, MULTIPART, Body
from .endpoints import READ_METHODS, RawOperation
from .names import argument_name, plain_argument

LOCATIONS = ("path", "query", "header", "cookie")
PLACEHOLDER = re.compile(r"\{[+*]*([^{}]+?)[+*]*\}")
MAX_DESCRIPTION_LENGTH = 1000


def path_template(raw: RawOperation) -> tuple[str, str]:
    """Return the operation's path, and the query that the document has appended to it."""
    # To tell operations on one path apart, documents append a query or a fragment, or use RFC 6570's {?a,b}.
    template = re.sub(r"\{[?&][^{}]*\}", "", raw.path)
    path, _, query = template.partition("#")[0].partition("?")
    return path if path.startswith("/") else "/" + path, query


class Operation:
    """Owns what one tool needs: its arguments and their schemas, and where each goes in the HTTP request."""

    def __init__(
        self, document: Document, raw: RawOperation, credentials: CredentialFilter, components: Components
    ) -> None:
        """Raise `Lost` if the operation could not be sent as the document means it."""
        self._document, self._raw, self._components = document, raw, components
        self.method = raw.method
        self.path, query = path_template(raw)
        self.query = [pair for pair in query.split("&") if pair and "{" not in pair]
        found = self._parameters([pair.partition("=")[0] for pair in query.split("&") if "={" in pair])
        self.required = [one for one in found if one.required]
        self.withheld: list[Parameter] = []
        """The parameters that only the settings can supply."""
        usable = []
        for one in found:
            if not credentials.is_credential(one.location, one.name, one.description):
                usable.append(one)
            elif one.required and not credentials.is_known(one.location, one.name):
                # The API may have set a cookie itself, and may take a read's credential in another header instead.
                usable.append(replace(one, required=one.location != "cookie" and self.method not in READ_METHODS))
            else:
                self.withheld.append(one)
        self.body = self._body(usable)
        self.parameters = _by_argument_name(usable)
        self.arguments: dict[str, Parameter | Body] = dict(self.parameters)
        if self.body:
            self.arguments["body"] = self.body
        self.accept = self._accept()

    @cached_property
    def schemas(self) -> dict[str, Json]:
        """The schema of each argument. Converting them is the costly part, so it waits until they are needed."""
        uploads = self.body is not None and self.body.media == MULTIPART
        given = {name: one.schema for name, one in self.arguments.items()}
        schemas = convert(self._document, given, uploads=uploads, components=self._components)
        for name, one in self.parameters.items():
            if not one.name.isascii():  # The argument's name has lost those letters, and may tell the model nothing.
                description = f"The API calls this {one.name[:100]!r}. {schemas[name].get('description', '')}"
                schemas[name] = {**schemas[name], "description": description.strip()}
        return schemas

    def _parameters(self, in_query: list[str]) -> list[Parameter]:
        """Collect the parameters. The operation's own override those of its path item.

        The path's template decides which path parameters exist, whatever the document declares.
        """
        in_path = PLACEHOLDER.findall(self.path)
        implied = [
            {"in": location, "name": name, "type": "string"}
            for location, names in (("path", in_path), ("query", in_query))
            for name in names
        ]
        found = {}
        for given in implied + self._declared(self._raw.path_item) + self._declared(self._raw.node):
            parameter = self._parameter(given)
            if parameter and (parameter.location != "path" or parameter.name in in_path):
                key = parameter.name.lower() if parameter.location == "header" else parameter.name
                found[parameter.location, key] = parameter
        return list(found.values())

    def _declared(self, holder: Json) -> list[Any]:
        declared = self._document.require(holder.get("parameters"))
        if as_dict(declared):
            raise Lost("its parameters are no list")
        return as_list(declared)

    def _parameter(self, given: Any) -> Parameter | None:
        """Read one parameter. Return None for an entry that describes nothing."""
        node = self._document.require(given)
        if not node:
            return None
        content = {media: self._document.resolve(one) for media, one in as_dict(as_dict(node).get("content")).items()}
        parameter = Parameter.read({**as_dict(node), "content": content}, swagger=self._document.is_swagger)
        location, name = parameter.location, parameter.name
        if location == "querystring":
            raise Lost("its querystring is no urlencoded form. Describe its parts as query parameters")
        if location == "header" and parameter.required and not HTTP_TOKEN.fullmatch(name):
            raise Lost(f"HTTP cannot carry its required header {name[:100]!r}. Correct it in the document")
        if location == "body" or (name and location in (*LOCATIONS, "formData")):
            return parameter
        if name or parameter.required or not location:
            raise Lost("one of its parameters has no name or no valid place. Correct it in the document")
        self._document.report(f"{self._raw.endpoint[:200]!r} has an optional parameter without a name.")
        return None

    def _body(self, parameters: list[Parameter]) -> Body | None:
        request = as_dict(self._raw.node.get("requestBody"))
        if request:
            read = self._document.resolve if request.get("required") is False else self._document.require
            return Body.from_request(self._document, as_dict(read(request)))
        whole = [one for one in parameters if one.location == "body"]
        if whole:
            return Body.from_parameter(whole[-1], self._inherited("consumes"))
        fields = [one for one in parameters if one.location == "formData"]
        return Body.from_fields(fields, self._inherited("consumes")) if fields else None

    def _inherited(self, key: str) -> list[str]:
        """Return the operation's `consumes` or `produces`, or else the document's."""
        values = as_list(self._raw.node.get(key)) or as_list(self._document.root.get(key))
        return [as_string(value) for value in values]

    def _accept(self) -> str:
        """Return the Accept header, preferring JSON. It names one type: Rails treats a list with `*/*` as a browser."""
        offered = self._inherited("produces")
        for status, response in self._document.resolve(self._raw.node.get("responses")).items():
            if status.startswith("2"):
                offered += as_dict(self._document.resolve(response).get("content"))
        # The pattern allows printable ASCII, except for the wildcard.
        usable = [media for media in offered if is_json(media) and re.fullmatch("[ -)+-~]+", media)]
        return JSON if JSON in usable else next(iter(usable), "*/*")

    def input_schema(self) -> Json:
        required = [key for key, one in self.arguments.items() if one.required]
        return {
            "type": "object",
            "properties": self.schemas,
            **({"required": required} if required else {}),
            "additionalProperties": False,
        }

    def as_tool(self, name: str) -> Json:
        """Return the operation's entry in `tools/list`, with a schema that stands in for `input_schema`."""
        return {
            "name": name,
            "description": self._description(),
            "inputSchema": {"type": "object"},
            # The document does not say whether other writes are destructive, and MCP then assumes that they are.
            "annotations": {
                "readOnlyHint": self.method in READ_METHODS,
                **({"destructiveHint": True} if self.method == "DELETE" else {}),
            },
        }

    def _description(self) -> str:
        node = self._raw.node
        summary, details = (as_string(node.get(key)).strip() for key in ("summary", "description"))
        description = details if details.startswith(summary) else f"{summary}\n\n{details}"
        warning = "Deprecated. " if node.get("deprecated") is True else ""
        return shorten(warning + (description or self._raw.endpoint), MAX_DESCRIPTION_LENGTH)


def _by_argument_name(parameters: list[Parameter]) -> dict[str, Parameter]:
    """Give a unique argument name to each parameter that the model may set."""

    def priority(parameter: Parameter) -> tuple[bool, int]:
        is_renamed = plain_argument(parameter.name) != parameter.name
        return is_renamed, LOCATIONS.index(parameter.location)

    settable = [one for one in parameters if one.location in LOCATIONS and not one.is_reserved_header]
    named: dict[str, Parameter] = {}
    for parameter in sorted(settable, key=priority):
        name = argument_name(parameter.location, parameter.name, taken={"body", *named})
        named[name] = parameter
    return named
