"""The state machine of one upstream. It says what each request waits for, until when, and what ends the wait.

Nothing here does I/O. `step` takes the state, an event and the time, and returns the new state with the effects that
`driver.py` is to carry out. All waiting is `Driver.wait(need, until)`, which `is_met` or `failure_of` ends.

| who waits                    | need          | until                                                              |
|------------------------------|---------------|--------------------------------------------------------------------|
| the host's handshake         | ContactNeeded | `greeting_deadline`, and then it gets a stand-in                   |
| the host's list of tools     | ListNeeded    | `list_deadline`, and then it gets the last known tools             |
| a list that was never stored | ContactNeeded | `WAKE_SECONDS`, and then it is empty                               |
| a call, for the server       | SessionNeeded | the error hooks give up; they hear of it every `SLOW_SECONDS`      |
| a call, for the live tools   | ToolsNeeded   | the fetch ends, since no call is judged by a stand-in              |
| any attempt at a request     | SessionNeeded | the handshake ends, whose failure then goes to the error hooks     |

A call that has been sent waits only for its answer, within the `request_timeout`.
"""

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from .._api.call import HostRequest
from .._api.catalogue import Catalogue
from .._api.plugin import Snapshot
from .._protocol.messages import Json
from . import events as on
from .events import Effect, Event, Need
from .session import Session

WAIT_SECONDS = 2.5
"""The host's handshake or list waits this long for one of several upstreams. Claude Code allows a handshake 3 s."""
RELIST_SECONDS = 10
"""With a snapshot, a later list waits this long for the only upstream. Hosts give up after 30 seconds."""
WAKE_SECONDS = 3
SLOW_SECONDS = 2
MAX_OUTDATED_FETCHES = 3
"""A list may be outdated on its way, though not for ever. After so many fetches, the last one has to do."""
MAX_LATE_FETCHES = 2


class Phase(Enum):
    """Where an upstream's session stands."""

    STOPPED = "stopped"
    CONNECTING = "connecting"
    PREPARING = "preparing"
    READY = "ready"
    DOWN = "down"
    CLOSED = "closed"


# An event that is not in a phase's row leaves the phase as it is.
PHASES: dict[Phase, dict[type[Event], Phase]] = {
    Phase.STOPPED: {on.SessionNeeded: Phase.CONNECTING},
    Phase.CONNECTING: {on.Connected: Phase.PREPARING, on.ConnectFailed: Phase.DOWN},
    Phase.PREPARING: {on.Prepared: Phase.READY, on.ConnectFailed: Phase.DOWN, on.Dropped: Phase.STOPPED},
    Phase.READY: {on.Dropped: Phase.STOPPED},
    Phase.DOWN: {on.SessionNeeded: Phase.CONNECTING},
    Phase.CLOSED: {},
}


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


class Patience(NamedTuple):
    """How many seconds the host waits for an upstream. Only these values set the sole upstream apart from others."""

    first: float
    """For the handshake and the first list, if there is no snapshot to say it."""
    most_for_snapshot: float
    later_list: float
    """For a later list, if there is a snapshot."""
    late_list: float
    """For any list, once the upstream has missed one."""

    @staticmethod
    def of(*, is_sole: bool, is_local: bool) -> "Patience":
        if is_sole:
            return Patience(math.inf, math.inf, RELIST_SECONDS, RELIST_SECONDS)
        return Patience(WAIT_SECONDS, math.inf if is_local else WAIT_SECONDS, WAIT_SECONDS, 0)


def greeting_deadline(state: State, patience: Patience, snapshot: Snapshot | None, began: float) -> float:
    """Return when the host's handshake, which came at `began`, gets a stand-in."""
    if state.is_absent:
        return began
    if snapshot is None or state.was_ready:
        return began + patience.first
    return began + min(snapshot.wait, patience.most_for_snapshot)


def checking_seconds(patience: Patience, began: float, now: float) -> float:
    """Return how long the handshake, which has its greeting, may wait for the layers to judge the instructions."""
    left = began + WAIT_SECONDS - now
    # A host that has had to wait longer for the server itself gains nothing if the rest is cut short.
    return WAIT_SECONDS if left < 0 and patience.most_for_snapshot > WAIT_SECONDS else left


def list_deadline(state: State, patience: Patience, snapshot: Snapshot | None, greeted: float, now: float) -> float:
    """Return when the host's list goes out without the live tools. The first one shares the handshake's time."""
    if snapshot is None:
        seconds = patience.first
    elif state.tools.accepted:
        seconds = patience.later_list
    else:
        seconds = min(max(greeted + snapshot.wait - now, min(snapshot.wait, WAIT_SECONDS)), patience.most_for_snapshot)
    return now + (min(seconds, patience.late_list) if state.tools.is_late else seconds)


def is_met(need: Need, before: State, state: State) -> bool:
    """Tell whether a wait that began in the state `before` is over."""
    match need:
        case on.SessionNeeded():
            return state.phase is Phase.READY
        case on.ContactNeeded():
            return state.phase is Phase.READY or hook_greeting(before, state) is not None
        case on.ToolsNeeded():
            return state.tools.trust is Trust.CURRENT or state.tools.made_do != before.tools.made_do
        case on.ListNeeded():
            return state.tools.accepted > need.after or (state.is_absent and state.tools.is_late)


def failure_of(need: Need, before: State, state: State) -> Exception | None:
    """Return the error that ends a wait which began in the state `before`. An older failure does not count."""
    match need:
        case on.SessionNeeded():
            return state.failure.error if state.failure and state.failure is not before.failure else None
        case on.ContactNeeded():
            return state.contact.error if state.contact and state.contact is not before.contact else None
        case on.ToolsNeeded() | on.ListNeeded():
            failure = state.tools.failure
            is_new = failure and failure is not before.tools.failure and failure.fetch >= before.tools.started
            return failure.error if failure and is_new else None


def hook_greeting(before: State, state: State) -> Json | None:
    """Return the greeting that an error hook has given in the server's place since the state `before`."""
    return state.contact.greeting if state.contact and state.contact is not before.contact else None


Outcome = tuple[State, Sequence[Effect]]


def step(state: State, event: Event, now: float) -> Outcome:
    """Return the state after an event, and what is to be done about it."""
    if isinstance(event, on.Closing) or state.phase is Phase.CLOSED:
        return State(Phase.CLOSED, tools=state.tools), []
    is_about_old_session = isinstance(event, on.Dropped) and event.session is not state.session
    phase = None if is_about_old_session else PHASES[state.phase].get(type(event))
    if phase:
        return _enter(state._replace(phase=phase), event, now)
    return _step_absence(state, event, now) or _step_tools(state, event, now) or (state, [])


def _enter(state: State, event: Event, now: float) -> Outcome:
    """Carry out a change of phase."""
    match event:
        case on.Connected(session):
            return state._replace(session=session), [on.Prepare(session)]
        case on.Prepared() if state.session:
            welcome, tools = on.Welcome(state.session), state.tools
            tools = tools._replace(is_late=tools.is_late and not state.is_absent)
            state = state._replace(is_absent=False, was_ready=True, retry_seconds=None, timer=None, tools=tools)
            # A restarted server cannot know which tools the host has.
            state, effects = _fetch_news(state) if tools.latest or tools.trust is Trust.STAND_IN else (state, [])
            return state, [welcome, *effects]
        case on.ConnectFailed(error):
            retired = [on.Retire(state.session, notify_server=True)] if state.session else []
            return state._replace(session=None, failure=Failure(error, now)), retired
        case on.Dropped(session, notify_server):
            return state._replace(session=None), [on.Retire(session, notify_server)]
        case _:
            return state, [on.Connect()]


def _step_absence(state: State, event: Event, now: float) -> Outcome | None:
    """Decide when a server without a session is tried in the background."""
    match event:
        case on.ContactNeeded():
            return _contact(state)
        case on.StandInServed() | on.ListNeeded() if state.is_absent:
            is_deferred = state.phase is Phase.STOPPED
            return (state, []) if is_deferred or state.phase is Phase.CONNECTING else _contact(state)
        case on.ContactEnded():
            tools = state.tools._replace(is_late=state.tools.is_late or (state.is_absent and not state.ready_session))
            state = state._replace(is_contacting=False, contact=event, tools=tools)
            return _set_timer(state, now + state.retry_seconds) if state.retry_seconds else (state, [])
        case on.StoodIn(stored, is_awaited) if not state.ready_session:
            is_late = state.tools.is_late or not (is_awaited and state.is_contacting)
            return state._replace(is_absent=True, tools=_with_stand_in(state.tools, stored, is_late)), []
        case on.RetryOrdered(seconds) if state.is_absent:
            state = state._replace(retry_seconds=seconds, timer=None)
            return _set_timer(state, now + seconds) if seconds else (state, [])
        case on.Deferred(seconds) | on.StreamLost(seconds):
            return _set_timer(state, now + seconds)
        case on.TimerFired(at) if at == state.timer:
            state = state._replace(timer=None)
            return (state, [on.Ping()]) if state.ready_session else _contact(state)
    return None


def _contact(state: State) -> Outcome:
    if state.is_contacting or state.ready_session:
        return state, []
    return state._replace(is_contacting=True), [on.Contact()]


def _set_timer(state: State, at: float) -> Outcome:
    return state._replace(timer=at), [on.SetTimer(at)]


def _step_tools(state: State, event: Event, now: float) -> Outcome | None:
    """Decide when the tools are fetched, which fetch counts, and when the host is told of a change."""
    tools = state.tools
    match event:
        case on.ToolsNeeded() if tools.trust is not Trust.CURRENT and not tools.is_fetching:
            return _fetch(state, {}, None)
        case on.ListNeeded(after, params, host_request):
            has_fetch = tools.accepted > after or (tools.started > after and tools.is_fetching)
            is_stuck = tools.is_late and len(tools.running) >= MAX_LATE_FETCHES
            awaits_greeting = state.is_contacting and not state.ready_session
            return None if has_fetch or is_stuck or awaits_greeting else _fetch(state, params, host_request)
        case on.Listed(number, listed):
            return _accept(state, number, listed)
        case on.ListFailed(number, error):
            failure = Failure(error, now, number)
            tools = tools._replace(running=tools.running - {number}, failure=failure, is_late=state.is_absent)
            return state._replace(tools=tools), []
        case on.ListMissed(stored, is_down):
            if is_down or tools.trust is not Trust.CURRENT:
                return state._replace(tools=_with_stand_in(tools, stored, tools.is_late or not is_down)), []
            return state._replace(tools=tools._replace(is_news=True, is_late=True)), []
        case on.ToolsChanged():
            return state._replace(tools=_outdate(tools)), []
        case on.ToolsInDoubt() if tools.latest and (tools.trust is Trust.CURRENT or not tools.is_fetching):
            return _fetch_news(state)
    return None


def _fetch(state: State, params: Json, host_request: HostRequest | None) -> Outcome:
    number = state.tools.started + 1
    tools = state.tools._replace(started=number, running=state.tools.running | {number})
    return state._replace(tools=tools), [on.Fetch(number, params, host_request)]


def _fetch_news(state: State) -> Outcome:
    return _fetch(state._replace(tools=_outdate(state.tools)._replace(is_news=True)), {}, None)


def _outdate(tools: Tools) -> Tools:
    trust = Trust.OUTDATED if tools.trust is Trust.CURRENT else tools.trust
    return tools._replace(trust=trust, outdated=tools.started)


def _with_stand_in(tools: Tools, stored: Catalogue | None, is_late: bool) -> Tools:
    return tools._replace(latest=tools.latest or stored, trust=Trust.STAND_IN, is_news=True, is_late=is_late)


def _accept(state: State, number: int, listed: Catalogue) -> Outcome:
    tools = state.tools._replace(running=state.tools.running - {number})
    is_outdated = number <= tools.outdated
    if number < tools.accepted:  # A newer fetch has overtaken it.
        return state._replace(tools=tools), []
    if is_outdated and tools.misses + 1 < MAX_OUTDATED_FETCHES:
        return state._replace(tools=tools._replace(misses=tools.misses + 1)), []
    has_changed = listed.tools != (tools.latest.tools if tools.latest else {})
    accepted = tools._replace(
        latest=listed,
        trust=Trust.OUTDATED if is_outdated else Trust.CURRENT,
        accepted=number,
        misses=0,
        made_do=number if is_outdated else tools.made_do,
        is_news=tools.is_news and is_outdated,
        is_late=state.is_absent,
    )
    return state._replace(tools=accepted), [on.Publish(announce=tools.is_news and has_changed)]
