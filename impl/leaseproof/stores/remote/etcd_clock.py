"""The etcd leader's clock, read off an etcd lease that is never renewed and outlasts any cluster.

Only the time that such a lease has left is believed, never that it has ended. An election, a
restart or a revocation sets the clock back, which can only make a record seem younger.
"""

import contextlib

from leaseproof.errors import StoreError
from leaseproof.stores.remote.etcd_gateway import Gateway

CLOCK_LEASE = str(0x6C65_6173_6570_7266)
"""One for the whole cluster. The id spells "leaseprf"."""
SLACK_MS = 2000
"""How much too low an age can be: each of its two readings is in whole seconds."""
_LIFETIME_S = 10**9


def read_clock(gateway: Gateway, least_term: int, timeout_s: float) -> int | None:
    """In seconds, rounded up. None if there is no clock, or no current leader vouches for it."""
    reply = gateway.call("lease/timetolive", {"ID": CLOCK_LEASE}, timeout_s)
    left_s, lifetime_s = int(reply.get("TTL", 0)), int(reply.get("grantedTTL", 0))
    # A deposed leader's clock has not been set back, and so is ahead of its successor's.
    is_current = int(reply["header"]["raft_term"]) >= least_term
    return lifetime_s - left_s if is_current and 0 < left_s <= lifetime_s else None


def read_or_start_clock(gateway: Gateway, least_term: int, timeout_s: float) -> int:
    reading = read_clock(gateway, least_term, timeout_s)
    if reading is None:
        with contextlib.suppress(StoreError):  # another client may have been first
            gateway.call("lease/grant", {"ID": CLOCK_LEASE, "TTL": _LIFETIME_S}, timeout_s)
        reading = read_clock(gateway, least_term, timeout_s)
    if reading is None:
        raise StoreError("it grants no etcd lease, or is electing a leader")
    return reading


def least_age_ms(then_s: int, now_s: int) -> int:
    return max(0, now_s - then_s - 1) * 1000
