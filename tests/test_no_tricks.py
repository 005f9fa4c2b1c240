"""The source plays no tricks on the interpreter, since they can break any library or plugin in the same process."""

import ast

import pytest

from support import ROOT

FORBIDDEN = {"pythonapi", "mallopt", "unraisablehook", "_current_frames", "settrace", "setprofile", "meta_path"}
READING_METHODS = {"get", "keys", "values", "items", "copy"}


def tricks(source):
    """Return the lines that use a forbidden name, or that may change `sys.modules`."""
    lines = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name) if name in FORBIDDEN:
                lines.append(node.lineno)
            case ast.ImportFrom(module="sys") if "modules" in [alias.name for alias in node.names]:
                lines.append(node.lineno)
            case ast.Attribute(value=owner) if is_modules(owner) and node.attr not in READING_METHODS:
                lines.append(node.lineno)
            case ast.Subscript(value=owner, ctx=ast.Store() | ast.Del()) if is_modules(owner):
                lines.append(node.lineno)
            case ast.Attribute(ctx=ast.Store()) if is_modules(node):
                lines.append(node.lineno)
    return lines


def is_modules(node):
    return isinstance(node, ast.Attribute) and node.attr == "modules" and ast.unparse(node.value) == "sys"


def test_the_source_has_no_trick():
    files = [*ROOT.glob("core/src/**/*.py"), *ROOT.glob("plugins/*/src/**/*.py")]
    assert files
    assert not [f"{file}:{line}" for file in files for line in tricks(file.read_bytes())]


@pytest.mark.parametrize(
    "line",
    [
        "ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, SystemExit)",
        "from ctypes import pythonapi",
        "libc.mallopt(-8, 1)",
        "sys.unraisablehook = print",
        "sys.modules['a'] = None",
        "del sys.modules['a']",
        "sys.modules.update(a=None)",
        "sys.modules |= others",
        "from sys import modules",
    ],
)
def test_a_trick_is_noticed(line):
    assert tricks(line) == [1]
