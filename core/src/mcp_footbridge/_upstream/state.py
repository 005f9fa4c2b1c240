"""The state of one upstream. It is never changed in place, and only `lifecycle.py` makes the next one."""

from enum import Enum
from typing import NamedTuple

from .._api.catalogue import Catalogue
from . import events as on
from .session import Session


class Phase(Enum):
    """Where an upstream's session stands."""

    STOPPED = "stopped"
    CONNECTING = "connecting"
    PREPARING = "preparing"
    READY = "ready"
    DOWN = "down"
    CLOSED = "closed"


class Trust(Enum):
    """What may be done with the tools that are known."""

    OUTDATED = "outdated"  # Whoever needs them waits for a fetch.
    STAND_IN = "stand-in"  # The layers are shown them, but a call waits for the live ones.
    CURRENT = "current"


class Failure(NamedTuple):
    error: Exception
    time: float
    fetch: int = 0


class Tools(NamedTuple):
    """The tools of an upstream, and the fetches for them, which are numbered from 1."""

    latest: Catalogue | None = None
    """They are None until the server has listed them or a stored list stands in."""
    trust: Trust = Trust.OUTDATED
    started: int = 0
    running: frozenset[int] = frozenset()
    outdated: int = 0
    """The fetches up to this one began before the last change."""
    accepted: int = 0
    """The fetch that `latest` comes from."""
    misses: int = 0
    made_do: int = 0
    """The last fetch that was accepted although it was outdated."""
    is_news: bool = False
    """Whether the host would not learn of a change unless the bridge announces it."""
    is_late: bool = False
    """Whether the host has stopped waiting for them."""
    failure: Failure | None = None

    @property
    def current(self) -> Catalogue | None:
        return self.latest if self.trust is Trust.CURRENT else None

    @property
    def is_fetching(self) -> bool:
        return any(number > self.outdated for number in self.running)


class State(NamedTuple):
    phase: Phase = Phase.STOPPED
    session: Session | None = None
    """It is set while the phase is preparing or ready."""
    failure: Failure | None = None
    """Why the last handshake failed."""
    is_contacting: bool = False
    contact: on.ContactEnded | None = None
    """How the last contact ended."""
    is_absent: bool = False
    """Whether the host has had a stand-in for the greeting, and the server has not been reached since."""
    was_ready: bool = False
    retry_seconds: float | None = None
    timer: float | None = None
    tools: Tools = Tools()

    @property
    def ready_session(self) -> Session | None:
        return self.session if self.phase is Phase.READY else None
