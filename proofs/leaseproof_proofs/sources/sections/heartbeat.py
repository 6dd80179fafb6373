"""`[heartbeat]`: a lease that its holder renews."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from leaseproof.timing.file.schema import TimingFile
from leaseproof_model import Claim
from leaseproof_model.protocols.assumptions import etcd_exception
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.flaws import Flaw
from leaseproof_proofs.sources.protocol import (
    Axis,
    Changes,
    Figure,
    Margins,
    Mix,
    Protocol,
    assumptions,
)
from leaseproof_proofs.tuning.settings import changed, finite, or_unbounded, values
lazy from leaseproof_model.protocols.data_loss.claims import DataLossDesign
lazy from leaseproof_proofs.tuning import suggest


class HeartbeatProtocol(Protocol):
    exclusions = ("heartbeat.no-two-live-owners",)
    tunable = ("lease", "interval", "margin", "retry_interval", "attempt_timeout")
    monotonic = ("margin",)
    diagrams: ClassVar[Mapping[str, str]] = {
        "An owner's hold": "owner.hold",
        "Its work": "owner.work",
    }
    has_runtime = True

    def design(self, file: TimingFile) -> HeartbeatDesign:
        assert file.heartbeat
        timing = file.heartbeat.timing()
        return HeartbeatDesign(
            assume=assumptions(file),
            lease=timing.lease_duration_ms,
            interval=timing.heartbeat_interval_ms,
            margin=timing.renewal_safety_margin_ms,
            retry_interval=timing.retry_interval_ms,
            attempt_timeout=timing.attempt_timeout_ms,
            pace=timing.pace,
            flaws=frozenset(map(Flaw, file.heartbeat.flaws)),
            required_takeover=or_unbounded(file.require.takeover),
        )

    def mixes(self, old: TimingFile, new: TimingFile) -> Iterable[Mix]:
        """None: a holder is protected by its own lease, whatever its rivals run."""
        return ()

    def plane(self, file: TimingFile) -> tuple[Axis, Axis]:
        now = values(file)
        needed = finite(now["assume.pause"] + now["assume.stop"])
        widest = max(2 * now["heartbeat.lease"], 10 * needed)
        return Axis("heartbeat.lease", widest), Axis("heartbeat.margin", widest / 3)

    def figures(self, file: TimingFile) -> Sequence[Figure]:
        design = self.design(changed(file, {"require.takeover": None}))
        bounds = design.bounds()
        meaning = "the worst takeover, from the end of the work until its lease is free"
        meaning += etcd_exception(bounds.takeover, design.takeover_on_etcd())
        return [Figure("takeover", meaning, bounds.takeover)]

    def further_theorems(self, file: TimingFile) -> Sequence[Claim]:
        design = self.design(file)
        return () if design.flaws else DataLossDesign(design).claims()

    def suggest(self, file: TimingFile, margins: Margins) -> Changes:
        return suggest.round_if_possible(suggest.for_heartbeat, file, margins)


PROTOCOL = HeartbeatProtocol()
