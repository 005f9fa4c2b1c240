"""One table of settings, filled from flags, the environment and files."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args, get_origin

from pydantic import PrivateAttr, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from .._protocol.errors import SettingsError
from .._protocol.messages import Json, object_at, without
from .outline import Outline
from .suggestions import did_you_mean

PREFIX = "MCP_BRIDGE_"


@dataclass(frozen=True)
class Source:
    """Where a setting came from. As text, it is the name by which the user knows the setting."""

    kind: Literal["flag", "environment", "file", "default"]
    name: str
    folder: Path = Path()
    """What a relative path in the setting is relative to."""
    file: Path | None = None
    """The settings file, if the setting came from one."""

    def __str__(self) -> str:
        return self.name


SourcedValues = list[tuple[Source, Json]]


class Written(NamedTuple):
    """What one settings file says, as a whole or for one table. Tests have no file."""

    file: Path | None
    values: Json
    within: str = ""  # the table of the profile that says it, if one does


class RawSettings(NamedTuple):
    """What the user gave for one table, before it is checked."""

    table: str
    environ: Mapping[str, str]
    written: list[Written]  # the weakest first
    flags: Json


class Settings(BaseSettings):
    """A table of settings. Key `y` of table `[x]` is also the variable `MCP_BRIDGE_X_Y`.

    In a variable, a list is comma-separated or JSON, and a table is JSON. A `Path` field is made absolute.
    """

    model_config = SettingsConfigDict(
        extra="forbid",
        case_sensitive=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    inherited_keys: ClassVar[Collection[str]] = ()
    """The only keys of a plugin's top-level table that also apply to each named upstream."""
    short_names: ClassVar[Mapping[str, str]] = {}
    """Further variables, each with the key that it sets."""
    adds_up: ClassVar[Collection[str]] = ()
    """The keys whose lists are joined when several files give them. A variable still replaces the whole list."""
    protects: ClassVar[Collection[str]] = ()
    """The keys that set a limit. The user is warned when a later file replaces an earlier file's value."""
    restricts_tools: ClassVar[Collection[str]] = ()
    """The keys that hold globs of the tools to restrict. No tool may be renamed so that it escapes them."""
    renames_tools: ClassVar[Collection[str]] = ()
    """The keys whose tables give an upstream's tools new names, each under its old one."""

    trusts_defaults: ClassVar[bool] = False
    """Whether the defaults are used unchecked when no key is given, which lets a plugin start a little sooner."""

    _given: SourcedValues = PrivateAttr([])  # It is copied. With a factory, pydantic is slow to inspect `list`.

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)  # `_load` reads the others, as it must remember which of them said what

    def source(self, *keys: str) -> Source:
        """Return where the setting at this path of keys came from, as in `source("headers", "Authorization")`.

        The last key may be an entry of a list.
        """
        return _source(self._given, keys)

    def shared_outline(self) -> Outline:
        """Return what the commands of other plugins may know of these settings. They get it from `Setup.outline`."""
        return Outline()

    @classmethod
    def _variables(cls, table: str) -> dict[str, str]:
        """Return every variable of the table, with its key."""
        prefix = variable_prefix(table)
        return {**cls.short_names, **{prefix + key.upper(): key for key in cls.model_fields}}

    @classmethod
    def _load(cls, given: RawSettings) -> Self:
        return cls._validated(cls._gather(given), given.table)

    @classmethod
    def _within(
        cls, outer: "Settings", path: tuple[str, ...], but: Collection[str] = (), base: "Settings | None" = None
    ) -> Self:
        """Load a table inside another's value, such as an upstream's own. It has no variables, but overrides `base`."""
        values, name = list(base._given if base else []), ".".join(path)
        if cls.inherited_keys:
            values = [(source, part) for source, part in values if part.keys() <= set(cls.inherited_keys)]
        for source, part in outer._given:
            for key, value in without(reduce(object_at, path, part), *but).items():
                inner = replace(source, name=f"[{name}] {key} in {source.file or source}")
                if key not in cls.model_fields:
                    raise SettingsError(
                        f"{inner} is not a setting.{did_you_mean(key, [*cls.model_fields, *but], or_list=True)}"
                    )
                values.append((inner, {key: value}))
        return cls._validated(values, name)

    @classmethod
    def _validated(cls, values: SourcedValues, table: str) -> Self:
        merged: Json = {}
        for source, part in values:
            for key, value in part.items():
                adds = source.kind == "file" and key in cls.adds_up
                if adds:
                    cls._check_part(source, key, value, table)
                merged[key] = _merge(merged.get(key), value, adds)
        try:
            settings = cls(**merged) if merged or not cls.trusts_defaults else cls.model_construct()
        except ValidationError as error:
            raise SettingsError("\n".join(_explain(values, table, found) for found in error.errors())) from None
        settings._given = values
        for key, value in settings:
            if isinstance(value, Path):
                source = settings.source(key)
                setattr(settings, key, absolute_path(value, source.folder, source.name))
        return settings

    @classmethod
    def _check_part(cls, source: Source, key: str, value: Any, table: str) -> None:
        """Check one file's share of a key that adds up, so that the next file's share cannot cover a mistake in it."""
        annotation: Any = cls.model_fields[key].annotation
        try:
            TypeAdapter(annotation).validate_python(value)
        except ValidationError as error:
            faults = [{**found, "loc": (key, *found["loc"])} for found in error.errors()]
            raise SettingsError("\n".join(_explain([(source, {key: value})], table, one) for one in faults)) from None

    @classmethod
    def _gather(cls, given: RawSettings) -> SourcedValues:
        """Return each value with its source, the weakest first."""
        values: SourcedValues = []
        for written in given.written:
            file, table = written.file, ".".join(filter(None, [written.within, given.table]))
            for key, value in written.values.items():
                name = (f"[{table}] " if table else "") + key + (f" in {file}" if file else "")
                if key not in cls.model_fields:
                    raise SettingsError(f"{name} is not a setting.{did_you_mean(key, cls.model_fields, or_list=True)}")
                values.append((Source("file", name, file.parent if file else Path(), file), {key: value}))
        taken: dict[str, str] = {}
        for variable, key in cls._variables(given.table).items():
            if variable in given.environ:
                if taken.setdefault(key, variable) != variable:
                    raise SettingsError(f"{taken[key]} and {variable} are the same setting. Keep one of them.")
                values.append(
                    (Source("environment", variable), _VariableReader(cls).read(variable, key, given.environ))
                )
        for key, value in given.flags.items():
            values.append((Source("flag", f"{key} on the command line"), {key: value}))
        return values


class _VariableReader(EnvSettingsSource):
    def read(self, variable: str, key: str, environ: Mapping[str, str]) -> Json:
        field = self.settings_cls.model_fields[key]
        try:
            return {key: self.prepare_field_value(key, field, environ[variable].strip(), False)}
        except ValueError as error:
            raise SettingsError(f"{variable} is not valid JSON: {error}") from None

    def prepare_field_value(self, field_name: str, field: FieldInfo, value: Any, value_is_complex: bool) -> Any:
        if not any(get_origin(kind) is list for kind in (field.annotation, *get_args(field.annotation))):
            return super().prepare_field_value(field_name, field, value, value_is_complex)
        if re.match(r"""\[\s*["'\]{]""", value):  # A bracket alone is not enough, as a glob may begin with one.
            return json.loads(value)
        return [item.strip() for item in re.split(r"[,\n]", value) if item.strip()]


def variable_prefix(table: str) -> str:
    """Return what the variables of a table begin with."""
    return PREFIX + (re.sub(r"\W", "_", table).upper() + "_" if table else "")


def absolute_path(path: str | Path, folder: Path, where: str) -> Path:
    """Return a path as the user means it: `~` is a home folder, and a relative path starts at `folder`."""
    if "\0" in str(path):
        raise SettingsError(f"{where}: a path cannot hold a null character.")
    try:
        return (folder / Path(path).expanduser()).absolute()
    except RuntimeError:
        raise SettingsError(f"{where}: the home folder in {path} is unknown. Write ~/ or the full path.") from None


def _merge(weak: Any, strong: Any, adds: bool) -> Any:
    """Merge two tables. Otherwise the stronger value wins, unless both are lists and `adds` is set."""
    if isinstance(weak, dict) and isinstance(strong, dict):
        return {**weak, **{key: _merge(weak.get(key), value, adds) for key, value in strong.items()}}
    if adds and isinstance(weak, list) and isinstance(strong, list):
        return weak + [item for item in strong if item not in weak]
    return strong


def _source(values: SourcedValues, keys: tuple[Any, ...]) -> Source:
    """Return the strongest of the sources that hold the most of the path."""
    best, deepest = Source("default", "the default"), 1
    for source, part in values:
        value: Any = part
        depth = 0
        while depth < len(keys) and isinstance(value, dict) and keys[depth] in value:
            value, depth = value[keys[depth]], depth + 1
        if depth < len(keys) and isinstance(value, list) and keys[depth] in [str(item).strip() for item in value]:
            depth += 1
        if depth >= deepest:
            best, deepest = source, depth
    return best


def _explain(values: SourcedValues, table: str, found: Any) -> str:
    path = found["loc"]
    source = _source(values, path)
    name = " ".join([f"[{table}]", *map(str, path[:1])]) if source.kind == "default" else source.name
    inner = ".".join(str(key + 1 if isinstance(key, int) else key) for key in path[1:])
    problem = "no such key" if found["type"] == "extra_forbidden" else found["msg"].removeprefix("Value error, ")
    return f"{name}{f', at {inner}' if inner else ''}: {problem}"
