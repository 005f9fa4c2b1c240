"""Tests that what is released keeps working.

public_api.txt has one line for each fact that a program may rely on: a name, a parameter's position, a default, a base
class, and whether a function is async. It only ever grows, and `python tests/test_public_api.py` adds to it.
"""

import ast
import dataclasses
import inspect
import sys
import textwrap
from pathlib import Path, PurePath
from typing import Protocol, get_args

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


# The bridge creates these and hands them to a plugin or a test, so their constructors are not public.
NOT_CONSTRUCTED = ("Client", "Exchange", "Host", "Layer", "Web")
PYDANTIC_MEMBERS = {"model_config", "model_post_init"}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("mcp_footbridge")


def default_text(value):
    """Write a default in a form that is the same in every process and on every system."""
    if isinstance(value, PurePath):
        return f"Path({value.as_posix()!r})"
    if isinstance(value, tuple) and sys.executable in value:
        return repr(value).replace(repr(sys.executable), "sys.executable")
    if " at 0x" in repr(value):
        return f"<{type(value).__name__}>"
    return repr(value)


def signature(name, function):
    """Yield the lines for a function or a constructor."""
    yield name
    if not inspect.isclass(function):
        inner = inspect.unwrap(function)  # An async context manager wraps an async generator.
        is_async = inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner)
        # Both cases get a line, so that a change in either direction loses one.
        yield f"{name} is async" if is_async else f"{name} is not async"
    for number, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        position = "*" if parameter.kind is parameter.KEYWORD_ONLY else number
        line = f"{name}({position}: {parameter.name})"
        yield line
        if parameter.default is not parameter.empty:
            yield f"{line} = {default_text(parameter.default)}"


def own_members(kind):
    """Return the names that a class itself defines, including the attributes that its methods assign."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(kind)))
    stored = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    assigned = [node.attr for node in stored if ast.unparse(node.value) == "self"]
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return {*vars(kind), *inspect.get_annotations(kind), *assigned, *fields} - PYDANTIC_MEMBERS


def members(name, kind):
    """Yield the lines for a class. What it inherits from a library is covered by the line for that base class."""
    our_classes = [base for base in kind.__mro__ if is_ours(base)]
    for base in our_classes:
        for parent in base.__bases__:
            is_public = parent.__name__ in mcp_footbridge.__all__ or not is_ours(parent)
            if is_public and parent not in (object, Protocol):
                yield f"{name} is a subclass of {parent.__name__}"
        for member in own_members(base):
            if member.startswith("_"):
                continue
            value = getattr(kind, member, None)
            if inspect.isfunction(value) or inspect.ismethod(value):
                yield from signature(f"{name}.{member}", value)
            else:
                yield f"{name}.{member}"
    if kind.__name__ not in NOT_CONSTRUCTED and any("__init__" in vars(base) for base in our_classes):
        yield from signature(name, kind)


def keys(path, annotation):
    """Yield the lines for the settings of a model, and of the models nested in it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for key, field in annotation.model_fields.items():
            yield f"setting {path}{key}"
            if not field.is_required():
                yield f"setting {path}{key} = {default_text(field.get_default(call_default_factory=True))}"
            yield from keys(f"{path}{key}.", field.annotation)
    for inner in get_args(annotation):
        yield from keys(path, inner)


def public_api():
    for module in (mcp_footbridge, mcp_footbridge.commands, mcp_footbridge.testing):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            yield full
            if is_ours(value):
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
