"""A heartbeat on a store that loses its data any number of times, and notices each loss.

A loss begins an epoch, in which the name is in doubt. Nothing that survives is believed, so a wipe
and a rollback are one step, and every hold may find that the surviving record is its own. The doubt
ends with a grant after the wait, or when a hold's client carries its lease into the epoch.

One carry is followed at a time, which loses nothing: at most one lands in an epoch.
"""

from typing import NamedTuple, cast

from leaseproof_model import Clock, Span, Token, action, require, witness
from leaseproof_model.protocols.heartbeat.model import Bounds, Heartbeat, Hold, Owner, Work
from leaseproof_model.protocols.lease import GONE, Contender, Holder, owner_names


class Defence(NamedTuple):
    """Its timings, in real milliseconds."""

    wait: Span
    """From the start of an epoch until a name in doubt can be granted."""
    carry: Span
    """From sending a confirmed request until its lease can no longer be carried."""


class Client(Owner):
    """It may know of any request of its hold that the store accepted, even an abandoned one.

    Its own test counts from when that request left, so it passes no more often than this one.
    """

    accepted: bool = False
    accepted_token: Token = 0
    accepted_age: Clock = 0


class DataLoss(Heartbeat):
    timings = (*Heartbeat.timings, "defence")

    in_doubt: bool = False
    epoch_age: Clock = 0
    carrier: Holder = None  # whose carry is in flight
    carried_token: Token = 0

    def __init__(
        self, owners: int, bounds: Bounds, defence: Defence, *, pace: str, writes: bool = False
    ) -> None:
        super().__init__(owners, bounds, pace=pace, writes=writes)
        self.owners = Client.named(owner_names(owners))
        self.defence = defence

    @action(by="store")
    def lose_data(self) -> str:
        """Only the order of tokens matters, so a floor above them all is a counter that stays."""
        self._free()
        self.in_doubt, self.epoch_age = True, 0
        self._void_carry()
        return "is wiped or rolled back, and begins an epoch"

    @action
    def send_carry(self, o: Client) -> str:
        require(self.in_doubt and o.accepted and self._wants_carry(o) and self._is_in_time(o))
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

    # ---- The steps, in detail

    def _wants_carry(self, o: Client) -> bool:
        return o.hold is not Hold.RELEASING

    def _is_in_time(self, o: Client) -> bool:
        return o.accepted_age <= self.defence.carry.latest

    def _is_free_for(self, holder: Holder) -> bool:
        if self.in_doubt:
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

    def _try_extension(self, o: Contender, token: int) -> bool:
        return super()._try_extension(o, token) and self._note_acceptance(cast(Client, o))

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
        self.carrier, self.carried_token = None, 0
