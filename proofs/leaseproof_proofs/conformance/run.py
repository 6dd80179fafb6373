"""Runs the conformance suites on a scratch SQLite file, and says what each covered."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from leaseproof_model import Model
from leaseproof_model.protocols.heartbeat.claims import HeartbeatDesign
from leaseproof_proofs.conformance.contracts import CONTRACTS, Contract
from leaseproof_proofs.conformance.heartbeat_machine import (
    HeartbeatMachine,
    model_actions,
    small_designs,
)
from leaseproof_proofs.conformance.scratch import Scratch, scratch
from leaseproof_proofs.conformance.simulation.base import Binding
from leaseproof_proofs.conformance.simulation.world import MismatchError
from leaseproof_proofs.conformance.subjects import Subject, subjects
from leaseproof_proofs.conformance.trial import Trial
from leaseproof_proofs.conformance.walks import walk_machine
from leaseproof_proofs.search.tours import Run, Tours, tours

_RULES_A_RUN = 50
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

    def test(self, machine: type[RuleBasedStateMachine], runs: int, batch: int = 0) -> None:
        settings = hypothesis.settings(
            max_examples=runs,
            stateful_step_count=_RULES_A_RUN,
            deadline=None,
            database=None,
            derandomize=False,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * self.shrink],
        )
        seeded = hypothesis.seed(self.seed * _MOST_BATCHES + batch)(machine)
        run_state_machine_as_test(seeded, settings=settings)


Plan = Callable[[Subject], tuple[Model, Tours]]


def plan_tours(subject: Subject) -> tuple[Model, Tours]:
    model = subject.model()
    return model, tours(model)


class Job(NamedTuple):
    """A suite that has not been run yet."""

    section: str
    kind: Kind
    topic: str
    run: Callable[[Scratch], Suite]


def conform(
    sections: Collection[str],
    effort: Effort,
    design: HeartbeatDesign | None = None,
    plan: Plan = plan_tours,
) -> Iterator[Suite]:
    """About half the heartbeat's drifting runs use `design`'s timings, if it is given."""
    return perform(jobs(sections, effort, design, plan))


def perform(chosen: Iterable[Job]) -> Iterator[Suite]:
    with scratch() as place, hypothesis_home(place):
        for job in chosen:
            yield job.run(place)


def jobs(
    sections: Collection[str],
    effort: Effort,
    design: HeartbeatDesign | None = None,
    plan: Plan = plan_tours,
) -> Iterator[Job]:
    """The contracts come last, so that a mismatch is told in a model's terms if it can be."""
    if "heartbeat" in sections:
        yield Job("heartbeat", "drift", "", partial(_drifting_runs, effort=effort, design=design))
    for subject in subjects():
        if subject.section in sections:
            model, planned = plan(subject)
            runs: dict[Kind, Callable[[Scratch], Suite]] = {
                "branches": partial(_every_branch, subject, model, planned),
                "variations": partial(_variations, subject, model, planned),
                "walks": partial(_walks, subject=subject, effort=effort),
            }
            yield from (Job(subject.section, kind, subject.variant, runs[kind]) for kind in runs)
    for contract in CONTRACTS:
        if contract.section in sections:
            run = partial(_contract, contract, effort)
            yield Job(contract.section, "contract", contract.name, run)


def _drifting_runs(place: Scratch, effort: Effort, design: HeartbeatDesign | None) -> Suite:
    """Further batches follow while some action of the model has not been reached."""
    suite, actions = Suite("heartbeat", "random runs with drift"), model_actions()

    class Machine(HeartbeatMachine):
        scratch = place
        designs = small_designs() | st.just(design) if design else small_designs()

    Machine.reached, Machine.steps = set(), []
    with noting_mismatch(suite):
        for batch in range(_MOST_BATCHES):
            effort.test(Machine, effort.runs, batch)
            if Machine.reached.issuperset(actions):
                break
    suite.runs, suite.steps = len(Machine.steps), sum(Machine.steps)
    suite.reached = [name for name in actions if name in Machine.reached]
    suite.missed = [name for name in actions if name not in Machine.reached]
    return suite


def _every_branch(subject: Subject, model: Model, planned: Tours, place: Scratch) -> Suite:
    suite = Suite(subject.section, f"every branch ({subject.variant})", branches=planned.branches)
    return _follow(suite, planned.runs, partial(place.bind, subject.design, model, exact=True))


def _variations(subject: Subject, model: Model, planned: Tours, place: Scratch) -> Suite:
    suite = Suite(subject.section, f"variations ({subject.variant})")
    bind = partial(place.bind, subject.design, model, exact=True)
    return _follow(suite, planned.variations, bind)


def _follow(suite: Suite, runs: list[Run], bind: Callable[[], Binding[Any, Any]]) -> Suite:
    with noting_mismatch(suite):
        for events in runs:
            binding = bind()
            suite.runs, suite.steps = suite.runs + 1, suite.steps + len(events)
            with contextlib.closing(binding.world):
                binding.follow(events)
    suite.reached = sorted({event.action for events in runs for event in events})
    return suite


def _contract(contract: Contract, effort: Effort, place: Scratch) -> Suite:
    suite = Suite(contract.section, f"contract ({contract.name})")
    with noting_mismatch(suite):
        for number in range(max(1, contract.runs_per_effort * effort.runs)):
            trial = Trial(place, f"{contract.name} {effort.seed} {number}")
            suite.runs += 1
            contract.run(trial)
            suite.steps += len(trial.story)
    return suite


def _walks(place: Scratch, subject: Subject, effort: Effort) -> Suite:
    suite = Suite(subject.section, f"random runs ({subject.variant})")
    model, walked = subject.model(), list[list[str]]()
    machine = walk_machine(lambda: place.bind(subject.design, model, exact=True), walked)
    with noting_mismatch(suite):
        effort.test(machine, max(1, effort.runs // _RUNS_A_WALK))
    suite.runs, suite.steps = len(walked), sum(map(len, walked))
    suite.reached = sorted({action for run in walked for action in run})
    return suite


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
