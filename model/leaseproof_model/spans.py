"""A duration on a drifting clock, as the real times between which it can end."""

import math
from fractions import Fraction
from typing import NamedTuple

from leaseproof_model.language import Model, require


class Span(NamedTuple):
    earliest: float
    latest: float


ANY_TIME = Span(0, math.inf)


def drifting(duration_ms: float, drift: Fraction) -> Span:
    """The only rounding there is: once, outwards, to whole milliseconds."""
    whole, error = drift.denominator, drift.numerator
    scaled = (int(duration_ms) if isinstance(duration_ms, float) else duration_ms) * whole
    return Span(scaled // (whole + error), (scaled + (whole - error - 1)) // (whole - error))


def has_passed(model: Model, clock: float, span: Span) -> bool:
    """Whether a party's own clock says that `span` is over. Inside the span, it may say either."""
    passed = model.either()
    require(clock >= span.earliest if passed else clock < span.latest)
    return passed
