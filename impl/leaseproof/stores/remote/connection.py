"""One client's connection to a server, and the epoch that it has found there."""

import contextlib
import math
import secrets
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import DecodeError
from msgspec.structs import replace

from leaseproof.errors import StoreError, UnsafeStoreError, describe
from leaseproof.lease.requests import DEFAULT_TIMEOUT_MS, Request
from leaseproof.stores.batcher import Channel
from leaseproof.stores.remote.address import Address
from leaseproof.stores.remote.decisions import Moment, wait_ms
from leaseproof.stores.remote.records import Marker, Record
from leaseproof.stores.remote.server import (
    MARKER,
    Entry,
    EpochChangedError,
    Server,
    Survey,
    Swap,
    Swapped,
)
from leaseproof.system.interrupts import is_main_thread
from leaseproof.system.timers import log
from leaseproof.timing.heartbeat import MAX_MS

_MOST_TRIES = 8
_IDLE_MS = 20


class Connection(Channel):
    _survey: Survey
    marker: Marker

    def __init__(
        self, server: Server, address: Address, own_clock: Callable[[], float], create: bool
    ) -> None:
        self.server = server
        self._address = address
        self._own_clock = own_clock
        self._create = create
        self._used_ms = -math.inf
        self._connected = self._surveyed = False
        self._epoch = 0

    def is_ready(self) -> bool:
        now = self._own_clock()
        if self._connected and now - self._used_ms > _IDLE_MS and self.server.has_hung_up():
            self.disconnect()
        self._used_ms = now
        return self._surveyed and not (self.server.can_hide_ctrl_c and is_main_thread())

    def disconnect(self) -> None:
        self._connected = self._surveyed = False
        self.server.disconnect()

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """It neither judges the server nor writes to it."""
        self.server.timeout_s = DEFAULT_TIMEOUT_MS / 1000
        try:
            self.is_ready()
            self._connect()
            yield
        except BaseException as error:
            raise self._failure(error) from None

    def open(self, *, sets_max_lease: bool = False) -> None:
        """Find the epoch, or begin one."""
        self._connect()
        for remark in self.server.remarks():
            if remark.is_unsafe:
                raise UnsafeStoreError(f"{remark.setting} is {remark.value}: {remark.meaning}")
        for _ in range(_MOST_TRIES):
            survey = self.server.survey()
            marker = Marker.parse(survey.marker.record)
            if not (marker or self._create or self._epoch):
                raise StoreError("there is no lease store in it")
            if marker and self.server.continues(survey.identity, marker.server):
                return self._adopt(survey, marker, sets_max_lease)
            longest_ms = marker.max_lease_ms if marker else self._address.max_lease_ms
            epoch, has_a_past = 1 + secrets.randbelow(2**52), bool(marker or self._epoch)
            began_ms = 0 if self.server.has_clock else self.server.dating_ms()
            new = Marker(epoch, survey.identity, longest_ms, has_a_past, began_ms)
            self._replace_marker(survey, new)
        raise StoreError("its epoch keeps changing")

    def prepare(self, *, is_new: bool) -> None:
        self.open(sets_max_lease=True)
        marker, moment = self.marker, self._moment()
        entries = self.server.entries()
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
        if not self._replace_marker(self._survey, marker):
            raise StoreError("it changed meanwhile; try again")
        self.open()

    def limits(self) -> tuple[int, float]:
        self.open()
        moment = self._moment()
        return self.marker.max_lease_ms, max(0, moment.max_lease_ms - moment.epoch_age_ms)

    def _connect(self) -> None:
        if not self._connected:
            self.server.connect(self._create)
            self._connected = True

    def _adopt(self, survey: Survey, marker: Marker, sets_max_lease: bool) -> None:
        if marker.max_lease_ms > self._address.max_lease_ms and not sets_max_lease:
            raise UnsafeStoreError(
                f"it allows leases of {marker.max_lease_ms} ms, so after a loss of data this "
                f"client would not wait long enough. Add max_lease={marker.max_lease_ms}ms to "
                "the URL"
            )
        if marker.epoch != self._epoch:
            if self._epoch:
                log.warning("%s has restarted, changed leader or lost data", self._address.label)
            self._on_new_epoch()
        elif is_same(survey.marker, self._survey.marker):
            survey = survey._replace(marker=self._survey.marker)
        self._survey, self.marker, self._epoch = survey, marker, marker.epoch
        self._surveyed = True

    def _replace_marker(self, survey: Survey, marker: Marker) -> bool:
        swap = Swap(MARKER, survey.marker, marker.text(), True)
        self._surveyed = False
        with contextlib.suppress(EpochChangedError):
            return isinstance(self.server.exchange(survey, [swap])[0], Swapped)
        return False

    def _moment(self) -> Moment:
        server, marker = self.server, self.marker
        now = server.judging_ms()
        age_ms = marker.aged_ms + max(0, now - self._survey.marker.written_ms)
        longest_ms = max(self._address.max_lease_ms, marker.max_lease_ms)
        return Moment(marker, age_ms, longest_ms, now, server.dating_ms(), self._own_clock())

    @abstractmethod
    def _on_new_epoch(self) -> None: ...

    def _record_age(self, request: Request[Any], moment: Moment) -> None:
        """With no clock on the server, each new client would otherwise wait all over again."""
        waits_ms = moment.max_lease_ms, wait_ms(request, moment)
        if any(self.marker.aged_ms < each <= moment.epoch_age_ms for each in waits_ms):
            self._replace_marker(self._survey, replace(self.marker, aged_ms=moment.epoch_age_ms))
            raise EpochChangedError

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


def is_same(one: Entry, other: Entry) -> bool:
    return (one.record, one.revision) == (other.record, other.revision)
