"""A duration on a drifting clock, as the real times between which it can end."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

from leaseproof_model.language import Model, ModelError, require
from leaseproof_model.semantics.terms import Quotient, Symbol


class Span(NamedTuple):
    """The real times, in milliseconds, between which a timer can end."""

    earliest: float
    latest: float


ANY_TIME = Span(0, math.inf)
"""The span of a timer that can end at once, or never."""


def drifting(duration_ms: float, drift: Fraction) -> Span:
    """When a duration can end, on a clock whose rate is wrong by up to `drift`.

    Both ends are rounded outwards to whole milliseconds. Nothing else in a model is rounded.
    """
    if not isinstance(drift, Fraction | int) or not 0 <= drift < 1:
        raise ModelError("a clock's rate error must be a Fraction, at least 0 and below 1")
    whole, error = drift.denominator, drift.numerator
    if isinstance(duration_ms, Symbol):
        return _symbolic_span(duration_ms, drift)
    if isinstance(duration_ms, float) and math.isinf(duration_ms):
        return Span(duration_ms, duration_ms)
    scaled = (Fraction(duration_ms) if isinstance(duration_ms, float) else duration_ms) * whole
    return Span(scaled // (whole + error), -(-scaled // (whole - error)))


def _symbolic_span(duration: Any, drift: Fraction) -> Span:
    if not drift:
        return Span(duration, duration)
    whole, error = drift.denominator, drift.numerator
    name = f"{duration} on a clock {float(drift * 10**6):.15g} ppm"
    ends: Any = (
        Symbol(Quotient(f"{name} fast", (duration * whole).linear, whole + error)),
        Symbol(
            Quotient(f"{name} slow", (duration * whole + whole - error - 1).linear, whole - error)
        ),
    )
    return Span(*ends)


def has_passed(model: Model, clock: float, span: Span) -> bool:
    """Whether a party's own clock says that `span` is over. Inside the span, it may say either."""
    passed = model.either()
    require(clock >= span.earliest if passed else clock < span.latest)
    return passed
