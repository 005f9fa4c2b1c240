"""The vocabulary of `lifecycle.py`: what can happen to an upstream, and what the driver can be told to do."""

import math
from dataclasses import dataclass, field

from .._api.call import HostRequest
from .._api.catalogue import Catalogue
from .._protocol.messages import Json
from .session import Session


@dataclass(frozen=True)
class SessionNeeded:
    """One attempt at a request needs a session."""


@dataclass(frozen=True)
class ContactNeeded:
    """The host waits for the server's own word, so it is to be tried for as long as the error hooks go on."""


@dataclass(frozen=True)
class ToolsNeeded:
    """A layer or a call needs the server's current tools."""


@dataclass(frozen=True)
class ListNeeded:
    """The host has asked for the tools, which takes a fetch that is newer than the one numbered `after`."""

    after: int
    params: Json = field(default_factory=dict)
    host_request: HostRequest | None = None


@dataclass(frozen=True)
class RootsNeeded:
    """A call is not to reach a server that is still finding out in which folders it works."""


Need = SessionNeeded | ContactNeeded | ToolsNeeded | ListNeeded | RootsNeeded


@dataclass(frozen=True)
class Connected:
    """The server has answered the handshake."""

    session: Session


@dataclass(frozen=True)
class Prepared:
    """The new session has what the host had set up in the last one."""

    may_ask_for_roots: bool = False


@dataclass(frozen=True)
class ConnectFailed:
    """The handshake has failed, or the preparation after it."""

    error: Exception


@dataclass(frozen=True)
class Dropped:
    """A hook has found the session dead, or it does not fit the host. Only in the second case is the server told."""

    session: Session
    notify_server: bool = False


@dataclass(frozen=True)
class ContactEnded:
    """The error hooks are done with the handshake. One of them may have given a `greeting` in the server's place."""

    greeting: Json | None = None
    error: Exception | None = None


@dataclass(frozen=True)
class StoodIn:
    """The host has been greeted in the server's place, and is shown `tools` until the live ones have come."""

    tools: Catalogue | None
    is_awaited: bool = False
    """Whether the host's first list is still to wait for the server."""


@dataclass(frozen=True)
class Deferred:
    """The server is to be left alone for this long, unless a request needs it."""

    seconds: float


@dataclass(frozen=True)
class RetryOrdered:
    """A hook has said at which interval an absent server is to be tried, or with None that it is not to be."""

    seconds: float | None


@dataclass(frozen=True)
class StandInServed:
    """The host has had a stand-in for one of the lists."""


@dataclass(frozen=True)
class StreamLost:
    """The host counts on notifications, and their stream has ended. The server is to be pinged after a pause."""

    seconds: float


@dataclass(frozen=True)
class TimerFired:
    """The timer that was set for this time has run out."""

    at: float


@dataclass(frozen=True)
class Listed:
    """The fetch with this number has brought the tools."""

    number: int
    tools: Catalogue
    lifetime: float = math.inf
    """The seconds for which the server says that the list holds."""
    is_placeholder: bool = False
    """Whether an error hook has answered in the server's place."""
    session: Session | None = None
    """The session in which the first page was asked for."""


@dataclass(frozen=True)
class ListFailed:
    """The fetch with this number has failed."""

    number: int
    error: Exception


@dataclass(frozen=True)
class ListMissed:
    """The host's list has gone out without the live tools, since they were late or the server is down."""

    tools: Catalogue | None
    is_down: bool = False


@dataclass(frozen=True)
class ToolsChanged:
    """The server has said that its tools have changed."""


@dataclass(frozen=True)
class ToolsInDoubt:
    """The server was out of touch, so its tools may have changed without a word."""


@dataclass(frozen=True)
class Troubled:
    """An error hook has answered a handshake or a list in the server's place, because of this error."""

    error: Exception


@dataclass(frozen=True)
class RootsAsked:
    """The host is being asked for the roots that the server wants."""

    is_unprompted: bool = False
    """Whether the server asks between requests, and so wants the roots for the calls to come."""


@dataclass(frozen=True)
class RootsOwed:
    """The server wants the roots, and the host can be asked only during a call."""


@dataclass(frozen=True)
class RootsOffered:
    """The server has been told to ask for the roots again."""


@dataclass(frozen=True)
class RootsAnswered:
    """The server's question for the roots is over."""


@dataclass(frozen=True)
class RootsSettled:
    """The server of this session has had the time to take the roots in."""

    session: Session


@dataclass(frozen=True)
class IdleLimitSet:
    """The server is to be stopped when it has been unused for this long."""

    seconds: float


@dataclass(frozen=True)
class RequestBegan:
    """A request to a local server has begun."""


@dataclass(frozen=True)
class RequestEnded:
    """A request to a local server has ended. A ping or a list is no use of the server."""

    is_use: bool
    is_held: bool
    """Whether the server has an open task or subscription."""


@dataclass(frozen=True)
class WriteSent:
    """A local server has been sent a write, so it may hold state in its memory."""


@dataclass(frozen=True)
class WentIdle:
    """The server has been unused for long enough, and holds nothing. Only the state machine raises this event."""


@dataclass(frozen=True)
class Exited:
    """The process of this session has ended."""

    session: Session


@dataclass(frozen=True)
class LossTold:
    """An answer has told the model of the lost state. `call_id` is that of the next call, or None if it was a note."""

    call_id: int | None


@dataclass(frozen=True)
class Closing:
    """The bridge is exiting."""


Event = (
    Need
    | Connected
    | Prepared
    | ConnectFailed
    | Dropped
    | ContactEnded
    | StoodIn
    | Deferred
    | RetryOrdered
    | StandInServed
    | StreamLost
    | TimerFired
    | Listed
    | ListFailed
    | ListMissed
    | ToolsChanged
    | ToolsInDoubt
    | Troubled
    | RootsAsked
    | RootsOwed
    | RootsOffered
    | RootsAnswered
    | RootsSettled
    | IdleLimitSet
    | RequestBegan
    | RequestEnded
    | WriteSent
    | WentIdle
    | Exited
    | LossTold
    | Closing
)


@dataclass(frozen=True)
class Connect:
    """Make one handshake, and report `Connected` or `ConnectFailed`."""


@dataclass(frozen=True)
class Prepare:
    """Restore the host's log level and subscriptions, and report `Prepared`, `ConnectFailed` or `Dropped`."""

    session: Session


@dataclass(frozen=True)
class Retire:
    """Close a session once its requests have ended."""

    session: Session
    notify_server: bool


@dataclass(frozen=True)
class Contact:
    """Ask for a session through the error hooks, and report `ContactEnded`."""


@dataclass(frozen=True)
class Ping:
    """Ping the server through the error hooks, which replace a dead session."""


@dataclass(frozen=True)
class Fetch:
    """List the tools through the error hooks, and report `Listed` or `ListFailed`."""

    number: int
    params: Json = field(default_factory=dict)
    host_request: HostRequest | None = None


@dataclass(frozen=True)
class Welcome:
    """Store the new session's greeting, and compare the other lists with the stand-ins that the host has had."""

    session: Session


@dataclass(frozen=True)
class Publish:
    """Pass the tools to the layers. With `announce`, also tell the host that they have changed."""

    announce: bool


@dataclass(frozen=True)
class Settle:
    """Give the server a moment to take the roots in, and report `RootsSettled`."""

    session: Session


@dataclass(frozen=True)
class SetTimer:
    """Report `TimerFired` at this time."""

    at: float


Effect = Connect | Prepare | Retire | Contact | Ping | Fetch | Welcome | Publish | Settle | SetTimer
