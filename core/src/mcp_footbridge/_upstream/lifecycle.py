"""The state machine of one upstream. Every transition is here, and nothing here does I/O.

`step` takes the state, an event and the time, and returns the new state with the effects that `driver.py` is to carry
out. `waiting.py` says which states a request waits for.
"""

import math
from collections.abc import Sequence

from .._api.call import HostRequest
from .._api.catalogue import Catalogue
from .._protocol.messages import Json
from . import events as on
from . import waiting
from .events import Effect, Event
from .session import Session
from .state import Failure, Loss, Phase, Roots, State, Tools, Trust

MAX_OUTDATED_FETCHES = 3
"""A list may be outdated on its way, though not for ever. After so many fetches, the last one has to do."""
MAX_LATE_FETCHES = 2
"""The host's lists start no further fetch while so many that it has stopped waiting for are under way."""
MAX_NEW_SESSIONS = 2
"""After so many sessions without a list, the fetch itself may be what ends them, so it goes on alone."""
GRACE_AFTER_LIFETIME = 5
"""A list counts this many seconds longer than the server says, since the SDKs give it a lifetime of 0 by default."""
ROOTS_QUESTION_SECONDS = 0.5
"""A new session has this long to ask for the roots, before calls go to it without them."""


# An event that is not in a phase's row leaves the phase as it is.
PHASES: dict[Phase, dict[type[Event], Phase]] = {
    Phase.STOPPED: {on.SessionNeeded: Phase.CONNECTING},
    Phase.CONNECTING: {on.Connected: Phase.PREPARING, on.ConnectFailed: Phase.DOWN},
    Phase.PREPARING: {on.Prepared: Phase.READY, on.ConnectFailed: Phase.DOWN, on.Dropped: Phase.STOPPED},
    Phase.READY: {on.Dropped: Phase.STOPPED, on.WentIdle: Phase.STOPPED},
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
    for part in (_step_use, _step_absence, _step_tools, _step_roots):
        if outcome := part(state, event, now):
            return outcome
    return state, []


def _enter(state: State, event: Event, now: float) -> Outcome:
    """Carry out a change of phase."""
    match event:
        case on.Connected(session):
            return state._replace(session=session), [on.Prepare(session)]
        case on.Prepared(may_ask_for_roots) if state.session:
            return _become_ready(state, state.session, may_ask_for_roots, now)
        case on.ConnectFailed(error):
            retired = [on.Retire(state.session, notify_server=True)] if state.session else []
            return state._replace(session=None, failure=Failure(error, now), trouble=Failure(error, now)), retired
        case on.Dropped(session, notify_server):
            return _with_loss(state)._replace(session=None), [on.Retire(session, notify_server)]
        case on.WentIdle() if state.session:
            tools = _with_stand_in(_outdate(state.tools), None, is_late=True)
            return state._replace(session=None, is_absent=True, tools=tools), [on.Retire(state.session, True)]
        case _:
            return state._replace(roots=Roots.EXPECTED, roots_timer=None), [on.Connect()]


def _become_ready(state: State, session: Session, may_ask_for_roots: bool, now: float) -> Outcome:
    effects: list[Effect] = [on.Welcome(session)]
    # A server that did not ask for the roots in its last session is not waited for again.
    if state.roots is Roots.EXPECTED and may_ask_for_roots and (state.asks_for_roots or not state.was_ready):
        state = state._replace(roots_timer=now + ROOTS_QUESTION_SECONDS)
        effects.append(on.SetTimer(now + ROOTS_QUESTION_SECONDS))
    elif state.roots is Roots.EXPECTED:
        state = state._replace(roots=Roots.SETTLED)
    elif state.roots is Roots.ANSWERED:
        effects.append(on.Settle(session))
    tools = state.tools._replace(is_late=state.tools.is_late and not state.is_absent)
    state = state._replace(is_absent=False, was_ready=True, retry_seconds=None, timer=None, trouble=None, tools=tools)
    state, timers = _watch_idleness(state._replace(use=state.use._replace(last_used=now)))
    state, fetches = _fetch_for_new_session(state)
    return state, [*effects, *timers, *fetches]


def _fetch_for_new_session(state: State) -> Outcome:
    """Fetch the tools that were known before, since a restarted server cannot know which ones the host has."""
    tools = state.tools._replace(new_sessions=state.tools.new_sessions + 1)
    is_looping = tools.new_sessions > MAX_NEW_SESSIONS and tools.is_fetching and tools.trust is not Trust.CURRENT
    if is_looping or not (tools.latest or tools.trust is Trust.STAND_IN):
        return state._replace(tools=tools), []
    return _fetch_news(state._replace(tools=tools))


def _step_use(state: State, event: Event, now: float) -> Outcome | None:
    """Decide when a local server is stopped, and keep track of what is lost if it ends by itself."""
    use = state.use
    match event:
        case on.RequestBegan():
            return state._replace(use=use._replace(open_requests=use.open_requests + 1)), []
        case on.RequestEnded(is_use, is_held):
            last_used = now if is_use else use.last_used
            use = use._replace(open_requests=use.open_requests - 1, last_used=last_used, is_held=is_held)
            return _watch_idleness(state._replace(use=use))
        case on.WriteSent():
            return state._replace(use=use._replace(has_written=True)), []
        case on.IdleLimitSet(seconds):
            return state._replace(use=use._replace(idle_seconds=seconds)), []
        case on.TimerFired(at) if at == use.timer:
            state = state._replace(use=use._replace(timer=None))
            is_due = _can_stop(state) and use.last_used + use.idle_seconds <= at
            return step(state, on.WentIdle(), now) if is_due else _watch_idleness(state)
        case on.Exited(session) if session is state.session:
            return _with_loss(state), []
        case on.LossTold(None) if state.loss:
            return state._replace(loss=state.loss._replace(is_noted=True)), []
        case on.LossTold(int(call_id)) if state.loss:
            return state._replace(loss=Loss(min(call_id, state.loss.first_aware_call), is_noted=True)), []
    return None


def _can_stop(state: State) -> bool:
    use = state.use
    may_hold_state = use.open_requests or use.is_held or use.has_written
    return state.phase is Phase.READY and use.idle_seconds < math.inf and not may_hold_state


def _watch_idleness(state: State) -> Outcome:
    if state.use.timer is not None or not _can_stop(state):
        return state, []
    at = state.use.last_used + state.use.idle_seconds
    return state._replace(use=state.use._replace(timer=at)), [on.SetTimer(at)]


def _with_loss(state: State) -> State:
    return state._replace(loss=Loss(), use=state.use._replace(has_written=False)) if state.use.has_written else state


def _step_roots(state: State, event: Event, now: float) -> Outcome | None:
    """Decide whether a call must wait for the roots. It does for a first question, and for one between requests."""
    match event:
        case on.RootsAsked(is_unprompted=False) if state.roots is Roots.SETTLED:
            return state._replace(asks_for_roots=True), []
        case on.RootsAsked():
            at = now + waiting.ROOTS_ANSWER_SECONDS
            return state._replace(roots=Roots.ASKED, asks_for_roots=True, roots_timer=at), [on.SetTimer(at)]
        case on.RootsOwed() if state.roots is Roots.ASKED:
            return state._replace(roots=Roots.OWED), []
        case on.RootsOffered() if state.roots is Roots.ASKED:
            at = now + ROOTS_QUESTION_SECONDS
            return state._replace(roots=Roots.EXPECTED, roots_timer=at), [on.SetTimer(at)]
        case on.RootsAnswered() if state.roots is Roots.ASKED:
            return state._replace(roots=Roots.ANSWERED), [on.Settle(state.ready_session)] if state.ready_session else []
        case on.RootsSettled(session) if session is state.session and state.roots is Roots.ANSWERED:
            return state._replace(roots=Roots.SETTLED), []
        case on.TimerFired(at) if at == state.roots_timer and state.roots in (Roots.EXPECTED, Roots.ASKED):
            return state._replace(roots=Roots.SETTLED), []
    return None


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
            trouble = Failure(event.error, now) if event.error and not state.ready_session else state.trouble
            state = state._replace(is_contacting=False, contact=event, trouble=trouble, tools=tools)
            return _set_timer(state, now + state.retry_seconds) if state.retry_seconds else (state, [])
        case on.Troubled(error):
            return state._replace(trouble=Failure(error, now)), []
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
    return state._replace(timer=at), [on.SetTimer(at)] if at < math.inf else []


def _step_tools(state: State, event: Event, now: float) -> Outcome | None:
    """Decide when the tools are fetched, which fetch counts, and when the host is told of a change."""
    tools = state.tools
    match event:
        case on.ToolsNeeded() if tools.trust is not Trust.CURRENT and not tools.is_fetching:
            return _fetch(state, {}, None)
        case on.ToolsNeeded() if tools.trust is Trust.CURRENT and now > tools.expires:
            return _fetch_news(state)
        case on.ListNeeded(after, params, host_request):
            has_fetch = tools.accepted > after or (tools.started > after and tools.is_fetching)
            is_stuck = tools.is_late and len(tools.running) >= MAX_LATE_FETCHES
            awaits_greeting = state.is_contacting and not state.ready_session
            return None if has_fetch or is_stuck or awaits_greeting else _fetch(state, params, host_request)
        case on.Listed():
            return _accept(state, event, now)
        case on.ListFailed(number, error):
            failure = Failure(error, now, number)
            tools = tools._replace(running=tools.running - {number}, failure=failure, is_late=state.is_absent)
            return state._replace(tools=tools, trouble=state.trouble if tools.current else failure), []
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


def _accept(state: State, event: on.Listed, now: float) -> Outcome:
    """Decide whether the tools that a fetch has brought replace the known ones."""
    number, listed = event.number, event.tools
    tools = state.tools._replace(running=state.tools.running - {number})
    is_from_old_session = event.session and state.session and event.session is not state.session
    is_outdated = number <= tools.outdated or bool(is_from_old_session)
    if number < tools.accepted:  # A newer fetch has overtaken it.
        return state._replace(tools=tools), []
    if is_outdated and tools.misses + 1 < MAX_OUTDATED_FETCHES:
        state = state._replace(tools=tools._replace(misses=tools.misses + 1))
        # A request that waits fetches again by itself, but none waits for news.
        is_owed = tools.is_news and state.ready_session and not tools.is_fetching
        return _fetch(state, {}, None) if is_owed else (state, [])
    has_changed = listed.tools != (tools.latest.tools if tools.latest else {})
    accepted = tools._replace(
        latest=listed,
        trust=Trust.OUTDATED if is_outdated else Trust.CURRENT,
        accepted=number,
        misses=0,
        new_sessions=0,
        made_do=number if is_outdated else tools.made_do,
        is_news=tools.is_news and is_outdated,
        is_late=state.is_absent,
        expires=now + event.lifetime + GRACE_AFTER_LIFETIME,
    )
    state = state._replace(tools=accepted, trouble=state.trouble if event.is_placeholder else None)
    return state, [on.Publish(announce=tools.is_news and has_changed)]
