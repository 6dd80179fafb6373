"""`[heartbeat]`: a lease that its holder renews."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from leaseproof_model import Claim
from leaseproof_model.protocols.assumptions import etcd_exception
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.flaws import Flaw
from leaseproof_proofs.sources.keys import values
from leaseproof_proofs.sources.protocol import Protocol, finite, or_unbounded
from leaseproof_proofs.verify.subject import Axis, Changes, Figure, Margins, Mix, Subject
lazy from leaseproof_model.protocols.data_loss.claims import ASSUMED, DataLossDesign
lazy from leaseproof_proofs.sources.suggestions.heartbeat import suggest


class HeartbeatProtocol(Protocol):
    name = "heartbeat"
    exclusions = ("heartbeat.no-two-live-owners",)
    tunable = ("lease", "interval", "margin", "retry_interval", "attempt_timeout")
    monotonic = ("margin",)
    diagrams = frozendict(
        {
            "An owner's hold": "owner.hold",
            "Its work": "owner.work",
        }
    )
    has_runtime = True

    def design(self) -> HeartbeatDesign:
        assert self.file.heartbeat
        timing = self.file.heartbeat.timing()
        return HeartbeatDesign(
            assume=self.assumptions(),
            lease=timing.lease_duration_ms,
            interval=timing.heartbeat_interval_ms,
            margin=timing.renewal_safety_margin_ms,
            retry_interval=timing.retry_interval_ms,
            attempt_timeout=timing.attempt_timeout_ms,
            pace=timing.pace,
            flaws=frozenset(map(Flaw, self.file.heartbeat.flaws)),
            required_takeover=or_unbounded(self.file.require.takeover),
        )

    def mixes(self, old: Self) -> Iterable[Mix]:
        """None: a holder is protected by its own lease, whatever its rivals run."""
        return ()

    def plane(self) -> tuple[Axis, Axis]:
        now = values(self.file)
        needed = finite(now["assume.pause"] + now["assume.stop"])
        widest = max(2 * now["heartbeat.lease"], 10 * needed)
        return Axis("heartbeat.lease", widest), Axis("heartbeat.margin", widest / 3)

    def figures(self) -> Sequence[Figure]:
        design = self.unbound("takeover").design()
        bounds = design.bounds()
        meaning = "the worst takeover, from the end of the work until its lease is free"
        meaning += etcd_exception(bounds.takeover, design.takeover_on_etcd())
        return [Figure("takeover", meaning, bounds.takeover, "require.takeover")]

    def further_theorems(self) -> Sequence[Claim]:
        design = self.design()
        claims = () if design.flaws else DataLossDesign(design).claims()
        # The file's figures are in the conditions, and each theorem holds for any others too.
        return [replace(each, notes=[("assumes", "; ".join(ASSUMED))]) for each in claims]

    def suggest(self, subject: Subject, margins: Margins) -> Changes:
        return suggest(subject, margins)


PROTOCOL = HeartbeatProtocol
