"""From the runtime's reading of a timing file to the model's, and back."""

from importlib import resources
from pathlib import Path

from leaseproof import ResolvedHeartbeatTiming, TurnLockTiming, resolve_heartbeat_timing
from leaseproof.timing.file.reader import read_timing_file
from leaseproof.timing.file.schema import SECTIONS, TimingFile
from leaseproof.timing.supervisor import SupervisorTimingInput
from leaseproof_model import Claim
from leaseproof_model import Design as Design
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.supervisor.claims import SupervisorDesign
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_proofs.sources.protocol import SectionDesign
from leaseproof_proofs.sources.sections import protocol_of
from leaseproof_proofs.sources.sections.heartbeat import HeartbeatProtocol


def packaged(name: str) -> Path:
    return Path(str(resources.files("leaseproof_proofs.sources").joinpath(name)))


def example_file() -> TimingFile:
    """A safe file with every section, for what does not depend on the numbers."""
    return read_timing_file(packaged("example.toml"))


def designs(file: TimingFile) -> dict[str, SectionDesign]:
    """By section."""
    return {section: design_of(file, section) for section in file.protocols()}


def design_of(file: TimingFile, section: str) -> SectionDesign:
    return protocol_of(section)(file).design()


def claim_of(file: TimingFile, claim_id: str) -> Claim:
    claims = design_of(file, claim_id.partition(".")[0]).claims()
    return next(claim for claim in claims if claim.id == claim_id)


def has_runtime(design: Design, claim: Claim) -> bool:
    section = claim.id.partition(".")[0]
    is_section = section in SECTIONS and hasattr(design, "assume")
    return is_section and protocol_of(section).has_runtime


def heartbeat_design(file: TimingFile) -> HeartbeatDesign:
    return HeartbeatProtocol(file).design()


def runtime_timing(design: HeartbeatDesign) -> ResolvedHeartbeatTiming:
    return resolve_heartbeat_timing(
        design.lease,
        design.interval,
        design.margin,
        retry_interval_ms=design.retry_interval,
        attempt_timeout_ms=design.attempt_timeout,
        pace="sent" if design.pace == "sent" else "settled",
    )


def runtime_supervisor_timing(design: SupervisorDesign) -> SupervisorTimingInput:
    return {
        "interval_ms": design.interval,
        "lease_ms": design.lease,
        "tick_timeout_ms": design.tick_timeout,
        "tick_period_ms": design.tick_period,
        "unattended_ticks": float(design.unattended_ticks),
    }


def runtime_turn_lock_timing(design: TurnLockDesign) -> TurnLockTiming:
    return TurnLockTiming(
        guard=runtime_timing(design.guard) if design.guard else None,
        ttl_ms=design.ttl,
        grace_ms=design.grace,
        terminal_grace_ms=design.terminal_grace,
    )
