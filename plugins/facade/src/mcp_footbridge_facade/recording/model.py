"""The keys of a file of tests."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from mcp_footbridge import Json, did_you_mean, read_json, write_json

VERSION = 1
JSON_SUFFIX = "_json"
"""Any key may be written with this suffix, and its value as JSON text. That spells what TOML cannot, such as null."""


def _as_json(value: Any) -> Any:
    """Turn TOML's dates and times into text, and refuse `nan` and `inf`."""
    return read_json(write_json(value))


Value = Annotated[Any, AfterValidator(_as_json)]
Table = Annotated[Json, AfterValidator(_as_json)]
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]
Failure = Literal["unknown", "timeout", "unreachable", "rejected", "answered", "invalid", "refused", "unfinished"]


class _Keys(BaseModel):
    model_config = ConfigDict(strict=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            raise ValueError("it must be a table")
        read = {}
        for key, value in written.items():
            name = key.removesuffix(JSON_SUFFIX)
            if name not in cls.model_fields:
                raise ValueError(f"there is no key {key}.{did_you_mean(name, cls.model_fields, or_list=True)}")
            if name in read:
                raise ValueError(f"it has both {name} and {name}{JSON_SUFFIX}. Keep one of them.")
            try:
                read[name] = value if name == key else read_json(value)
            except (AttributeError, ValueError) as error:
                raise ValueError(f"{key} must be a string that holds JSON: {error}") from None
        return read

    def has(self, key: str) -> bool:
        """Tell whether the key was given, even if its value is null."""
        return key in self.model_fields_set


class Tool(_Keys):
    """A tool as its server defines it."""

    description: str | None = None
    read_only: bool | None = None
    """A short form of `annotations.readOnlyHint`."""
    annotations: Table = {}
    input_schema: Table = {"type": "object"}
    missing: bool = False
    """Whether the upstream lacks the tool."""

    def definition(self, name: str) -> Json:
        """Return the tool as `tools/list` has it."""
        hints = {} if self.read_only is None else {"readOnlyHint": self.read_only}
        described = {} if self.description is None else {"description": self.description}
        annotations = {**self.annotations, **hints}
        return {"name": name, **described, "inputSchema": self.input_schema, "annotations": annotations}


_QUESTION_KEYS = {"question", "confirm", "fields"}
_OUTCOME_KEYS = ("result", "error", "raw")


class Exchange(_Keys):
    """A call of a tool with its outcome, or a question with the person's answer."""

    step: str | None = None
    """The step that made the call. It only tells equal calls apart, so a step may be renamed."""
    tool: str | None = None
    arguments: Table | None = None
    page: str | None = None
    """The token with which a REST API's further page was asked for."""
    times: int = Field(1, ge=1, le=100_000)
    optional: bool = False
    status: int | None = Field(None, ge=100, le=599)
    http: Table = {}
    failure: Failure | None = None
    code: int | None = None
    may_have_run: bool | None = None
    effect: Literal["none", "ran", "unknown"] | None = None
    structured: bool = False
    result: Value = None
    error: str | None = None
    raw: Table | None = None
    question: str | None = None
    confirm: bool | None = None
    fields: Table | None = None
    now: Time | None = None
    """The run's time once the exchange is over."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.tool is None) == (self.confirm is None):
            raise ValueError("it needs either tool, or confirm for the person's answer to a question")
        own = self.model_fields_set - {"times", "optional", "now"}
        foreign = own - _QUESTION_KEYS if self.tool is None else own & _QUESTION_KEYS
        if foreign:
            raise ValueError(f"{min(foreign)} does not go with {'confirm' if self.tool is None else 'tool'}")
        outcomes = [key for key in _OUTCOME_KEYS if self.has(key)]
        if self.failure and not self.has("error"):
            outcomes.append("failure")
        if len(outcomes) > 1:
            raise ValueError(f"it cannot have both {outcomes[0]} and {outcomes[1]}")
        for key in ("code", "may_have_run"):
            if self.has(key) and not self.failure:
                raise ValueError(f"{key} needs a failure")
        for key in ("status", "http"):
            if self.has(key) and self.has("raw"):
                raise ValueError(f"{key} does not go with raw, which is the whole result")
        if self.structured and not isinstance(self.result, dict):
            raise ValueError("structured needs a result that is a table")
        return self


class Test(_Keys):
    """One run of an action."""

    name: str | None = None
    action: str
    input: Table = {}
    env: dict[str, str] = {}
    """The public variables that `[facade] vars` refers to."""
    now: Time = datetime(2026, 1, 1, tzinfo=UTC)
    run_id: str = "00000000-0000-4000-8000-000000000000"
    recorded: bool = False
    """Whether the recorder wrote the test, and so defined every tool that the action named then."""
    dry_run: bool = False
    can_ask: bool = True
    fails: bool = False
    answer: Value = None
    answer_contains: str | list[str] = []
    calls: list[Exchange] = []
    tools: dict[str, Tool] = {}
    """Definitions that replace the file's for this test."""


class Suite(_Keys):
    """A whole file."""

    version: int
    tests: list[Test] = []
    tools: dict[str, Tool] = {}
