"""A rule for one argument: what it adds to the schema, and what it refuses."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from mcp_footbridge import Json, Schema

from .paths import is_absolute, is_within

NO_FLAG = r"^\s*([^\s-]|$)"
_HOST = re.compile(r"(\*\.)?([a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(:\d+)?")


def _in_any_case(text: str) -> str:
    return "".join(f"[{c}{c.upper()}]" if c.isalpha() else f"\\{c}" if c in ".[]" else c for c in text)


def _host_pattern(entry: str) -> str:
    subdomains = r"([A-Za-z0-9_-]+\.)+" if entry.startswith("*.") else ""
    port = "" if re.search(r":\d+$", entry) else r"(:\d+)?"
    return subdomains + _in_any_case(entry.removeprefix("*.")) + port


def _url_pattern(hosts: list[str]) -> str:
    """It admits no user name and no backslash, over which parsers disagree on the host."""
    return rf"^{_in_any_case('https')}?://({'|'.join(map(_host_pattern, hosts))})([/?#][^\s\\]*)?$"


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    within: list[str] | None = Field(None, min_length=1)
    """The folders in which a path must stay."""
    no_flags: bool = False
    """The value must not begin with a dash."""
    pattern: str | None = None
    """A regular expression that the value must match. Anchor it with ^ and $."""
    enum: list[JsonValue] | None = Field(None, min_length=1)
    """The values that it may have."""
    minimum: int | float | None = None
    maximum: int | float | None = None
    hosts: list[str] | None = Field(None, min_length=1)
    """The value must be an HTTP URL on one of these. *.example.org stands for its subdomains."""
    fixed: JsonValue = None
    """The value to supply. The argument is removed from the listed schema."""

    @field_validator("hosts")
    @classmethod
    def _plain_hosts(cls, given: list[str] | None) -> list[str] | None:
        hosts = [host.strip().lower().encode("idna").decode() for host in given or ()]
        if not all(map(_HOST.fullmatch, hosts)):
            raise ValueError("write each as example.org, *.example.org or example.org:8443, with no scheme or path")
        return hosts or None

    @model_validator(mode="after")
    def _does_something(self) -> Self:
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
        self._schema.problems(None)  # compiling it finds a bad pattern
        return self

    def keywords(self) -> Iterator[tuple[str, Any]]:
        """All of the rule that JSON Schema can say."""
        if self.no_flags:
            yield "pattern", NO_FLAG
        if self.hosts:
            yield "pattern", _url_pattern(self.hosts)
        for keyword in ("pattern", "enum", "minimum", "maximum"):
            if (value := getattr(self, keyword)) is not None:
                yield keyword, value

    def remark(self, folders: list[str]) -> str:
        """What a pattern would not tell a reader."""
        if self.hosts:
            return f"Must be an http or https URL on {' or '.join(self.hosts)}."
        kind = "full path" if all(map(is_absolute, folders)) else "path"
        return f"Must be a {kind} within {' or '.join(folders)}." if folders else ""

    @cached_property
    def _schema(self) -> Schema:
        # Keywords pass whatever is of another type, so the type is demanded too.
        demands: list[Json] = [{keyword: value} for keyword, value in self.keywords()]
        if self.pattern is not None or self.hosts or self.within:
            demands.append({"type": "string"})
        if self.minimum is not None or self.maximum is not None:
            demands.append({"type": "number"})
        return Schema({"allOf": demands or [{}]})

    def objection(self, value: Any, folders: list[str], *, local: bool) -> str | None:
        if self.no_flags and (isinstance(value, dict) or re.match(r"[\s\ufeff]*-", str(value))):
            return "the value must not begin with a dash, as it could be taken for a flag"
        problems = self._schema.problems(value)
        if self.hosts and not (isinstance(value, str) and re.fullmatch(_url_pattern(self.hosts), value)):
            return f"the value is not allowed. {self.remark(folders)[:-1]}, with no user name, spaces or backslashes"
        if self.within and not (isinstance(value, str) and is_within(value, folders, local=local)):
            return f"the value is not allowed. {self.remark(folders)[:-1]}"
        return problems[0] if problems else None
