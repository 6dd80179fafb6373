"""The clock that leases are timed on: it never steps, and it runs on through a suspend."""

import functools
import sys
import time
from pathlib import Path

if sys.platform == "linux":

    def _namespace_offset_ns() -> int:
        """Undo a container's time namespace, so that all processes on a host agree."""
        offsets = Path("/proc/self/timens_offsets")
        for line in offsets.read_text().splitlines() if offsets.exists() else ():
            clock, seconds, nanoseconds = line.split()
            if clock in ("boottime", str(time.CLOCK_BOOTTIME)):
                return int(seconds) * 10**9 + int(nanoseconds)
        return 0

    _OFFSET_NS = _namespace_offset_ns()

    _now_ns = functools.partial(time.clock_gettime_ns, time.CLOCK_BOOTTIME)

elif sys.platform == "darwin":
    # Unlike time.monotonic(), this one counts sleep on macOS.
    _now_ns, _OFFSET_NS = functools.partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC), 0

else:
    _now_ns, _OFFSET_NS = time.monotonic_ns, 0


def now_ms() -> float:
    """Milliseconds since boot. The fraction is kept, so that no lease ends early by rounding."""
    return (_now_ns() - _OFFSET_NS) / 1e6


def wall_ms() -> float:
    """Milliseconds since 1970, for times that other hosts read. No lease is timed on it."""
    return time.time_ns() / 1e6
