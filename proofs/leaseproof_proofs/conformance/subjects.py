"""The models that conformance is run on, at timings small enough for every tie to come up."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from leaseproof_model import Model
from leaseproof_model.protocols.assumptions import Assumptions
from leaseproof_model.protocols.heartbeat import networks
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.protocols.supervisor.claims import SupervisorDesign
from leaseproof_model.protocols.supervisor.healthy import Healthy
from leaseproof_model.protocols.turn_lock.claims import TurnLockDesign
from leaseproof_model.protocols.turn_lock.reductions import NoProbes
from leaseproof_proofs.sources.designs import Design

# Too slow to stop, so that owners overlap and the code that runs then is reached too.
_ASSUME = Assumptions(
    pause=3,
    stop=4,
    clock_drift=Fraction(0),
    store_latency=1,
    store_outage=6,
    clock_skew=0,
    cold_start=5,
    registration=3,
    longest_turn=20,
)


class Subject(NamedTuple):
    section: str
    variant: str
    design: Design
    model: Callable[[], Model]


def subjects() -> Iterator[Subject]:
    yield from _heartbeats()
    yield from _supervisors()
    yield from _turn_locks()


def _heartbeat(pace: str = "sent") -> HeartbeatDesign:
    return HeartbeatDesign(_ASSUME, 12, 5, 2, 3, 4, pace)


def _heartbeats() -> Iterator[Subject]:
    def subject(
        variant: str, pace: str, owners: int, *network: type[Model], writes: bool
    ) -> Subject:
        design = _heartbeat(pace)
        build = design.model(design.bounds(), *network, writes=writes)
        return Subject("heartbeat", variant, design, lambda: build(owners))

    yield subject("hostile network", "sent", 2, writes=False)
    yield subject("one outage, settled pace, writes", "settled", 1, networks.Healthy, writes=True)


def _supervisors() -> Iterator[Subject]:
    def subject(
        variant: str, period: int, loops: int, skew: int, *world: type[Model], **switches: bool
    ) -> Subject:
        assume = _ASSUME._replace(clock_skew=skew)
        design = SupervisorDesign(assume, 5, 12, 6, period, Fraction(3, 2), loops)
        build = design.model(design.bounds(), *world, **switches)
        return Subject("supervisor", variant, design, lambda: build(2))

    yield subject("hostile network, writes", 4, 1, 0, writes=True)
    yield subject("hostile network, stamps", 6, 1, 6, stamps=True)
    yield subject("healthy", 8, 1, 1, Healthy, stamps=True)
    yield subject("healthy, other loops", 8, 2, 0, Healthy, stamps=True)


def _turn_locks() -> Iterator[Subject]:
    plain = TurnLockDesign(_ASSUME, None, ttl=16, grace=9, terminal_grace=4)
    yield Subject("turn_lock", "no guard", plain, lambda: plain.model()(2))
    design = TurnLockDesign(_ASSUME, _heartbeat(), ttl=16, grace=13, terminal_grace=6)
    yield Subject(
        "turn_lock", "guard, any forced release", design, lambda: design.model(NoProbes)(2)
    )
    yield Subject("turn_lock", "guard and probes", design, lambda: design.model()(1))
