"""What a plugin is, and what it is given."""

import logging
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeVar, get_args

from .._protocol.messages import Json
from .call import Call, CallRecord
from .launch import Launch, launch_of
from .names import NameTable
from .settings import Settings, Source

if TYPE_CHECKING:
    import httpx

Stage = Literal["present", "compose", "guard", "connect", "describe", "serve"]
STAGES: tuple[Stage, ...] = get_args(Stage)
UPSTREAM_STAGES = ("connect", "describe", "serve")
Judges = Literal["nothing", "names", "arguments", "schemas"]

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class Address:
    """Where an upstream is. Change it with `dataclasses.replace`."""

    url: str = field(default="", repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    """A local server has this in place of the URL."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What a local server gets beside a minimal environment."""
    inherited_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Further variables, which `env` overrides. They are no part of the identity under which lists are stored."""
    foreign_variables: frozenset[str] = frozenset()
    """The variables that the bridge has set for itself, or that only settings other than this upstream's refer to."""
    cwd: str = ""
    """A local server's working folder as the user wrote it, if it is not the bridge's."""
    ca_file: Path | None = None
    """Certificates to trust beside the system's."""
    speaks_mcp: bool = True
    """It is false where a plugin of the stage `serve` answers in the upstream's place, as for a REST API."""
    source: Source
    """Where the user gave the address."""

    def launch(self) -> Launch:
        """Return a local server's `program`, `arguments`, `cwd` and whole `env`, as it would be started now."""
        return launch_of(self.command, self.cwd, self.source.folder, self.inherited_env, self.env)


@dataclass(frozen=True)
class Command:
    """A subcommand of `mcp-footbridge`. It is imported only when it is run."""

    summary: str
    target: str
    """`module:function`. The function takes the arguments after the command's name, and returns the exit status."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """What an upstream has said of itself before, which the host is served while the upstream is slow or down."""

    results: Mapping[str, Json] = field(default_factory=dict)
    """By method, what `on_remember` was given. A call is never judged by it."""
    wait: float
    """The seconds for which the host's handshake and first list wait for the live upstream."""
    start_after: float = 0
    """The seconds for which the upstream is left alone, unless a request needs it."""
    stop_after: float = math.inf
    """The seconds after which an unused local server is stopped, unless it may hold state."""


@dataclass(frozen=True, kw_only=True)
class Offer:
    """Something other than a tool that an upstream offers to the host."""

    kind: Literal["resource", "prompt", "instructions"]
    name: str
    """A resource's URI or template as its upstream has it, or a prompt's full name. Instructions have none."""
    upstream: str
    """The upstream's name, which is empty for the main one."""


class Layer(Protocol):
    """A plugin's view of the bridge: the layers beneath it, and what all plugins share."""

    upstream: str | None
    """The name of the upstream that the plugin serves. It is "" for the main one, and None if the plugin sees all."""
    running: Collection[str]
    """The names of the plugins that see all upstreams as one."""
    unserved: Collection[str]
    """The names of the upstreams that the settings have, but that are disabled or outside the profile."""
    tools_hidden: bool
    """Whether one of those plugins has `hides_tools`."""
    judged: Collection[Judges]
    """What those plugins say in `judges`."""
    may_change_arguments: bool
    """Whether a plugin beneath has `on_call` but no `on_list`, so that no schema shows what it does to a call."""
    call_options: Mapping[str, Json]
    """By name, the JSON schema of each extra argument that the plugins beneath offer. See `Plugin.call_options`."""
    public_variables: set[str]
    """The environment variables that the user has declared to be no secrets. All plugins share this one set.

    A plugin adds names in its `__init__`. The upstreams' own plugins start before those that see all upstreams.
    """

    async def tools(self) -> Mapping[str, Json]:
        """Return the catalogue beneath, by name. It is cached and shared, so do not change it."""

    async def names(self) -> NameTable:
        """Return the table of the names of `tools`. It is the same object for as long as they are the same."""

    async def resolve(self, call: Call) -> Call:
        """Return a call under the name and the keys that policies use, if it has those that a model is shown.

        The host's calls and `call` are resolved already. Use it for a name that comes in a tool's arguments.
        It may wait for the tool's upstream, and so raise `BridgeError`.
        """

    async def upstream_tools(self) -> Mapping[str, Json]:
        """Return the catalogue as it enters this plugin's chain, before a layer has narrowed any schema.

        It also has the tools that are hidden, so look up only those that `tools` has, and show none of it.
        """

    async def visible_tools(self) -> Collection[str]:
        """Tell a plugin of the stage `serve`, during a call, which of its tools no policy hides or replaces."""

    async def added_tools(self) -> Collection[str]:
        """Return the names of the tools beneath that plugins of the stage `present` have added, such as `read_more`."""

    async def apply_options(self, call: Call, options: Json) -> Call:
        """Return the real call after the plugins beneath have applied the values given for their `call_options`.

        Call it before `redirect` and any check of the arguments, even if no option is given. The returned call is
        resolved, and a null value counts as not given. Raises `Refusal` if an option is unknown or wrong.
        """

    async def redirect(self, call: Call) -> None:
        """Get ready to return `call` from `on_call` under another tool's name. Raises `BridgeError`.

        It waits for that tool's upstream as a direct call does, after which `tools()` has the live definition.
        """

    async def call(
        self,
        name: str,
        arguments: Json,
        *,
        parent: Call | None = None,
        meta: Json | None = None,
        record: CallRecord | None = None,
    ) -> Json:
        """Make a call through the layers beneath, with `meta` as its `_meta`. Raises `BridgeError`.

        Pass a new `record` to name the step, and to read its `effect` however the call ends.
        """

    async def sibling_tools(self) -> Mapping[str, Json]:
        """For a plugin of the stage `compose`, return the tools that the others of that stage have added, by name.

        Within `on_list`, those that have yet to make their lists are asked what they would add to an empty one.
        """

    async def call_sibling(self, name: str, arguments: Json, *, parent: Call, record: CallRecord | None = None) -> Json:
        """Call one of the `sibling_tools`, as `call` calls a tool beneath. A tool that would call itself is refused."""

    def send_progress(self, call: Call, message: str) -> None:
        """Tell the host that a call, or a step of one, is still at work. It does nothing unless the host has asked.

        The core numbers the reports. Do not pass the call itself on afterwards, as its upstream would count anew.
        """

    async def prepare(self, tools: Collection[str], *, parent: Call) -> None:
        """Get ready for a series of calls that should not end half-way. Raises `BridgeError` if one is bound to fail.

        It waits for the tools' upstreams as long as their plugins keep trying, and sends the event `plan` for each.
        """

    def absences(self) -> Mapping[str, str]:
        """Return why each upstream that cannot be used at present is absent, by its name. A lazy one is not absent."""

    async def look_again(self, upstream: str, call: Call) -> None:
        """Bring an upstream's tools up to date before `call` is told that one is missing. It raises no error.

        A lazy server is started. An absent one is tried again, unless it has failed within the last two seconds.
        """

    @property
    def complete(self) -> bool:
        """It is false while the catalogue lacks the tools of an upstream that is late."""

    @property
    def credential_renewable(self) -> bool:
        """Whether one of this upstream's plugins answers yes to `can_renew_credential`."""

    @property
    def host_capabilities(self) -> Json:
        """What the host has declared in its handshake or, if it is modern, in its latest request. It starts empty."""

    @property
    def stopping(self) -> bool:
        """Whether the bridge is exiting, which cancels calls just as the host can."""

    @property
    def attended(self) -> bool:
        """Whether a person runs a command, who would rather hear of a failure than wait."""

    def is_local(self, tool: str = "") -> bool:
        """Tell whether a tool's server, or the plugin's own, is a child of the bridge, and so sees the same files."""

    def named_tools(self) -> Mapping[str, Source]:
        """Return the names and globs of tools in the settings of the plugins beneath."""

    def needs_schema(self, tool: Json) -> bool:
        """Tell a plugin of the stage `serve` whether anyone can see the `inputSchema` of one of its tools.

        It is false if a layer hides the tool before any reads its schema. See `Plugin.schema_use`.
        """

    def tools_changed(self) -> None:
        """Have `on_list` asked again, and tell the host to list the tools again."""

    def add_secret(self, value: str, *, is_name: bool = False) -> bool:
        """Mask `value` from now on. Returns False if it cannot be masked, as a value of two characters cannot.

        A stock password or a short plain word is masked only where it stands as a credential. Pass `is_name` to have
        the same for a password that is also the name of its user, database or server.
        """

    def drop_secret(self, value: str) -> None:
        """Stop masking a secret that is no longer valid, as each costs a little time in every message."""

    def mask(self, value: _T) -> _T:
        """Mask the secrets in a text or a JSON value. Use it for what a plugin writes anywhere but the log."""

    def allow_masked_writes(self) -> None:
        """Stop the core from refusing writes that hold a mask, for this plugin's upstream, or for all that it sees."""

    def mask_answer(self, value: _T) -> _T:
        """Mask as the core does in a tool's answer. Unlike `mask`, it leaves a plain word where it is ordinary text."""


class Web(Protocol):
    """HTTP for a plugin of the stage `serve`, with the upstream's credentials, cookies, proxy, CA and limits."""

    url: "httpx.URL"
    """The upstream's own URL. Its query may hold a key."""

    async def header_names(self) -> set[str]:
        """Return the lower-case names of the headers that plugins add. They win over those given to `send`."""

    async def cookie_names(self, url: "httpx.URL") -> set[str]:
        """Return the names of the cookies that a request to the URL gets, from plugins or from the upstream itself."""

    async def send(
        self, request: "httpx.Request", *, may_follow: "Callable[[httpx.URL], bool] | None" = None
    ) -> "httpx.Response":
        """Return the whole response, whatever its status. Raises `UpstreamError` if there is none.

        Redirects are followed within the origin. If `may_follow` rejects a target, the redirect itself is returned.
        A request to another origin bears no credential or cookie.
        """


class Plugin:
    """The base of every plugin. Name the subclass in the entry-point group `mcp_footbridge`.

    Annotate `settings` with a subclass of `Settings` to declare the plugin's table.
    """

    stage: ClassVar[Stage] = "guard"
    """The plugin's group of layers, outermost first: present, compose, guard, connect, describe. With `serve` it is
    a kind of upstream instead. Its settings are then the keys of `[upstreams.NAME]`, one of which has its own name."""
    order: ClassVar[int] = 0
    """The plugin's place within its stage. A lower number lies further out, and equal numbers go by name."""
    always: ClassVar[bool] = False
    """Whether the plugin runs with none of its settings given."""
    inherits_settings: ClassVar[bool] = False
    """Whether its top-level table also applies to each named upstream, and not to the main one alone."""
    hides_tools: ClassVar[bool] = False
    """Whether the plugin is there to show the model fewer tools."""
    controls_access: ClassVar[bool] = True
    """Whether the core refuses calls to the tools that `on_list` leaves out, for which calls wait for the catalogue.
    A plugin that only changes how tools are shown may turn it off, in the stages present, compose and guard."""
    judges: ClassVar[Judges] = "arguments"
    """By what the plugin may refuse a call: by nothing, by the tool's name alone, or by its arguments too. With
    "schemas", it also refuses all that does not fit the tool's schema. It is for plugins that see all upstreams."""
    commands: ClassVar[Mapping[str, Command]] = {}

    settings: Settings
    call_options: Mapping[str, Json] = {}
    """Extra arguments for the tools that wrap a call, such as `call_read_tool`. Each name has a JSON schema, whose
    `description` is one sentence. Keep them small, since every such tool lists them. See `apply_options`."""
    tool_faults: Mapping[str, str] = {}
    """For `lint`, what the plugin did about each tool that could break a host, in words that follow the tool's name."""
    token_url: str | None = None
    """For `login`, the OAuth token endpoint that a plugin of the stage `serve` has found in its API's description."""

    def __init__(self, settings: Any, layer: Layer, log: logging.Logger) -> None:
        self.settings = settings
        self.layer = layer
        self.log = log
        self.problems: list[str] = []

    def named_tools(self) -> Mapping[str, Source]:
        """Return the names and globs of tools in this plugin's settings, so that a useless one is noticed."""
        return {}

    async def apply_options(self, call: Call, options: Json) -> Call:
        """Return the call with the given ones of this plugin's `call_options` applied, or raise `Refusal`.

        It runs for each call of a tool that offers them, even if none is given. No schema has checked the values.
        Put what `on_result` needs of them into the call's `notes`.
        """
        return call

    def status(self) -> str | None:
        """Return a line for `mcp-footbridge check`, which asks once the upstream has been tried."""
        return None

    def can_renew_credential(self) -> bool:
        """Tell whether the plugin holds a credential that it renews after a 401, so that the session is not blamed."""
        return False

    def stored_credential(self) -> str | None:
        """Name the credential that the plugin has stored for its upstream. Upstreams that share one get one name."""
        return None

    async def forget_credential(self) -> str:
        """Delete the `stored_credential`, for `mcp-footbridge remove`. Return a sentence that says what was done."""
        raise NotImplementedError

    def schema_use(self, tool: Json) -> Literal["reads", "passes", "hides"]:
        """Tell what this layer does with a tool, whose `inputSchema` has not been worked out yet.

        With "passes", the tool goes on under the same name and annotations, and its schema is not needed here.
        With "hides", the tool is never shown or used, so it may be listed with a schema that allows any object.
        """
        return "reads"

    def unhook(self, *names: str) -> None:
        """Switch off the hooks that these settings have no use for. Call it in `__init__`."""
        vars(self).update(dict.fromkeys(names))

    def report(self, *problems: str) -> None:
        """Warn of settings that do not fit the upstream, once each. `mcp-footbridge check` counts them as failures."""
        for problem in problems:
            if problem not in self.problems and self.layer.complete:
                self.problems.append(problem)
                self.log.warning("%s", problem)
