"""Renders JSON values with sandboxed Jinja. Only what the user wrote is a template: data is never rendered.

A key takes precedence over a method, so `order.items` means the order's items. Within text, a value is written as in
JSON. A number keeps its digits, but arithmetic on fractions has the precision of a double.
"""

import base64
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from datetime import datetime
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes
from jinja2.environment import TemplateExpression
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mcp_footbridge import Number, raise_if_cancelled, write_json

from . import dates, text
from .number_text import NumberText

Scope = Mapping[str, Any]


class TemplateError(Exception):
    """A template cannot be compiled or rendered."""


class UndefinedValue(TemplateError):
    """A template reads a name or a key that is not there."""


class Absent(Undefined):
    """An optional input that was not given. It is false and empty, and an error only within text."""

    __slots__ = ()
    __str__ = StrictUndefined.__str__
    __hash__ = Undefined.__hash__

    def __eq__(self, other: Any) -> bool:
        return other is None or isinstance(other, Absent)


class _Omitted(Absent):
    """The value of an `if` without `else` whose condition is false. Within text it is the empty string."""

    __slots__ = ()
    __str__ = Undefined.__str__


class InputObject(dict[str, Any]):
    """An object of the input, which knows the keys that it might have had."""

    declared: frozenset[str] = frozenset()


class _Environment(ImmutableSandboxedEnvironment):
    """A Jinja sandbox that looks names up as a reader of JSON expects.

    A cancelled template stops at its next call, look-up, filter, test or round of a loop.
    """

    raise_if_cancelled = staticmethod(raise_if_cancelled)

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        raise_if_cancelled()
        return super().call(context, function, *arguments, **named)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A key wins over a method, so `order.items` is the order's items."""
        return self._look_up(obj, attribute, super().getattr)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self._look_up(obj, argument, super().getitem)

    def _look_up(self, obj: Any, key: Any, fallback: Callable[[Any, Any], Any]) -> Any:
        raise_if_cancelled()
        if isinstance(obj, Absent):
            return obj
        if isinstance(obj, dict) and isinstance(key, str):
            if key in obj:
                return obj[key]
            if isinstance(obj, InputObject) and key in obj.declared:
                return Absent(f"the input {key} was not given")
        value = fallback(obj, key)
        is_method = isinstance(obj, dict | list | str | int | float) and callable(value)
        return _Method(obj, key, value) if is_method and not isinstance(value, Undefined) else value


class _Method(StrictUndefined):
    """A missing key that is also a method's name: it can be called, and is undefined in every other use."""

    __slots__ = ("_method",)

    def __init__(self, owner: Any, name: str, method: Callable[..., Any]) -> None:
        super().__init__(obj=owner, name=name)
        self._method = method

    unsafe_callable = alters_data = False
    jinja_pass_arg = None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._method(*arguments, **named)


def _strict_test(test: Any) -> Callable[..., Any]:
    """Wrap a test so that it fails on an undefined value, which Jinja would let pass `is not none`."""

    @wraps(test)
    def strict(value: Any, *arguments: Any) -> Any:
        raise_if_cancelled()
        if isinstance(value, StrictUndefined):
            value._fail_with_undefined_error()
        return test(None if isinstance(value, Absent) else value, *arguments)

    return strict


def _cancellable_filter(function: Any) -> Callable[..., Any]:
    """Wrap a filter so that a cancellation stops it. A lazy one, such as `map`, stops between two items."""

    def checked(items: Iterator[Any]) -> Iterator[Any]:
        for item in items:
            raise_if_cancelled()
            yield item

    @wraps(function)
    def cancellable(*arguments: Any, **named: Any) -> Any:
        raise_if_cancelled()
        result = function(*arguments, **named)
        return checked(result) if isinstance(result, Generator) else result

    return cancellable


def to_plain(value: Any) -> Any:
    """Convert a template's value to plain JSON data, and leave out the absent inputs within it."""
    if isinstance(value, Absent):
        return value
    if type(value) is Undefined:  # An `if` without `else` gives this.
        return _Omitted()
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if value is None or isinstance(value, int | Number | NumberText):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, str | datetime):
        return str(value)
    raise_if_cancelled()
    if isinstance(value, Mapping):
        fields = [(str(key), to_plain(item)) for key, item in value.items()]
        return {key: item for key, item in fields if not isinstance(item, Absent)}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [item for item in map(to_plain, value) if not isinstance(item, Absent)]
    raise TemplateError(f"a {type(value).__name__} is no JSON value")


def as_json(value: Any, indent: int | None = None) -> str:
    """Serialise a template's value. This is also the `tojson` filter."""
    if isinstance(value, Absent):
        value._fail_with_undefined_error()
    return write_json(to_plain(value), indent=indent)


def _text(value: Any) -> str:
    """Return a value as text in JSON's spelling, such as `true` and not `True`."""
    value = to_plain(value)
    return str(value) if isinstance(value, str | Absent) else as_json(value)


def _b64encode(value: Any) -> str:
    return base64.b64encode(_text(value).encode()).decode()


def _b64decode(encoded: str) -> str:
    return base64.b64decode(str(encoded)).decode()


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "parse_date": dates.parse_date,
    "format_date": dates.format_date,
    "fromjson": text.fromjson,
    "regex_search": text.regex_search,
    "regex_findall": text.regex_findall,
    "regex_replace": text.regex_replace,
    "regex_escape": text.regex_escape,
    "parse_url": text.parse_url,
}
"""These are filters too. As functions they are in each run's scope, where a step or a variable may take their name."""

_JINJA = _Environment(
    undefined=StrictUndefined,
    finalize=_text,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_JINJA.globals.update(b64encode=_b64encode, b64decode=_b64decode)
_JINJA.filters.update(b64encode=_b64encode, b64decode=_b64decode, tojson=as_json, string=_text, **FUNCTIONS)
_JINJA.filters.update({name: _cancellable_filter(function) for name, function in _JINJA.filters.items()})
_JINJA.tests["number"] = lambda value: isinstance(value, int | float | NumberText)
_JINJA.tests.update({name: _strict_test(test) for name, test in _JINJA.tests.items() if "defined" not in name})
GLOBALS = frozenset(_JINJA.globals)


def _single_expression(tree: nodes.Template) -> nodes.Expr | None:
    """Return the expression if the template is one `{{ … }}` with only spaces around it, and otherwise None."""
    if len(tree.body) != 1 or not isinstance(tree.body[0], nodes.Output):
        return None
    parts = [part for part in tree.body[0].nodes if not isinstance(part, nodes.TemplateData) or part.data.strip(" ")]
    return parts[0] if len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData) else None


def _path(node: nodes.Node) -> list[Any]:
    """Return the name and the keys of an expression such as `a.b['c']`. A part that is computed is None."""
    if isinstance(node, nodes.Getattr):
        return [*_path(node.node), node.attr]
    if isinstance(node, nodes.Getitem):
        return [*_path(node.node), node.arg.value if isinstance(node.arg, nodes.Const) else None]
    return [node.name if isinstance(node, nodes.Name) else None]


class Template:
    """A compiled setting, which is a string, or a table or list with strings anywhere in it.

    Calling it renders each string. A string that is a single `{{ … }}` keeps the type of its value. The template also
    records the names that it uses, so that they can be checked when the bridge starts.
    """

    def __init__(self, source: Any) -> None:
        self.source = source
        self.names: set[str] = set()
        self.assigned: set[str] = set()
        self.members: set[tuple[str, str]] = set()
        """Each `name.member` that the template reads without calling it."""
        self.reads_more: set[str] = set()
        """Each step of which the template reads `STEP.more` or `http.STEP.more`."""
        self.is_constant = True
        """Whether the setting has no expression or tag, so that rendering it takes no time."""
        try:
            self._render = self._compile(source)
            lone = _single_expression(_JINJA.parse(source)) if isinstance(source, str) else None
        except TemplateSyntaxError as error:
            raise TemplateError(f"{error.message} (line {error.lineno})") from None
        except TemplateRuntimeError as error:  # Jinja evaluates constants while it compiles.
            raise TemplateError(str(error)) from None
        self.is_single_expression = lone is not None
        self.lone_name = lone.name if isinstance(lone, nodes.Name) else None
        """The name, if the template is nothing but `{{ name }}`."""

    @classmethod
    def expression(cls, source: str) -> "Template":
        """Compile one expression, which may be written with or without its braces."""
        compiled = cls(source.strip() if source.lstrip().startswith("{{") else "{{ " + source + " }}")
        if not compiled.is_single_expression:  # As a condition, any text would count as true.
            raise TemplateError("it must be one expression")
        return compiled

    def __call__(self, scope: Scope) -> Any:
        try:
            return to_plain(self._render(scope))
        except UndefinedError as error:
            raise UndefinedValue(str(error)) from None
        except Exception as error:  # A filter or an operator may raise anything.
            raise TemplateError(str(error) or type(error).__name__) from None

    def _compile(self, source: Any) -> Callable[[Scope], Any]:
        if isinstance(source, dict):
            fields = {key: self._compile(value) for key, value in source.items()}
            return lambda scope: {key: render(scope) for key, render in fields.items()}
        if isinstance(source, list):
            items = [self._compile(item) for item in source]
            return lambda scope: [render(scope) for render in items]
        if not isinstance(source, str) or "{" not in source:
            return lambda scope: source
        tree = _JINJA.parse(source)
        self._inspect(tree)
        if not all(isinstance(node, nodes.Output | nodes.TemplateData) for node in tree.find_all(nodes.Node)):
            self.is_constant = False
        # The operands of `~` get JSON's spelling too.
        for joined in list(tree.find_all(nodes.Concat)):
            joined.nodes = [nodes.Filter(part, "string", [], [], None, None, lineno=1) for part in joined.nodes]
        for loop in list(tree.find_all(nodes.For)):
            check = nodes.Call(nodes.EnvironmentAttribute("raise_if_cancelled"), [], [], None, None)
            loop.body.insert(0, nodes.ExprStmt(check).set_lineno(loop.lineno))
        expression = _single_expression(tree)
        if expression:
            assignment = nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)
            return TemplateExpression(_JINJA.from_string(nodes.Template([assignment], lineno=1)), False)
        return _JINJA.from_string(tree).render

    def _inspect(self, tree: nodes.Template) -> None:
        """Reject what could never be rendered, and record the names that the template uses."""
        for kind, known in ((nodes.Filter, _JINJA.filters), (nodes.Test, _JINJA.tests)):
            for use in tree.find_all(kind):
                if use.name not in known:  # Within a condition, Jinja would notice this only while it renders.
                    raise TemplateError(f"there is no {kind.__name__.lower()} {use.name}")
        if any(map(tree.find, (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends))):
            raise TemplateError("a template cannot load another")
        names = meta.find_undeclared_variables(tree)
        self.names |= names
        self.assigned |= {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}
        for lookup in tree.find_all((nodes.Getattr, nodes.Getitem)):
            match _path(lookup):
                case [str(step), "more"] | ["http", str(step), "more"]:
                    self.reads_more.add(step)
        called = {id(call.node) for call in tree.find_all(nodes.Call)}
        for member in tree.find_all(nodes.Getattr):
            if isinstance(member.node, nodes.Name) and member.node.name in names and id(member) not in called:
                self.members.add((member.node.name, member.attr))
