"""Tells what a converted schema allows at a place in a value, whichever branch of `anyOf` the value takes."""

from collections.abc import Iterator

from mcp_footbridge import Json

from ..values import as_dict, as_list


def types_of(schema: Json) -> set[str]:
    """Return the types that the schema allows. `any` stands for a schema that names none."""
    if "type" in schema:
        return set(as_list(schema["type"]) or [schema["type"]])
    if "anyOf" in schema:
        return {kind for branch in schema["anyOf"] for kind in types_of(branch)}
    return {"string"} if schema.keys() & {"enum", "const"} else {"any"}


def _branches(schema: Json, kind: str) -> Iterator[Json]:
    """Yield the branches that a value of this type could take."""
    return (branch for branch in schema.get("anyOf", ()) if types_of(branch) & {kind, "any"})


def member_schema(schema: Json, key: str) -> Json | None:
    """Return the schema of an object's member, or None if the schema says nothing of it.

    A branch that is silent on the member allows any value there.
    """
    own = schema.get("properties", {}).get(key)
    if own is None and "patternProperties" not in schema:
        own = schema.get("additionalProperties")
    found = [member_schema(branch, key) for branch in _branches(schema, "object")]
    if own or not any(found):
        return own if isinstance(own, dict) else None
    return {"anyOf": [one or {} for one in found]}


def item_schema(schema: Json) -> Json:
    """Return the schema that all items of a list have."""
    if "prefixItems" in schema:
        return {}
    options = [item_schema(branch) for branch in _branches(schema, "array")]
    return as_dict(schema.get("items")) or ({"anyOf": options} if options else {})
