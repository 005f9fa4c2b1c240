"""The state of one upstream. It is never changed in place, and only `lifecycle.py` makes the next one."""

import math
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


class Roots(Enum):
    """How far a session is with a question for the host's roots that calls wait for."""

    EXPECTED = "expected"
    OWED = "owed"  # The server has asked, and the next call is to ask the host.
    ASKED = "asked"
    ANSWERED = "answered"
    SETTLED = "settled"


class Use(NamedTuple):
    """What tells whether a local server can be stopped."""

    idle_seconds: float = math.inf
    open_requests: int = 0
    last_used: float = 0
    is_held: bool = False
    has_written: bool = False
    timer: float | None = None


class Loss(NamedTuple):
    """A local server has ended after it had taken a write, so whatever it kept in its memory is gone."""

    first_aware_call: float = math.inf
    """The id of the first call that the model can have made after an error had told it so."""
    is_noted: bool = False
    """Whether a read's answer has had a note of it."""

    @property
    def is_told(self) -> bool:
        return self.first_aware_call < math.inf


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
    """How many fetches in a row were outdated when they arrived."""
    new_sessions: int = 0
    """How many sessions have been opened since a fetch was last accepted."""
    made_do: int = 0
    """The last fetch that was accepted although it was outdated."""
    is_news: bool = False
    """Whether the host would not learn of a change unless the bridge announces it."""
    is_late: bool = False
    """Whether the host has stopped waiting for them."""
    failure: Failure | None = None
    expires: float = math.inf
    """From this time on, no call is judged by `latest`."""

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
    """When an absent server is tried next, or a silent one is pinged."""
    trouble: Failure | None = None
    """The last reason why the upstream cannot be used, with the error hooks' advice. It ends with the next success."""
    tools: Tools = Tools()
    roots: Roots = Roots.SETTLED
    roots_timer: float | None = None
    asks_for_roots: bool = False
    use: Use = Use()
    loss: Loss | None = None

    @property
    def ready_session(self) -> Session | None:
        return self.session if self.phase is Phase.READY else None
