"""An OpenAPI document, read leniently: nothing in it can be trusted to have the right type."""

import json
from typing import Any
from urllib.parse import unquote

from mcp_footbridge import Json

LONGEST_CHAIN = 20


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    """YAML reads a name such as 404 as a number, and JSON can hold half of a surrogate pair."""
    return str(value).encode(errors="replace").decode() if type(value) in (str, int) else ""


def shortened(prose: str, length: int) -> str:
    prose = prose.strip()
    return prose if len(prose) <= length else prose[: length - 1].rstrip() + "…"


class Document:
    def __init__(self, data: bytes) -> None:
        """Raises `ValueError`."""
        try:
            self.root = table(json.loads(data, strict=False))
        except (ValueError, RecursionError):
            from .yaml12 import load  # slow to import

            self.root = table(load(data))
        if not isinstance(self.root.get("paths"), dict):
            raise ValueError("it has no paths")
        self.is_swagger = "swagger" in self.root
        self.flaws: dict[str, None] = {}
        """What was found wrong so far, in order and once each."""

    def target(self, reference: str) -> Any:
        """What a `$ref` points at, or None."""
        address, _, pointer = reference.partition("#")
        found: Any = self.root if not address and pointer.startswith("/") else None
        for step in unquote(pointer).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            found = ({str(at): one for at, one in enumerate(found)} if listed(found) else table(found)).get(key)
        if found is None:
            why = "is in another file, which is never read" if address else "leads nowhere"
            self.flaws[f"The $ref {reference[:200]!r} {why}."] = None
        return found

    def resolve(self, node: Any) -> Json:
        """An object that may be a reference. What stands beside a `$ref` wins."""
        found = table(node)
        for _ in range(LONGEST_CHAIN):
            if not isinstance(reference := found.get("$ref"), str):
                return found
            found = table(self.target(reference)) | {key: value for key, value in found.items() if key != "$ref"}
        self.flaws[f"The $ref {text(node['$ref'])[:200]!r} leads in a circle."] = None
        return found
