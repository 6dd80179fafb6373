"""Fischer's mutual exclusion. It is safe exactly when a process waits as long as a write can take.

leaseproof check examples/fischer.py --set processes=5 --set write=12ms
python examples/fischer.py PROCESSES [WRITE_MS WAIT_MS]
"""

import sys
from enum import Enum, auto

from leaseproof_model import (
    Clock,
    Count,
    Due,
    Duration,
    Model,
    Record,
    action,
    condition,
    deadline,
    invariant,
    lemma,
    require,
)


class Phase(Enum):
    IDLE = auto()
    WRITING = auto()
    WAITING = auto()
    CRITICAL = auto()


class Process(Record):
    phase: Phase = Phase.IDLE
    clock: Clock = 0


class Fischer(Model):
    lock: Process | None = None

    def __init__(
        self, processes: Count = 3, write_ms: Duration = 10, wait_ms: Duration = 10
    ) -> None:
        self.processes = Process.named(f"process {n + 1}" for n in range(processes))
        self.write_ms = write_ms
        self.wait_ms = wait_ms

    @action
    def see_lock_free(self, p: Process) -> None:
        require(p.phase in (Phase.IDLE, Phase.WAITING) and self.lock is None)
        p.phase, p.clock = Phase.WRITING, 0

    @action
    def write(self, p: Process) -> None:
        require(p.phase is Phase.WRITING)
        p.phase, p.clock, self.lock = Phase.WAITING, 0, p

    @action
    def enter(self, p: Process) -> None:
        require(p.phase is Phase.WAITING and self.lock is p and p.clock > self.wait_ms)
        p.phase = Phase.CRITICAL

    @action
    def leave(self, p: Process) -> None:
        require(p.phase is Phase.CRITICAL)
        p.phase, self.lock = Phase.IDLE, None

    @deadline("write")
    def write_lands(self, p: Process) -> Due:
        return (p.clock, self.write_ms) if p.phase is Phase.WRITING else None

    @invariant
    def exclusion(self, p: Process, q: Process) -> bool:
        """Two processes are never critical at once."""
        return not (p.phase is Phase.CRITICAL and q.phase is Phase.CRITICAL)

    @condition
    def waits_out_a_write(self) -> bool:
        return self.write_ms <= self.wait_ms

    @lemma
    def writers_began_before_the_last_write(self, p: Process, q: Process) -> bool:
        if p.phase is Phase.WAITING and q.phase is Phase.WRITING and self.lock is p:
            return p.clock <= q.clock
        return True

    @lemma
    def nobody_writes_over_a_critical_process(self, p: Process, q: Process) -> bool:
        return p.phase is not Phase.CRITICAL or (self.lock is p and q.phase is not Phase.WRITING)


if __name__ == "__main__":
    from leaseproof_proofs.search.explore import search

    result = search(Fischer(*map(int, sys.argv[1:] or ["4"])), "exclusion")
    print(result.summary())
    sys.exit(1 if result.counterexample else 3 if result.cut_short else 0)
