"""Drives the real runtime along a counterexample, and sees whether it shows the same violation.

Clocks run as slow as the drift allows, and catch up when the trace needs a timer or an expiry. A
run fails the replay if it needs a clock to gain more than the drift and rounding allow, a timer to
be later than the assumed pause, or work to go on for longer than the assumed stop.
"""

import contextlib
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

from leaseproof.stores.requests import Acquire, Release, Write
from leaseproof.stores.sqlite import SqliteStore
from leaseproof_model import Claim
from leaseproof_model.concrete import Concrete
from leaseproof_model.protocols.heartbeat import Call, Heartbeat, Hold, Work
from leaseproof_model.protocols.heartbeat_claims import HeartbeatDesign
from leaseproof_proofs.conformance.process import Message, VirtualClock
from leaseproof_proofs.conformance.rig import Holder, OwnerView, Rig
from leaseproof_proofs.designs import runtime_timing
from leaseproof_proofs.trace import Event, Trace

_MOST_FOLDED_RETRIES = 2000
_ROUNDING_MS = 3  # of the model's span, and of a last retry that is left for the deadline


class _DivergedError(Exception):
    pass


def replays(design: HeartbeatDesign, claim: Claim, owners: int, trace: Trace) -> bool:
    model = claim.model(owners)
    assert isinstance(model, Heartbeat)
    slow = float(1 - design.assume.clock_drift)
    with tempfile.TemporaryDirectory(prefix="leaseproof-") as folder:
        path = Path(folder, "leases.db")
        rig = Rig(
            runtime_timing(design),
            lambda clock: SqliteStore(path, clock),
            "replay",
            [slow] * owners,
            slow,
        )
        with contextlib.closing(rig):
            try:
                return _Replay(rig, design, model).shows(claim.invariant, trace)
            except _DivergedError:
                return False


class _Replay:
    def __init__(self, rig: Rig, design: HeartbeatDesign, model: Heartbeat) -> None:
        self._rig = rig
        self._design = design
        self._model = model
        self._concrete = Concrete(model)
        self._numbers = {repr(owner): number for number, owner in enumerate(model.owners)}
        self._gained: dict[int, float] = {}
        self._caught_up: dict[int, float] = {}
        self._folding: set[int] = set()
        self._write: Write | None = None
        self._grants: list[tuple[str, int]] = []
        self._stale_write = False

    def shows(self, invariant: str, trace: Trace) -> bool:
        for index, event in enumerate(trace.events):
            self._wait_until(float(event.at_ms), trace.events[index:])
            self._perform(event)
            status = self._rig.status()
            if status.lease_id and self._grants[-1:] != [(status.lease_id, status.token)]:
                self._grants.append((status.lease_id, status.token))
        judges: dict[str, Callable[[], bool]] = {
            "no_two_live_owners": lambda: len(self._working()) > 1,
            "no_stale_write": self._fencing_failed,
            "no_false_loss": self._lost_falsely,
            "takeover": lambda: self._still_held(float(trace.violated_at_ms)),
        }
        return judges[invariant]()

    def _working(self) -> list[Holder]:
        return [holder for holder in self._rig.holders if holder and holder.is_working]

    def _fencing_failed(self) -> bool:
        tokens = [token for _, token in self._grants]
        return self._stale_write or tokens != sorted(set(tokens))

    def _lost_falsely(self) -> bool:
        holding = self._rig.status().lease_id
        return any(h.worker.told_to_stop or h.lease_id != holding for h in self._working())

    def _still_held(self, violated_at_ms: float) -> bool:
        """Held at the bound, the lease is free only after it."""
        self._wait_until(max(self._rig.time.now_ms, math.ceil(violated_at_ms) - 1), ())
        ended_ms = self._lease_holder().work_ended_ms
        bound_ms = self._design.bounds().takeover
        return ended_ms is not None and self._rig.time.now_ms - ended_ms >= bound_ms

    def _perform(self, event: Event) -> None:
        rig = self._rig
        match event.action:
            case "expire":
                if left_ms := rig.status().expires_in_ms:
                    step_ms = self._design.assume.store_clock_step
                    self._catch_up(rig.store_clock, rig.store_clock() + left_ms + 1e-6, step_ms)
            case "forget":
                rig.restart_store()
            case "land_write":
                assert self._write
                accepted = rig.apply(self._write) is None
                self._stale_write |= accepted and self._write.token < self._grants[-1][1]
            case "land_orphan_acquire":
                holders = [*rig.past_holders, *filter(None, rig.holders)]
                self._ask_again(next(h for h in reversed(holders) if h.hold is Hold.NONE))
            case "land_orphan_renewal":
                self._ask_again(self._lease_holder())
            case "land_orphan_release":
                rig.apply(Release(rig.name, self._lease_holder().lease_id))
        if event.members:
            self._perform_for(self._numbers[event.members[0]], event)

    def _perform_for(self, owner: int, event: Event) -> None:
        rig, holder = self._rig, self._rig.holders[owner]
        if holder is None or holder.hold is Hold.NONE:
            if event.action == "acquire":
                rig.start(owner, "thread")
            elif event.action != "leave":
                raise _DivergedError
            return
        match event.action:
            case "acquire" | "leave":  # the model does not time these
                self._fire(holder, within_drift=False)
            case "give_up":
                self._reach_deadline(holder)
            case "time_out":
                self._fire(holder, within_drift=holder.view().call in (Call.SENT, Call.ACCEPTED))
            case "hear_grant" | "hear_renewal" | "hear_refusal" | "hear_error":
                rig.deliver(self._awaited(holder))
            case "land":
                rig.land(self._awaited(holder))
            case "land_late":
                self._ask_again(holder)
            case "answer_with_error":
                rig.spoil(self._awaited(holder))
            case "drop":
                self._awaited(holder).lost = True
            case "send_write" if holder.worker.lease:
                self._write = Write(rig.name, holder.worker.lease.token, "")
            case "finish":
                rig.run(holder, "finish")
            case "withdraw":
                rig.run(holder, "interrupt")
            case "work_dies":
                rig.run(holder, "die")
            case "crash":
                rig.crash(holder)
        self._concrete.look_at(event.state)
        o = self._model.owners[owner]
        expected, folding = OwnerView.in_model(o), self._model.fold_retries and o.retrying
        self._folding = self._folding | {owner} if folding else self._folding - {owner}
        # The model's step also did what a timer does, which is not quite due on the slow clock.
        if expected.work is Work.STOPPING and not holder.worker.told_to_stop:
            self._reach_deadline(holder)
        elif expected[:3] == (Hold.RENEWING, expected.work, Call.SENT) and not holder.awaited:
            self._fire(holder)

    def _wait_until(self, at_ms: float, ahead: tuple[Event, ...]) -> None:
        """Meanwhile, make the retries that the trace folds away, and leave them unanswered."""
        resumes = {self._numbers[e.members[0]] for e in ahead if e.action == "renew"}
        for _ in range(_MOST_FOLDED_RETRIES):
            retries = [each for owner in self._folding - resumes if (each := self._retry(owner))]
            due_ms, holder = min(retries, key=lambda each: each[0], default=(math.inf, None))
            if holder is None or due_ms >= at_ms:
                break
            self._rig.time.now_ms = due_ms
            self._fire(holder)
        self._rig.time.now_ms = at_ms
        for holder in filter(None, self._rig.holders):
            self._require_on_time(holder)

    def _require_on_time(self, holder: Holder) -> None:
        assume, now_ms = self._design.assume, self._rig.time.now_ms
        # Catching up for one timer has brought the others forward too.
        leeway_ms = _ROUNDING_MS + self._caught_up.get(id(holder.process.clock), 0)
        timer = holder.process.next_timer() if holder.hold is Hold.RENEWING else None
        if timer and holder.process.now_ms() - timer.due_ms > assume.pause + leeway_ms:
            raise _DivergedError
        told_ms = holder.told_ms if holder.is_working else None
        if told_ms is not None and now_ms - told_ms > assume.stop:
            raise _DivergedError

    def _retry(self, owner: int) -> tuple[float, Holder] | None:
        """When the owner's next timer is due, unless it is the deadline."""
        holder = self._rig.holders[owner]
        if not (holder and holder.worker.lease and (timer := holder.process.next_timer())):
            return None
        ahead_ms = max(0, timer.due_ms - holder.process.now_ms())
        if ahead_ms >= holder.worker.lease.remaining_ms() - 1:
            return None
        return self._rig.time.now_ms + ahead_ms / holder.process.clock.rate, holder

    def _reach_deadline(self, holder: Holder) -> None:
        for _ in range(3):  # a retry's timer may come just before it
            if holder.hold is Hold.RENEWING:
                self._fire(holder)

    def _fire(self, holder: Holder, *, within_drift: bool = True) -> None:
        timer = holder.process.next_timer()
        if timer is None:
            raise _DivergedError
        self._catch_up(holder.process.clock, timer.due_ms, 0 if within_drift else math.inf)
        self._rig.fire(holder, timer)

    def _catch_up(self, clock: VirtualClock, reading_ms: float, extra_ms: float) -> None:
        behind_ms, drift = reading_ms - clock(), float(self._design.assume.clock_drift)
        if behind_ms <= 0:
            return
        if extra_ms != math.inf:
            rounding_ms = 1 + drift
            gained_ms = self._gained.get(id(clock), 0) + behind_ms - rounding_ms - extra_ms
            if gained_ms > 2 * drift * self._rig.time.now_ms:
                raise _DivergedError
            self._gained[id(clock)] = max(0, gained_ms)
            self._caught_up[id(clock)] = self._caught_up.get(id(clock), 0) + behind_ms
        clock.jump_to(reading_ms)

    def _awaited(self, holder: Holder) -> Message:
        if holder.awaited is None:
            raise _DivergedError
        return holder.awaited

    def _ask_again(self, holder: Holder) -> None:
        self._rig.apply(Acquire(self._rig.name, holder.lease_id, self._design.lease))

    def _lease_holder(self) -> Holder:
        holding = self._rig.status().lease_id
        for holder in [*self._rig.past_holders, *filter(None, self._rig.holders)]:
            if holder.lease_id == holding:
                return holder
        raise _DivergedError
