"""Times one supervisor beat over many idle loops: python benchmarks/beats.py"""

import statistics
import tempfile
import time

import leaseproof
from measure import show


def beat_seconds(loops: int) -> float:
    """The median of three beats, after one that makes the first stamps."""
    with tempfile.TemporaryDirectory() as root:
        for number in range(loops):
            leaseproof.add_loop(root, f"loop-{number}")
        times = []
        for _ in range(4):
            started = time.perf_counter()
            summary = leaseproof.run_supervisor_beat(root, env={}, run_tick_fn=lambda *_: None)
            times.append(time.perf_counter() - started)
            if len(summary.ticked) != loops:
                raise SystemExit(f"only {len(summary.ticked)} of {loops} loops were ticked")
        return statistics.median(times[1:])


def main() -> None:
    small, large = beat_seconds(1000), beat_seconds(10_000)
    show("a beat over 1,000 idle loops", small, 2, "s")
    show("a beat over 10,000, against that", large / small, 12, "x")


if __name__ == "__main__":
    main()
