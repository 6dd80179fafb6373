"""The heartbeat model's steps, taken by real holds."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from leaseproof.stores.requests import Acquire, Release, Write
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.model import Heartbeat, Hold, Work
from leaseproof_model.protocols.heartbeat.networks import Healthy, Timely
from leaseproof_model.protocols.heartbeat.reductions import FoldedRetries
from leaseproof_model.protocols.lease import GONE, Call
from leaseproof_proofs.conformance.simulation.base import Binding, clock_rates
from leaseproof_proofs.conformance.simulation.cluster import (
    Cluster,
    Holder,
    MakeHold,
    OwnerView,
    plain_holds,
)
from leaseproof_proofs.conformance.simulation.process import Message
from leaseproof_proofs.conformance.simulation.workers import Shell
from leaseproof_proofs.conformance.simulation.world import OpenStore
from leaseproof_proofs.sources.designs import runtime_timing
from leaseproof_proofs.trace import Event

_MOST_FOLDED_RETRIES = 2000


class HeartbeatBinding[H: Heartbeat](Binding[H, Cluster]):
    def __init__(
        self,
        design: HeartbeatDesign,
        model: H,
        open_store: OpenStore,
        name: str,
        exact: bool,
        make_hold: MakeHold | None = None,
    ) -> None:
        owner_rate, store_rate = clock_rates(design.assume, exact)
        make_hold = make_hold or plain_holds(name, runtime_timing(design))
        rates = [owner_rate] * (len(model.owners) + 1)  # and one for a nameless rival
        super().__init__(
            model, Cluster(make_hold, open_store, name, rates, store_rate), design.assume, exact
        )
        self.heartbeat = design
        self.shell: Shell = "thread"
        self._numbers = {repr(owner): number for number, owner in enumerate(model.owners)}
        self._folding: set[int] = set()
        self._left_early: set[int] = set()
        self._deserted_ms = math.inf

    def shows(self, invariant: str) -> bool:
        holding = self.world.status().lease_id
        match invariant:
            case "no_two_live_owners":
                return len(self._working()) > 1
            case "no_false_loss":
                return any(h.worker.told_to_stop or h.lease_id != holding for h in self._working())
            case "takeover":
                # The run ends at the first whole millisecond past the bound. The store frees the
                # lease before that, and after the bound.
                self.world.time.now_ms -= 1
                holding = self.world.status().lease_id
                waited_ms = self.world.time.now_ms - self._deserted_ms
                idle = all(holder.lease_id != holding for holder in self._working())
                return bool(holding) and idle and waited_ms >= self.model.bounds.takeover
        return super().shows(invariant)

    def _working(self) -> list[Holder]:
        return [holder for holder in self.world.holders if holder and holder.is_working]

    def _views(self) -> tuple[object, object]:
        model, status = self.model, self.world.status()
        real: list[Any] = [status.lease_id and GONE, status.token]
        predicted: list[Any] = [model.holder if model._is_live() else None, model.token]
        for number, o in enumerate(model.owners):
            holder, view = self.world.holders[number], OwnerView()
            if holder and holder.hold is not Hold.NONE:
                view = holder.view(shows_loss=isinstance(model, Healthy))
                real[0] = o if holder.lease_id == status.lease_id else real[0]
            if number not in self._left_early:
                real.append(str(view))
                predicted.append(str(OwnerView.in_model(o)))
            elif predicted[0] is o:
                predicted[0] = GONE
        return real, predicted

    def _perform(self, event: Event) -> None:
        cluster = self.world
        match event.action:
            case "expire":
                self._run_store_clock_out(self.heartbeat.lease)
            case "forget":
                cluster.restart_store()
            case "land_orphan_acquire":
                self._acquire_as(f"an ended hold at step {len(self.story)}")
            case "land_orphan_renewal":
                self._acquire_as(self.grants[-1][0])
            case "land_orphan_release":
                self.require(self.grants, "nothing was granted")
                cluster.apply(Release(cluster.name, self.grants[-1][0]))
        if event.members and event.members[0] in self._numbers:
            self._perform_for(self._numbers[event.members[0]], event)
        if isinstance(self.model, Timely) and self.model.deserted and self.model.deserted_age == 0:
            self._deserted_ms = cluster.time.now_ms

    def _perform_for(self, owner: int, event: Event) -> None:
        cluster, holder = self.world, self.world.holders[owner]
        if holder is None or holder.hold is Hold.NONE:
            if event.action == "acquire":
                cluster.start(owner, self.shell)
            elif event.action == "land_late" and holder and owner in self._left_early:
                self._acquire_as(holder.lease_id)
            elif event.action == "land" and holder and owner in self._left_early:
                cluster.apply(Release(cluster.name, holder.lease_id))
            else:
                self.require(owner in self._left_early, "its hold has ended")
            if self.model.owners[owner].hold is Hold.NONE:
                self._left_early.discard(owner)
            return
        match event.action:
            case "acquire":
                self._fire_for(holder, timed=False)
            case "leave" if holder.awaited and holder.awaited.landed:
                cluster.deliver(holder.awaited)
            case "leave":
                self._fire_for(holder, timed=False)
            case "give_up":
                self._reach_deadline(holder)
            case "renew" if self.exact:
                self._fire_for(holder)
            case "time_out":
                doomed = holder.view().call not in (Call.SENT, Call.ACCEPTED)
                self._fire_for(holder, timed=not (doomed and holder.hold is Hold.ACQUIRING))
            case "hear_grant" | "hear_renewal" | "hear_refusal" | "hear_error":
                cluster.deliver(self._awaited(holder))
            case "land":
                cluster.land(self._awaited(holder))
            case "land_late":
                self._acquire_as(holder.lease_id)
            case "answer_with_error":
                cluster.spoil(self._awaited(holder))
            case "drop":
                self._awaited(holder).lost = True
            case "send_write" if holder.worker.lease:
                self.write = Write(cluster.name, holder.worker.lease.token, "")
            case "reach_max_hold" if self.exact and holder.worker.lease:
                holder.worker.lease._owner.give_up("the maximum hold is over")
                cluster.run(holder)
            case "leave_work_behind":
                cluster.leave_work_behind(holder)
            case "finish":
                cluster.run(holder, "finish")
            case "withdraw":
                cluster.run(holder, "interrupt")
                if holder.worker.stage == "left":  # every attempt was refused: nothing to release
                    self._left_early.add(owner)
            case "work_dies":
                cluster.run(holder, "die")
            case "crash":
                cluster.crash(holder)
        if not self.exact:
            self._keep_up(owner, holder)

    def _keep_up(self, owner: int, holder: Holder) -> None:
        """The model's step also did what a timer does, which is not quite due on the slow clock."""
        o = self.model.owners[owner]
        folding = isinstance(self.model, FoldedRetries) and o.retrying
        self._folding = self._folding | {owner} if folding else self._folding - {owner}
        if o.work is Work.STOPPING and not holder.worker.told_to_stop:
            self._reach_deadline(holder)
        elif (o.hold, o.call) == (Hold.RENEWING, Call.SENT) and not holder.awaited:
            self._fire_for(holder)

    def _pass_time(self, until_ms: float, ahead: Sequence[Event]) -> None:
        """Meanwhile, make the retries that the trace folds away, and leave them unanswered."""
        resumes = {self._numbers[e.members[0]] for e in ahead if e.action == "renew"}
        for _ in range(_MOST_FOLDED_RETRIES):
            retries = [each for owner in self._folding - resumes if (each := self._retry(owner))]
            due_ms, holder = min(retries, key=lambda each: each[0], default=(math.inf, None))
            if holder is None or due_ms >= until_ms:
                break
            self.world.time.now_ms = due_ms
            self._fire_for(holder)
        self.world.time.now_ms = until_ms
        for one in filter(None, self.world.holders):
            if one.hold is Hold.RENEWING:
                self._require_punctual(one.process)
            self._require_stopped_in_time(one.told_ms if one.is_working else None)

    def _retry(self, owner: int) -> tuple[float, Holder] | None:
        """When the owner's next timer is due, unless it is the deadline."""
        holder = self.world.holders[owner]
        if not (holder and holder.worker.lease and (timer := holder.process.next_timer())):
            return None
        ahead_ms = max(0, timer.due_ms - holder.process.now_ms())
        if ahead_ms >= holder.worker.lease.remaining_ms() - 1:
            return None
        return self.world.time.now_ms + ahead_ms / holder.process.clock.rate, holder

    def _reach_deadline(self, holder: Holder) -> None:
        for _ in range(1 if self.exact else 3):  # on a slow clock, a retry may come just before it
            if holder.hold is Hold.RENEWING:
                self._fire_for(holder)

    def _fire_for(self, holder: Holder, *, timed: bool = True) -> None:
        self._fire(holder.process, timed=timed)
        self.world.run(holder)

    def _awaited(self, holder: Holder) -> Message:
        self.require(holder.awaited, "it awaits no reply")
        assert holder.awaited
        return holder.awaited

    def _acquire_as(self, lease_id: str) -> None:
        """An abandoned acquire lands."""
        sent = (holder.process.sent[0].request for holder in filter(None, self.world.holders))
        like = next(sent, None) or self._first_request()
        assert isinstance(like, Acquire)
        self.world.apply(dataclasses.replace(like, lease_id=lease_id))

    def _first_request(self) -> object:
        """What an acquire looks like, before any owner has sent one."""
        self.world.start(len(self.model.owners), "thread")
        spare = self.world.holders[-1]
        assert spare
        self.world.crash(spare)
        return spare.process.sent[0].request
