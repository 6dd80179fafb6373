"""A heartbeat on a store that loses its data any number of times, and notices each loss.

A loss begins an epoch, in which the name is in doubt. Nothing that survives is believed, so a wipe
and a rollback are one step, and every hold may find that the surviving record is its own. The doubt
ends with a grant after the wait, or when a hold's client carries its lease into the epoch.

One carry is followed at a time, which loses nothing: at most one lands in an epoch.
"""

from enum import Enum
from typing import ClassVar, NamedTuple, cast

from leaseproof_model import Clock, Span, Token, action, lemma, require, witness
from leaseproof_model.protocols.heartbeat.model import Bounds, Heartbeat, Hold, Network, Owner, Work
from leaseproof_model.protocols.lease import GONE, Call, Contender, Holder, owner_names


class Defence(NamedTuple):
    """Its timings, in real milliseconds."""

    wait: Span
    """From the start of an epoch until a name in doubt can be granted."""
    carry: Span
    """From sending a confirmed request until its lease can no longer be carried."""


class Lapse(Enum):
    """A part of the defence left out."""

    NO_WAIT = "no-wait"
    NO_FLOOR = "no-floor"
    UNTIMED_CARRY = "untimed-carry"
    CARRY_AFTER_RELEASE = "carry-after-release"
    CARRY_ACROSS_EPOCHS = "carry-across-epochs"
    CARRY_BREAKABLE = "carry-breakable"
    RELEASE_ENDS_DOUBT = "release-ends-doubt"


class Client(Owner):
    """It may know of any request of its hold that the store accepted, even an abandoned one.

    Its own test counts from when that request left, so it passes no more often than this one.
    """

    accepted: bool = False
    accepted_token: Token = 0
    accepted_age: Clock = 0


class DataLoss(Heartbeat):
    timings: ClassVar[tuple[str, ...]] = (*Heartbeat.timings, "defence")

    in_doubt: bool = False
    epoch_age: Clock = 0
    carrier: Holder = None  # whose carry is in flight
    carried_token: Token = 0

    def __init__(
        self,
        owners: int,
        bounds: Bounds,
        defence: Defence,
        *,
        pace: str,
        lapses: frozenset[Lapse] = frozenset(),
        writes: bool = False,
    ) -> None:
        super().__init__(
            owners,
            bounds,
            Network.HOSTILE,
            pace=pace,
            writes=writes,
            fold_retries=True,
            littered=True,
        )
        self.owners = Client.named(owner_names(owners))
        self.defence = defence
        self.lapses = lapses

    @action(by="store")
    def lose_data(self) -> str:
        """Only the order of tokens matters, so a floor above them all is a counter that stays."""
        self._free()
        self.in_doubt, self.epoch_age = True, 0
        self._void_carry()
        if Lapse.NO_FLOOR in self.lapses:
            self.token = 0
        return "is wiped or rolled back, and begins an epoch"

    @action
    def send_carry(self, o: Client) -> str:
        require(self.in_doubt and o.accepted)
        require(o.hold is not Hold.RELEASING or Lapse.CARRY_AFTER_RELEASE in self.lapses)
        require(Lapse.UNTIMED_CARRY in self.lapses or o.accepted_age <= self.defence.carry.latest)
        self.carrier, self.carried_token = o, o.accepted_token
        return f"finds its own record, and sends a carry for token {o.accepted_token}"

    @action(by="store")
    def land_carry(self) -> str:
        """The renewal that it serves can land in the same instant."""
        require(self.in_doubt and self.carrier is not None)
        self.holder, self.token, self.lease_age = self.carrier, self.carried_token, 0
        self.in_doubt, self.carrier, self.carried_token = False, None, 0
        return f"carries the lease of {self.holder} into the epoch, with token {self.token}"

    @action
    def linger(self, o: Client) -> str:
        """A request that is queued in a client can outlast its hold, and still send a carry."""
        require(o.hold in (Hold.RENEWING, Hold.ENDING) and o.work is not Work.NONE)
        self._abandon_call(o)
        o.hold, o.work, o.token = Hold.ENDING, Work.NONE, 0
        return "ends its hold without a release, and its client lives on"

    @action(by="store", when=lambda model: Lapse.CARRY_BREAKABLE in model.lapses)
    def break_lease(self) -> str:
        require(self._is_live())
        self._free()
        return "breaks the live lease"

    @action(by="store", when=lambda model: Lapse.RELEASE_ENDS_DOUBT in model.lapses)
    def release_survivor(self, o: Client) -> str:
        require(self.in_doubt and o.hold is Hold.RELEASING and o.accepted)
        self.in_doubt, self.token = False, o.accepted_token
        self._void_carry()
        return f"frees the surviving record of {o}, and believes it"

    # ---- What must be reachable

    @witness
    def work_outlives_the_data(self, o: Client) -> bool:
        return self.in_doubt and o.work is Work.RUNNING

    @witness
    def worker_carries_its_lease(self, o: Client) -> bool:
        return self.carrier is o and o.work is Work.RUNNING

    @witness
    def wait_is_over(self) -> bool:
        return self.in_doubt and self.epoch_age >= self.defence.wait.earliest

    @witness
    def stale_write_meets_a_carry(self) -> bool:
        return self.carrier is not None and 0 < self.write < self.carried_token

    # ---- Why the claims hold for all timings

    @lemma
    def doubt_has_no_holder(self) -> bool:
        return not self.in_doubt or self.holder is None

    @lemma
    def carry_has_the_last_token(self) -> bool:
        return self.carrier is None or (self.in_doubt and self.carried_token == self.token)

    @lemma
    def recent_lease_is_held_or_awaited(self, o: Client) -> bool:
        if not self._is_recent(o):
            return True
        if o.accepted_token != self.token:
            return False
        if self.in_doubt:
            return self.epoch_age <= o.accepted_age and self.carrier in (None, o)
        return self.holder is o and self.lease_age <= o.accepted_age

    @lemma
    def one_lease_is_recent(self, a: Client, b: Client) -> bool:
        return not (self._is_recent(a) and self._is_recent(b))

    @lemma
    def worker_was_accepted(self, o: Client) -> bool:
        return o.work is Work.NONE or (o.accepted and o.accepted_age <= o.age)

    @lemma
    def reply_was_accepted(self, o: Client) -> bool:
        if self._awaits_reply(o) and o.call is Call.ACCEPTED:
            return o.accepted and o.accepted_age <= o.asked
        return True

    def _is_recent(self, o: Client) -> bool:
        unreleased = o.accepted and o.hold is not Hold.RELEASING
        return unreleased and o.accepted_age < self.expiry.earliest

    # ---- What changes in the heartbeat's steps

    def _is_free_for(self, holder: Holder) -> bool:
        if self.in_doubt and Lapse.NO_WAIT not in self.lapses:
            return self.epoch_age >= self.defence.wait.earliest
        return super()._is_free_for(holder)

    def _accepts_write(self, token: int) -> bool:
        """A write can pass the same tests as a carry. It leaves the name in doubt."""
        vouched_for = self.carrier is not None and token == self.carried_token
        return vouched_for or super()._accepts_write(token)

    def _grant(self, holder: Holder) -> None:
        super()._grant(holder)
        self.in_doubt = False
        self._void_carry()

    def _try_acquire(self, o: Contender) -> bool:
        return super()._try_acquire(o) and self._note_acceptance(cast(Client, o))

    def _try_renewal(self, o: Owner) -> bool:
        return super()._try_renewal(o) and self._note_acceptance(cast(Client, o))

    def _note_acceptance(self, o: Client) -> bool:
        o.accepted, o.accepted_token, o.accepted_age = True, self.token, 0
        return True

    def _end_hold(self, o: Owner) -> None:
        super()._end_hold(o)
        client = cast(Client, o)
        client.accepted, client.accepted_token = False, 0
        if self.carrier is o:
            self.carrier = GONE

    def _void_carry(self) -> None:
        """A swap lands only on the epoch and the record that it was prepared for."""
        if Lapse.CARRY_ACROSS_EPOCHS not in self.lapses:
            self.carrier, self.carried_token = None, 0
