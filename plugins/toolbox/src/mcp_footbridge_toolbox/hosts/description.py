"""The terms in which a module of `known` describes its host."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mcp_footbridge import Json

from ..entry import Entry
from .documents import Syntax
from .rules.reading import Reader
from .rules.sources import Apply

START_SECONDS = 30
"""How long a host should wait for the start. It exceeds the 20 s that the bridge waits for a server that is down."""
BRACED = r"\$\{(?P<inner>(?:\$\{[^{}]+\}|[^{}])+)\}"  # A default may hold another reference.
BRACED_OR_BARE = BRACED + r"|\$(?P<bare>[A-Za-z_]\w*)"


@dataclass(frozen=True, kw_only=True)
class References:
    """The references that a host fills in before it starts a server. By default, there are none."""

    spelling: str = ""
    """The reference to the variable NAME."""
    pattern: str = BRACED
    """Finds what looks like a reference, and has its content in the group `inner` or `bare`."""
    fills: str = ""
    """A regular expression for the contents that the host fills in. It leaves the others as they are."""
    escapes_dollar: bool = False
    """Whether a plain $ in a variable or a header is written `\\$`. The host then also expands what it filled in."""
    project_root: str = "."
    """How a path in a project's file names the project's root."""


@dataclass(frozen=True)
class Limit:
    """A time limit in an entry. All times here are seconds."""

    key: str
    per_second: int = 1
    default: float = 0
    above: float = 0
    """A limit up to this one is not meant for calls, and stays the host's own key."""
    most: float = 10**9


@dataclass(frozen=True)
class Remote:
    """How an entry names one remote transport."""

    type: str = ""
    url: str = "url"


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The keys of an entry. An empty key means that the host has no such setting."""

    local_type: str = ""
    remote: Mapping[str, Remote] = field(default_factory=dict)
    """The remote transports: `http`, `sse`, and the empty name if the host finds out by itself."""
    untyped: str = ""
    """The transport of a remote entry that has no type."""
    built_in_types: tuple[str, ...] = ()
    """The types of the entries that are parts of the host, and no servers."""
    name: str = ""
    command: str = "command"
    args: str = "args"
    """Without it, the command is a list that includes the arguments."""
    env: str = "env"
    env_file: str = ""
    passed: str = ""
    """The list of the variables that the host passes on, for a host without references."""
    cwd: str = ""
    headers: str = "headers"
    header_variables: Literal["", "named", "passed"] = ""
    """How a host without references puts a variable into a header: by keys that name it, or from `passed`."""
    oauth: Mapping[str, str] = field(default_factory=dict)
    """The dotted keys by the bridge's names. `scope` is `scopes` as one text, `port` is that of `redirect_uri`,
    and `secret_variable` names the variable that holds `client_secret`."""
    switch: Literal["", "enabled", "disabled"] = ""
    allow: str = ""
    all_tools: list[str] | None = None
    """The value of `allow` that stands for all tools."""
    deny: str = ""
    has_approval_modes: bool = False
    timeout: Limit | None = None
    start_timeout: Limit | None = None
    required: Json = field(default_factory=dict)
    """The keys that every entry needs, with their usual values."""
    for_bridge: Json = field(default_factory=dict)
    """Further keys of the bridge's own entry."""
    needs_host: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    """The keys that only the host can honour, each with its harmless values."""


@dataclass(frozen=True, kw_only=True)
class Host:
    """All that is particular to one host."""

    title: str

    folders: Callable[[], dict[str, Path]] = dict
    """Returns the host's folders by name. A folder or a variable with `system` in its name is an administrator's."""
    projects: Callable[[Any, Reader], Iterable[str | Path]] = lambda data, reader: ()
    """Returns the folders of the projects that the host remembers. It gets the data of the file in hand, if any."""
    trusted_projects: Callable[[Any, Reader], Iterable[str | Path]] | None = None
    """Returns the projects that the user has trusted, as `projects` does, if the host also remembers others."""
    approves_servers: bool = False
    """Whether the host asks about each server of a project's file, even in a trusted project."""
    user_files: tuple[str, ...]
    """The user's files of servers, the usual one first. A path begins with a name of `folders`, and may have globs."""
    project_files: tuple[str, ...] = ()
    """A project's files of servers, relative to its root, the usual one first."""
    borrowed_files: tuple[str, ...] = ()
    """The names of other hosts' project files, from which this host starts servers too."""
    path_signs: tuple[str, ...] = ()
    """Globs for the end of a path, by which a file in another place is known as this host's."""
    content_signs: tuple[str, ...] = ()
    """Texts in the entries that hint at this host, if the path does not."""
    syntax: Syntax = "JSON"
    tables: tuple[tuple[str, ...], ...] = (("mcpServers",),)
    """The keys that may lead to the table of servers, the usual ones first. Without any, the file is not read."""

    shape: Shape = field(default_factory=Shape)
    references: References = field(default_factory=References)
    inherits: Literal["all", "public", "listed"] = "all"
    """Which of the host's own variables a local server gets."""

    rules: Mapping[Apply, tuple[str, ...]] = field(default_factory=dict)
    """The files with restrictions, by the function that applies them. A path is written as in `user_files`, or begins
    with `project`. The path `imported` is the file in hand, and `$NAME` is the file that a variable names."""
    unread: str = ""
    """The restrictions that are in no file that can be read here, for the user to repeat."""

    remark: str
    """For the command `host`, the end of the sentence that says where the entry goes."""
    prefers_project: bool = False
    """Whether `host` names the project's file instead of the user's."""
    variables_from: Literal["environment", "prompt", "file"] = "environment"
    """Where the host gets the values of the variables that a printed entry needs."""
    preamble: str = ""
    """Settings of the host itself that the entry needs. They belong at the top level of the file."""
    printer: Callable[[Entry], str] | None = None
    """Writes the entry for a host whose file has no table of servers."""
