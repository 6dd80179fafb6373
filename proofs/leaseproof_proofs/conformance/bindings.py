"""The simulation for each kind of model."""

from typing import Any

from leaseproof_model import Model
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.heartbeat.model import Heartbeat
from leaseproof_model.protocols.supervisor.claims import SupervisorDesign
from leaseproof_model.protocols.supervisor.model import Supervisor
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_model.protocols.turn_lock.guarded import GuardedTurnLock
from leaseproof_model.protocols.turn_lock.plain import PlainTurnLock
from leaseproof_proofs.conformance.heartbeat.binding import Holds
from leaseproof_proofs.conformance.simulation.base import Setting, Simulation
from leaseproof_proofs.conformance.supervisor.binding import Supervisors
from leaseproof_proofs.conformance.turn_lock.binding import GuardedTurns, PlainTurns
from leaseproof_proofs.sources.designs import Design


def simulate(design: Design, model: Model, setting: Setting) -> Simulation[Any, Any]:
    match design, model:
        case HeartbeatDesign(), Heartbeat():
            return Holds(design, model, setting)
        case SupervisorDesign(), Supervisor():
            return Supervisors(design, model, setting)
        case TurnLockDesign(), PlainTurnLock():
            return PlainTurns(design, model, setting)
        case TurnLockDesign(), GuardedTurnLock():
            return GuardedTurns(design, model, setting)
    raise TypeError(f"there is no binding for {model!r}")
