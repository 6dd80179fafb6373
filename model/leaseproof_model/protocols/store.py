"""All that a store does with one name: the lease, and what is kept, reserved, broken or revoked.

An action's parameter is the request's lease id, and the fields under "the request" are its other
arguments, which whoever runs the model fills in. An action is tagged with its `Reply`'s name.
"""

from enum import StrEnum
from typing import Literal, NamedTuple

from leaseproof_model import Clock, Due, Span, Token, action, deadline, require, tag
from leaseproof_model.protocols.lease import GONE, Contender, Holder, Lease
from leaseproof_model.protocols.variants import ABSENT

Party = Literal["p", "q"] | None


class Spans(NamedTuple):
    expiry: Span
    keep: Span
    """From a grant or renewal until the name is free. Longer than the lease."""
    reservation: Span


class Reply(StrEnum):
    GRANTED = "grants a free name"
    GRANTED_TO_PARTY = "grants a reserved name to its party"
    ACQUIRED_AGAIN = "renews for the holder's acquire"
    RENEWED = "renews"
    WRITTEN = "accepts a write"
    RELEASED = "releases a live lease"
    RELEASED_KEPT = "releases a kept name"
    BROKEN = "breaks a breakable lease"
    BROKEN_KEPT = "breaks a kept name"
    REVOKED = "revokes"
    HELD = "refuses a held name"
    KEPT = "refuses a kept name"
    RESERVED = "refuses a reserved name"
    NOT_RENEWED = "refuses to renew another's lease"
    NOTHING_TO_RENEW = "refuses to renew a lease that has ended"
    STALE_WRITE = "refuses a write with another token"
    LATE_WRITE = "refuses a write after the lease"
    NOT_RELEASED = "ignores another's release"
    GUARDED = "refuses to break a live lease"
    NOT_BROKEN = "breaks nothing"
    NOT_REVOKED = "revokes nothing"


def _replying(reply: Reply) -> str:
    tag(reply.name)
    return reply


class Store(Lease):
    keeps: bool = False
    breakable: bool = False
    keeper: Holder = None  # whose dead lease keeps the name
    reserved_for: Party = None
    grant_age: Clock = 0
    value: Token = 0  # counts the accepted writes

    # The request, and whether the store said yes to it.
    shown_token: Token = 0
    party: Party = None
    asks_keep: bool = False
    asks_breakable: bool = False
    agreed: bool = False

    def __init__(self, lease_ids: list[str], spans: Spans) -> None:
        super().__init__(spans.expiry)
        self.holds = Contender.named(lease_ids)
        self.spans = spans

    # ---- Requests

    land_orphan_acquire = land_orphan_renewal = ABSENT  # every request has a lease id here

    @action
    def acquire(self, o: Contender) -> str:
        again, reserved = self.holder is o, self.reserved_for is not None
        self.agreed = self._try_acquire(o)
        if not self.agreed:
            idle = Reply.RESERVED if reserved else Reply.KEPT
            return _replying(Reply.HELD if self._is_live() else idle)
        if again:
            return _replying(Reply.ACQUIRED_AGAIN)
        self.keeps, self.breakable = self.asks_keep, self.asks_breakable
        self.reserved_for, self.grant_age = None, 0
        return _replying(Reply.GRANTED_TO_PARTY if reserved else Reply.GRANTED)

    @action
    def renew(self, o: Contender) -> str:
        self.agreed = self._try_extension(o, self.shown_token)
        if self.agreed:
            return _replying(Reply.RENEWED)
        return _replying(Reply.NOT_RENEWED if self._is_live() else Reply.NOTHING_TO_RENEW)

    @action
    def release(self, o: Contender) -> str:
        live = self.holder is o
        self.agreed = live or self.keeper is o
        if not self.agreed:
            return _replying(Reply.NOT_RELEASED)
        self._free()
        if live:
            self.reserved_for, self.lease_age = self.party, 0
        return _replying(Reply.RELEASED if live else Reply.RELEASED_KEPT)

    @action
    def write_value(self) -> str:
        self.agreed = self._accepts_write(self.shown_token)
        if not self.agreed:
            return _replying(Reply.STALE_WRITE if self._is_live() else Reply.LATE_WRITE)
        self.value = self.value + 1
        return _replying(Reply.WRITTEN)

    @action
    def force_release(self) -> str:
        live, meant = self._is_live(), self.is_taken() and self.shown_token == self.token
        self.agreed = meant and (self.breakable or not live)
        if not self.agreed:
            return _replying(Reply.GUARDED if meant else Reply.NOT_BROKEN)
        self._free()
        return _replying(Reply.BROKEN if live else Reply.BROKEN_KEPT)

    @action
    def revoke(self) -> str:
        self.agreed = self.holder != GONE and self._accepts_write(self.shown_token)
        if not self.agreed:
            return _replying(Reply.NOT_REVOKED)
        self.holder, self.token = GONE, self.token + 1
        return _replying(Reply.REVOKED)

    # ---- What time does

    @action(by="store")
    def end_keep(self) -> None:
        require(self.keeper is not None and self.lease_age >= self.spans.keep.earliest)
        self.keeper = None

    @action(by="store")
    def end_reservation(self) -> None:
        require(self.reserved_for is not None)
        require(self.lease_age >= self.spans.reservation.earliest)
        self.reserved_for = None

    @deadline("end_keep")
    def keep_ends(self) -> Due:
        return None if self.keeper is None else (self.lease_age, self.spans.keep.latest)

    @deadline("end_reservation")
    def reservation_ends(self) -> Due:
        if self.reserved_for is None:
            return None
        return self.lease_age, self.spans.reservation.latest

    def is_taken(self) -> bool:
        return self.holder is not None or self.keeper is not None

    def _is_free_for(self, holder: Holder) -> bool:
        return not self.is_taken() and self.reserved_for in (None, self.party)

    def _lapse(self) -> None:
        keeper = self.holder if self.keeps else None
        self._free()
        self.keeper = keeper

    def _free(self) -> None:
        super()._free()
        self.keeper, self.keeps, self.breakable = None, False, False
