"""A real store, a clock for each party, and the network between them, all on virtual time."""

import asyncio
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

from leaseproof import ExecutionOwnershipError, LeaseStatus, LeaseStore, StoreError
from leaseproof.stores.requests import Read, Request
from leaseproof.stores.sqlite import SqliteStore
from leaseproof_proofs.conformance.simulation.process import (
    Message,
    Process,
    VirtualClock,
    VirtualTime,
)

OpenStore = Callable[[Callable[[], float]], LeaseStore]


class World:
    def __init__(
        self, open_store: OpenStore, name: str, owner_rates: Sequence[float], store_rate: float
    ) -> None:
        self.name = name
        self.store_rate = store_rate
        self.time = VirtualTime()
        self.network: list[Message] = []
        # Clocks start far apart, so that mixing two of them shows.
        self.clocks = [
            VirtualClock(self.time, rate, 1_000_000 * (n + 2)) for n, rate in enumerate(owner_rates)
        ]
        self.store_clock = VirtualClock(self.time, store_rate, 1_000_000)
        self.store = open_store(self.store_clock)
        self._open_store = open_store
        self._processes: list[Process] = []

    @functools.cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def close(self) -> None:
        try:
            for process in self._processes:
                process.kill()
        finally:
            if "loop" in vars(self):
                self.loop.close()
            self.store.close()

    def new_process(self, clock: VirtualClock) -> Process:
        self._processes.append(Process(clock, self.network))
        return self._processes[-1]

    def delays_ms(self, status: LeaseStatus) -> list[int]:
        """Until each timer is due, and until the lease ends."""
        delays = [x.clock.delay_to(timer.due_ms) for x in self._processes for timer in x.timers]
        delays.append(status.expires_in_ms / self.store_rate)
        return [math.ceil(each) for each in delays if each != math.inf]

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

    def restart_store(self) -> None:
        self.store.close()
        self.store = self._open_store(self.store_clock)

    def status(self) -> LeaseStatus:
        if isinstance(self.store, SqliteStore):  # most requests are these, so spare them a thread
            return cast(LeaseStatus, self.store.execute([Read(self.name)])[0])
        return self.store.read(self.name)
