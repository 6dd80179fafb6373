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
from leaseproof.lease.requests import MAX_VALUE_BYTES, Acquire, Renew, Request, Transact, Write
from leaseproof.stores.threads import may_be_interrupted, start_thread
from leaseproof.system.clock import now_ms
from leaseproof.system.futures import Reply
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
class _Turn:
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
        self.channel = channel
        self.is_closed = False
        self._lock = threading.RLock()  # a signal handler may submit too
        self._renewals: list[Pending] = []
        self._others: list[Pending] = []
        self._turn: _Turn | None = None
        self._stalled: list[_Turn] = []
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
            turn = self._turn
            if turn and not turn.batch and turn.thread == threading.get_ident():
                turn.own = pending
                return future
            self._watch(request)
        if not turn:
            self._wake()
        return future

    def drive[T](self, start: Callable[[], Future[T]]) -> T:
        """For a thread that would only wait: if the store is idle, it does what `start` submits
        itself, which saves two thread switches."""
        me, current = threading.get_ident(), self._turn
        if current and current.thread == me:
            raise StoreError("a signal handler or callback cannot wait for the store it interrupts")
        if current or may_be_interrupted():
            return start().result()
        turn = _Turn(self.channel, me, now_ms())
        try:
            with self._lock:
                if not (self._turn or self._renewals or self._others):
                    turn.channel, self._turn = self.channel, turn
            is_ready = self._turn is turn and turn.channel.is_ready()
            future = start()
            with self._lock:
                # Another hold's reply must not be delivered where Ctrl-C can cut it short.
                if is_ready and self._turn is turn and self._others == [turn.own]:
                    self._fill(turn, self._others)
            self._perform(turn)
            self._end(turn)
        except BaseException:
            self._end(turn, was_cut_short=True)
            raise
        return future.result()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            if not self._turn:  # else its end disconnects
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
                bell, turn = self._bell, None if self._turn else self._next_turn(me)
                if is_idle and not turn:
                    self._sender = None
                    return
            is_idle = False
            if turn:
                self._perform(turn)
                self._end(turn)
                continue
            try:
                bell.get(timeout=_LINGER_S)
            except Empty:
                is_idle = True

    def _next_turn(self, thread: int) -> _Turn | None:
        """The two kinds take turns, so that neither starves."""
        turn = _Turn(self.channel, thread, now_ms())
        queues = [self._renewals, self._others]
        for queue in reversed(queues) if self._last_was_renewals else queues:
            self._fill(turn, queue)
            if turn.batch:
                self._turn, self._last_was_renewals = turn, queue is self._renewals
                for left in queues:
                    if first := next((r for r, _ in left if isinstance(r, Acquire | Renew)), None):
                        self._watch(first)
                return turn
        return None

    def _fill(self, turn: _Turn, queue: list[Pending]) -> None:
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
            turn.batch.append(each)
            if isinstance(each.request, Write):
                room -= len(each.request.value)
            if room <= 0 or len(turn.batch) == _LARGEST_BATCH:
                break
        queue[:count] = held_back

    def _perform(self, turn: _Turn) -> None:
        batch = [each for each in turn.batch if each.future.set_running_or_notify_cancel()]
        if not batch:
            return
        try:
            if self.is_closed:
                raise StoreError("the store is closed")
            turn.channel.perform(batch)
        except Exception as error:
            _fail(batch, error)
        else:
            if not any(isinstance(each.request, Write | Transact) for each in batch):
                self._usual_ms = max(now_ms() - turn.began_ms, self._usual_ms / 2)

    def _end(self, turn: _Turn, was_cut_short: bool = False) -> None:
        """It can be repeated."""
        with self._lock:
            is_current = self._turn is turn
            may_hold_a_reply = was_cut_short and turn.batch
            if turn in self._stalled or (is_current and (may_hold_a_reply or self.is_closed)):
                turn.channel.disconnect()
            if is_current:
                self._turn = None
            elif turn in self._stalled:
                self._stalled.remove(turn)
        if was_cut_short:
            _fail(turn.batch, StoreError("the thread that was sending the request was interrupted"))
        if self._renewals or self._others:
            self._wake()

    def _gives_way_ms(self, request: Request[Any], turn: _Turn) -> float:
        """When a request that waits behind `turn` takes that for stalled."""
        if not isinstance(request, Acquire | Renew):
            return math.inf
        patience_ms = request.timeout_ms / _MOST_STALLED
        if isinstance(request, Renew):
            patience_ms = min(patience_ms, _FIRST_PATIENCE_MS << min(len(self._stalled), 30))
        # On a store that is only slow, a new connection would be slower.
        return turn.began_ms + max(patience_ms, _FIRST_PATIENCE_MS, 2 * self._usual_ms)

    def _watch(self, request: Request[Any]) -> None:
        if self._turn and self.channel.can_be_replaced:
            due_ms = self._gives_way_ms(request, self._turn)
            if due_ms < self._looks_at_ms:
                TIMERS.schedule(self._look, due_ms - now_ms())
                self._looks_at_ms = due_ms

    def _look(self) -> None:
        with self._lock:
            self._looks_at_ms, turn, now = math.inf, self._turn, now_ms()
            waiting = [each.request for each in self._renewals + self._others if not each[1].done()]
            if turn and waiting:
                first = min(waiting, key=lambda each: self._gives_way_ms(each, turn))
                if now < self._gives_way_ms(first, turn):
                    self._watch(first)
                    return
                self.channel = turn.channel.replacement(turn.batch)
                self._stalled.append(turn)
                self._turn = self._sender = None
                self._bell, self._last_was_renewals = SimpleQueue(), False
        self._wake()


def _fail(batch: Sequence[Pending], error: Exception) -> None:
    for _, future in batch:
        if not future.done():
            future.set_exception(error)
