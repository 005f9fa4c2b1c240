"""Parses an OpenAPI document, and follows its references."""

from typing import Any

from mcp_footbridge import Json, resolve_ref

from ..values import as_dict, as_string
from .files import Files, Lost, parse

MAX_REF_CHAIN = 20


class Document:
    """Owns the parsed document, and the list of problems that are found while it is read."""

    def __init__(self, data: bytes, files: Files | None = None) -> None:
        """Parse JSON or YAML. Raise `ValueError` if the data is neither, or has no paths."""
        root, self._is_garbled = parse(data)
        self.root = as_dict(root)
        if not isinstance(self.root.get("paths"), dict):
            raise ValueError("it has no paths")
        self.is_swagger = "swagger" in self.root
        self._files = files
        self._problems: dict[str, None] = {}  # A dict keeps them in order, and each only once.
        self.heirs: dict[int, list[tuple[str, Json]]] | None = None
        """The named schemas that extend a schema, by its id. `discriminators` fills it in when it is first needed."""

    def start_over(self) -> None:
        """Forget what was concluded while some of the referenced files were missing."""
        self._problems, self.heirs = {}, None

    @property
    def problems(self) -> list[str]:
        garbled = ["The document"] if self._is_garbled else []
        if self._files:
            garbled += [f"The file {self._files.shown(address)[:200]!r}" for address in self._files.garbled]
        remedy = "has bytes that are not UTF-8, which are read as U+FFFD. Save it as UTF-8."
        return [*self._problems, *(f"{subject} {remedy}" for subject in garbled)]

    def report(self, problem: str) -> None:
        """Record a defect of the document, for `check` and for the warning that is logged after loading."""
        self._problems[problem] = None

    def target(self, reference: str) -> Any:
        """Return what a `$ref` points at. If there is nothing, report that and return None."""
        try:
            return self._target(reference)
        except Lost as lost:
            self._report_lost(lost)
            return None

    def resolve(self, node: Any) -> Json:
        """Return an object with its `$ref` followed. If that fails, report it and return what stands beside it."""
        try:
            return as_dict(self.require(node))
        except Lost as lost:
            self._report_lost(lost)
            return _siblings(node)

    def require(self, node: Any) -> Any:
        """Return a value with its `$ref` followed, or raise `Lost`. Keys beside a `$ref` override its target's."""
        found = node
        for _ in range(MAX_REF_CHAIN):
            if "$ref" not in as_dict(found):
                return found
            target, siblings = self._target(as_string(found["$ref"])), _siblings(found)
            if not isinstance(target, dict | list):
                raise self._lost(as_string(found["$ref"]), "leads to no object")
            found = as_dict(target) | siblings if siblings and isinstance(target, dict) else target
        raise self._lost(as_string(node["$ref"]), "leads in a circle")

    def resolve_within(self, node: Any) -> Json:
        """Return as much of an object as the document's own file holds."""
        found = as_dict(node)
        for _ in range(MAX_REF_CHAIN):
            if isinstance(found.get("$ref"), str):
                found = as_dict(resolve_ref(self.root, found["$ref"])) | _siblings(found)
        return found

    def _report_lost(self, lost: Lost) -> None:
        self.report(f"A part is missing: {lost}.")

    def _lost(self, reference: str, reason: str) -> Lost:
        shown = self._files.shown(reference) if self._files else reference
        return Lost(f"the $ref {shown[:200]!r} {reason}")

    def _target(self, reference: str, hops: int = 0) -> Any:
        address, _, pointer = reference.partition("#")
        try:
            root = self._file(address) if address else self.root
        except Lost as lost:
            raise self._lost(reference, str(lost)) from None
        # The whole document is neither a schema nor a parameter, but another file may be.
        found = resolve_ref(root, f"#{pointer}") if pointer or root is not self.root else None
        if found is None and hops < MAX_REF_CHAIN:
            # A document that is split up may have a `$ref` on the way, as in `schemas: {$ref: schemas.yaml}`.
            step, *steps = pointer.split("/")
            while steps and isinstance(root, dict) and not isinstance(root.get("$ref"), str):
                step = steps.pop(0)
                root = resolve_ref(root, f"#/{step}")
            onward = as_dict(root).get("$ref")
            if steps and isinstance(onward, str):
                return self._target("/".join([onward if "#" in onward else f"{onward}#", *steps]), hops + 1)
        if found is None:
            raise self._lost(reference, "leads nowhere")
        return found

    def _file(self, address: str) -> Any:
        if address == self.root.get("$self"):
            return self.root
        if self._files is None:
            raise Lost("is in another file")
        address = self._files.locate(address)
        return self.root if address == self._files.address else self._files.get(address)


def _siblings(node: Json) -> Json:
    return {key: value for key, value in node.items() if key != "$ref"}
