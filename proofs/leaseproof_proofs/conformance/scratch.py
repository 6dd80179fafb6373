"""A scratch folder and SQLite file for runs, and the simulation for each kind of model."""

import contextlib
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from leaseproof import LeaseStore
from leaseproof.stores.sqlite import SqliteStore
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
from leaseproof_proofs.trace import Event


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs = itertools.count()

    def open_store(self, clock: Callable[[], float]) -> LeaseStore:
        return SqliteStore(self.folder / "leases.db", clock)

    def setting(self, counterexample: Sequence[Event] | None = None) -> Setting:
        return Setting(self.open_store, self.folder, next(self._runs), counterexample)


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


@contextlib.contextmanager
def scratch() -> Iterator[Scratch]:
    logger = logging.getLogger("leaseproof")
    level = logger.level
    logger.setLevel(logging.ERROR)  # injected faults are not news
    try:
        with tempfile.TemporaryDirectory(prefix="leaseproof-") as folder:
            made = Scratch(Path(folder))
            with contextlib.closing(made.open_store(float)):  # a last close would checkpoint
                yield made
    finally:
        logger.setLevel(level)
