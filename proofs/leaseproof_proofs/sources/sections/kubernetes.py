"""`[kubernetes]`: client-go's leader election."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

from leaseproof_model.protocols.kubernetes.claims import KubernetesDesign, Settings
from leaseproof_proofs.sources.protocol import Protocol, or_unbounded
from leaseproof_proofs.verify.subject import Axis, Changes, Figure, Mix

_VERSION = (
    "The model describes client-go v0.34 (Kubernetes 1.34). It was written from that source, and "
    "is not conformance-tested as leaseproof's own runtime is."
)


class KubernetesProtocol(Protocol):
    name = "kubernetes"
    exclusions = ("kubernetes.no-two-leaders",)
    tunable = ("lease_duration", "renew_deadline", "retry_period")
    step_ms = 1000
    diagrams = frozendict({"A pod": "leader.phase"})

    def design(self) -> KubernetesDesign:
        section = self.file.protocols()["kubernetes"]
        section.timing()
        keys = section.in_force()
        elects = keys.pop("leader_elect")
        settings = Settings(lease_from_record=keys.pop("lease_from") == "record", **keys)
        return KubernetesDesign(
            assume=self.assumptions(),
            leader=settings,
            follower=settings,
            required_outage=self.file.assume.store_outage,
            required_takeover=or_unbounded(self.file.require.takeover),
            elects=elects,
            guessed=dict(section)["guessed"],
        )

    def mixes(self, old: Self) -> Iterator[Mix]:
        """A bound on takeover is a promise for when the rollout is over."""
        before, after = (each.unbound("takeover").design() for each in (old, self))
        if before.leader != after.leader and before.elects and after.elects:
            cast = "the leader has the {} settings, the follower has the {} settings"
            for leading, following, sides in (
                (before, after, "old new"),
                (after, before, "new old"),
            ):
                guessed = before.guessed + after.guessed
                mixed = dataclasses.replace(leading, follower=following.follower, guessed=guessed)
                yield Mix("kubernetes", cast.format(*sides.split()), mixed)

    def plane(self) -> tuple[Axis, Axis]:
        lease = self.design().leader.lease_duration
        return Axis("kubernetes.renew_deadline", lease), Axis("kubernetes.retry_period", lease / 2)

    def notes(self) -> Sequence[str]:
        return [_VERSION]

    def figures(self) -> Sequence[Figure]:
        design = self.design()
        if not design.elects:
            return []
        unreleased = " if the release never lands" * design.leader.release_on_cancel
        outage = Figure("kubernetes.outage", "the outage ridden out", design.outage_ridden_out())
        return [
            Figure("kubernetes.margin", f"the safety margin{unreleased}", design.margin()),
            # If the file states an outage, the search checks that one instead.
            *[outage] * (design.required_outage is None),
            Figure("kubernetes.takeover", "the worst takeover", design.worst_takeover()),
        ]

    def switches_to_repair(self) -> Changes:
        design = self.design()
        changes: Changes = {} if design.elects else {"kubernetes.leader_elect": True}
        if design.leader.release_on_cancel:
            changes["kubernetes.release_on_cancel"] = False
        return changes


PROTOCOL = KubernetesProtocol
