"""What one plugin's settings tell the commands of other plugins, which must not read those settings themselves."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ActionOutline:
    """A tool that the settings define as a series of steps."""

    steps: tuple[str, ...] = ()
    """The tool of each step that calls one, in their order."""
    tools: Collection[str] = ()
    """All that it names as a tool, also to undo a step or to fetch a further page. Such a name may be an action's."""
    actions: Collection[str] = ()
    """All that it names as an action."""
    deprecated_names: Collection[str] = ()


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What a table of settings declares. It is known without starting a plugin or reaching an upstream."""

    actions: Mapping[str, ActionOutline] = field(default_factory=dict)
    """The actions that the settings define, by name."""
    public_variables: Collection[str] = ()
    """The environment variables that are no secrets."""
    secret_arguments: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By tool, the arguments that the plugin supplies, and that nothing may store."""
    always_listed: Collection[str] | None = None
    """If the plugin may take any tool off the list and leave it callable, the globs of those that it spares."""


def merged(outlines: Iterable[Outline]) -> Outline:
    """Return what several tables declare together."""
    actions: dict[str, ActionOutline] = {}
    public_variables: set[str] = set()
    secret_arguments: dict[str, set[str]] = {}
    always_listed = None
    for outline in outlines:
        always_listed = always_listed if outline.always_listed is None else outline.always_listed
        actions.update(outline.actions)
        public_variables.update(outline.public_variables)
        for tool, arguments in outline.secret_arguments.items():
            secret_arguments.setdefault(tool, set()).update(arguments)
    return Outline(
        actions=actions,
        public_variables=public_variables,
        secret_arguments=secret_arguments,
        always_listed=always_listed,
    )
