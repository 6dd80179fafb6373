"""A scratch folder and SQLite file for runs."""

import contextlib
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from leaseproof import LeaseStore
from leaseproof.stores.sqlite import SqliteStore
from leaseproof_proofs.conformance.simulation.base import Setting
from leaseproof_proofs.trace import Event


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs = itertools.count()

    def open_store(self, clock: Callable[[], float]) -> LeaseStore:
        return SqliteStore(self.folder / "leases.db", clock)

    def setting(self, counterexample: Sequence[Event] | None = None) -> Setting:
        return Setting(self.open_store, self.folder, next(self._runs), counterexample)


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
