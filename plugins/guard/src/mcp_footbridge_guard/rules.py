"""Defines a rule for one argument: what it adds to the schema, and what it refuses."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from mcp_footbridge import Json, Schema, SettingValue, write_json

from .paths import is_absolute, is_within

NO_FLAG = r"^\s*([^\s-]|$)"
_HOST = re.compile(r"(\*\.)?([a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(:\d+)?")


def _case_insensitive(text: str) -> str:
    """Return a pattern for the lowercase text in either case, since a JSON Schema pattern takes no flags."""
    pattern = ""
    for character in text:
        if character.isalpha():
            pattern += f"[{character}{character.upper()}]"
        elif character in ".[]":
            pattern += f"\\{character}"
        else:
            pattern += character
    return pattern


def _host_pattern(entry: str) -> str:
    subdomains = r"([A-Za-z0-9_-]+\.)+" if entry.startswith("*.") else ""
    port = "" if re.search(r":\d+$", entry) else r"(:\d+)?"
    return subdomains + _case_insensitive(entry.removeprefix("*.")) + port


def _url_pattern(hosts: list[str]) -> str:
    """Return a pattern for the HTTP URLs on these hosts.

    It admits no user name and no backslash, because parsers disagree on the host of such a URL.
    """
    return rf"^{_case_insensitive('https')}?://({'|'.join(map(_host_pattern, hosts))})([/?#][^\s\\]*)?$"


class Rule(BaseModel):
    """The limits that the settings put on one argument, whichever tool it belongs to."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    within: list[str] | None = Field(None, min_length=1)
    """The folders in which a path must stay."""
    no_flags: bool = False
    """The value must not begin with a dash."""
    pattern: str | None = None
    """A regular expression that the value must match. Anchor it with ^ and $."""
    enum: list[SettingValue] | None = Field(None, min_length=1)
    """The values that it may have."""
    minimum: int | float | None = None
    """The smallest number that it may be."""
    maximum: int | float | None = None
    """The largest number that it may be."""
    hosts: list[str] | None = Field(None, min_length=1)
    """The value must be an HTTP URL on one of these. *.example.org stands for its subdomains."""
    fixed: SettingValue = None
    """The value to supply. The argument is removed from the listed schema."""

    @field_validator("hosts")
    @classmethod
    def _normalise_hosts(cls, given: list[str] | None) -> list[str] | None:
        hosts = [host.strip().lower().encode("idna").decode() for host in given or ()]
        if not all(map(_HOST.fullmatch, hosts)):
            raise ValueError("write each as example.org, *.example.org or example.org:8443, with no scheme or path")
        return hosts or None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.fixed is not None and self.model_fields_set != {"fixed"}:
            raise ValueError("fixed goes with no other key")
        if self.within and self.hosts:
            raise ValueError("a value cannot be both a path and a URL: keep within or hosts")
        if self.fixed is None and not self.within and not any(self.keywords()):
            raise ValueError("the rule demands nothing")
        if self.within is not None and not all(folder.strip() for folder in self.within):
            raise ValueError("within has an empty folder")
        if self.minimum is not None and self.maximum is not None and self.minimum > self.maximum:
            raise ValueError("minimum is above maximum")
        self._schema.problems(None)  # Compiling the schema rejects a bad pattern.
        return self

    def keywords(self) -> Iterator[tuple[str, Any]]:
        """Yield the parts of the rule that JSON Schema can express, as keywords with their values."""
        if self.no_flags:
            yield "pattern", NO_FLAG
        if self.hosts:
            yield "pattern", _url_pattern(self.hosts)
        for keyword in ("pattern", "enum", "minimum", "maximum"):
            value = getattr(self, keyword)
            if value is not None:
                yield keyword, value

    def narrowed_to(self, field: Json) -> Self:
        """Return the rule with the limits of a field that it has narrowed, since the field's own may be tighter."""
        kinds: dict[str, Any] = {"enum": list, "minimum": int | float, "maximum": int | float}
        stated = [key for key in kinds if getattr(self, key) is not None and isinstance(field.get(key), kinds[key])]
        return self.model_copy(update={key: field[key] for key in stated})

    def describe(self, folders: list[str]) -> str:
        """Return the rule in words for the argument's description, since some hosts drop keywords from a schema."""
        sentences = [self._describe_place(folders), self._describe_range()]
        if self.enum:
            sentences.append(f"Must be {' or '.join(write_json(value) for value in self.enum)}.")
        if self.no_flags:
            sentences.append("Must not begin with a dash.")
        if self.pattern is not None:
            sentences.append(f"Must match the regular expression `{self.pattern}`.")
        return " ".join(filter(None, sentences))

    def _describe_range(self) -> str:
        if self.minimum is None:
            return "" if self.maximum is None else f"Must be at most {self.maximum}."
        if self.maximum is None:
            return f"Must be at least {self.minimum}."
        return f"Must be from {self.minimum} to {self.maximum}."

    def _describe_place(self, folders: list[str]) -> str:
        if self.hosts:
            return f"Must be an http or https URL on {' or '.join(self.hosts)}."
        if not folders:
            return ""
        kind = "full path" if all(map(is_absolute, folders)) else "path"
        return f"Must be a {kind} within {' or '.join(folders)}."

    @cached_property
    def _schema(self) -> Schema:
        # A keyword ignores values of other types, so the type is required too.
        constraints: list[Json] = [{keyword: value} for keyword, value in self.keywords()]
        if self.pattern is not None or self.hosts or self.within:
            constraints.append({"type": "string"})
        if self.minimum is not None or self.maximum is not None:
            constraints.append({"type": "number"})
        return Schema({"allOf": constraints or [{}]})

    def violation(self, value: Any, folders: list[str], *, local: bool) -> str | None:
        """Return why a single value breaks the rule, or None if it does not."""
        if self.no_flags and (isinstance(value, dict) or re.match(r"[\s\ufeff]*-", str(value))):
            return "the value must not begin with a dash, as it could be taken for a flag"
        problems = self._schema.problems(value)
        if self.hosts and not (isinstance(value, str) and re.fullmatch(_url_pattern(self.hosts), value)):
            place = self._describe_place(folders)[:-1]
            return f"the value is not allowed. {place}, with no user name, spaces or backslashes"
        if self.within and not (isinstance(value, str) and is_within(value, folders, local=local)):
            return f"the value is not allowed. {self._describe_place(folders)[:-1]}"
        return problems[0] if problems else None
