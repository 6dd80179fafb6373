"""One process, whose threads take a lease again and again for a job of fenced writes."""

import collections
import contextlib
import functools
import itertools
import os
import random
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple
from unittest import mock

import leaseproof
from leaseproof import ExecutionOwnershipError, Lease, LeaseStatus, LeaseStore, now_ms
from leaseproof.stores.requests import Acquire, Read, Renew, Request, Write
from leaseproof_proofs.torture.journal import (
    Began,
    Confirmed,
    Ended,
    Journal,
    Outcome,
    Saw,
    Stalled,
    Told,
    Worked,
    Wrote,
)

_STEP_S = 0.25
_STEPS = (3, 6)
_LONG_JOB_STEPS = 18  # it outlasts two leases
_SHARE_OF_LONG_JOBS = 0.15
_STOPPING_S = 0.15
_REST_S = 0.2
_MAX_HOLD_MS = 600
_SHARE_WITH_MAX_HOLD = 0.2
_OLD_WRITE_EVERY_S = 0.5
_STALL_LOOK_S = 0.05
_LEAST_STALL_MS = 100
_WAIT_MS = 3_600_000


class Seat(NamedTuple):
    """A worker's place, which a new process takes when the last is killed."""

    number: int
    name: str
    url: str
    threads: int
    """They share one store object."""
    has_long_jobs: bool


class Worker:
    def __init__(
        self,
        worker_id: str,
        seat: Seat,
        store: LeaseStore,
        timing: leaseproof.ResolvedHeartbeatTiming,
        journal: Journal,
        seed: int,
    ) -> None:
        self._seat = seat
        self._timing = timing
        self._journal = journal
        self._seed = seed
        self._id = worker_id
        self._patching = threading.Lock()
        self._past: collections.deque[Began] = collections.deque(maxlen=3)
        self._store = store
        self._submit = self._store.submit

    def run(self) -> None:
        """It ends only by raising the error of one of its threads."""
        threads = ThreadPoolExecutor(max_workers=self._seat.threads + 2)
        running = [threads.submit(self._contend, n) for n in range(self._seat.threads)]
        running += map(threads.submit, [self._measure_stalls, self._write_with_old_tokens])
        next(as_completed(running)).result()

    def _contend(self, thread: int) -> None:
        for number in itertools.count():
            with contextlib.suppress(leaseproof.ExecutionAuthorityLostError):
                self._hold_once(f"{self._id}.{thread}.{number}")
            time.sleep(_REST_S)  # a rival's turn

    def _hold_once(self, label: str) -> None:
        chance = random.Random(f"{self._seed} {label}")
        limited = chance.random() < _SHARE_WITH_MAX_HOLD
        is_long = self._seat.has_long_jobs and chance.random() < _SHARE_OF_LONG_JOBS
        seat, max_hold_ms = self._seat, _MAX_HOLD_MS if limited else None
        witness = functools.partial(self._submit_witnessed, label)
        with self._patching, mock.patch.object(self._store, "submit", witness):
            hold = self._store.hold(
                seat.name, self._timing, wait_ms=_WAIT_MS, max_hold_ms=max_hold_ms
            )
        with hold as lease:
            at_ms = now_ms()
            lease.check()  # so it owned the lease at `at_ms`, however it has been paused
            began = Began(label, seat.name, lease.token, seat.number, os.getpid(), at_ms, limited)
            self._journal.add(began)
            self._work(began, lease, _LONG_JOB_STEPS if is_long else chance.randint(*_STEPS))
            self._journal.add(Ended(label, now_ms()))
            self._past.append(began)

    def _work(self, began: Began, lease: Lease, needed: int) -> None:
        """It needs some writes accepted, so without its store it goes on until it is told."""
        writes: list[Future[None]] = []
        while True:
            outcomes = [_outcome(write) for write in writes if write.done()]
            if outcomes.count("accepted") >= needed:
                return
            self._journal.add(Worked(began.hold, now_ms()))
            if "refused" in outcomes:
                break
            if len(outcomes) == len(writes):
                if "accepted" in outcomes:
                    self._read(began)
                writes.append(self._write(began))
            if lease.lost.wait(_STEP_S):
                self._journal.add(Told(began.hold, now_ms()))
                break
        self._write(began)  # as work would that was paused just after its last check
        time.sleep(_STOPPING_S)

    def _write(self, began: Began) -> Future[None]:
        """Unlike `lease.write`, it neither checks nor blocks: only the store can refuse it."""
        sent_ms = now_ms()
        reply = self._submit(Write(began.name, began.token, began.hold))
        reply.add_done_callback(
            lambda _: self._journal.add(Wrote(began.hold, sent_ms, now_ms(), _outcome(reply)))
        )
        return reply

    def _read(self, began: Began) -> None:
        def note(reply: Future[LeaseStatus]) -> None:
            if not reply.exception():
                self._journal.add(Saw(began.hold, sent_ms, now_ms(), reply.result().value))

        sent_ms = now_ms()
        self._submit(Read(began.name)).add_done_callback(note)

    def _submit_witnessed(self, hold: str, request: Request[Any]) -> Future[Any]:
        def note(reply: Future[Any]) -> None:
            if not (reply.cancelled() or reply.exception()):
                self._journal.add(Confirmed(hold, sent_ms))

        sent_ms = now_ms()
        reply = self._submit(request)
        if isinstance(request, Acquire | Renew):
            reply.add_done_callback(note)
        return reply

    def _write_with_old_tokens(self) -> None:
        """A restored server may remember one of them as current."""
        while True:
            time.sleep(_OLD_WRITE_EVERY_S)
            if self._past:
                self._write(random.choice(self._past)).exception()

    def _measure_stalls(self) -> None:
        before_ms = now_ms()
        while True:
            time.sleep(_STALL_LOOK_S)
            after_ms = now_ms()
            if after_ms - before_ms > _LEAST_STALL_MS:
                self._journal.add(Stalled(os.getpid(), before_ms, after_ms))
            before_ms = after_ms


def _outcome(write: Future[None]) -> Outcome:
    error = write.exception()
    if error is None:
        return "accepted"
    return "refused" if isinstance(error, ExecutionOwnershipError) else "failed"
