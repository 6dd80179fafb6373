"""One lease in a store: its holder, its token, its expiry and its fenced writes.

Abandoned requests are not counted. Once there has been one, any request that a hold has sent may
land again at any time, even after that hold has ended. This covers any number of them.

One fenced write is followed at a time, which loses nothing: a write affects no other step.
"""

from enum import Enum, auto
from typing import Literal

from leaseproof_model import (
    Clock,
    Due,
    Model,
    Record,
    Span,
    Token,
    action,
    deadline,
    invariant,
    lemma,
    require,
    tag,
    witness,
)


class Call(Enum):
    """Where the request that an owner is waiting on has got to."""

    NONE = auto()
    SENT = auto()
    ACCEPTED = auto()
    REFUSED = auto()
    FAILED = auto()
    LOST = auto()


class Abandoned(Enum):
    """Which holds may have abandoned a request that is still in flight."""

    NONE = auto()
    BY_LIVE_HOLDS = auto()
    BY_ANY_HOLD = auto()


class Contender(Record):
    pass


Holder = Contender | Literal["an ended hold"] | None
GONE: Literal["an ended hold"] = "an ended hold"


def owner_names(count: int) -> list[str]:
    return ["owner", "rival", *(f"rival {n}" for n in range(2, count))][:count]


class Lease(Model):
    holder: Holder = None
    token: Token = 0
    lease_age: Clock = 0
    write: Token = 0  # the token on a fenced write in flight, which can outlive its hold
    abandoned: Abandoned = Abandoned.NONE

    # What only the claims look at.
    highest_token: Token = 0
    fencing_failed: bool = False

    def __init__(self, expiry: Span, *, writes: bool = False) -> None:
        """`expiry` runs from the store's grant or renewal to the lease's end."""
        self.expiry = expiry
        self.writes = writes

    @action(by="store")
    def expire(self) -> str:
        require(self._is_live() and self.lease_age >= self.expiry.earliest)
        story = f"the lease of {self.holder} expires"
        self._lapse()
        return story

    @action(by="store", when=lambda model: model.writes)
    def land_write(self) -> str:
        require(self.write != 0)
        token, self.write = self.write, 0
        if not self._accepts_write(token):
            return f"refuses the write with token {token}"
        self._note_write(token)
        tag("accepted", token=token)
        return f"accepts the write with token {token}"

    @action(by="store")
    def land_orphan_acquire(self) -> str:
        require(self._is_free_for(GONE) and self._has_orphans())
        self._grant(GONE)
        return f"grants token {self.token} to an acquire from an ended hold"

    @action(by="store")
    def land_orphan_renewal(self) -> str:
        require(self.holder == GONE and self._is_live() and self._has_orphans())
        self.lease_age = 0
        return "extends the lease for a request from its ended hold"

    @action(by="store")
    def land_orphan_release(self) -> str:
        require(self.holder == GONE and self._has_orphans())
        self._free()
        return "frees the lease for a release from its ended hold"

    @deadline("expire")
    def lease_ends(self) -> Due:
        return (self.lease_age, self.expiry.latest) if self._is_live() else None

    @invariant
    def no_stale_write(self) -> bool:
        return not self.fencing_failed

    @witness
    def stale_write_meets_new_holder(self) -> bool:
        return self.holder is not None and 0 < self.write < self.highest_token

    @lemma
    def counter_is_the_highest_token(self) -> bool:
        return self.token == self.highest_token

    def _is_live(self) -> bool:
        return self.holder is not None

    def _is_free_for(self, holder: Holder) -> bool:
        return self.holder is None

    def _try_acquire(self, o: Contender) -> bool:
        if self._is_free_for(o):
            self._grant(o)
            return True
        return self._try_extension(o, self.token)

    def _try_extension(self, o: Contender, token: int) -> bool:
        if self.holder is o and self._is_live() and token == self.token:
            self.lease_age = 0
            return True
        return False

    def _accepts_write(self, token: int) -> bool:
        return self._is_live() and token == self.token

    def _note_write(self, token: int) -> None:
        if self.writes and token < self.highest_token:
            self.fencing_failed = True

    def _grant(self, holder: Holder) -> None:
        self.holder, self.token, self.lease_age = holder, self.token + 1, 0
        if self.writes:
            if self.token > self.highest_token:
                self.highest_token = self.token
            else:
                self.fencing_failed = True

    def _lapse(self) -> None:
        self._free()

    def _free(self) -> None:
        self.holder = None

    def _has_orphans(self) -> bool:
        return self.abandoned is Abandoned.BY_ANY_HOLD


class Caller(Contender):
    call: Call = Call.NONE
    token: Token = 0


class RemoteLease[O: Caller](Lease):
    """Its owners reach it by requests, one at a time. One that lands leaves its reply in `call`."""

    owners: tuple[O, ...]

    def workers(self) -> list[str]:
        return [repr(o) for o in self.owners if self._is_working(o)]

    @action(when=lambda model: model.writes)
    def send_write(self, o: O) -> str:
        require(self._is_working(o) and self.write == 0)
        self.write = o.token
        return f"sends a write with token {o.token}"

    def _is_working(self, o: O) -> bool:
        raise NotImplementedError

    def _land_acquire(self, o: O) -> str:
        if self._try_acquire(o):
            return self._reply_with_token(o)
        o.call = Call.REFUSED
        return f"refuses {o}"

    def _reply_with_token(self, o: O) -> str:
        o.call, o.token = Call.ACCEPTED, self.token
        return f"grants the lease to {o}, with token {self.token}"

    def _land_renewal(self, o: O) -> str:
        renewed = self._try_extension(o, o.token)
        o.call = Call.ACCEPTED if renewed else Call.REFUSED
        return f"{'renews the lease for' if renewed else 'refuses the renewal from'} {o}"

    def _land_release(self, o: O) -> str:
        o.call = Call.ACCEPTED
        if self.holder is not o:
            return f"ignores the release from {o}"
        return self._free_for(o, f"frees the lease at the request of {o}")

    def _free_for(self, o: O, story: str) -> str:
        self._free()
        return story
