"""The two claims about a heartbeat on a store that loses its data."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from leaseproof_model import Claim, Inequality, Premises, Span, Term, drifting, well_formed
from leaseproof_model.protocols import common
from leaseproof_model.protocols.data_loss.flaws import Lapse
from leaseproof_model.protocols.data_loss.lemmas import EXCLUSION, FENCING, DataLossLemmas
from leaseproof_model.protocols.data_loss.model import DataLoss, Defence
from leaseproof_model.protocols.heartbeat import reductions
from leaseproof_model.protocols.heartbeat.claims import UNTIMED, HeartbeatDesign
from leaseproof_model.protocols.heartbeat.lemmas import PROGRESS
from leaseproof_model.protocols.heartbeat.model import Bounds
from leaseproof_model.protocols.variants import combined

CARRY_SHARE = Fraction(9, 10)
"""Of a lease: how old a holder's last confirmed request may be when it sends a carry. Nor
may it be as old as lease - margin."""

ASSUMED = [
    "the store notices each loss before it serves another request, and no epoch's id repeats",
    "one server at a time accepts requests",
    "an epoch's floor is above every earlier token",
    "every client has the same max_lease",
    "only a hold's own client releases it",
    common.HOSTILE,
]
_REDUCTIONS = (
    reductions.UntimedFailedAcquires,
    reductions.FoldedRetries,
    reductions.AlreadyAbandoned,
)


@dataclass(frozen=True)
class DataLossDesign:
    heartbeat: HeartbeatDesign
    max_lease: int | None = None
    """By default the lease itself, which is the least that a store allows."""
    lapses: frozenset[Lapse] = frozenset()

    def defence(self) -> Defence:
        assume, lease = self.heartbeat.assume, self.heartbeat.lease
        share = min(CARRY_SHARE * lease, Fraction(lease - self.heartbeat.margin))
        whole = drifting(share.numerator, assume.clock_drift)
        carry = Span(whole.earliest // share.denominator, -(-whole.latest // share.denominator))
        return Defence(assume.on_store_clock(self.max_lease or lease), carry)

    def claims(self) -> list[Claim]:
        return [self._exclusion(), self._fencing()]

    def _model(self, b: Bounds, d: Defence, *, writes: bool = False) -> Callable[[int], DataLoss]:
        kind = combined(DataLoss, *_REDUCTIONS, *Lapse.variants(self.lapses), DataLossLemmas)
        return lambda owners: kind(owners, b, d, pace=self.heartbeat.pace, writes=writes)

    def _exclusion(self) -> Claim:
        def premises(b: Bounds, d: Defence) -> Premises:
            own, defended = self.heartbeat.exclusion_premises(b), _premises(b, d)
            return Premises([*own.conditions, *defended.conditions], [*own.facts, *defended.facts])

        here = self.heartbeat.bounds(), self.defence()
        stated = self.heartbeat.assume.stated("pause", "stop", "clock_drift", "store_clock_step")
        theorem = common.for_all_timings(
            here, self._model, premises, EXCLUSION, expected=not self.lapses
        )
        return Claim(
            id="store.no-two-live-owners",
            statement="two owners never work at once, through any number of wipes and rollbacks",
            model=self._model(*here),
            invariant="no_two_live_owners",
            witnesses=["work_outlives_the_data", "worker_carries_its_lease", "wait_is_over"],
            progress_lemmas=PROGRESS,
            assumptions=[*stated, *ASSUMED],
            conditions=theorem.premises_here.conditions,
            theorem=theorem,
        )

    def _fencing(self) -> Claim:
        def model(b: Bounds, d: Defence) -> Callable[[int], DataLoss]:
            return self._model(UNTIMED._replace(expiry=b.expiry), d, writes=True)

        here = self.heartbeat.bounds(), self.defence()
        stated = self.heartbeat.assume.stated("clock_drift", "store_clock_step")
        theorem = common.for_all_timings(here, model, _premises, FENCING, expected=not self.lapses)
        return Claim(
            id="store.no-stale-write",
            statement="tokens only grow, and a fenced write from a superseded owner is refused, "
            "through any number of wipes and rollbacks",
            model=model(*here),
            invariant="no_stale_write",
            witnesses=["stale_write_meets_new_holder", "stale_write_meets_a_carry", "wait_is_over"],
            assumptions=["no bound on any pause or delay", *stated, *ASSUMED],
            conditions=theorem.premises_here.conditions,
            theorem=theorem,
        )


def _premises(b: Bounds, d: Defence) -> Premises:
    expiry, wait = common.earliest_end("lease", b.expiry), common.earliest_end("max_lease", d.wait)
    carry = Term(
        f"min({float(CARRY_SHARE)} * lease, lease - margin) on a slow clock", d.carry.latest
    )
    return Premises(
        [
            Inequality([carry], [expiry], repair="raise margin, or steady the store's clock"),
            Inequality([expiry], [wait], strict=False, repair="raise max_lease"),
        ],
        well_formed(expiry=b.expiry, wait=d.wait, carry=d.carry),
    )
