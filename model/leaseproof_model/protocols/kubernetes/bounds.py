"""The timings that the three models of leader election share, in real milliseconds."""

from typing import NamedTuple

from leaseproof_model import Span


class Bounds(NamedTuple):
    period: Span
    """The leader's sleep after a success, and the period of its retries."""
    window: Span
    """From the end of that sleep until the leader gives up."""
    timeout: Span
    """Of one request."""
    release: float
    """The longest that the leader waits for a release that does not land."""
    expiry: Span
    """How long a follower must see the record unchanged."""
    poll: Span
    """A follower's sleep, with its jitter."""
    blind: float
    """For how long after a change a renewal can leave the record looking the same."""
    pause: float
    stop: float
    latency: float
