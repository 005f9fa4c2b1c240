"""What is released keeps working. public_api.txt only ever grows: `python tests/test_public_api.py` adds to it."""

import ast
import dataclasses
import inspect
import textwrap
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

import mcp_footbridge
import mcp_footbridge.commands
import mcp_footbridge.testing
from mcp_footbridge._api import hookspecs
from mcp_footbridge._api.plugin import STAGES
from mcp_footbridge._config.loader import CoreSettings
from mcp_footbridge._config.registry import Registry, settings_of
from mcp_footbridge._config.upstreams import ServerSettings
from mcp_footbridge._layers.hooks import NAMES

RECORD = Path(__file__).with_name("public_api.txt")


def signature(name, function):
    yield name
    for number, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name not in ("self", "cls") and not parameter.name.startswith("_"):
            yield f"{name}({'*' if parameter.kind is parameter.KEYWORD_ONLY else number}: {parameter.name})"


def members(name, kind):
    """Also those that `__init__` assigns."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(kind)))
    stored = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    assigned = [node.attr for node in stored if ast.unparse(node.value) == "self"]
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for member in {*vars(kind), *inspect.get_annotations(kind), *assigned, *fields} - {
        "model_config",
        "model_post_init",
    }:
        if not member.startswith("_"):
            value = getattr(kind, member, None)
            yield from signature(f"{name}.{member}", value) if inspect.isfunction(value) else [f"{name}.{member}"]
    if kind.__name__ not in ("Client", "Exchange", "Host", "Layer", "Web") and "__init__" in vars(kind):  # only given
        yield from signature(name, kind)


def keys(path, annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for key, field in annotation.model_fields.items():
            yield f"setting {path}{key}"
            yield from keys(f"{path}{key}.", field.annotation)
    for inner in get_args(annotation):
        yield from keys(path, inner)


def public_api():
    for module in (mcp_footbridge, mcp_footbridge.commands, mcp_footbridge.testing):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            yield full
            if getattr(value, "__module__", "").startswith("mcp_footbridge"):
                yield from members(full, value) if inspect.isclass(value) else signature(full, value)
    for name in NAMES:
        yield from signature(f"hook {name}", getattr(hookspecs, name))
    yield from (f"stage {stage}" for stage in STAGES)
    yield from (*keys("", CoreSettings), *keys("upstreams.", ServerSettings))
    for name, plugin in Registry().items():
        if plugin.__module__ == f"mcp_footbridge_{name}" and name != "quota":
            yield f"plugin {name} = {plugin.__module__}.{plugin.__name__}"
            yield from keys(f"{name}.", settings_of(plugin))
            yield from (f"variable {variable}" for variable in settings_of(plugin).short_names)
            yield from (f"command {command}" for command in plugin.commands)


def test_nothing_is_lost():
    assert not set(RECORD.read_text().splitlines()) - set(public_api())


def test_nothing_becomes_public_unnoticed():
    assert not set(public_api()) - set(RECORD.read_text().splitlines())


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted({*RECORD.read_text().splitlines(), *public_api()})))
