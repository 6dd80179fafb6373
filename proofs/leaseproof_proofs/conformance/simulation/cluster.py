"""Real owners and a real store on virtual time, and what can be seen of them from outside."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import leaseproof
from leaseproof import ResolvedHeartbeatTiming
from leaseproof.stores.requests import Acquire, Release
from leaseproof_model.protocols.heartbeat.model import Hold, Owner, Work
from leaseproof_model.protocols.lease import Call
from leaseproof_proofs.conformance.simulation.process import Message, Process, Timer
from leaseproof_proofs.conformance.simulation.workers import (
    LeftoverWorker,
    Order,
    Shell,
    TaskWorker,
    ThreadWorker,
    Worker,
)
from leaseproof_proofs.conformance.simulation.world import OpenStore, World

MakeHold = Callable[[Process, float, int | None], leaseproof.Hold | leaseproof.Turn]


def plain_holds(name: str, timing: ResolvedHeartbeatTiming) -> MakeHold:
    return lambda process, wait_ms, max_hold_ms: process.hold(
        name, timing, wait_ms=wait_ms, max_hold_ms=max_hold_ms
    )


def progress_of(message: Message) -> Call:
    if not message.landed:
        return Call.SENT
    if isinstance(message.reply, Exception):
        return Call.FAILED if isinstance(message.reply, leaseproof.StoreError) else Call.REFUSED
    return Call.ACCEPTED


class OwnerView(NamedTuple):
    hold: Hold = Hold.NONE
    work: Work = Work.NONE
    call: Call = Call.NONE
    token: int = 0
    in_flight_ms: float | None = None

    @classmethod
    def in_model(cls, o: Owner) -> OwnerView:
        return cls(o.hold, o.work, o.call, o.token, None if o.call is Call.NONE else o.asked)

    def __str__(self) -> str:
        sent = "" if self.in_flight_ms is None else f" after {self.in_flight_ms:g} ms"
        return (
            f"hold {self.hold.name}, work {self.work.name}, call {self.call.name}{sent}, "
            f"token {self.token}"
        )


@dataclass(eq=False)
class Holder:
    """One hold by one owner."""

    process: Process
    worker: Worker
    wait_ms: float
    max_hold_ms: int | None
    crashed: bool = False
    work_began_ms: float | None = None
    work_ended_ms: float | None = None
    told_ms: float | None = None

    @property
    def lease_id(self) -> str:
        first = self.process.sent[0].request
        assert isinstance(first, Acquire)
        return first.lease_id

    @property
    def is_working(self) -> bool:
        return self.worker.stage == "working"

    @property
    def awaited(self) -> Message | None:
        """The request whose reply would still be heard."""
        last = self.process.sent[-1]
        if self.hold is Hold.NONE or last.done() or last.abandoned:
            return None
        return last

    @property
    def hold(self) -> Hold:
        stage, lease, last = self.worker.stage, self.worker.lease, self.process.sent[-1]
        renews = lease is not None and lease.telemetry().heartbeat_active
        if self.crashed or stage == "left" or (stage == "died" and not renews):
            return Hold.NONE
        if isinstance(last.request, Release):
            return Hold.RELEASING
        if stage == "entering":
            return Hold.WAITING if last.done() or last.abandoned else Hold.ACQUIRING
        return Hold.RENEWING if renews else Hold.ENDING

    def view(self, *, shows_loss: bool = True) -> OwnerView:
        """A hostile network has no step for loss, so there a lost message is only a slow one."""
        hold, awaited = self.hold, self.awaited
        work = Work.NONE
        if self.is_working:
            work = Work.STOPPING if self.worker.told_to_stop else Work.RUNNING
        lease = self.worker.lease
        token = lease.token if lease and hold in (Hold.RENEWING, Hold.ENDING) else 0
        if awaited is None:
            return OwnerView(hold, work, Call.NONE, token)
        call = Call.LOST if awaited.lost and shows_loss else progress_of(awaited)
        granted = call is Call.ACCEPTED and isinstance(awaited.request, Acquire)
        if granted and isinstance(awaited.reply, int):
            token = awaited.reply
        return OwnerView(hold, work, call, token, self.process.clock.time.now_ms - awaited.sent_ms)


class Cluster(World):
    def __init__(
        self,
        make_hold: MakeHold,
        open_store: OpenStore,
        name: str,
        owner_rates: Sequence[float],
        store_rate: float,
    ) -> None:
        super().__init__(open_store, name, owner_rates, store_rate)
        self.holders: list[Holder | None] = [None] * len(self.clocks)
        self.past_holders: list[Holder] = []
        self._make_hold = make_hold

    def close(self) -> None:
        try:
            for holder in filter(None, self.holders):
                self.crash(holder)
        finally:
            super().close()

    def start(
        self, owner: int, shell: Shell, wait_ms: float = math.inf, max_hold_ms: int | None = None
    ) -> None:
        process = self.new_process(self.clocks[owner])
        hold = self._make_hold(process, wait_ms, max_hold_ms)
        worker = ThreadWorker(process, hold) if shell == "thread" else TaskWorker(self.loop, hold)
        if previous := self.holders[owner]:
            self.past_holders.append(previous)
        holder = self.holders[owner] = Holder(process, worker, wait_ms, max_hold_ms)
        self.run(holder)

    def run(self, holder: Holder, order: Order | None = None) -> None:
        holder.worker.run(order)
        if holder.work_began_ms is None and holder.is_working:
            holder.work_began_ms = holder.process.now_ms()
        if holder.told_ms is None and holder.worker.told_to_stop:
            holder.told_ms = self.time.now_ms
        if holder.work_ended_ms is None and order:
            holder.work_ended_ms = self.time.now_ms

    def leave_work_behind(self, holder: Holder) -> None:
        holder.worker = LeftoverWorker(holder.process, holder.worker)
        self.run(holder)

    def crash(self, holder: Holder) -> None:
        holder.crashed = True
        holder.process.close()
        self.run(holder, "interrupt")

    def fire(self, holder: Holder, timer: Timer) -> None:
        timer.clear()
        timer.callback()
        self.run(holder)

    def deliver(self, message: Message) -> None:
        self.network.remove(message)
        holder = self.sender_of(message)
        if not holder.crashed:
            message.deliver()
            self.run(holder)

    def sender_of(self, message: Message) -> Holder:
        holders = [*filter(None, self.holders), *self.past_holders]
        return next(holder for holder in holders if holder.process is message.sender)
