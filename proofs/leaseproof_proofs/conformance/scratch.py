"""The binding for each kind of model, on a scratch SQLite file."""

import contextlib
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator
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
from leaseproof_proofs.conformance.heartbeat.binding import HeartbeatBinding
from leaseproof_proofs.conformance.simulation.base import Binding
from leaseproof_proofs.conformance.supervisor.binding import SupervisorBinding
from leaseproof_proofs.conformance.turn_lock.binding import (
    GuardedTurnLockBinding,
    PlainTurnLockBinding,
)
from leaseproof_proofs.sources.designs import Design


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs = itertools.count()

    def open_store(self, clock: Callable[[], float]) -> LeaseStore:
        return SqliteStore(self.folder / "leases.db", clock)

    def bind(self, design: Design, model: Model, *, exact: bool) -> Binding[Any, Any]:
        number = next(self._runs)
        name, open_store = f"run-{number}", self.open_store
        turns: PlainTurnLockBinding | GuardedTurnLockBinding
        match design, model:
            case HeartbeatDesign(), Heartbeat():
                return HeartbeatBinding(design, model, open_store, name, exact)
            case SupervisorDesign(), Supervisor():
                return SupervisorBinding(design, model, open_store, self.folder / name, exact)
            case TurnLockDesign(), PlainTurnLock():
                turns = PlainTurnLockBinding(design, model, open_store, name, exact)
            case TurnLockDesign(), GuardedTurnLock():
                turns = GuardedTurnLockBinding(design, model, open_store, name, exact)
            case _:
                raise TypeError(f"there is no binding for {model!r}")
        turns.shell = "asyncio" if number % 2 else "thread"
        return turns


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
