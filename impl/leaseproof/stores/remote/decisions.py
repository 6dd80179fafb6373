"""The decisions of a remote store: a request and what is known of its name in, a swap out.

The ledger judges each request. Added here is the defence against a server that has lost data. A
name is *in doubt* if its record is absent or from another epoch, since somebody may hold it under
a record that was lost. It is granted only once every such lease has run out, with a token from the
clock. Only a client that still holds it by its own clock can carry the record into the new epoch.
"""

import dataclasses
import math
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from leaseproof.errors import (
    ExecutionOwnershipError,
    LeaseHeldError,
    LeaseInDoubtError,
    UnsafeStoreError,
)
from leaseproof.lease.requests import (
    EXTENDING,
    FENCED,
    Acquire,
    Break,
    LeaseStatus,
    Read,
    Release,
    Renew,
    Request,
    Transact,
    Write,
)
from leaseproof.stores import ledger
from leaseproof.stores.remote.records import Marker, Record
from leaseproof.stores.remote.server import Entry, Swap

OF_A_HOLDER = Acquire, Renew, Release


class Known(Struct, gc=False):
    """The last that this client saw of a name. It may be out of date."""

    entry: Entry
    record: Record
    ours_until_ms: float = -math.inf
    """On our own clock. Until then, nobody else can have been granted the name."""


class Moment(Struct, gc=False):
    marker: Marker
    epoch_age_ms: float
    max_lease_ms: int
    """This client's own, which is at least the marker's."""
    judging_ms: float
    dating_ms: float
    own_ms: float
    """Read after the marker was seen."""


class Decision(Struct):
    reply: object
    """True if the swap lands or, where there is none, if the entry is up to date."""
    swap: Swap | None = None


def decide(request: Request[Any], known: Known, moment: Moment) -> Decision:
    record, epoch = known.record, moment.marker.epoch
    if (
        isinstance(request, EXTENDING)
        and request.lease_ms > moment.marker.max_lease_ms
        and not (isinstance(request, Acquire) and request.breakable)  # keep_ms covers that one
    ):
        return Decision(_too_long(request.lease_ms, moment.marker.max_lease_ms))
    if known.entry.is_quiet and isinstance(request, FENCED):
        # A newcomer has not watched the lease run out, and refusing is always safe.
        known = _ended(known)
    if record.epoch == epoch:
        return _by_ledger(request, known, moment, epoch)
    if _is_still_ours(request, known, moment):
        # A write begins no span, and the span of an older copy would end too soon.
        epoch = epoch if isinstance(request, OF_A_HOLDER) else record.epoch
        return _by_ledger(request, known, moment, epoch)
    return _in_doubt(request, known, moment)


def listed(name: str, entry: Entry, moment: Moment) -> LeaseStatus | None:
    """The name's status, if it is taken."""
    known = Known(entry, Record.parse(entry.record))
    if entry.is_quiet and not known.record.breakable:
        known = _ended(known)
    status = decide(Read(name), known, moment).reply if known.record.lease_id else None
    return status if isinstance(status, LeaseStatus) and status.age_ms is not None else None


def wait_ms(request: Request[Any], moment: Moment) -> float:
    """How old the epoch must be before a name in doubt can be granted."""
    return max(moment.max_lease_ms, request.keep_ms if isinstance(request, Acquire | Read) else 0)


def _is_still_ours(request: Request[Any], known: Known, moment: Moment) -> bool:
    """Only for the holder's own requests: an older copy of its record may look expired."""
    if moment.own_ms >= known.ours_until_ms:
        return False
    if isinstance(request, OF_A_HOLDER):
        is_live = moment.judging_ms < known.entry.written_ms + known.record.lease_ms
        return request.lease_id == known.record.lease_id and is_live
    return isinstance(request, FENCED) and request.token == known.record.token


def _in_doubt(request: Request[Any], known: Known, moment: Moment) -> Decision:
    marker, name = moment.marker, request.name
    leases_left_ms = moment.max_lease_ms - moment.epoch_age_ms
    is_over = moment.epoch_age_ms >= wait_ms(request, moment)
    # A turn can outlive its lease. So the name reads as a lock of the epoch's age, which the
    # probes may release; its token names the epoch, so that no verdict outlives that.
    lost_turn = -marker.epoch
    match request:
        case Acquire() if is_over:
            decision = _by_ledger(request, known, moment, 0)
            if not decision.swap:
                return decision
            freed = _freed(known, moment)
            return _by_ledger(request, Known(known.entry, freed), moment, marker.epoch)
        case Acquire() if leases_left_ms > 0:
            left = f"another {leases_left_ms / 1000:.1f} s"
            cause = "may have lost data" if marker.has_a_past else "is new or has lost its data"
            message = f"the store {cause}, so {name!r} may be held for {left}"
            if not marker.has_a_past:
                message += ". If it was never used, `leaseproof prepare --new` ends the wait"
            return Decision(LeaseInDoubtError("MISSION_OWNED", message))
        case Acquire():
            message = f"the store may have lost a lock on {name!r}, whose turn may still run"
            return Decision(LeaseHeldError("MISSION_OWNED", message))
        case Read() if request.keep_ms and not is_over:
            dated_ms = moment.dating_ms - marker.began_ms if marker.began_ms else 0
            age_ms = max(moment.epoch_age_ms, dated_ms)
            return Decision(LeaseStatus(None, lost_turn, 0, known.entry.value, age_ms))
        case Break() if request.token == lost_turn and leases_left_ms <= 0:
            freed = _freed(known, moment)
            return Decision(True, Swap(name, known.entry, freed.text(), True, freed))
        case Renew() | Write() | Transact():
            decision = _by_ledger(request, known, moment, 0)
            message = f"the lease {name!r} dates from before the store restarted or lost data"
            refusal = ExecutionOwnershipError("LEASE_NOT_FOUND", message)
            return Decision(refusal) if decision.swap else decision
        case Release():
            request = dataclasses.replace(request, stamp=None)
    return _by_ledger(request, known, moment, known.record.epoch)


def _ended(known: Known) -> Known:
    """Takes a quiet entry at its word, where no grant depends on it."""
    return Known(known.entry, replace(known.record, lease_ms=0), known.ours_until_ms)


def _freed(known: Known, moment: Moment) -> Record:
    return Record(moment.marker.epoch, _floor(known, moment), stamp=known.record.stamp)


def _floor(known: Known, moment: Moment) -> int:
    """Microseconds: no name is granted that often, so no earlier token has outrun the clock."""
    return max(known.record.token, int(moment.dating_ms * 1000))


def _by_ledger(request: Request[Any], known: Known, moment: Moment, epoch: int) -> Decision:
    entry, record = known.entry, known.record
    began_ms = entry.written_ms
    # A clock that steps back only makes a lease longer.
    now = moment.judging_ms if moment.judging_ms > began_ms else began_ms
    # A reservation only spreads the work, so a hint may end it.
    keep_ms = 0 if entry.is_quiet and record.lease_id is None else record.keep_ms
    row = ledger.Row(
        record.lease_id,
        record.token,
        began_ms,
        began_ms + record.lease_ms,
        entry.value,
        began_ms,
        keep_ms,
        record.kept_for,
        record.breakable,
    )
    changed, reply = ledger.apply(request, row, now)
    if changed is row:
        return Decision(_told(request, reply, known, moment, row, now))
    lease_ms, granted_ms, stamp = record.lease_ms, record.granted_ms, record.stamp
    if changed.lease_id is None:
        lease_ms, granted_ms = 0, None
        if isinstance(request, Release) and request.stamp is not None and row.is_live(now):
            stamp = request.stamp
    elif isinstance(request, EXTENDING):
        lease_ms = request.lease_ms
        if changed.token != record.token:
            granted_ms = None
        elif granted_ms is None:
            # A date can be from before the grant landed, and a turn lock must not seem that old.
            since_ms = now if record.keep_ms and entry.dated_s is not None else began_ms
            granted_ms = since_ms + (moment.dating_ms - moment.judging_ms)
    new = Record(
        epoch,
        changed.token,
        changed.lease_id,
        lease_ms,
        granted_ms,
        changed.keep_ms,
        changed.kept_for,
        changed.breakable,
        stamp,
    )
    # The ledger's answer stands until the next of the row's spans ends.
    not_after_ms = row.expires_ms if now < row.expires_ms else math.inf
    if now < began_ms + keep_ms < not_after_ms:
        not_after_ms = began_ms + keep_ms
    text = entry.record if new == record else new.text()
    swap = Swap(request.name, entry, text, isinstance(request, OF_A_HOLDER), new, not_after_ms)
    if not swap.begins_span:
        swap.value = request.value if isinstance(request, Write) else None
        swap.operations = request.operations if isinstance(request, Transact) else None
    return Decision(reply, swap)


def _told(
    request: Request[Any], reply: object, known: Known, moment: Moment, row: ledger.Row, now: float
) -> object:
    """The ledger's reply, with what only a remote store knows."""
    record = known.record
    if isinstance(reply, LeaseStatus):
        age_ms = reply.age_ms
        if age_ms is not None and record.granted_ms is not None:
            age_ms = max(0, moment.dating_ms - record.granted_ms)
        return dataclasses.replace(reply, age_ms=age_ms, stamp=record.stamp)
    seems_dead = known.entry.is_quiet and row.is_live(now) and not record.breakable
    is_refused = isinstance(reply, LeaseHeldError) or (
        isinstance(request, Break) and request.token == record.token
    )
    if is_refused and seems_dead:
        left_ms = row.expires_ms - now
        held = f"the lease {request.name!r} is held, with token {record.token}"
        message = f"{held}, by a holder that seems dead; {left_ms / 1000:.1f} s will tell"
        return LeaseInDoubtError("MISSION_OWNED", message)
    return reply


def _too_long(lease_ms: int, max_lease_ms: int) -> UnsafeStoreError:
    return UnsafeStoreError(
        f"a lease of {lease_ms} ms is longer than the {max_lease_ms} ms that this store waits "
        f"after losing data. Add max_lease={math.ceil(lease_ms / 1000)}s to every client's URL, "
        "then run `leaseproof prepare`"
    )
