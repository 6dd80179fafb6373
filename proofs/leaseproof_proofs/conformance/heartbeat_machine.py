"""The Hypothesis state machine that drives the real heartbeat in step with its model."""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import ClassVar, NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.networks import Healthy
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.conformance.heartbeat.drift import Lockstep
from leaseproof_proofs.conformance.scratch import Scratch
from leaseproof_proofs.conformance.simulation.cluster import Cluster, plain_holds
from leaseproof_proofs.conformance.simulation.process import Message
from leaseproof_proofs.conformance.simulation.workers import Shell
from leaseproof_proofs.sources.designs import example_file, heartbeat_design, runtime_timing

Move = Callable[[], None]

_OWNERS = 2
_PICK = st.integers(0, 59)
_RATE_BITS = 2**16  # rates that floating point multiplies exactly
_LEASE_NUMBERS = itertools.count()


class HoldOptions(NamedTuple):
    shell: Shell
    wait_leases: float | None
    most_leases: float | None
    delayed: bool


_HOLDS = st.builds(
    HoldOptions,
    st.sampled_from(["thread", "asyncio"]),
    st.sampled_from([None, 0, 0.5]),
    st.sampled_from([None, None, 0.5, 1.5]),
    st.sampled_from([False, False, True]),
)


@st.composite
def small_designs(draw: st.DrawFn) -> HeartbeatDesign:
    """Timings of a few milliseconds, where events often fall on the same instant."""
    lease = draw(st.integers(4, 40))
    margin = draw(st.integers(0, lease // 2))
    interval = draw(st.integers(1, lease - margin - 1))
    assume = Assumptions(
        pause=draw(st.sampled_from([0, 1, 3, 50])),
        stop=draw(st.sampled_from([0, 2, 50])),
        clock_drift=draw(st.sampled_from([Fraction(0), Fraction(1, 8)])),
        store_latency=draw(st.integers(0, 4)),
        store_outage=draw(st.integers(1, 20)),
    )
    retry, timeout = draw(st.integers(1, interval)), draw(st.integers(1, lease))
    pace = draw(st.sampled_from(["sent", "settled"]))
    return HeartbeatDesign(assume, lease, interval, margin, retry, timeout, pace)


class HeartbeatMachine(RuleBasedStateMachine):
    """`pick` chooses among the moves that are possible at the time."""

    scratch: ClassVar[Scratch]
    designs: ClassVar[st.SearchStrategy[HeartbeatDesign]] = small_designs()
    reached: ClassVar[set[str]]
    steps: ClassVar[list[int]]

    def __init__(self) -> None:
        super().__init__()
        self._run: Lockstep | None = None

    @property
    def run(self) -> Lockstep:
        assert self._run
        return self._run

    @initialize(
        data=st.data(),
        healthy=st.booleans(),
        skews=st.tuples(*[st.integers(-1, 1)] * 3),
        hold=_HOLDS,
    )
    def set_up(
        self, data: st.DataObject, healthy: bool, skews: tuple[int, ...], hold: HoldOptions
    ) -> None:
        design = data.draw(self.designs)
        drift = math.floor(design.assume.clock_drift * _RATE_BITS) / _RATE_BITS
        store_rate, *owner_rates = (1 + skew * drift for skew in skews)
        name = f"conformance {next(_LEASE_NUMBERS)}"
        timing = runtime_timing(design)
        cluster = Cluster(
            plain_holds(name, timing), self.scratch.open_store, name, owner_rates, store_rate
        )
        model = design.model(design.bounds(), *[Healthy] * healthy, writes=True)(_OWNERS)
        self._run = Lockstep(cluster, model, timing)
        self.begin_a_hold(0, hold)

    def teardown(self) -> None:
        if self._run:
            self.reached.update(self._run.fired)
            self.steps.append(len(self._run.story))
            self._run.cluster.close()

    @precondition(lambda self: len(self.run.live_holders()) < _OWNERS)
    @rule(pick=_PICK, hold=_HOLDS)
    def begin_a_hold(self, pick: int, hold: HoldOptions) -> None:
        lease_ms = self.run.timing.lease_duration_ms
        wait_ms = math.inf if hold.wait_leases is None else int(hold.wait_leases * lease_ms)
        max_hold_ms = int(hold.most_leases * lease_ms) if hold.most_leases else None
        idle = [owner for owner in range(_OWNERS) if owner not in self.run.live_holders()]
        self.run.start(idle[pick % len(idle)], hold.shell, wait_ms, max_hold_ms)
        if not hold.delayed:
            self._answer_everything()

    @rule(pick=_PICK, offset=st.sampled_from([0, 0, -1, 1]))
    def wait_for_an_event(self, pick: int, offset: int) -> None:
        _do(pick, [partial(self.run.wait, max(0, each + offset)) for each in self._delays()])

    @precondition(lambda self: self.run.live_holders())
    @rule(rounds=st.integers(1, 12), store=st.sampled_from(["answers", "hangs", "loses", "fails"]))
    def run_on_time(self, rounds: int, store: str) -> None:
        """Owners act as soon as anything is due."""
        for _ in range(rounds):
            self.run.wait(min(self._delays()))
            _do(0, self._timers() or self._overdue())
            if store in ("loses", "fails"):
                _do(0, self._faults(self.run.lose if store == "loses" else self.run.spoil))
            if store != "hangs":
                self._answer_everything()

    @precondition(lambda self: self.run.live_holders())
    @rule(rounds=st.integers(1, 6))
    def pause_for_as_long_as_allowed(self, rounds: int) -> None:
        for _ in range(rounds):
            self.run.wait(2 * self.run.timing.lease_duration_ms)
            _do(0, self._overdue())

    @precondition(lambda self: self._timers())
    @rule(pick=_PICK, which=st.integers(0, 1))
    def fire_a_timer(self, pick: int, which: int) -> None:
        _do(pick, self._timers(which))

    @precondition(lambda self: self._messages(landed=False))
    @rule(pick=_PICK)
    def land_a_request(self, pick: int) -> None:
        _do(pick, [partial(self.run.land, message) for message in self._messages(landed=False)])

    @precondition(lambda self: self._messages(landed=True))
    @rule(pick=_PICK)
    def deliver_a_reply(self, pick: int) -> None:
        _do(pick, [partial(self.run.deliver, message) for message in self._messages(landed=True)])

    @precondition(lambda self: any(holder.awaited for holder in self.run.live_holders().values()))
    @rule(pick=_PICK, lost=st.booleans())
    def lose_or_fail_a_message(self, pick: int, lost: bool) -> None:
        _do(pick, self._faults(self.run.lose if lost else self.run.spoil))

    @precondition(lambda self: self.run.live_holders())
    @rule(pick=_PICK, store_hangs=st.booleans())
    def end_a_hold(self, pick: int, store_hangs: bool) -> None:
        moves = self._allowed("finish", self.run.finish) * 2
        moves += self._allowed("withdraw", self.run.cancel_acquire)
        moves += self._allowed("leave_work_behind", self.run.leave_work_behind) * 2
        moves += self._allowed("work_dies", self.run.kill_work)
        _do(pick, moves + self._allowed("crash", self.run.crash))
        if store_hangs:
            self.run_on_time(1, "hangs")
            _do(0, [partial(self.run.land, message) for message in self._messages(landed=False)])

    @precondition(lambda self: self.run.write or self._allowed("finish", self.run.check))
    @rule(pick=_PICK)
    def use_the_lease(self, pick: int) -> None:
        moves = self._allowed("send_write", self.run.send_write)
        moves += [self.run.land_write] if self.run.write else []
        _do(pick, moves + self._allowed("finish", self.run.check))

    @precondition(lambda self: self.run.live_holders())
    @rule()
    def restart_the_store(self) -> None:
        self.run.restart_store()

    def _messages(self, *, landed: bool) -> list[Message]:
        return [m for m in reversed(self.run.cluster.network) if m.landed == landed and not m.lost]

    def _faults(self, fault: Callable[[int], None]) -> list[Move]:
        if self.run.allows("begin_outage"):
            self.run.switch_outage()
        return self._allowed("answer_with_error", fault)

    def _allowed(self, action: str, move: Callable[[int], None]) -> list[Move]:
        return [partial(move, n) for n in self.run.live_holders() if self.run.allows(action, n)]

    def _timers(self, which: int = 0) -> list[Move]:
        holders = self.run.live_holders().items()
        return [
            partial(self.run.fire_timer, n, which) for n, h in holders if h.process.due_timers()
        ]

    def _delays(self) -> list[float]:
        """From now to each real timer, to the lease's end, and to the model's next deadline."""
        cluster = self.run.cluster
        delays = [min([self.run.timing.lease_duration_ms, *self.run.time_left().values()])]
        for owner, holder in self.run.live_holders().items():
            ahead = (timer.due_ms - holder.process.now_ms() for timer in holder.process.timers)
            delays += [max(0, math.ceil(each / cluster.owner_rates[owner])) for each in ahead]
        if expires_in_ms := cluster.status().expires_in_ms:
            delays.append(math.ceil(expires_in_ms / cluster.store_rate))
        return delays

    def _answer_everything(self) -> None:
        for holder in self.run.live_holders().values():
            if (message := holder.awaited) and not message.lost:
                if not message.landed:
                    self.run.land(message)
                self.run.deliver(message)

    def _overdue(self) -> list[Move]:
        """What must happen before time can pass."""
        run, moves = self.run, list[Move]()
        for deadline, left_ms in run.time_left().items():
            if left_ms > 0:
                continue
            if deadline.name == "outage_ends":
                moves.append(run.switch_outage)
                continue
            owner = run.model.owners.index(deadline.members[0])
            message = run.live_holders()[owner].awaited
            if deadline.name == "work_stops":
                moves.append(partial(run.finish, owner))
            elif message and deadline.name == "request_lands":
                moves.append(partial(run.land, message))
            elif message and deadline.name == "reply_is_heard":
                moves.append(partial(run.deliver, message))
            else:
                moves.append(partial(run.fire_timer, owner))
        return moves


def _do(pick: int, moves: Sequence[Move]) -> None:
    if moves:
        moves[pick % len(moves)]()


def model_actions() -> list[str]:
    """Every action of the sound design's model."""
    design = heartbeat_design(example_file())
    model = design.model(design.bounds(), Healthy, writes=True)(1)
    return [call.name for call in Layout(model).calls("action")]
