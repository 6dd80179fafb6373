"""The Hypothesis state machine that chooses what the code is asked to do, and when."""

import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import Flaky
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

from leaseproof_model import Model
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_model.semantics.layout import Call
from leaseproof_proofs.binding.calling import Caller, no_dropped_coroutines
from leaseproof_proofs.binding.declaration import Binding
from leaseproof_proofs.binding.follower import timings_by_clock
from leaseproof_proofs.binding.run import MismatchError, Run
from leaseproof_proofs.sources.models.vetting import vet


@dataclass
class Coverage:
    """How often, over all runs, the code took each action and refused each attempt."""

    taken: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)


def assert_conforms[M: Model](
    model: M,
    bind: Callable[[M], Binding | Awaitable[Binding]],
    *,
    step_ms: int = 1,
    runs: int = 100,
    steps: int = 30,
    seed: int = 0,
) -> Coverage:
    """Fails with a shrunk run if the code departs from the model, or if an action never happens.

    `bind` gives a fresh instance of the code for each run. Time stops at each of the model's
    timings, and `step_ms` to either side of it. `bind`, and each function in the binding, may be
    async.
    """
    __tracebackhide__ = True
    if min(step_ms, runs, steps) < 1:
        raise ValueError("step_ms, runs and steps must each be at least 1")
    vet(model)
    concrete, coverage, mismatches = Concrete(model), Coverage(), list[MismatchError]()
    calls, timings = concrete.layout.calls("action"), timings_by_clock(concrete.layout)

    def noting(step: Callable[[], object]) -> None:
        try:
            step()
        except MismatchError as mismatch:
            mismatches.append(mismatch)
        else:
            return
        # Raised from one place, so that Hypothesis shrinks any mismatch to any simpler one.
        raise MismatchError

    class Machine(RuleBasedStateMachine):
        binding: Binding | None = None
        run: Run

        def __init__(self) -> None:
            super().__init__()
            self.caller = Caller()

        @initialize()
        def start(self) -> None:
            self.binding = binding = self.caller(bind, model)
            noting(lambda: setattr(self, "run", Run(concrete, binding, self.caller)))

        @rule(call=st.sampled_from(calls))
        def attempt_anything(self, call: Call) -> None:
            noting(lambda: self.run.take(call))

        @rule(call=st.sampled_from(calls))
        def make_progress(self, call: Call) -> None:
            """That call if it is allowed, or else the next that is."""
            allowed, first = self.run.allowed(), calls.index(call)
            for each in [*calls[first:], *calls[:first]]:
                if each in allowed:
                    return self.attempt_anything(each)
            return None

        @rule(stops=st.integers(1, 6), is_brief=st.booleans())
        def wait(self, stops: int, is_brief: bool) -> None:
            for _ in range(stops):
                noting(lambda: self.run.wait(timings, step_ms, step_ms if is_brief else None))

        def teardown(self) -> None:
            if hasattr(self, "run"):
                coverage.taken += self.run.taken
                coverage.refused += self.run.refused
            with contextlib.closing(self.caller):
                if self.binding and self.binding.close:
                    self.caller(self.binding.close)

    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        verbosity=hypothesis.Verbosity.quiet,
    )
    repeats = True
    try:
        with no_dropped_coroutines():
            run_state_machine_as_test(hypothesis.seed(seed)(Machine), settings=settings)
    except (MismatchError, Flaky) as error:
        if not mismatches:
            raise
        repeats = not isinstance(error, Flaky)
    if mismatches:
        shortest = min(reversed(mismatches), key=lambda each: str(each).count("\n"))
        how = "" if repeats else ", though not every time that this is run"
        message = f"the code departs from the model{how}:\n{shortest}"
        raise AssertionError(message) from shortest.__cause__
    if missed := dict.fromkeys(call.name for call in calls if not coverage.taken[call.name]):
        raise AssertionError(
            f"no run was seen to reach {', '.join(missed)}: check the model's guards, "
            "read more fields, or raise runs or steps"
        )
    return coverage
