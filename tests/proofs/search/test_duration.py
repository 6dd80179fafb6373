"""How long a violation can last: against a search that goes tick by tick, and by hand."""

import math
import operator
import random
from typing import Literal

import networkx as nx
import pytest

from leaseproof_model import Clock, Model, Record, Token, action, deadline, invariant, require
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.duration import longest_violation
from leaseproof_proofs.search.explore import search

LARGEST = 4
CLOSED = [operator.le, operator.ge, operator.eq]
STRICT = [operator.lt, operator.gt, operator.ne]


def longest(model, **budget):
    return longest_violation(model, "fine", Budget(**budget))


class Walker(Record):
    place: Literal[0, 1, 2, 3] = 0
    x: Clock = 0
    y: Clock = 0


class Maze(Model):
    def __init__(self, limits, bad, walkers):
        self.walkers = Walker.named(f"walker {n}" for n in range(walkers))
        self.limits, self.bad = limits, bad

    @deadline()
    def leave(self, w: Walker):
        clock, bound = self.limits[w.place]
        return (getattr(w, clock), bound) if clock else None

    @invariant
    def fine(self, w: Walker):
        return not any(w.place == place and passes(w, tests) for place, tests in self.bad)


def passes(w, tests):
    return all(relation(getattr(w, clock), bound) for clock, relation, bound in tests)


def maze(seed, relations, walkers):
    draw = random.Random(seed)

    def tests():
        count = draw.choice([0, 0, 1, 1, 2])
        return [
            (draw.choice("xy"), draw.choice(relations), draw.randint(0, LARGEST))
            for _ in range(count)
        ]

    def door(source):
        target, guard = draw.randrange(4), tests()
        sets = {
            clock: draw.choice([None, None, "x", "y"]) for clock in draw.choice(["x", "y", "xy"])
        }

        def step(self, w: Walker):
            require(w.place == source and passes(w, guard))
            for clock, value in [(x, getattr(w, y) if y else 0) for x, y in sets.items()]:
                setattr(w, clock, value)
            w.place = target

        return action(step)

    doors = {f"door_{n}": door(n % 4) for n in range(draw.randint(4, 7))}
    limits = [(draw.choice([*"xxxxyyyy", None]), draw.randint(1, LARGEST)) for _ in range(4)]
    bad = [(draw.randrange(4), tests()) for _ in range(draw.randint(1, 4))]
    return lambda: type("Drawn", (Maze,), doors)(limits, bad, walkers)


def by_ticks(model):
    """The longest path through false states, or None. A tick must be false half way through too."""
    concrete = Concrete(model)
    is_clock = [slot.kind == "clock" for slot in concrete.layout.slots]

    def later(state, ms):
        pairs = zip(state, is_clock, strict=True)
        return tuple(min(value + ms, LARGEST + 1) if clock else value for value, clock in pairs)

    def is_false(state):
        return not all(concrete.answers(state, "fine"))

    steps, ticks, queue, seen = nx.DiGraph(), [], [concrete.initial], {concrete.initial}
    for state in queue:
        calls = concrete.layout.calls("action")
        nexts = [step.state for call in calls for step in concrete.steps(state, call)]
        if is_false(state):
            steps.add_edges_from((state, each) for each in [state, *nexts] if is_false(each))
        if concrete.longest_delay(state) >= 1:
            nexts.append(later(state, 1))
            if all(is_false(later(state, ms)) for ms in (0, 0.5, 1)):
                ticks.append((state, later(state, 1)))
        queue += [each for each in dict.fromkeys(nexts) if each not in seen]
        seen.update(nexts)
    if not steps:
        return None
    steps.add_edges_from(ticks)
    acyclic = nx.condensation(steps)
    nx.set_edge_attributes(acyclic, 0, "weight")
    for tick in ticks:
        before, after = (acyclic.graph["mapping"][state] for state in tick)
        if before == after:
            return math.inf
        acyclic[before][after]["weight"] = 1
    return nx.dag_longest_path_length(acyclic)


@pytest.mark.parametrize(("walkers", "seeds"), [(1, 300), (2, 30)])
def test_with_closed_guards_it_is_what_ticks_find(walkers, seeds):
    answers = set()
    for seed in range(seeds):
        build = maze(seed, CLOSED, walkers)
        if (expected := by_ticks(build())) is not None:
            assert longest(build()) == (expected, True), seed
            assert search(build(), "fine").counterexample.longest.ms <= expected, seed
            answers.add(expected)
    assert {0, 2, 4, math.inf} <= answers


def test_with_strict_guards_it_is_at_least_what_ticks_find():
    for seed in range(150):
        build = maze(seed, CLOSED + STRICT, 1)
        if (least := by_ticks(build())) is not None:
            found = longest(build())
            assert found.is_exact and found.ms >= least, seed


@pytest.mark.parametrize(
    ("bad", "ms"),
    [
        ([[(operator.gt, 1)]], 9),
        ([[(operator.gt, 1), (operator.lt, 4)]], 3),
        ([[(operator.lt, 4)], [(operator.ge, 4)]], 10),
        ([[(operator.le, 4)], [(operator.gt, 4)]], 10),
        ([[(operator.lt, 4)], [(operator.gt, 4)]], 6),
        ([[(operator.ne, 7)]], 7),
        ([[(operator.eq, 7)]], 0),
    ],
)
def test_a_single_true_instant_is_a_break(bad, ms):
    cases = [(0, [("x", *test) for test in tests]) for tests in bad]
    assert longest(Maze([("x", 10)] * 4, cases, 1)) == (ms, True)


class Rounds(Model):
    """Wrong until its rounds of at most 10 ms end."""

    done: bool = False
    number: Token = 0
    count: Literal[tuple(range(41))] = 0
    round: Clock = 0

    def __init__(self, rounds):
        self.rounds = rounds

    @action
    def again(self):
        require(not self.done and self.count != self.rounds)
        self.round, self.number = 0, self.number + 1
        self.count += self.rounds is not None

    @action
    def end(self):
        self.done = True

    @deadline("end")
    def ends(self):
        return None if self.done else (self.round, 10)

    @invariant
    def fine(self):
        return self.done


def test_it_follows_further_steps_far_beyond_any_timing():
    assert search(Rounds(40), "fine").counterexample.longest == (10, False)
    assert longest(Rounds(40)) == (410, True)


def test_a_loop_that_takes_time_is_for_ever():
    assert longest(Rounds(None)) == (math.inf, True)


class Chase(Model):
    """The order of its tokens alone would let `behind` rise for ever without catching up."""

    ahead: Token = 0
    behind: Token = 0
    lead: Literal[0, 1, 2, 3, 4, 5] = 0
    round: Clock = 0

    @action
    def get_ahead(self):
        require(self.lead < 5)
        self.ahead, self.lead, self.round = self.ahead + 1, self.lead + 1, 0

    @action
    def chase(self):
        require(self.lead == 5 and self.behind < self.ahead)
        self.behind, self.round = self.behind + 1, 0

    @deadline("chase")
    def ends(self):
        return self.round, 10

    @invariant
    def fine(self):
        return self.lead < 5 or self.behind == self.ahead


def test_a_loop_that_real_tokens_end_is_not_for_ever():
    assert longest(Chase()) == (50, True)


@pytest.mark.parametrize("budget", [{"states": 30}, {"seconds": 0}])
def test_a_spent_budget_gives_a_lower_bound(budget):
    found = longest(Rounds(40), **budget)
    assert not found.is_exact and found.ms < 410
