"""The clock that leases are timed on: it never steps, and it runs on through a suspend."""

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

    def _now_ns() -> int:
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - _OFFSET_NS

elif sys.platform == "darwin":

    def _now_ns() -> int:
        # Unlike time.monotonic(), this one counts sleep on macOS.
        return time.clock_gettime_ns(time.CLOCK_MONOTONIC)

else:
    _now_ns = time.monotonic_ns


def now_ms() -> float:
    """Milliseconds since boot. The fraction is kept, so that no lease ends early by rounding."""
    return _now_ns() / 1e6


def wall_ms() -> float:
    """Milliseconds since 1970, for times that other hosts read. No lease is timed on it."""
    return time.time_ns() / 1e6
