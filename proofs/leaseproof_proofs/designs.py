"""From the runtime's reading of a timing file to the model's, and back."""

import math
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from leaseproof import ResolvedHeartbeatTiming, TurnLockTiming, resolve_heartbeat_timing
from leaseproof.supervisor.timing import SupervisorTimingInput, resolve_supervisor_timing
from leaseproof.timing_file.problems import NoTimingFileError
from leaseproof.timing_file.reader import locate, read_timing_file
from leaseproof.timing_file.schema import TimingFile
from leaseproof_model import Claim
from leaseproof_model.protocols import heartbeat, supervisor, turn_policy
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.heartbeat_claims import HeartbeatDesign
from leaseproof_model.protocols.supervisor_claims import SupervisorDesign
from leaseproof_model.protocols.turn_lock_claims import TurnLockDesign

Design = HeartbeatDesign | SupervisorDesign | TurnLockDesign


def packaged(name: str) -> Path:
    return Path(str(resources.files("leaseproof_proofs").joinpath(name)))


def example_file() -> TimingFile:
    """A safe file with every section, for what does not depend on the numbers."""
    return read_timing_file(packaged("example.toml"))


def optional_file(given: str | None, profile: str | None = None) -> TimingFile | None:
    """None if no file is given and the current folder has none."""
    try:
        return read_timing_file(locate(given), profile)
    except NoTimingFileError:
        if given is None and profile is None:
            return None
        raise


def designs(file: TimingFile) -> dict[str, Design]:
    """By section."""
    return {section: design_of(file, section) for section in file.protocols()}


def design_of(file: TimingFile, section: str) -> Design:
    makers: dict[str, Callable[[TimingFile], Design]] = {
        "heartbeat": heartbeat_design,
        "supervisor": supervisor_design,
        "turn_lock": turn_lock_design,
    }
    return makers[section](file)


def claim_of(file: TimingFile, claim_id: str) -> Claim:
    claims = design_of(file, claim_id.partition(".")[0]).claims()
    return next(claim for claim in claims if claim.id == claim_id)


def _assumptions(file: TimingFile) -> Assumptions:
    return Assumptions(**{key: value for key, value in file.assume if value is not None})


def _or_unbounded(required_ms: int | None) -> float:
    return math.inf if required_ms is None else required_ms


def heartbeat_design(file: TimingFile) -> HeartbeatDesign:
    assert file.heartbeat
    timing = file.heartbeat.timing()
    return HeartbeatDesign(
        assume=_assumptions(file),
        lease=timing.lease_duration_ms,
        interval=timing.heartbeat_interval_ms,
        margin=timing.renewal_safety_margin_ms,
        retry_interval=timing.retry_interval_ms,
        attempt_timeout=timing.attempt_timeout_ms,
        pace=timing.pace,
        flaws=frozenset(map(heartbeat.Flaw, file.heartbeat.flaws)),
        required_takeover=_or_unbounded(file.require.takeover),
    )


def supervisor_design(file: TimingFile) -> SupervisorDesign:
    section = file.supervisor
    assert section
    timing = resolve_supervisor_timing(section.timing())
    return SupervisorDesign(
        assume=_assumptions(file),
        interval=timing.interval_ms,
        lease=timing.lease_ms,
        tick_timeout=timing.tick_timeout_ms,
        tick_period=section.tick_period,
        unattended_ticks=section.unattended_ticks,
        loops=section.loops,
        flaws=frozenset(map(supervisor.Flaw, section.flaws)),
    )


def turn_lock_design(file: TimingFile) -> TurnLockDesign:
    section = file.turn_lock
    assert section
    return TurnLockDesign(
        assume=_assumptions(file),
        guard=heartbeat_design(file) if section.guard == "heartbeat" else None,
        ttl=section.ttl,
        grace=section.grace,
        terminal_grace=section.terminal_grace,
        timestamp_fence=section.fence == "timestamp",
        own_flaws=frozenset(map(turn_policy.Flaw, section.flaws)),
        required_recovery=_or_unbounded(file.require.recovery),
    )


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
    }


def runtime_turn_lock_timing(design: TurnLockDesign) -> TurnLockTiming:
    return TurnLockTiming(
        guard=runtime_timing(design.guard) if design.guard else None,
        ttl_ms=design.ttl,
        grace_ms=design.grace,
        terminal_grace_ms=design.terminal_grace,
    )
