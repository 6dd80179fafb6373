"""Real owners and a real store on virtual time, and what can be seen of them from outside."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import leaseproof
from leaseproof import ResolvedHeartbeatTiming
from leaseproof.stores.requests import Acquire, Release
from leaseproof_model.protocols.heartbeat.model import Hold, Work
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


@dataclass(eq=False)
class Holder:
    """One hold by one owner."""

    process: Process
    worker: Worker
    wait_ms: float
    max_hold_ms: int | None
    crashed: bool = False
    hold_ends_ms: float = math.inf
    """On its own clock."""
    told_ms: float | None = None

    @property
    def lease_id(self) -> str:
        first = self.process.sent[0].request
        assert isinstance(first, Acquire)
        return first.lease_id

    @property
    def token(self) -> int:
        return self.worker.lease.token if self.worker.lease else 0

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

    def fields(self) -> dict[str, object]:
        """As the model's owner has them."""
        hold, awaited, work = self.hold, self.awaited, Work.NONE
        if self.is_working:
            work = Work.STOPPING if self.worker.told_to_stop else Work.RUNNING
        token = self.token if hold in (Hold.RENEWING, Hold.ENDING) else 0
        fields = {"hold": hold, "work": work, "call": Call.NONE, "token": token}
        if awaited:
            fields["call"] = Call.LOST if awaited.lost else progress_of(awaited)
            fields["asked"] = self.process.clock.time.now_ms - awaited.sent_ms
            if fields["call"] is Call.ACCEPTED and isinstance(awaited.request, Acquire):
                fields["token"] = awaited.reply
        return fields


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
        self._all: list[Holder] = []
        self._make_hold = make_hold

    def close(self) -> None:
        try:
            for holder in self._all:
                self.crash(holder)
        finally:
            super().close()

    def start(
        self, owner: int, shell: Shell, wait_ms: float = math.inf, max_hold_ms: int | None = None
    ) -> Holder:
        process = self.new_process(self.clocks[owner])
        hold = self._make_hold(process, wait_ms, max_hold_ms)
        worker = ThreadWorker(process, hold) if shell == "thread" else TaskWorker(self.loop, hold)
        holder = self.holders[owner] = Holder(process, worker, wait_ms, max_hold_ms)
        self._all.append(holder)
        self.run(holder)
        return holder

    def working(self) -> list[Holder]:
        return [holder for holder in self.holders if holder and holder.is_working]

    def run(self, holder: Holder, order: Order | None = None) -> None:
        holder.worker.run(order)
        if holder.max_hold_ms and holder.is_working:
            ends_ms = holder.process.now_ms() + holder.max_hold_ms
            holder.hold_ends_ms = min(holder.hold_ends_ms, ends_ms)
        if holder.told_ms is None and holder.worker.told_to_stop:
            holder.told_ms = self.time.now_ms

    def leave_work_behind(self, holder: Holder) -> None:
        holder.worker = LeftoverWorker(holder.process, holder.worker)
        self.run(holder)

    def crash(self, holder: Holder) -> None:
        holder.crashed = True
        holder.process.close()
        self.run(holder, "interrupt")

    def fire(self, holder: Holder, timer: Timer) -> None:
        holder.process.fire(timer)
        self.run(holder)

    def deliver(self, message: Message) -> None:
        self.network.remove(message)
        holder = self.sender_of(message)
        if not holder.crashed:
            message.deliver()
            self.run(holder)

    def sender_of(self, message: Message) -> Holder:
        return next(holder for holder in self._all if holder.process is message.sender)
