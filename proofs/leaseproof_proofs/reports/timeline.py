"""A counterexample as a few lines in real seconds."""

from collections.abc import Sequence

from leaseproof_model.claims import seconds
from leaseproof_proofs.trace import Event, Instant, Trace

_LONGEST_CYCLE = 6


def timeline(trace: Trace) -> list[str]:
    width = max(len(event.actor) for event in trace.events) if trace.events else 0
    lines, index = [], 0
    while index < len(trace.events):
        length, times = _cycle(trace.events, index)
        shown = trace.events[index : index + length]
        lines += [f"{_time(each.at_ms)}  {each.actor:<{width}}  {each.outcome}" for each in shown]
        index += length * times
        if times > 1:
            what = "that happens" if length == 1 else f"those {length} steps happen"
            lines.append(f"{_time(trace.events[index - 1].at_ms)}  {what} {times - 1} more times")
    lasts = f", and can stay so for {seconds(float(trace.lasts_ms))}" if trace.lasts_ms else ""
    return [*lines, f"{_time(trace.violated_at_ms)}  the claim is now false{lasts}"]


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
    return (one.actor, one.outcome) == (other.actor, other.outcome)
