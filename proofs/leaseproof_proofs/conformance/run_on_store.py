"""Runs the suite on a store's clients, at a lease that suits their latency."""

import math
import random
import secrets
from collections.abc import Sequence

from leaseproof import LeaseStore, StoreError
from leaseproof.system.clock import now_ms
from leaseproof_model.protocols.store import Reply
from leaseproof_proofs.conformance.run import Effort, Suite, noting_mismatch
from leaseproof_proofs.conformance.store.dialogue import LONGEST_LEASE_MS, NAMES, Dialogue
from leaseproof_proofs.conformance.store.oracle import Terms
from leaseproof_proofs.conformance.store.tour import random_run, tour

_SHORTEST_LEASE_MS = 30
_ROUND_TRIPS_A_LEASE = 25
_RUNS_A_RANDOM_RUN = 50
_MOST_TOURS = 5


def check_store(clients: Sequence[LeaseStore], effort: Effort) -> Suite:
    """While a slow or busy machine leaves some reply open to doubt, the tour is taken again with
    leases twice as long. If one still is, the verdict is unknown."""
    suite, seen = Suite("store", "real time"), set[str]()
    prefix = f"leaseproof-conform-{secrets.token_hex(6)}"
    terms = _terms(clients, prefix)
    with noting_mismatch(suite):
        for attempt in range(_MOST_TOURS):
            names = [f"{prefix}-{attempt}-{n}" for n in range(NAMES)]
            dialogue = Dialogue(clients, names, terms)
            try:
                suite.runs += 1
                tour(dialogue)
                for number in range(0 if attempt else math.ceil(effort.runs / _RUNS_A_RANDOM_RUN)):
                    suite.runs += 1
                    random_run(dialogue, random.Random(f"{effort.seed} {number}"))
            finally:
                suite.steps += dialogue.requests
                seen |= dialogue.certain_replies()
            if seen.issuperset(Reply):
                break
            terms = terms._replace(lease_ms=min(2 * terms.lease_ms, LONGEST_LEASE_MS))
    suite.reached = [reply.value for reply in Reply if reply in seen]
    if not suite.mismatch:
        suite.missed = [reply.value for reply in Reply if reply not in seen]
    return suite


def _terms(clients: Sequence[LeaseStore], unused_name: str) -> Terms:
    round_trips_ms = []
    for client in list(clients) * 5:
        sent_ms = now_ms()
        client.read(unused_name)
        round_trips_ms.append(now_ms() - sent_ms)
    store = clients[0]
    has_clock = getattr(store, "has_clock", True)
    # With no clock, the oracle counts from a client's own first look, which has no slack.
    slack_ms = store.slack_ms if has_clock else 0
    if not 0 <= slack_ms <= LONGEST_LEASE_MS / 2:
        raise StoreError(f"the suite needs a slack_ms from 0 to {LONGEST_LEASE_MS // 2}")
    # The quickest round trip, so that a busy machine does not make the run long.
    # A kept name outlasts its lease by one lease, and the slack must leave some of that.
    wanted_ms = max(_ROUND_TRIPS_A_LEASE * min(round_trips_ms), 2 * slack_ms)
    lease_ms = min(max(_SHORTEST_LEASE_MS, math.ceil(wanted_ms)), LONGEST_LEASE_MS)
    return Terms(lease_ms, slack_ms, has_clock)
