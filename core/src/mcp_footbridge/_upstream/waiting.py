"""Says what each request waits for in an upstream, until when, and what ends the wait.

All waiting is `Driver.wait(need, until)`, which `is_met` or `failure_of` ends.

| who waits                    | need          | until                                                                |
|------------------------------|---------------|----------------------------------------------------------------------|
| the host's handshake         | ContactNeeded | `greeting_deadline`, and then it gets a stand-in                     |
| the host's list of tools     | ListNeeded    | `list_deadline`, and then it gets the last known tools               |
| a list that was never stored | ContactNeeded | `WAKE_SECONDS`, and then it is empty                                 |
| a call, for the server       | SessionNeeded | the error hooks give up, who hear of it every `SLOW_SECONDS`, or a   |
|                              |               | local server's `start_timeout` is over                               |
| a call, for the live tools   | ToolsNeeded   | the fetch ends, since no stand-in or expired list may judge a call   |
| a call, for the roots        | RootsNeeded   | the server has them or has not asked, or else `ROOTS_ANSWER_SECONDS` |
| any attempt at a request     | SessionNeeded | the handshake ends, whose failure then goes to the error hooks       |
| a question about an absence  | ContactNeeded | `WAKE_SECONDS`, within which its list must come too                  |

The error hooks are usually those of `reinit`, which tries until its `budget` is spent. Three waits lie elsewhere: for
a plugin's hook, such as a question to the person, for a fresh table of names (`_layers/resolver.py`), and for a free
connection (`_support/flow.py`). A call that has been sent waits only for its answer, within the
`request_timeout`.
"""

import math
from typing import NamedTuple

from .._api.plugin import Snapshot
from .._protocol.messages import Json
from . import events as on
from .events import Need
from .state import Phase, Roots, State, Trust

WAIT_SECONDS = 2.5
"""The host's handshake or list waits this long for one of several upstreams. Claude Code allows a handshake 3 s."""
RELIST_SECONDS = 10
"""With a snapshot, a later list waits this long for the only upstream. Hosts give up after 30 seconds."""
WAKE_SECONDS = 3
"""An absent upstream that is woken has this long to answer, before it is reported as it was."""
SLOW_SECONDS = 2
"""At this interval, the error hooks hear that a handshake is slow, and the host gets progress."""
ROOTS_ANSWER_SECONDS = 30
"""The host has this long to give a new session its roots. After that, calls go on without them."""
REST_SECONDS = 2
"""An upstream that has failed is not tried again sooner than this because the model asks for it."""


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
        case on.RootsNeeded():  # The call itself fetches roots that are owed, and a new session if that is needed.
            return state.roots in (Roots.SETTLED, Roots.OWED) or state.session is not before.session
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
            # Only a call joins the fetch that is under way. The failure of any earlier one is not this wait's.
            has_joined = isinstance(need, on.ToolsNeeded) and before.tools.is_fetching
            first_fetch = before.tools.started if has_joined else before.tools.started + 1
            failure = state.tools.failure
            is_new = failure and failure is not before.tools.failure and failure.fetch >= first_fetch
            return failure.error if failure and is_new else None
        case on.RootsNeeded():
            return None


def recent_trouble(state: State, now: float) -> Exception | None:
    """Return why the upstream failed, if that was too recently for it to be tried again."""
    return state.trouble.error if state.trouble and now < state.trouble.time + REST_SECONDS else None


def hook_greeting(before: State, state: State) -> Json | None:
    """Return the greeting that an error hook has given in the server's place since the state `before`."""
    return state.contact.greeting if state.contact and state.contact is not before.contact else None
