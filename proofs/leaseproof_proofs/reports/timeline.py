"""A counterexample as a few lines in real seconds."""

import math
from collections.abc import Sequence

from leaseproof_model.claims import seconds
from leaseproof_proofs.reports.lines import paragraph
from leaseproof_proofs.trace import Change, Event, Instant, Longest, Trace

_LONGEST_CYCLE = 6
_DEEPEST_INDENT = 40


def timeline(trace: Trace, longest: Longest | None = None) -> list[str]:
    width = max(len(event.actor) for event in trace.events) if trace.events else 0
    lines, index = [], 0
    while index < len(trace.events):
        length, times = _cycle(trace.events, index)
        shown = trace.events[index : index + length]
        for event in shown:
            start = f"{_time(event.at_ms)}  {event.actor:<{width}}  "
            lines += paragraph(step_text(event), start, " " * min(len(start), _DEEPEST_INDENT))
        index += length * times
        if times > 1:
            what = "that happens" if length == 1 else f"those {length} steps happen"
            lines.append(f"{_time(trace.events[index - 1].at_ms)}  {what} {times - 1} more times")
    lasts = f", and can stay so {length_text(longest)}" if longest and longest.ms else ""
    lasts += " at worst" * bool(longest and longest.is_exact and 0 < longest.ms < math.inf)
    return [*lines, f"{_time(trace.violated_at_ms)}  the claim is now false{lasts}"]


def length_text(longest: Longest) -> str:
    if longest.ms == math.inf:
        return "for ever"
    if not longest.is_exact:
        return f"for at least {seconds(longest.ms)}"
    return f"for {seconds(longest.ms)}" if longest.ms else "for an instant"


def step_text(event: Event) -> str:
    """As in "hand over (taker = bo): holder = bo". Its actor is not named again."""
    if event.is_narrated:
        return event.outcome
    named = zip(event.parameters, event.members, strict=False)
    others = ", ".join(f"{name} = {member}" for name, member in named if member != event.actor)
    changes = ", ".join(f"{each.field} = {_value(each)}" for each in event.changes)
    return f"{event.outcome}{f' ({others})' * bool(others)}: {changes or 'nothing changes'}"


def step_json(event: Event) -> dict[str, object]:
    return {
        "at_ms": event.at_ms if isinstance(event.at_ms, int) else float(event.at_ms),
        "actor": event.actor,
        "action": event.action,
        "parameters": dict(zip(event.parameters, event.members, strict=False)),
        "outcome": event.outcome,
        "changes": {x.field: {"before": x.before, "after": x.after} for x in event.changes},
    }


def _value(change: Change) -> object:
    after = change.after
    return seconds(after) if change.is_clock and isinstance(after, int | float) else after


def _time(at_ms: Instant) -> str:
    return f"{float(at_ms) / 1000:9.3f} s"


def _cycle(events: Sequence[Event], start: int) -> tuple[int, int]:
    """The length of a block that starts here, and how often it comes in a row, if at least 3."""
    for length in range(1, _LONGEST_CYCLE + 1):
        end = start + length
        while end < len(events) and _same(events[end], events[end - length]):
            end += 1
        if (times := (end - start) // length) >= 3:
            return length, times
    return 1, 1


def _same(one: Event, other: Event) -> bool:
    """Steps that differ in their tags are never folded, however alike they read."""
    return (one.actor, one.tags, step_text(one)) == (other.actor, other.tags, step_text(other))
