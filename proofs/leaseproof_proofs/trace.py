"""A run of a model with a time for each step."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from leaseproof_model import Record
from leaseproof_model.language import Tags
from leaseproof_model.semantics.concrete import State, Step
from leaseproof_model.semantics.layout import Call, Layout

Instant = int | Fraction
"""Milliseconds from the start; a fraction only where no whole number fits the guards."""


class Change(NamedTuple):
    """Its values are as JSON has them: a member or an enum by its name, and a clock in ms."""

    field: str
    before: object
    after: object
    is_clock: bool


@dataclass(frozen=True)
class Event:
    at_ms: Instant
    actor: str
    action: str
    members: tuple[str, ...]
    outcome: str
    state: tuple[object, ...]
    """The model's state afterwards."""
    parameters: tuple[str, ...] = ()
    """The name of each of `members`, in the action."""
    changes: tuple[Change, ...] = ()
    is_narrated: bool = False
    """Its outcome says all that a reader needs, who has never seen the model's fields."""
    tags: Tags = frozendict()

    @classmethod
    def of(cls, layout: Layout, call: Call, at_ms: Instant, before: State, step: Step) -> Event:
        kind = type(layout.model)
        names = _parameters(getattr(kind, call.name))
        changes = (
            Change(slot.name, _plain(old), _plain(new), slot.kind == "clock")
            for slot, old, new in zip(layout.slots, before, step.state, strict=True)
            if old != new
        )
        return cls(
            at_ms,
            call.actor,
            call.name,
            tuple(map(repr, call.members)),
            step.outcome,
            step.state,
            tuple(names[: len(call.members)]),
            tuple(changes),
            is_narrated=kind.__module__.startswith("leaseproof_model.protocols."),
            tags=step.tags,
        )


@functools.lru_cache(256)
def _parameters(method: Callable[..., object]) -> list[str]:
    return list(inspect.signature(method).parameters)[1:]


def _plain(value: object) -> object:
    match value:
        case Enum():
            return value.name
        case Fraction():
            return float(value)
        case Record() | bytes():
            return repr(value)
    return value


class Longest(NamedTuple):
    """How long an invariant can stay false without a break, in any run. Infinity is for ever."""

    ms: float
    is_exact: bool
    """If not, it is at least that."""


@dataclass(frozen=True)
class Trace:
    events: tuple[Event, ...]
    violated_at_ms: Instant
    lasts_ms: Instant | None
    """How long the violation can go on before something else must happen; None: without end."""
    longest: Longest | None = None
