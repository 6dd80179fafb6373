"""A run of a model with a time for each step."""

from dataclasses import dataclass
from fractions import Fraction

Instant = int | Fraction
"""Milliseconds from the start; a fraction only where no whole number fits the guards."""


@dataclass(frozen=True)
class Event:
    at_ms: Instant
    actor: str
    action: str
    members: tuple[str, ...]
    outcome: str
    state: tuple[object, ...]
    """The model's state afterwards."""


@dataclass(frozen=True)
class Trace:
    events: tuple[Event, ...]
    violated_at_ms: Instant
    lasts_ms: Instant | None
    """How long the violation can go on before something else must happen; None: without end."""
