"""`[turn_lock]`: a lock for one turn, and the policy that frees a stale one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from leaseproof.timing.file.schema import TimingFile
from leaseproof_model.protocols.assumptions import etcd_exception
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_model.protocols.turn_lock.flaws import Flaw
from leaseproof_proofs.sources.protocol import (
    Axis,
    Changes,
    Figure,
    Margins,
    Mix,
    Protocol,
    assumptions,
)
from leaseproof_proofs.sources.sections.heartbeat import PROTOCOL as HEARTBEAT
from leaseproof_proofs.tuning.rollout import role_mixes
from leaseproof_proofs.tuning.settings import changed, finite, or_unbounded, values
lazy from leaseproof_proofs.tuning import suggest

# The holder's role comes first, so that its heartbeat goes with it.
_ROLES = {
    "the turn": ("ttl", "guard"),
    "the reconciler": ("grace", "terminal_grace", "probe_timeout", "fence", "flaws"),
}


class TurnLockProtocol(Protocol):
    exclusions = ("turn_lock.no-two-turns",)
    tunable = ("ttl", "grace", "terminal_grace")
    diagrams: ClassVar[Mapping[str, str]] = {
        "The turn that holds the lock": "stage",
        "A reconciler's next step": "reconciler.step",
    }
    drawn_claim = "turn_lock.live-verdict-holds"
    has_runtime = True

    def design(self, file: TimingFile) -> TurnLockDesign:
        section = file.turn_lock
        assert section
        return TurnLockDesign(
            assume=assumptions(file),
            guard=HEARTBEAT.design(file) if section.guard == "heartbeat" else None,
            ttl=section.ttl,
            grace=section.grace,
            terminal_grace=section.terminal_grace,
            timestamp_fence=section.fence == "timestamp",
            own_flaws=frozenset(map(Flaw, section.flaws)),
            probe_timeout=section.probe_timeout,
            required_recovery=or_unbounded(file.require.recovery),
        )

    def builds_on(self, file: TimingFile) -> Sequence[str]:
        return ["heartbeat"] if file.turn_lock and file.turn_lock.guard == "heartbeat" else []

    def mixes(self, old: TimingFile, new: TimingFile) -> Iterable[Mix]:
        # A bound on recovery is a promise for when the rollout is over.
        sides = (changed(file, {"require.recovery": None}) for file in (old, new))
        return role_mixes("turn_lock", _ROLES, *sides)

    def plane(self, file: TimingFile) -> tuple[Axis, Axis]:
        now = values(file)
        if self.builds_on(file) and not file.assume.turn_outlives_holder:
            margin = now["heartbeat.margin"]
            return Axis("assume.pause", margin), Axis("assume.stop", margin)
        start = finite(now["assume.cold_start"] + now["assume.registration"])
        turn = finite(now["assume.longest_turn"]) if file.assume.probes_can_fail else 0
        return Axis("turn_lock.terminal_grace", 2 * start), Axis(
            "turn_lock.grace", max(2 * start, 1.3 * turn)
        )

    def figures(self, file: TimingFile) -> Sequence[Figure]:
        design = self.design(changed(file, {"require.takeover": None, "require.recovery": None}))
        meaning = "the worst recovery, from a turn's death until its lock can be released"
        meaning += etcd_exception(design.policy().recovery, design.recovery_on_etcd())
        return [Figure("recovery", meaning, design.policy().recovery)]

    def suggest(self, file: TimingFile, margins: Margins) -> Changes:
        return suggest.round_if_possible(suggest.for_turn_lock, file, margins)


PROTOCOL = TurnLockProtocol()
