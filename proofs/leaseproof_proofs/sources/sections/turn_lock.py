"""`[turn_lock]`: a lock for one turn, and the policy that frees a stale one."""

from collections.abc import Iterable, Sequence
from typing import Self

from leaseproof_model.protocols.assumptions import etcd_exception
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_model.protocols.turn_lock.flaws import Flaw
from leaseproof_proofs.sources.keys import values
from leaseproof_proofs.sources.protocol import Protocol, finite, or_unbounded
from leaseproof_proofs.sources.sections.heartbeat import HeartbeatProtocol
from leaseproof_proofs.verify.subject import Axis, Changes, Figure, Margins, Mix, Subject
lazy from leaseproof_proofs.sources.suggestions.turn_lock import suggest

# The holder's role comes first, so that its heartbeat goes with it.
_ROLES = {
    "the turn": ("ttl", "guard"),
    "the reconciler": ("grace", "terminal_grace", "probe_timeout", "fence", "flaws"),
}


class TurnLockProtocol(Protocol):
    name = "turn_lock"
    exclusions = ("turn_lock.no-two-turns",)
    tunable = ("ttl", "grace", "terminal_grace")
    diagrams = frozendict(
        {
            "The turn that holds the lock": "stage",
            "A reconciler's next step": "reconciler.step",
        }
    )
    drawn_claim = "turn_lock.live-verdict-holds"
    has_runtime = True

    def design(self) -> TurnLockDesign:
        section = self.file.turn_lock
        assert section
        return TurnLockDesign(
            assume=self.assumptions(),
            guard=HeartbeatProtocol(self.file).design() if section.guard == "heartbeat" else None,
            ttl=section.ttl,
            grace=section.grace,
            terminal_grace=section.terminal_grace,
            timestamp_fence=section.fence == "timestamp",
            own_flaws=frozenset(map(Flaw, section.flaws)),
            probe_timeout=section.probe_timeout,
            required_recovery=or_unbounded(self.file.require.recovery),
        )

    def builds_on(self) -> Sequence[Protocol]:
        is_guarded = self.file.turn_lock and self.file.turn_lock.guard == "heartbeat"
        return [HeartbeatProtocol(self.file)] if is_guarded else []

    def mixes(self, old: Self) -> Iterable[Mix]:
        """A bound on recovery is a promise for when the rollout is over."""
        return self.unbound("recovery").role_mixes(old.unbound("recovery"), _ROLES)

    def plane(self) -> tuple[Axis, Axis]:
        now = values(self.file)
        if self.builds_on() and not self.file.assume.turn_outlives_holder:
            margin = now["heartbeat.margin"]
            return Axis("assume.pause", margin), Axis("assume.stop", margin)
        start = finite(now["assume.cold_start"] + now["assume.registration"])
        turn = finite(now["assume.longest_turn"]) if self.file.assume.probes_can_fail else 0
        return Axis("turn_lock.terminal_grace", 2 * start), Axis(
            "turn_lock.grace", max(2 * start, 1.3 * turn)
        )

    def figures(self) -> Sequence[Figure]:
        design = self.unbound("takeover", "recovery").design()
        meaning = "the worst recovery, from a turn's death until its lock can be released"
        meaning += etcd_exception(design.policy().recovery, design.recovery_on_etcd())
        return [Figure("recovery", meaning, design.policy().recovery, "require.recovery")]

    def suggest(self, subject: Subject, margins: Margins) -> Changes:
        return suggest(subject, margins)


PROTOCOL = TurnLockProtocol
