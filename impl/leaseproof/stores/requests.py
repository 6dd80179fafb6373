"""The requests that a store must answer. They are defined beside the holder that sends them."""

from leaseproof.lease.requests import *  # noqa: F403
