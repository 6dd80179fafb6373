"""Real owners and a real store on virtual time, and what can be seen of them from outside."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leaseproof import (
    ExecutionOwnershipError,
    LeaseStatus,
    LeaseStore,
    ResolvedHeartbeatTiming,
    StoreError,
)
from leaseproof.stores.requests import Acquire, Release, Request
from leaseproof_model.protocols.heartbeat import Call, Hold, Owner, Work
from leaseproof_proofs.conformance.process import Message, Process, Timer, VirtualClock, VirtualTime
from leaseproof_proofs.conformance.workers import Order, Shell, TaskWorker, ThreadWorker, Worker

OpenStore = Callable[[Callable[[], float]], LeaseStore]


class OwnerView(NamedTuple):
    hold: Hold = Hold.NONE
    work: Work = Work.NONE
    call: Call = Call.NONE
    token: int = 0
    in_flight_ms: float | None = None

    @classmethod
    def in_model(cls, o: Owner) -> "OwnerView":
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
        beating = lease is not None and lease.telemetry().heartbeat_active
        if self.crashed or stage == "left" or (stage == "died" and not beating):
            return Hold.NONE
        if isinstance(last.request, Release):
            return Hold.RELEASING
        if stage == "entering":
            return Hold.WAITING if last.done() or last.abandoned else Hold.ACQUIRING
        return Hold.RENEWING if beating else Hold.ENDING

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
        if awaited.lost and shows_loss:
            call = Call.LOST
        elif not awaited.landed:
            call = Call.SENT
        elif isinstance(awaited.reply, Exception):
            call = Call.FAILED if isinstance(awaited.reply, StoreError) else Call.REFUSED
        else:
            call = Call.ACCEPTED
            if isinstance(awaited.request, Acquire) and isinstance(awaited.reply, int):
                token = awaited.reply
        return OwnerView(hold, work, call, token, self.process.clock.time.now_ms - awaited.sent_ms)


@dataclass
class Rig:
    timing: ResolvedHeartbeatTiming
    open_store: OpenStore
    name: str
    owner_rates: list[float]
    store_rate: float
    time: VirtualTime = field(default_factory=VirtualTime)
    network: list[Message] = field(default_factory=list)
    past_holders: list[Holder] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Clocks start far apart, so that mixing two of them shows.
        self.clocks = [
            VirtualClock(self.time, rate, 1_000_000 * (n + 2))
            for n, rate in enumerate(self.owner_rates)
        ]
        self.store_clock = VirtualClock(self.time, self.store_rate, 1_000_000)
        self.store = self.open_store(self.store_clock)
        self.holders: list[Holder | None] = [None] * len(self.clocks)
        self._loop = asyncio.new_event_loop()

    def close(self) -> None:
        try:
            for holder in filter(None, self.holders):
                self.crash(holder)
        finally:
            self._loop.close()
            self.store.close()

    def start(
        self, owner: int, shell: Shell, wait_ms: float = math.inf, max_hold_ms: int | None = None
    ) -> None:
        process = Process(self.clocks[owner], self.network)
        hold = process.hold(self.name, self.timing, wait_ms=wait_ms, max_hold_ms=max_hold_ms)
        worker = ThreadWorker(process, hold) if shell == "thread" else TaskWorker(self._loop, hold)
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

    def crash(self, holder: Holder) -> None:
        holder.crashed = True
        holder.process.close()
        self.run(holder, "interrupt")

    def fire(self, holder: Holder, timer: Timer) -> None:
        timer.clear()
        timer.callback()
        self.run(holder)

    def apply(self, request: Request[Any]) -> object:
        """The real store's reply; a refusal is returned."""
        try:
            return self.store.submit(request).result()
        except ExecutionOwnershipError as refusal:
            return refusal

    def land(self, message: Message) -> None:
        message.reply, message.landed = self.apply(message.request), True

    def spoil(self, message: Message) -> None:
        """The sender will get an error, whether or not the request has had its effect."""
        message.reply, message.landed = StoreError("the store is unavailable"), True

    def deliver(self, message: Message) -> None:
        self.network.remove(message)
        holder = self.sender_of(message)
        if not holder.crashed:
            message.deliver()
            self.run(holder)

    def sender_of(self, message: Message) -> Holder:
        holders = [*filter(None, self.holders), *self.past_holders]
        return next(holder for holder in holders if holder.process is message.sender)

    def restart_store(self) -> None:
        self.store.close()
        self.store = self.open_store(self.store_clock)

    def status(self) -> LeaseStatus:
        return self.store.read(self.name)
