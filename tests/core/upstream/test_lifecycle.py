"""The state machine of an upstream, driven by seeded sequences of events and without any I/O."""

import math
import random
import re

import pytest

from mcp_footbridge import BridgeError, Snapshot
from mcp_footbridge._api.catalogue import Catalogue
from mcp_footbridge._upstream import events as on
from mcp_footbridge._upstream import lifecycle
from mcp_footbridge._upstream.lifecycle import PHASES, step
from mcp_footbridge._upstream.state import Phase, State, Trust
from mcp_footbridge._upstream.waiting import Patience, failure_of, greeting_deadline, is_met, list_deadline
from support import ROOT

STORED = Catalogue({"stored": {"name": "stored"}})


class World:
    """Plays the driver. Work that an effect has started ends when the dice say so, in any order."""

    def __init__(self, seed=0):
        self.dice, self.state, self.now = random.Random(seed), State(), 0.0
        self.work, self.effects, self.open_sessions = [], [], set()
        self.version, self.fetched_version = 0, {}

    def handle(self, event):
        self.state, effects = step(self.state, event, self.now)
        self.effects += effects
        for effect in effects:
            if isinstance(effect, on.Retire):
                self.open_sessions.remove(effect.session)
            elif isinstance(effect, on.Connect | on.Prepare | on.Contact | on.Fetch | on.Settle | on.SetTimer):
                self.work.append(effect)
            if isinstance(effect, on.Fetch):
                self.fetched_version[effect.number] = self.version
        return effects

    def running(self, kind):
        return [effect for effect in self.work if isinstance(effect, kind)]

    def finish(self, effect, fails=False):
        self.work.remove(effect)
        error = BridgeError("It failed.")
        match effect:
            case on.Connect() | on.Prepare() if fails:
                return self.handle(on.ConnectFailed(error))
            case on.Connect():
                self.open_sessions.add(session := object())
                return self.handle(on.Connected(session))
            case on.Prepare():
                return self.handle(on.Prepared(may_ask_for_roots=self.dice.random() < 0.5))
            case on.Settle(session):
                return self.handle(on.RootsSettled(session))
            case on.Contact():
                return self.handle(on.ContactEnded(error=error if fails else None))
            case on.Fetch(number):
                name = f"v{self.fetched_version[number]}"
                return self.handle(on.ListFailed(number, error) if fails else on.Listed(number, Catalogue({name: {}})))
            case on.SetTimer(at):
                return self.handle(on.TimerFired(at))

    def connect(self):
        self.handle(on.SessionNeeded())
        self.finish(*self.running(on.Connect))
        self.work.remove(*self.running(on.Prepare))
        self.handle(on.Prepared())

    def act(self):
        self.now += self.dice.random()
        if self.work and self.dice.random() < 0.5:
            return self.finish(self.dice.choice(self.work), fails=self.dice.random() < 0.25)
        event = self.dice.choice(
            [
                *(on.SessionNeeded(), on.ContactNeeded(), on.ToolsNeeded(), on.ListNeeded(self.state.tools.started)),
                *(on.Dropped(self.state.ready_session or object()), on.Dropped(object()), on.StreamLost(1)),
                *(on.StoodIn(STORED), on.StoodIn(None, True), on.RetryOrdered(3), on.StandInServed()),
                *(on.ListMissed(STORED), on.ListMissed(None, True), on.ToolsChanged(), on.ToolsInDoubt()),
                *(
                    on.RootsAsked(),
                    on.RootsAsked(True),
                    on.RootsOwed(),
                    on.RootsOffered(),
                    on.RootsAnswered(),
                    on.IdleLimitSet(1),
                ),
                on.RequestEnded(True, False) if self.state.use.open_requests else on.RequestBegan(),
                on.WriteSent() if self.state.ready_session and self.dice.random() < 0.3 else on.LossTold(1),
            ]
        )
        self.version += isinstance(event, on.ToolsChanged)
        return self.handle(event)


def histories(count=150, length=120):
    for seed in range(count):
        world = World(seed)
        for _ in range(length):
            world.act()
            yield world


def test_there_is_one_handshake_at_a_time_and_only_in_its_phase():
    for world in histories():
        assert len(world.running(on.Connect)) == (world.state.phase is Phase.CONNECTING)
        assert len(world.running(on.Prepare)) == (world.state.phase is Phase.PREPARING)
        assert len(world.running(on.Contact)) == world.state.is_contacting


def test_every_session_but_the_present_one_is_retired_once():
    for world in histories():
        assert world.open_sessions == {world.state.session} - {None}


def test_tools_are_trusted_only_if_they_were_fetched_after_the_last_change():
    trusted = 0
    for world in histories():
        if world.state.tools.current:
            trusted += 1
            assert list(world.state.tools.current.tools) == [f"v{world.version}"]
    assert trusted > 500


def test_a_server_is_stopped_only_if_it_holds_nothing_and_any_other_end_after_a_write_is_a_loss():
    stops = losses = 0
    for seed in range(300):
        world = World(seed)
        for _ in range(120):
            before, effects = world.state, world.act()
            if before.ready_session and not world.state.ready_session:
                is_idle_stop = on.Retire(before.session, notify_server=True) in effects
                stops, losses = stops + is_idle_stop, losses + before.use.has_written
                assert not (is_idle_stop and (before.use.has_written or before.use.open_requests))
                assert (world.state.loss is not before.loss) == before.use.has_written
    assert min(stops, losses) > 10


def test_a_server_with_a_session_is_never_absent():
    for world in histories():
        assert not (world.state.ready_session and world.state.is_absent)


@pytest.mark.parametrize("kind", [on.SessionNeeded, on.ContactNeeded, on.ToolsNeeded, on.ListNeeded])
def test_every_wait_ends_once_the_server_works(kind):
    for seed in range(200):
        world = World(seed)
        for _ in range(seed % 60):
            world.act()
        before = world.state
        need = on.ListNeeded(before.tools.started) if kind is on.ListNeeded else kind()
        for _ in range(100):
            world.handle(need)
            if is_met(need, before, world.state):
                break
            assert world.work, "nothing is under way that could end the wait"
            if isinstance(world.work[0], on.Contact) and not world.state.ready_session:
                world.handle(on.SessionNeeded())
                world.work.append(world.work.pop(0))
            else:
                world.finish(world.work[0])
        assert is_met(need, before, world.state)


def test_nothing_happens_after_the_close():
    for seed in range(50):
        world = World(seed)
        for _ in range(40):
            world.act()
        world.handle(on.Closing())
        assert not [effect for _ in range(40) for effect in world.act()]


def test_a_wait_fails_only_with_a_failure_that_came_after_it_began():
    world, need = World(), on.SessionNeeded()
    first = world.state
    world.handle(need)
    world.now = 7
    world.finish(*world.work, fails=True)
    assert failure_of(need, first, world.state) is world.state.failure.error
    assert world.state.failure.time == 7
    assert failure_of(need, world.state, world.state) is None


def test_a_deferred_server_is_started_by_its_timer_and_not_by_a_list():
    world = World()
    world.handle(on.Deferred(60))
    world.handle(on.StoodIn(STORED))
    assert not world.handle(on.ListNeeded(0))
    assert not world.handle(on.StandInServed())
    assert world.handle(on.TimerFired(60)) == [on.Contact()]


def test_a_server_that_changes_its_tools_at_each_list_is_not_asked_for_ever():
    world, need = World(), on.ToolsNeeded()
    world.connect()
    before = world.state
    while not is_met(need, before, world.state):
        world.handle(need)
        world.handle(on.ToolsChanged())
        world.finish(*world.work)
    assert world.state.tools.started == lifecycle.MAX_OUTDATED_FETCHES
    assert world.state.tools.trust is Trust.OUTDATED


def test_the_host_is_told_when_the_live_tools_differ_from_a_stand_in():
    world = World()
    world.handle(on.StoodIn(STORED))
    world.connect()
    assert world.finish(*world.work) == [on.Publish(announce=True)]


@pytest.mark.parametrize(
    ("is_sole", "is_local", "snapshot", "seconds"),
    [
        (True, False, None, math.inf),
        (False, True, None, 2.5),
        (True, False, Snapshot(wait=20), 20),
        (False, True, Snapshot(wait=20), 20),
        (False, False, Snapshot(wait=20), 2.5),
        (False, False, Snapshot(wait=0.25), 0.25),
    ],
)
def test_how_long_the_handshake_and_the_first_list_wait(is_sole, is_local, snapshot, seconds):
    patience = Patience.of(is_sole=is_sole, is_local=is_local)
    assert greeting_deadline(State(), patience, snapshot, 0) == seconds
    assert list_deadline(State(), patience, snapshot, 0, 0) == seconds


def test_the_architecture_page_shows_the_table_of_phases():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    shown = set(re.findall(r"^\| (\w+) \| `([A-Z]\w+)` \| (\w+) \|", page, re.M))
    rows = {(old.value, event.__name__, new.value) for old, row in PHASES.items() for event, new in row.items()}
    assert shown == rows


def test_a_stand_in_is_replaced_although_the_tools_changed_during_the_first_fetch():
    world = World()
    world.handle(on.StoodIn(STORED))
    world.connect()
    world.handle(on.ToolsChanged())
    world.finish(*world.work)
    assert world.finish(*world.work) == [on.Publish(announce=True)]


def test_calls_stop_waiting_for_roots_that_the_host_never_gives():
    world = World()
    world.handle(on.SessionNeeded())
    world.handle(on.RootsAsked())
    world.connect()
    assert not is_met(on.RootsNeeded(), world.state, world.state)
    world.finish(*world.running(on.SetTimer))
    assert is_met(on.RootsNeeded(), world.state, world.state)


def test_a_list_from_an_earlier_session_judges_no_call():
    world = World()
    world.connect()
    earlier = world.state.session
    world.handle(on.ToolsNeeded())
    world.handle(on.Dropped(earlier))
    world.connect()
    world.handle(on.Listed(1, STORED, session=earlier))
    assert world.state.tools.current is None
