"""Two-phase commit, as Gray and Lamport describe it. It has no clocks.

leaseproof check examples/two_phase_commit.py --set managers=5
python examples/two_phase_commit.py MANAGERS
"""

import sys
from enum import Enum, auto

from leaseproof_model import Count, Model, Record, action, invariant, require, witness


class Status(Enum):
    WORKING = auto()
    PREPARED = auto()
    COMMITTED = auto()
    ABORTED = auto()


class Manager(Record):
    status: Status = Status.WORKING
    vote_sent: bool = False
    vote_counted: bool = False


class TwoPhaseCommit(Model):
    decision: Status | None = None

    def __init__(self, managers: Count = 3) -> None:
        self.managers = Manager.named(f"manager {n + 1}" for n in range(managers))

    @action
    def prepare(self, m: Manager) -> None:
        require(m.status is Status.WORKING)
        m.status, m.vote_sent = Status.PREPARED, True

    @action
    def give_up(self, m: Manager) -> None:
        require(m.status is Status.WORKING)
        m.status = Status.ABORTED

    @action(by="coordinator")
    def count_vote(self, m: Manager) -> None:
        require(self.decision is None and m.vote_sent)
        m.vote_counted = True

    @action(by="coordinator")
    def commit(self) -> None:
        require(self.decision is None and all(m.vote_counted for m in self.managers))
        self.decision = Status.COMMITTED

    @action(by="coordinator")
    def abort(self) -> None:
        require(self.decision is None)
        self.decision = Status.ABORTED

    @action
    def hear_decision(self, m: Manager) -> None:
        require(self.decision is not None)
        m.status = Status.COMMITTED if self.decision is Status.COMMITTED else Status.ABORTED

    @invariant
    def consistent(self, a: Manager, b: Manager) -> bool:
        return not (a.status is Status.COMMITTED and b.status is Status.ABORTED)

    @witness
    def somebody_commits(self, m: Manager) -> bool:
        return m.status is Status.COMMITTED


if __name__ == "__main__":
    from leaseproof_proofs.search.explore import search

    model = TwoPhaseCommit(*map(int, sys.argv[1:] or ["5"]))
    result = search(model, "consistent", witnesses=["somebody_commits"])
    print(result.summary())
    sys.exit(1 if result.counterexample else 3 if result.cut_short else 0)
