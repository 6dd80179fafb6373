"""Tokens that are raised side by side, so that their order alone does not say what follows."""

import operator
import random

import pytest

from leaseproof_model import Model, Record, Token, action, invariant, require, witness
from leaseproof_model.semantics.concrete import Concrete
from leaseproof_proofs.budget import Budget
from leaseproof_proofs.search.explore import search

BOTH_WAYS = pytest.mark.parametrize("symmetry", [True, False])
RELATIONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


class Voter(Record):
    term: Token = 0
    promised: Token = 0
    laps: bool = False
    done: bool = False


class Race(Model):
    def __init__(self, voters=2):
        self.voters = Voter.named(f"voter {n}" for n in range(voters))

    @action
    def advance(self, voter: Voter):
        voter.term += 1

    @invariant
    def nobody_trails(self, one: Voter, other: Voter) -> bool:
        return not 0 < one.term < other.term


class Once(Race):
    """Each term ends at 1, though by order alone the second could fall short of the first."""

    @action
    def advance(self, voter: Voter):
        require(not voter.done)
        voter.term, voter.done = voter.term + 1, True

    @witness
    def somebody_trails(self, one: Voter, other: Voter) -> bool:
        return 0 < one.term < other.term


class Lockstep(Race):
    """The terms stay equal, however high they get."""

    @action
    def advance(self, one: Voter, other: Voter):
        one.term, other.term = one.term + 1, other.term + 1


@BOTH_WAYS
@pytest.mark.parametrize("voters", [2, 3])
def test_a_violation_comes_with_a_run_that_whole_numbers_allow(voters, symmetry):
    result = search(Race(voters), "nobody_trails", budget=Budget(symmetry=symmetry))
    terms = [change.after for event in result.counterexample.events for change in event.changes]
    assert sorted(terms) == [1, 1, 2]


@BOTH_WAYS
def test_a_run_that_only_the_order_allows_is_neither_a_violation_nor_a_witness(symmetry):
    budget = Budget(symmetry=symmetry)
    result = search(Once(), "nobody_trails", budget=budget)
    assert (result.counterexample, result.cut_short) == (None, None)
    seen = search(Once(), witnesses=["somebody_trails"], budget=budget)
    assert seen.unreachable == ("somebody_trails",)


def test_tokens_without_a_bound_still_get_an_answer():
    result = search(Lockstep(), "nobody_trails")
    assert (result.counterexample, result.cut_short) == (None, None)


class Even(Model):
    """`ahead` stops at an even number, which no width of gap can remember."""

    ahead: Token = 0
    behind: Token = 0
    is_odd: bool = False
    is_chasing: bool = False

    @action
    def lead(self):
        require(not self.is_chasing)
        self.ahead, self.is_odd = self.ahead + 1, not self.is_odd

    @action
    def chase(self):
        require(self.behind < self.ahead and (self.is_chasing or not self.is_odd))
        self.behind, self.is_odd, self.is_chasing = self.behind + 1, not self.is_odd, True

    @invariant
    def they_meet_at_an_even_number(self) -> bool:
        return not (self.behind == self.ahead and self.is_odd)


def test_what_no_width_of_gap_settles_is_unknown():
    result = search(Even(), "they_meet_at_an_even_number")
    assert result.counterexample is None
    assert "how far apart tokens are" in result.cut_short


def random_model(rng):
    def term():
        whose, field = rng.randrange(2), rng.choice(["term", "promised"])
        return lambda pair: getattr(pair[whose], field)

    def test():
        left, right, relation, step = term(), term(), rng.choice(RELATIONS), rng.randrange(2)
        return lambda pair: relation(left(pair) + step, right(pair))

    def step():
        guard, source, field = test(), term(), rng.choice(["term", "promised"])
        raised, is_guarded = rng.random() < 0.7, rng.random() < 0.6

        def method(self, one: Voter, other: Voter):
            require(not one.done and (not is_guarded or guard((one, other))))
            setattr(one, field, source((one, other)) + raised)
            one.done, one.laps = one.laps, True

        return action(method)

    tests = [test() for _ in range(3)]

    def claim(self, one: Voter, other: Voter) -> bool:
        return not (one.laps and all(each((one, other)) for each in tests))

    methods = {f"step_{n}": step() for n in range(3)} | {"claim": invariant(claim)}
    return type("Random", (Model,), methods | {"__init__": Race.__init__})(rng.choice([2, 2, 3]))


def is_violated(model):
    """Each voter takes two steps at most, so plain numbers can be searched to the end."""
    concrete = Concrete(model)
    queue, seen = [concrete.initial], {concrete.initial}
    for state in queue:
        if not all(concrete.answers(state, "claim")):
            return True
        calls = concrete.layout.calls("action")
        new = {step.state for call in calls for step in concrete.steps(state, call)} - seen
        seen |= new
        queue += new
    return False


@BOTH_WAYS
def test_the_search_agrees_with_one_over_plain_numbers(symmetry):
    answers = set()
    for seed in range(60):
        model = random_model(random.Random(seed))
        result = search(model, "claim", budget=Budget(symmetry=symmetry))
        assert (result.cut_short, bool(result.counterexample)) == (None, is_violated(model)), seed
        answers.add(bool(result.counterexample))
    assert answers == {True, False}
