"""Takes the keywords that models' APIs reject at the top of an input schema out of it."""

from mcp_footbridge import Json, subschemas

_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")


def flatten(schema: Json) -> Json:
    """Offer the arguments of all branches side by side. Returns the removed keywords, for the tool's description."""
    if schema.keys().isdisjoint(_NOT_AT_THE_TOP):
        return {}
    binding = list(subschemas(schema, schema, ["allOf"]))
    fields = {name: _joined("anyOf", forms) for name, forms in _forms(list(subschemas(schema, schema))).items()}
    for name, forms in _forms(binding).items():
        if any(forms):  # A branch can only narrow what applies to every call.
            fields[name] = _joined("allOf", forms)
    required = [name for part in binding for name in part.get("required", [])]
    for key in ("anyOf", "oneOf"):
        branches = [_required(branch, schema) for branch in schema.get(key, [])]
        required += sorted(set.intersection(*branches)) if branches else []
    schema["properties"] = fields
    if required:
        schema["required"] = list(dict.fromkeys(required))
    return {key: schema.pop(key) for key in _NOT_AT_THE_TOP if key in schema}


def _required(branch: Json, root: Json) -> set[str]:
    return {name for part in subschemas(branch, root, ["allOf"]) for name in part.get("required", [])}


def _forms(parts: list[Json]) -> dict[str, list[Json]]:
    """Return the different schemas that the parts give to each argument."""
    forms: dict[str, list[Json]] = {}
    for part in parts:
        for name, field in part.get("properties", {}).items():
            if field not in forms.setdefault(name, []):
                forms[name].append(field)
    return forms


def _joined(keyword: str, forms: list[Json]) -> Json:
    return forms[0] if len(forms) == 1 and isinstance(forms[0], dict) else {keyword: forms}
