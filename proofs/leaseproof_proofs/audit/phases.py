"""The orders in which an owner's events can come, read off the model by exploring it."""

import functools
from typing import NamedTuple

from leaseproof_model.protocols.common import untimed
from leaseproof_model.protocols.heartbeat.model import Bounds, Heartbeat, Hold
from leaseproof_model.protocols.heartbeat.reductions import AlreadyAbandoned, AnyRivals
from leaseproof_model.protocols.lease import Call
from leaseproof_model.protocols.variants import combined
from leaseproof_model.semantics.concrete import Concrete, State
from leaseproof_proofs.audit import schema


class Phase(NamedTuple):
    """As much of the model's state as its owner can see."""

    hold: Hold
    awaits_reply: bool


Phases = frozenset[Phase]
"""Where a hold may be: one phase, unless its beginning is not in the log."""

BEFORE: Phases = frozenset([Phase(Hold.NONE, False)])

_EVENTS: dict[str, type[schema.Step]] = {
    "acquire": schema.Acquire,
    "hear_grant": schema.Granted,
    "hear_refusal": schema.Refused,
    "hear_error": schema.Failed,
    "time_out": schema.Failed,
    "renew": schema.Renew,
    "hear_renewal": schema.Renewed,
    "finish": schema.Release,
    "withdraw": schema.Release,
    "crash": schema.Leave,
    "leave": schema.Released,
}


@functools.cache
def after(phases: Phases, event: type[schema.Step]) -> Phases:
    """Empty if the model has no such step."""
    return frozenset(end for start, kind, end in _steps() if kind is event and start in phases)


@functools.cache
def anywhere() -> Phases:
    return frozenset(start for start, _, _ in _steps())


def expected(phases: Phases) -> list[str]:
    return sorted({kind.__name__.lower() for start, kind, _ in _steps() if start in phases})


@functools.cache
def _steps() -> frozenset[tuple[Phase, type[schema.Step], Phase]]:
    model = combined(Heartbeat, AnyRivals, AlreadyAbandoned)(1, untimed(Bounds), pace="sent")
    concrete, (owner,) = Concrete(model), model.owners
    finite = [slot.kind == "finite" for slot in concrete.layout.slots]
    # A log says when the work really stops, so the model's work can last until the release.
    actions = [call for call in concrete.layout.calls("action") if call.name != "work_dies"]

    def phase(state: State) -> Phase:
        concrete.look_at(state)
        return Phase(owner.hold, owner.call is not Call.NONE)

    steps, seen, pending = set(), set(), [concrete.initial]
    while pending:
        state = pending.pop()
        for call in actions:
            for successor, *_ in concrete.steps(state, call):
                start, end = phase(state), phase(successor)
                if event := _event_of(call.name, start, end):
                    steps.add((start, event, end))
                key = tuple(value for value, keep in zip(successor, finite, strict=True) if keep)
                if key not in seen:
                    seen.add(key)
                    pending.append(successor)
    return frozenset(steps)


def _event_of(action: str, start: Phase, end: Phase) -> type[schema.Step] | None:
    if (start.hold, end.hold) == (Hold.RENEWING, Hold.ENDING):
        return schema.Lost
    event = _EVENTS.get(action)
    if event is schema.Granted and end.hold is Hold.WAITING:
        return schema.Failed
    # A reply and the renewal that is due at once are one step there, and two events here.
    return None if event and issubclass(event, schema.Reply) and end.awaits_reply else event
