"""Runs the conformance machine on a scratch SQLite file, and says what it covered."""

import contextlib
import logging
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import run_state_machine_as_test

from leaseproof import LeaseStore
from leaseproof.stores.sqlite import SqliteStore
from leaseproof_model.protocols.heartbeat_claims import HeartbeatDesign
from leaseproof_proofs.conformance.heartbeat_machine import (
    HeartbeatMachine,
    model_actions,
    small_designs,
)
from leaseproof_proofs.conformance.lockstep import MismatchError

_RULES_A_RUN = 50
_MOST_BATCHES = 5


@dataclass(frozen=True)
class Conformance:
    runs: int
    steps: int
    reached: list[str]
    missed: list[str]
    mismatch: str | None

    @property
    def verdict(self) -> str:
        return "violated" if self.mismatch else "unknown" if self.missed else "safe"


def conform(
    design: HeartbeatDesign | None = None, *, runs: int, seed: int = 0, shrink: bool = True
) -> Conformance:
    """Runs use small random timings, and about half of them `design`'s if it is given.

    Further batches of `runs` follow while some action of the model has not been reached.
    """
    actions = model_actions()
    with tempfile.TemporaryDirectory(prefix="leaseproof-") as folder, _quiet(folder):

        def open_sqlite(clock: Callable[[], float]) -> LeaseStore:
            return SqliteStore(Path(folder, "leases.db"), clock)

        class Machine(HeartbeatMachine):
            open_store = open_sqlite
            designs = small_designs() | st.just(design) if design else small_designs()

        Machine.reached, Machine.steps = set(), []

        settings = hypothesis.settings(
            max_examples=runs,
            stateful_step_count=_RULES_A_RUN,
            deadline=None,
            database=None,
            derandomize=False,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrink],
        )
        mismatch = None
        try:
            with contextlib.closing(open_sqlite(float)):  # a last close would checkpoint each run
                for batch in range(_MOST_BATCHES):
                    seeded = hypothesis.seed(seed * _MOST_BATCHES + batch)(Machine)
                    run_state_machine_as_test(seeded, settings=settings)
                    if Machine.reached.issuperset(actions):
                        break
        except MismatchError as error:
            mismatch = str(error)
    return Conformance(
        runs=len(Machine.steps),
        steps=sum(Machine.steps),
        reached=[name for name in actions if name in Machine.reached],
        missed=[name for name in actions if name not in Machine.reached],
        mismatch=mismatch,
    )


@contextlib.contextmanager
def _quiet(folder: str) -> Iterator[None]:
    """Injected faults are not news, and Hypothesis must not litter the user's folder."""
    logger = logging.getLogger("leaseproof")
    level = logger.level
    logger.setLevel(logging.ERROR)
    set_hypothesis_home_dir(folder)
    try:
        yield
    finally:
        set_hypothesis_home_dir(None)
        logger.setLevel(level)
