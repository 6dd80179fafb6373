"""Limits in words and as JSON."""

from leaseproof_model.claims import seconds
from leaseproof_proofs.tuning.limits import Limit, contains

_SURVIVED = {
    "assume.pause": "a pause",
    "assume.store_outage": "an outage",
    "assume.store_latency": "a latency",
}


def amount(limit: Limit, value: float) -> str:
    return seconds(value) if limit.unit == "ms" else f"{value:g}{' ppm' * (limit.unit == 'ppm')}"


def span(limit: Limit) -> str:
    match limit.range:
        case None:
            return "no value"
        case (None, None):
            return "any value"
        case (None, int(most)):
            return f"up to {amount(limit, most)}"
        case (int(least), None):
            return f"at least {amount(limit, least)}"
    return " to ".join(amount(limit, edge or 0) for edge in limit.range)


def matters(limit: Limit) -> bool:
    return limit.range is not None and limit.range != (None, None)


def limit_line(limit: Limit, inexact: str = "and some values beyond") -> str:
    words = span(limit)
    if limit.range is None and not limit.exact:
        return f"  {limit.setting:<29}{amount(limit, limit.now):>10}   none of the values tried"
    if limit.setting in _SURVIVED and words.startswith("up to"):
        words = f"you survive {_SURVIVED[limit.setting]} of {words}"
    notes = ["OUTSIDE"] * (not contains(limit)) + ["not confirmed"] * (not limit.confirmed)
    notes += [inexact] * (not limit.exact)
    return f"  {limit.setting:<29}{amount(limit, limit.now):>10}   {', '.join([words, *notes])}"


def limit_json(limit: Limit) -> dict[str, object]:
    least, most = limit.range or (None, None)
    unit = limit.unit
    place = {"property": limit.property, "setting": limit.setting}
    return place | {
        f"min_{unit}": least,
        f"max_{unit}": most,
        "confirmed": limit.confirmed,
        "exact": limit.exact,
        "obstacle": limit.obstacle,
    }
