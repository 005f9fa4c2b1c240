"""The state machine of one upstream. Every transition is here, and nothing here does I/O.

`step` takes the state, an event and the time, and returns the new state with the effects that `driver.py` is to carry
out. `waiting.py` says which states a request waits for.
"""

from collections.abc import Sequence

from .._api.call import HostRequest
from .._api.catalogue import Catalogue
from .._protocol.messages import Json
from . import events as on
from .events import Effect, Event
from .state import Failure, Phase, State, Tools, Trust

MAX_OUTDATED_FETCHES = 3
"""A list may be outdated on its way, though not for ever. After so many fetches, the last one has to do."""
MAX_LATE_FETCHES = 2


# An event that is not in a phase's row leaves the phase as it is.
PHASES: dict[Phase, dict[type[Event], Phase]] = {
    Phase.STOPPED: {on.SessionNeeded: Phase.CONNECTING},
    Phase.CONNECTING: {on.Connected: Phase.PREPARING, on.ConnectFailed: Phase.DOWN},
    Phase.PREPARING: {on.Prepared: Phase.READY, on.ConnectFailed: Phase.DOWN, on.Dropped: Phase.STOPPED},
    Phase.READY: {on.Dropped: Phase.STOPPED},
    Phase.DOWN: {on.SessionNeeded: Phase.CONNECTING},
    Phase.CLOSED: {},
}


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
