"""The vocabulary of `lifecycle.py`: what can happen to an upstream, and what the driver can be told to do."""

import math

from msgspec import Struct, field  # So many dataclasses would slow the start.

from .._api.call import HostRequest
from .._api.catalogue import Catalogue
from .._protocol.messages import Json
from .session import Session


class SessionNeeded(Struct, frozen=True):
    """One attempt at a request needs a session."""


class ContactNeeded(Struct, frozen=True):
    """The host waits for the server's own word, so it is to be tried for as long as the error hooks go on."""


class ToolsNeeded(Struct, frozen=True):
    """A layer or a call needs the server's current tools."""


class ListNeeded(Struct, frozen=True):
    """The host has asked for the tools, which takes a fetch that is newer than the one numbered `after`."""

    after: int
    params: Json = field(default_factory=dict)
    host_request: HostRequest | None = None


class RootsNeeded(Struct, frozen=True):
    """A call is not to reach a server that is still finding out in which folders it works."""


Need = SessionNeeded | ContactNeeded | ToolsNeeded | ListNeeded | RootsNeeded


class Connected(Struct, frozen=True):
    """The server has answered the handshake."""

    session: Session


class Prepared(Struct, frozen=True):
    """The new session has what the host had set up in the last one."""

    may_ask_for_roots: bool = False


class ConnectFailed(Struct, frozen=True):
    """The handshake has failed, or the preparation after it."""

    error: Exception


class Dropped(Struct, frozen=True):
    """A hook has found the session dead, or it does not fit the host. Only in the second case is the server told."""

    session: Session
    notify_server: bool = False


class ContactEnded(Struct, frozen=True):
    """The error hooks are done with the handshake. One of them may have given a `greeting` in the server's place."""

    greeting: Json | None = None
    error: Exception | None = None


class StoodIn(Struct, frozen=True):
    """The host has been greeted in the server's place, and is shown `tools` until the live ones have come."""

    tools: Catalogue | None
    is_awaited: bool = False
    """Whether the host's first list is still to wait for the server."""


class Deferred(Struct, frozen=True):
    """The server is to be left alone for this long, unless a request needs it."""

    seconds: float


class RetryOrdered(Struct, frozen=True):
    """A hook has said at which interval an absent server is to be tried, or with None that it is not to be."""

    seconds: float | None


class StandInServed(Struct, frozen=True):
    """The host has had a stand-in for one of the lists."""


class StreamLost(Struct, frozen=True):
    """The host counts on notifications, and their stream has ended. The server is to be pinged after a pause."""

    seconds: float


class TimerFired(Struct, frozen=True):
    """The timer that was set for this time has run out."""

    at: float


class Listed(Struct, frozen=True):
    """The fetch with this number has brought the tools."""

    number: int
    tools: Catalogue
    lifetime: float = math.inf
    """The seconds for which the server says that the list holds."""
    is_placeholder: bool = False
    """Whether an error hook has answered in the server's place."""
    session: Session | None = None
    """The session in which the first page was asked for."""


class ListFailed(Struct, frozen=True):
    """The fetch with this number has failed."""

    number: int
    error: Exception


class ListMissed(Struct, frozen=True):
    """The host's list has gone out without the live tools, since they were late or the server is down."""

    tools: Catalogue | None
    is_down: bool = False


class ToolsChanged(Struct, frozen=True):
    """The server has said that its tools have changed."""


class ToolsInDoubt(Struct, frozen=True):
    """The server was out of touch, so its tools may have changed without a word."""


class Troubled(Struct, frozen=True):
    """An error hook has answered a handshake or a list in the server's place, because of this error."""

    error: Exception


class RootsAsked(Struct, frozen=True):
    """The host is being asked for the roots that the server wants."""

    is_unprompted: bool = False
    """Whether the server asks between requests, and so wants the roots for the calls to come."""


class RootsOwed(Struct, frozen=True):
    """The server wants the roots, and the host can be asked only during a call."""


class RootsOffered(Struct, frozen=True):
    """The server has been told to ask for the roots again."""


class RootsAnswered(Struct, frozen=True):
    """The server's question for the roots is over."""


class RootsSettled(Struct, frozen=True):
    """The server of this session has had the time to take the roots in."""

    session: Session


class IdleLimitSet(Struct, frozen=True):
    """The server is to be stopped when it has been unused for this long."""

    seconds: float


class RequestBegan(Struct, frozen=True):
    """A request to a local server has begun."""


class RequestEnded(Struct, frozen=True):
    """A request to a local server has ended. A ping or a list is no use of the server."""

    is_use: bool
    is_held: bool
    """Whether the server has an open task or subscription."""


class WriteSent(Struct, frozen=True):
    """A local server has been sent a write, so it may hold state in its memory."""


class WentIdle(Struct, frozen=True):
    """The server has been unused for long enough, and holds nothing. Only the state machine raises this event."""


class Exited(Struct, frozen=True):
    """The process of this session has ended."""

    session: Session


class LossTold(Struct, frozen=True):
    """An answer has told the model of the lost state. `call_id` is that of the next call, or None if it was a note."""

    call_id: int | None


class Closing(Struct, frozen=True):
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


class Connect(Struct, frozen=True):
    """Make one handshake, and report `Connected` or `ConnectFailed`."""


class Prepare(Struct, frozen=True):
    """Restore the host's log level and subscriptions, and report `Prepared`, `ConnectFailed` or `Dropped`."""

    session: Session


class Retire(Struct, frozen=True):
    """Close a session once its requests have ended."""

    session: Session
    notify_server: bool


class Contact(Struct, frozen=True):
    """Ask for a session through the error hooks, and report `ContactEnded`."""


class Ping(Struct, frozen=True):
    """Ping the server through the error hooks, which replace a dead session."""


class Fetch(Struct, frozen=True):
    """List the tools through the error hooks, and report `Listed` or `ListFailed`."""

    number: int
    params: Json = field(default_factory=dict)
    host_request: HostRequest | None = None


class Welcome(Struct, frozen=True):
    """Store the new session's greeting, and compare the other lists with the stand-ins that the host has had."""

    session: Session


class Publish(Struct, frozen=True):
    """Pass the tools to the layers. With `announce`, also tell the host that they have changed."""

    announce: bool


class Settle(Struct, frozen=True):
    """Give the server a moment to take the roots in, and report `RootsSettled`."""

    session: Session


class SetTimer(Struct, frozen=True):
    """Report `TimerFired` at this time."""

    at: float


Effect = Connect | Prepare | Retire | Contact | Ping | Fetch | Welcome | Publish | Settle | SetTimer
