"""What the claims of several protocols have in common."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from leaseproof_model import (
    ANY_TIME,
    Claim,
    Inequality,
    Model,
    Premises,
    Span,
    Term,
    Theorem,
    seconds,
    symbols,
    well_formed,
)

HOSTILE = (
    "any request may be delayed for ever, lost, or applied with its reply lost, "
    "any number of abandoned requests may still land, and any holder may crash"
)
DURABLE = "the store keeps its data (`leaseproof prove` covers a heartbeat on one that does not)"
STEADY = "the store neither loses its data nor restarts so that grants must wait"
ONE_OWNER = "one owner among any number of rivals"

fencing_claim = partial(
    Claim,
    violation="the store accepts a write, or gives a token, that is out of date",
    has_duration=False,
    invariant="no_stale_write",
    assumptions=("no bound on any pause, delay or clock", HOSTILE, DURABLE),
)


def for_all_timings(
    timings: Sequence[Any],
    model: Callable[..., Callable[[int], Model]],
    premises: Callable[..., Premises],
    lemmas: Sequence[str],
    *,
    expected: bool = True,
) -> Theorem:
    """`model` and `premises` take the named tuples in `timings`, or symbols in their place."""
    symbolic = [each and symbols("", each) for each in timings]
    return Theorem(
        model(*symbolic), lemmas, premises(*symbolic), premises(*timings), expected=expected
    )


def facts_about(timings: NamedTuple, *names: str) -> list[Inequality]:
    return well_formed(**{name: getattr(timings, name) for name in names})


def untimed[T: NamedTuple](kind: type[T]) -> T:
    """Timings at which anything can happen at any time."""
    hints = kind.__annotations__.values()
    return kind._make(ANY_TIME if hint is Span else math.inf for hint in hints)


def earliest_end(setting: str, span: Span) -> Term:
    """Of a span that the store's clock counts."""
    return Term(f"{setting} - store_clock_step on a fast clock", span.earliest)


def terms(**ms: float) -> list[Term]:
    """Each is labelled with its keyword."""
    return [Term(*each) for each in ms.items()]


def total(parts: Sequence[Term]) -> float:
    return sum(term.ms for term in parts)


def least_slack(conditions: Sequence[Inequality]) -> float:
    return min((each.slack_ms for each in conditions), default=math.inf)


def unfenced(left: Sequence[Term], right: Term, repair: str, *, strict: bool = True) -> Inequality:
    """A condition for which fencing is no substitute."""
    return Inequality(left, [right], strict, repair, otherwise="bound it")


def takes_over(waits: Sequence[Term], bound: float, repair: str) -> Inequality:
    return unfenced(waits, Term("the takeover bound", bound), repair, strict=False)


def through(outage: float) -> str:
    return "through " + (
        f"an outage of {seconds(outage)}" if outage else "the latency, but no outage"
    )
