"""The heartbeat model's steps, taken by real holds."""

import dataclasses
import math
from typing import Any

from leaseproof.stores.requests import Acquire, Release
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Owner, Work
from leaseproof_model.protocols.heartbeat.networks import Timely
from leaseproof_model.protocols.heartbeat.reductions import FoldedRetries
from leaseproof_model.protocols.lease import Call
from leaseproof_proofs.conformance.simulation.base import (
    Command,
    Fields,
    Setting,
    Simulation,
    nothing,
    require,
)
from leaseproof_proofs.conformance.simulation.cluster import Cluster, Holder, plain_holds
from leaseproof_proofs.conformance.simulation.process import Message
from leaseproof_proofs.conformance.simulation.workers import Shell
from leaseproof_proofs.sources.designs import runtime_timing

_MOST_FOLDED_RETRIES = 2000
_NO_HOLD = {"hold": Hold.NONE, "work": Work.NONE, "call": Call.NONE, "token": 0}


class Holds[H: Heartbeat](Simulation[H, Cluster]):
    shell: Shell = "thread"

    def __init__(
        self, design: HeartbeatDesign, model: H, setting: Setting, cluster: Cluster | None = None
    ) -> None:
        if cluster is None:
            rates = setting.rates(design.assume, len(model.owners) + 1)  # and a nameless rival
            holds = plain_holds(setting.name, runtime_timing(design))
            cluster = Cluster(holds, setting.open_store, setting.name, *rates)
        super().__init__(model, cluster, design.assume, setting)
        self.heartbeat = design
        self._folding: set[Owner] = set()
        self._left_early: set[Owner] = set()
        """Each attempt was refused, so the real hold ended without the model's release."""
        self._deserted_ms = math.inf

    def commands(self) -> dict[str, Command]:
        world, holder, awaited = self.world, self._live, self._awaited
        replies = ("hear_grant", "hear_renewal", "hear_refusal", "hear_error")
        return super().commands() | {
            "acquire": self._acquire,
            # A replay leaves these two to `_keep_up`.
            "renew": lambda o: self._fire_for(holder(o)) if self.exact else None,
            "reach_max_hold": self._reach_max_hold if self.exact else nothing,
            "give_up": lambda o: self._reach_deadline(holder(o)),
            "time_out": self._time_out,
            **dict.fromkeys(replies, lambda o: world.deliver(awaited(holder(o)))),
            "send_write": lambda o: self._send_write(holder(o).token),
            "finish": lambda o: world.run(holder(o), "finish"),
            "work_dies": lambda o: world.run(holder(o), "die"),
            "leave_work_behind": lambda o: world.leave_work_behind(holder(o)),
            "withdraw": self._withdraw,
            "leave": self._leave,
            "crash": lambda o: world.crash(self._latest(o)),
            "land": self._land,
            "answer_with_error": lambda o: world.spoil(awaited(holder(o))),
            "drop": lambda o: setattr(awaited(holder(o)), "lost", True),
            "land_late": lambda o: self._acquire_as(self._latest(o).lease_id),
            "land_orphan_acquire": lambda: self._acquire_as(f"ended hold {self.steps_taken}"),
            "land_orphan_renewal": lambda: self._acquire_as(self.grants[-1][0]),
            "expire": lambda: self._run_store_clock_out(self.heartbeat.lease),
            "forget": world.restart_store,
            "begin_outage": nothing,
            "end_outage": nothing,
        }

    def perform(self, command: Command, *members: Any) -> None:
        o = members[0] if members and isinstance(members[0], Owner) else None
        holder = self.holders().get(o) if o and not self.exact else None
        command(*members)
        if o and holder:
            self._keep_up(o, holder)
        self._left_early = {o for o in self._left_early if o.hold is not Hold.NONE}
        if isinstance(self.model, Timely) and self.model.deserted and self.model.deserted_age == 0:
            self._deserted_ms = self.world.time.now_ms

    def holders(self) -> dict[Owner, Holder]:
        """Of the owners whose real hold has not ended."""
        pairs = zip(self.model.owners, self.world.holders, strict=False)
        return {o: holder for o, holder in pairs if holder and holder.hold is not Hold.NONE}

    def fields(self) -> Fields:
        holders, fields = self.holders(), Fields()
        holding = {o: self._latest(o).lease_id for o in [*holders, *self._left_early]}
        fields["holder"] = self._holder_among(holding)
        for o in self.model.owners:
            if o not in self._left_early:
                own = holders[o].fields() if o in holders else _NO_HOLD
                fields |= {f"{o}.{name}": value for name, value in own.items()}
        return fields

    def pass_time(self, until_ms: float) -> None:
        """Meanwhile, make the retries that the trace folds away, and leave them unanswered."""
        ahead = (self.setting.counterexample or ())[self.steps_taken :]
        resumes = {event.members[0] for event in ahead if event.action == "renew"}
        folding = [self._latest(o) for o in self._folding if repr(o) not in resumes]
        for _ in range(_MOST_FOLDED_RETRIES):
            holder = min(folding, key=_next_retry_ms, default=None)
            if holder is None or _next_retry_ms(holder) >= until_ms:
                break
            self.world.time.now_ms = _next_retry_ms(holder)
            self._fire_for(holder)
        super().pass_time(until_ms)
        for one in filter(None, self.world.holders):
            if one.hold is Hold.RENEWING:
                self._require_punctual(one.process)
            self._require_stopped_in_time(one.told_ms if one.is_working else None)

    def shows(self, invariant: str) -> bool:
        holding, working = self.status.lease_id, self.world.working()
        match invariant:
            case "no_two_live_owners":
                return len(working) > 1
            case "no_false_loss":
                return any(h.worker.told_to_stop or h.lease_id != holding for h in working)
            case "takeover":
                # The run ends at the first whole millisecond past the bound. The store frees the
                # lease before that, and after the bound.
                self.world.time.now_ms -= 1
                holding = self.world.status().lease_id
                waited_ms = self.world.time.now_ms - self._deserted_ms
                idle = all(holder.lease_id != holding for holder in working)
                return bool(holding) and idle and waited_ms >= self.model.bounds.takeover
        return super().shows(invariant)

    # ---- The commands

    def _acquire(self, o: Owner) -> None:
        if holder := self.holders().get(o):
            self._fire_for(holder, timed=False)
        else:
            self.world.start(self.model.owners.index(o), self.shell)

    def _time_out(self, o: Owner) -> None:
        holder = self._live(o)
        is_doomed = holder.fields()["call"] not in (Call.SENT, Call.ACCEPTED)
        self._fire_for(holder, timed=not (is_doomed and holder.hold is Hold.ACQUIRING))

    def _reach_deadline(self, holder: Holder) -> None:
        for _ in range(1 if self.exact else 3):  # on a slow clock, a retry may come just before it
            if holder.hold is Hold.RENEWING:
                self._fire_for(holder)

    def _reach_max_hold(self, o: Owner) -> None:
        holder = self._live(o)
        require(holder.worker.lease, "it has no lease")._owner.give_up("the maximum hold is over")
        self.world.run(holder)

    def _withdraw(self, o: Owner) -> None:
        self.world.run(holder := self._live(o), "interrupt")
        if holder.worker.stage == "left":
            self._left_early.add(o)

    def _leave(self, o: Owner) -> None:
        if o not in self._left_early:
            holder = self._live(o)
            if holder.awaited and holder.awaited.landed:
                self.world.deliver(holder.awaited)
            else:
                self._fire_for(holder, timed=False)

    def _land(self, o: Owner) -> None:
        if o in self._left_early:
            self.world.apply(Release(self.world.name, self._latest(o).lease_id))
        else:
            self.world.land(self._awaited(self._live(o)))

    def _acquire_as(self, lease_id: str) -> None:
        """An abandoned acquire lands. If no owner has sent one, a spare shows what it is like."""
        world = self.world
        if not any(world.holders):
            world.crash(world.start(len(self.model.owners), "thread"))
        like = next(filter(None, world.holders)).process.sent[0].request
        assert isinstance(like, Acquire)
        world.apply(dataclasses.replace(like, lease_id=lease_id))

    def _keep_up(self, o: Owner, holder: Holder) -> None:
        """The model's step also did what a timer does, which is not quite due on the slow clock."""
        is_folding = isinstance(self.model, FoldedRetries) and o.retrying
        self._folding = self._folding | {o} if is_folding else self._folding - {o}
        if o.work is Work.STOPPING and not holder.worker.told_to_stop:
            self._reach_deadline(holder)
        elif (o.hold, o.call) == (Hold.RENEWING, Call.SENT) and not holder.awaited:
            self._fire_for(holder)

    def _fire_for(self, holder: Holder, *, timed: bool = True) -> None:
        self.fire(holder.process, timed=timed)
        self.world.run(holder)

    def _latest(self, o: Owner) -> Holder:
        return require(self.world.holders[self.model.owners.index(o)], "it has had no hold")

    def _live(self, o: Owner) -> Holder:
        require((holder := self._latest(o)).hold is not Hold.NONE, "its hold has ended")
        return holder

    def _awaited(self, holder: Holder) -> Message:
        return require(holder.awaited, "it awaits no reply")


def _next_retry_ms(holder: Holder) -> float:
    """When its next timer is due, unless that is the deadline."""
    process, lease = holder.process, holder.worker.lease
    timer = process.next_timer()
    if not (lease and timer) or max(0, timer.due_ms - process.now_ms()) >= lease.remaining_ms() - 1:
        return math.inf
    return process.clock.time.now_ms + process.clock.delay_to(timer.due_ms)
