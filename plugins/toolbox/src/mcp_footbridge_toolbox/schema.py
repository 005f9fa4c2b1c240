"""`mcp-footbridge schema` prints a JSON Schema of the settings file, with which an editor completes and checks it."""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue, models_json_schema

from mcp_footbridge import Json, Plugin
from mcp_footbridge.commands import Parser, Setup

from .terminal import print_json

_UPSTREAM_NAME = "^[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*$"


def _docstrings(model: type) -> dict[str, str]:
    """Return the docstrings of a model's attributes, by name.

    pydantic could collect them, but it would then read every source file at each start.
    """
    found = {}
    for owner in (one for one in reversed(model.__mro__) if not one.__module__.startswith("pydantic")):
        try:
            source = ast.parse(textwrap.dedent(inspect.getsource(owner)))
        except (OSError, TypeError, SyntaxError):
            continue  # The class was installed without its source.
        for pair in pairwise(getattr(source.body[0], "body", ())):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found


class _TomlSchemaGenerator(GenerateJsonSchema):
    """Generates a schema without null, which TOML lacks, and with the attributes' docstrings as descriptions."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described, texts = super().model_schema(schema), _docstrings(schema["cls"])
        described.pop("title", None)
        for key, field in described.get("properties", {}).items():
            if key in texts:
                field.setdefault("description", texts[key])
            if field.get("default", "") is None:
                del field["default"]
        return described


def _purpose(kind: type[Plugin]) -> str:
    """Return the first paragraph of the plugin's docstring, or else of its module's."""
    text = kind.__doc__ or getattr(inspect.getmodule(kind), "__doc__", None) or ""
    return " ".join(text.partition("\n\n")[0].split())


def _closed_object(properties: Json, **more: Any) -> Json:
    """Return the schema of an object that may have no other keys than these."""
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def settings_schema() -> Json:
    plugins, declared = Setup.installed(), Setup.declared()
    mode: JsonSchemaMode = "validation"
    models = [(model, mode) for model in dict.fromkeys(declared.values())]
    references, shared = models_json_schema(
        models, ref_template="#/definitions/{model}", schema_generator=_TomlSchemaGenerator
    )
    own = {name: references[model, mode]["$ref"].rpartition("/")[2] for name, model in declared.items()}
    tables = {name: shared["$defs"][definition] for name, definition in own.items()}

    # No key of a plugin's is required, since a variable can give it.
    plugin_tables = {
        name: _closed_object(tables[name]["properties"], description=_purpose(kind))
        for name, kind in plugins.items()
        if kind.stage != "serve"
    }
    per_upstream = {
        name: plugin_tables[name] for name in plugin_tables if plugins[name].stage in ("connect", "describe")
    }
    # Each kind of upstream is selected by one key: `url`, `command`, or the name of a `serve` plugin.
    server = tables["upstreams"]["properties"]
    common = {key: field for key, field in server.items() if key not in ("url", "command", "cwd")}
    kinds = {"url": {"url": server["url"]}, "command": {key: server[key] for key in ("command", "cwd")}}
    kinds |= {name: tables[name]["properties"] for name in plugins if name not in plugin_tables}
    upstream = [
        _closed_object(
            {**common, **keys, **per_upstream}, required=sorted({name, *tables.get(name, {}).get("required", ())})
        )
        for name, keys in kinds.items()
    ]
    # A file may only change an upstream that another file defines.
    changes = {key: field for keys in kinds.values() for key, field in keys.items() if key not in kinds}
    upstream.append(_closed_object({**changes, **common, **per_upstream}, minProperties=1))

    core = tables[""]["properties"]
    core["plugins"]["items"]["enum"] = list(plugins)
    core["upstreams"] |= {"propertyNames": {"pattern": _UPSTREAM_NAME}, "additionalProperties": {"anyOf": upstream}}
    version = {"description": "The version of this file's format.", "enum": [1]}
    include = {"description": "Settings files that this one adds to.", "type": "array", "items": {"type": "string"}}
    chosen = {"description": "The only upstreams to serve.", "type": "array", "items": {"type": "string"}}
    own_keys = {key: field for key, field in core.items() if not key.startswith("upstream")}
    profiles = {
        "description": "What each host is served, by the name that it gives to --profile.",
        "type": "object",
        "additionalProperties": _closed_object({"upstreams": chosen, **own_keys, **plugin_tables}),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # This is the latest draft that all editors read.
        "title": "The settings of mcp-footbridge",
        **_closed_object({"version": version, "include": include, "profiles": profiles, **core, **plugin_tables}),
        "definitions": {name: one for name, one in shared["$defs"].items() if name not in own.values()},
    }


def main(arguments: list[str]) -> int:
    description = (
        "Print a JSON Schema of the settings file, for the installed plugins.\n"
        "An editor completes a TOML file that begins with: #:schema ./bridge.schema.json"
    )
    parser = Parser("schema", description, example="schema > bridge.schema.json")
    parser.add_argument("--json", action="store_true", help="print JSON, as it does anyway")
    parser.parse(arguments)
    print_json(settings_schema())
    return 0
