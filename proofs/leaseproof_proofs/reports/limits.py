"""Limits in words and as JSON."""

from collections.abc import Iterator, Sequence

from leaseproof_model import seconds
from leaseproof_proofs.reports.lines import paragraph, wrapped
from leaseproof_proofs.reports.notes import finite_or_none, notes_text, subjects_json
from leaseproof_proofs.tuning.limits import PropertyLimits
from leaseproof_proofs.tuning.ranges import Limit, contains
from leaseproof_proofs.verify.judging import overall
from leaseproof_proofs.verify.subject import Subject

_DERIVED = (
    "Each range moves one setting, as an edit of the file would. The search has been to each edge "
    "and just past it."
)
_SWEPT = (
    "Each range moves one duration, with the other settings and the number of members as they "
    "are. Searches cover every value in it. That witnesses are reachable and that time can pass "
    "is checked only at the values that are set."
)
_SPENT = "Not every edge was confirmed; a longer --timeout may help."
_SURVIVED = {
    "assume.pause": "a pause",
    "assume.store_outage": "an outage",
    "assume.store_latency": "a latency",
}


def limits_text(subject: Subject, found: Sequence[PropertyLimits]) -> Iterator[str]:
    for each in found:
        is_derived = subject.section_of(each.id).conditions_suffice
        shown = [x for x in each.limits if matters(x) or not is_derived]
        inexact = "and some values beyond" if is_derived else "and perhaps more"
        yield from paragraph(f"{each.id}: {_heading(each, bool(shown))}", "", "  ")
        yield from (limit_line(x, inexact) for x in shown)
        yield from (line for x in shown if x.obstacle for line in wrapped("why", x.obstacle))
        yield ""
    yield from notes_text(subject, with_figures=False)
    yield from (f"{each.meaning}: {seconds(each.ms)}" for each in subject.figures().values())
    yield from paragraph(_rests_on(subject, found))
    yield f"{subject.label}: {overall(each.verdict for each in found)}"


def limits_json(subject: Subject, found: Sequence[PropertyLimits]) -> dict[str, object]:
    limits = [limit for each in found for limit in each.limits]
    return {
        **subjects_json([subject]),
        "profile": subject.profile,
        "limits": [limit_json(x) for x in limits if x.range and x.unit == "ms"],
        "other_limits": [limit_json(x) for x in limits if x.range and x.unit != "ms"],
        "no_value_helps": [
            {"property": x.property, "setting": x.setting} for x in limits if not x.range
        ],
        "worst_ms": {name: finite_or_none(each.ms) for name, each in subject.figures().items()},
        "rests_on": _rests_on(subject, found),
    }


def _heading(found: PropertyLimits, has_limits: bool) -> str:
    if found.doubt:
        return found.doubt
    if not found.limits:
        return f"{'holds' if found.holds else 'is violated'}, and has no duration to move"
    if found.holds:
        return "holds while" if has_limits else "holds at every valid timing"
    return "is violated, and would hold with" if has_limits else "is violated; no one setting helps"


def _rests_on(subject: Subject, found: Sequence[PropertyLimits]) -> str:
    if not all(limit.confirmed for each in found for limit in each.limits):
        return _SPENT
    ways = (_DERIVED if each.conditions_suffice else _SWEPT for each in subject.sections.values())
    return " ".join(dict.fromkeys(ways))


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


def limit_line(limit: Limit, inexact: str) -> str:
    start, words = f"  {limit.setting:<29}{amount(limit, limit.now):>10}   ", span(limit)
    if limit.range is None and not limit.exact:
        return f"{start}none of the values tried"
    if limit.setting in _SURVIVED and words.startswith("up to"):
        words = f"you survive {_SURVIVED[limit.setting]} of {words}"
    notes = ["OUTSIDE"] * (not contains(limit)) + ["not confirmed"] * (not limit.confirmed)
    notes += [inexact] * (not limit.exact)
    return start + ", ".join([words, *notes])


def limit_json(limit: Limit) -> dict[str, object]:
    least, most = limit.range or (None, None)
    return {
        "property": limit.property,
        "setting": limit.setting,
        f"min_{limit.unit}": least,
        f"max_{limit.unit}": most,
        "confirmed": limit.confirmed,
        "exact": limit.exact,
        "obstacle": limit.obstacle,
    }
