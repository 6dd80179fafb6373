"""Sends a process's requests to its store in batches, so that none holds up a renewal."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, ClassVar, NamedTuple

from leaseproof.errors import StoreError
from leaseproof.lease.requests import EXTENDING, FENCED, MAX_VALUE_BYTES, Renew, Request, Write
from leaseproof.system.clock import now_ms
from leaseproof.system.futures import Reply
from leaseproof.system.threads import may_be_interrupted, start_thread
from leaseproof.system.timers import TIMERS

_LARGEST_BATCH = 1000
_LINGER_S = 1.0
_MOST_STALLED = 16
_FIRST_PATIENCE_MS = 25


class Pending(NamedTuple):
    request: Request[Any]
    future: Future[Any]


class Channel(ABC):
    """A connection to a store, used by one thread at a time."""

    can_be_replaced: ClassVar[bool] = False
    """Whether a second connection can get through while this one is stalled."""

    @abstractmethod
    def perform(self, batch: Sequence[Pending]) -> None:
        """Answer each request. Those that it leaves by raising get that error."""

    @abstractmethod
    def disconnect(self) -> None: ...

    def is_ready(self) -> bool:
        """Whether this thread, which Ctrl-C may interrupt, can send a request at once."""
        return False

    def replacement(self, unanswered: Sequence[Pending]) -> Channel:
        """Called while another thread is still in `perform`."""
        raise NotImplementedError


@dataclass(eq=False, slots=True)
class _RoundTrip:
    """One thread's use of a channel, for one batch."""

    channel: Channel
    thread: int
    began_ms: float
    batch: list[Pending] = field(default_factory=list)
    own: Pending | None = None
    """What its thread has submitted, in `drive`."""


class Batcher:
    """Renewals go in batches of their own. The other requests for one name keep their order.

    A batch that stalls keeps its channel until its own timeout, and the rest move to a new one.
    A thread that calls in may be interrupted between any two steps; each leaves a usable state.
    """

    def __init__(self, channel: Channel) -> None:
        self.is_closed = False
        self.start_afresh(channel)

    def start_afresh(self, channel: Channel) -> None:
        """Also for a forked child, which has none of its parent's threads or requests."""
        self.channel = channel
        self._lock = threading.RLock()  # a signal handler may submit too
        self._renewals: list[Pending] = []
        self._others: list[Pending] = []
        self._trip: _RoundTrip | None = None
        self._stalled: list[_RoundTrip] = []
        self._last_was_renewals = False
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._sender: object = None
        """Stands for the thread that answers the bell. It exits after a while with no work."""
        self._usual_ms = 0.0
        self._looks_at_ms = math.inf

    def submit[T](self, request: Request[T]) -> Future[T]:
        future: Future[T] = Reply()
        with self._lock:
            queue = self._renewals if isinstance(request, Renew) else self._others
            queue.append(pending := Pending(request, future))
            trip = self._trip
            if trip and not trip.batch and trip.thread == threading.get_ident():
                trip.own = pending
                return future
            self._watch(request)
        if not trip:
            self._wake()
        return future

    def drive[T](self, start: Callable[[], Future[T]]) -> T:
        """For a thread that would only wait: if the store is idle, it does what `start` submits
        itself, which saves two thread switches."""
        me, current = threading.get_ident(), self._trip
        if current and current.thread == me:
            raise StoreError("a signal handler or callback cannot wait for the store it interrupts")
        if current or may_be_interrupted():
            return start().result()
        trip = _RoundTrip(self.channel, me, now_ms())
        try:
            with self._lock:
                if not (self._trip or self._renewals or self._others):
                    trip.channel, self._trip = self.channel, trip
            is_ready = self._trip is trip and trip.channel.is_ready()
            future = start()
            with self._lock:
                # Another hold's reply must not be delivered where Ctrl-C can cut it short.
                is_alone = self._others == [trip.own] and not self._stalled
                if is_ready and self._trip is trip and is_alone:
                    trip.batch, self._others = self._others, []
            self._perform(trip)
            self._end(trip)
        except BaseException:
            self._end(trip, was_cut_short=True)
            raise
        return future.result()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            if not self._trip:  # else its end disconnects
                self.channel.disconnect()

    def _wake(self) -> None:
        with self._lock:
            if not (self._renewals or self._others):
                return
            if self._sender:
                if self._bell.empty():
                    self._bell.put(None)
                return
            sender = object()
            if start_thread(lambda: self._run(sender)):
                self._sender = sender
                return
            stranded, self._renewals, self._others = self._renewals + self._others, [], []
        _fail(stranded, StoreError("no thread can be started"))

    def _run(self, sender: object) -> None:
        me, is_idle = threading.get_ident(), False
        with self._lock:
            self._sender = self._sender or sender  # whoever started it may have been interrupted
        while True:
            with self._lock:
                if self._sender is not sender:
                    return
                has_work = not self._trip and (self._renewals or self._others)
                bell, trip = self._bell, self._next_trip(me) if has_work else None
                if is_idle and not trip:
                    self._sender = None
                    return
            is_idle = False
            if trip:
                self._perform(trip)
                self._end(trip)
                continue
            try:
                bell.get(timeout=_LINGER_S)
            except Empty:
                is_idle = True

    def _next_trip(self, thread: int) -> _RoundTrip | None:
        """The two kinds take turns, so that neither starves."""
        trip = _RoundTrip(self.channel, thread, now_ms())
        queues = [self._renewals, self._others]
        for queue in reversed(queues) if self._last_was_renewals else queues:
            self._fill(trip, queue)
            if trip.batch:
                self._trip, self._last_was_renewals = trip, queue is self._renewals
                for left in queues:
                    if first := next((r for r, _ in left if isinstance(r, EXTENDING)), None):
                        self._watch(first)
                return trip
        return None

    def _fill(self, trip: _RoundTrip, queue: list[Pending]) -> None:
        busy_names = self._stalled and {
            request.name
            for stalled in self._stalled
            for request, future in stalled.batch
            if queue is self._others and not (isinstance(request, Renew) or future.done())
        }
        held_back, room, count = [], MAX_VALUE_BYTES, 0
        for each in queue:
            count += 1
            if busy_names and each.request.name in busy_names:
                held_back.append(each)
                continue
            trip.batch.append(each)
            if isinstance(each.request, Write):
                room -= len(each.request.value)
            if room <= 0 or len(trip.batch) == _LARGEST_BATCH:
                break
        queue[:count] = held_back

    def _perform(self, trip: _RoundTrip) -> None:
        batch = [each for each in trip.batch if each.future.set_running_or_notify_cancel()]
        if not batch:
            return
        try:
            if self.is_closed:
                raise StoreError("the store is closed")
            trip.channel.perform(batch)
        except Exception as error:
            _fail(batch, error)
        else:
            for request, _ in batch:
                if isinstance(request, FENCED):  # the user's own writes may take any time
                    return
            self._usual_ms = max(now_ms() - trip.began_ms, self._usual_ms / 2)

    def _end(self, trip: _RoundTrip, was_cut_short: bool = False) -> None:
        """It can be repeated."""
        with self._lock:
            is_current = self._trip is trip
            may_hold_a_reply = was_cut_short and trip.batch
            if trip in self._stalled or (is_current and (may_hold_a_reply or self.is_closed)):
                trip.channel.disconnect()
            if is_current:
                self._trip = None
            elif trip in self._stalled:
                self._stalled.remove(trip)
        if was_cut_short:
            _fail(trip.batch, StoreError("the thread that was sending the request was interrupted"))
        if self._renewals or self._others:
            self._wake()

    def _gives_way_ms(self, request: Request[Any], trip: _RoundTrip) -> float:
        """When a request that waits behind `trip` takes that for stalled."""
        if not isinstance(request, EXTENDING):
            return math.inf
        patience_ms = request.timeout_ms / _MOST_STALLED
        if isinstance(request, Renew):
            patience_ms = min(patience_ms, _FIRST_PATIENCE_MS << min(len(self._stalled), 30))
        # On a store that is only slow, a new connection would be slower.
        return trip.began_ms + max(patience_ms, _FIRST_PATIENCE_MS, 2 * self._usual_ms)

    def _watch(self, request: Request[Any]) -> None:
        if self._trip and self.channel.can_be_replaced:
            due_ms = self._gives_way_ms(request, self._trip)
            if due_ms < self._looks_at_ms:
                TIMERS.schedule(self._look, due_ms - now_ms())
                self._looks_at_ms = due_ms

    def _look(self) -> None:
        with self._lock:
            self._looks_at_ms, trip, now = math.inf, self._trip, now_ms()
            waiting = [each.request for each in self._renewals + self._others if not each[1].done()]
            if trip and waiting:
                first = min(waiting, key=lambda each: self._gives_way_ms(each, trip))
                if now < self._gives_way_ms(first, trip):
                    self._watch(first)
                    return
                self.channel = trip.channel.replacement(trip.batch)
                self._stalled.append(trip)
                self._trip = self._sender = None
                self._bell, self._last_was_renewals = SimpleQueue(), False
        self._wake()


def _fail(batch: Sequence[Pending], error: Exception) -> None:
    for _, future in batch:
        if not future.done():
            future.set_exception(error)
