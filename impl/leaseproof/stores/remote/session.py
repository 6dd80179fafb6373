"""One client's dealings with a server: its connection, its epoch, and rounds of swaps."""

import contextlib
import math
import secrets
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.structs import replace

from leaseproof.errors import LeaseHeldError, StoreError, UnsafeStoreError, describe
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.judge import (
    EXTENDING,
    OF_A_HOLDER,
    Known,
    Moment,
    decide,
    wait_ms,
)
from leaseproof.stores.remote.records import Marker, Record
from leaseproof.stores.remote.server import (
    ABSENT,
    MARKER,
    Entry,
    Look,
    Server,
    Setting,
    SettingChangedError,
    Swap,
    Swapped,
)
from leaseproof.stores.requests import (
    DEFAULT_TIMEOUT_MS,
    Acquire,
    LeaseStatus,
    Read,
    Release,
    Renew,
    Request,
)
from leaseproof.timers import log
from leaseproof.timing import MAX_MS

_MOST_CONFLICTS = 8
_MOST_NAMES_KNOWN = 100_000
_LARGEST_SHARED_VALUE = 2000
_IDLE_MS = 20
# The rest of a lease is left for the drift of two clocks and a step of the server's.
_SURELY_OURS = 0.9
_UNKNOWN = Known(ABSENT, Record())


class _Errand(Struct):
    place: int
    request: Request[Any]
    conflicts: int = 0
    reply: object = None
    """If the swap that was sent for it lands."""


class Session:
    """Used by one thread at a time."""

    _setting: Setting
    marker: Marker

    def __init__(
        self, server: Server, address: Address, own_clock: Callable[[], float], create: bool
    ) -> None:
        self.server = server
        self._address = address
        self._own_clock = own_clock
        self._create = create
        self._known: OrderedDict[str, Known] = OrderedDict()
        self._timeout_s = DEFAULT_TIMEOUT_MS / 1000
        self._used_ms = -math.inf
        self._connected = self._surveyed = False
        self._epoch = 0

    def is_ready(self) -> bool:
        """Whether a request can be sent at once."""
        now = self._own_clock()
        if self._connected and now - self._used_ms > _IDLE_MS and self.server.has_hung_up():
            self.disconnect()
        self._used_ms = now
        return self._surveyed

    def disconnect(self) -> None:
        self._connected = self._surveyed = False
        self.server.disconnect()

    @contextlib.contextmanager
    def connected(self) -> Iterator[float]:
        """Gives the timeout in seconds. It neither judges the server nor writes to it."""
        self._timeout_s = DEFAULT_TIMEOUT_MS / 1000
        try:
            self.is_ready()
            self._connect()
            yield self._timeout_s
        except BaseException as error:
            raise self._failure(error) from None

    def execute(self, requests: Sequence[Request[Any]]) -> list[object]:
        """The replies. Requests for one name are applied in order."""
        replies: list[object] = [self] * len(requests)
        errands = [_Errand(place, request) for place, request in enumerate(requests)]
        self._timeout_s = max([request.timeout_ms for request in requests]) / 1000
        try:
            self.is_ready()
            fresh: dict[str, bool] = {}
            for _ in range(_MOST_CONFLICTS):
                if not self._surveyed:
                    self.open()
                try:
                    while errands:
                        errands = self._round(errands, replies, fresh)
                    return replies
                except SettingChangedError:
                    self._surveyed = False
                    errands = [each for each in errands if replies[each.place] is self]
                    fresh.clear()
            raise StoreError("its epoch keeps changing")
        except BaseException as error:
            failure = self._failure(error)
            if not isinstance(failure, Exception):
                raise
            return [failure if reply is self else reply for reply in replies]

    def holders(self) -> dict[str, LeaseStatus]:
        with self.connected() as timeout_s:
            self.open()
            entries, moment = self.server.entries(timeout_s), self._moment()
        holders = {}
        for name, entry in sorted(entries.items()):
            known = Known(entry, Record.parse(entry.record)) if name != MARKER else _UNKNOWN
            if entry.is_quiet and not known.record.breakable:
                known.record = replace(known.record, lease_ms=0)
            status = decide(Read(name), known, moment).reply if known.record.lease_id else None
            if isinstance(status, LeaseStatus) and status.age_ms is not None:
                holders[name] = status
        return holders

    def open(self, *, sets_max_lease: bool = False) -> None:
        """Find the epoch, or begin one."""
        self._connect()
        for remark in self.server.remarks(self._timeout_s):
            if remark.is_unsafe:
                raise UnsafeStoreError(f"{remark.setting} is {remark.value}: {remark.meaning}")
        for _ in range(_MOST_CONFLICTS):
            setting = self.server.survey(self._timeout_s)
            marker = Marker.parse(setting.marker.record)
            if not (marker or self._create or self._epoch):
                raise StoreError("there is no lease store in it")
            if marker and self.server.continues(setting.identity, marker.server):
                return self._adopt(setting, marker, sets_max_lease)
            longest_ms = marker.max_lease_ms if marker else self._address.max_lease_ms
            epoch, has_a_past = 1 + secrets.randbelow(2**52), bool(marker or self._epoch)
            began_ms = 0 if self.server.has_clock else self.server.dating_ms()
            new = Marker(epoch, setting.identity, longest_ms, has_a_past, began_ms)
            self._replace_marker(setting, new)
        raise StoreError("its epoch keeps changing")

    def prepare(self, *, is_new: bool) -> None:
        with self.connected():
            self.open(sets_max_lease=True)
            marker, moment = self.marker, self._moment()
            entries = self.server.entries(self._timeout_s)
            is_new = is_new and marker.first_token is None
            if is_new and (marker.has_a_past or len(entries) > 1):
                raise StoreError("it has been used before, so it is not new")
            records = (Record.parse(e.record) for name, e in entries.items() if name != MARKER)
            if any(r.lease_ms > self._address.max_lease_ms and not r.breakable for r in records):
                raise StoreError("max_lease cannot be lowered until longer leases are released")
            is_waiting = not is_new and moment.epoch_age_ms < marker.max_lease_ms
            if is_waiting and self._address.max_lease_ms < marker.max_lease_ms:
                raise StoreError("max_lease cannot be lowered while grants are waiting")
            marker = replace(
                marker, max_lease_ms=self._address.max_lease_ms, aged_ms=moment.epoch_age_ms
            )
            if is_new:
                first_token = int(moment.dating_ms * 1000) + 1
                marker = replace(marker, aged_ms=MAX_MS, first_token=first_token)
            if not self._replace_marker(self._setting, marker):
                raise StoreError("it changed meanwhile; try again")
            self.open()

    def wait_left_ms(self) -> float:
        moment = self._moment()
        return max(0, moment.max_lease_ms - moment.epoch_age_ms)

    def _connect(self) -> None:
        if not self._connected:
            self.server.connect(self._timeout_s, self._create)
            self._connected = True

    def _adopt(self, setting: Setting, marker: Marker, sets_max_lease: bool) -> None:
        if marker.max_lease_ms > self._address.max_lease_ms and not sets_max_lease:
            raise UnsafeStoreError(
                f"it allows leases of {marker.max_lease_ms} ms, so after a loss of data this "
                f"client would not wait long enough. Add max_lease={marker.max_lease_ms}ms to "
                "the URL"
            )
        if marker.epoch != self._epoch:
            if self._epoch:
                log.warning("%s has restarted, changed leader or lost data", self._address.label)
            now = self._own_clock()
            ours = ((name, k) for name, k in self._known.items() if now < k.ours_until_ms)
            self._known = OrderedDict(ours)
        elif _is_same(setting.marker, self._setting.marker):
            setting = setting._replace(marker=self._setting.marker)
        self._setting, self.marker, self._epoch = setting, marker, marker.epoch
        self._surveyed = True

    def _replace_marker(self, setting: Setting, marker: Marker) -> bool:
        swap = Swap(MARKER, setting.marker, marker.text(), True)
        self._surveyed = False
        with contextlib.suppress(SettingChangedError):
            return isinstance(self.server.exchange(setting, [swap], self._timeout_s)[0], Swapped)
        return False

    def _moment(self) -> Moment:
        server, marker = self.server, self.marker
        now = server.judging_ms()
        age_ms = marker.aged_ms + max(0, now - self._setting.marker.written_ms)
        longest_ms = max(self._address.max_lease_ms, marker.max_lease_ms)
        return Moment(marker, age_ms, longest_ms, now, server.dating_ms(), self._own_clock())

    def _round(
        self, errands: list[_Errand], replies: list[object], fresh: dict[str, bool]
    ) -> list[_Errand]:
        """One exchange. `fresh` has the names that were seen since these requests were made,
        and whether their values were."""
        moment, known_names = self._moment(), self._known
        sent: dict[str, _Errand] = {}
        steps: list[Look | Swap] = []
        later: list[_Errand] = []
        put_off: set[str] = set()
        room = self.server.most_steps
        for errand in errands:
            request = errand.request
            name = request.name
            if len(steps) >= room or name in sent or name in put_off:
                later.append(errand)
                continue
            known = known_names.get(name, _UNKNOWN)
            if not self.server.has_clock and known.record.epoch != self._epoch:
                self._record_age(request, moment)
            decision = decide(request, known, moment)
            errand.reply, swap = decision.reply, decision.swap
            if not swap:
                if name in fresh and (fresh[name] or not isinstance(request, Read)):
                    replies[errand.place] = decision.reply
                    continue
                steps.append(Look(name, isinstance(request, Read)))
            elif errand.conflicts >= _MOST_CONFLICTS:
                replies[errand.place] = _busy(request)
                continue
            else:
                if not swap.begins_span and _goes_alone(swap):
                    if steps:
                        later.append(errand)
                        put_off.add(name)
                        continue
                    room = 1
                steps.append(swap)
            if isinstance(request, OF_A_HOLDER) and request.lease_id == known.record.lease_id:
                until_ms = moment.own_ms + _surely_ours_ms(request)  # it may land unanswered
                if until_ms < known.ours_until_ms:
                    known.ours_until_ms = until_ms
            sent[name] = errand
        if not steps:
            return later
        results = self.server.exchange(self._setting, steps, self._timeout_s)
        again = []
        for errand, step, result in zip(sent.values(), steps, results, strict=True):
            if isinstance(result, Entry):
                self._note_entry(step.name, result)
                fresh[step.name] = isinstance(step, Look) and step.with_value
                errand.conflicts += 1
                again.append(errand)
            elif self._note_swap(errand.request, step, result, moment.own_ms):
                fresh[step.name] = False
                replies[errand.place] = errand.reply if result.reply is None else result.reply
            else:
                again.append(errand)
        while len(known_names) > _MOST_NAMES_KNOWN:
            fresh.pop(known_names.popitem(last=False)[0], None)
        return again + later

    def _record_age(self, request: Request[Any], moment: Moment) -> None:
        """With no clock on the server, each new client would otherwise wait all over again."""
        waits_ms = moment.max_lease_ms, wait_ms(request, moment)
        if any(self.marker.aged_ms < each <= moment.epoch_age_ms for each in waits_ms):
            self._replace_marker(self._setting, replace(self.marker, aged_ms=moment.epoch_age_ms))
            raise SettingChangedError

    def _note_entry(self, name: str, entry: Entry) -> None:
        before = self._known.pop(name, _UNKNOWN)
        if _is_same(entry, before.entry) and not self.server.has_clock:
            entry.written_ms = before.entry.written_ms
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

    def _failure(self, error: BaseException) -> BaseException:
        """The connection may hold half a reply, so it ends."""
        self.disconnect()
        if not isinstance(
            error, (StoreError, OSError, ValueError, DecodeError, *self.server.errors)
        ):
            return error
        kind = UnsafeStoreError if isinstance(error, UnsafeStoreError) else StoreError
        why = self._address.redacted(" ".join(describe(error).split()))
        return kind(f"cannot use {self._address.label}: {why}")


def _surely_ours_ms(request: Acquire | Renew | Release) -> float:
    if isinstance(request, Release):
        return -math.inf
    most_ms = _SURELY_OURS * request.lease_ms
    return most_ms if most_ms < request.usable_ms else request.usable_ms


def _goes_alone(swap: Swap) -> bool:
    return swap.operations is not None or len(swap.value or "") > _LARGEST_SHARED_VALUE


def _is_same(one: Entry, other: Entry) -> bool:
    return (one.record, one.revision) == (other.record, other.revision)


def _busy(request: Request[Any]) -> Exception:
    message = f"the lease {request.name!r} is locked, as by a guarded transaction that is open"
    if isinstance(request, Acquire):
        return LeaseHeldError("MISSION_OWNED", message)
    return StoreError(message)
