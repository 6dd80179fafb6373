"""The Hypothesis state machine that chooses what the code is asked to do, and when."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from random import Random
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import Flaky
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from leaseproof_model import Model
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.binding.calling import no_dropped_coroutines
from leaseproof_proofs.binding.declaration import Binding
from leaseproof_proofs.binding.follower import timings_by_clock
from leaseproof_proofs.binding.run import Choice, Coverage, Run, running
from leaseproof_proofs.binding.story import MismatchError
from leaseproof_proofs.sources.models.vetting import vet

Start = Callable[[st.DataObject], contextlib.AbstractContextManager[Run]]

_SEEDS = st.integers(0, 2**16)
# The chances that a usual and a rare kind of step are among those that come promptly.
_MOODS = [(1, 0), (0.8, 0.1), (0.5, 0.1), (0, 0)]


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
    concrete, coverage = Concrete(model), Coverage()
    timings_by_clock(concrete.layout)  # which refuses timings that are not numbers
    try:
        with no_dropped_coroutines():
            explore(lambda _: running(concrete, bind, coverage), runs, steps, seed, step_ms)
    except MismatchError as error:
        how = ", though not every time that this is run" * isinstance(error, FlakyMismatchError)
        raise AssertionError(f"the code departs from the model{how}:\n{error}") from error.__cause__
    calls = concrete.layout.calls("action")
    if missed := dict.fromkeys(call.name for call in calls if not coverage.taken[call.name]):
        raise AssertionError(
            f"no run was seen to reach {', '.join(missed)}: check the model's guards, "
            "read more fields, or raise runs or steps"
        )
    return coverage


class FlakyMismatchError(MismatchError):
    """The same choices do not always lead to it."""


def explore(
    start: Start,
    runs: int,
    steps: int,
    seed: int,
    step_ms: int = 1,
    *,
    stretch: int = 0,
    shrink: bool = True,
) -> None:
    """Makes random runs, and raises the shortest mismatch that it finds.

    `stretch` is the most steps that one choice may stand for. Long ones go deep, but shrink badly.
    """
    mismatches = list[MismatchError]()
    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrink],
        verbosity=hypothesis.Verbosity.quiet,
    )
    machine: Any = hypothesis.seed(seed)(lambda: _Machine(start, step_ms, stretch, mismatches))
    try:
        run_state_machine_as_test(machine, settings=settings)
    except (MismatchError, Flaky) as error:
        if not mismatches:
            raise
        shortest = min(reversed(mismatches), key=lambda each: str(each).count("\n"))
        kind = FlakyMismatchError if isinstance(error, Flaky) else MismatchError
        raise kind(str(shortest)) from shortest.__cause__


class _Machine(RuleBasedStateMachine):
    def __init__(
        self, start: Start, step_ms: int, stretch: int, mismatches: list[MismatchError]
    ) -> None:
        super().__init__()
        self._start, self._step_ms, self._mismatches = start, step_ms, mismatches
        self._stretch = stretch
        self._taken = set[str]()
        self._exits = contextlib.ExitStack()

    @initialize(data=st.data())
    def begin(self, data: st.DataObject) -> None:
        with self._noting():
            self._run = self._exits.enter_context(self._start(data))
        self._usual = [each for each in self._run.choices if _kind(each) not in self._run.rare]

    def teardown(self) -> None:
        self._exits.close()

    @rule(data=st.data(), seed=_SEEDS)
    def attempt_anything(self, data: st.DataObject, seed: int) -> None:
        first, others = data.draw(st.sampled_from(self._run.choices)), self._some(seed, 1, 0.5)
        with self._noting():
            self._take_one(others, seed, first, refusable=True)

    @rule(data=st.data(), seed=_SEEDS)
    def make_progress(self, data: st.DataObject, seed: int) -> None:
        first = data.draw(st.sampled_from(self._run.choices))
        with self._noting():
            self._take_one(self._usual, seed, first)

    @precondition(lambda self: self._stretch)
    @rule(seed=_SEEDS, percent=st.integers(1, 100), mood=st.sampled_from(_MOODS))
    def persist(self, seed: int, percent: int, mood: tuple[float, float]) -> None:
        """Some kinds of step come as soon as they can, and the rest only when a deadline needs
        them. So a store can hang or answer for a whole lease, which chance would never arrange."""
        run, prompt = self._run, self._some(seed, *mood)
        with self._noting():
            for each in range(seed, seed + 1 + self._stretch * percent // 100):
                if not self._take_one(prompt, each):
                    run.wait(stride_ms := run.stride_ms(self._step_ms))
                    if not (stride_ms or self._take_one(self._usual, each)):
                        self._take_one(run.choices, each)

    @rule(stops=st.integers(1, 6), length=st.sampled_from(["whole", "brief", "almost"]))
    def wait(self, stops: int, length: str) -> None:
        with self._noting():
            for _ in range(stops):
                whole = self._run.stride_ms(brief := self._step_ms)
                lengths = {"whole": whole, "brief": brief, "almost": max(brief, whole - brief)}
                self._run.wait(min(whole, lengths[length]))

    def _some(self, seed: int, usual: float, rare: float) -> list[Choice]:
        """Each kind of step has the chance for its sort."""
        random, run = Random(~seed), self._run
        draws = {kind: random.random() for kind in map(_kind, run.choices)}
        kinds = {kind for kind, x in draws.items() if x < (rare if kind in run.rare else usual)}
        return [each for each in run.choices if _kind(each) in kinds]

    def _take_one(
        self, choices: list[Choice], seed: int, first: Choice = "", *, refusable: bool = False
    ) -> bool:
        """`first` if it is possible, or else by preference a kind that this run has not taken."""
        random = Random(seed)
        order = random.sample(choices, len(choices))
        order.sort(key=lambda each: (each != first, _kind(each) in self._taken))
        for choice in order:
            if self._run.take(choice, random, refusable=refusable):
                self._taken.add(_kind(choice))
                return True
        return False

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except MismatchError as mismatch:
            self._mismatches.append(mismatch)
        else:
            return
        # Raised from one place, so that Hypothesis shrinks any mismatch to any simpler one.
        raise MismatchError


def _kind(choice: Choice) -> str:
    return choice if isinstance(choice, str) else choice.name
