"""Parses an OpenAPI document, and follows the references within it."""

import json
from typing import Any

from mcp_footbridge import Json, resolve_ref

from .values import as_dict, as_string

MAX_REF_CHAIN = 20


class Document:
    """Owns the parsed document, and the list of problems that are found while it is read."""

    def __init__(self, data: bytes) -> None:
        """Parse JSON or YAML. Raise `ValueError` if the data is neither, or has no paths."""
        try:
            self.root = as_dict(json.loads(data, strict=False))
        except (ValueError, RecursionError):
            from .yaml12 import load  # PyYAML is slow to import.

            self.root = as_dict(load(data))
        if not isinstance(self.root.get("paths"), dict):
            raise ValueError("it has no paths")
        self.is_swagger = "swagger" in self.root
        self.problems: dict[str, None] = {}
        """The keys are the problems found so far. A dict keeps them in order, and each only once."""

    def report(self, problem: str) -> None:
        """Record a defect of the document, for the warning that is logged after loading."""
        self.problems[problem] = None

    def target(self, reference: str) -> Any:
        """Return what a `$ref` points at. If there is nothing, report that and return None."""
        address, _, pointer = reference.partition("#")
        # A bare "#" is the whole document, which is neither a schema nor a parameter.
        found = resolve_ref(self.root, reference) if pointer else None
        if found is None:
            why = "is in another file, which is never read" if address else "leads nowhere"
            self.report(f"The $ref {reference[:200]!r} {why}.")
        return found

    def resolve(self, node: Any) -> Json:
        """Return an object with its `$ref` followed. Keys that stand beside a `$ref` override those of its target."""
        found = as_dict(node)
        for _ in range(MAX_REF_CHAIN):
            reference = found.get("$ref")
            if not isinstance(reference, str):
                return found
            siblings = {key: value for key, value in found.items() if key != "$ref"}
            found = as_dict(self.target(reference)) | siblings
        self.report(f"The $ref {as_string(node['$ref'])[:200]!r} leads in a circle.")
        return found
