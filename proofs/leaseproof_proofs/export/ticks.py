"""A model's traced rules, with every timing as a whole number of ticks."""

import math
from collections.abc import Callable, Iterator

from leaseproof_model import Model, ModelError
from leaseproof_model.semantics import tracing
from leaseproof_model.semantics.layout import Call, Layout
from leaseproof_model.semantics.tracing import Guard
from leaseproof_proofs.search.constraints import ClockTest, Move, Updates, possible_moves

Cases = dict[Call, list[Move]]

_LARGEST_IN_TLC = 2**31 - 3  # its integers have 32 bits, and a capped clock is still raised by 1


class TooManyTicksError(ModelError):
    pass


class Ticked:
    """The ways to take each action, to break the invariant, and to miss each deadline.

    A timing that is no multiple of the tick is rounded so as to add behaviours, never to lose one.
    """

    def __init__(self, model: Model, invariant: str, tick_ms: int | None = None) -> None:
        if tick_ms is not None and tick_ms < 1:
            raise ValueError("a tick is at least 1 ms")
        self.layout = layout = Layout(model)
        actions = {call: list(_steps(layout, call)) for call in layout.calls("action")}
        breaches = {call: list(_breaches(layout, call)) for call in layout.named(invariant)}
        misses = {call: list(_misses(layout, call)) for call in layout.calls("deadline")}
        guards = _clock_tests(actions) | _clock_tests(breaches)
        timings = {test.constant for test in guards | _clock_tests(misses)}
        self.tick_ms = tick = tick_ms or _exact_tick(timings, any(t.strict for t in guards))
        self.rounded_ms = sorted(timing for timing in timings if timing % tick)
        self.strict_ms = sorted({t.constant for t in guards if t.strict and not t.constant % tick})
        self.longest = -(-max(timings, default=0) // tick)
        if self.longest > _LARGEST_IN_TLC:
            raise TooManyTicksError(
                f"{max(timings)} ms is too many ticks for TLC; give a longer tick"
            )
        self.actions = _mapped(actions, self._guard_in_ticks)
        self.breaches = _mapped(breaches, self._guard_in_ticks)
        self.misses = _mapped(misses, lambda t: t._replace(constant=-(-t.constant // tick)))

    def _guard_in_ticks(self, test: ClockTest) -> ClockTest:
        ticks, rest = divmod(test.constant, self.tick_ms)
        if rest:
            return test._replace(constant=ticks + test.upper, strict=False)
        return test._replace(constant=ticks)


def _exact_tick(timings: set[int], any_strict: bool) -> int:
    """The longest that rounds nothing. A strict guard also needs an instant between two timings."""
    common = math.gcd(*timings) or 2
    if not any_strict:
        return common
    factors = (n for n in range(2, math.isqrt(common) + 1) if not common % n)
    return common // next(factors, common)


def _steps(layout: Layout, action: Call) -> Iterator[Move]:
    for rule in tracing.rules(layout, action):
        yield from _possible(layout, rule.guard, rule.updates)


def _breaches(layout: Layout, invariant: Call) -> Iterator[Move]:
    for guard in tracing.cases(layout, invariant, False):
        yield from _possible(layout, guard, {})


def _misses(layout: Layout, deadline: Call) -> Iterator[Move]:
    for limit in tracing.limits(layout, deadline):
        if limit.bound.terms:
            raise ModelError("TLA+ needs numbers for timings")
        starts_running = all(layout.slots[n].start in each for n, each in limit.guard.tests)
        if limit.bound.constant < 0 and starts_running:
            raise ModelError("the initial state has already missed a deadline")
        late = ClockTest(limit.slot, upper=False, constant=limit.bound.constant, strict=True)
        yield Move(limit.guard.tests, (late,), (), {}, {})


def _possible(layout: Layout, guard: Guard, updates: Updates) -> Iterator[Move]:
    """One move stands for each place of a raised token: the TLA+ makes that choice."""
    return (x for x in possible_moves(layout, guard, updates) if 2 not in x.rank_steps.values())


def _clock_tests(cases: Cases) -> set[ClockTest]:
    return {test for each in cases.values() for move in each for test in move.clock_tests}


def _mapped(cases: Cases, change: Callable[[ClockTest], ClockTest]) -> Cases:
    return {
        call: [move._replace(clock_tests=tuple(map(change, move.clock_tests))) for move in each]
        for call, each in cases.items()
    }
