"""What the runtime promises beyond what the models say, checked through its public API.

Each contract works out what must happen from the inputs alone, and never asks the runtime.
"""

from collections.abc import Callable
from typing import NamedTuple

from leaseproof_proofs.conformance.heartbeat import doubts, renewals, waits
from leaseproof_proofs.conformance.store import replies
from leaseproof_proofs.conformance.supervisor import attendance, shifts
from leaseproof_proofs.conformance.trial import Trial
from leaseproof_proofs.conformance.turn_lock import verdicts


class Contract(NamedTuple):
    section: str
    name: str
    run: Callable[[Trial], None]
    runs_per_effort: int
    """0 for a table, which one run covers."""


CONTRACTS = (
    Contract("heartbeat", "stores", replies.run, 2),
    Contract("heartbeat", "renewals", renewals.run, 4),
    Contract("heartbeat", "waits", waits.run, 3),
    Contract("heartbeat", "doubts", doubts.run, 1),
    Contract("supervisor", "attendance", attendance.run, 0),
    Contract("supervisor", "shifts", shifts.run, 2),
    Contract("turn_lock", "verdicts", verdicts.run, 0),
)
