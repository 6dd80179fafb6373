"""Which faults a seed stands for, and how they are shared among lanes that run side by side."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaseproof_proofs.torture.timing import LEASE_MS, MARGIN_MS, PAUSE_MS

_SHORT_MS = (PAUSE_MS - 200, PAUSE_MS - 50)
_LONG_MS = (PAUSE_MS + 100, LEASE_MS + 900)
_PAST_EXPIRY_MS = (LEASE_MS + 200, LEASE_MS + 600)

_SIGNALS = {
    "kill": (0, 0),
    "short-pause": _SHORT_MS,
    "long-pause": _LONG_MS,
    "pause-past-takeover": (0, 300),  # from the takeover
}
_CUTS = {
    "black-hole": _LONG_MS,
    "lost-replies": _LONG_MS,
    "refusal": _LONG_MS,
    "pause-at-deadline": _SHORT_MS,
}
# For a restore, the length is the age of the backup.
RESTARTS = {"restart": (0, 0), "wiped-restart": (0, 0), "restored-restart": (100, 2 * LEASE_MS)}
FREEZES = {"frozen-server": _PAST_EXPIRY_MS, "frozen-writer": _PAST_EXPIRY_MS}
_LENGTHS_MS = _SIGNALS | _CUTS | RESTARTS | FREEZES | {"frozen-leader": (1000, 2 * LEASE_MS)}

_MOST_LANES = 12
_FAULTS_PER_SERVER_FAULT = 15
_FAULTS_PER_SERVER_FAULT_AT_FIRST = 6


class Fault(NamedTuple):
    kind: str
    after_ms: float
    """From when a holder begins; for the server, the calm before it."""
    length_ms: float


class Plan(NamedTuple):
    lanes: list[list[Fault]]
    """For each lease name, what befalls its holders."""
    server: list[Fault]


def plan(store: str, faults: int, seed: int) -> Plan:
    chance = random.Random(seed)
    if store == "sqlite":
        holder_kinds, server_kinds = [*_SIGNALS], ["frozen-writer"]
    else:
        others = [*RESTARTS, *["frozen-leader"] * (store == "etcd")]
        holder_kinds = [*_SIGNALS, *_CUTS]
        server_kinds = ["frozen-server", *chance.sample(others, len(others))]
    # A server's faults take long and hit every holder, so they are few, but each kind comes early.
    each_once = min(len(server_kinds), faults // _FAULTS_PER_SERVER_FAULT_AT_FIRST)
    on_server = max(faults // _FAULTS_PER_SERVER_FAULT, each_once)
    on_holders = list(itertools.islice(_draw(holder_kinds, chance, 1000), faults - on_server))
    lanes = min(_MOST_LANES, len(on_holders))
    server = list(itertools.islice(_draw(server_kinds, chance, LEASE_MS), on_server))
    if server:  # the first faults on holders play out undisturbed
        server[0] = server[0]._replace(after_ms=LEASE_MS + MARGIN_MS)
    return Plan([on_holders[lane::lanes] for lane in range(lanes)], server)


def _draw(kinds: Sequence[str], chance: random.Random, latest_ms: int) -> Iterator[Fault]:
    """The first of each kind is prompt and long, so that a short run tries it in earnest."""
    for kind in kinds:
        yield Fault(kind, 0, _LENGTHS_MS[kind][1])
    while True:
        for kind in chance.sample(kinds, len(kinds)):
            after_ms = chance.uniform(0, latest_ms)
            yield Fault(kind, after_ms, chance.uniform(*_LENGTHS_MS[kind]))
