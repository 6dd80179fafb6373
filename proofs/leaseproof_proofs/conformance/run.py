"""Runs the conformance suites on a scratch SQLite file, and says what each covered."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir

from leaseproof_model import Model
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_model.semantics.layout import Layout
from leaseproof_proofs.binding.machine import Start, explore
from leaseproof_proofs.binding.run import Bind, Coverage, Run, running
from leaseproof_proofs.binding.story import MismatchError, as_timeline
from leaseproof_proofs.conformance.bindings import simulate
from leaseproof_proofs.conformance.contracts import CONTRACTS, Contract
from leaseproof_proofs.conformance.heartbeat import drift
from leaseproof_proofs.conformance.scratch import Scratch, scratch
from leaseproof_proofs.conformance.subjects import Subject, subjects
from leaseproof_proofs.conformance.trial import Trial
from leaseproof_proofs.search.tours import tours
from leaseproof_proofs.sources.designs import example_file, heartbeat_design
from leaseproof_proofs.trace import Event

_CHOICES_A_RUN = 30
_DRIFTING_STRETCH, _WALKING_STRETCH = 34, 24
_MOST_BATCHES = 5
_RUNS_A_WALK = 8

Kind = Literal["contract", "branches", "variations", "walks", "drift"]


@dataclass
class Suite:
    section: str
    name: str
    runs: int = 0
    steps: int = 0
    branches: int | None = None
    reached: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    mismatch: str | None = None

    @property
    def verdict(self) -> str:
        return "violated" if self.mismatch else "unknown" if self.missed else "holds"


@dataclass(frozen=True)
class Effort:
    runs: int
    seed: int = 0
    shrink: bool = True

    def explore(self, start: Start, runs: int, stretch: int, batch: int = 0) -> None:
        seed = self.seed * _MOST_BATCHES + batch
        explore(start, runs, _CHOICES_A_RUN, seed, stretch=stretch, shrink=self.shrink)


class Job(NamedTuple):
    """A suite that has not been run yet."""

    section: str
    kind: Kind
    topic: str
    run: Callable[[Scratch], Suite]


def conform(
    sections: Collection[str], effort: Effort, design: HeartbeatDesign | None = None
) -> Iterator[Suite]:
    """About half the heartbeat's drifting runs use `design`'s timings, if it is given."""
    return perform(jobs(sections, effort, design))


def perform(chosen: Iterable[Job]) -> Iterator[Suite]:
    with scratch() as place, hypothesis_home(place):
        for job in chosen:
            yield job.run(place)


def jobs(
    sections: Collection[str], effort: Effort, design: HeartbeatDesign | None = None
) -> Iterator[Job]:
    """The contracts come last, so that a mismatch is told in a model's terms if it can be."""
    if "heartbeat" in sections:
        yield Job("heartbeat", "drift", "", partial(_drifting_runs, effort, design))
    for subject in subjects():
        if subject.section in sections:
            planned = tours(model := subject.model())
            runs: dict[Kind, Callable[[Scratch], Suite]] = {
                "branches": partial(_tours, subject, model, planned.runs, planned.branches),
                "variations": partial(_tours, subject, model, planned.variations, None),
                "walks": partial(_walks, subject, effort),
            }
            yield from (Job(subject.section, kind, subject.variant, runs[kind]) for kind in runs)
    for contract in CONTRACTS:
        if contract.section in sections:
            run = partial(_contract, contract, effort)
            yield Job(contract.section, "contract", contract.name, run)


def drifting_actions() -> list[str]:
    """Every action of the sound design's model."""
    model = drift.model_of(heartbeat_design(example_file()), healthy=True)
    return list(dict.fromkeys(call.name for call in Layout(model).calls("action")))


def _drifting_runs(effort: Effort, given: HeartbeatDesign | None, place: Scratch) -> Suite:
    """Further batches follow while some action of the model has not been reached."""
    designs = drift.small_designs() | st.just(given) if given else drift.small_designs()
    cases = st.tuples(designs, st.booleans(), st.tuples(*[st.integers(-1, 1)] * (drift.OWNERS + 1)))

    def start(data: st.DataObject) -> contextlib.AbstractContextManager[Run]:
        design, healthy, skews = data.draw(cases)
        model = drift.model_of(design, healthy=healthy)
        holds = drift.DriftingHolds(design, model, place.setting(), skews)
        return running(Concrete(model), lambda _: holds.binding(), coverage, as_timeline)

    suite, actions = Suite("heartbeat", "random runs with drift"), drifting_actions()
    with _covering(suite) as coverage:
        for batch in range(_MOST_BATCHES):
            effort.explore(start, effort.runs, _DRIFTING_STRETCH, batch)
            if coverage.taken.keys() >= set(actions):
                break
    suite.reached = [name for name in actions if name in coverage.taken]
    suite.missed = [name for name in actions if name not in coverage.taken]
    return suite


def _tours(
    subject: Subject,
    model: Model,
    runs: list[tuple[Event, ...]],
    branches: int | None,
    place: Scratch,
) -> Suite:
    name = f"{'every branch' if branches else 'variations'} ({subject.variant})"
    suite, concrete = Suite(subject.section, name, branches=branches), Concrete(model)
    with _covering(suite) as coverage:
        for events in runs:
            with running(concrete, _exactly(subject, place), coverage, as_timeline) as run:
                run.follow(events)
    return suite


def _walks(subject: Subject, effort: Effort, place: Scratch) -> Suite:
    suite = Suite(subject.section, f"random runs ({subject.variant})")
    concrete, bind = Concrete(subject.model()), _exactly(subject, place)
    with _covering(suite) as coverage:
        runs = max(1, effort.runs // _RUNS_A_WALK)
        effort.explore(
            lambda _: running(concrete, bind, coverage, as_timeline), runs, _WALKING_STRETCH
        )
    return suite


def _exactly(subject: Subject, place: Scratch) -> Bind:
    return lambda model: simulate(subject.design, model, place.setting()).binding()


def _contract(contract: Contract, effort: Effort, place: Scratch) -> Suite:
    suite = Suite(contract.section, f"contract ({contract.name})")
    with noting_mismatch(suite):
        for number in range(max(1, contract.runs_per_effort * effort.runs)):
            trial = Trial(place, f"{contract.name} {effort.seed} {number}")
            suite.runs += 1
            contract.run(trial)
            suite.steps += len(trial.story)
    return suite


@contextlib.contextmanager
def _covering(suite: Suite) -> Iterator[Coverage]:
    coverage = Coverage()
    with noting_mismatch(suite):
        yield coverage
    suite.runs, suite.steps = coverage.runs, coverage.taken.total()
    suite.reached = sorted(coverage.taken)


@contextlib.contextmanager
def noting_mismatch(suite: Suite) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        suite.mismatch = str(error)


@contextlib.contextmanager
def hypothesis_home(place: Scratch) -> Iterator[None]:
    """Hypothesis must not litter the user's folder."""
    set_hypothesis_home_dir(place.folder)
    try:
        yield
    finally:
        set_hypothesis_home_dir(None)
