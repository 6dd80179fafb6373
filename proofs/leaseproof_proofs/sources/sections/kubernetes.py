"""`[kubernetes]`: client-go's leader election."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from leaseproof.timing.file.schema import TimingFile
from leaseproof_model.protocols.kubernetes.claims import KubernetesDesign, Settings
from leaseproof_proofs.sources.protocol import (
    Axis,
    Changes,
    Figure,
    Mix,
    Protocol,
    assumptions,
)
from leaseproof_proofs.tuning.settings import changed, or_unbounded

_VERSION = (
    "The model describes client-go v0.34 (Kubernetes 1.34). It was written from that source, and "
    "is not conformance-tested as leaseproof's own runtime is."
)


class KubernetesProtocol(Protocol):
    exclusions = ("kubernetes.no-two-leaders",)
    tunable = ("lease_duration", "renew_deadline", "retry_period")
    step_ms = 1000
    diagrams: ClassVar[Mapping[str, str]] = {"A pod": "leader.phase"}

    def design(self, file: TimingFile) -> KubernetesDesign:
        section = file.protocols()["kubernetes"]
        section.timing()
        keys = section.in_force()
        elects = keys.pop("leader_elect")
        settings = Settings(lease_from_record=keys.pop("lease_from") == "record", **keys)
        return KubernetesDesign(
            assume=assumptions(file),
            leader=settings,
            follower=settings,
            required_outage=file.assume.store_outage,
            required_takeover=or_unbounded(file.require.takeover),
            elects=elects,
            guessed=dict(section)["guessed"],
        )

    def mixes(self, old: TimingFile, new: TimingFile) -> Iterator[Mix]:
        """A bound on takeover is a promise for when the rollout is over."""
        before, after = (self.design(changed(x, {"require.takeover": None})) for x in (old, new))
        if before.leader != after.leader and before.elects and after.elects:
            cast = "the leader has the {} settings, the follower has the {} settings"
            for leading, following, sides in (
                (before, after, "old new"),
                (after, before, "new old"),
            ):
                guessed = before.guessed + after.guessed
                mixed = dataclasses.replace(leading, follower=following.follower, guessed=guessed)
                yield Mix("kubernetes", cast.format(*sides.split()), mixed)

    def plane(self, file: TimingFile) -> tuple[Axis, Axis]:
        lease = self.design(file).leader.lease_duration
        return Axis("kubernetes.renew_deadline", lease), Axis("kubernetes.retry_period", lease / 2)

    def notes(self, file: TimingFile) -> Sequence[str]:
        return [_VERSION]

    def figures(self, file: TimingFile) -> Sequence[Figure]:
        design = self.design(file)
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

    def switches_to_repair(self, file: TimingFile) -> Changes:
        design = self.design(file)
        changes: Changes = {} if design.elects else {"kubernetes.leader_elect": True}
        if design.leader.release_on_cancel:
            changes["kubernetes.release_on_cancel"] = False
        return changes


PROTOCOL = KubernetesProtocol()
