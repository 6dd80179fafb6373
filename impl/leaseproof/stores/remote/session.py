"""Turns a batch of requests into rounds of swaps, from what this client last saw of each name."""

import copy
import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from leaseproof.errors import LeaseHeldError, StoreError
from leaseproof.lease.requests import EXTENDING, Acquire, LeaseStatus, Read, Release, Renew, Request
from leaseproof.stores.base import answer
from leaseproof.stores.batcher import Pending
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.connection import Connection, is_same
from leaseproof.stores.remote.decisions import OF_A_HOLDER, Known, decide, listed
from leaseproof.stores.remote.records import Record
from leaseproof.stores.remote.server import (
    ABSENT,
    MARKER,
    Entry,
    EpochChangedError,
    Look,
    Server,
    Swap,
    Swapped,
)

_MOST_CONFLICTS = 8
_MOST_NAMES_KNOWN = 100_000
_LARGEST_SHARED_VALUE = 2000
# The rest of a lease is left for the drift of two clocks and a step of the server's.
_SURELY_OURS = 0.9
_UNKNOWN = Known(ABSENT, Record())


@dataclass
class Call[T](Request[T]):
    """Replies with what `act` makes of the session, which is connected and its alone."""

    act: Callable[[Session], T]


class _InFlight(Struct):
    request: Request[Any]
    future: Future[Any]
    conflicts: int = 0
    reply: object = None
    """If the swap that was sent for it lands."""


class Session(Connection):
    can_be_replaced = True

    def __init__(
        self,
        new_server: Callable[[], Server],
        address: Address,
        own_clock: Callable[[], float],
        create: bool,
    ) -> None:
        super().__init__(new_server(), address, own_clock, create)
        self._new_server = new_server
        self._known: OrderedDict[str, Known] = OrderedDict()
        self._is_replaced = False

    def perform(self, batch: Sequence[Pending]) -> None:
        """Requests for one name are applied in order. Each is answered as soon as it is done."""
        pending = []
        for request, future in batch:
            if isinstance(request, Call):
                try:
                    with self.connected():
                        reply = request.act(self)
                    future.set_result(reply)
                except Exception as error:
                    future.set_exception(error)
            else:
                pending.append(_InFlight(request, future))
        if not pending:
            return
        self.server.timeout_s = max([each.request.timeout_ms for each in pending]) / 1000
        try:
            self.is_ready()
            fresh: dict[str, bool] = {}
            for _ in range(_MOST_CONFLICTS):
                if not self._surveyed:
                    self.open()
                try:
                    while pending:
                        pending = self._round(pending, fresh)
                    return
                except EpochChangedError:
                    self._surveyed = False
                    pending = [each for each in pending if not each.future.done()]
                    fresh.clear()
            raise StoreError("its epoch keeps changing")
        except BaseException as error:
            raise self._failure(error) from None

    def replacement(self, unanswered: Sequence[Pending]) -> Session:
        """It knows what this one knows. From now on only it can vouch that a lease is ours, since
        this one will not hear of a release."""
        self._is_replaced = True
        new = copy.copy(self)
        new.server, new._known = self._new_server(), self._known.copy()
        new._connected = new._surveyed = new._is_replaced = False
        for request, _ in unanswered:
            if isinstance(request, Release):
                new._known.pop(request.name, None)
        return new

    def holders(self) -> dict[str, LeaseStatus]:
        with self.connected():
            self.open()
            entries, moment = self.server.entries(), self._moment()
        return {
            name: status
            for name, entry in sorted(entries.items())
            if name != MARKER and (status := listed(name, entry, moment))
        }

    def _on_new_epoch(self) -> None:
        now = math.inf if self._is_replaced else self._own_clock()
        ours = ((name, k) for name, k in self._known.items() if now < k.ours_until_ms)
        self._known = OrderedDict(ours)

    def _round(self, pending: list[_InFlight], fresh: dict[str, bool]) -> list[_InFlight]:
        """One exchange. `fresh` has the names that were seen since these requests were made,
        and whether their values were."""
        moment, known_names = self._moment(), self._known
        sent: dict[str, _InFlight] = {}
        steps: list[Look | Swap] = []
        later: list[_InFlight] = []
        put_off: set[str] = set()
        room = self.server.most_steps
        for flight in pending:
            request = flight.request
            name = request.name
            if len(steps) >= room or name in sent or name in put_off:
                later.append(flight)
                continue
            known = known_names.get(name, _UNKNOWN)
            if not self.server.has_clock and known.record.epoch != self._epoch:
                self._record_age(request, moment)
            decision = decide(request, known, moment)
            flight.reply, swap = decision.reply, decision.swap
            if swap and self.server.has_clock and known.entry is ABSENT and name not in fresh:
                swap = None  # its token is from the server's clock, so read that first
            if not swap:
                if name in fresh and (fresh[name] or not isinstance(request, Read)):
                    answer(flight.future, decision.reply)
                    continue
                steps.append(Look(name, isinstance(request, Read)))
            elif flight.conflicts >= _MOST_CONFLICTS:
                answer(flight.future, _busy(request))
                continue
            else:
                if not swap.begins_span and _goes_alone(swap):
                    if steps:
                        later.append(flight)
                        put_off.add(name)
                        continue
                    room = 1
                steps.append(swap)
            if isinstance(request, OF_A_HOLDER) and request.lease_id == known.record.lease_id:
                until_ms = moment.own_ms + _surely_ours_ms(request)  # it may land unanswered
                if until_ms < known.ours_until_ms:
                    known.ours_until_ms = until_ms
            sent[name] = flight
        if not steps:
            return later
        results = self.server.exchange(self._survey, steps)
        again, done = [], []
        for flight, step, result in zip(sent.values(), steps, results, strict=True):
            if isinstance(result, Entry):
                self._note_entry(step.name, result)
                fresh[step.name] = isinstance(step, Look) and step.with_value
                flight.conflicts += 1
                again.append(flight)
            elif self._note_swap(flight.request, step, result, moment.own_ms):
                fresh[step.name] = False
                done.append((flight.future, flight.reply if result.reply is None else result.reply))
            else:
                again.append(flight)
        while len(known_names) > _MOST_NAMES_KNOWN:
            fresh.pop(known_names.popitem(last=False)[0], None)
        for future, reply in done:
            answer(future, reply)
        return again + later

    def _note_entry(self, name: str, entry: Entry) -> None:
        before = self._known.pop(name, _UNKNOWN)
        if is_same(entry, before.entry) and not self.server.has_clock:
            entry.written_ms = min(entry.written_ms, before.entry.written_ms)
        known = self._known[name] = Known(entry, Record.parse(entry.record))
        if known.record.is_same_grant(before.record):
            known.ours_until_ms = before.ours_until_ms

    def _note_swap(
        self, request: Request[Any], swap: Look | Swap, swapped: Swapped, sent_ms: float
    ) -> bool:
        """Returns whether the request is done."""
        assert isinstance(swap, Swap)
        record = swap.parsed
        before = self._known.pop(swap.name, _UNKNOWN)
        written_ms = self.server.now_ms if swap.begins_span else swap.expected.written_ms
        known = self._known[swap.name] = Known(
            Entry(swap.record, written_ms, swapped.revision), record
        )
        if isinstance(request, EXTENDING):
            if not record.breakable:
                known.ours_until_ms = sent_ms + _surely_ours_ms(request)
            # A turn lock's age must be legible to others, and only now is the grant's time known.
            return self.server.has_clock or not record.keep_ms or record.granted_ms is not None
        if record.is_same_grant(before.record):
            known.ours_until_ms = before.ours_until_ms
        return True


def _surely_ours_ms(request: Acquire | Renew | Release) -> float:
    if isinstance(request, Release):
        return -math.inf
    most_ms = _SURELY_OURS * request.lease_ms
    return most_ms if most_ms < request.usable_ms else request.usable_ms


def _goes_alone(swap: Swap) -> bool:
    return swap.operations is not None or len(swap.value or "") > _LARGEST_SHARED_VALUE


def _busy(request: Request[Any]) -> Exception:
    message = f"the lease {request.name!r} is locked, as by a guarded transaction that is open"
    if isinstance(request, Acquire):
        return LeaseHeldError("MISSION_OWNED", message)
    return StoreError(message)
