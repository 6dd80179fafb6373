"""What a command may spend before its answer is "unknown", and how its searches run."""

import contextlib
import os
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

_MOST_THREADS = 16
_MOST_MEMORY_MB = 4096


def _cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, _MOST_THREADS)


def _memory_mb() -> int:
    """Half of what the machine or its container has, so that the budget ends a search first."""
    sizes = [2 * _MOST_MEMORY_MB << 20]
    with contextlib.suppress(AttributeError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(sizes) >> 21


@dataclass(frozen=True)
class Budget:
    seconds: float = 300
    memory_mb: int = _memory_mb()
    started: float = field(default_factory=time.monotonic)
    on_look: Callable[[], object] = bool
    """Called whenever work looks at the time, which long work does often."""
    states: int = 100_000_000
    threads: int = _cores()
    symmetry: bool = True

    @classmethod
    def of(cls, options: Namespace) -> Budget:
        return cls(
            options.timeout,
            options.max_memory,
            states=options.max_states,
            threads=options.threads,
            symmetry=options.symmetry,
        )

    def seconds_left(self) -> float:
        self.on_look()
        return self.seconds - (time.monotonic() - self.started)
