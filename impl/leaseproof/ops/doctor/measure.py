"""Times a store's requests and this host's timers, side by side."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from leaseproof import LeaseStore, now_ms
from leaseproof.stores.remote.connect import scratch_namespace
from leaseproof.stores.remote.store import RemoteStore
from leaseproof.stores.requests import new_lease_id
from leaseproof.system.timers import TIMERS

_TIMER_MS = 5
_REST_S = 0.01
_LEASE_MS = 60_000
_OWN_NAME = "leaseproof doctor"


@dataclass
class Samples:
    requests_ms: list[float] = field(default_factory=list)
    pauses_ms: list[float] = field(default_factory=list)


def measure(store: LeaseStore, duration_ms: int) -> Samples:
    if not isinstance(store, RemoteStore):
        return _sample(store, duration_ms)
    with scratch_namespace(store.address, "doctor", _LEASE_MS) as scratch:
        return _sample(scratch, duration_ms)


def _sample(store: LeaseStore, duration_ms: int) -> Samples:
    samples, ended = Samples(), threading.Event()
    end_ms = now_ms() + duration_ms

    def set_timer() -> None:
        due_ms = now_ms() + _TIMER_MS

        def ring() -> None:
            samples.pauses_ms.append(max(0, now_ms() - due_ms))
            set_timer() if now_ms() < end_ms else ended.set()

        TIMERS.schedule(ring, _TIMER_MS)

    def timed(request: Callable[..., object], *arguments: object) -> object:
        sent_ms = now_ms()
        reply = request(_OWN_NAME, *arguments)
        samples.requests_ms.append(now_ms() - sent_ms)
        return reply

    set_timer()
    while not (ended.is_set() and samples.requests_ms):
        lease_id = new_lease_id()
        token = timed(store.acquire, lease_id, _LEASE_MS)
        try:
            timed(store.renew, lease_id, token, _LEASE_MS)
        finally:
            timed(store.release, lease_id)
        time.sleep(_REST_S)
    return samples
