"""Defines the settings in which the user writes the facade's actions."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from mcp_footbridge import ActionOutline, Outline, Settings, SettingValue


class _Table(BaseModel):
    """A table within the settings. An unknown key in it stops the start."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class UndoSettings(_Table):
    """The keys of a step's `undo`."""

    tool: str
    """The tool or action that takes the step back."""
    arguments: dict[str, SettingValue] | str = {}
    """Its arguments. Their templates can use the step's own result."""


class NextSettings(_Table):
    """The keys of a step's `next`, which says how to get the page after `page`."""

    when: str | None = None
    """An expression that holds if there is a further page. By default there is one until a page has no items."""
    tool: str | None = None
    """The tool that gives the further pages, if it is not the step's own."""
    arguments: dict[str, SettingValue] | str = {}
    """For the step's own tool, these are laid over the first page's arguments."""


class StepSettings(_Table):
    """The keys of one step, which has one of `tool`, `action` and `value`."""

    id: str | None = None
    """The name by which later templates reach the step's result."""
    tool: str | None = None
    """The tool to call. If the upstream has none of that name, it is an action."""
    action: str | None = None
    """The action to run, even if the upstream has a tool of the same name."""
    arguments: dict[str, SettingValue] | str = {}
    """The arguments of the call. Each string in them is a template."""
    value: SettingValue = None
    """A computed result, in place of a tool."""
    when: str | None = None
    """An expression. If it is false the step is skipped, and its result is none."""
    for_each: str | None = None
    """An expression for a list. The step runs for each `item`, and its result is a list."""
    max_items: int = Field(100, ge=1)
    """The longest list for for_each. A longer one fails the action before any item runs."""
    accept: list[Annotated[int, Field(ge=400, le=599)]] = []
    """HTTP statuses of a REST API that are no failure. The result is then none."""
    pages: int | None = Field(None, ge=1, le=1000)
    """The most pages to fetch and join. The result's `more` tells whether any were left."""
    items: str | None = None
    """An expression for the list within each `page`."""
    next: NextSettings | None = None
    """How to get the next page. Without it, a REST API's Link header is followed."""
    link_header: bool = False
    """Whether the API is known to page by its Link header, so that an answer without one is whole."""
    until: str | None = None
    """An expression. The step, which must be a read, is repeated until it holds of the result."""
    every: float = Field(2, ge=0.01, le=3600)
    """The seconds between two polls."""
    timeout: float = Field(50, gt=0, le=86400)
    """The seconds after which the wait runs out. That undoes nothing."""
    confirm: str | None = None
    """A template for a question that the person is asked once, before this step."""
    expect: str | None = None
    """An expression that must hold of the result."""
    otherwise: str | None = None
    """A template for the message that the model reads if `expect` does not hold, or if the tool fails."""
    undo: UndoSettings | None = None
    """The call that takes the step back if a later one fails."""


class ActionSettings(_Table):
    """The keys of `[facade.actions.NAME]`."""

    title: str | None = None
    """The name that a host shows to the person."""
    description: str = ""
    """What the model reads about the action."""
    input: dict[str, SettingValue] = {}
    """A JSON Schema for the action's arguments."""
    steps: list[StepSettings] = []
    """The steps, in their order."""
    output: SettingValue = None
    """A template for the answer. By default, the answer is the last step's result."""
    confirm: str | None = None
    """A template for the question that the person is asked before the first step."""
    listed: bool = True
    """If it is false, the model can neither see nor call the action, and only other actions can run it."""
    destructive: bool | None = None
    """Whether the action may delete or overwrite. By default it is destructive if any step may be."""
    idempotent: bool | None = None
    """Whether a second call changes nothing more. By default it is idempotent if every step is."""
    deprecated: str | None = None
    """The name of the action's successor, or a sentence."""
    deprecated_names: list[str] = []
    """Old names that still work."""


class FacadeSettings(Settings):
    """The keys of `[facade]`."""

    protects = ("expose",)

    actions: dict[str, ActionSettings] = {}
    """The actions, each under the name that the model sees."""
    expose: list[str] = []
    """Globs of the upstream's tools that stay listed and callable."""
    vars: dict[str, SettingValue] = {}
    """Values that templates can use as vars.NAME. They may refer to public environment variables."""

    def shared_outline(self) -> Outline:
        return Outline(actions={name: _outline_of(action) for name, action in self.actions.items()})


def _outline_of(action: ActionSettings) -> ActionOutline:
    parts = [part for step in action.steps for part in (step, step.next, step.undo)]
    return ActionOutline(
        steps=tuple(step.tool.strip() for step in action.steps if step.tool),
        tools={part.tool.strip() for part in parts if part and part.tool},
        actions={step.action.strip() for step in action.steps if step.action},
        deprecated_names=action.deprecated_names,
    )
