"""What the layers and the upstreams of one bridge share."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, Protocol

from .._api.call import Event, HostRequest
from .._api.catalogue import Catalogue
from .._api.plugin import Plugin
from .._protocol.messages import Json, build_message
from .._support.background import BackgroundTasks
from .._support.flow import Backpressure, ConnectionBudget
from .._support.masking import Secrets
from .health import HealthNews
from .hooks import Hook
from .masked_writes import MaskedWrites


class HostPeer(Protocol):
    """The host, as the inner parts reach it."""

    def notify(self, message: Json, host_request: HostRequest | None = None) -> None: ...

    async def ask(self, method: str, params: Any, host_request: HostRequest | None = None) -> Json: ...


class SharedState:
    """Owns the way to the host, the secrets, the limits, the background tasks and the `on_event` hooks."""

    host: HostPeer
    schema_use: Callable[[Json], str]
    """What the shared chain does with a tool's schema."""
    visible_tools: Callable[[], Awaitable[Mapping[str, Collection[str]]]]
    """By upstream, the own names of the tools that the shared chain neither hides nor changes."""

    def __init__(self, secrets: Secrets, running: Mapping[str, type[Plugin]], health: HealthNews) -> None:
        self.secrets, self.running, self.health = secrets, running, health
        self.unserved: list[str] = []
        self.public_variables: set[str] = set()
        self.masked_writes = MaskedWrites(secrets)
        self.host_capabilities: Json = {}
        self.tasks = BackgroundTasks()
        self.backpressure, self.connections = Backpressure(), ConnectionBudget()
        self.event_hooks: list[Hook] = []
        self.current_lists: dict[object, Catalogue] = {}
        """By layer, the catalogues that are known to be up to date, so that a call need not ask the layers beneath."""
        self.stopping = False
        self.attended = False

    def forget_lists(self) -> None:
        """Take note that something has changed which a catalogue is made from."""
        self.current_lists = {}  # A layer that is still at work adds its outdated catalogue to the old dict.

    async def emit(self, event: Event) -> None:
        """Tell each plugin until one raises. All hear of an `end`, so that no record of a call is lost."""
        errors: list[BaseException] = []
        for hook in self.event_hooks:
            try:
                await hook(event=event)
            except BaseException as error:
                if event.kind != "end":
                    raise
                errors.append(error)
        if errors:
            raise errors[0]

    def announce(self, *lists: str) -> None:
        """Tell the host that these lists have changed."""
        for name in lists:
            self.host.notify(build_message(f"notifications/{name}/list_changed"))
