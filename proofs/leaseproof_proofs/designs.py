"""From the runtime's reading of a timing file to the model's, and back."""

import math
from fractions import Fraction

from leaseproof import ResolvedHeartbeatTiming, resolve_heartbeat_timing
from leaseproof.timing_file.problems import NoTimingFileError
from leaseproof.timing_file.reader import locate, read_timing_file
from leaseproof.timing_file.schema import TimingFile
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.heartbeat import Flaw
from leaseproof_model.protocols.heartbeat_claims import HeartbeatDesign

EXAMPLE_HEARTBEAT = HeartbeatDesign(
    Assumptions(1000, 2000, Fraction(1, 10_000), 250, 5000),
    30_000,
    10_000,
    5000,
    1000,
    2500,
    "sent",
)
"""For what does not depend on the numbers, such as a theorem or a list of actions."""


def optional_heartbeat_design(given: str | None) -> HeartbeatDesign | None:
    """None if no file is given and the current folder has none."""
    try:
        return heartbeat_design(read_timing_file(locate(given)))
    except NoTimingFileError:
        if given is None:
            return None
        raise


def heartbeat_design(file: TimingFile) -> HeartbeatDesign:
    timing = file.heartbeat.timing()
    return HeartbeatDesign(
        assume=Assumptions(**{key: value for key, value in file.assume if value is not None}),
        lease=timing.lease_duration_ms,
        interval=timing.heartbeat_interval_ms,
        margin=timing.renewal_safety_margin_ms,
        retry_interval=timing.retry_interval_ms,
        attempt_timeout=timing.attempt_timeout_ms,
        pace=timing.pace,
        flaws=frozenset(map(Flaw, file.heartbeat.flaws)),
        required_takeover=math.inf if file.require.takeover is None else file.require.takeover,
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
